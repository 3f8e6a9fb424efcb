/* The input is a TCP data connection. If its first byte is odd, a true join goes before it. */
#include "tests/fuzz/witness.h"

static struct caller client;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	(void)argc, (void)argv;
	witness_start("--size 2M");
	client = rig_connect('a', 'x');

	const uint64_t own = caller_lease(&client, SLAB_MIN_BYTES).id;

	for (uint64_t id = witness.slab.id; id <= own; id++) {
		seed_add("\1", 1);
		seed_add(&(struct wire_request){ id, 8, 64 * KIB, 1, WIRE_READ },
			 sizeof(struct wire_request));
		for (uint32_t action = WIRE_WRITE; action <= WIRE_PERSIST; action++) {
			seed_add(&(struct wire_request){ id, 4 * action, 4, 2, action },
				 sizeof(struct wire_request));
			seed_add("data", 4);
		}
		seed_save();
	}
	seed_add("\0", 1);
	seed_add(&(struct wire_join){ .magic = WIRE_DATA_MAGIC, .version = 1 },
		 sizeof(struct wire_join));
	seed_save();
	seed_add("\0\x16\3\1\0\5\1\0\0\1\3", 11);
	seed_save();
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static uint8_t answers[MIB];

	if (!size)
		return 0;

	const int fd = data[0] & 1 ? caller_link(&client) : tcp_connect(&rig.at);

	send(fd, data + 1, size - 1, MSG_NOSIGNAL | MSG_DONTWAIT);
	shutdown(fd, SHUT_WR);
	while (tcp_receive(fd, answers, sizeof(answers)))
		;
	close(fd);
	witness_check();
	return 0;
}
