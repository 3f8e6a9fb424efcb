/* TARGET is an NBD URI. One connection of libnbd. */
#include "bench/load/engine.h"

#include <err.h>
#include <libnbd.h>
#include <string.h>

static struct nbd_handle *handle;
static unsigned done[DEPTH_MAX], done_count;

static void check(int64_t result)
{
	if (result < 0)
		errx(1, "%s", nbd_get_error());
}

void engine_open(struct job *job)
{
	handle = nbd_create();
	check(handle ? 0 : -1);
	/* Both cost libnbd time on every read. */
	check(nbd_set_pread_initialize(handle, false));
	check(nbd_set_request_structured_replies(handle, false));
	check(nbd_connect_uri(handle, job->targets[0]));
}

void engine_close(void)
{
	nbd_shutdown(handle, 0);
	nbd_close(handle);
}

static int completed(void *slot, int *code)
{
	if (*code)
		errx(1, "a request failed: %s", strerror(*code));
	done[done_count++] = (unsigned)(uintptr_t)slot;
	return 1;
}

void engine_submit(const struct access *access)
{
	nbd_completion_callback callback = { .callback = completed,
					     .user_data = (void *)(uintptr_t)access->slot };

	if (access->write)
		check(nbd_aio_pwrite(handle, access->buffer, access->bytes, access->offset,
				     callback, 0));
	else
		check(nbd_aio_pread(handle, access->buffer, access->bytes, access->offset, callback,
				    0));
}

unsigned engine_reap(unsigned slots[DEPTH_MAX])
{
	while (!done_count)
		check(nbd_poll(handle, -1));

	unsigned count = done_count;

	memcpy(slots, done, count * sizeof(*slots));
	done_count = 0;
	return count;
}
