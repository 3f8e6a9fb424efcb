#include "common/admin_socket.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "common/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum { SERVER_THREADS = 4, BACKLOG = 128, RETRY_MS = 20 };

#define REQUEST_MAX_BYTES (256 * KIB)
#define ANSWER_MAX_BYTES (64 * MIB)
#define CALLER_PATIENCE_NS (5 * SECOND)

/* A socket's path holds 107 bytes, so a longer one is reached through its open folder. */
struct place {
	int folder_fd;
	char file[NAME_BYTES + 8];
	struct sockaddr_un address;
};

struct admin_server {
	struct place place;
	int listen_fd, stop_fd;
	admin_handler *handler;
	void *context;
	pthread_t threads[SERVER_THREADS];
	unsigned thread_count;
};

/* `path` is the socket's, and is cut down to its folder's. */
static int place_open(struct place *place, char *path)
{
	char *slash = strrchr(path, '/'), *short_path = place->address.sun_path;
	bool fits = strlen(path) < sizeof(place->address.sun_path);

	place->address.sun_family = AF_UNIX;
	text_copy(short_path, sizeof(place->address.sun_path), path);
	text_copy(place->file, sizeof(place->file), slash + 1);
	*slash = '\0';
	place->folder_fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (place->folder_fd < 0)
		return -errno;
	if (!fits)
		snprintf(short_path, sizeof(place->address.sun_path), "/proc/self/fd/%d/%s",
			 place->folder_fd, place->file);
	return 0;
}

/* After a call on `fd` failed with errno: 0 once it is worth trying again. */
static int await(int fd, short events, uint64_t deadline_ns)
{
	struct pollfd wanted = { .fd = fd, .events = events };
	uint64_t left_ns = excess_u64(deadline_ns, clock_ns());

	if (errno != EAGAIN && errno != EINTR)
		return -errno;
	if (left_ns == 0)
		return -ETIMEDOUT;
	poll(&wanted, 1, (int)min_u64(divide_up(left_ns, MILLISECOND), INT_MAX));
	return 0;
}

static int send_text(int fd, const char *text, uint64_t deadline_ns)
{
	size_t left = strlen(text);
	int status = 0;

	while (left > 0 && status == 0) {
		ssize_t sent = send(fd, text, left, MSG_NOSIGNAL);

		if (sent < 0) {
			status = await(fd, POLLOUT, deadline_ns);
			continue;
		}
		text += sent;
		left -= (size_t)sent;
	}
	return status;
}

static int send_object(int fd, json_object *object, uint64_t deadline_ns)
{
	int status = send_text(fd, json_line(object), deadline_ns);

	return status < 0 ? status : send_text(fd, "\n", deadline_ns);
}

/* Reads through the line's end, since closing with bytes unread would reset the other side. */
static int parse_line(int fd, json_tokener *parser, size_t room, uint64_t deadline_ns,
		      json_object **object)
{
	char bytes[4096];

	for (;;) {
		ssize_t got = recv(fd, bytes, sizeof(bytes), 0);

		if (got < 0) {
			int status = await(fd, POLLIN, deadline_ns);

			if (status < 0)
				return status;
			continue;
		}
		if (got == 0)
			return *object ? 0 : -ECONNRESET;
		if ((size_t)got > room)
			return -EMSGSIZE;
		room -= (size_t)got;
		if (!*object)
			*object = json_tokener_parse_ex(parser, bytes, (int)got);
		if (memchr(bytes, '\n', (size_t)got))
			return 0;
		if (!*object && json_tokener_get_error(parser) != json_tokener_continue)
			return -EPROTO;
	}
}

/* The caller frees `object` in any case. */
static int receive_object(int fd, size_t max_bytes, uint64_t deadline_ns, json_object **object)
{
	json_tokener *parser = json_tokener_new();

	if (!parser)
		return -ENOMEM;

	int status = parse_line(fd, parser, max_bytes, deadline_ns, object);

	json_tokener_free(parser);
	return status == 0 && !json_object_is_type(*object, json_type_object) ? -EPROTO : status;
}

static int carry_out(struct admin_server *server, int fd, json_object *result, struct error *error)
{
	struct ucred caller;
	socklen_t bytes = sizeof(caller);
	json_object *request = NULL;

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &caller, &bytes) < 0 ||
	    (caller.uid != 0 && caller.uid != geteuid()))
		return fail(error, EACCES, "this daemon belongs to another user");

	int status =
		receive_object(fd, REQUEST_MAX_BYTES, clock_ns() + CALLER_PATIENCE_NS, &request);

	if (status < 0)
		status = fail_usage(error, -status, "a request must be one line of JSON: %s",
				    strerror(-status));
	else
		status = server->handler(server->context, json_text(request, "command"), request,
					 result, error);
	json_object_put(request);
	return status;
}

static void answer(struct admin_server *server, int fd)
{
	json_object *reply = json_object_new_object();
	json_object *result = json_put_object(reply, "result");
	struct error error = { 0 };

	if (result) {
		bool ok = carry_out(server, fd, result, &error) >= 0;

		json_put_bool(reply, "ok", ok);
		if (!ok) {
			json_object_object_del(reply, "result");
			json_put_u64(reply, "code", (uint64_t)error.code);
			json_put_bool(reply, "usage", error.usage);
			json_put_text(reply, "error", error.text);
		}
		send_object(fd, reply, clock_ns() + CALLER_PATIENCE_NS);
	}
	json_object_put(reply);
}

