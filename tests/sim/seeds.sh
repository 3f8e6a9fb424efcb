#!/usr/bin/env bash
# tiers: check test soak
# needs: tests/sim/sim
# variants: plain asan
# limit: 400
# soak-limit: 7200
. tests/lib/test.sh

case $TIER:$BUILD in
soak:*/asan) seeds=5000 ;;
*:*/asan | check:*) seeds=200 ;;
*) seeds=$(by_tier 3000 100000) ;;
esac

"$BUILD/tests/sim/sim" --seeds "$seeds" | tee "$WORK/tally"

step "every kind of trouble came up"
not grep -E '=0( |$)' "$WORK/tally"

step "a seed replays exactly"
expect_equal "$("$BUILD/tests/sim/sim" --first 77 --seeds 1 -v | md5sum)" \
	"$("$BUILD/tests/sim/sim" --first 77 --seeds 1 -v | md5sum)"
