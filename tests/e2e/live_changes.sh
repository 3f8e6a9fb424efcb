#!/usr/bin/env bash
# Changes by command and by an edited file, and what outlasts a detach or a reboot.
. tests/lib/loopback.sh

config=$RAMSPAN_CONFIG_DIR/volumes/v.conf
start_donors 32M a b c

configure() {
	printf '%s\n' "file = $WORK/v" "$@" >"$config"
}

expect_donors() {
	expect_equal "$(volume_status v '[.donors[].address] | sort | join(",")')" \
		"$(address_of "$@" | tr , '\n' | sort | paste -sd,)"
}

expect_changes() {
	expect_equal "$(ramspan status "$1" --json | jq -r '[.[][].changes[].key] | join(" ")')" "$2"
}

# The runtime folder and the mount go; the state folder stays.
reboot_client() {
	local pids
	read -ra pids < <(volume_status v '"\(.keeper_pid) \(.pid)"')
	kill -KILL "${pids[@]}"
	wait_for 10 eval "ramspan status v | grep -q 'process dead'"
	umount "$WORK/v" || true
	rm -r "$RAMSPAN_RUNTIME_DIR/volumes"
}

test_a_configured_volume_keeps_its_changes() {
	configure "size = 4M" "donor = $(address_of a b)"
	ramspan attach v --background
	expect_changes v ''
	ramspan add v "$(address_of c)"
	ramspan remove v "$(address_of a)"
	ramspan grow v +2M
	ramspan set v move_rate=100M
	expect_changes v 'size donor move-rate'
	expect_match "$(ramspan status v)" 'size is 6 MiB \(configured: 4 MiB\)'

	local ending
	for ending in "ramspan detach v" reboot_client; do
		$ending
		ramspan attach v --background
		expect_donors b c
		check volume_is v ".size_bytes == 6 * $MIB"
		expect_changes v 'size donor move-rate'
	done

	step "an edit made since wins, for its own option only"
	ramspan detach v
	configure "size = 2M" "donor = $(address_of a b)"
	ramspan attach v --background
	check volume_is v ".size_bytes == 2 * $MIB"
	expect_donors b c

	step "another command line starts afresh"
	ramspan detach v
	ramspan attach v --copies 1 --background
	expect_donors a b
}

test_changes_stored_in_format_1_are_taken_up_and_a_newer_format_is_refused() {
	local sample='{"run":1,"arguments":{},"configured":{"size":"4 MiB"},
		"changed":{"size":"6 MiB","copies":"1"},"version":1}'
	configure "size = 4M" "donor = $(address_of a b)"
	mkdir -m 700 "$RAMSPAN_STATE_DIR/volumes"
	echo "${sample/%1\}/2\}}" >"$RAMSPAN_STATE_DIR/volumes/v.changes"
	expect_error 1 'from a newer ramspan' ramspan attach v --background
	echo "$sample" >"$RAMSPAN_STATE_DIR/volumes/v.changes"
	ramspan attach v --background
	check volume_is v ".size_bytes == 6 * $MIB and .copies == 1"
}

test_a_volume_without_a_file_forgets_its_changes_at_detach() {
	attach_file v 4M "$(address_of a b)"
	ramspan grow v 6M
	reboot_client
	attach_file v 4M "$(address_of a b)"
	check volume_is v ".size_bytes == 6 * $MIB"
	ramspan detach v
	attach_file v 4M "$(address_of a b)"
	check volume_is v ".size_bytes == 4 * $MIB"
}

test_a_dry_run_or_a_refusal_changes_nothing() {
	attach_file v 4M "$(address_of a b c)"
	head -c 4M /dev/urandom | dd of="$WORK/v" bs=1M conv=notrunc,fsync
	expect_match "$(ramspan remove v "$(address_of a)" --dry-run)" 'would move [1-9]'
	expect_match "$(ramspan grow v 8M --dry-run)" 'would borrow 8 MiB'
	expect_match "$(ramspan set v copies=3 --dry-run)" 'would move 4 MiB'
	expect_error 1 'MiB|GiB' ramspan grow v 1G
	expect_error 1 'cannot shrink' ramspan grow v 1M
	expect_error 1 'MiB' ramspan remove v "$(address_of a b)"
	expect_donors a b c
	expect_changes v ''
	check volume_is v ".size_bytes == 4 * $MIB and .copies == 2"
}

test_reload_applies_an_edited_file_and_moves_the_data() {
	configure "size = 4M" "donor = $(address_of a b)"
	ramspan attach v --background
	head -c 4M /dev/urandom >"$WORK/data"
	dd if="$WORK/data" of="$WORK/v" bs=1M conv=notrunc,fsync
	ramspan set v poll=1ms

	configure "size = 8M" "donor = $(address_of b c)" "repair-delay = 9s" "queues = 1"
	expect_changes v 'size donor queues poll repair-delay'
	expect_match "$(ramspan reload v --dry-run)" "would remove donor $(address_of a)"
	expect_donors a b
	expect_match "$(ramspan reload v 2>&1)" 'queues cannot change while v runs'
	expect_donors b c
	expect_changes v 'queues poll'
	check volume_is v ".size_bytes == 8 * $MIB"
	kill_donor a b
	dd if="$WORK/v" bs=1M count=4 iflag=direct | cmp - "$WORK/data"

	echo "copis = 1" >>"$config"
	expect_error 2 'v.conf:6: .*"copies"' ramspan reload v
	expect_match "$(ramspan status v)" 'v.conf:6:'
}

test_reload_with_reset_undoes_live_changes() {
	configure "size = 4M" "donor = $(address_of a b)"
	ramspan attach v --background
	ramspan add v "$(address_of c)"
	ramspan set v copies=3
	ramspan reload v
	check volume_is v '.copies == 3'
	ramspan reload v --reset
	check volume_is v '.copies == 2'
	expect_donors a b
	expect_changes v ''
	check test ! -e "$RAMSPAN_STATE_DIR/volumes/v.changes"
}

test_a_move_shows_progress_and_goes_on_when_interrupted() {
	start_donor far 32M --site far
	attach_file v 8M "$(address_of a)" --copies 1 --move-rate 256K
	head -c 8M /dev/urandom | dd of="$WORK/v" bs=1M conv=notrunc,fsync
	ramspan add v "$(address_of far)"
	TERM=xterm script -qfec "exec ramspan remove v $(address_of a)" "$WORK/screen" </dev/null &
	wait_for 20 grep -sEq 'moving +\[[-#]{20}\] .*/s .* s left' "$WORK/screen"
	kill $!
	ramspan set v move-rate=none --no-wait
	ramspan wait v --timeout 60
	expect_donors far
}

test_a_donor_keeps_its_new_size() {
	printf 'size = 8M\nlisten = 127.0.0.1:0\n' >"$RAMSPAN_CONFIG_DIR/donors/d.conf"
	ramspan donor start d --background
	ramspan donor resize d 12M
	expect_changes d size
	ramspan donor stop d
	ramspan donor start d --background
	check donor_is d ".size_bytes == 12 * $MIB"
	sed -i s/8M/16M/ "$RAMSPAN_CONFIG_DIR/donors/d.conf"
	ramspan donor reload d
	check donor_is d ".size_bytes == 16 * $MIB"
	expect_changes d ''
}
