//! The counter between two readings of a clock.

use serde::{Deserialize, Serialize};

use crate::base::{Clock, Interval, Nanos, Span, Ticks};

/// `before <= clock(counter) <= after`, up to the resolution of clock and counter.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct Sample {
    /// Where the counter was read.
    pub cpu: u16,
    /// The counter.
    pub counter: Ticks,
    /// The clock before.
    pub before: Nanos,
    /// The clock after.
    pub after: Nanos,
    /// Orders the samples of all clocks. For MONOTONIC it equals `before`.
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

    /// This one, if they are equally wide.
    pub(crate) fn narrower(self, other: Self) -> Self {
        std::cmp::min_by_key(self, other, Self::width)
    }

    /// With `at` up to 4 us later, at a round distance from `before`. It only orders the samples, and
    /// its last bits would take a twentieth of a recording.
    pub(crate) fn with_rough_at(self) -> Self {
        const STEP_NS: i64 = 4096;
        let to_next_step = self.before.since(self.at).0.rem_euclid(STEP_NS);
        Self {
            at: self.at.plus(Span(to_next_step)),
            ..self
        }
    }

    /// At either end.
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
    /// any other clock's source can differ between recordings that were joined.
    pub(crate) fn series(&self) -> (Clock, SampleSource) {
        match self.clock {
            Clock::Monotonic => (self.clock, self.source),
            _ => (self.clock, SampleSource::User),
        }
    }
}

/// What is known of the samples that were removed from a stretch.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Thinning {
    /// The stretch.
    pub during: Interval<Nanos>,
    /// The time between the samples that are left of each clock on a CPU.
    pub spacing_ns: Span,
    /// What must be added to a bound of each clock, for all that those samples do not show.
    pub margins_ns: Vec<(Clock, Span)>,
}

impl Thinning {
    /// An RTC's samples are few and a server's rest on each other, so those stay.
    pub(crate) fn applies_to(clock: Clock) -> bool {
        clock != Clock::Rtc && !clock.is_server()
    }
}

/// Who took a sample.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum SampleSource {
    /// The probe.
    Probe,
    /// The probe, where it cannot read the counter: `counter` is zero and means nothing.
    ProbeClockOnly,
    /// A userspace thread, or a table.
    User,
}
