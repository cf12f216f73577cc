//! The log's timestamps as MONOTONIC, and back.
//!
//! The log is on the perf clock. That is never steered, and on x86 it runs on through s2idle, so it
//! can be hours from MONOTONIC. The two meet at the counter.

use crate::{
    base::{Clock, Interval, Nanos, Span, Ticks, arithmetic::saturate},
    conversion::{ClockModel, Segment},
    recording::observation::LogLine,
};

/// A line is stamped a moment before it can be read.
const READING_DELAY: Span = Span::from_millis(100);

/// A line, and the polls between which it appeared. One that was there at the start has none.
#[derive(Clone, Debug)]
pub struct ReadLine {
    pub line: LogLine,
    pub appeared: Option<Interval<Nanos>>,
}

pub struct LogClock<'a> {
    perf: &'a [Segment],
    monotonic: &'a [Segment],
    started: Nanos,
}

fn time(segment: &Segment, counter: Ticks) -> Nanos {
    Nanos(saturate(segment.line.time(counter)))
}

/// The last segment that begins by `at`, or else the first, with the counter value nearest to `at`
/// and how far `at` lies beyond that.
fn locate(segments: &[Segment], at: Nanos) -> Option<(usize, Ticks, Span)> {
    let has_begun = |segment: &Segment| time(segment, segment.counter_start) <= at;
    let index = segments.iter().rposition(has_begun).unwrap_or(0);
    let segment = segments.get(index)?;
    let counter = segment.line.counter(at.0.into())?;
    let [first, last] = segment.ends().map(|end| i128::from(end.0));
    let counter = Ticks(counter.max(first).min(last).try_into().ok()?);
    Some((index, counter, at.since(time(segment, counter))))
}

/// Of the `others` that ran beside `segment`, the one nearest to `counter`. A counter that was reset
/// has had the same value twice.
fn beside<'a>(others: &'a [Segment], segment: &Segment, counter: Ticks) -> Option<&'a Segment> {
    let distance = |other: &&Segment| {
        let nearest = counter.max(other.counter_start).min(other.counter_end);
        counter.since(nearest).abs()
    };
    let concurrent = others
        .iter()
        .filter(|other| other.during.overlaps(segment.during));
    let nearest = concurrent.min_by_key(distance);
    nearest.or_else(|| others.iter().min_by_key(distance))
}

impl<'a> LogClock<'a> {
    pub fn new(models: &'a [ClockModel], started: Nanos) -> Self {
        let segments = |clock| {
            let model = models.iter().find(|model| model.clock == clock);
            model.map_or(&[][..], |model| &model.segments)
        };
        Self {
            perf: segments(Clock::Perf),
            monotonic: segments(Clock::Monotonic),
            started,
        }
    }

    /// When a line was logged. Before the recording, the distance is that on the log's own clock.
    pub(super) fn place(&self, read: &ReadLine) -> Interval<Nanos> {
        let since_boot = Interval::between(Nanos(0), self.started.plus(-Span::NANOSECOND));
        // The line may be from a CPU whose clock is out of step.
        let is_possible = |placed: &Interval<Nanos>| {
            (read.appeared).is_none_or(|appeared| appeared.widen(READING_DELAY).overlaps(*placed))
        };
        self.by_models(read.line.logged)
            .filter(is_possible)
            .or(read.appeared)
            .unwrap_or(since_boot)
    }

    fn by_models(&self, logged: Nanos) -> Option<Interval<Nanos>> {
        let (index, counter, beyond) = locate(self.perf, logged)?;
        let perf = &self.perf[index];
        let monotonic = beside(self.monotonic, perf, counter)?;
        // MONOTONIC stood still for any stretch of the counter that it does not cover.
        let at = time(
            monotonic,
            counter
                .max(monotonic.counter_start)
                .min(monotonic.counter_end),
        );
        Some(match self.perf.get(index + 1) {
            Some(next) if beyond > Span::MICROSECOND => Interval::between(at, next.during.min),
            _ => Interval::exactly(at.plus(beyond)),
        })
    }

    /// What the log's clock showed at a MONOTONIC time in the recording.
    pub fn log_time(&self, at: Nanos) -> Option<Nanos> {
        let (index, counter, beyond) = locate(self.monotonic, at)?;
        let perf = beside(self.perf, &self.monotonic[index], counter)?;
        Some(time(perf, counter).plus(beyond))
    }
}
