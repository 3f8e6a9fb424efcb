/*
 * What the fuzz targets share. A target's seeds are made by its own code, so they follow the
 * formats as those change: with $SEEDS set, it writes them into that folder as it starts.
 */
#pragma once

#include "tests/donor/caller.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct {
	uint8_t bytes[4 * WIRE_FRAME_MAX];
	size_t count;
	unsigned number;
} seed;

static inline void seed_add(const void *bytes, size_t count)
{
	REQUIRE(seed.count + count <= sizeof(seed.bytes));
	memcpy(seed.bytes + seed.count, bytes, count);
	seed.count += count;
}

static inline void seed_add_message(struct wire_message message)
{
	uint8_t frame[WIRE_FRAME_MAX];

	seed_add(frame, wire_encode(&message, frame));
}

static inline void seed_save(void)
{
	char path[4096];

	if (getenv("SEEDS")) {
		snprintf(path, sizeof(path), "%s/seed-%u", getenv("SEEDS"), seed.number++);

		FILE *file = fopen(path, "w");

		REQUIRE(file && fwrite(seed.bytes, seed.count, 1, file) == 1 && !fclose(file));
	}
	seed.count = 0;
}

/* Decodes the input's next frame, and checks that it encodes to what decodes the same. */
static inline bool next_message(const uint8_t **data, size_t *size, struct wire_message *message)
{
	uint8_t first[WIRE_FRAME_MAX], second[WIRE_FRAME_MAX];
	struct wire_message again;
	struct error error;
	int bytes = wire_decode(*data, *size, message, &error);

	if (bytes <= 0)
		return false;
	*data += bytes;
	*size -= bytes;

	const size_t count = wire_encode(message, first);

	REQUIRE(wire_decode(first, count, &again, &error) == (int)count);
	REQUIRE(wire_encode(&again, second) == count && !memcmp(first, second, count));
	return true;
}

/* Closing then resets the connection, so that a long run leaves no ports in TIME_WAIT. */
static inline void close_hard_later(int fd)
{
	setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 0 }, sizeof(struct linger));
}
