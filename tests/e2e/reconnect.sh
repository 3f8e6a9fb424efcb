#!/usr/bin/env bash
# A client that reconnects costs no copy, and tells its donors nothing that is untrue.
. tests/lib/load.sh

# After `restarts` more clients have served v, and the latest has all its donors.
await_client() {
	wait_for 60 volume_is v ".restarts == $1 and .standby_pid > 0 and all(.donors[]; .reachable)"
}

test_a_donor_with_a_last_copy_outlasts_every_reconnection() {
	local round
	start_donor a 4M
	attach_file v 4M "$(address_of a)" --copies 1 --queues 16
	fill v 4
	signal_donor TERM a
	wait_for 30 donor_is a '.clients[0].stuck_bytes > 0'
	for round in $(seq 12); do
		if ((round % 2)); then
			ramspan restart v
		else
			kill -KILL "$(volume_status v .pid)"
		fi
		await_client "$round"
	done
	reads_back v
	not donor_has_ended a
}

test_a_donor_that_is_told_to_stop_waits_for_a_client_that_restarts() {
	start_donor a 4M --backing "$WORK/a.slabs"
	start_donor b 4M
	attach_file v 4M "$(address_of a)" --copies 1
	fill v 4
	ask "$RAMSPAN_RUNTIME_DIR/donors/a.sock" '{"command": "stop"}'
	ramspan restart v
	await_client 1
	ramspan add v "$(address_of b)"
	wait_for 60 donor_has_ended a
	reads_back v
}

test_a_pause_is_refused_while_the_next_write_would_be_a_last_copy() {
	start_donor a 4M
	attach_file v 4M "$(address_of a)" --copies 1
	expect_error 1 'last current copy' ramspan donor pause a
	ramspan detach v
	attach_file v 4M "$(address_of a)" --copies 1 --thin
	wait_for 30 volume_is v '.held_bytes > 0'
	expect_error 1 'last current copy' ramspan donor pause a
}

write_a_page() {
	head -c 4k /dev/urandom >"$WORK/page"
	dd if="$WORK/page" of="$WORK/v" bs=4k seek="$1" oflag=direct conv=notrunc status=none
}

# write_waits_for_b PAGE: with b frozen, the write is not acknowledged before b has it too.
write_waits_for_b() {
	local writer
	write_a_page "$1" &
	writer=$!
	wait_for 30 volume_is v ".waiting_requests == 1 and $(member a).reachable"
	signal_donor CONT b
	wait $writer
	check volume_is v '.moves.total_bytes == 0'
	kill_donor a
	dd if="$WORK/v" bs=4k skip="$1" count=1 iflag=direct status=none | cmp - "$WORK/page"
}

test_after_a_restart_a_write_waits_for_a_donor_that_is_connecting() {
	start_donors 8M a b
	attach_file v 4M "$(address_of a b)" --timeout 5m
	signal_donor STOP b
	ramspan restart v
	write_waits_for_b 0
}

test_so_it_does_after_a_revival() {
	start_donors 8M a b
	attach_file v 4M "$(address_of a b)" --timeout 5m
	await_client 0
	signal_donor STOP b
	kill -KILL "$(volume_status v .pid)"
	write_waits_for_b 0
}

test_the_first_write_to_a_thin_extent_waits_for_all_its_slabs() {
	start_donors 16M a b
	attach_file v 16M "$(address_of a b)" --timeout 5m --thin
	wait_healthy v
	signal_donor STOP b
	write_waits_for_b 4095
}

test_and_for_a_donor_that_is_connecting() {
	start_donors 16M a b
	attach_file v 16M "$(address_of a b)" --timeout 5m --thin
	signal_donor STOP b
	ramspan restart v
	write_waits_for_b 4095
}

test_a_donor_that_stays_silent_holds_writes_up_only_for_the_timeout() {
	start_donors 8M a b
	attach_file v 4M "$(address_of a b)" --timeout 200ms
	signal_donor STOP b
	ramspan restart v
	fill v 4
	reads_back v
	check volume_is v '.health == "degraded"'
}
