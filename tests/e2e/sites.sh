#!/usr/bin/env bash
# Where copies go when donors are at two sites. The lab adds the distance.
. tests/lib/load.sh

start_donor a 32M --site east
start_donor b 32M --site east
start_donor c 64M --site west
start_donor d 64M --site west
readonly HELD_FAR='([.donors[] | select(.site == "west").held_bytes] | add)'

test_near_overflows_to_the_other_site_and_comes_back() {
	attach_file other 16M "$(address_of a b)"
	attach_file v 16M "$(address_of a b c d)" --site east
	check volume_is v "$HELD_FAR == 0"
	ramspan grow v 32M
	check volume_is v "$HELD_FAR == 32 * $MIB"
	start_load v 32
	ramspan detach other
	wait_for 60 volume_is v "$HELD_FAR == 0 and .settled"
	stop_load
}

test_span_survives_the_loss_of_a_site() {
	attach_file v 32M "$(address_of a b c d)" --site east
	start_load v 32
	wait_for 10 volume_is v 'any(.sites[]; .name == "east" and .essential)'
	ramspan set v placement=span
	wait_for 60 volume_is v "$HELD_FAR == 32 * $MIB and .settled and all(.sites[]; .essential | not)"
	kill_donor a b
	load_goes_on
	stop_load
}

test_move_rate_caps_moves_between_sites() {
	local start
	attach_file v 8M "$(address_of a c)" --copies 1 --site east --move-rate 2M
	fill v 8
	start=$(now_ms)
	ramspan remove v "$(address_of a)"
	check test $(($(now_ms) - start)) -ge 3000
	reads_back v
}

test_removing_the_last_donor_of_a_spanned_site_needs_force() {
	attach_file v 16M "$(address_of a b c)" --site east --placement span
	fill v 16
	expect_error 1 '16 MiB of it would have .* all at one site' ramspan remove v "$(address_of c)"
	ramspan remove v "$(address_of c)" --force
	check volume_is v '.health == "healthy" and (.donors | length) == 2'
	reads_back v
}
