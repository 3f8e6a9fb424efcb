/* A donor in the fuzzer's own process, and another tenant of it that no input may disturb. */
#pragma once

#include "tests/donor/rig.h"
#include "tests/fuzz/fuzz.h"

static struct {
	struct caller caller;
	struct wire_slab slab;
	int link;
} witness;

static inline void witness_start(const char *options)
{
	rig_start_here(options);
	witness.caller = rig_connect('b', 'w');
	witness.slab = caller_lease(&witness.caller, SLAB_MIN_BYTES);
	witness.link = caller_link(&witness.caller);
	REQUIRE(!tcp_fill(witness.link, WIRE_WRITE, witness.slab.id, 0, 0x57));
}

static inline void witness_check(void)
{
	REQUIRE(tcp_value(witness.link, witness.slab.id, 0) == 0x57);
	REQUIRE(caller_list(&witness.caller, 0)->count == 1);
}
