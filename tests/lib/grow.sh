# shellcheck shell=bash
# Commands that grow one volume together. Source it after loopback.sh.

# recorded_size_is VOLUME MIB: as a live change, which outlasts a reboot.
recorded_size_is() {
	[ "$(jq -r .changed.size "$RAMSPAN_STATE_DIR/volumes/$1.changes")" = "$2 MiB" ]
}

# grows_add_up VOLUME: three rounds of four commands at once, of 10 MiB a round.
grows_add_up() {
	local mib step job jobs
	mib=$(($(volume_status "$1" .size_bytes) / MIB))
	for _ in 1 2 3; do
		jobs=()
		for step in 1 2 3 4; do
			ramspan grow "$1" "+${step}M" &
			jobs+=($!)
		done
		for job in "${jobs[@]}"; do
			wait "$job"
		done
		mib=$((mib + 10))
		expect_equal "$(volume_status "$1" .size_bytes)" $((mib * MIB))
		check recorded_size_is "$1" $mib
	done
}
