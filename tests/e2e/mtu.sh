#!/usr/bin/env bash
# TCP between hosts with jumbo frames, through a switch that has none. lab/mtu does this for RDMA.
. tests/lib/hosts.sh

# plug HOST IP: a switch would pass a batch of segments that the kernel has not yet cut up.
plug() {
	in_host switch ip link add "$1" mtu 9000 type veth peer name eth0 mtu 9000 netns "$(<"$WORK/$1.host")"
	in_host switch ip link set "$1" master bridge up
	in_host "$1" sh -c "ip address add $2/24 dev eth0 && ip link set eth0 gso_max_segs 1 up"
}

# limit_port HOST BYTES
limit_port() {
	in_host switch ip link set "$1" mtu "$2"
}

sends_small_segments() {
	volume_is v '.donors[0] | .state == "up" and (.fallback | test("large packets.*same MTU"))'
}

echo $$ >"$WORK/client.host"
add_host switch
add_host donor
in_host switch ip link add bridge up type bridge
plug client 10.0.0.1
plug donor 10.0.0.2
ramspan keygen "$WORK/key" >/dev/null
in_host donor ramspan donor start a --size 80M --listen 10.0.0.2 --host a --key-file "$WORK/key" \
	--backing "$WORK/backing" --background
options=(--copies 1 --transport tcp --key-file "$WORK/key")

test_pages_move_in_small_segments_until_the_switch_is_mended() {
	# So many slabs that their list needs several packets too.
	attach_file v 64M 10.0.0.2 "${options[@]}" --slab-size 1M --write-timeout 60s
	fill v 1
	check volume_is v '.donors[0].fallback == ""'

	limit_port donor 1500
	reads_back v
	fill v 1
	reads_back v
	check sends_small_segments

	limit_port donor 9000
	wait_for 60 volume_is v '.donors[0] | .state == "up" and .fallback == ""'
	reads_back v
}

# A page would fit in a packet, but a batch of pages would not.
test_a_limit_above_the_size_of_a_page_is_noticed_at_attach() {
	limit_port client 8000
	attach_file v 4M 10.0.0.2 "${options[@]}"
	check sends_small_segments
	expect_match "$(ramspan status v)" 'same MTU'
	fill v 1
	reads_back v
}

test_a_log_commits_and_is_read() {
	local log=(redo --donor 10.0.0.2 --key-file "$WORK/key" --no-encrypt) record
	record=$(printf %020000d 7)
	limit_port donor 1500
	ramspan log append "${log[@]}" --size 1M --copies 1 "$record"
	expect_equal "$(ramspan log cat "${log[@]}")" "$record"
}

test_a_donor_that_no_page_reaches_is_down() {
	attach_file v 4M 10.0.0.2 "${options[@]}"
	limit_port donor 1000
	ramspan restart v
	wait_for 60 volume_is v '.donors[0] | .state == "down" and (.reason | test("same MTU"))'
	limit_port donor 9000
	wait_healthy v
}
