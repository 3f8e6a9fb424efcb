#include "swapclient/daemon/server.h"

#include "common/log.h"
#include "common/text.h"
#include "swapclient/daemon/message.h"
#include "swapclient/daemon/reserve.h"
#include "swapclient/daemon/upgrade.h"
#include "swapclient/front/front.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

/* For reconnections and commands while the host has no memory to give. */
#define HEAP_HEADROOM_BYTES MIB

/* Part of the ledger's format. NONE: the client died before anyone could use the volume. */
enum front_kind { FRONT_NONE, FRONT_UBLK, FRONT_FUSE, FRONT_KINDS };

struct notes {
	_Atomic uint64_t kind;
	uint64_t unused[7];
	char front[FRONT_NOTES_BYTES];
};

_Static_assert(sizeof(struct notes) == CLIENT_NOTES_BYTES, "the notes must fill their place");

static const struct front_ops *const fronts[FRONT_KINDS] = {
	[FRONT_UBLK] = &ublk_front,
	[FRONT_FUSE] = &fuse_front,
};

enum stage {
	STAGE_STARTING,
	STAGE_SERVING,
	STAGE_HANDING_OVER,
	STAGE_SETTING_ASIDE, /* the front end is gone; the ledger and the slabs stay */
	STAGE_RELEASING,
};

struct server {
	const struct server_start *start;
	struct front_host host;
	const struct front_ops *ops;
	struct front *front;
	pthread_mutex_t lock; /* held for each call to the front end, and to leave a stage */
	_Atomic enum stage stage;
	atomic_bool lost;
	atomic_int keeper_pid, standby_pid;
	int bell; /* wakes the main thread */
};

static void enter(struct server *server, enum stage stage)
{
	server->stage = stage;
	eventfd_write(server->bell, 1);
}

static void keep(struct front_host *host, int fd)
{
	struct server *server = container_of(host, struct server, host);

	message_send(server->start->keeper, &(struct message){ .kind = MESSAGE_HOLD }, fd);
}

static void lost(struct front_host *host)
{
	struct server *server = container_of(host, struct server, host);

	server->lost = true;
	eventfd_write(server->bell, 1);
}

/* On success the caller holds the lock. */
static int take_turn(struct server *server, struct error *error)
{
	pthread_mutex_lock(&server->lock);
	if (server->stage == STAGE_SERVING)
		return 0;
	pthread_mutex_unlock(&server->lock);
	return fail(error, EAGAIN, "%s is %s. Try again in a moment", server->start->name,
		    server->stage == STAGE_HANDING_OVER ? "restarting" : "stopping");
}

static int end_turn(struct server *server, int result)
{
	pthread_mutex_unlock(&server->lock);
	return result;
}

static void describe(void *context, json_object *status)
{
	struct server *server = context;
	json_object *paths = json_put_array(status, "paths");

	json_put_text(status, "front", server->ops->name);
	json_put_u64(status, "keeper_pid", (uint64_t)server->keeper_pid);
	json_put_u64(status, "standby_pid", (uint64_t)server->standby_pid);
	server->ops->list_paths(server->front, paths);
}

static int can_grow(void *context, uint64_t size_bytes, json_object *request, struct error *error)
{
	struct server *server = context;

	if (!server->ops->can_grow)
		return 0;
	if (take_turn(server, error) < 0)
		return error_result(error);
	return end_turn(server, server->ops->can_grow(server->front, size_bytes,
						      json_bool(request, "swap"), error));
}

static int grow(void *context, uint64_t size_bytes, json_object *request, struct error *error)
{
	struct server *server = context;

	if (take_turn(server, error) < 0)
		return error_result(error);

	int result =
		server->ops->grow(server->front, size_bytes, json_bool(request, "swap"), error);

	keep(&server->host, -1);
	return end_turn(server, result);
}

static int check_unwritten(struct server *server, struct error *error)
{
	uint64_t bytes = client_used_bytes(server->host.client);

	if (bytes == 0)
		return 0;
	return fail(error, ENOTEMPTY,
		    "it holds %s of data, which would be lost. Copy it elsewhere, or drop it with "
		    "\"ramspan detach %s --force\"",
		    text_size(bytes).text, server->start->name);
}

/* The last look at the data comes after the front end is gone, when none can be added. */
static int withdraw(struct server *server, bool force, struct error *error)
{
	if (server->ops->withdraw(server->front, error) < 0)
		return error_result(error);

	int result = force ? 0 : check_unwritten(server, error);

	enter(server, result < 0 ? STAGE_SETTING_ASIDE : STAGE_RELEASING);
	return result;
}

