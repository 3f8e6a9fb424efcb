#!/usr/bin/env bash
# `grow` when commands race or are killed. lab/kills and lab/swapon do the same for swap.
. tests/lib/loopback.sh
. tests/lib/client.sh
. tests/lib/grow.sh

start_donors 48M a b
attach_file v 4M "$(address_of a b)"

ask_to_grow() {
	ask "$RAMSPAN_RUNTIME_DIR/volumes/v.sock" \
		"{\"command\": \"grow\", \"from_bytes\": $(($1 * MIB)), \"size_bytes\": $(($2 * MIB))}"
}

test_each_of_several_at_once_adds_its_part() {
	grows_add_up v
}

test_a_request_that_counted_on_another_size_is_refused() {
	expect_match "$(ask_to_grow 4 5)" '"ok": ?true'
	expect_match "$(ask_to_grow 4 6)" 'has grown to 5 MiB meanwhile'
	check volume_is v ".size_bytes == 5 * $MIB"
}

test_a_command_that_is_killed_after_the_growth_is_still_recorded() {
	local command
	# The folder's lock is the one that guards the records.
	exec 5<"$RAMSPAN_RUNTIME_DIR/volumes"
	flock 5
	ramspan grow v +2M 5>&- &
	command=$!
	wait_for 30 volume_is v ".size_bytes == 6 * $MIB"
	kill -KILL $command
	wait_for 30 has_ended $command
	exec 5>&-
	wait_for 30 recorded_size_is v 6

	step "the next command adds to that"
	ramspan grow v +1M
	check recorded_size_is v 7
}

test_a_client_that_has_just_taken_over_is_given_time_to_find_room() {
	local pid
	wait_for 30 is_revived v 0
	pid=$(volume_status v .pid)
	signal_donor STOP a b
	kill -KILL "$pid"
	wait_for 30 is_revived v "$pid"
	ramspan grow v +2M &
	wait_for 30 volume_is v '.donors[0].down_ms > 1000'
	signal_donor CONT a b
	wait $!
	check recorded_size_is v 6
}
