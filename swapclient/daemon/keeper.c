#include "swapclient/daemon/keeper.h"

#include "common/admin_socket.h"
#include "common/clock.h"
#include "common/daemon.h"
#include "common/json.h"
#include "common/log.h"
#include "swapclient/daemon/message.h"
#include "swapclient/daemon/reserve.h"
#include "swapclient/daemon/scribe.h"
#include "swapclient/daemon/server.h"
#include "swapclient/runtime/arena.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#define LOCK_PATIENCE_NS (3 * SECOND)
#define RETRY_MIN_NS (50 * MILLISECOND)
#define RETRY_MAX_NS (5 * SECOND)

enum { RUNNING = -1 };

struct child {
	pid_t pid; /* 0: there is none */
	int socket;
};

struct keeper {
	const char *name;
	char ledger_path[PATH_MAX];
	int lock, arena, signals;
	int kept;   /* the front end's descriptor, or -1 */
	int answer; /* where a restart waits for a standby, or -1 */
	struct held_file held_ledger, held_arena;
	struct child client, standby;
	struct needs needs;
	struct message serving; /* the client's, until a standby is ready too */
	struct error failure;	/* the client's, if its code is set */
	bool ready;		/* the volume has been announced, so it must not be given up */
	bool client_serves;
	uint64_t retry_ns, retry_due_ns; /* for a child that died before its time */
	int status;
};

static const struct child no_child = { .socket = -1 };

