/* Answers questions about a page, by clockcorr.h.
 *
 * The first line printed is 0, or the errno of a failed open. Then each line "CLOCKID TICKS" gives
 * "ERRNO NS BOUND EXTRAPOLATED". With 0 for TICKS it reads the counter between two readings of the
 * clock, and adds "TICKS BEFORE AFTER".
 */
#include <clockcorr.h>
#include <inttypes.h>

static int64_t read_clock(clockid_t clock)
{
	struct timespec now = {0, 0};

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void answer(struct clockcorr *page, clockid_t clock, uint64_t asked)
{
	int64_t before = read_clock(clock), ns = 0;
	uint64_t ticks = asked ? asked : clockcorr_counter(), bound_ns = 0;
	int64_t after = read_clock(clock);
	int extrapolated = 0;
	int error = clockcorr_time_marked(page, clock, ticks, &ns, &bound_ns, &extrapolated);

	printf("%d %" PRId64 " %" PRIu64 " %d", -error, ns, bound_ns, extrapolated);
	if (!asked)
		printf(" %" PRIu64 " %" PRId64 " %" PRId64, ticks, before, after);
	puts("");
}

int main(int argc, char **argv)
{
	struct clockcorr *page = clockcorr_open(argc > 1 ? argv[1] : "");
	uint64_t ticks;
	int clock;

	printf("%d\n", page ? 0 : errno);
	if (!page)
		return 1;
	while (fflush(stdout) == 0 && scanf("%d %" SCNu64, &clock, &ticks) == 2)
		answer(page, clock, ticks);
	clockcorr_close(page);
	return 0;
}