static int detach(struct server *server, bool force, struct error *error)
{
	if ((!force && check_unwritten(server, error) < 0) || withdraw(server, force, error) < 0)
		return fail(error, error->code, "cannot detach %s: %s", server->start->name,
			    error->text);
	return 0;
}

static int ask_keeper_to_upgrade(struct server *server, struct error *error)
{
	struct message answer = { .kind = MESSAGE_RESTART };
	int ends[2];

	if (message_pair(ends, error) < 0)
		return error_result(error);
	message_send(server->start->keeper, &answer, ends[1]);
	close(ends[1]);

	int result = message_receive(ends[0], &answer, NULL, true);

	close(ends[0]);
	if (result <= 0)
		return fail(error, ESRCH,
			    "its keeper is gone, so nothing would take over. Stop using it, end "
			    "process %d and attach it again",
			    getpid());
	*error = answer.error;
	return answer.kind == MESSAGE_DONE ? 0 : error_result(error);
}

static int restart(struct server *server, struct error *error)
{
	if ((server->ops->can_hand_over && server->ops->can_hand_over(server->front, error) < 0) ||
	    upgrade_check(server->start->ledger_path, error) < 0 ||
	    ask_keeper_to_upgrade(server, error) < 0)
		return fail(error, error->code, "cannot restart %s, which goes on as it is: %s",
			    server->start->name, error->text);
	enter(server, STAGE_HANDING_OVER);
	return 0;
}

static int command(void *context, const char *word, json_object *request, json_object *result,
		   struct error *error)
{
	struct server *server = context;
	bool detaching = strcmp(word, "detach") == 0;

	(void)result;
	if (!detaching && strcmp(word, "restart") != 0)
		return fail_usage(error, EINVAL,
				  "the client of %s has no command \"%.40s\". If ramspan is newer, "
				  "run \"ramspan restart %s\"",
				  server->start->name, word, server->start->name);
	if (take_turn(server, error) < 0)
		return error_result(error);
	return end_turn(server, detaching ? detach(server, json_bool(request, "force"), error) :
					    restart(server, error));
}

static const struct client_front hooks = { describe, can_grow, grow, command };

/* Returns 1, or 0 if the ledger was never finished and is now gone. */
static int resume(struct server *server, struct error *error)
{
	struct client **client = &server->host.client;
	int result = client_resume(client, server->start->ledger_path, error);

	if (result < 0 && result != -ENODATA)
		return result;
	if (result == 0 && ((struct notes *)client_notes(*client))->kind != FRONT_NONE)
		return 1;
	client_close(*client, true);
	*client = NULL;
	return 0;
}

static int create(struct server *server, struct error *error)
{
	const struct volume_options *options = server->start->options;

	if (!options)
		return fail(error, ECANCELED, "the client of %s died before the volume was ready",
			    server->start->name);

	enum front_kind kind = options->file[0] ? FRONT_FUSE : FRONT_UBLK;

	if (volume_options_check(options, error) < 0 || fronts[kind]->check(options, error) < 0 ||
	    (options->swap && reserve_check(error) < 0) ||
	    client_create(&server->host.client, options, server->start->ledger_path, error) < 0)
		return error_result(error);

	struct notes *notes = client_notes(server->host.client);

	fronts[kind]->note(notes->front, options);
	notes->kind = kind;
	return 0;
}

static int offer(struct server *server, struct error *error)
{
	struct notes *notes = client_notes(server->host.client);

	if (notes->kind >= FRONT_KINDS)
		return fail(error, EPROTO, "%s is of a newer ramspan. Install that version again",
			    server->start->ledger_path);
	server->ops = fronts[notes->kind];
	server->host.notes = notes->front;
	if (workers_start(&server->host.workers, server->host.client, error) < 0 ||
	    server->ops->start(&server->front, &server->host, error) < 0)
		return error_result(error);
	server->stage = STAGE_SERVING;
	return client_serve(server->host.client, &hooks, server, error);
}

static void close_all(struct server *server, bool release)
{
	client_stop_serving(server->host.client);
	workers_stop(&server->host.workers);
	if (server->front)
		server->ops->destroy(server->front);
	client_close(server->host.client, release);
}

static int open_all(struct server *server, struct error *error)
{
	int result = access(server->start->ledger_path, F_OK) == 0 ? resume(server, error) : 0;
	struct error ignored;

	server->host.resumed = result > 0;
	if (result < 0 || (result == 0 && create(server, error) < 0))
		return error_result(error);
	if (offer(server, error) == 0)
		return 0;
	/* An old volume stays as a crash would leave it: its device may be someone's swap. */
	if (!server->host.resumed) {
		if (server->front)
			server->ops->withdraw(server->front, &ignored);
		close_all(server, true);
	}
	return error_result(error);
}

