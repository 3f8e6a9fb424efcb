#!/usr/bin/env bash
# A donor's own start and end.
. tests/lib/load.sh

logged() {
	grep -q "$2" "$WORK/run/donors/$1.log"
}

test_more_than_the_host_has_is_refused() {
	expect_error 1 'cannot pin .* available' ramspan donor start a --size 15T --listen 127.0.0.1:0
}

test_a_signal_leaves_a_last_copy_alive_until_it_has_somewhere_to_go() {
	start_donors 8M a b
	attach_file v 4M "$(address_of a)" --copies 1
	fill v 4
	signal_donor HUP a
	signal_donor TERM a
	wait_for 30 logged a 'cannot exit.*--force'
	reads_back v
	ramspan add v "$(address_of b)"
	wait_for 30 donor_has_ended a
	reads_back v
}

restarts_with_its_data() {
	local signal
	start_donor a 8M --backing "$1"
	check donor_is a ".medium == \"$2\" and .survives_power_cut == $3"
	attach_file v 4M "$(address_of a)" --copies 1
	for signal in TERM KILL; do
		fill v 4
		signal_donor $signal a
		wait_for 30 donor_has_ended a
		start_donor a 8M --backing "$1"
		reads_back v
	done
	ramspan donor wait a --timeout 30
	check volume_is v '.moves.total_bytes == 0 and .health == "healthy"'
}

remove_shared() {
	rm -rf "$shared"
}

test_a_donor_on_tmpfs_restarts_and_nothing_is_copied() {
	shared=$(mktemp -d /dev/shm/ramspan-test.XXXXXX)
	at_exit remove_shared
	restarts_with_its_data "$shared/slabs" shared false
}

test_so_does_a_donor_on_a_disk() {
	[ "$(stat -f -c %T "$WORK")" != tmpfs ] || skip "$WORK is not on a disk"
	restarts_with_its_data "$WORK/slabs" flushed true
}
