/*
 * A byte-exact load that outlives its file's mount.
 *
 *   load FILE MIB SEED OUTAGES
 *
 * It writes to the first MIB of FILE, past the page cache, until SIGTERM. At the start and at each
 * SIGUSR1 every thread writes once and checks all its pages, and then "checked N" is printed.
 *
 * Any error ends it, with one exception. The test adds a byte to the file OUTAGES before it kills
 * all of a volume's processes. Each thread may then find the mount dead once, and opens FILE again.
 */
#include "tests/tools/pattern.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum {
	RUN_PAGES = 16,
	CHUNK_PAGES = MIB / PAGE_BYTES,
	DENSE_PAGES = 2 * CHUNK_PAGES,
	STEPS_PER_CHUNK = 20,
	REST_US = 8000,
	WORKERS = 5,
};

/* A thread has its own pages, so it always knows what they must hold. */
struct worker {
	_Alignas(PAGE_BYTES) uint64_t buffer[RUN_PAGES][PAGE_WORDS];
	void (*step)(struct worker *worker);
	uint64_t first, pages, random, steps;
	uint64_t chunk, previous_chunk;
	uint32_t last_version;
	off_t outages;
	int fd;
	atomic_uint checks;
};

static struct worker workers[WORKERS];
static const char *path, *outages_path;
static uint64_t total_pages;
static uint32_t *versions;
static atomic_uint wanted_checks = 1;

_Noreturn static void give_up(const char *action, uint64_t page, const char *cause)
{
	struct timespec now;
	struct tm local;

	clock_gettime(CLOCK_REALTIME, &now);
	localtime_r(&now.tv_sec, &local);
	errx(1, "%02d:%02d:%02d.%03ld cannot %s page %" PRIu64 ": %s", local.tm_hour, local.tm_min,
	     local.tm_sec, now.tv_nsec / 1000000, action, page, cause);
}

static off_t count_outages(void)
{
	struct stat outages;

	if (stat(outages_path, &outages) < 0)
		err(2, "%s", outages_path);
	return outages.st_size;
}

/* Between two mounts the path is a dead mount, absent, or the empty file underneath. */
static void open_file(struct worker *worker)
{
	for (;; usleep(10000)) {
		worker->fd = open(path, O_RDWR | O_DIRECT);
		if (worker->fd < 0)
			continue;
		if (lseek(worker->fd, 0, SEEK_END) >= (off_t)(total_pages * PAGE_BYTES))
			return;
		close(worker->fd);
	}
}

/* A request that the mount's end cuts in two is short, and has no errno. */
static void survive(struct worker *worker, const char *action, uint64_t page, ssize_t result)
{
	int code = result < 0 ? errno : 0;

	if ((code && code != ENOTCONN && code != ECONNABORTED) ||
	    worker->outages == count_outages())
		give_up(action, page, code ? strerror(code) : "the transfer was short");
	worker->outages++;
	close(worker->fd);
	open_file(worker);
}

static void read_run(struct worker *worker, uint64_t page, size_t count)
{
	ssize_t result;

	while ((result = pread(worker->fd, worker->buffer, count * PAGE_BYTES,
			       page * PAGE_BYTES)) != (ssize_t)(count * PAGE_BYTES))
		survive(worker, "read", page, result);
}

static void check_page(const uint64_t *words, uint64_t page)
{
	if (!pattern_matches(words, page, versions[page]))
		give_up("verify", page,
			pattern_matches(words, page, 0) ? "it is zeros" : "it has wrong bytes");
}

static void check_run(struct worker *worker, uint64_t page, size_t count)
{
	read_run(worker, page, count);
	for (size_t i = 0; i < count; i++)
		check_page(worker->buffer[i], page + i);
}

/* A change that was cut off leaves each page old or new, and the page must then stay so. */
static void settle_run(struct worker *worker, uint64_t page, size_t count, uint32_t version)
{
	read_run(worker, page, count);
	for (size_t i = 0; i < count; i++) {
		if (pattern_matches(worker->buffer[i], page + i, version))
			versions[page + i] = version;
		check_page(worker->buffer[i], page + i);
	}
}

static void note_run(uint64_t page, size_t count, uint32_t version)
{
	for (size_t i = 0; i < count; i++)
		versions[page + i] = version;
}

static void write_run(struct worker *worker, uint64_t page, size_t count)
{
	uint32_t version = ++worker->last_version;

	for (size_t i = 0; i < count; i++)
		pattern_fill(worker->buffer[i], page + i, version);

	ssize_t result = pwrite(worker->fd, worker->buffer, count * PAGE_BYTES, page * PAGE_BYTES);

	if (result == (ssize_t)(count * PAGE_BYTES)) {
		note_run(page, count, version);
		return;
	}
	survive(worker, "write", page, result);
	settle_run(worker, page, count, version);
}

