# shellcheck shell=bash
# The combined faults. Each starts from a whole volume, and stays within docs/failures.md:
#
# - A donor loses its memory only while at most `spare` donors, itself included, are or were away,
#   or when it has itself said that it may go, by exiting on SIGTERM or by accepting a pause.
# - A donor with a backing may be away at any time, except while another acts on such a word.
# - A frozen donor is not away until it has timed out.
. tests/chaos/commands.bash

readonly STRANGER_LOG=$RAMSPAN_RUNTIME_DIR/donors/stranger.log

# How many donors may lose their memory at once.
spare=1

# It is refused while another restart is under way.
client_is_restarted() {
	run_command restart v
	await_command "$!"
}

replace_client() {
	if one_in 2; then client_is_restarted; else client_is_killed; fi
}

trouble_client() {
	local trouble
	pick trouble client_is_restarted client_is_restarted client_is_killed client_is_killed \
		client_and_standby_are_killed all_processes_are_killed
	"$trouble"
}

# crash_some CANDIDATE...: as many as the layout survives. With one copy, one that has a backing.
crash_some() {
	local victims victim
	if ((spare == 0)); then
		pick victim "${backed[@]}"
		strike KILL "$victim"
	else
		shuffle victims "$@"
		strike KILL "${victims[@]:0:spare}"
	fi
}

# Donors die during moves, and the client dies during the repair.
fault_crash() {
	run_some_commands 2
	linger 100
	crash_some "${donors[@]}"
	linger 100
	trouble_client
	linger 200
}

# Others die while one is frozen, and so still owes an answer to a write, a lease or a new client.
fault_freeze() {
	local order
	shuffle order "${donors[@]}"
	freeze "${order[0]}"
	linger 50
	one_in 4 || replace_client
	await find_processes
	linger 400
	crash_some "${order[@]:1}"
	run_some_commands 2
	linger 100
}

# Any donor may time out while the timeout is short, so none loses its memory.
fault_timeout() {
	local name
	pick name "${donors[@]}"
	note "shorten the timeout"
	ramspan set v timeout=100ms --no-wait >/dev/null
	freeze "$name"
	await_missed "$name"
	ramspan set v timeout="$LONG_TIMEOUT" --no-wait >/dev/null
	trouble_client
	run_some_commands 2
	linger 200
}

# hold_back DONOR...: they lend nothing more, but stay.
hold_back() {
	local name
	for name; do
		! donor_has_ended "$name" || continue
		note "pause donor $name by force"
		ramspan donor pause "$name" --force >/dev/null
	done
}

# Donors get SIGTERM with last copies that may have nowhere to go, and the client reconnects.
fault_shutdown() {
	local name
	if one_in 2; then
		pick name "${backed[@]}"
		strike KILL "$name"
		await_missed "$name"
	fi
	one_in 4 || hold_back "${backed[@]}"
	strike TERM "${unbacked[@]}"
	trouble_client
	linger 100
	trouble_client
	run_some_commands 2
	await find_processes
	linger 100
}

# Every donor asks for a pause while the client is replaced. Those that get it are rebooted.
fault_reboot() {
	local name order paused=()
	local -A asking
	shuffle order "${donors[@]}"
	if one_in 2; then client_is_killed; else run_command restart v; fi
	for name in "${order[@]}"; do
		run_command donor pause "$name"
		asking[$name]=$!
		linger 20
	done
	for name in "${order[@]}"; do
		await_command "${asking[$name]}"
		((command_status != 0)) || paused+=("$name")
	done
	linger 200
	strike KILL "${paused[@]}"
}

# All donors with a backing are away at once. Reads wait, and writes wait or go to the spill.
fault_outage() {
	local name signal
	hold_back "${unbacked[@]}"
	for name in "${backed[@]}"; do
		pick signal KILL TERM
		strike "$signal" "$name"
	done
	for name in "${backed[@]}"; do
		await_missed "$name"
	done
	await volume_says '.spill == null or .spill.used_bytes > 0'
	trouble_client
	run_some_commands 2
	linger 300
}

# Each donor alternates between two addresses, since a test has only so many ports.
renumber() {
	local old
	old=$(address_of "$1")
	[ -e "$WORK/$1.other" ] || echo "127.0.0.1:$(free_port)" >"$WORK/$1.other"
	mv "$WORK/$1.other" "$WORK/$1.address"
	echo "$old" >"$WORK/$1.other"
	note "donor $1 moves from $old to $(address_of "$1")"
}

# Another donor answers at a donor's address for a while. One with the same host name passes for
# that donor started empty, which takes redundancy to survive.
fault_stranger() {
	local name host=stranger
	pick name "${backed[@]}"
	if one_in 2 && ((spare > 0)); then host=$name; fi
	strike KILL "$name"
	await_missed "$name"
	note "start a stranger on host $host at the address of donor $name"
	cp "$WORK/$name.address" "$WORK/stranger.address"
	rm -f "$STRANGER_LOG"
	start_donor stranger 8M --keep-free 0 --host "$host" >/dev/null
	trouble_client
	await grep -qs 'volume v' "$STRANGER_LOG"
	linger 300
	strike KILL stranger
	if one_in 2 && [ "$host" = stranger ]; then renumber "$name"; fi
}

# `donor stop` comes only here, since a donor with a backing need not wait for an absent client.
fault_commands() {
	run_some_commands 4 stop stop
	linger 50
	trouble_client
	run_some_commands 4 stop stop
	linger 200
}

# The client is left alone, so that each grow's exit status says whether it happened.
fault_grows() {
	local name
	pick name "${donors[@]}"
	run_command remove v "$(address_of "$name")"
	run_command scrub v
	for _ in 1 2 3 4 5 6; do
		run_command grow v +4K --no-wait
	done
}
