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

int ramspan_log_open(struct ramspan_log **log, const char *name,
		     const struct ramspan_option *options, size_t option_count,
		     struct ramspan_error *error)
{
	struct log_options parsed;
	struct durable_log *opened = NULL;
	struct error why;
	int result = read_options(&parsed, name, options, option_count, &why);

	if (!result)
		result = durable_log_open(&opened, &parsed, &why);
	options_free(&log_option_table, &parsed);
	*log = (struct ramspan_log *)opened;
	return pass_on(result, &why, error);
}

void ramspan_log_close(struct ramspan_log *log)
{
	durable_log_close(inner(log));
}

int ramspan_log_destroy(const char *name, const struct ramspan_option *options, size_t option_count,
			struct ramspan_error *error)
{
	struct log_options parsed;
	struct error why;
	int result = read_options(&parsed, name, options, option_count, &why);

	if (!result)
		result = durable_log_destroy(&parsed, &why);
	options_free(&log_option_table, &parsed);
	return pass_on(result, &why, error);
}

int ramspan_log_append(struct ramspan_log *log, const void *record, size_t bytes,
		       uint64_t *sequence, struct ramspan_error *error)
{
	struct error why;
	uint64_t unwanted;
	int result = durable_log_append(inner(log), record, bytes, sequence ? sequence : &unwanted,
					&why);

	return pass_on(result, &why, error);
}

int ramspan_log_commit(struct ramspan_log *log, uint64_t sequence, struct ramspan_error *error)
{
	struct error why;
	int result = durable_log_commit(inner(log), min_u64(sequence, UINT64_MAX - 1) + 1, &why);

	return pass_on(result, &why, error);
}

int ramspan_log_read(struct ramspan_log *log, uint64_t sequence, void *buffer, size_t room,
		     struct ramspan_error *error)
{
	struct error why;

	return pass_on(durable_log_read(inner(log), sequence, buffer, room, &why), &why, error);
}

int ramspan_log_trim(struct ramspan_log *log, uint64_t sequence, struct ramspan_error *error)
{
	struct error why;

	return pass_on(durable_log_trim(inner(log), sequence, &why), &why, error);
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
