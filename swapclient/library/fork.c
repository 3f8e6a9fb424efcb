#include "swapclient/library/fork.h"

#include "swapclient/library/shared.h"

#include <errno.h>
#include <pthread.h>
#include <search.h>
#include <stdlib.h>

struct note {
	uintptr_t key;
	void (*drop)(void *argument);
	void *argument;
};

unsigned fork_generation;

/* Readers come first, so that they can nest, and a fork that waits holds up no heartbeat. */
static pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;
static pthread_mutex_t notes_lock = PTHREAD_MUTEX_INITIALIZER;
static void *notes;

void fork_hold(void)
{
	pthread_rwlock_rdlock(&gate);
}

void fork_release(void)
{
	pthread_rwlock_unlock(&gate);
}

static int compare(const void *a, const void *b)
{
	const uintptr_t first = ((const struct note *)a)->key;
	const uintptr_t second = ((const struct note *)b)->key;

	return (first > second) - (first < second);
}

/* Without memory for the note, a child keeps what it is about, and still cannot use it. */
void fork_note(const void *key, void (*drop)(void *argument), void *argument)
{
	const int code = errno;
	struct note *note = malloc(sizeof(*note));

	fork_forget(key);
	if (note) {
		*note = (struct note){ (uintptr_t)key, drop, argument };
		pthread_mutex_lock(&notes_lock);
		if (!tsearch(note, &notes, compare))
			free(note);
		pthread_mutex_unlock(&notes_lock);
	}
	errno = code;
}

void fork_forget(const void *key)
{
	const struct note wanted = { .key = (uintptr_t)key };

	pthread_mutex_lock(&notes_lock);

	struct note **found = tfind(&wanted, &notes, compare), *note = found ? *found : NULL;

	if (note)
		tdelete(&wanted, &notes, compare);
	pthread_mutex_unlock(&notes_lock);
	free(note);
}

static void before_fork(void)
{
	pthread_rwlock_wrlock(&gate);
}

static void drop_note(void *noted)
{
	struct note *note = noted;

	note->drop(note->argument);
	free(note);
}

/* The gate is made anew, since it knows its writer by a thread id that the child does not have. */
static void in_child(void)
{
	void *inherited = notes;

	pthread_rwlock_init(&gate, NULL);
	notes = NULL;
	fork_generation++;
	library_forget_queues();
	tdestroy(inherited, drop_note);
}

__attribute__((constructor)) static void watch_for_forks(void)
{
	pthread_atfork(before_fork, fork_release, in_child);
}
