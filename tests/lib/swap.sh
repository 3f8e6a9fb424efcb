# shellcheck shell=bash
# Live swap in the lab: a program that needs more memory than its guest has, and checks every page.
. tests/lib/lab.sh

declare -A swapper_job=()

swapper_has() {
	! has_ended "${swapper_job[$1]}" || fail "the program in $1 has ended: $(<"$WORK/$1.swapper")"
	"${@:2}"
}

# start_pagecheck GUEST MIB: starts it and returns.
start_pagecheck() {
	on "$1" pagecheck "$2" 0 4 16 >"$WORK/$1.swapper" &
	swapper_job[$1]=$!
}

# start_swapper GUEST MIB: it takes that much more than is free or caches files. The kernel's reserve
# puts some 20 MiB more into swap. MemAvailable is so cautious that a program above it may still fit.
start_swapper() {
	local kib
	kib=$(on "$1" @read /proc/meminfo | awk '/^MemFree|\(file\)/ { sum += $2 } END { print sum }')
	start_pagecheck "$1" $((kib / 1024 + $2))
}

await_filled() {
	wait_for 600 swapper_has "$1" grep -q filled "$WORK/$1.swapper"
}

# swapping_goes_on VOLUME: until more pages have gone both ways, whatever has just happened.
swapping_goes_on() {
	local more
	more=$(volume_status "$1" '.counters |
		".read_bytes > \(.read_bytes + 2e6) and .written_bytes > \(.written_bytes + 2e6)"')
	wait_for 180 swapper_has "$(guest_of "$1")" volume_is "$1" ".counters | $more"
}

# await_rdma VOLUME: with RAM full, a donor may come back over TCP first.
await_rdma() {
	wait_for 180 volume_is "$1" 'all(.donors[]; .state == "up" and .transport == "rdma")'
}

# stop_swapper GUEST: it checks every page once more.
stop_swapper() {
	signal_on "$1" TERM "$(sed -n 's/^filled //p' "$WORK/$1.swapper")"
	wait "${swapper_job[$1]}"
	grep 'pagecheck: ok' "$WORK/$1.swapper"
}

# A write that fails leaves its page in RAM. Failed reads still fail the test.
expect_failed_writes() {
	expect_kernel 'Write-error on swap|I/O error.*\((WRITE|DISCARD)\)'
}
