/* Sizes, durations and names, as people type and read them. No state. */
#pragma once

#include "common/base.h"
#include "common/error.h"

/* Returned by value, so that `text_size(bytes).text` can be an argument of printf. */
struct short_text {
	char text[32];
};

struct short_text text_size(uint64_t bytes);  /* "6.1 GiB" */
struct short_text text_duration(uint64_t ns); /* "4 µs", "12 s" */

/* A percentage is of `whole_bytes`; pass 0 where none is allowed. */
int text_parse_size(const char *text, uint64_t whole_bytes, uint64_t *bytes, struct error *error);
int text_parse_duration(const char *text, uint64_t *ns, struct error *error);

/* Whether `name` may name a `what` ("volume", "donor"), and so be part of a path. */
int text_check_name(const char *what, const char *name, struct error *error);

/* Copies as much as fits, and always ends `to` with a NUL. */
void text_copy(char *to, size_t to_bytes, const char *from);

/* Like text_copy, but control characters and invalid UTF-8 become \xNN. Returns `to`. */
const char *text_escape(char *to, size_t to_bytes, const char *from);
