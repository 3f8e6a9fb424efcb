#!/usr/bin/env bash
# The same as clones.sh, with the last release at either end.
# needs: release/last
# variants: plain
. tests/lib/release.sh
. tests/lib/clones.sh

test_a_new_donor_tells_an_old_clients_reboot_from_its_clone() {
	start_far_donor 1M
	add_host 1
	export LD_LIBRARY_PATH=$OLD
	the_twin_outlasts_a_clones_boot
	a_crashed_host_gets_its_room
}

test_an_old_donor_tells_a_new_clients_reboot_from_its_clone() {
	with old start_far_donor 1M
	add_host 1
	the_twin_outlasts_a_clones_boot
	a_crashed_host_gets_its_room
}
