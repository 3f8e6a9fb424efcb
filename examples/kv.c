/*
 * A key-value store that lives in RAM and recovers from a durable log, on any host.
 *
 *	kv NAME donor=mem-a,mem-b key-file=ramspan.key log-key=kv.key size=64M
 *
 * It reads "set KEY VALUE" and "get KEY" from its input. Once it has answered "ok", the value
 * outlasts a power cut.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE /* for tdestroy */
#endif

#include <ramspan.h>

#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OPTIONS_MAX = 16, LINE_BYTES = 4096 };

static struct ramspan_log *journal;
static struct ramspan_error error;
static void *entries; /* a tree of "KEY VALUE" strings, which are also the log's records */

static void check(int result)
{
	if (result < 0) {
		fprintf(stderr, "kv: %s\n", error.text);
		exit(1);
	}
}

static int compare_keys(const void *a, const void *b)
{
	size_t a_length = strcspn(a, " "), b_length = strcspn(b, " ");

	return a_length == b_length ? memcmp(a, b, a_length) : a_length < b_length ? -1 : 1;
}

static void remember(const char *entry)
{
	char *copy = strdup(entry);
	char **place = copy ? tsearch(copy, &entries, compare_keys) : NULL;

	if (!place)
		abort();
	if (*place != copy)
		free(*place);
	*place = copy;
}

static void recover(void)
{
	char entry[LINE_BYTES];

	for (uint64_t n = ramspan_log_first(journal); n < ramspan_log_next(journal); n++) {
		int length = ramspan_log_read(journal, n, entry, sizeof(entry) - 1, &error);

		check(length);
		entry[length] = '\0';
		remember(entry);
	}
}

static void append_entry(const void *node, VISIT visit, int depth)
{
	const char *entry = *(char *const *)node;

	(void)depth;
	if (visit == postorder || visit == leaf)
		check(ramspan_log_append(journal, entry, strlen(entry), NULL, &error));
}

/* Writes every entry again, and only then drops the older records. A crash between is harmless. */
static void compact(void)
{
	uint64_t first = ramspan_log_next(journal);

	twalk(entries, append_entry);
	check(ramspan_log_commit(journal, ramspan_log_next(journal) - 1, &error));
	check(ramspan_log_trim(journal, first, &error));
}

static void set(const char *entry)
{
	uint64_t sequence;

	check(ramspan_log_append(journal, entry, strlen(entry), &sequence, &error));
	check(ramspan_log_commit(journal, sequence, &error));
	remember(entry);
	puts("ok");
	if (ramspan_log_used(journal) > ramspan_log_size(journal) / 3)
		compact();
}

static void get(const char *key)
{
	char **found = tfind(key, &entries, compare_keys);

	puts(found ? strchr(*found, ' ') + 1 : "(none)");
}

static void serve(void)
{
	char *line = NULL;
	size_t room = 0;

	while (getline(&line, &room, stdin) >= 0) {
		line[strcspn(line, "\n")] = '\0';
		if (strlen(line) >= LINE_BYTES)
			puts("too long");
		else if (!strncmp(line, "set ", 4) && strchr(line + 4, ' '))
			set(line + 4);
		else if (!strncmp(line, "get ", 4))
			get(line + 4);
		else
			puts("say: set KEY VALUE, or: get KEY");
		fflush(stdout);
	}
	free(line);
}

int main(int argc, char **argv)
{
	struct ramspan_option options[OPTIONS_MAX];
	size_t count = 0;

	if (argc < 3 || argc - 2 > OPTIONS_MAX) {
		fputs("usage: kv NAME OPTION=VALUE...\n", stderr);
		return 2;
	}
	for (int i = 2; i < argc; i++, count++) {
		options[count].key = strsep(&argv[i], "=");
		options[count].value = argv[i];
	}
	check(ramspan_log_open(&journal, argv[1], options, count, &error));
	recover();
	serve();
	ramspan_log_close(journal);
	tdestroy(entries, free);
	return 0;
}
