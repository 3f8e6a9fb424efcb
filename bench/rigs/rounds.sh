# shellcheck shell=bash
# What every suite needs: choosing rows, taking turns and keeping samples. bench/run sets BENCH_*.

# wants ROW...: whether any of this suite's rows of these names was asked for. Wildcards work.
wants() {
	local row pattern
	for row in $BENCH_ROWS; do
		for pattern; do
			# shellcheck disable=SC2053 # the pattern is meant to match as one
			[[ $row != "$BENCH_SUITE"/$pattern ]] || return 0
		done
	done
	return 1
}

# stretched COUNT, seconds MILLISECONDS: a measurement's length, stretched as asked.
stretched() {
	awk "BEGIN { print int($1 * $BENCH_STRETCH) + 1 }"
}

seconds() {
	echo "$(stretched "$1")e-3"
}

# compare ROW "SUBJECT..." FUNCTION [ARGUMENT]...: in each round, calls FUNCTION SUBJECT ARGUMENT...
# for every subject, and keeps the JSON objects that it prints as one sample. The order turns from
# round to round, so that no subject always follows the same one.
compare() {
	local row=$1 subjects round turn subject objects sample
	wants "$row" || return 0
	read -ra subjects <<<"$2"
	step "$row"
	for ((round = 0; round < BENCH_ROUNDS; round++)); do
		for ((turn = 0; turn < ${#subjects[@]}; turn++)); do
			subject=${subjects[(round + turn) % ${#subjects[@]}]}
			objects=$("$3" "$subject" "${@:4}")
			objects=$(grep '^{' <<<"$objects" | paste -sd,)
			sample="{\"row\": \"$BENCH_SUITE/$row\", \"subject\": \"$subject\""
			echo "$sample, \"round\": $round, \"parts\": [$objects]}" | tee -a "$BENCH_SAMPLES"
		done
	done
}

# figure NAME EXPRESSION: prints one figure of a sample, worked out by awk.
figure() {
	awk "BEGIN { printf \"{\\\"$1\\\": %.6g}\\n\", $2 }"
}

# once_started COMMAND...: a filter for a load's output, which runs that when its clock starts.
once_started() {
	local line
	read -r line
	expect_equal "$line" started
	"$@"
	cat
}
