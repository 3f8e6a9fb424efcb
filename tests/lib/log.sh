# shellcheck shell=bash
# What loopback and lab tests of the durable log share.

has_lines() {
	[ "$(wc -l <"$1")" -ge "$2" ]
}

# check_records ACKNOWLEDGED FOUND: from logload, and from `log cat --numbers`. Every record that was
# found is whole and in order, and every one that was acknowledged is among them.
check_records() {
	awk '$1 != NR || length($4) != $3 || gsub(substr($4, 1, 1), "", $4) != $3 && $3 {
		print "FAILED: line " NR " is torn or out of order: " $1, $2, $3; exit 1 }' "$2"
	check has_lines "$1" 1
	expect_equal "$(head -n "$(wc -l <"$1")" "$1" | sort | comm -23 - <(sort "$2") | head -n 3)" ""
}
