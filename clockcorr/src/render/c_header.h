/* Written by `clockcorr export --format c`. It holds for one boot of one machine.
 *
 * clockcorr_CLOCK(counter, &ns, &bound_ns) gives what `clockcorr convert --from counter --to CLOCK`
 * gives. bound_ns may be NULL. A counter that has wrapped must be unwrapped first. It returns
 *    0  for a value within the recording,
 *    1  for one outside it, which is extrapolated,
 *   -1  for one that is ambiguous or out of range; nothing is stored.
 * bound_ns is DBL_MAX where the time is an estimate and has no bound: outside the recording, where
 * the recording shows too little of the clock, and for a table of bare times.
 */
#ifndef CLOCKCORR_MODEL_H
#define CLOCKCORR_MODEL_H

#include <float.h>
#include <stddef.h>
#include <stdint.h>

__extension__ typedef __int128 clockcorr_wide;

struct clockcorr_range {
	uint64_t first, last;   /* the counter values that it converts */
	uint64_t counter_ref;
	int64_t ns_ref, mult;
	int shift, extrapolated;
	double bound_ns;
};

static inline int clockcorr_convert(const struct clockcorr_range *range, size_t count,
				    uint64_t counter, int64_t *ns, double *bound_ns)
{
	for (; count > 0; count--, range++) {
		clockcorr_wide time;

		if (counter < range->first || counter > range->last)
			continue;
		time = ((clockcorr_wide)counter - range->counter_ref) * range->mult;
		time = range->ns_ref + ((time + ((clockcorr_wide)1 << (range->shift - 1))) >> range->shift);
		if (time < INT64_MIN || time > INT64_MAX)
			return -1;
		*ns = (int64_t)time;
		if (bound_ns)
			*bound_ns = range->bound_ns;
		return range->extrapolated;
	}
	return -1;
}

/* The clocks go here. */

#endif