/* Not on a resume, which has no time to spare for a status. */
static void tell_cost(struct server *server, struct error *message)
{
	JSON_OWNED json_object *status = json_object_new_object();
	struct error error;

	if (client_command(server->host.client, "status", NULL, status, &error) == 0)
		error_set(message, 0, false, "%s, taking %s of donors' RAM%s", message->text,
			  text_size(json_u64(status, "held_bytes")).text,
			  json_bool(status, "thin") ? " so far" : "");
}

static void announce(struct server *server)
{
	struct needs needs = { reserve_heap_size(), server->host.workers.count + 1 };
	struct message message = { .kind = MESSAGE_SERVING, .needs = needs };
	json_object *paths = json_object_new_array();
	struct client_shape shape;

	client_shape(server->host.client, &shape);
	server->ops->list_paths(server->front, paths);
	snprintf(message.error.text, sizeof(message.error.text), "%s %s: %s at %s",
		 server->host.resumed ? "resumed" : "attached", shape.name,
		 text_size(shape.size_bytes).text,
		 json_object_get_string(json_object_array_get_idx(paths, 0)));
	json_object_put(paths);
	if (!server->host.resumed)
		tell_cost(server, &message.error);
	reserve_heap(HEAP_HEADROOM_BYTES);
	message_send(server->start->keeper, &message, -1);
}

static void stop_unless_in_use(struct server *server, const char *cause)
{
	struct error error;

	if (take_turn(server, &error) < 0)
		return;
	if (withdraw(server, false, &error) < 0 && server->stage == STAGE_SERVING)
		log_warning("not stopping for %s: %s", cause, error.text);
	else
		log_info("stopping for %s", cause);
	end_turn(server, 0);
}

static void hear_keeper(struct server *server, struct pollfd *keeper)
{
	struct message message;
	int result = message_receive(keeper->fd, &message, NULL, false);

	if (result > 0 && message.kind == MESSAGE_STANDBY)
		server->standby_pid = (int)message.pid;
	if (result == 0) {
		log_warning("the keeper is gone: if this client dies, only \"ramspan attach %s\" "
			    "revives it",
			    server->start->name);
		server->keeper_pid = server->standby_pid = 0;
		keeper->fd = -1;
	}
}

static void serve(struct server *server, int signals)
{
	struct pollfd watched[] = {
		{ .fd = signals, .events = POLLIN },
		{ .fd = server->bell, .events = POLLIN },
		{ .fd = server->start->keeper, .events = POLLIN },
	};
	struct signalfd_siginfo signal;
	eventfd_t rings;

	while (server->stage == STAGE_SERVING) {
		poll(watched, ARRAY_SIZE(watched), -1);
		eventfd_read(server->bell, &rings);
		if (watched[2].revents)
			hear_keeper(server, &watched[2]);
		if (read(signals, &signal, sizeof(signal)) > 0)
			stop_unless_in_use(server, "a signal");
		if (atomic_exchange(&server->lost, false))
			stop_unless_in_use(server, "its file's unmounting");
	}
}

/* Its queues stay open, as in a crash: the kernel then gives their requests to the successor. */
_Noreturn static void hand_over(struct server *server)
{
	client_stop_serving(server->host.client);
	if (server->ops->hand_over)
		server->ops->hand_over(server->front);
	_exit(SERVER_HANDED_OVER);
}

void server_signals(sigset_t *signals)
{
	sigemptyset(signals);
	sigaddset(signals, SIGTERM);
	sigaddset(signals, SIGINT);
	sigaddset(signals, SIGHUP);
	sigaddset(signals, SIGQUIT);
}

static int open_events(struct server *server, struct error *error)
{
	sigset_t set;

	server_signals(&set);
	server->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

	int signals = server->bell < 0 ? -1 : signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);

	return signals < 0 ? fail(error, errno, "cannot start a client: %s", strerror(errno)) :
			     signals;
}

void server_run(const struct server_start *start)
{
	struct message failure = { .kind = MESSAGE_FAILED };
	struct server server = {
		.start = start,
		.host = { .kept_fd = start->kept, .keep = keep, .lost = lost },
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.keeper_pid = start->keeper_pid,
	};
	int signals = open_events(&server, &failure.error);

	if (signals < 0 || open_all(&server, &failure.error) < 0) {
		message_send(start->keeper, &failure, -1);
		_exit(1);
	}
	announce(&server);
	serve(&server, signals);
	if (server.stage == STAGE_HANDING_OVER)
		hand_over(&server);
	close_all(&server, server.stage == STAGE_RELEASING);
	if (server.stage == STAGE_RELEASING)
		log_info("detached");
	else
		log_info("its data stays on the donors: \"ramspan attach %s\" resumes it, and "
			 "\"ramspan detach %s --force\" drops it",
			 start->name, start->name);
	exit(0);
}
