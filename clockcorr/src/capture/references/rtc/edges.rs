//! Finds an RTC's *edges*, the moments at which it turns to its next second, in few reads.
//!
//! An edge lies between two reads that show different seconds. Once one edge is known the next can
//! be predicted, so the reads come close together only around that time.

use std::io;

use crate::{
    base::{Interval, Nanos, Span, Ticks, time::MICROSECOND, units},
    capture::kernel::clocks::Bracketed,
};

/// An RTC that shows no new second for this long is given up.
const PATIENCE: Span = Span::from_secs(4);
/// An RTC is also given up if its first `TRIAL_READS` reads all take longer than this, as reads
/// through firmware can.
const SLOWEST_READ: Span = Span::from_millis(10);
const TRIAL_READS: u32 = 4;
/// The pause between two reads near an edge. A CMOS clock's update itself takes 244 us.
const SHORTEST_PAUSE: Span = Span(100 * MICROSECOND);
/// The pause between two reads until the first edge is found.
const SEARCHING_PAUSE: Span = Span::MILLISECOND;
/// The uncertainty that is assumed for the length of the RTC's second, until it has been measured.
const FIRST_PERIOD_UNCERTAINTY: Span = Span::from_millis(25);
/// How much faster than last measured the RTC is allowed to run.
const RATE_MARGIN: f64 = 1.05;

/// Why an RTC is given up. The recording stores the message.
#[derive(Debug, thiserror::Error)]
pub enum RtcError {
    #[error("cannot be read: {0}")]
    Unreadable(io::Error),
    #[error("takes {} to read", units::ns(*.0))]
    Slow(Span),
    #[error("does not advance")]
    Stuck,
}

/// One read, or the stretch from one read to the next in which the RTC turned to `seconds`.
#[derive(Clone, Copy, Debug)]
pub struct RtcRead {
    pub seconds: i64,
    /// Its start and end on `MONOTONIC_RAW`. `counters` are the same on the counter.
    pub during: Interval<Nanos>,
    pub counters: [Ticks; 2],
}

impl RtcRead {
    fn counter(&self) -> Ticks {
        self.counters[0].midpoint(self.counters[1])
    }

    /// An edge as a sample: the counter at its middle, and the RTC's time then, give or take half
    /// the edge's width.
    fn bracketed(&self, ns_per_tick: f64) -> Bracketed {
        let ticks = self.counters[1].ticks_since(self.counters[0]) / 2.0 + 1.0;
        let reach = Span::rounded((ticks * ns_per_tick * RATE_MARGIN).ceil());
        let time = Nanos(0).plus(Span::SECOND * self.seconds);
        Bracketed {
            before: time.plus(-reach),
            counter: self.counter(),
            after: time.plus(reach),
        }
    }
}

/// Finds the edges among the reads, and says when to read next.
pub struct Edges {
    ns_per_tick: f64,
    reads: u32,
    fastest_read: Span,
    previous: Option<RtcRead>,
    /// When the RTC last showed a new second.
    progress: Nanos,
    /// The latest edge, and the one a second before it.
    latest: Option<RtcRead>,
    earlier: Option<RtcRead>,
}

impl Edges {
    pub fn new(now: Nanos, ns_per_tick: f64) -> Self {
        Self {
            ns_per_tick,
            reads: 0,
            fastest_read: Span(i64::MAX),
            previous: None,
            progress: now,
            latest: None,
            earlier: None,
        }
    }

    /// Whether `seconds` is what the last read showed, or one more.
    pub fn expects(&self, seconds: i64) -> bool {
        (self.previous).is_some_and(|old| matches!(seconds.checked_sub(old.seconds), Some(0 | 1)))
    }

    /// Takes the result of a read, and returns any new samples.
    pub fn push(
        &mut self,
        reading: io::Result<RtcRead>,
        now: Nanos,
    ) -> Result<Vec<Bracketed>, RtcError> {
        let is_overdue = now.since(self.progress) > PATIENCE;
        let reading = match reading {
            Ok(reading) => reading,
            Err(error) if is_overdue => return Err(RtcError::Unreadable(error)),
            Err(_) => return Ok(Vec::new()),
        };
        self.reads = self.reads.saturating_add(1);
        self.fastest_read = self.fastest_read.min(reading.during.width());
        if self.reads >= TRIAL_READS && self.fastest_read > SLOWEST_READ {
            return Err(RtcError::Slow(self.fastest_read));
        }
        match self.previous.replace(reading) {
            Some(old) if old.seconds == reading.seconds && is_overdue => Err(RtcError::Stuck),
            Some(old) if old.seconds == reading.seconds => Ok(Vec::new()),
            old => {
                self.progress = now;
                Ok(old.map_or(Vec::new(), |old| self.turned(old, reading)))
            }
        }
    }

