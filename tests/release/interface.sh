#!/usr/bin/env bash
# No command, option, configuration key, JSON key or metric of the last release is gone.
# needs: release/last
# limit: 300
. tests/lib/release.sh

# An option is there with or without an argument, and with each word that it may be.
commands_and_options() {
	ramspan help --json | jq -r '.commands[] | .name as $command | $command,
		(.options[] | "\($command) \(.name) \(has("argument"))",
			"\($command) \(.name) \(.argument // "" | select(contains("|")) | split("|")[])")'
}

test_no_command_or_option_is_gone() {
	nothing_is_gone commands_and_options
}

# settings_of COMMAND: a line of a configuration file for each of the release's options.
settings_of() {
	with old ramspan help --json | jq -r --arg command "$1" --arg work "$WORK" --arg at "$nowhere" '
		{ SIZE: "8M", RATE: "8M", TIME: "50ms", N: "2", "K+M": "2+1", IP: "127.0.0.1",
		  ADDRESS: $at, URL: "etcd://\($at)/pool", FILE: "\($work)/key",
		  PATH: "\($work)/path", DIR: "\($work)/keys" } as $samples |
		.commands[] | select(.name == $command).options[] | .name[2:] as $key |
		if $key == "config" or $key == "background" then empty
		elif has("argument") then "\($key) = \($samples[.argument] // (.argument | split("|")[]))"
		else $key, "\($key | ltrimstr("no-")) = no" end'
}

# Given an address, doctor reads every file and tries no volume's donors.
valid_files() {
	{ ramspan doctor --json "$nowhere" || true; } |
		jq -r '.findings[].text | select(test("\\.conf is valid"))' | grep -o '[a-z]*/[^/]*\.conf'
}

# configure_each volumes|donors COMMAND LINE...: a file for each setting, with the other lines too.
configure_each() {
	local setting name
	while read -r setting; do
		name=$(tr -cs 'a-z0-9\n' _ <<<"${setting%%/*}")
		printf '%s\n' "${@:3}" "$setting" >"$RAMSPAN_CONFIG_DIR/$1/$name.conf"
	done < <(settings_of "$2")
}

test_no_configuration_key_is_gone() {
	nowhere=127.0.0.1:$(free_port)
	mkdir -p "$WORK/keys/red"
	ramspan keygen "$WORK/key"
	ramspan keygen "$WORK/keys/red/1.key"
	fallocate --length 8M "$WORK/path"
	configure_each volumes attach "size = 8M" \
		"donor = 127.0.0.1:$(free_port), 127.0.0.1:$(free_port), 127.0.0.1:$(free_port)"
	configure_each donors "donor start" "size = 8M" "backing = $WORK/path"
	nothing_is_gone valid_files
	expect_equal "$(cd "$RAMSPAN_CONFIG_DIR" && printf '%s\n' */*.conf | sort |
		comm -23 - "$WORK/old.facts")" ""
}

# keys_in LABEL: the path and the type of every value in the JSON on standard input.
keys_in() {
	jq -r --arg name "$1" 'paths as $path |
		"\($name) .\($path | map(strings // "[]") | join(".")) \(getpath($path) | type)"'
}

# answer_of volumes/NAME|donors/NAME COMMAND [MEMBERS]
answer_of() {
	ask "$RAMSPAN_RUNTIME_DIR/$1.sock" "{\"command\": \"$2\"${3:+, $3}}" | tee "$WORK/answer" |
		keys_in "${1%/*} $2"
}

result_of() {
	answer_of "$@"
	jq -e .ok "$WORK/answer" >/dev/null || fail "$* gave $(<"$WORK/answer")"
}

# Each metric with its type, and with each label and value. Ports and versions differ by right.
metrics() {
	ramspan metrics | sed -E 's/127\.0\.0\.1:[0-9]+/ADDRESS/g; s/(version|software)="[^"]*"/\1/' |
		awk -F '[{},]' '/^# TYPE/ { print } !/^#/ { for (i = 2; i < NF; i++) print $1, $i }'
}

look_at_the_host() {
	ramspan status --json | keys_in "$1 status"
	metrics | sed "s/^/$1 /"
}

# Takes a version's own daemons through the states in which they have different things to say.
survey() {
	local name config=$RAMSPAN_CONFIG_DIR/volumes/v.conf key=(--key-file "$WORK/key")
	{
		for name in a b c; do
			start_donor $name 32M "${key[@]}" --backing "$WORK/$name.$1"
		done
		fallocate --length 8M "$WORK/spill.$1"
		printf '%s\n' "file = $WORK/v" "size = 4M" "donor = $(address_of a b)" \
			"key-file = $WORK/key" "spill = $WORK/spill.$1" "repair-delay = 1h" >"$config"
		ramspan attach v --background
		ramspan grow v 6M
		fill v 4
		wait_healthy v
		ramspan donor wait a --timeout 60
	} >&2
	look_at_the_host healthy
	ramspan help --json | keys_in help
	ramspan status --donor "$(address_of a b)" "${key[@]}" --json | keys_in fleet
	{ ramspan doctor "$(address_of a)" "${key[@]}" --json || true; } | keys_in doctor

	result_of volumes/v status
	result_of volumes/v add "\"donors\": [\"$(address_of c)\"]"
	result_of volumes/v remove "\"donors\": [\"$(address_of c)\"], \"dry_run\": true"
	result_of volumes/v grow "\"size_bytes\": $((8 * MIB)), \"dry_run\": true"
	result_of volumes/v set '"settings": {"copies": "3"}, "dry_run": true'
	result_of volumes/v rekey
	result_of volumes/v scrub
	answer_of volumes/v nonsense
	wait_healthy v
	result_of donors/a status
	result_of donors/a resize "\"size_bytes\": $((16 * MIB)), \"dry_run\": true"
	result_of donors/a pause '"for_ms": 60000, "force": true'
	result_of donors/a resume
	result_of donors/a reload
	result_of donors/a reclaim '"force": true'
	answer_of donors/a nonsense

	kill_donor b
	wait_for 30 volume_is v "$(member b).state == \"down\""
	echo "copis = 1" >>"$config"
	look_at_the_host degraded
	sed -i /copis/d "$config"
	ramspan status --donor "$(address_of a b)" "${key[@]}" --json | keys_in "degraded fleet"
	result_of volumes/v abandon "\"donors\": [\"$(address_of b)\"], \"dry_run\": true"

	kill_volume v
	wait_for 30 donor_is a 'all(.clients[]; .orphaned)'
	look_at_the_host dead
	result_of donors/a revoke '"tenant": "default", "force": true'

	ramspan detach v --force >&2
	kill_donor a c
	rm -r "${RAMSPAN_RUNTIME_DIR:?}"/* "${RAMSPAN_STATE_DIR:?}"/*
}

test_no_json_key_or_metric_is_gone() {
	ramspan keygen "$WORK/key"
	nothing_is_gone survey
}
