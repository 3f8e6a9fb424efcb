/* Small files that `ramspan` keeps from one run to the next: JSON objects with a "version". */
#pragma once

#include "common/json.h"
#include "common/paths.h"

/* `object` is NULL if there is no such file. */
int store_read(const char *path, json_object **object, struct error *error);

/* All or nothing, and durable. It adds the version. */
int store_write(const char *path, json_object *object, struct error *error);

/* A file of the runtime folder that belongs to no name. */
int store_shared_path(char path[PATH_MAX], enum subject subject, const char *file,
		      struct error *error);

/* Waits for the lock of that name, and returns a descriptor that holds it until it is closed. */
int store_lock(enum subject subject, const char *file, struct error *error);
