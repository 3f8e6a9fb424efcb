#!/usr/bin/env bash
# What reaches a donor, and what a crowd costs it. A sanitizer's own memory would hide both.
# variants: plain
. tests/lib/load.sh

ramspan keygen "$WORK/key" >/dev/null
start_donor a 32M --key-file "$WORK/key"
address=$(address_of a)
marker=marker-$RANDOM-$RANDOM-of-a-secret

# write_marker [OPTION]...: through a tap on the link. Sets in_memory and on_link.
write_marker() {
	[ "$(id -u)" = 0 ] || skip "only root can read a donor's memory"
	python3 tests/donor/tap.py "${address#*:}" "$WORK/link" >"$WORK/port" &
	wait_for 30 test -s "$WORK/port"
	attach_file v 4M "127.0.0.1:$(<"$WORK/port")" --copies 1 --key-file "$WORK/key" "$@"
	head -c 1M <(yes "$marker") >"$WORK/v.reference"
	dd if="$WORK/v.reference" of="$WORK/v" bs=1M oflag=direct conv=notrunc status=none
	reads_back v
	check test "$(stat -c %s "$WORK/link")" -ge $((2 * MIB))
	in_memory=$(python3 tests/donor/occurs.py "$(pid_of a)" "$marker")
	on_link=$(grep -acF "$marker" "$WORK/link" || true)
	not grep -rF -e "$marker" -e "$(cut -d: -f2 "$WORK/key")" --include='*.log' "$WORK/run"
}

test_an_encrypted_marker_is_neither_in_the_donor_nor_on_the_link() {
	write_marker
	expect_equal "$in_memory $on_link" "0 0"
}

test_without_encryption_it_is_found_in_both() {
	write_marker --no-encrypt
	check test "$in_memory" -gt 1000
	check test "$on_link" -gt 1000
}

test_neither_daemon_leaves_a_core_or_a_file_for_others() {
	local pid
	attach_file v 4M "$address" --copies 1 --key-file "$WORK/key"
	for pid in "$(pid_of a)" $(volume_status v '.pid, .keeper_pid'); do
		expect_match "$(<"/proc/$pid/limits")" 'core file size +0 +0'
	done
	expect_equal "$(find "$WORK/run" "$WORK/v" -perm /077)" ""
}

resident_kib() {
	awk '$1 == "VmRSS:" { print $2 }' "/proc/$(pid_of a)/status"
}

gather_crowd() {
	python3 tests/donor/crowd.py "${address#*:}" 1000 >"$WORK/crowd$1" &
	wait_for 60 test -s "$WORK/crowd$1"
}

# The donor drops a silent connection after 10 s, so an attach that had to wait for that is caught.
# alone: it times an attach
test_a_thousand_useless_connections_keep_nobody_out() {
	local before start took round
	before=$(resident_kib)
	gather_crowd 0
	start=$(now_ms)
	attach_file v 4M "$address" --copies 1 --key-file "$WORK/key"
	took=$(($(now_ms) - start))
	fill v 4
	for round in 1 2 3; do
		gather_crowd $round
	done
	reads_back v
	step "attached in $took ms; the donor grew by $(($(resident_kib) - before)) KiB"
	check test $took -lt 2000
	check test "$(resident_kib)" -lt $((before + 48 * KIB))
	check volume_is v '.donors[0].reconnects == 0'
	check test "$(wc -l <"$WORK/run/donors/a.log")" -lt 300
}
