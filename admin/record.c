#include "admin/record.h"

#include "admin/interrupt.h"
#include "admin/store.h"
#include "admin/terminal.h"
#include "common/identity.h"
#include "common/text.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

void record_free(struct record *record)
{
	json_object_put(record->arguments);
	json_object_put(record->configured);
	json_object_put(record->changed);
	record->arguments = record->configured = record->changed = NULL;
}

static int find(char path[PATH_MAX], const struct record *record, enum folder folder,
		struct error *error)
{
	return path_find(path, folder, record->table->subject, record->name,
			 folder == FOLDER_STATE ? "changes" : "record", error);
}

static int load(struct record *record, const struct option_table *table, const char *name,
		enum folder folder, struct error *error)
{
	JSON_OWNED json_object *stored = NULL;
	char path[PATH_MAX];

	*record = (struct record){ .table = table };
	if (text_check_name(subject_word(table->subject), name, error) < 0)
		return error_result(error);
	text_copy(record->name, sizeof(record->name), name);
	if (find(path, record, folder, error) < 0 || store_read(path, &stored, error) < 0)
		return error_result(error);
	record->run = json_u64(stored, "run");
	record->arguments = json_object_get(json_child(stored, "arguments"));
	record->configured = json_object_get(json_child(stored, "configured"));
	record->changed = json_object_get(json_child(stored, "changed"));
	return 0;
}

int record_load(struct record *record, const struct option_table *table, const char *name,
		struct error *error)
{
	return load(record, table, name, FOLDER_RUNTIME, error);
}

static bool has_changes(const struct record *record)
{
	return json_object_is_type(record->changed, json_type_object) &&
	       json_object_object_length(record->changed) > 0;
}

static int take_up_changes(struct record *record, struct error *error)
{
	struct record earlier;
	char path[PATH_MAX];
	int status = load(&earlier, record->table, record->name, FOLDER_STATE, error);

	if (status == 0 && json_object_equal(earlier.arguments, record->arguments))
		status = settings_rebase(earlier.changed, earlier.configured, record->configured,
					 &record->changed, error);
	if (status == 0 && has_changes(record) && find(path, record, FOLDER_STATE, error) == 0)
		complain("%s keeps its earlier live changes. To do without them, delete %s",
			 record->name, path);
	record_free(&earlier);
	return status;
}

int record_begin(struct record *record, const struct option_table *table, void *options,
		 const struct text_list *words, struct error *error)
{
	union any_options typed;

	*record = (struct record){ .table = table };
	text_copy(record->name, sizeof(record->name), option_name(table, options));
	table->init(&typed);

	int status = options_read_arguments(table, &typed, (int)words->count, words->items, error);

	record->arguments = settings_from_options(table, &typed);
	record->configured = settings_from_options(table, options);
	options_free(table, &typed);
	return status < 0 ? status : take_up_changes(record, error);
}

static int write_to(const struct record *record, enum folder folder, struct error *error)
{
	JSON_OWNED json_object *stored = json_object_new_object();
	enum subject subject = record->table->subject;
	char path[PATH_MAX];

	if ((folder == FOLDER_STATE ? path_state : path_runtime)(path, subject, NULL, NULL, error) <
		    0 ||
	    find(path, record, folder, error) < 0)
		return error_result(error);
	json_put_u64(stored, "run", record->run);
	json_object_object_add(stored, "arguments", json_object_get(record->arguments));
	json_object_object_add(stored, "configured", json_object_get(record->configured));
	json_object_object_add(stored, "changed", json_object_get(record->changed));
	return store_write(path, stored, error);
}

static void remove_from(const struct record *record, enum folder folder)
{
	char path[PATH_MAX];
	struct error error;

	if (find(path, record, folder, &error) == 0)
		unlink(path);
}

int record_save_start(struct record *record, struct error *error)
{
	uint32_t random;

	random_fill(&random, sizeof(random));
	record->run = (uint64_t)random + 1;
	return write_to(record, FOLDER_RUNTIME, error);
}

int record_save(const struct record *record, struct error *error)
{
	if (write_to(record, FOLDER_RUNTIME, error) < 0)
		return error_result(error);
	if (has_changes(record))
		return write_to(record, FOLDER_STATE, error);
	remove_from(record, FOLDER_STATE);
	return 0;
}

