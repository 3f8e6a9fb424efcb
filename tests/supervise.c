/*
 * Runs one test under a time limit, then ends every process that it left, daemons included.
 *
 *   supervise SECONDS COMMAND...
 *
 * Exits with the command's status, or 124 at the limit. As a subreaper it inherits all of the
 * test's orphans, so it never has to guess by name which processes are the test's.
 */
#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { TIMED_OUT = 124, LAST_WORDS_SECONDS = 10 };

static pid_t parent_of(const char *pid)
{
	char path[300], line[512] = "";

	snprintf(path, sizeof(path), "/proc/%s/stat", pid);

	FILE *file = fopen(path, "re");

	if (!file)
		return 0;

	const char *name_end = fgets(line, sizeof(line), file) ? strrchr(line, ')') : NULL;

	fclose(file);
	return name_end ? (pid_t)strtol(name_end + strlen(") S "), NULL, 10) : 0;
}

static void kill_children(void)
{
	DIR *processes = opendir("/proc");

	if (!processes)
		return;
	for (struct dirent *entry; (entry = readdir(processes));) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

		if (pid > 0 && parent_of(entry->d_name) == getpid())
			kill(pid, SIGKILL);
	}
	closedir(processes);
}

/* It polls, since a child may be unable to die before a grandchild that serves its file has. */
static void end_descendants(void)
{
	for (int round = 0; round < 3000; round++) {
		pid_t reaped;

		while ((reaped = waitpid(-1, NULL, WNOHANG)) > 0)
			continue;
		if (reaped < 0)
			return;
		kill_children();
		usleep(10000);
	}
	fputs("supervise: some of the test's processes do not die\n", stderr);
}

/* The test's exit status, or minus the signal that cut the wait short. */
static int await(pid_t test, const sigset_t *signals, unsigned seconds)
{
	alarm(seconds);
	for (;;) {
		int status, received = sigwaitinfo(signals, NULL);

		if (received > 0 && received != SIGCHLD)
			return -received;
		for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
			if (pid == test)
				return WIFEXITED(status) ? WEXITSTATUS(status) :
							   128 + WTERMSIG(status);
	}
}

int main(int argc, char **argv)
{
	static const int awaited[] = { SIGCHLD, SIGALRM, SIGINT, SIGTERM, SIGHUP };
	sigset_t signals, before;

	if (argc < 3) {
		fputs("usage: supervise SECONDS COMMAND...\n", stderr);
		return 2;
	}
	sigemptyset(&signals);
	for (size_t i = 0; i < sizeof(awaited) / sizeof(awaited[0]); i++)
		sigaddset(&signals, awaited[i]);
	sigprocmask(SIG_BLOCK, &signals, &before);
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	prctl(PR_SET_PDEATHSIG, SIGTERM);

	pid_t test = fork();

	if (test <= 0) {
		sigprocmask(SIG_SETMASK, &before, NULL);
		if (test == 0)
			execvp(argv[2], argv + 2);
		perror(argv[2]);
		return 127;
	}

	int status = await(test, &signals, (unsigned)strtoul(argv[1], NULL, 10));

	if (status == -SIGALRM) {
		fprintf(stderr, "FAILED: not done after %s s\n", argv[1]);
		kill(test, SIGTERM);
		await(test, &signals, LAST_WORDS_SECONDS);
		status = TIMED_OUT;
	}
	end_descendants();
	return status < 0 ? 128 - status : status;
}
