/*
 * A queue: the way into a volume for ublk, FUSE and libramspan alike. One thread owns it at a time,
 * with its ring, links and buffers. Only queue_wake is for others.
 */
#pragma once

#include "swapclient/transport/ring.h"
#include "swapclient/volume/request.h"

struct queue;

/* Takes any number. Nothing need move before the next turn. */
void queue_submit(struct queue *queue, struct request *request);

/*
 * One turn: sends what was submitted, runs the ring's events and completes requests. If there was
 * nothing to do it spins for a short while after recent work, and otherwise sleeps until there is,
 * or queue_wake, or `deadline_ns` (0: neither spin nor sleep). It may return early.
 * A daemon's queue must be turned even without requests: it replays the writes that a crash cut
 * off.
 */
void queue_turn(struct queue *queue, uint64_t deadline_ns);

/*
 * For an owner that sleeps elsewhere: call it after a turn, then wait until the ring's descriptor
 * is readable or the time that it returns has come (0: turn again at once).
 */
uint64_t queue_prepare_sleep(struct queue *queue);

/* Ends a sleep. Any thread. */
void queue_wake(struct queue *queue);

/* From now on, requests that would wait for a donor end with -ECANCELED. */
void queue_cancel(struct queue *queue);

/* The front end may put its own operations on it; their events run inside queue_turn. */
struct ring *queue_ring(struct queue *queue);
