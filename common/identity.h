/* Who this host is. Any thread; it reads files, so call it at start. */
#pragma once

#include "common/base.h"

struct identity {
	char host[NAME_BYTES];
	/* A hash of the machine id and the host name, since cloned images share the first. */
	uint8_t machine_id[ID_BYTES];
	uint8_t boot_id[ID_BYTES];
};

void identity_read(struct identity *identity);

/* The boot id alone, which needs no disk. False if the kernel does not tell. */
bool identity_read_boot(uint8_t boot_id[ID_BYTES]);

/* From the kernel's generator. */
void random_fill(void *bytes, size_t count);
