#include "memserver/worker.h"

#include "common/clock.h"
#include "common/spin.h"
#include "common/thread.h"

#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/eventfd.h>

#define POLL_NS (100 * MICROSECOND)

static void open_letters(struct watch *watch, uint32_t events)
{
	struct letterbox *box = container_of(watch, struct letterbox, watch);
	eventfd_t count;

	(void)events;
	eventfd_read(watch->fd, &count);
	pthread_mutex_lock(&box->lock);

	struct letter *letter = box->first;

	box->first = NULL;
	box->end = &box->first;
	pthread_mutex_unlock(&box->lock);
	while (letter) {
		struct letter *next = letter->next;

		letter->open(letter);
		letter = next;
	}
}

int letterbox_init(struct letterbox *box, struct loop *loop, struct error *error)
{
	int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

	*box = (struct letterbox){ .watch.ready = open_letters, .end = &box->first };
	pthread_mutex_init(&box->lock, NULL);
	if (fd < 0 || loop_watch(loop, &box->watch, fd, EPOLLIN) < 0)
		return fail(error, errno, "cannot make an event descriptor: %s", strerror(errno));
	return 0;
}

void letterbox_wake(struct letterbox *box)
{
	eventfd_write(box->watch.fd, 1);
}

void letterbox_post(struct letterbox *box, struct letter *letter, void (*open)(struct letter *))
{
	*letter = (struct letter){ .open = open };
	pthread_mutex_lock(&box->lock);
	*box->end = letter;
	box->end = &letter->next;
	pthread_mutex_unlock(&box->lock);
	letterbox_wake(box);
}

/*
 * Waking a sleeping thread costs more than serving a page. So it polls after work, but gives way to
 * whoever else wants the CPU.
 */
static void *work(void *argument)
{
	struct worker *worker = argument;
	struct spin spin = { 0 };

	while (!worker->stopped) {
		bool polling = spin_goes_on(&spin, clock_ns(), POLL_NS);

		worker->served = false;
		loop_run(worker->loop, polling ? 0 : NEVER);
		if (worker->served)
			spin_worked(&spin);
		else if (polling)
			sched_yield();
	}
	return NULL;
}

int worker_start(struct worker *worker, const char *name, struct error *error)
{
	if (loop_create(&worker->loop, error) < 0 ||
	    letterbox_init(&worker->box, worker->loop, error) < 0)
		return error_result(error);
	return thread_start(&worker->thread, name, work, worker, error);
}

static void stop(struct letter *letter)
{
	container_of(letter, struct worker, stop)->stopped = true;
}

void worker_stop(struct worker *worker)
{
	if (!worker->thread)
		return;
	letterbox_post(&worker->box, &worker->stop, stop);
	pthread_join(worker->thread, NULL);
}
