# shellcheck shell=bash
# Library jobs of 1 MiB on the donor "a". A job's LABEL is the test's own name for one run.
# Source it after loopback.sh.

declare -A job_pid
job_options=(size=1M copies=1)

has_started() {
	grep -qs written "$WORK/$1.out" || has_ended "${job_pid[$1]}"
}

# start_job LABEL NAME [PREFIX...]: returns once it has filled its volume. The prefix must exec.
start_job() {
	"${@:3}" jobcheck "$2" "${job_options[@]}" >"$WORK/$1.out" 2>&1 &
	job_pid[$1]=$!
	wait_for 60 has_started "$1"
	grep -q written "$WORK/$1.out" || fail "job $1: $(<"$WORK/$1.out")"
}

# kill_job LABEL...
kill_job() {
	local label
	for label; do
		kill -KILL "${job_pid[$label]}"
		wait "${job_pid[$label]}" 2>/dev/null || true
	done
}

# finish_job LABEL: it must still have every page.
finish_job() {
	kill -USR1 "${job_pid[$1]}"
	wait "${job_pid[$1]}" || fail "job $1: $(<"$WORK/$1.out")"
}

# add_network NAME: a network namespace, which `nsenter --net=$WORK/NAME.net` enters.
add_network() {
	unshare --net true || skip "a network namespace needs root"
	touch "$WORK/$1.net"
	unshare --net="$WORK/$1.net" ip link set lo up
}

# on NETWORK COMMAND...
on() {
	nsenter --net="$WORK/$1.net" "${@:2}"
}

# start_far_donor SIZE: "a", in a network of its own, where add_host's hosts reach it.
start_far_donor() {
	add_network donor
	on donor ip address add 192.0.2.1/32 dev lo
	ramspan keygen "$WORK/key"
	on donor ramspan donor start a --size "$1" --listen 192.0.2.1 --host a --key-file "$WORK/key" \
		--background
	remember_donor a
	job_options+=(donor=192.0.2.1 "key-file=$WORK/key")
}

# add_host NUMBER: the network NUMBER, with a cable of its own, pNUMBER, to the donor's.
add_host() {
	add_network "$1"
	on donor ip link add "p$1" up type veth peer name eth0 netns "$WORK/$1.net"
	on donor ip address add "10.0.$1.1/24" dev "p$1"
	on "$1" ip link set eth0 up
	readdress "$1" 2
}

# readdress NUMBER LAST_BYTE
readdress() {
	on "$1" ip -4 address flush dev eth0
	on "$1" ip address add "10.0.$1.$2/24" dev eth0
	on "$1" ip route replace default via "10.0.$1.1"
}
