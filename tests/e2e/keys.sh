#!/usr/bin/env bash
. tests/lib/load.sh

keys=$WORK/keys
mkdir -p "$keys"/{red,blue}
ramspan keygen "$keys/red/1.key" >/dev/null
ramspan keygen "$keys/blue/1.key" >/dev/null

fingerprint_at() {
	donor_status "$1" '.clients[0].fingerprint'
}

test_a_key_is_rotated_under_fio() {
	local fio old round name
	start_donor a 32M --keys "$keys"
	start_donor b 32M --keys "$keys"
	cp "$keys/red/1.key" "$WORK/key"
	attach_file v 16M "$(address_of a b)" --key-file "$WORK/key"
	(until [ -e "$WORK/enough" ]; do fio_verify v 16; done) &
	fio=$!
	wait_for 60 volume_is v '.counters.writes > 0'
	for round in 2 3 4; do
		old=$(fingerprint_at a)
		ramspan keygen "$keys/red/$round.key"
		for name in a b; do ramspan donor reload $name; done
		cp "$keys/red/$round.key" "$WORK/key"
		ramspan reload v
		rm "$keys/red/$((round - 1)).key"
		for name in a b; do
			ramspan donor reload $name
			wait_for 30 donor_is $name ".clients[0] | .fingerprint != \"$old\" and .tenant == \"red\""
		done
		wait_for 30 volume_is v 'all(.donors[]; .state == "up")'
	done
	touch "$WORK/enough"
	wait $fio
	wait_healthy v
	check volume_is v '.counters | .failed_reads + .failed_writes + .bad_copies == 0'
}

test_another_tenants_key_is_refused_and_loses_nothing() {
	start_donor a 8M --keys "$keys"
	cp "$keys/red/1.key" "$WORK/key"
	attach_file v 4M "$(address_of a)" --copies 1 --key-file "$WORK/key"
	fill v 4
	cp "$keys/blue/1.key" "$WORK/key"
	expect_error 1 tenant ramspan reload v
	reads_back v
}

test_a_wrong_or_missing_key_is_named() {
	start_donor a 8M --key-file "$keys/red/1.key"
	expect_error 1 'does not accept the key' \
		attach_file v 4M "$(address_of a)" --copies 1 --key-file "$keys/blue/1.key"
	expect_error 1 'asks for a key' attach_file v 4M "$(address_of a)" --copies 1
	check lends_nothing a
}

test_off_loopback_a_donor_needs_a_private_key() {
	expect_error 2 'ramspan keygen' ramspan donor start a --size 1M --listen 0.0.0.0:0 --background
	chmod 644 "$keys/red/1.key"
	expect_error 2 'chmod 600' ramspan donor start a --size 1M --listen 127.0.0.1:0 \
		--key-file "$keys/red/1.key"
}

test_only_a_forced_revoke_cuts_a_live_volume() {
	start_donor a 8M --keys "$keys"
	attach_file v 4M "$(address_of a)" --copies 1 --key-file "$keys/red/1.key"
	fill v 4
	expect_error 1 '4 MiB.*--force' ramspan donor revoke a --tenant red
	reads_back v
	ramspan donor revoke a --tenant red --force
	wait_for 30 volume_is v '.health == "stalled"'
	ramspan donor reload a
	reads_back v
}
