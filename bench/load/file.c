/*
 * TARGET is a file or a device, used with O_DIRECT. At depth 1 it makes plain blocking calls, and
 * otherwise uses Linux's AIO, which unlike io_uring needs no helper threads on FUSE.
 */
#include "bench/load/engine.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <sys/syscall.h>
#include <unistd.h>

static int fd;
static aio_context_t context;
static struct iocb blocks[DEPTH_MAX], *unsent[DEPTH_MAX];
static unsigned unsent_count;

void engine_open(struct job *job)
{
	fd = open(job->targets[0], O_RDWR | O_DIRECT | O_CLOEXEC);
	if (fd < 0)
		err(1, "%s", job->targets[0]);
	if ((job->depth > 1 || job->fill) && syscall(SYS_io_setup, DEPTH_MAX, &context) < 0)
		err(1, "io_setup");
}

void engine_close(void)
{
	close(fd);
}

void engine_submit(const struct access *access)
{
	blocks[access->slot] = (struct iocb){
		.aio_data = access->slot,
		.aio_lio_opcode = access->write ? IOCB_CMD_PWRITE : IOCB_CMD_PREAD,
		.aio_fildes = (uint32_t)fd,
		.aio_buf = (uintptr_t)access->buffer,
		.aio_nbytes = access->bytes,
		.aio_offset = (int64_t)access->offset,
	};
	unsent[unsent_count++] = &blocks[access->slot];
}

static unsigned finished(uint64_t slot, int64_t result)
{
	if (result != (int64_t)blocks[slot].aio_nbytes) {
		errno = result < 0 ? (int)-result : ENOSPC;
		err(1, "at byte %lld", blocks[slot].aio_offset);
	}
	return (unsigned)slot;
}

static unsigned run_blocking(const struct iocb *block)
{
	void *buffer = (void *)(uintptr_t)block->aio_buf;
	ssize_t result = block->aio_lio_opcode == IOCB_CMD_PWRITE ?
				 pwrite(fd, buffer, block->aio_nbytes, block->aio_offset) :
				 pread(fd, buffer, block->aio_nbytes, block->aio_offset);

	return finished(block->aio_data, result < 0 ? -errno : result);
}

unsigned engine_reap(unsigned slots[DEPTH_MAX])
{
	struct io_event events[DEPTH_MAX];
	long count = unsent_count;

	unsent_count = 0;
	if (!context) {
		slots[0] = run_blocking(unsent[0]);
		return 1;
	}
	if (count && syscall(SYS_io_submit, context, count, unsent) != count)
		err(1, "io_submit");
	while ((count = syscall(SYS_io_getevents, context, 1, DEPTH_MAX, events, NULL)) < 0)
		if (errno != EINTR)
			err(1, "io_getevents");
	for (long i = 0; i < count; i++)
		slots[i] = finished(events[i].data, events[i].res);
	return (unsigned)count;
}
