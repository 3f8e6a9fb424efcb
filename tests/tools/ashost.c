/*
 * Runs a command under a host name of its own, which may be any bytes. It needs root.
 *
 *   ashost NAME COMMAND...
 */
#include <err.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(2, "usage: ashost NAME COMMAND...");
	if (unshare(CLONE_NEWUTS) < 0 || sethostname(argv[1], strlen(argv[1])) < 0)
		err(1, "cannot take a host name");
	execvp(argv[2], argv + 2);
	err(1, "%s", argv[2]);
}
