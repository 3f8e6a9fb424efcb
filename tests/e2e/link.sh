#!/usr/bin/env bash
# The links' contract, over TCP and a file. tests/lab/link.sh runs the same checks over RDMA.
. tests/lib/loopback.sh

check_tcp() {
	local pid
	pid=$(pid_of a)
	linkcheck tcp "$(address_of a)" "" "$1" \
		"kill -STOP $pid; while grep -hs ^State /proc/$pid/task/*/status | grep -qv stopped; do :; done" \
		"kill -CONT $pid"
	check donor_is a '.lent_bytes == 0'
}

test_tcp_keeps_the_contract() {
	start_donor a 32M
	check_tcp 64
}

test_tcp_keeps_the_contract_at_any_depth() {
	start_donor a 32M
	check_tcp 1
	check_tcp 1000
}

test_a_file_keeps_the_contract() {
	fallocate -l 8M "$WORK/spill"
	linkcheck file "$WORK/spill"
}
