/*
 * Streams an array that is far larger than this program's memory through one small buffer.
 *
 *   stream KEY=VALUE...        stream size=8G donor=mem-a1,mem-a2 key-file=/etc/ramspan/key
 *
 * It fills the volume with the numbers 0, 1, 2 and so on, then reads them back and adds them up.
 * The buffer is cut into chunks, so the program works on one while the others travel.
 */
#include <err.h>
#include <inttypes.h>
#include <ramspan.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CHUNKS = 16, CHUNK_BYTES = 128 * 1024, OPTIONS_MAX = 64 };

static _Alignas(RAMSPAN_PAGE_BYTES) uint64_t buffer[CHUNKS][CHUNK_BYTES / sizeof(uint64_t)];

struct stream {
	struct ramspan_queue *queue;
	struct ramspan_region *region;
	struct ramspan_request chunks[CHUNKS];
	uint64_t size, next_offset, sum;
};

/* Starts the next piece of the array in this chunk, if there is one. */
static void send_next(struct stream *stream, struct ramspan_request *chunk)
{
	uint64_t left = stream->size - stream->next_offset, *numbers = chunk->buffer;

	if (left == 0)
		return;
	chunk->offset = stream->next_offset;
	chunk->bytes = left < CHUNK_BYTES ? left : CHUNK_BYTES;
	stream->next_offset += chunk->bytes;
	if (chunk->operation == RAMSPAN_WRITE)
		for (uint64_t i = 0; i < chunk->bytes / sizeof(*numbers); i++)
			numbers[i] = chunk->offset / sizeof(*numbers) + i;

	int result = ramspan_submit(stream->queue, chunk);

	if (result < 0)
		errx(1, "cannot submit: %s", strerror(-result));
}

static void arrived(struct stream *stream, const struct ramspan_completion *completion)
{
	struct ramspan_request *chunk = completion->tag;
	const uint64_t *numbers = chunk->buffer;

	if (completion->status < 0)
		errx(1, "at byte %" PRIu64 ": %s", chunk->offset, strerror(-completion->status));
	if (chunk->operation == RAMSPAN_READ)
		for (uint64_t i = 0; i < chunk->bytes / sizeof(*numbers); i++)
			stream->sum += numbers[i];
	send_next(stream, chunk);
}

static void pass(struct stream *stream, enum ramspan_operation operation)
{
	struct ramspan_completion done[CHUNKS];
	int count;

	stream->next_offset = 0;
	for (unsigned i = 0; i < CHUNKS && i < ramspan_queue_depth(stream->queue); i++) {
		stream->chunks[i] = (struct ramspan_request){
			.operation = operation,
			.buffer = buffer[i],
			.region = stream->region,
			.tag = &stream->chunks[i],
		};
		send_next(stream, &stream->chunks[i]);
	}
	while ((count = ramspan_poll(stream->queue, done, CHUNKS, RAMSPAN_FOREVER)) > 0)
		for (int i = 0; i < count; i++)
			arrived(stream, &done[i]);
}

int main(int argc, char **argv)
{
	struct ramspan_option options[OPTIONS_MAX];
	struct ramspan_volume *volume;
	struct ramspan_error error;
	struct stream stream = { 0 };
	size_t count = 0;

	for (int i = 1; i < argc && count < OPTIONS_MAX; i++, count++) {
		options[count].key = strsep(&argv[i], "=");
		options[count].value = argv[i];
	}
	if (ramspan_open(&volume, "stream", options, count, &error) < 0)
		errx(1, "%s", error.text);
	if (ramspan_register(&stream.region, buffer, sizeof(buffer), &error) < 0 ||
	    ramspan_queue_open(&stream.queue, volume, &error) < 0) {
		ramspan_close(volume);
		errx(1, "%s", error.text);
	}
	stream.size = ramspan_size(volume);
	pass(&stream, RAMSPAN_WRITE);
	pass(&stream, RAMSPAN_READ);
	printf("%" PRIu64 " numbers, sum %" PRIu64 "\n", stream.size / sizeof(uint64_t),
	       stream.sum);
	ramspan_close(volume);
	ramspan_unregister(stream.region);
	return 0;
}
