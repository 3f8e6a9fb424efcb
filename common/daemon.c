#include "common/daemon.h"

#include "common/log.h"
#include "common/text.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

enum { LINE_BYTES = 1024 };

void daemon_harden(void)
{
	struct rlimit limit = { 0 };

	/* The limit alone does not stop a dump that goes to a pipe. */
	setrlimit(RLIMIT_CORE, &limit);
#ifndef __SANITIZE_ADDRESS__ /* the leak checker traces its own process */
	prctl(PR_SET_DUMPABLE, 0);
#endif
	signal(SIGPIPE, SIG_IGN);
	if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

static void tell_starter(int status, const char *line)
{
	const char *text = getenv(DAEMON_READY_VARIABLE);
	struct error error;
	uint64_t fd;

	if (!text || text_parse_number(text, &fd, &error) < 0 || fd > INT_MAX)
		return;
	dprintf((int)fd, "%d %s\n", status, line);
	close((int)fd);
	unsetenv(DAEMON_READY_VARIABLE);
}

void daemon_ready(const char *message)
{
	char line[LINE_BYTES];

	log_info("%s", message);
	text_escape(line, sizeof(line), message);
	sd_notifyf(0, "READY=1\nSTATUS=%s", line);
	tell_starter(0, line);
}

int daemon_failed(const struct error *error)
{
	int status = error->usage ? 2 : 1;
	char line[LINE_BYTES];

	text_escape(line, sizeof(line), error->text);
	dprintf(STDERR_FILENO, "ramspan: %s\n", line);
	sd_notifyf(0, "STATUS=%s\nERRNO=%d", line, error->code);
	tell_starter(status, line);
	return status;
}
