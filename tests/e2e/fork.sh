#!/usr/bin/env bash
# A program that forks while it uses libramspan.
# The allocator of gcc's ASan can deadlock in the child of a process with threads.
# variants: plain
# tiers: test soak
# soak-limit: 1200
. tests/lib/loopback.sh
. tests/lib/client.sh

ramspan keygen "$WORK/key" >/dev/null
start_donor a 16M --key-file "$WORK/key" --backing "$WORK/backing"
donor=("$(address_of a)" "$WORK/key")

test_a_child_gets_errors_and_the_parent_goes_on() {
	forkcheck volume "${donor[@]}"
	check lends_nothing a
	forkcheck log "${donor[@]}"
	not grep 'parent.* is disconnected' "$RAMSPAN_RUNTIME_DIR/donors/a.log"
}

test_a_child_has_no_key_of_its_parents() {
	forkcheck keys "${donor[@]}"
}

test_forks_may_come_in_the_middle_of_other_threads_calls() {
	FORKS=$(by_tier 40 3000) forkcheck races "${donor[@]}"
	check lends_nothing a
}

test_a_parents_death_is_seen_while_its_child_lives() {
	forkcheck orphan "${donor[@]}" >"$WORK/child"
	wait_for 10 donor_is a '.clients[0] | .orphaned and .orphaned_ms < 15000 and .transport == ""'
	forkcheck volume "${donor[@]}"
	check lends_nothing a
	kill "$(<"$WORK/child")"
}
