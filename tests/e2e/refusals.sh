#!/usr/bin/env bash
# What cannot be done is refused with its reason, and leaves no mount, ledger or slab behind.
. tests/lib/load.sh

start_donors 32M a b

nothing_is_left() {
	check not grep -q "$WORK/v " /proc/mounts
	check test ! -e "$WORK/v" -a ! -e "$RAMSPAN_RUNTIME_DIR/volumes/v.ledger"
	wait_for 5 lends_nothing "$@"
}

still_serves() {
	fill v 4
	reads_back v
}

test_a_bad_size() {
	local size
	for size in 0 -1 banana 12X 17T; do
		expect_error 2 size attach_file v "$size" "$(address_of a b)"
	done
	nothing_is_left a b
}

test_a_donor_that_is_not_there() {
	kill_donor b
	expect_error 1 "$(address_of b).*refused" attach_file v 16M "$(address_of a b)"
	nothing_is_left a
}

test_a_donor_that_does_not_answer() {
	signal_donor STOP b
	expect_error 1 "$(address_of b)" attach_file v 16M "$(address_of a b)"
	signal_donor CONT b
	nothing_is_left a b
}

test_too_little_memory_on_the_donors() {
	expect_error 1 '[0-9] MiB' attach_file v 48M "$(address_of a b)"
	nothing_is_left a b
}

test_two_copies_on_one_donor() {
	expect_error 2 '--copies 1' attach_file v 8M "$(address_of a)"
	nothing_is_left a
}

test_a_name_in_use() {
	attach_file v 8M "$(address_of a b)"
	expect_error 1 'in use|already' ramspan attach v --size 8M --donor "$(address_of a b)" \
		--file "$WORK/other" --background
	expect_error 1 'in use|already' ramspan donor start a --size 8M --listen 127.0.0.1:0 --background
	check test ! -e "$WORK/other"
	check donor_is a ".lent_bytes == 8 * $MIB"
	still_serves
}

test_garbage_on_any_port() {
	local address socket
	attach_file v 8M "$(address_of a b)"
	address=$(address_of a)
	for _ in {1..20}; do
		{ head -c $((RANDOM + 1)) /dev/urandom >"/dev/tcp/${address/://}"; } 2>/dev/null || true
	done
	for socket in "$RAMSPAN_RUNTIME_DIR"/{donors/a,volumes/v}.sock; do
		ask "$socket" $'\xff\x01 garbage' | jq -e '.ok == false'
		ask "$socket" '{"command": "dance"}' | jq -e '.ok == false'
	done
	still_serves
	check volume_is v '.health == "healthy"'
}

test_detach_of_a_file_that_is_open_or_holds_data() {
	attach_file v 8M "$(address_of a b)"
	exec 3<"$WORK/v"
	expect_error 1 'open|in use' ramspan detach v
	exec 3<&-
	fill v 4
	expect_error 1 '4 MiB.*--force' ramspan detach v
	reads_back v
	ramspan detach v --force
	nothing_is_left a b
}
