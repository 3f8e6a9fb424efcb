# shellcheck shell=bash
# Erasure coding beside copies: encrypted files over TCP on 127.0.0.1.

readonly SIZE_MIB=128
declare -A donors_of=([2-copies]="a b c d e f" [3-copies]="a b c d e f" [4+2]="a b c d e f"
	[4+2-degraded]="a b c d")

# A volume's name cannot have a plus.
measure() {
	load_volume "${1/+/_}" $SIZE_MIB "${donors_of[$1]}" --seconds "$(seconds 400)" "${@:2}"
}

measure_ram() {
	figure ram_to_size "$(volume_status "${1/+/_}" '.held_bytes / .size_bytes')"
}

start_donors 320M a b c d e f lost-1 lost-2
attach_filled 2-copies $SIZE_MIB "$(address_of a b c d e f)" --copies 2
attach_filled 3-copies $SIZE_MIB "$(address_of a b c d e f)" --copies 3
attach_filled 4_2 $SIZE_MIB "$(address_of a b c d e f)" --erasure 4+2
attach_filled 4_2-degraded $SIZE_MIB "$(address_of lost-1 lost-2 a b c d)" --erasure 4+2 \
	--repair-delay 24h
kill_donor lost-1 lost-2
wait_for 10 volume_is 4_2-degraded '[.donors[] | select(.state == "down")] | length == 2'

subjects="2-copies 3-copies 4+2 4+2-degraded"
compare ram "2-copies 3-copies 4+2" measure_ram
compare read-1 "$subjects" measure
compare read-32 "$subjects" measure --depth 32
compare read-128k "$subjects" measure --depth 8 --kib 128
compare write-32 "$subjects" measure --depth 32 --writes 100
