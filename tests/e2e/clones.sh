#!/usr/bin/env bash
# A reboot and a clone's boot, on a donor with room for one host.
. tests/lib/loopback.sh
. tests/lib/clones.sh

start_far_donor 1M
add_host 1

test_a_clone_that_boots_does_not_get_the_room_of_its_twin() {
	the_twin_outlasts_a_clones_boot
	check grep -q 'keeping the 1 MiB .* may be a clone.*donor reclaim' \
		"$RAMSPAN_RUNTIME_DIR/donors/a.log"
}

test_a_host_that_lost_power_gets_its_room_at_a_new_address() {
	start_job before job boot 1
	on 1 ip -4 address flush dev eth0
	kill_job before
	outwait_uptime
	readdress 1 3
	on 1 ip link add bridge0 up type bridge
	start_job after another boot 1
	finish_job after
}
