# shellcheck shell=bash
# Seeded choices, and the journal of what was done when.

# Bash's own RANDOM differs between its versions, and starts afresh in a subshell.
seed_choices() {
	read -r random_state _ < <(cksum <<<"$*")
}

# roll VARIABLE SIDES: from 0 to SIDES - 1.
roll() {
	random_state=$(((random_state * 1103515245 + 12345) % (1 << 31)))
	printf -v "$1" %d $(((random_state >> 12) % $2))
}

one_in() {
	local rolled
	roll rolled "$1"
	((rolled == 0))
}

# pick VARIABLE CHOICE...
pick() {
	local rolled
	roll rolled $(($# - 1))
	printf -v "$1" %s "${@:rolled+2:1}"
}

# shuffle ARRAY ITEM...
shuffle() {
	local -n shuffled=$1
	local item rolled
	shift
	shuffled=()
	for item; do
		roll rolled $((${#shuffled[@]} + 1))
		shuffled=("${shuffled[@]:0:rolled}" "$item" "${shuffled[@]:rolled}")
	done
}

# The time of day lets a reader set these lines beside the daemons' logs.
note() {
	local now=$EPOCHREALTIME
	printf '%(%T)T.%.3s %s\n' "${now%.*}" "${now#*.}" "$*" >&2
}

# linger MILLISECONDS: for up to so long. It only varies what meets what, and decides nothing.
linger() {
	local milliseconds
	roll milliseconds "$1"
	sleep "${milliseconds}e-3"
}