json_object *record_live(const struct record *record)
{
	return settings_merge(record->configured, record->changed);
}

int record_options(const struct option_table *table, const char *name, void *options,
		   struct error *error)
{
	struct record record;
	int status = record_load(&record, table, name, error);
	JSON_OWNED json_object *live = record_live(&record);

	record_free(&record);
	table->init(options);
	return status < 0 ? status : settings_to_options(table, name, live, options, error);
}

int record_read_again(const struct record *record, json_object **configured, struct error *error)
{
	struct text_list words = { 0 };
	union any_options options;
	int status = settings_to_arguments(record->name, record->arguments, &words, error);

	if (status == 0) {
		status =
			options_read(record->table, &options, (int)words.count, words.items, error);
		if (status == 0)
			*configured = settings_from_options(record->table, &options);
		options_free(record->table, &options);
	}
	text_list_free(&words);
	return status;
}

/* Sets `changed` to where `live` differs from what is configured. */
static void keep_differences(struct record *record, json_object *live)
{
	JSON_OWNED json_object *is = settings_complete(record->table, live);
	JSON_OWNED json_object *was = settings_complete(record->table, record->configured);

	json_object_put(record->changed);
	record->changed = json_object_new_object();
	for (const struct option_row *row = record->table->rows; row->key; row++)
		if (!settings_agree(row->key, is, was))
			json_object_object_add(record->changed, row->key,
					       json_object_get(json_child(is, row->key)));
}

static int apply_change(struct record *record, json_object *settings, const struct text_list *added,
			const struct text_list *removed, struct error *error)
{
	JSON_OWNED json_object *before = record_live(record);

	if ((added || removed) && settings_edit_donors(before, added, removed, error) < 0)
		return error_result(error);

	JSON_OWNED json_object *after = settings_merge(before, settings);

	keep_differences(record, after);
	return record_save(record, error);
}

void record_change(const struct option_table *table, const char *name, json_object *settings,
		   const struct text_list *added, const struct text_list *removed)
{
	struct record record = { 0 };
	struct error error;
	int lock = store_lock(table->subject, "records-lock", &error);
	int status = lock < 0 ? lock : record_load(&record, table, name, &error);

	if (status == 0 && record.run)
		status = apply_change(&record, settings, added, removed, &error);
	if (status < 0)
		complain("warning: the change is made, but will not outlast a reboot: %s",
			 error.text);
	if (lock >= 0)
		close(lock);
	record_free(&record);
}

void record_end(const struct option_table *table, const char *name)
{
	struct record record;
	struct error error;

	if (record_load(&record, table, name, &error) == 0 && has_changes(&record) &&
	    !*json_text(record.configured, "config"))
		remove_from(&record, FOLDER_STATE);
	remove_from(&record, FOLDER_RUNTIME);
	record_free(&record);
}

static void list_differences(const struct record *record, json_object *configured,
			     json_object *list)
{
	JSON_OWNED json_object *live = record_live(record);
	JSON_OWNED json_object *is = settings_complete(record->table, live);
	JSON_OWNED json_object *wanted = settings_complete(record->table, configured);

	for (const struct option_row *row = record->table->rows; row->key; row++) {
		if (strcmp(row->key, "config") == 0 || settings_agree(row->key, is, wanted))
			continue;

		json_object *change = json_append_object(list);

		json_put_text(change, "key", row->key);
		json_put_text(change, "live", json_text(is, row->key));
		json_put_text(change, "configured", json_text(wanted, row->key));
	}
}

void record_describe(const struct option_table *table, json_object *status)
{
	json_object *list = json_put_array(status, "changes");
	JSON_OWNED json_object *configured = NULL;
	struct record record;
	struct error error;

	if (json_is(status, "front", "library"))
		return;
	if (record_load(&record, table, json_text(status, "name"), &error) < 0 ||
	    (record.run && record_read_again(&record, &configured, &error) < 0))
		json_put_text(status, "config_error", error.text);
	if (record.run)
		list_differences(&record, configured ? configured : record.configured, list);
	record_free(&record);
}

void record_guard(bool on)
{
	interrupt_hold(on);
}
