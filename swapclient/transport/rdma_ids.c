/*
 * The end of a link's ids, which comes later and on a thread of its own.
 *
 * Later, because destroying an id sends the donor a message, on the queue pair that the kernel
 * keeps for all connections of a port. Soft-RoCE fails that one for good if the host's own network
 * refuses a packet, as it does for a moment when the carrier goes. That is just when links break.
 *
 * On a thread, because it also waits for the connection manager's workers. With RAM full they wait
 * for swap, and so for the control thread to connect over TCP.
 */
#include "swapclient/transport/rdma.h"

#include "common/clock.h"
#include "common/thread.h"

#include <stdatomic.h>
#include <stdlib.h>

static _Atomic(struct rdma_ids *) waiting;

static struct {
	pthread_mutex_t lock;
	pthread_t thread;
	bool started;
} reaper = { .lock = PTHREAD_MUTEX_INITIALIZER };

static void push(struct rdma_ids *ids)
{
	ids->next = atomic_load(&waiting);
	while (!atomic_compare_exchange_weak(&waiting, &ids->next, ids))
		;
}

void rdma_ids_destroy_later(struct rdma_ids *ids)
{
	ids->due_ns = clock_ns() + SECOND;
	push(ids);
}

static struct rdma_ids *take_due(uint64_t until_ns)
{
	struct rdma_ids *due = NULL;

	for (struct rdma_ids *ids = atomic_exchange(&waiting, NULL), *next; ids; ids = next) {
		next = ids->next;
		if (ids->due_ns > until_ns) {
			push(ids);
		} else {
			ids->next = due;
			due = ids;
		}
	}
	return due;
}

static void *destroy_all(void *list)
{
	for (struct rdma_ids *ids = list, *next; ids; ids = next) {
		next = ids->next;
		for (unsigned i = 0; i < DIAL_LANES_MAX && ids->each[i]; i++)
			rdma_destroy_id(ids->each[i]);
		if (ids->events)
			rdma_destroy_event_channel(ids->events);
		free(ids);
	}
	return NULL;
}

static void start_reaper(struct rdma_ids *due)
{
	struct error error;
	bool urgent = due && thread_begin_urgent(); /* for its stack */

	reaper.started = due && !thread_start(&reaper.thread, "rdma-ids", destroy_all, due, &error);
	thread_end_urgent(urgent);
	for (struct rdma_ids *next; due && !reaper.started; due = next) {
		next = due->next;
		push(due);
	}
}

void dial_disconnect_ended(uint64_t sent_ns)
{
	if (pthread_mutex_trylock(&reaper.lock))
		return;
	if (!reaper.started || !pthread_tryjoin_np(reaper.thread, NULL))
		start_reaper(take_due(sent_ns));
	pthread_mutex_unlock(&reaper.lock);
}

void dial_disconnect_all(void)
{
	pthread_mutex_lock(&reaper.lock);
	if (reaper.started)
		pthread_join(reaper.thread, NULL);
	reaper.started = false;
	destroy_all(take_due(NEVER));
	pthread_mutex_unlock(&reaper.lock);
}
