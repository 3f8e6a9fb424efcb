#include "swapclient/front/ublk_queue.h"

#include "common/clock.h"
#include "swapclient/front/block_node.h"
#include "swapclient/front/front_buffers.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define CLOSE_PATIENCE_NS (10 * SECOND)

/* One request of the kernel's at a time: fetched, submitted, committed, and round again. */
struct tag {
	struct ring_event event;
	struct request request;
	struct ublk_queues *queues;
	struct queue *queue;
	const struct ublksrv_io_desc *descriptor;
	struct ublksrv_io_cmd command;
	uint32_t opcode;
};

struct ublk_queues {
	struct ublksrv_ctrl_dev_info info;
	uint64_t offset;
	uint32_t fetch_opcode, commit_opcode;
	int fd;
	bool found_as_swap; /* by a resumed client */
	struct front_buffers buffers;
	struct ublksrv_io_desc *descriptors[VOLUME_MAX_QUEUES];
	atomic_uint live_tags;
	atomic_int refusal; /* why the kernel ended a tag */
	struct tag tags[];
};

static void send_command(struct tag *tag)
{
	struct io_uring_sqe *entry = ring_entry(queue_ring(tag->queue), &tag->event);

	entry->opcode = IORING_OP_URING_CMD;
	entry->fd = tag->queues->fd;
	entry->cmd_op = tag->opcode;
	memcpy((char *)entry + offsetof(struct io_uring_sqe, cmd), &tag->command,
	       sizeof(tag->command));
}

static void commit(struct tag *tag, int result)
{
	tag->opcode = tag->queues->commit_opcode;
	tag->command.result = result;
	send_command(tag);
}

static void request_done(struct request *request, int status)
{
	struct tag *tag = container_of(request, struct tag, request);

	if (status < 0)
		commit(tag, -EIO);
	else
		commit(tag, request->kind == REQUEST_ZERO ? 0 : (int)request->bytes);
}

static void submit(struct tag *tag, enum request_kind kind)
{
	struct ublk_queues *queues = tag->queues;
	size_t index = (size_t)(tag - queues->tags);

	tag->request = (struct request){
		.kind = kind,
		.offset = queues->offset + (tag->descriptor->start_sector << SECTOR_SHIFT),
		.bytes = (uint64_t)tag->descriptor->nr_sectors << SECTOR_SHIFT,
		.done = request_done,
	};
	if (kind != REQUEST_ZERO) {
		tag->request.buffer =
			queues->buffers.memory + index * queues->info.max_io_buf_bytes;
		tag->request.region = queues->buffers.region;
	}
	queue_submit(tag->queue, &tag->request);
}

static void serve(struct tag *tag)
{
	if (tag->descriptor->op_flags & UBLK_IO_F_SWAP)
		ring_serve_swap(queue_ring(tag->queue));
	switch (ublksrv_get_op(tag->descriptor)) {
	case UBLK_IO_OP_READ:
		submit(tag, REQUEST_READ);
		break;
	case UBLK_IO_OP_WRITE:
		submit(tag, REQUEST_WRITE);
		break;
	case UBLK_IO_OP_DISCARD:
	case UBLK_IO_OP_WRITE_ZEROES:
		submit(tag, REQUEST_ZERO);
		break;
	case UBLK_IO_OP_FLUSH: /* there is no cache */
		commit(tag, 0);
		break;
	default:
		commit(tag, -EOPNOTSUPP);
	}
}

static void fetched(struct ring_event *event, int result, uint32_t flags)
{
	struct tag *tag = container_of(event, struct tag, event);

	(void)flags;
	if (result == UBLK_IO_RES_OK) {
		serve(tag);
	} else if (result == -ENOMEM || result == -EAGAIN) {
		/* io_uring found no memory for the command, so the driver never saw it. */
		send_command(tag);
	} else {
		atomic_store(&tag->queues->refusal, result);
		atomic_fetch_sub(&tag->queues->live_tags, 1);
	}
}

