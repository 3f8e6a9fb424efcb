#!/usr/bin/env bash
# A guest of 384 MiB keeps 400 MiB of pages right by swapping to another guest over RDMA.
# tiers: test soak
# limit: 900
# soak-limit: 7200
. tests/lib/lab.sh

for ((run = 1; run <= $(by_tier 1 5); run++)); do
	step "run $run"
	boot_two 384 1280
	start_donors 512M a b
	attach v 512M "$(address_of a b)" --transport rdma --swap | tee "$WORK/output"
	check grep -q "warning: with --transport rdma" "$WORK/output"
	on client pagecheck 400 1 4 64

	step "the pages crossed the cable, and no donor's CPU served one"
	check volume_is v ".counters | .read_bytes > 100 * $MIB and .failed_reads + .bad_copies == 0"
	for name in a b; do
		check volume_is v "$(member $name) | .transport == \"rdma\" and .written_bytes > 100 * $MIB"
		check donor_is $name '.served_reads + .served_writes + .served_bytes == 0'
	done

	on client ramspan detach v
	expect_equal "$(meminfo client SwapTotal)" 0
	check donor_is a '.lent_bytes == 0'
	cut_power client donor
done
