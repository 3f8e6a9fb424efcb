/*
 * Runs a command in a guest, through its agent, and exits with its status: 125 if the guest died.
 *
 *   call PORT COMMAND...
 *
 * QEMU reads the FIFO PORT.in and appends the guest's side to the plain file PORT.out. Every
 * caller follows that file and picks out its own frames, so no process has to sort them.
 */
#include "tests/lab/frame.h"

#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>

enum { GUEST_DIED = 125 };

static struct frame frame;
static const char *port;
static int requests;

static int open_port(const char *suffix, int flags)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s.%s", port, suffix);

	int fd = open(path, flags | O_NONBLOCK);

	if (fd < 0)
		errx(GUEST_DIED, "the guest at %s is not running", port);
	fcntl(fd, F_SETFL, 0);
	return fd;
}

static void add_word(const char *word)
{
	size_t bytes = strlen(word) + 1;

	if (bytes > FRAME_MAX_BYTES - frame.head.bytes)
		errx(2, "the command is longer than %d bytes; put it in a file", FRAME_MAX_BYTES);
	memcpy(frame.body + frame.head.bytes, word, bytes);
	frame.head.bytes += bytes;
}

/* A FIFO without a reader polls as an error. One more read follows, for the guest's last words. */
static void await_guest(void)
{
	static bool dead;
	static int pause_ms;

	if (dead)
		errx(GUEST_DIED, "the guest at %s died", port);
	pause_ms += pause_ms < 20;
	dead = poll(&(struct pollfd){ .fd = requests }, 1, pause_ms) > 0;
}

int main(int argc, char **argv)
{
	char folder[PATH_MAX];
	uint64_t call;

	if (argc < 3 || !getcwd(folder, sizeof(folder)) || getrandom(&call, sizeof(call), 0) < 0)
		errx(2, "usage: call PORT COMMAND...");
	port = argv[1];
	requests = open_port("in", O_WRONLY);

	int answers = open_port("out", O_RDONLY);

	frame.head.call = call;
	frame.head.kind = FRAME_RUN;
	add_word(folder);
	for (int i = 2; i < argc; i++)
		add_word(argv[i]);
	if (flock(requests, LOCK_EX) < 0 || !frame_write(requests, &frame))
		err(GUEST_DIED, "%s", port);
	flock(requests, LOCK_UN);

	for (;;) {
		frame_read(answers, &frame, await_guest);
		if (frame.head.call != call)
			continue;
		if (frame.head.kind == FRAME_EXIT)
			return (unsigned char)frame.body[0];

		FILE *stream = frame.head.kind == FRAME_STDOUT ? stdout : stderr;

		fwrite(frame.body, 1, frame.head.bytes, stream);
		fflush(stream);
	}
}