/* The thread that fetches a queue's tags is the only one that may commit them. */
static void fetch_all(struct worker *worker, void *argument)
{
	struct ublk_queues *queues = argument;
	uint16_t depth = queues->info.queue_depth;

	if (worker->index >= queues->info.nr_hw_queues)
		return;
	if (queues->found_as_swap)
		ring_serve_swap(queue_ring(worker->queue));
	atomic_fetch_add(&queues->live_tags, depth);
	for (uint16_t number = 0; number < depth; number++) {
		size_t index = (size_t)worker->index * depth + number;
		char *buffer = queues->buffers.memory + index * queues->info.max_io_buf_bytes;

		queues->tags[index] = (struct tag){
			.event.done = fetched,
			.queues = queues,
			.queue = worker->queue,
			.descriptor = &queues->descriptors[worker->index][number],
			.command.q_id = (uint16_t)worker->index,
			.command.tag = number,
			.command.addr = (uintptr_t)buffer,
			.opcode = queues->fetch_opcode,
		};
		send_command(&queues->tags[index]);
	}
	queue_turn(worker->queue, 0); /* so that a refusal is known before the device starts */
}

int ublk_queues_create(struct ublk_queues **created, const struct ublk_control *control,
		       const struct ublksrv_ctrl_dev_info *info, uint64_t offset,
		       struct error *error)
{
	size_t tags = (size_t)info->nr_hw_queues * info->queue_depth;
	struct ublk_queues *queues = calloc(1, sizeof(*queues) + tags * sizeof(struct tag));

	if (!queues)
		return fail(error, ENOMEM, "cannot serve a block device: out of memory");
	queues->info = *info;
	queues->offset = offset;
	queues->fetch_opcode = ublk_io_opcode(control, UBLK_IO_FETCH_REQ);
	queues->commit_opcode = ublk_io_opcode(control, UBLK_IO_COMMIT_AND_FETCH_REQ);
	queues->fd = -1;
	if (front_buffers_take(&queues->buffers, tags * info->max_io_buf_bytes, error) < 0) {
		ublk_queues_destroy(queues);
		return error_result(error);
	}
	*created = queues;
	return 0;
}

static size_t descriptor_bytes(size_t depth)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE);

	return divide_up(depth * sizeof(struct ublksrv_io_desc), page) * page;
}

static int open_device(struct ublk_queues *queues, const char *path)
{
	queues->fd = open(path, O_RDWR | O_CLOEXEC);
	if (queues->fd < 0)
		return -errno;
	for (unsigned i = 0; i < queues->info.nr_hw_queues; i++) {
		void *mapped = mmap(NULL, descriptor_bytes(queues->info.queue_depth), PROT_READ,
				    MAP_SHARED | MAP_POPULATE, queues->fd,
				    (off_t)(i * descriptor_bytes(UBLK_MAX_QUEUE_DEPTH)));

		if (mapped == MAP_FAILED)
			return -errno;
		queues->descriptors[i] = mapped;
	}
	return 0;
}

int ublk_queues_serve(struct ublk_queues *queues, struct workers *workers, struct error *error)
{
	char path[32];

	snprintf(path, sizeof(path), "/dev/ublkc%u", queues->info.dev_id);

	int result = open_device(queues, path);

	if (result == 0) {
		queues->found_as_swap = block_is_swap(queues->info.dev_id);
		workers_run(workers, fetch_all, queues);
		result = atomic_load(&queues->refusal);
	}
	return result < 0 ? fail(error, -result, "cannot serve %s: %s", path, strerror(-result)) :
			    0;
}

void ublk_queues_close(struct ublk_queues *queues)
{
	uint64_t deadline_ns = clock_ns() + CLOSE_PATIENCE_NS;

	while (atomic_load(&queues->live_tags) > 0) {
		if (clock_ns() > deadline_ns)
			return;
		usleep(1000);
	}
	for (unsigned i = 0; i < queues->info.nr_hw_queues && queues->descriptors[i]; i++)
		munmap(queues->descriptors[i], descriptor_bytes(queues->info.queue_depth));
	if (queues->fd >= 0)
		close(queues->fd);
	queues->fd = -1;
}

void ublk_queues_destroy(struct ublk_queues *queues)
{
	if (!queues || queues->fd >= 0)
		return;
	front_buffers_give(&queues->buffers);
	free(queues);
}
