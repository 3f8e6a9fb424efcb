#include "swapclient/daemon/scribe.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

_Noreturn static void copy(int from, int to)
{
	char lines[PIPE_BUF];
	ssize_t count;

	prctl(PR_SET_NAME, "ramspan-log");
	dup2(from, STDIN_FILENO);
	dup2(to, STDOUT_FILENO);
	closefrom(STDERR_FILENO);
	while ((count = read(STDIN_FILENO, lines, sizeof(lines))) > 0)
		if (write(STDOUT_FILENO, lines, (size_t)count) < 0)
			continue; /* a full disk loses these lines, not the later ones */
	_exit(0);
}

int scribe_start(int fd)
{
	struct stat status;
	int ends[2];

	if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || pipe2(ends, O_CLOEXEC) < 0)
		return fd;

	pid_t pid = fork();

	if (pid == 0)
		copy(ends[0], fd);
	close(ends[0]);
	if (pid > 0)
		return ends[1];
	close(ends[1]);
	return fd;
}
