/* What a volume's file does with each request: a file system whose root is one regular file. */
#pragma once

#include "swapclient/front/fuse_queue.h"

/* The session's user data. Workers read it. */
struct volume_file {
	_Atomic uint64_t size_bytes;
	unsigned depth; /* of all queues together */
	time_t made;
};

extern const struct fuse_lowlevel_ops volume_file_ops;
