#!/usr/bin/env bash
# `grow` between the last release and this tree.
# needs: release/last
. tests/lib/release.sh
. tests/lib/grow.sh

start_donors 48M a b

test_new_commands_at_once_add_up_on_an_old_client() {
	with old attach_file v 4M "$(address_of a b)"
	grows_add_up v
}

test_an_old_command_grows_a_new_client() {
	attach_file v 4M "$(address_of a b)"
	with old ramspan grow v +2M
	ramspan grow v +1M
	with old ramspan grow v 9M
	check volume_is v ".size_bytes == 9 * $MIB"
	check recorded_size_is v 9
}
