/*
 * What `call`, on the machine, and `agent`, in a guest, say over the guest's one serial port.
 * Calls overlap, so each frame names its call. No state.
 */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <unistd.h>

enum frame_kind {
	FRAME_RUN, /* the folder to run in, then the arguments, each ended by a NUL */
	FRAME_STDOUT,
	FRAME_STDERR,
	FRAME_EXIT, /* one byte: the exit status */
};

enum { FRAME_MAX_BYTES = 16384 };

struct frame {
	struct {
		uint64_t call;
		uint32_t kind, bytes;
	} head;
	char body[FRAME_MAX_BYTES];
};

static inline bool frame_write(int fd, const struct frame *frame)
{
	const char *next = (const char *)frame, *end = frame->body + frame->head.bytes;

	while (next < end) {
		ssize_t count = write(fd, next, (size_t)(end - next));

		if (count < 0 && errno != EINTR)
			return false;
		next += count > 0 ? count : 0;
	}
	return true;
}

/* Calls `await` whenever there is nothing to read yet. */
static inline void frame_read(int fd, struct frame *frame, void (*await)(void))
{
	size_t have = 0;

	frame->head.bytes = 0;
	for (size_t want = sizeof(frame->head); have < want;) {
		ssize_t count = read(fd, (char *)frame + have, want - have);

		if (count <= 0) {
			await();
			continue;
		}
		have += (size_t)count;
		if (have == sizeof(frame->head) && frame->head.bytes <= FRAME_MAX_BYTES)
			want += frame->head.bytes;
	}
}
