# shellcheck shell=bash
. tests/lib/test.sh

# fuzz TARGET RUNS: that many inputs from a fixed seed, or in `make soak` five minutes from a new one.
# An input that fails is kept in build/logs/, and the target replays it when given its path.
fuzz() {
	local length=(-seed=1 "-runs=$2")
	[ "$TIER" != soak ] || length=(-max_total_time=300)
	mkdir "$WORK/corpus"
	SEEDS=$WORK/corpus "$BUILD/tests/fuzz/$1" "${length[@]}" -max_len=16384 -timeout=70 \
		"-artifact_prefix=$ROOT/build/logs/$1-" "$WORK/corpus"
}
