/* TARGETs are a log's options as KEY=VALUE. Each request appends a record and commits it. */
#include "bench/load/options.h"

static struct ramspan_log *ring;
static struct ramspan_error error;
static struct access pending;

static void check(int result)
{
	if (result < 0)
		errx(1, "%s", error.text);
}

void engine_open(struct job *job)
{
	struct ramspan_option *options = options_of(job);

	if (job->depth > 1 || job->write_percent < 100 || job->fill)
		errx(2, "this engine only writes, at depth 1");
	check(ramspan_log_open(&ring, "load", options, job->target_count, &error));
	free(options);
}

void engine_close(void)
{
	ramspan_log_close(ring);
}

void engine_submit(const struct access *access)
{
	pending = *access;
}

unsigned engine_reap(unsigned slots[DEPTH_MAX])
{
	uint64_t sequence;

	if (ramspan_log_used(ring) > ramspan_log_size(ring) / 2)
		check(ramspan_log_trim(ring, ramspan_log_next(ring) - 1, &error));
	check(ramspan_log_append(ring, pending.buffer, pending.bytes, &sequence, &error));
	check(ramspan_log_commit(ring, sequence, &error));
	slots[0] = pending.slot;
	return 1;
}
