#!/usr/bin/env bash
# Donors that are given by a name, whose addresses change.
. tests/lib/hosts.sh
. tests/lib/client.sh
. tests/lib/log.sh

# start_at IP: the donor "a", which keeps its slabs from one start to the next.
start_at() {
	echo "$1:7471" >"$WORK/a.address"
	start_donor a 32M --backing "$WORK/a.backing"
}

# renumber IP
renumber() {
	kill_donor a
	set_name mem "$1"
	start_at "$1"
}

state_is() {
	volume_is v ".donors[0].state == \"$1\""
}

set_name mem 127.0.0.200
start_at 127.0.0.200

test_a_volume_follows_the_name() {
	attach_file v 4M mem --copies 1
	fill v 2
	renumber 127.0.0.201
	wait_for 30 state_is up
	reads_back v

	step "so does a client that is revived with the old address in its ledger"
	local pid
	pid=$(volume_status v .pid)
	wait_for 30 is_revived v 0
	kill -STOP "$pid"
	renumber 127.0.0.202
	kill -KILL "$pid"
	reads_back v
}

test_a_log_follows_the_name() {
	logload redo 1 1000000 donor=mem encrypt=no copies=1 size=16M >"$WORK/acknowledged" &
	wait_for 60 has_lines "$WORK/acknowledged" 5
	renumber 127.0.0.201
	wait_for 60 has_lines "$WORK/acknowledged" $(($(wc -l <"$WORK/acknowledged") + 5))
}

test_every_address_is_tried_and_the_right_one_outlasts_the_name() {
	set_name mem 127.0.0.{2..9} 127.0.0.200
	attach_file v 4M mem --copies 1
	fill v 2

	set_name mem
	kill_donor a
	wait_for 30 volume_is v '.donors[0].reason | test("cannot look up mem")'
	start_at 127.0.0.200
	ramspan restart v
	wait_for 30 state_is up
	reads_back v
}

resolver_is_stuck() {
	grep -qs wait_for_partner "/proc/$(volume_status v .pid)"/task/*/wchan
}

# Opening a pipe that nobody writes takes for ever.
test_a_resolver_that_hangs_delays_nothing() {
	start_donor b 32M
	attach_file v 4M "mem,$(address_of b)"
	mkfifo "$WORK/pipe"
	mount --bind "$WORK/pipe" /etc/hosts
	kill_donor a
	wait_for 30 resolver_is_stuck
	fill v 2
	reads_back v
	start_at 127.0.0.200
	wait_healthy v
	check resolver_is_stuck
	ramspan detach v --force
}
