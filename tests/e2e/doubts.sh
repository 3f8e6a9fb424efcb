#!/usr/bin/env bash
# Settings that can hardly be meant draw a warning on the terminal and in the log, and still work.
. tests/lib/loopback.sh

# warns LOG PATTERN COMMAND...
warns() {
	expect_error 0 "warning: $2" "${@:3}"
	wait_for 20 grep -Eq "warning: $2" "$RAMSPAN_RUNTIME_DIR/$1.log"
}

test_a_forgotten_unit_is_told_wherever_it_is_typed() {
	local config=$RAMSPAN_CONFIG_DIR/volumes/v.conf
	warns donors/a 'keep-free = 10 is read as 10 bytes. Did you mean 10%' \
		start_donor a 16M --keep-free 10
	echo 'move-rate = 500' >"$config"
	warns volumes/v 'move-rate = 500 .* 500M' attach_file v 1M "$(address_of a)" --copies 1
	echo 'write-timeout = 5000' >"$config"
	warns volumes/v 'write-timeout = 5000 is read as 5000 seconds' ramspan reload v
	warns volumes/v 'timeout = 200 .* 200ms' ramspan set v timeout=200
	warns volumes/v 'size = 8192 .* 8192M' ramspan grow v +8192
	check volume_is v '.settings.timeout == "200 s"'
	expect_error 1 'warning: timeout = 200 ' \
		ramspan log cat l --donor "127.0.0.1:$(free_port)" --no-encrypt --timeout 200
}

test_a_name_that_stands_for_loopback_is_told() {
	unshare --mount true || skip "it takes root"
	echo '127.0.1.1 mem1' >"$WORK/hosts"
	# shellcheck disable=SC2016
	warns donors/a 'listen = mem1:[0-9]+ is read as 127.0.1.1, a loopback' \
		unshare --mount sh -c 'mount --bind "$0" /etc/hosts && exec "$@"' "$WORK/hosts" \
		ramspan donor start a --size 1M --listen "mem1:$(free_port)" --background
}
