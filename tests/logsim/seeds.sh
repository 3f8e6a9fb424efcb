#!/usr/bin/env bash
# tiers: test soak
# needs: tests/logsim/logsim
# variants: plain asan
# soak-limit: 3600
. tests/lib/test.sh

seeds=$(by_tier 2000 100000)
[ -z "$VARIANT" ] || seeds=$((seeds / 20))
"$BUILD/tests/logsim/logsim" 1 "$seeds"
