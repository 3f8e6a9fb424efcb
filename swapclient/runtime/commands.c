/* The admin socket's commands, and the locks that each runs under. */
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

static const struct {
	const char *name;
	client_handler *run;
} changes[] = {
	{ "add", command_add },	    { "remove", command_remove }, { "abandon", command_abandon },
	{ "grow", command_grow },   { "set", command_set },	  { "rekey", command_rekey },
	{ "scrub", command_scrub },
};

static int run_locked(struct client *client, client_handler *run, json_object *request,
		      json_object *result, struct error *error)
{
	client_lock(client);

	int status = run(client, request, result, error);

	if (run != command_status)
		client->surveyed_ns = 0;
	client_unlock(client);
	return status;
}

static int run_change(struct client *client, const char *command, json_object *request,
		      json_object *result, struct error *error)
{
	for (size_t i = 0; i < ARRAY_SIZE(changes); i++)
		if (strcmp(command, changes[i].name) == 0)
			return run_locked(client, changes[i].run, request, result, error);
	if (client->front.command)
		return client->front.command(client->front_context, command, request, result,
					     error);
	return fail(error, ENOTSUP, "volume %s does not take the command \"%s\"",
		    client->ledger.header->name, command);
}

int client_command(struct client *client, const char *command, json_object *request,
		   json_object *result, struct error *error)
{
	if (strcmp(command, "status") == 0) {
		int status = run_locked(client, command_status, request, result, error);

		if (client->front.describe)
			client->front.describe(client->front_context, result);
		return status;
	}
	pthread_mutex_lock(&client->command_lock);

	int status = run_change(client, command, request, result, error);

	pthread_mutex_unlock(&client->command_lock);
	return status;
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
