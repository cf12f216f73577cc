/* A logger that stamps events with the counter, and finds their times when it writes them out.
 *
 *     cc -O2 -I clockcorr/include clockcorr/examples/logger.c -o logger
 *     ./logger /run/clockcorr/page
 */
#include <clockcorr.h>
#include <inttypes.h>

#define EVENTS 5

int main(int argc, char **argv)
{
	const struct timespec pause = {0, 100000000};
	const char *path = argc > 1 ? argv[1] : "/run/clockcorr/page";
	struct clockcorr *page = clockcorr_open(path);
	uint64_t stamps[EVENTS];

	if (!page) {
		perror(path);
		return 1;
	}
	for (int event = 0; event < EVENTS; event++) {
		stamps[event] = clockcorr_counter();
		nanosleep(&pause, NULL);
	}
	for (int event = 0; event < EVENTS; event++) {
		int64_t ns;
		uint64_t bound_ns;
		int error = clockcorr_time(page, CLOCK_REALTIME, stamps[event], &ns, &bound_ns);

		if (error)
			printf("%" PRIu64 " ticks (%s)", stamps[event], strerror(-error));
		else
			printf("%" PRId64 ".%09" PRId64 " +-%" PRIu64 " ns", ns / 1000000000,
			       ns % 1000000000, bound_ns);
		printf(" event %d\n", event);
	}
	clockcorr_close(page);
	return 0;
}