static void close_fd(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

static void hold_files(struct keeper *keeper)
{
	int ledger = open(keeper->ledger_path, O_RDONLY | O_CLOEXEC);

	reserve_hold(&keeper->held_ledger, ledger);
	reserve_hold(&keeper->held_arena, keeper->arena);
	close_fd(&ledger);
}

static void stand_by(const struct keeper *keeper, int socket)
{
	struct message message = { .kind = MESSAGE_WARM };
	sigset_t signals;

	prctl(PR_SET_NAME, "ramspan-standby");
	reserve_heap(excess_u64(keeper->needs.heap_bytes, reserve_heap_size()));
	reserve_for_revival((unsigned)keeper->needs.threads,
			    keeper->held_ledger.bytes + keeper->held_arena.bytes);
	message_send(socket, &message, -1);
	if (message_receive(socket, &message, NULL, true) <= 0 || message.kind != MESSAGE_GO)
		_exit(0);
	reserve_spend();
	/* A signal to the whole group, which the last client refused, is not for this one. */
	server_signals(&signals);
	while (sigtimedwait(&signals, NULL, &(struct timespec){ 0 }) > 0)
		continue;
}

_Noreturn static void run_child(struct keeper *keeper, int socket, bool standby,
				const struct volume_options *options)
{
	struct server_start start = { keeper->name, keeper->ledger_path, options, getppid(),
				      socket,	    keeper->kept };
	const char *starter = getenv(DAEMON_READY_VARIABLE);

	/* It must see the pipe close if the keeper dies. */
	if (starter)
		close((int)strtol(starter, NULL, 10));
	close_fd(&keeper->signals);
	close_fd(&keeper->answer);
	close_fd(&keeper->client.socket);
	close_fd(&keeper->standby.socket);
	reserve_lock();
	if (standby)
		stand_by(keeper, socket);
	prctl(PR_SET_NAME, "ramspan-client");
	arena_use(keeper->arena);
	server_run(&start);
}

static int start_child(struct keeper *keeper, struct child *child,
		       const struct volume_options *options, struct error *error)
{
	int ends[2];

	if (message_pair(ends, error) < 0)
		return error_result(error);
	child->socket = ends[0];
	child->pid = fork();
	if (child->pid == 0)
		run_child(keeper, ends[1], child == &keeper->standby, options);

	int code = errno;

	close(ends[1]);
	if (child->pid > 0)
		return 0;
	close(ends[0]);
	*child = no_child;
	return fail(error, code, "cannot start a process: %s", strerror(code));
}

static void answer_restart(struct keeper *keeper, const struct error *failure)
{
	struct message answer = { .kind = failure ? MESSAGE_FAILED : MESSAGE_DONE };

	if (failure)
		answer.error = *failure;
	if (keeper->answer >= 0)
		message_send(keeper->answer, &answer, -1);
	close_fd(&keeper->answer);
}

/* With or without a standby, whoever waits for one now hears how it went. */
static void standby_settled(struct keeper *keeper, const struct error *failure)
{
	struct message news = { .kind = MESSAGE_STANDBY, .pid = (uint64_t)keeper->standby.pid };

	message_send(keeper->client.socket, &news, -1);
	answer_restart(keeper, failure);
	if (failure)
		log_warning("no standby is ready: %s", failure->text);
	else
		keeper->retry_ns = 0;
	if (!keeper->ready)
		daemon_ready(keeper->serving.error.text);
	keeper->ready = true;
}

static void retry_later(struct keeper *keeper)
{
	keeper->retry_due_ns = clock_ns() + keeper->retry_ns;
	keeper->retry_ns = clamp_u64(2 * keeper->retry_ns, RETRY_MIN_NS, RETRY_MAX_NS);
}

/* A standby is forked only while a client serves: until then, memory may not be had. */
static bool lacks_child(const struct keeper *keeper)
{
	return !keeper->client.pid || (keeper->client_serves && !keeper->standby.pid);
}

static void start_lacking_child(struct keeper *keeper)
{
	bool standby = keeper->client.pid != 0;
	struct error error;

	if (start_child(keeper, standby ? &keeper->standby : &keeper->client, NULL, &error) == 0)
		return;
	if (standby)
		standby_settled(keeper, &error);
	else
		log_warning("%s", error.text);
	retry_later(keeper);
}

static void dismiss_standby(struct keeper *keeper)
{
	if (keeper->standby.pid) {
		kill(keeper->standby.pid, SIGKILL);
		waitpid(keeper->standby.pid, NULL, 0);
	}
	close_fd(&keeper->standby.socket);
	keeper->standby = no_child;
}

static void upgrade(struct keeper *keeper, int answer)
{
	struct estate estate = { keeper->lock,		keeper->arena, keeper->kept,
				 keeper->client.socket, answer,	       keeper->client.pid,
				 keeper->needs };
	struct error error;

	close_fd(&keeper->answer);
	keeper->answer = answer;
	dismiss_standby(keeper);
	upgrade_execute(keeper->name, &estate, &error);
	answer_restart(keeper, &error);
}

static void hear(struct keeper *keeper, const struct message *message, int fd)
{
	switch (message->kind) {
	case MESSAGE_SERVING:
		hold_files(keeper);
		keeper->serving = *message;
		keeper->needs = message->needs;
		keeper->client_serves = true;
		keeper->retry_due_ns = 0;
		if (keeper->ready)
			log_info("%s", message->error.text);
		break;
	case MESSAGE_HOLD:
		hold_files(keeper);
		if (fd >= 0) {
			close_fd(&keeper->kept);
			keeper->kept = fd;
		}
		break;
	case MESSAGE_FAILED:
		keeper->failure = message->error;
		break;
	case MESSAGE_RESTART:
		upgrade(keeper, fd);
		break;
	default: /* WARM, from a standby that had to take over before it was heard */
		close_fd(&fd);
	}
}

static void hear_client(struct keeper *keeper)
{
	struct message message;
	int fd, result = -EAGAIN;

	while (keeper->client.socket >= 0 &&
	       (result = message_receive(keeper->client.socket, &message, &fd, false)) > 0)
		hear(keeper, &message, fd);
	if (result == 0)
		close_fd(&keeper->client.socket);
}

static void hear_standby(struct keeper *keeper)
{
	struct message message;
	int result = message_receive(keeper->standby.socket, &message, NULL, false);

	if (result > 0)
		standby_settled(keeper, NULL);
	else if (result == 0)
		close_fd(&keeper->standby.socket);
}

static void standby_ended(struct keeper *keeper)
{
	struct error error;

	close_fd(&keeper->standby.socket);
	keeper->standby = no_child;
	error_set(&error, ECHILD, false, "the standby died");
	standby_settled(keeper, &error);
	retry_later(keeper);
}

static void revive(struct keeper *keeper, int status)
{
	message_send(keeper->standby.socket, &(struct message){ .kind = MESSAGE_GO }, -1);
	keeper->client = keeper->standby;
	keeper->standby = no_child;
	close_fd(&keeper->answer);
	retry_later(keeper);
	hold_files(keeper);
	if (keeper->failure.code)
		log_warning("%s. Trying again", keeper->failure.text);
	else if (WIFSIGNALED(status))
		log_warning("the client died of signal %d; reviving it", WTERMSIG(status));
	else if (WEXITSTATUS(status) != SERVER_HANDED_OVER)
		log_warning("the client exited with %d; reviving it", WEXITSTATUS(status));
	keeper->failure.code = 0;
}

static void client_ended(struct keeper *keeper, int status)
{
	hear_client(keeper);
	close_fd(&keeper->client.socket);
	keeper->client = no_child;
	keeper->client_serves = false;

	bool revivable = access(keeper->ledger_path, F_OK) == 0;

	if (status == 0) {
		keeper->status = 0;
	} else if (revivable && (keeper->ready || (!keeper->failure.code && !keeper->retry_ns))) {
		revive(keeper, status);
	} else {
		if (!keeper->failure.code)
			error_set(&keeper->failure, ECHILD, false, "the client of %s died (%s)",
				  keeper->name,
				  WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it failed");
		keeper->status = daemon_failed(&keeper->failure);
	}
}

static void reap(struct keeper *keeper)
{
	int status;
	pid_t pid;

	while (keeper->status == RUNNING && (pid = waitpid(-1, &status, WNOHANG)) > 0) {
		if (pid == keeper->client.pid)
			client_ended(keeper, status);
		else if (pid == keeper->standby.pid)
			standby_ended(keeper);
	}
}

/* Only a client can tell whether it is safe to stop. While none can start, there is nothing to
 * lose. */
static void hear_signals(struct keeper *keeper)
{
	struct signalfd_siginfo signal;

	while (read(keeper->signals, &signal, sizeof(signal)) > 0) {
		if (signal.ssi_signo == SIGCHLD)
			continue;
		if (keeper->client.pid)
			kill(keeper->client.pid, (int)signal.ssi_signo);
		else if (keeper->retry_ns == RETRY_MAX_NS)
			keeper->status = 1;
	}
}

static void step(struct keeper *keeper)
{
	struct pollfd watched[] = {
		{ .fd = keeper->signals, .events = POLLIN },
		{ .fd = keeper->client.socket, .events = POLLIN },
		{ .fd = keeper->standby.socket, .events = POLLIN },
	};
	uint64_t wait_ms = divide_up(excess_u64(keeper->retry_due_ns, clock_ns()), MILLISECOND);

	if (lacks_child(keeper) && wait_ms == 0) {
		start_lacking_child(keeper);
		return;
	}
	poll(watched, ARRAY_SIZE(watched), lacks_child(keeper) ? (int)wait_ms : -1);
	hear_client(keeper);
	if (watched[2].revents)
		hear_standby(keeper);
	hear_signals(keeper);
	reap(keeper);
}

static int run(struct keeper *keeper)
{
	while (keeper->status == RUNNING)
		step(keeper);
	dismiss_standby(keeper);
	return keeper->status;
}

static int set_up(struct keeper *keeper, const char *name, bool may_be_swap, struct error *error)
{
	sigset_t signals;

	*keeper = (struct keeper){ .name = name, .kept = -1, .answer = -1, .status = RUNNING };
	keeper->client = keeper->standby = no_child;
	server_signals(&signals);
	sigaddset(&signals, SIGCHLD);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	signal(SIGCHLD, SIG_DFL);
	/* A stopped client would stop the host's swap, and with it the shell that could resume it.
	 */
	signal(SIGTSTP, SIG_IGN);
	signal(SIGTTOU, SIG_IGN);
	daemon_harden();
	log_open(may_be_swap ? scribe_start(STDERR_FILENO) : STDERR_FILENO, name);
	upgrade_init();
	reserve_prepare();
	reserve_lock();
	keeper->signals = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
	if (keeper->signals < 0)
		return fail(error, errno, "cannot wait for signals: %s", strerror(errno));
	return path_runtime(keeper->ledger_path, SUBJECT_VOLUME, name, "ledger", error);
}

static bool client_answers(const char *name)
{
	json_object *request = json_object_new_object(), *result = NULL;
	struct error error;

	json_put_text(request, "command", "status");

	bool answers = admin_call(SUBJECT_VOLUME, name, request, SECOND, &result, &error) == 0;

	json_object_put(result);
	return answers;
}

/* Processes that were killed a moment ago hold the name until the kernel has ended them. */
static int lock_name(const char *name, struct error *error)
{
	uint64_t deadline_ns = clock_ns() + LOCK_PATIENCE_NS;

	for (;;) {
		int fd = path_lock_name(SUBJECT_VOLUME, name, error);

		if (fd != -EBUSY || clock_ns() > deadline_ns || client_answers(name))
			return fd;
		usleep(20000);
	}
}

int keeper_start(const struct volume_options *options)
{
	struct keeper keeper;
	struct error error;

	if (set_up(&keeper, options->name, !options->file[0], &error) < 0)
		return daemon_failed(&error);
	keeper.lock = lock_name(options->name, &error);
	if (keeper.lock < 0)
		return daemon_failed(&error);
	keeper.arena = memfd_create("ramspan-arena", MFD_CLOEXEC);
	if (keeper.arena < 0)
		error_set(&error, errno, false, "cannot make the arena: %s", strerror(errno));
	if (keeper.arena < 0 || start_child(&keeper, &keeper.client, options, &error) < 0)
		return daemon_failed(&error);
	return run(&keeper);
}

int keeper_go_on(const char *name, const struct estate *estate)
{
	struct keeper keeper;
	struct error error;

	if (set_up(&keeper, name, estate->kept < 0, &error) < 0)
		return daemon_failed(&error);
	keeper.lock = estate->lock;
	keeper.arena = estate->arena;
	keeper.kept = estate->kept;
	keeper.answer = estate->answer;
	keeper.client = (struct child){ estate->client_pid, estate->client };
	keeper.needs = estate->needs;
	keeper.ready = keeper.client_serves = true;
	hold_files(&keeper);
	log_info("restarting as version " RAMSPAN_SOFTWARE);
	return run(&keeper);
}
