/*
 * A swap workload that notices every wrong byte. Run it with less RAM than MIB.
 *
 *   pagecheck MIB PASSES
 *
 * It fills MIB of memory with pages that do not compress and prints "filled PID". Each pass then
 * checks every page in a scattered order, and all but the last rewrite it. With PASSES 0 it goes on
 * until SIGTERM, and then checks every page once more. It exits with 0 if every page was right.
 */
#include "tests/tools/pattern.h"

#include <err.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

/* Prime, so that a pass visits every page once. */
static const uint64_t STRIDE = 2654435761U;

static volatile sig_atomic_t stopping;
static uint64_t (*memory)[PAGE_WORDS];
static uint32_t *versions;
static uint64_t pages;
static double longest_stall;

static void stop(int signal_number)
{
	stopping = signal_number;
}

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void check_page(uint64_t page)
{
	double start = now();

	if (!pattern_matches(memory[page], page, versions[page]))
		errx(1, "WRONG page %" PRIu64 ", version %" PRIu32, page, versions[page]);

	double took = now() - start;

	if (took > longest_stall)
		longest_stall = took;
}

static void run_pass(uint64_t pass, bool rewrite)
{
	for (uint64_t i = 0; i < pages && !stopping; i++) {
		uint64_t page = (i * STRIDE + pass) % pages;

		check_page(page);
		if (rewrite)
			pattern_fill(memory[page], page, ++versions[page]);
	}
}

/* Resident pages first, so that the rest come back into free memory and push nothing out. */
static void check_and_drop_all(void)
{
	for (int round = 0; round < 2; round++) {
		for (uint64_t page = 0; page < pages; page++) {
			unsigned char resident = 0;

			mincore(memory[page], PAGE_BYTES, &resident);
			if (!versions[page] || (round == 0 && !(resident & 1)))
				continue;
			check_page(page);
			madvise(memory[page], PAGE_BYTES, MADV_DONTNEED);
			versions[page] = 0;
		}
	}
}

int main(int argc, char **argv)
{
	pages = argc == 3 ? strtoull(argv[1], NULL, 10) * (MIB / PAGE_BYTES) : 0;
	if (pages == 0)
		errx(2, "usage: pagecheck MIB PASSES");

	uint64_t passes = strtoull(argv[2], NULL, 10);
	double start = now();
	struct rusage usage;

	memory = mmap(NULL, pages * PAGE_BYTES, PROT_READ | PROT_WRITE,
		      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	versions = calloc(pages, sizeof(*versions));
	if (memory == MAP_FAILED || !versions)
		err(2, "cannot map %s MiB", argv[1]);
	signal(SIGTERM, stop);

	for (uint64_t page = 0; page < pages; page++)
		pattern_fill(memory[page], page, ++versions[page]);
	printf("filled %d\n", getpid());
	fflush(stdout);
	for (uint64_t pass = 1; (passes == 0 || pass <= passes) && !stopping; pass++)
		run_pass(pass, pass != passes);
	if (stopping)
		check_and_drop_all();

	getrusage(RUSAGE_SELF, &usage);
	printf("pagecheck: ok pages=%" PRIu64
	       " major_faults=%ld seconds=%.2f longest_stall_ms=%.0f\n",
	       pages, usage.ru_majflt, now() - start, longest_stall * 1e3);
	return 0;
}
