#!/usr/bin/env bash
# Programs that were built against the last release's header and library, on this tree's library.
# needs: release/last
. tests/lib/release.sh
. tests/lib/log.sh

# run_old PROGRAM ARGUMENT...
run_old() {
	local -x LD_LIBRARY_PATH=$BUILD
	expect_match "$(ldd "$OLD/$1")" "=> $BUILD/libramspan\.so"
	"$OLD/$1" "${@:2}"
}

test_an_old_program_uses_a_volume() {
	local options case count=$((4 * MIB / 8))
	start_donors 16M a b
	options=(size=4M "donor=$(address_of a b)")
	for case in blocking polling descriptor refusals; do
		run_old libcheck $case "${options[@]}"
	done
	run_old libcheck polling "${options[@]}" encrypt=no
	expect_equal "$(run_old examples/stream "${options[@]}")" \
		"$count numbers, sum $((count * (count - 1) / 2))"
	check lends_nothing a b
}

test_an_old_program_writes_a_log() {
	start_donor a 8M --backing "$WORK/a.backing"
	start_donor b 8M --backing "$WORK/b.backing"
	run_old logload redo 4 100 donor="$(address_of a b)" encrypt=no size=1M >"$WORK/acknowledged"
	ramspan log cat redo --donor "$(address_of a b)" --no-encrypt --numbers >"$WORK/found"
	check has_lines "$WORK/acknowledged" 400
	check_records "$WORK/acknowledged" "$WORK/found"
}

test_the_abi_has_only_grown() {
	abidiff --fail-no-debug-info --no-added-syms --drop-private-types \
		--headers-dir1 "$OLD/include" --headers-dir2 "$BUILD/include" \
		"$OLD/libramspan.so" "$BUILD/libramspan.so"
}

# abidiff does not see macros.
macros() {
	cc -E -dM "$(build_of "$1")/include/ramspan.h" | grep '^#define RAMSPAN_'
}

test_the_headers_macros_keep_their_values() {
	nothing_is_gone macros
}
