# shellcheck shell=bash
# shellcheck disable=SC2016 # scripts for the client's shell
# Programs that get RAM for half of their data, and swap the rest to ramspan or to NVMe-oF.

readonly GROUP=/sys/fs/cgroup/bench DATA_MIB=12 VALUE_BYTES=3500
readonly KEYS=$((DATA_MIB * 256)) SOCKET=/run/redis.sock

# Swap is counted in the group, and the programs' files are not: they are in the cache by now.
in_group() {
	shell_on client "echo \$\$ >$GROUP/cgroup.procs; exec \"\$@\"" "$@"
}

major_faults() {
	on client @read $GROUP/memory.stat | awk '$1 == "pgmajfault" { print $2 }'
}

# allow MIB
allow() {
	on client @write $GROUP/memory.max "$1M"
}

run_pagecheck() {
	allow $((DATA_MIB / 2))
	in_group pagecheck $DATA_MIB 1 | sed -En 's/.* seconds=([0-9.]+).*/{"seconds": \1}/p'
}

redis_listens() {
	on client @read /proc/net/unix | grep -q $SOCKET
}

# The fill draws twice as many keys as there are, and so sets 86% of them.
run_redis() {
	local keys=$((KEYS * 100 / 86)) seconds
	in_group "$WORK/redis-server" --port 0 --unixsocket $SOCKET --save '' --dir /run \
		--loglevel warning >&2 &
	POLL_SECONDS=0.1 wait_for 60 redis_listens
	allow $((DATA_MIB / 2 + 1)) # and its own working memory
	seconds=$(on client redis-benchmark -s $SOCKET -t set,get -r $keys -n $((2 * keys)) \
		-d $VALUE_BYTES -c 4 -P 16 --csv |
		awk -F'"' -v count=$((2 * keys)) '/^"[SG]ET/ { sum += count / $4 } END { print sum }')
	signal_on client TERM "$(on client @read $GROUP/cgroup.procs)"
	wait $!
	figure seconds "$seconds"
}

# measure SUBJECT PROGRAM
measure() {
	local before
	on client @write $GROUP/memory.max max
	on client swapon "$(device_of "$1")"
	before=$(major_faults)
	"run_$2"
	figure major_faults "$(major_faults) - $before"
	on client swapoff "$(device_of "$1")"
}

# Debian's server is this same program under another name, and its package would start a service.
ln -s /usr/bin/redis-check-rdb "$WORK/redis-server"
start_pair
start_donor a $((2 * VOLUME_MIB))M
add_volume ramspan "$(address_of a)" --transport rdma
add_nvme_of
shell_on client 'echo +memory >/sys/fs/cgroup/cgroup.subtree_control; mkdir "$1"
	mkswap "$2"; mkswap "$3"; "$4" --version; redis-benchmark --version; pagecheck 1 1' \
	$GROUP "$(device_of ramspan)" "$(device_of nvme-of)" "$WORK/redis-server"
# Reading neighbours only costs, with random access. One huge page would be a third of the RAM.
on client @write /proc/sys/vm/page-cluster 0
on client @write /sys/kernel/mm/transparent_hugepage/enabled never
compare pagecheck "ramspan nvme-of" measure pagecheck
compare redis "ramspan nvme-of" measure redis
