/* The admin socket's commands, and which of them may overlap. */
#include "common/cancel.h"
#include "swapclient/runtime/client_state.h"

#include <errno.h>
#include <string.h>

static int command_scrub(struct client *client, json_object *request, json_object *result,
			 struct error *error)
{
	(void)request;
	(void)error;
	mover_scrub(&client->mover);
	json_put_u64(result, "scrubs", client->mover.scrubs + 1);
	return 0;
}

/* Commands drop the lock while they wait, and others run meanwhile. */
static const struct {
	const char *name;
	client_handler *run;
	bool serial; /* two of its kind must not overlap */
} changes[] = {
	{ "add", command_add, false },	       { "remove", command_remove, false },
	{ "abandon", command_abandon, false }, { "grow", command_grow, true },
	{ "set", command_set, false },	       { "rekey", command_rekey, true },
	{ "scrub", command_scrub, false },
};

static int run_change(struct client *client, unsigned index, json_object *request,
		      json_object *result, struct error *error)
{
	const uint32_t bit = changes[index].serial ? 1U << index : 0;

	while (client->serial_commands & bit) {
		client_await(client, NEVER);
		if (cancel_test(error) < 0)
			return error_result(error);
	}
	client->serial_commands |= bit;

	int status = changes[index].run(client, request, result, error);

	client->serial_commands &= ~bit;
	client->surveyed_ns = 0;
	return status;
}

static int run_status(struct client *client, json_object *request, json_object *result,
		      struct error *error)
{
	client_lock(client);

	int status = command_status(client, request, result, error);

	client_unlock(client);
	if (client->front.describe)
		client->front.describe(client->front_context, result);
	return status;
}

int client_command(struct client *client, const char *command, json_object *request,
		   json_object *result, struct error *error)
{
	if (strcmp(command, "status") == 0)
		return run_status(client, request, result, error);
	for (unsigned i = 0; i < ARRAY_SIZE(changes); i++) {
		if (strcmp(command, changes[i].name) != 0)
			continue;
		client_lock(client);

		int status = run_change(client, i, request, result, error);

		client_unlock(client);
		return status;
	}
	if (client->front.command)
		return client->front.command(client->front_context, command, request, result,
					     error);
	return fail(error, ENOTSUP, "volume %s does not take the command \"%s\"",
		    client->ledger.header->name, command);
}

static int handle(void *client, const char *command, json_object *request, json_object *result,
		  struct error *error)
{
	return client_command(client, command, request, result, error);
}

int client_serve(struct client *client, const struct client_front *front, void *context,
		 struct error *error)
{
	client->front = *front;
	client->front_context = context;
	return admin_server_start(&client->server, SUBJECT_VOLUME, client->ledger.header->name,
				  handle, client, error);
}

void client_stop_serving(struct client *client)
{
	if (client->server)
		admin_server_stop(client->server);
	client->server = NULL;
}
