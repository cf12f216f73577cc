//! Converts the timestamps of the kernel's log to MONOTONIC, and back.
//!
//! The log is stamped by the perf clock. That clock is never steered, and on x86 it keeps running
//! through s2idle, so it can be hours from MONOTONIC. A time is converted by way of the counter.

use crate::{
    base::{Clock, Interval, Nanos, Span, Ticks, arithmetic::saturate},
    conversion::{ClockModel, Segment},
    recording::observation::LogLine,
};

/// The longest time from a line's timestamp until the line can be read.
const READING_DELAY: Span = Span::from_millis(100);

/// A line of the kernel's log, as the recorder read it.
#[derive(Clone, Debug)]
pub struct ReadLine {
    pub line: LogLine,
    /// The MONOTONIC times between which it appeared, or `None` if it was there at the start.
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

/// Finds the last segment that begins by `at`, or else the first. Returns its index, its counter
/// value nearest to `at`, and the time from that value to `at`.
fn locate(segments: &[Segment], at: Nanos) -> Option<(usize, Ticks, Span)> {
    let has_begun = |segment: &Segment| time(segment, segment.counter_start) <= at;
    let index = segments.iter().rposition(has_begun).unwrap_or(0);
    let segment = segments.get(index)?;
    let counter = segment.line.counter(at.0.into())?;
    let [first, last] = segment.ends().map(|end| i128::from(end.0));
    let counter = Ticks(counter.max(first).min(last).try_into().ok()?);
    Some((index, counter, at.since(time(segment, counter))))
}

/// Finds the segment of `others` that is nearest to `counter`. It prefers those from the same time
/// as `segment`, because a counter that was reset has had the same value twice.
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

    /// The MONOTONIC time at which a line was logged. A line from before the recording is placed by
    /// its distance from the first sample, on the log's own clock.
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