    fn turned(&mut self, old: RtcRead, new: RtcRead) -> Vec<Bracketed> {
        let follows = |old: &RtcRead| {
            old.seconds.checked_add(1) == Some(new.seconds) && old.counters[0] < new.counters[1]
        };
        // The RTC was set, or the machine slept.
        if !follows(&old) {
            (self.earlier, self.latest) = (None, None);
            return Vec::new();
        }
        let edge = RtcRead {
            seconds: new.seconds,
            during: Interval {
                min: old.during.min,
                max: new.during.max,
            },
            counters: [old.counters[0], new.counters[1]],
        };
        let was_sampled = self.earlier.is_some();
        self.earlier = self.latest.replace(edge).filter(follows);
        // To state an edge's width in the RTC's time takes the RTC's rate, and so two edges.
        let Some(earlier) = self.earlier else {
            return Vec::new();
        };
        let ticks = edge.counter().ticks_since(earlier.counter()).max(1.0);
        let ns_per_tick = self.ns_per_tick.max(Span::SECOND.as_f64() / ticks);
        let edges = if was_sampled {
            &[edge][..]
        } else {
            &[earlier, edge]
        };
        edges
            .iter()
            .map(|edge| edge.bracketed(ns_per_tick))
            .collect()
    }

    /// How long to wait before the next read: half the time until the next edge can come.
    pub fn pause(&self, now: Nanos) -> Span {
        const READS_AROUND_EDGE: i64 = 32;
        let Some(latest) = self.latest.map(|edge| edge.during) else {
            return SEARCHING_PAUSE;
        };
        let (period, period_uncertainty) = match self.earlier.map(|edge| edge.during) {
            Some(earlier) => (latest.middle().since(earlier.middle()), earlier.width()),
            None => (Span::SECOND, FIRST_PERIOD_UNCERTAINTY),
        };
        let uncertainty = latest.width() + period_uncertainty;
        let closest =
            Span(uncertainty.0 / READS_AROUND_EDGE).clamp(SHORTEST_PAUSE, SEARCHING_PAUSE);
        let distance = latest.middle().plus(period).since(now).abs() - uncertainty;
        Span(distance.0 / 2).clamp(closest, Span::from_millis(500))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reads for 12 s an RTC whose time in nanoseconds is `rtc` of the system's. The counter counts
    /// the system's nanoseconds. Returns the samples and the number of reads.
    fn sampled(read_ns: i64, rtc: impl Fn(i64) -> i64) -> Result<(Vec<Bracketed>, u32), RtcError> {
        let (mut now, mut samples) = (Nanos(0), Vec::new());
        let mut edges = Edges::new(now, 1.0);
        while now < Nanos(12_000_000_000) {
            let end = now.plus(Span(read_ns));
            let reading = RtcRead {
                seconds: rtc(now.0 + read_ns / 3) / 1_000_000_000,
                during: Interval { min: now, max: end },
                counters: [now, end].map(|time| Ticks(time.0.cast_unsigned())),
            };
            samples.extend(edges.push(Ok(reading), end)?);
            now = end.plus(edges.pause(end));
        }
        Ok((samples, edges.reads))
    }

    #[test]
    fn edges_are_bracketed_closely_with_few_reads_at_any_rate_and_across_a_setting() {
        for (per_mille, set_by) in [
            (1000, 0),
            (1015, 0),
            (985, 0),
            (1250, 0),
            (1000, -350_000_000),
        ] {
            let rtc = |ns: i64| {
                let setting = if ns > 4_700_000_000 { set_by } else { 0 };
                7_400_000_000 + ns / 1000 * per_mille + setting
            };
            let (samples, reads) = sampled(30_000, rtc).unwrap();
            assert!(samples.len() >= 10 && reads < 2500, "{per_mille}: {reads}");
            for sample in &samples {
                let truth = Nanos(rtc(sample.counter.0.cast_signed()));
                assert!(
                    (sample.before..=sample.after).contains(&truth),
                    "{sample:?}"
                );
            }
            let last = samples.last().unwrap();
            assert!(last.after.since(last.before) < Span(400_000), "{last:?}");
        }
    }

    #[test]
    fn a_stuck_slow_or_unreadable_rtc_is_given_up() {
        let stuck = sampled(30_000, |_| 5).unwrap_err();
        assert_eq!(stuck.to_string(), "does not advance");
        let slow = sampled(80_000_000, |ns| ns).unwrap_err();
        assert_eq!(slow.to_string(), "takes 80 ms to read");
        let mut edges = Edges::new(Nanos(0), 1.0);
        let mut fail_at = |ns| edges.push(Err(io::Error::other("no")), Nanos(ns));
        assert!(fail_at(1_000_000_000).is_ok());
        assert_eq!(
            fail_at(5_000_000_000).unwrap_err().to_string(),
            "cannot be read: no"
        );
    }
}
