/*
 * Sends one line to a daemon's admin socket and prints the answer.
 *
 *   ask SOCKET JSON
 */
#include "tests/tools/ask.h"

#include <stdio.h>

int main(int argc, char **argv)
{
	char answer[4096];
	ssize_t count;

	if (argc != 3) {
		fputs("usage: ask SOCKET JSON\n", stderr);
		return 2;
	}

	int fd = ask_daemon(argv[1], argv[2]);

	if (fd < 0) {
		perror(argv[1]);
		return 1;
	}
	while ((count = read(fd, answer, sizeof(answer))) > 0)
		fwrite(answer, 1, (size_t)count, stdout);
	if (count < 0)
		perror(argv[1]);
	return count < 0;
}
