/*
 * A guest's PID 1, and its child, which runs the commands that arrive on the serial port.
 *
 * Both are locked in RAM, and these commands start no process, so they work while swap is stalled:
 *
 *   @read FILE      @write FILE TEXT      @kill SIGNAL_NUMBER PID      @ask SOCKET JSON
 *
 * SIGUSR1 makes PID 1 hand over to systemd.
 */
#include "tests/lab/frame.h"
#include "tests/tools/ask.h"

#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { WORKERS = 12, STACK_BYTES = 96 * 1024, MAX_WORDS = 512, NOT_RUN = 127 };

static pthread_mutex_t reading = PTHREAD_MUTEX_INITIALIZER, writing = PTHREAD_MUTEX_INITIALIZER;
static int port;

static void reply(struct frame *frame, enum frame_kind kind, size_t bytes)
{
	frame->head.kind = kind;
	frame->head.bytes = (uint32_t)bytes;
	pthread_mutex_lock(&writing);
	frame_write(port, frame);
	pthread_mutex_unlock(&writing);
}

static int complain(struct frame *answer, const char *what, int code)
{
	int bytes = snprintf(answer->body, FRAME_MAX_BYTES, "%.999s: %s\n", what, strerror(code));

	reply(answer, FRAME_STDERR, (size_t)bytes);
	return 1;
}

static ssize_t forward(struct frame *answer, enum frame_kind kind, int fd)
{
	ssize_t count = read(fd, answer->body, FRAME_MAX_BYTES);

	if (count > 0)
		reply(answer, kind, (size_t)count);
	return count;
}

static int forward_all(struct frame *answer, int fd, const char *what)
{
	ssize_t count;

	if (fd < 0)
		return complain(answer, what, errno);
	while ((count = forward(answer, FRAME_STDOUT, fd)) > 0)
		continue;

	int status = count < 0 ? complain(answer, what, errno) : 0;

	close(fd);
	return status;
}

static int write_file(struct frame *answer, const char *path, const char *text)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	if (fd < 0)
		return complain(answer, path, errno);

	int status = write(fd, text, strlen(text)) < 0 ? complain(answer, path, errno) : 0;

	close(fd);
	return status;
}

static int run_builtin(struct frame *answer, char **words, size_t count)
{
	if (count == 2 && !strcmp(words[0], "@read"))
		return forward_all(answer, open(words[1], O_RDONLY | O_CLOEXEC), words[1]);
	if (count == 3 && !strcmp(words[0], "@write"))
		return write_file(answer, words[1], words[2]);
	if (count == 3 && !strcmp(words[0], "@ask"))
		return forward_all(answer, ask_daemon(words[1], words[2]), words[1]);
	if (count != 3 || strcmp(words[0], "@kill") != 0)
		return complain(answer, words[0], EINVAL);

	pid_t pid = (pid_t)strtol(words[2], NULL, 10);

	if (pid <= 0)
		return complain(answer, words[2], EINVAL);
	return kill(pid, (int)strtol(words[1], NULL, 10)) ? complain(answer, words[2], errno) : 0;
}

/* Until the process ends, not until its output closes, which a daemon that it left may hold. */
static int follow(struct frame *answer, pid_t pid, int out, int errors)
{
	struct pollfd events[] = { { out, POLLIN, 0 },
				   { errors, POLLIN, 0 },
				   { (int)syscall(SYS_pidfd_open, pid, 0), POLLIN, 0 } };
	int status = 0;

	for (bool more = true; more;) {
		if (poll(events, 3, -1) < 0)
			continue;
		more = !events[2].revents;
		for (int i = 0; i < 2; i++)
			if (events[i].revents &&
			    forward(answer, FRAME_STDOUT + i, events[i].fd) > 0)
				more = true;
			else if (events[i].revents)
				events[i].fd = -1;
	}
	close(events[2].fd);
	waitpid(pid, &status, 0);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static int run_program(struct frame *answer, const char *folder, char **words)
{
	posix_spawn_file_actions_t actions;
	int out[2], errors[2];
	pid_t pid;

	if (pipe2(out, O_CLOEXEC) < 0 || pipe2(errors, O_CLOEXEC) < 0)
		return complain(answer, "pipe", errno);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addchdir_np(&actions, folder);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	posix_spawn_file_actions_adddup2(&actions, out[1], STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, errors[1], STDERR_FILENO);

	int status = NOT_RUN, code = posix_spawnp(&pid, words[0], &actions, NULL, words, environ);

	posix_spawn_file_actions_destroy(&actions);
	close(out[1]);
	close(errors[1]);
	if (code)
		complain(answer, words[0], code);
	else
		status = follow(answer, pid, out[0], errors[0]);
	close(out[0]);
	close(errors[0]);
	return status;
}

static int run(struct frame *request, struct frame *answer)
{
	char *folder = request->body, *end = folder + request->head.bytes, *words[MAX_WORDS + 1];
	size_t count = 0;

	for (char *word = strchr(folder, 0) + 1; word < end; word = strchr(word, 0) + 1) {
		if (count == MAX_WORDS)
			return complain(answer, words[0], E2BIG);
		words[count++] = word;
	}
	words[count] = NULL;
	if (count == 0)
		return complain(answer, "no command", EINVAL);
	return words[0][0] == '@' ? run_builtin(answer, words, count) :
				    run_program(answer, folder, words);
}

static void pause_briefly(void)
{
	usleep(10000);
}

static void *work(void *unused)
{
	struct frame request, answer;

	for (;;) {
		pthread_mutex_lock(&reading);
		frame_read(port, &request, pause_briefly);
		pthread_mutex_unlock(&reading);
		answer.head.call = request.head.call;
		answer.body[0] = (char)run(&request, &answer);
		reply(&answer, FRAME_EXIT, 1);
	}
	return unused;
}

static void serve(void)
{
	pthread_attr_t small;
	pthread_t thread;

	while ((port = open("/dev/vport0p1", O_RDWR | O_CLOEXEC)) < 0)
		pause_briefly();
	mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT);
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, STACK_BYTES);
	for (int i = 1; i < WORKERS; i++)
		pthread_create(&thread, &small, work, NULL);
	work(NULL);
}

static void reap_until_handover(void)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	sigaddset(&signals, SIGUSR1);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	mlockall(MCL_CURRENT | MCL_FUTURE);
	while (sigwaitinfo(&signals, NULL) != SIGUSR1)
		while (waitpid(-1, NULL, WNOHANG) > 0)
			continue;
	execl("/lib/systemd/systemd", "systemd", NULL);
}

int main(int argc, char **argv)
{
	const char *path = getenv("lab_path");

	if (getpid() != 1 || argc < 1 || !path)
		errx(2, "this is a lab guest's first process; tests/lib/guest.sh starts it");
	setenv("PATH", path, 1);
	/* systemd's last kill at shutdown spares a process whose name starts so. */
	argv[0][0] = '@';
	if (fork() == 0)
		serve();
	reap_until_handover();
	err(1, "systemd");
}
