# shellcheck shell=bash
# What a failed donor and its repair cost a file of two encrypted copies, on 127.0.0.1.

readonly SMALL_MIB=64 LARGE_MIB=512

signal_soon() {
	sleep 0.1
	signal_donor "$@"
}

# A new volume each time, since one grows more patient with a donor that has just timed out.
measure_stall() {
	local signal=KILL
	[ "$1" = killed ] || signal=STOP
	attach_filled small $SMALL_MIB "$(address_of a b)"
	load_volume small $SMALL_MIB b --seconds "$(seconds 400)" --depth 8 --writes 50 |
		once_started signal_soon $signal a
	if [ "$1" = killed ]; then
		wait_for 10 donor_has_ended a
		start_donor a $((2 * SMALL_MIB))M
	else
		signal_donor CONT a
	fi
	wait_for 30 volume_is small 'all(.donors[]; .state == "up")'
	detach small
}

# Kills the donor that holds the most, with repair held off, and names it.
lose_a_donor() {
	local name
	name=$(volume_status large '.donors | max_by(.held_bytes).host')
	ramspan set large repair-delay=24h >&2
	kill_donor "$name"
	wait_for 10 volume_is large '.health == "degraded"'
	echo "$name" >"$WORK/lost"
}

bring_it_back() {
	wait_healthy large 600
	start_donor "$(<"$WORK/lost")" $((2 * LARGE_MIB))M
	wait_for 30 volume_is large 'all(.donors[]; .state == "up")'
	wait_healthy large 600
}

# Prints the repair's speed from its start until its end, or until TENTHS of a second have passed.
# It asks the daemon directly, since jq would take more CPU than the repair is allowed.
repair_for() {
	local socket=$RAMSPAN_RUNTIME_DIR/volumes/large.sock before start_ms status
	before=$(volume_status large .moves.total_bytes)
	ask "$socket" '{"command": "set", "settings": {"repair-delay": "0s"}}' >&2
	start_ms=$(now_ms)
	until [[ ${status:-} =~ \"health\":\ ?\"healthy\" ]] || (($(now_ms) - start_ms > $1)); do
		sleep 0.05
		status=$(ask "$socket" '{"command": "status"}')
	done
	local took_ms=$(($(now_ms) - start_ms))
	[ -z "${2:-}" ] || kill -TERM "$(<"$2")"
	figure repair_mib_s \
		"($(jq .result.moves.total_bytes <<<"$status") - $before) / $MIB * 1000 / $took_ms"
}

load_large() {
	echo $BASHPID >"$WORK/load.pid"
	exec load-file --mib $LARGE_MIB "$@" "$WORK/large"
}

measure_foreground() {
	lose_a_donor
	if [ "$1" = repairing ]; then
		load_large --seconds 600 | once_started repair_for "$(stretched 1500)" "$WORK/load.pid"
	else
		(load_large --seconds "$(seconds 1000)")
		ramspan set large repair-delay=0s >&2
	fi
	bring_it_back
}

measure_repair() {
	lose_a_donor
	repair_for 600000
	bring_it_back
}

if wants donor-killed donor-frozen; then
	start_donors $((2 * SMALL_MIB))M a b
	compare donor-killed killed measure_stall
	compare donor-frozen frozen measure_stall
fi
if wants 'repair*'; then
	start_donors $((2 * LARGE_MIB))M c d e
	attach_filled large $LARGE_MIB "$(address_of c d e)"
	compare repair-foreground "repairing degraded" measure_foreground
	compare repair idle measure_repair
fi
