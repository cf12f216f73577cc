//! Checks that the clock which the eBPF probe takes for perf's is the one in perf's records.
//!
//! The probe finds that clock in a kernel field that no interface promises. So one of its samples
//! is compared with the timestamps of real records before the rest are believed.

use crate::{
    base::{Interval, Nanos, Span},
    capture::{
        UserpageReader,
        kernel::clocks::{Bracketed, bracket},
    },
    recording::observation::Sample,
};

/// Reads the counter between the timestamps of two real perf records. Making a record renames the
/// calling thread, so a new thread does it.
pub fn stamp() -> Option<Bracketed> {
    let thread = std::thread::Builder::new().spawn(|| {
        let reader = UserpageReader::open().ok()?;
        bracket(|| reader.timestamp())
    });
    thread.ok()?.join().ok()?
}

/// Whether a sample meets the line between an earlier and a later bracket of real timestamps.
pub fn lies_between(first: Bracketed, sample: &Sample, last: Bracketed) -> bool {
    let share = sample.counter.ticks_since(first.counter) / last.counter.ticks_since(first.counter);
    let along = |from: Nanos, to: Nanos| from.plus(Span::rounded(share * to.since(from).as_f64()));
    let real = Interval {
        min: along(first.before, last.before),
        max: along(first.after, last.after),
    };
    let probed = Interval {
        min: sample.before,
        max: sample.after,
    };
    (0.0..=1.0).contains(&share) && real.overlaps(probed)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::Ticks;

    #[test]
    fn a_clock_that_is_a_microsecond_from_perfs_is_not_believed() {
        let real = |ns: i64| Bracketed {
            before: Nanos(ns - 400),
            counter: Ticks(0).plus(3 * ns),
            after: Nanos(ns + 400),
        };
        for (error_ns, is_believed) in [(0, true), (1000, false), (-1000, false)] {
            let sample = Sample {
                counter: Ticks(3 * 1_200_000),
                before: Nanos(1_200_000 + error_ns - 70),
                after: Nanos(1_200_000 + error_ns + 70),
                ..Sample::default()
            };
            let lies_between = lies_between(real(1_000_000), &sample, real(2_000_000));
            assert_eq!(lies_between, is_believed, "{error_ns}");
        }
    }
}
