#!/usr/bin/env bash
# A volume's file as the kernel and other mount namespaces see it.
. tests/lib/load.sh

start_donors 64M a b
attach_file v 8M "$(address_of a b)"
file=$WORK/v

# in_container SCRIPT: runs it in a new mount namespace, with the file as $1, and stays there.
in_container() {
	unshare --mount true || skip "it takes root"
	touch "$WORK/inside"
	unshare --mount bash -ec "$1; touch \"\$2\"; exec sleep 600" - "$file" "$WORK/ready" \
		"$WORK/inside" &
	container=$!
	wait_for 20 test -e "$WORK/ready"
}

stop_container() {
	kill "$container"
	wait "$container" || true
}

# stays_until_the_container_stops PATTERN
stays_until_the_container_stops() {
	expect_error 1 "$1" ramspan detach v --force
	kill -TERM "$(volume_status v .keeper_pid)"
	wait_for 20 grep -q 'not stopping' "$RAMSPAN_RUNTIME_DIR/volumes/v.log"
	stop_container
	ramspan detach v --force
}

# shellcheck disable=SC2016 # the container's shell expands them
test_a_file_that_is_bound_into_a_container_is_in_use() {
	in_container 'mount --bind "$1" "$3"; umount "$1"'
	stays_until_the_container_stops "at $WORK/inside .* process $container"
}

# shellcheck disable=SC2016
test_a_file_that_is_open_in_a_container_is_in_use_also_after_a_restart() {
	in_container 'exec 3<"$1"; umount --lazy "$1"'
	ramspan restart v
	stays_until_the_container_stops 'open or mapped'
}

# shellcheck disable=SC2016
test_a_mount_that_a_namespace_only_inherited_is_no_hindrance() {
	in_container 'head -c 1 "$1" >/dev/null'
	ramspan detach v
}

test_an_open_during_a_detach_fails_or_keeps_the_volume() {
	# shellcheck disable=SC2016
	in_container '(for i in {1..12}; do
			exec 3<"$1"
			sleep 0.2
			head -c 1 <&3 >/dev/null || touch "$3.failed"
			exec 3<&-
			sleep 0.0$((RANDOM % 10))
		done) & echo $! >"$3.pid"'
	wait_for 60 ramspan detach v
	wait_for 20 has_ended "$(<"$WORK/inside.pid")"
	check test ! -e "$WORK/inside.failed"
}

test_the_new_range_of_a_busy_file_can_be_read_as_soon_as_it_has_grown() {
	local size
	start_load v 4
	exec 3<"$file"
	dd bs=1M skip=8 count=0 status=none <&3
	for size in {9..16}; do
		ramspan grow v "${size}M" --no-wait
		# Not dd or cat: their fstat gives the kernel another chance to notice.
		expect_equal "$(perl -e 'print sysread(STDIN, $_, 1 << 20)' <&3)" "$MIB"
	done
	stop_load
}
