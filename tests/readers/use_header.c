/* Converts the counter values on standard input with an exported header. */
#include <inttypes.h>
#include <stdio.h>

#include "model.h"

int main(void)
{
	uint64_t counter;

	while (scanf("%" SCNu64, &counter) == 1) {
		int64_t ns = 0;
		double bound_ns = 0;
		const int outcome = clockcorr_realtime(counter, &ns, &bound_ns);

		printf("%d %" PRId64 " %.17g\n", outcome, ns, bound_ns);
	}
	return 0;
}
