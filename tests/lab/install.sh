#!/usr/bin/env bash
# Installed from the .deb, and from a fresh clone, ramspan runs the README's commands as written.
# needs: deb/made clone/made
# limit: 900
. tests/lib/package.sh

# shellcheck disable=SC2016 # the marks of a code block
readme=$(sed -n '/^## Try it on one machine/,/^## /p' README.md | sed -n '/^```sh$/,/^```$/{/```/!p}')
expect_match "$readme" 'ramspan attach'

follow_readme() {
	on client modprobe fuse
	installed_on client "$readme" | tee "$WORK/said"
	expect_match "$(<"$WORK/said")" 'healthy'
}

test_the_deb_runs_the_readme_and_is_not_removed_while_in_use() {
	boot_one 768
	install_deb client
	follow_readme

	installed_on client 'ramspan donor start --size 8M --background
		ramspan attach v --size 4M --donor 127.0.0.1 --copies 1 --background'
	expect_error 1 'volume v is attached' installed_on client 'dpkg --no-triggers --remove ramspan'
	installed_on client 'ramspan detach v; dpkg --no-triggers --purge ramspan'
	check not on client test -e /usr/bin/ramspan
}

test_a_fresh_clone_runs_the_readme_and_boots_with_swap() {
	[ -e "$BUILD/clone/made" ] || skip "this is not a git checkout"
	boot_one 768
	installed_on client 'make -s -C "$@" install && mount -t tmpfs none "$@"' "$BUILD/clone"
	follow_readme

	step "at boot, swap and a plain device come up by themselves"
	configure client donors default 'size = 64M' 'listen = 10.0.0.1' 'backing = /dev/shm/slabs'
	configure client volumes swap0 'size = 16M' 'donor = 10.0.0.1' 'copies = 1' swap allow-local
	configure client volumes disk 'size = 16M' 'donor = 10.0.0.1' 'copies = 1'
	shell_on client 'systemd-sysusers ramspan.conf
		systemctl enable ramspan-donor@default ramspan-volume@swap0 ramspan-volume@disk'
	boot_systemd client
	wait_for 180 has_swap client
	wait_for 180 has_booted client
	on client systemctl start ramspan-volume@{swap0,disk}
	on client mkfs.ext4 -q /dev/ramspan/disk

	step "stopping a unit turns swap off, and keeps other data for the next start"
	on client systemctl stop ramspan-volume@{swap0,disk}
	check not has_swap client
	check donor_is default ".lent_bytes == 16 * $MIB"

	step "root's live change and the slabs outlast a restart of the donor"
	installed_on client 'ramspan donor resize 48M && systemctl restart ramspan-donor@default'
	check donor_is default ".size_bytes == 48 * $MIB and .lent_bytes == 16 * $MIB"
	on client systemctl start ramspan-volume@disk
	on client mount /dev/ramspan/disk /mnt

	step "a mounted volume does not hold up a shutdown"
	power_off_cleanly client
	check console_has client 'volume disk is detached'
}
