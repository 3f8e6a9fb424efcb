# shellcheck shell=bash
# Commands that run in the background, at once and interrupted, and the size that they account for.
#
# Without --force no command may lose a page, so any may run at any time. It may be refused, but it
# must neither crash nor hang.
. tests/chaos/cluster.bash

# What `set` may be given beside a repair delay. None may lower the layout's redundancy.
settings=(copies=2 copies=3)

# By process id: the words of each command that runs, and the signal that is to interrupt it.
declare -A command_words=() command_signal=()

# A grow that is cut off may or may not have happened, so those are whole MiB and give only bounds.
# The others are single pages, and fewer than make a MiB, so their sum is known exactly.
reset_growth() {
	grown_pages=0 least_grown_mib=0 most_grown_mib=0
}

check_size() {
	local grown=$(($(volume_status v .size_bytes) - volume_mib * MIB))
	((grown % MIB == grown_pages * 4096)) ||
		fail "$grown_pages grows by a page succeeded, and added $((grown % MIB / 4096)) pages"
	((grown / MIB >= least_grown_mib && grown / MIB <= most_grown_mib)) ||
		fail "$least_grown_mib of $most_grown_mib grows by 1 MiB succeeded, and added $((grown / MIB))"
}

journal_output() {
	local line
	while read -r line; do
		note "    [$1] $line"
	done <"$WORK/command.$1"
	rm "$WORK/command.$1"
}

# run_command WORD...: leaves its id in $!. `interrupt="SIGNAL SECONDS"` before it cuts it short.
run_command() {
	local signal seconds
	read -r signal seconds <<<"${interrupt:-}"
	# A shell starts background jobs with SIGINT ignored, which `timeout` undoes.
	(exec timeout --foreground --preserve-status -s "${signal:-KILL}" "${seconds:-0}" \
		ramspan "$@" &>"$WORK/command.$BASHPID") &
	command_words[$!]=$* command_signal[$!]=$signal
	note "[$!] ramspan $*${signal:+, with SIG$signal after $seconds s}"
}

# await_command PID: leaves its exit status in command_status.
await_command() {
	local words=${command_words[$1]} signal=${command_signal[$1]}
	await has_ended "$1"
	command_status=0
	wait "$1" || command_status=$?
	unset "command_words[$1]" "command_signal[$1]"
	journal_output "$1"
	note "    [$1] exit status $command_status"
	case $command_status/$signal in
	[012]/* | 130/INT | 137/KILL) ;;
	*) fail "status $command_status from: ramspan $words" ;;
	esac
	case $command_status/$words in
	"0/grow v +4K"*) grown_pages=$((grown_pages + 1)) ;;
	"0/grow v +1M"*) least_grown_mib=$((least_grown_mib + 1)) ;;
	esac
}

commands_have_ended() {
	local pid
	for pid in "${!command_words[@]}"; do
		! has_ended "$pid" || await_command "$pid"
	done
	[ ${#command_words[@]} = 0 ]
}

# pick_command [KIND]...: sets `words` to a command of the usual kinds, or of these.
pick_command() {
	local kind name value
	pick kind grow grow add remove remove set scrub restart pause resume resize "$@"
	pick name "${donors[@]}"
	case $kind in
	grow) words=(grow v +1M) most_grown_mib=$((most_grown_mib + 1)) ;;
	add | remove) words=("$kind" v "$(address_of "$name")") ;;
	set) pick value repair-delay=10ms repair-delay=5s "${settings[@]}" && words=(set v "$value") ;;
	scrub | restart) words=("$kind" v) ;;
	pause | resume) words=(donor "$kind" "$name") ;;
	resize) pick value 1M 2M 4M && words=(donor resize "$name" "$value") ;;
	stop) words=(donor stop "$name") may_end[$name]=1 ;;
	esac
}

# run_some_commands COUNT [KIND]...: about half of them are interrupted.
run_some_commands() {
	local count=$1 words signal seconds
	shift
	while ((count-- > 0)); do
		pick_command "$@"
		pick signal "" "" INT KILL
		pick seconds 0.005 0.01 0.02 0.04 0.08 0.3
		interrupt=${signal:+$signal $seconds} run_command "${words[@]}"
	done
}
