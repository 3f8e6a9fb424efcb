# shellcheck shell=bash
# Hosts from one image, with the same machine id and host name. Source it after loopback.sh.
. tests/lib/jobs.sh

[ -e /etc/machine-id ] || skip "there is no /etc/machine-id to mount over"
unshare --time true || skip "a time namespace needs root"
echo 0123456789abcdef0123456789abcdef >"$WORK/machine-id"

# boot NUMBER COMMAND...: on that host, with a new boot id and an uptime of under a second. Its
# mount namespace is private, and lets go of its copies of other tests' volumes.
boot() {
	local folder
	folder=$(mktemp -d -p "$WORK")
	cat /proc/sys/kernel/random/uuid >"$folder/boot_id"
	# shellcheck disable=SC2016
	RAMSPAN_RUNTIME_DIR=$folder exec nsenter --net="$WORK/$1.net" unshare --mount sh -ec '
		umount --all --lazy --no-canonicalize --types fuse.ramspan || true
		mount --bind "$RAMSPAN_RUNTIME_DIR/boot_id" /proc/sys/kernel/random/boot_id
		mount --bind "$WORK/machine-id" /etc/machine-id
		exec unshare --time --monotonic "-$(/usr/bin/python3 -ISc "import time; print(int(time.monotonic()))")" "$@"' - "${@:2}"
}

# The donor takes a volume that it heard during the newcomer's boot for a clone's in any case.
outwait_uptime() {
	sleep 1.5
}

has_closed_connection() {
	[ -n "$(on donor ss -Htn state close-wait)" ]
}

run_clone() (
	boot "$1" jobcheck job "${job_options[@]}"
)

the_twin_outlasts_a_clones_boot() {
	add_host 2
	job_options+=(timeout=250ms)
	start_job twin job boot 1
	step "the twin gives up on its connection, and cannot make another"
	signal_donor STOP a
	wait_for 60 has_closed_connection
	on 1 ip route add blackhole 192.0.2.1
	signal_donor CONT a
	wait_for 60 donor_is a '.clients[0].orphaned'
	outwait_uptime
	expect_error 1 'too little memory' run_clone 2
	on 1 ip route delete blackhole 192.0.2.1
	finish_job twin
}

a_crashed_host_gets_its_room() {
	start_job before job boot 1
	kill_job before
	outwait_uptime
	start_job after job boot 1
	finish_job after
}
