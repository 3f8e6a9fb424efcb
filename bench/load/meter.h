/* Latencies and CPU time over one stretch of load. The load's thread owns it. */
#pragma once

#include "bench/load/engine.h"

/* Each doubling of latency has 2^this buckets, so a percentile is right to 1%. */
enum { METER_FINE_BITS = 7 };

struct meter {
	uint64_t start_ns, client_cpu_ns, donor_cpu_ns;
	uint64_t count, longest_ns;
	uint32_t buckets[64 << METER_FINE_BITS];
};

void meter_start(struct meter *meter, const struct job *job);
void meter_add(struct meter *meter, uint64_t latency_ns);

/* One line of JSON. */
void meter_print(const struct meter *meter, const struct job *job, uint64_t end_ns);
