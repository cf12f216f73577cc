//! Samples. A sample is a read of the CPU's counter between two reads of a clock. Those two times are
//! its bracket, which holds the clock's time at the moment when the counter was read.

use serde::{Deserialize, Serialize};

use crate::base::{Clock, Interval, Nanos, Span, Ticks};

/// One counter value, for which `before <= clock(counter) <= after`, up to the resolution of clock and
/// counter. The exception is [`SampleSource::ProbeClockOnly`], which has no counter value.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct Sample {
    /// The CPU on which the counter was read.
    pub cpu: u16,
    /// The counter's value.
    pub counter: Ticks,
    /// The clock's time just before the counter was read.
    pub before: Nanos,
    /// The clock's time just after the counter was read.
    pub after: Nanos,
    /// The MONOTONIC time by which samples of all clocks are ordered. For MONOTONIC it equals `before`.
    pub at: Nanos,
}

impl Sample {
    #[inline]
    pub(crate) fn width(&self) -> Span {
        self.after.since(self.before)
    }

    pub(crate) fn bracket(&self) -> Interval<Nanos> {
        Interval {
            min: self.before,
            max: self.after,
        }
    }

    /// From the middle of another bracket to the middle of this one, in nanoseconds.
    #[inline]
    pub(crate) fn middle_since(&self, other: &Self) -> f64 {
        (self.before.since(other.before).as_f64()).midpoint(self.after.since(other.after).as_f64())
    }

    /// Returns the sample with the narrower bracket, or `self` if both are equally wide.
    pub(crate) fn narrower(self, other: Self) -> Self {
        std::cmp::min_by_key(self, other, Self::width)
    }

    /// Moves `at` up to 4 us later, to a multiple of 4096 ns from `before`. `at` only orders the
    /// samples, and its low bits would be a twentieth of a recording's size on disk.
    #[cfg(feature = "capture")]
    pub(crate) fn with_rough_at(self) -> Self {
        const STEP_NS: i64 = 4096;
        let to_next_step = self.before.since(self.at).0.rem_euclid(STEP_NS);
        Self {
            at: self.at.plus(Span(to_next_step)),
            ..self
        }
    }

    /// Moves each end of the bracket outwards by `by`.
    pub(crate) fn widened(&self, by: Span) -> Self {
        Self {
            before: self.before.plus(-by),
            after: self.after.plus(by),
            ..*self
        }
    }
}

/// Samples of one clock from one source, in order of `at`.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Batch {
    /// The clock sampled.
    pub clock: Clock,
    /// Who sampled it.
    pub source: SampleSource,
    /// The samples.
    pub samples: Vec<Sample>,
}

impl Batch {
    /// Batches of one series are fitted together. Only MONOTONIC is sampled by two sources at once;
    /// any other clock is one series whatever its source, which can differ between joined recordings.
    pub(crate) fn series(&self) -> (Clock, SampleSource) {
        match self.clock {
            Clock::Monotonic => (self.clock, self.source),
            _ => (self.clock, SampleSource::User),
        }
    }
}

/// Describes a period from which most samples were removed to save room.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Thinning {
    /// The period, on MONOTONIC.
    pub during: Interval<Nanos>,
    /// The time between the samples that are left of each clock on a CPU.
    pub spacing_ns: Span,
    /// What must be added to each clock's error bound, to cover what the remaining samples do not show.
    pub margins_ns: Vec<(Clock, Span)>,
}

impl Thinning {
    /// Whether a clock's samples may be removed. An RTC has few, and each exchange with an NTP server
    /// is bracketed by the rate that its neighbours show, so both are kept.
    pub(crate) fn applies_to(clock: Clock) -> bool {
        clock != Clock::Rtc && !clock.is_server()
    }
}

/// Who took a sample.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum SampleSource {
    /// The probe, which is the eBPF program that samples inside the kernel.
    Probe,
    /// The probe, where it cannot read the counter: `counter` is zero and means nothing.
    ProbeClockOnly,
    /// A userspace thread, or the program that wrote a user's table of samples.
    User,
}
