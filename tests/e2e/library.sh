#!/usr/bin/env bash
# libramspan and the examples.
. tests/lib/loopback.sh
. tests/lib/client.sh

start_donors 96M a b
options=(size=4M "donor=$(address_of a b)")

# start_paused CASE: libcheck, up to its pause.
start_paused() {
	libcheck "$1" "${options[@]}" >"$WORK/out" 2>"$WORK/err" &
	program=$!
	wait_for 30 grep -q written "$WORK/out"
}

test_blocking_calls_work_from_threads_that_come_and_go() {
	libcheck blocking "${options[@]}"
	check lends_nothing a b
}

test_each_request_completes_once_by_polling_and_by_descriptor() {
	local way settings
	for way in polling descriptor; do
		for settings in encrypt=yes encrypt=no queue-depth=4; do
			libcheck $way "${options[@]}" $settings
		done
	done
}

test_bad_requests_and_options_are_refused() {
	libcheck refusals "${options[@]}"
	expect_error 1 'copies' libcheck polling "${options[@]}" copys=1
	expect_error 1 'size' libcheck polling "${options[1]}"
	expect_error 1 'attach. alone' libcheck polling "${options[@]}" swap=yes
	expect_error 1 'GiB|MiB' libcheck polling "${options[@]}" size=1G
	check lends_nothing a b
}

test_commands_reach_the_volume_and_a_dead_donor_goes_unprinted() {
	start_paused reread
	expect_equal "$(ramspan status --json | jq -c '.volumes[] | [.name, .front, .pid]')" \
		"[\"lib\",\"library\",$program]"
	expect_error 1 'in use' libcheck polling "${options[@]}"
	expect_error 1 'libramspan' ramspan detach lib --force
	ramspan grow lib 8M
	kill_donor a
	kill -USR1 $program
	wait $program
	expect_equal "$(cat "$WORK/out" "$WORK/err")" "written"$'\n'"size $((8 * MIB))"
}

test_a_read_waits_for_frozen_donors_until_it_is_cancelled() {
	start_paused cancel
	signal_donor STOP a b
	kill -USR1 $program
	wait_for 30 grep -q cancelled "$WORK/out" "$WORK/err"
	signal_donor CONT a b
	kill -USR1 $program
	wait $program || fail "$(<"$WORK/err")"
}

test_a_write_that_failed_on_an_idle_queue_holds_up_no_other() {
	options+=(write-timeout=2s timeout=2s encrypt=no)
	start_paused timeout
	signal_donor STOP a b
	kill -USR1 $program
	wait_for 60 grep -q failed "$WORK/out"
	signal_donor CONT a b
	wait_for 30 volume_is lib 'all(.donors[]; .state == "up")'
	kill -USR1 $program
	wait $program || fail "$(<"$WORK/err")"
}

test_an_encrypted_write_that_is_cut_off_waits_and_is_stored() {
	options+=(write-timeout=100ms timeout=2s)
	start_paused outwait
	signal_donor STOP a b
	kill -USR1 $program
	wait_for 60 grep -q waiting "$WORK/out"
	signal_donor CONT a b
	kill -USR1 $program
	wait $program || fail "$(<"$WORK/err")"
}

test_the_streaming_example_adds_up_an_array() {
	local count=$((64 * MIB / 8))
	expect_equal "$("$BUILD/examples/stream" "${options[@]}" size=64M)" \
		"$count numbers, sum $((count * (count - 1) / 2))"
	check lends_nothing a b
}

test_the_numpy_example_finds_the_nearest_vector() {
	attach_file table 24M "$(address_of a b)"
	expect_equal "$(examples/embeddings.py "$WORK/table" fill)" "24576 vectors"
	check volume_is table ".used_bytes == 24 * $MIB"
	expect_match "$(examples/embeddings.py "$WORK/table" search 20000 | head -n1)" '^20000 0\.9'
}
