/*
 * A library for LD_PRELOAD that kills a volume's client at a chosen step. A step is a call that
 * changes a ublk device, the ledger or a link, starts a program, or tells the keeper or a command
 * something.
 *
 * The file $KILLPOINT holds a number in eight columns, and then a part of a step's name or nothing.
 * Each step that matches takes one off, and the one that leaves zero is the last. $KILLPOINT.log
 * gets its process and its name, and it goes ahead while every other thread stands still. The kill
 * comes when its thread reaches the next step, or has waited for a while. So a step that needs the
 * queues is always killed in the middle.
 */
#undef _FORTIFY_SOURCE

#include <dlfcn.h>
#include <fcntl.h>
#include <liburing.h>
#include <linux/ublk_cmd.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))
#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

enum { WAIT_NS = 500000000, COUNT_COLUMNS = 8 };

static pthread_mutex_t count_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int last_thread;

/* The keeper forks its clients, and they differ from it by name alone. */
static bool is_client(void)
{
	char name[16] = "";
	int fd = REAL(open)("/proc/self/comm", O_RDONLY | O_CLOEXEC);
	bool client = read(fd, name, sizeof(name) - 1) > 0 && strcmp(name, "ramspan-client\n") == 0;

	close(fd);
	return client;
}

static void stand_still_for_last_step(void)
{
	while (last_thread && last_thread != gettid())
		pause();
}

static bool count_reaches_zero(const char *path, const char *name)
{
	char text[256] = "";

	pthread_mutex_lock(&count_lock);

	int fd = REAL(open)(path, O_RDWR | O_CLOEXEC);
	bool matches =
		pread(fd, text, sizeof(text) - 1, 0) > 0 && strstr(name, text + COUNT_COLUMNS);
	long left = matches ? strtol(text, NULL, 10) : 0;

	if (left > 0)
		dprintf(fd, "%-*ld", COUNT_COLUMNS, left - 1);
	if (left == 1)
		last_thread = gettid();
	close(fd);
	pthread_mutex_unlock(&count_lock);
	return left == 1;
}

/* The kernel refuses these two until an id is free, or until it has noticed a death. */
static bool is_another_try(const char *detail)
{
	static _Thread_local unsigned previous;
	unsigned command = strcmp(detail, "ADD_DEV") == 0 ? UBLK_CMD_ADD_DEV :
			   strcmp(detail, "START_USER_RECOVERY") == 0 ?
							    UBLK_CMD_START_USER_RECOVERY :
							    0;
	bool repeated = command && command == previous;

	previous = command;
	return repeated;
}

static void step(const char *call, const char *detail)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL };
	const char *path = getenv("KILLPOINT");
	char name[256], log[256];
	timer_t timer;

	if (is_another_try(detail))
		return;
	if (last_thread == gettid())
		raise(SIGKILL);
	snprintf(name, sizeof(name), "%s %s", call, detail);

	bool last = path && is_client() && count_reaches_zero(path, name);

	stand_still_for_last_step();
	if (!last)
		return;
	snprintf(log, sizeof(log), "%s.log", path);
	dprintf(REAL(open)(log, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600), "%d %s", getpid(),
		name);
	if (timer_create(CLOCK_MONOTONIC, &event, &timer) < 0)
		abort();
	timer_settime(timer, 0, &(struct itimerspec){ .it_value.tv_nsec = WAIT_NS }, NULL);
}

static const char *const commands[] = {
	[UBLK_CMD_ADD_DEV] = "ADD_DEV",
	[UBLK_CMD_DEL_DEV] = "DEL_DEV",
	[UBLK_CMD_START_DEV] = "START_DEV",
	[UBLK_CMD_STOP_DEV] = "STOP_DEV",
	[UBLK_CMD_SET_PARAMS] = "SET_PARAMS",
	[UBLK_CMD_START_USER_RECOVERY] = "START_USER_RECOVERY",
	[UBLK_CMD_END_USER_RECOVERY] = "END_USER_RECOVERY",
	[UBLK_IO_FETCH_REQ] = "FETCH_REQ",
};

static void before_submit(const struct io_uring *ring)
{
	stand_still_for_last_step();
	for (unsigned i = ring->sq.sqe_head; i != ring->sq.sqe_tail; i++) {
		const struct io_uring_sqe *entry = &ring->sq.sqes[i & *ring->sq.kring_mask];
		unsigned number = _IOC_NR(entry->cmd_op);

		if (entry->opcode == IORING_OP_URING_CMD && number <= UBLK_IO_FETCH_REQ &&
		    commands[number]) {
			step("ublk", commands[number]);
			return;
		}
	}
}

EXPORTED int io_uring_submit(struct io_uring *ring)
{
	before_submit(ring);
	return REAL(io_uring_submit)(ring);
}

EXPORTED int io_uring_submit_and_wait_timeout(struct io_uring *ring, struct io_uring_cqe **cqe_ptr,
					      unsigned wait_nr, struct __kernel_timespec *ts,
					      sigset_t *sigmask)
{
	before_submit(ring);
	return REAL(io_uring_submit_and_wait_timeout)(ring, cqe_ptr, wait_nr, ts, sigmask);
}

EXPORTED int open(const char *file, int oflag, ...)
{
	va_list arguments;

	va_start(arguments, oflag);

	mode_t mode = oflag & (O_CREAT | O_TMPFILE) ? va_arg(arguments, mode_t) : 0;

	va_end(arguments);
	if (strstr(file, "/ublkb") || strstr(file, "/ublkc") || strstr(file, ".ledger"))
		step("open", file);
	return REAL(open)(file, oflag, mode);
}

EXPORTED int posix_fallocate(int fd, off_t offset, off_t len)
{
	step("fallocate", "");
	return REAL(posix_fallocate)(fd, offset, len);
}

EXPORTED int symlink(const char *from, const char *to)
{
	step("symlink", to);
	return REAL(symlink)(from, to);
}

EXPORTED int unlink(const char *name)
{
	step("unlink", name);
	return REAL(unlink)(name);
}

EXPORTED int posix_spawnp(pid_t *pid, const char *file, const posix_spawn_file_actions_t *actions,
			  const posix_spawnattr_t *attrp, char *const argv[], char *const envp[])
{
	step("spawn", file);
	return REAL(posix_spawnp)(pid, file, actions, attrp, argv, envp);
}

EXPORTED ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
	step("sendmsg", "");
	return REAL(sendmsg)(fd, message, flags);
}
