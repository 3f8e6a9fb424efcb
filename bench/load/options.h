/* Turns a job's KEY=VALUE targets into libramspan's options. No state. */
#pragma once

#include "bench/load/engine.h"

#include <err.h>
#include <ramspan.h>
#include <stdlib.h>
#include <string.h>

/* One for each target, to pass to free(). */
static inline struct ramspan_option *options_of(struct job *job)
{
	struct ramspan_option *options = calloc(job->target_count, sizeof(*options));

	if (!options)
		err(1, "options");
	for (unsigned i = 0; i < job->target_count; i++) {
		char *value = job->targets[i];

		options[i].key = strsep(&value, "=");
		options[i].value = value ? value : "";
	}
	return options;
}
