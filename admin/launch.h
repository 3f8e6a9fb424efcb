/* Starting a daemon, and the helpers of `ramspan`'s own that run beside one. */
#pragma once

#include "admin/settings.h"

typedef void launch_task(void *context);

/* Returns once it is ready, having printed what it said, or with its reason why not. */
int launch_background(enum subject subject, const char *name, json_object *settings,
		      struct error *error);

/*
 * This process becomes the daemon, so that signals and systemd's watch reach it. `when_ready`, if
 * not NULL, runs in a process of its own once the daemon is ready. Returns only on failure.
 */
int launch_foreground(enum subject subject, const char *name, json_object *settings,
		      launch_task *when_ready, void *context, struct error *error);

/* Runs `task` in a process that outlives this one, with the daemon's log as its output. */
int launch_helper(enum subject subject, const char *name, launch_task *task, void *context,
		  struct error *error);
