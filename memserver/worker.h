/* Threads that run a loop, and the letters by which the donor's threads hand each other work. */
#pragma once

#include "common/loop.h"

#include <pthread.h>

/* Embed it in what it is about. It may be posted again once `open` has been called. */
struct letter {
	struct letter *next;
	void (*open)(struct letter *letter);
};

/* Letters are opened in the order of posting, by the thread that runs the box's loop. */
struct letterbox {
	struct watch watch;
	pthread_mutex_t lock;
	struct letter *first, **end;
};

int letterbox_init(struct letterbox *box, struct loop *loop, struct error *error);

/* Any thread. */
void letterbox_post(struct letterbox *box, struct letter *letter, void (*open)(struct letter *));
void letterbox_wake(struct letterbox *box);

struct worker {
	struct loop *loop;
	struct letterbox box;
	pthread_t thread;
	struct letter stop;
	bool stopped;
	bool served;	     /* set by a callback after which more is likely to come soon */
	unsigned link_count; /* the control thread's */
};

int worker_start(struct worker *worker, const char *name, struct error *error);

/* Returns once it has opened the letters that were posted before. */
void worker_stop(struct worker *worker);
