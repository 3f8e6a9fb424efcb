# shellcheck shell=bash
# Data and load for loopback tests. NAME is a volume whose file is $WORK/NAME.
. tests/lib/loopback.sh

# fill NAME MIB: writes random data, and keeps a copy to compare with.
fill() {
	head -c "${2}M" /dev/urandom >"$WORK/$1.reference"
	dd if="$WORK/$1.reference" of="$WORK/$1" bs=1M oflag=direct conv=notrunc status=none
}

# reads_back NAME: the volume holds what `fill` wrote.
reads_back() {
	local bytes
	bytes=$(stat -c %s "$WORK/$1.reference")
	dd if="$WORK/$1" bs=1M count="$bytes" iflag=direct,count_bytes status=none |
		cmp - "$WORK/$1.reference"
}

# compare_pages NAME: prints how many of those pages are right, wrong and unreadable.
compare_pages() {
	pagecmp "$WORK/$1" "$WORK/$1.reference"
}

# fio_verify NAME MIB
fio_verify() {
	TARGET=$WORK/$1 EACH=$(($2 * MIB / 4)) fio --output="$WORK/fio.out" tests/tools/verify.fio ||
		fail "fio: $(<"$WORK/fio.out")"
}

# start_load NAME MIB: checked reads, writes and discards, until stop_load.
start_load() {
	load_volume=$1
	churn "$WORK/$1" "$2" >"$WORK/load.out" &
	load_pid=$!
	wait_for 60 load_has grep -q filled "$WORK/load.out"
}

load_has() {
	! has_ended "$load_pid" || fail "the load has ended"
	"$@"
}

# Waits until the load has done some more, whatever has just happened to its donors.
load_goes_on() {
	local writes
	writes=$(volume_status "$load_volume" .counters.writes)
	wait_for 60 load_has volume_is "$load_volume" ".counters.writes > $writes + 200"
}

stop_load() {
	kill -TERM "$load_pid"
	wait "$load_pid"
	cat "$WORK/load.out"
}

# lends_nothing DONOR...
lends_nothing() {
	local name
	for name; do
		donor_is "$name" '.lent_bytes == 0' || return
	done
}
