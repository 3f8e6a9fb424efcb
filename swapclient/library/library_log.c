/* Durable logs. A `struct ramspan_log` is never defined: it is a durable_log by its public name. */
#include "swapclient/library/shared.h"
#include "swapclient/log/durable_log.h"

static struct durable_log *inner(struct ramspan_log *log)
{
	return (struct durable_log *)log;
}

static int pass_on(int result, const struct error *error, struct ramspan_error *to)
{
	return result < 0 ? library_failed(to, error) : result;
}

static int read_options(struct log_options *options, const char *name,
			const struct ramspan_option *given, size_t count, struct error *error)
{
	int result = log_options_init(options, name ? name : "", error);

	for (size_t i = 0; i < count && !result; i++) {
		if (!given || !given[i].key || !given[i].value)
			return fail(error, EINVAL, "option %zu lacks a key or a value", i);
		result = option_set(&log_option_table, options, given[i].key, given[i].value, NULL,
				    error);
	}
	return result;
}

int ramspan_log_open(struct ramspan_log **log, const char *name, const struct ramspan_option *given,
		     size_t count, struct ramspan_error *to)
{
	struct log_options options;
	struct durable_log *opened = NULL;
	struct error error;
	int result = read_options(&options, name, given, count, &error);

	if (!result)
		result = durable_log_open(&opened, &options, &error);
	options_free(&log_option_table, &options);
	*log = (struct ramspan_log *)opened;
	return pass_on(result, &error, to);
}

void ramspan_log_close(struct ramspan_log *log)
{
	durable_log_close(inner(log));
}

int ramspan_log_destroy(const char *name, const struct ramspan_option *given, size_t count,
			struct ramspan_error *to)
{
	struct log_options options;
	struct error error;
	int result = read_options(&options, name, given, count, &error);

	if (!result)
		result = durable_log_destroy(&options, &error);
	options_free(&log_option_table, &options);
	return pass_on(result, &error, to);
}

int ramspan_log_append(struct ramspan_log *log, const void *record, size_t bytes,
		       uint64_t *sequence, struct ramspan_error *to)
{
	struct error error;
	uint64_t unwanted;
	int result = durable_log_append(inner(log), record, bytes, sequence ? sequence : &unwanted,
					&error);

	return pass_on(result, &error, to);
}

int ramspan_log_commit(struct ramspan_log *log, uint64_t sequence, struct ramspan_error *to)
{
	struct error error;
	int result = durable_log_commit(inner(log), min_u64(sequence, UINT64_MAX - 1) + 1, &error);

	return pass_on(result, &error, to);
}

int ramspan_log_read(struct ramspan_log *log, uint64_t sequence, void *buffer, size_t room,
		     struct ramspan_error *to)
{
	struct error error;

	return pass_on(durable_log_read(inner(log), sequence, buffer, room, &error), &error, to);
}

int ramspan_log_trim(struct ramspan_log *log, uint64_t sequence, struct ramspan_error *to)
{
	struct error error;

	return pass_on(durable_log_trim(inner(log), sequence, &error), &error, to);
}

static struct dlog_facts facts_of(struct ramspan_log *log)
{
	struct dlog_facts facts;

	durable_log_facts(inner(log), &facts);
	return facts;
}

uint64_t ramspan_log_first(struct ramspan_log *log)
{
	return facts_of(log).head.sequence;
}

uint64_t ramspan_log_next(struct ramspan_log *log)
{
	return facts_of(log).tail.sequence;
}

uint64_t ramspan_log_size(struct ramspan_log *log)
{
	return facts_of(log).size_bytes;
}

uint64_t ramspan_log_used(struct ramspan_log *log)
{
	struct dlog_facts facts = facts_of(log);

	return facts.tail.position - facts.head.position;
}

size_t ramspan_log_record_max(struct ramspan_log *log)
{
	return facts_of(log).record_max_bytes;
}
