# shellcheck shell=bash
# What suites do with a client and a donor, be they guests or real hosts. lab.sh and hosts.sh each
# define on, start_pair, start_donor, attach, $DONOR_IP, $VOLUME_MIB, $TOOLS and $KEY.
. bench/rigs/rounds.sh

readonly PLAIN=(--copies 1 --no-encrypt)
undo_hosts=() undo_scripts=()

# undo client|donor SCRIPT: at the end, latest first.
undo() {
	undo_hosts=("$1" "${undo_hosts[@]}") undo_scripts=("$2" "${undo_scripts[@]}")
}

# Guests are thrown away as they are.
undo_all() {
	local i
	[ -n "$BENCH_DONOR_HOST" ] || return 0
	for i in "${!undo_hosts[@]}"; do
		shell_on "${undo_hosts[i]}" "${undo_scripts[i]}"
	done
	return 0
}

at_exit undo_all

device_of() {
	cat "$WORK/$1.device"
}

# add_device SUBJECT PATH: fills it, and gives it the settings that every device gets.
add_device() {
	echo "$2" >"$WORK/$1.device"
	# shellcheck disable=SC2016 # for the client's shell
	shell_on client 'cd "/sys/block/$(basename "$(realpath "$1")")/queue"
		test ! -e scheduler || echo none >scheduler' "$2"
	on client "$TOOLS/load-file" --mib "$VOLUME_MIB" --fill "$2"
}

# add_volume SUBJECT DONOR_ADDRESSES [OPTION]...: one plain copy, unless an option says otherwise.
add_volume() {
	attach "bench-$1" "${VOLUME_MIB}M" "$2" "${PLAIN[@]}" "${@:3}"
	add_device "$1" "/dev/ramspan/bench-$1"
	wait_for 60 volume_is "bench-$1" '.standby_pid > 0 and .settled'
}

# The time that the donor's CPUs have been busy, in hundredths of a second.
donor_busy() {
	on donor @read /proc/stat | awk 'NR == 1 { print $2 + $3 + $4 + $7 + $8 }'
}

# A filter for a load's output, which adds the whole donor host's CPU time for each operation.
with_donor_cpu() {
	local line before
	read -r line
	expect_equal "$line" started
	before=$(donor_busy)
	read -r line
	figure donor_cpu_us "($(donor_busy) - $before) * 1e4 / $(jq .operations <<<"$line")"
	echo "$line"
}

# load ENGINE OPTION... TARGET...: on the client.
load() {
	on client "$TOOLS/load-$1" --whole-host "${@:2}" | with_donor_cpu
}

# load_device SUBJECT MILLISECONDS [OPTION]...
load_device() {
	load file --mib "$VOLUME_MIB" --seconds "$(seconds "$2")" "${@:3}" "$(device_of "$1")"
}

# The subject nvme-of: the kernel's own target and host, over a RAM disk.
# shellcheck disable=SC2016 # for the hosts' shells
add_nvme_of() {
	local name=nqn.2000-01.invalid.ramspan:bench top=/sys/kernel/config/nvmet
	local system=$top/subsystems/$name port=$top/ports/17470
	shell_on donor 'test ! -e /sys/module/brd' || fail "the donor host uses brd already"
	on donor modprobe brd rd_nr=1 rd_size=$((VOLUME_MIB * 1024))
	undo donor "rmmod brd"
	undo donor "rm -f $port/subsystems/$name; rmdir $port $system/namespaces/1 $system"
	shell_on donor 'modprobe nvmet_rdma
		test -e /sys/kernel/config/nvmet || mount -t configfs none /sys/kernel/config
		mkdir "$1" "$1/namespaces/1" "$2"
		echo 1 >"$1/attr_allow_any_host"
		printf /dev/ram0 >"$1/namespaces/1/device_path"
		echo 1 >"$1/namespaces/1/enable"
		cd "$2"
		echo rdma >addr_trtype; echo ipv4 >addr_adrfam; echo "$3" >addr_traddr
		echo 17470 >addr_trsvcid
		ln -s "$1" subsystems/' $system $port "$DONOR_IP"
	shell_on client 'modprobe nvme_core multipath=N; modprobe nvme_rdma'
	shell_on client 'echo "transport=rdma,traddr=$1,trsvcid=17470,nqn=$2" >/dev/nvme-fabrics' \
		"$DONOR_IP" $name
	local controller
	controller=$(shell_on client 'dirname "$(grep -lx "$1" /sys/class/nvme/*/subsysnqn)"' $name)
	undo client "echo 1 >$controller/delete_controller"
	wait_for 30 shell_on client "ls -d $controller/nvme*n1" &>/dev/null
	add_device nvme-of "$(shell_on client "ls -d $controller/nvme*n1" |
		sed -E 's|.*/(nvme[0-9]+)(c[0-9]+)?n1|/dev/\1n1|')"
}
