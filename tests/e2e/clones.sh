#!/usr/bin/env bash
# Hosts from one image, with the same machine id and host name, and a donor with room for one.
. tests/lib/jobs.sh

[ -e /etc/machine-id ] || skip "there is no /etc/machine-id to mount over"
unshare --time true || skip "a time namespace needs root"
echo 0123456789abcdef0123456789abcdef >"$WORK/machine-id"
start_far_donor 1M
add_host 1

# boot NUMBER COMMAND...: on that host, with a new boot id and an uptime of under a second.
boot() {
	local folder
	folder=$(mktemp -d -p "$WORK")
	cat /proc/sys/kernel/random/uuid >"$folder/boot_id"
	# shellcheck disable=SC2016
	RAMSPAN_RUNTIME_DIR=$folder exec nsenter --net="$WORK/$1.net" unshare --mount sh -ec '
		mount --bind "$RAMSPAN_RUNTIME_DIR/boot_id" /proc/sys/kernel/random/boot_id
		mount --bind "$WORK/machine-id" /etc/machine-id
		exec unshare --time --monotonic "-$(python3 -c "import time; print(int(time.monotonic()))")" "$@"' - "${@:2}"
}

# The donor takes a volume that it heard during the newcomer's boot for a clone's in any case.
go_silent() {
	on donor ip route add blackhole "10.0.$1.2"
	on "$1" ip route add blackhole 192.0.2.1
	sleep 1.5
}

run_clone() (
	boot "$1" jobcheck job "${job_options[@]}"
)

test_a_clone_that_boots_does_not_get_the_room_of_its_twin() {
	add_host 2
	start_job twin job boot 1
	go_silent 1
	expect_error 1 'too little memory' run_clone 2
	check grep -q 'keeping the 1 MiB .* may be a clone.*donor reclaim' \
		"$RAMSPAN_RUNTIME_DIR/donors/a.log"
	on donor ip route delete blackhole 10.0.1.2
	on 1 ip route delete blackhole 192.0.2.1
	finish_job twin
}

test_a_host_that_lost_power_gets_its_room_at_a_new_address() {
	start_job before job boot 1
	go_silent 1
	kill_job before
	readdress 1 3
	on 1 ip route delete blackhole 192.0.2.1
	on 1 ip link add bridge0 up type bridge
	start_job after another boot 1
	finish_job after
}
