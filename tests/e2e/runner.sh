#!/usr/bin/env bash
# The harness itself: a test that is wrong must not pass, hang or leave processes behind.
# tiers: check test
# variants: plain
. tests/lib/test.sh

supervise=$BUILD/tests/supervise

as_test() {
	bash -c ". tests/lib/test.sh; $1"
}

test_a_failed_command_fails_the_test() {
	expect_error 1 'FAILED: status 1 from: false' as_test 'f() { false; true; }; f'
	expect_error 1 'FAILED: still not true' as_test 'wait_for 0 false'
	expect_error 1 'FAILED: status 0, expected 1' as_test 'expect_error 1 . true'
}

test_a_hang_ends_at_the_limit() {
	expect_error 124 'not done after 1 s' "$supervise" 1 sleep 100
}

test_a_daemon_does_not_outlive_its_test() {
	"$supervise" 10 bash -c "setsid sleep 100 & echo \$! >$WORK/pid"
	check has_ended "$(<"$WORK/pid")"
}