static void *serve(void *argument)
{
	struct admin_server *server = argument;
	struct pollfd wanted[] = { { .fd = server->stop_fd, .events = POLLIN },
				   { .fd = server->listen_fd, .events = POLLIN } };

	while (poll(wanted, ARRAY_SIZE(wanted), -1) < 0 || !wanted[0].revents) {
		int fd = accept4(server->listen_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

		if (fd >= 0) {
			answer(server, fd);
			close(fd);
		} else if (errno != EAGAIN) {
			poll(wanted, 1, RETRY_MS); /* out of descriptors or memory: do not spin */
		}
	}
	return NULL;
}

static int listen_at(struct admin_server *server, char *path)
{
	struct place *place = &server->place;
	int status = place_open(place, path);

	if (status < 0)
		return status;
	unlinkat(place->folder_fd, place->file, 0);
	server->stop_fd = eventfd(0, EFD_CLOEXEC);
	server->listen_fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (server->stop_fd < 0 || server->listen_fd < 0 || fchmod(server->listen_fd, 0600) < 0 ||
	    bind(server->listen_fd, (struct sockaddr *)&place->address, sizeof(place->address)) ||
	    listen(server->listen_fd, BACKLOG) < 0)
		return -errno;
	return 0;
}

int admin_server_start(struct admin_server **server, enum subject subject, const char *name,
		       admin_handler *handler, void *context, struct error *error)
{
	char path[PATH_MAX];

	if (path_runtime(path, subject, name, "sock", error) < 0)
		return error_result(error);

	struct admin_server *made = malloc(sizeof(*made));

	if (!made)
		return fail(error, ENOMEM, "no memory for the admin socket");
	*made = (struct admin_server){
		.listen_fd = -1, .stop_fd = -1, .handler = handler, .context = context
	};

	int status = listen_at(made, path);

	if (status < 0)
		status = fail(error, -status, "cannot make the admin socket in %s: %s", path,
			      strerror(-status));
	while (status == 0 && made->thread_count < SERVER_THREADS) {
		status = thread_start(&made->threads[made->thread_count], "admin", serve, made,
				      error);
		made->thread_count += status == 0;
	}
	if (status < 0) {
		admin_server_stop(made);
		return status;
	}
	*server = made;
	return 0;
}

void admin_server_stop(struct admin_server *server)
{
	if (!server)
		return;
	if (server->place.folder_fd >= 0) {
		unlinkat(server->place.folder_fd, server->place.file, 0);
		close(server->place.folder_fd);
	}
	if (server->stop_fd >= 0) {
		eventfd_write(server->stop_fd, 1);
		for (unsigned i = 0; i < server->thread_count; i++)
			pthread_join(server->threads[i], NULL);
		close(server->stop_fd);
	}
	if (server->listen_fd >= 0)
		close(server->listen_fd);
	free(server);
}

static int connect_to(int fd, char *path, uint64_t deadline_ns)
{
	struct place place = { 0 };
	int status = place_open(&place, path);

	if (status < 0)
		return status;
	/* A full backlog gives EAGAIN, and no event when there is room. */
	while (status == 0 &&
	       connect(fd, (struct sockaddr *)&place.address, sizeof(place.address)) < 0)
		status = await(-1, 0, min_u64(deadline_ns, clock_ns() + RETRY_MS * MILLISECOND));
	close(place.folder_fd);
	return status;
}

static int exchange(char *path, json_object *request, uint64_t deadline_ns, json_object **reply)
{
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return -errno;

	int status = connect_to(fd, path, deadline_ns);

	if (status == 0)
		status = send_object(fd, request, deadline_ns);
	if (status == 0)
		status = receive_object(fd, ANSWER_MAX_BYTES, deadline_ns, reply);
	close(fd);
	return status;
}

static int explain(int code, const char *what, const char *name, struct error *error)
{
	switch (code) {
	case ENOENT:
	case ECONNREFUSED:
		return fail(error, ENOENT, "no %s named %s is running. See \"ramspan status\"",
			    what, name);
	case ETIMEDOUT:
		return fail(error, code, "%s %s does not answer: its process is stopped or stuck",
			    what, name);
	case EPIPE:
	case ECONNRESET:
		return fail(error, ECONNRESET, "%s %s ended before it answered", what, name);
	case EACCES:
		return fail(error, code, "cannot reach %s %s: it is another user's. Run as root",
			    what, name);
	default:
		return fail(error, code, "cannot talk to %s %s: %s", what, name, strerror(code));
	}
}

int admin_call(enum subject subject, const char *name, json_object *request, uint64_t timeout_ns,
	       json_object **result, struct error *error)
{
	uint64_t deadline_ns = timeout_ns == NEVER ? NEVER : clock_ns() + timeout_ns;
	json_object *reply = NULL;
	char path[PATH_MAX];
	int status = path_find(path, FOLDER_RUNTIME, subject, name, "sock", error);

	if (status == 0) {
		status = exchange(path, request, deadline_ns, &reply);
		if (status < 0)
			status = explain(-status, subject_word(subject), name, error);
	}
	if (status == 0 && !json_bool(reply, "ok")) {
		int code = (int)json_u64(reply, "code");

		error_set(error, code == ENOENT ? ENXIO : code, json_bool(reply, "usage"), "%s",
			  json_text(reply, "error"));
		status = error_result(error);
	}
	if (result)
		*result = status == 0 ? json_object_get(json_child(reply, "result")) : NULL;
	json_object_put(reply);
	json_object_put(request);
	return status;
}
