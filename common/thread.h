/* Starts a thread with a small stack, since stacks are locked, and with all signals blocked. */
#pragma once

#include "common/error.h"

#include <pthread.h>

int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument,
		 struct error *error);
