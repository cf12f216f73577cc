/* live_model PAGE CALLS: prints the nanoseconds that one call takes, of clockcorr_time with a read
 * of the counter and then of clock_gettime, and the number of refusals.
 */
#include <clockcorr.h>

static int64_t monotonic(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

int main(int argc, char **argv)
{
	struct clockcorr *page = argc == 3 ? clockcorr_open(argv[1]) : NULL;
	long calls, refused = 0;
	int64_t began, between;

	if (!page)
		return 1;
	calls = atol(argv[2]);
	began = monotonic();
	for (long call = 0; call < calls; call++) {
		int64_t ns = 0;
		uint64_t bound_ns = 0;

		if (clockcorr_time(page, CLOCK_MONOTONIC, clockcorr_counter(), &ns, &bound_ns))
			refused++;
		__asm__ __volatile__("" : : "r"(ns), "r"(bound_ns));
	}
	between = monotonic();
	for (long call = 0; call < calls; call++)
		__asm__ __volatile__("" : : "r"(monotonic()));
	printf("%f %f %ld\n", (double)(between - began) / (double)calls,
	       (double)(monotonic() - between) / (double)calls, refused);
	clockcorr_close(page);
	return 0;
}