static void discard_run(struct worker *worker, uint64_t page, size_t count)
{
	if (fallocate(worker->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, page * PAGE_BYTES,
		      count * PAGE_BYTES) == 0) {
		note_run(page, count, 0);
		return;
	}
	survive(worker, "discard", page, -1);
	settle_run(worker, page, count, 0);
}

typedef void run_action(struct worker *worker, uint64_t page, size_t count);

static void sweep(struct worker *worker, uint64_t first, uint64_t pages, run_action *act)
{
	for (uint64_t i = 0; i < pages; i += RUN_PAGES)
		act(worker, first + i, RUN_PAGES);
}

static uint64_t roll(struct worker *worker, uint64_t sides)
{
	return next_random(&worker->random) % sides;
}

/* A chunk's later pages change ever more rarely, since a write would hide a page's loss. */
static void change_in_chunk(struct worker *worker, uint64_t chunk, run_action *act)
{
	uint64_t reach = (CHUNK_PAGES - RUN_PAGES) >> roll(worker, 6);
	uint64_t offset = roll(worker, 1 + roll(worker, reach));

	act(worker, worker->first + chunk * CHUNK_PAGES + offset, 1 + roll(worker, RUN_PAGES));
}

/* It never reads between checks, so it goes on writing while reads wait for a donor. */
static void step_writing(struct worker *worker)
{
	change_in_chunk(worker, roll(worker, worker->pages / CHUNK_PAGES),
			roll(worker, 16) ? write_run : discard_run);
	usleep(REST_US);
}

static void step_mixed(struct worker *worker)
{
	uint64_t offset = roll(worker, worker->pages - RUN_PAGES + 1);

	check_run(worker, worker->first + offset, 1 + roll(worker, RUN_PAGES));
	step_writing(worker);
}

/* It keeps two chunks in use and moves on, so that a thin volume leases and releases slabs. */
static void step_roaming(struct worker *worker)
{
	if (worker->steps % STEPS_PER_CHUNK == 0) {
		sweep(worker, worker->first + worker->previous_chunk * CHUNK_PAGES, CHUNK_PAGES,
		      discard_run);
		worker->previous_chunk = worker->chunk;
		worker->chunk = roll(worker, worker->pages / CHUNK_PAGES);
	}
	change_in_chunk(worker, worker->chunk, write_run);
	usleep(REST_US);
}

static void *work(void *argument)
{
	struct worker *worker = argument;

	open_file(worker);
	if (worker->step != step_roaming)
		sweep(worker, worker->first, worker->pages, write_run);
	for (;; worker->steps++) {
		unsigned wanted = wanted_checks;

		worker->step(worker);
		if (worker->checks == wanted)
			continue;
		sweep(worker, worker->first, worker->pages, check_run);
		worker->checks = wanted;
	}
	return NULL;
}

static void start_worker(unsigned index, uint64_t seed)
{
	struct worker *worker = &workers[index];
	bool last = index == WORKERS - 1;
	pthread_t thread;

	worker->step = last ? step_roaming : index % 2 ? step_writing : step_mixed;
	worker->first = (uint64_t)index * DENSE_PAGES;
	worker->pages = last ? total_pages - worker->first : DENSE_PAGES;
	worker->random = (seed * WORKERS + index + 1) * 0x9e3779b97f4a7c15U;
	errno = pthread_create(&thread, NULL, work, worker);
	if (errno)
		err(2, "cannot start a thread");
}

int main(int argc, char **argv)
{
	sigset_t signals;

	total_pages = argc == 5 ? strtoull(argv[2], NULL, 10) * CHUNK_PAGES : 0;
	if (total_pages < (uint64_t)WORKERS * DENSE_PAGES)
		errx(2, "usage: load FILE MIB SEED OUTAGES, with 10 MiB or more");
	path = argv[1];
	outages_path = argv[4];
	versions = calloc(total_pages, sizeof(*versions));
	if (!versions)
		err(2, "cannot keep track of %s MiB", argv[2]);
	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGUSR1);
	sigprocmask(SIG_BLOCK, &signals, NULL);

	for (unsigned i = 0; i < WORKERS; i++)
		start_worker(i, strtoull(argv[3], NULL, 10));
	for (int received = SIGUSR1; received == SIGUSR1; wanted_checks++) {
		for (unsigned i = 0; i < WORKERS; i++)
			while (workers[i].checks != wanted_checks)
				usleep(2000);
		printf("checked %u\n", wanted_checks);
		fflush(stdout);
		sigwait(&signals, &received);
	}
	return 0;
}
