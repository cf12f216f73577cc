//! Turns readings of the clocks into the entries of a page. It reads no clock itself.
//!
//! Each reading gives one entry, whose lines begin a moment later and no lower than the old ones
//! end. So a counter value converts to the same time whenever it is asked for. Later readings only
//! replace its bound by a measured one, or show that it must be refused.

mod offsets;
mod recent;
mod runs;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;
mod window;

use std::sync::Arc;

use self::{
    offsets::HeldOffsets,
    recent::{Published, Recent},
    runs::Runs,
    window::{Terms, Track, whole},
};
use super::page::{Entry, Line, Page, Reason, SystemClock, writer::Writer};
use crate::{
    base::{
        Nanos, Span, Ticks,
        arithmetic::round,
        limits::{COUNTER_JUMP, CRYSTAL_WANDER, HARDEST_STEERING},
    },
    evidence::fit::rule::Rate,
    recording::observation::{Offsets, Sample},
};

/// The time between readings. A refresh costs some 60 us in a guest, half of it for waking up.
pub const PERIOD: Span = Span::from_millis(100);
/// The least time between readings, which is where it starts from.
pub const SHORTEST_PERIOD: Span = Span::from_millis(5);
/// From a reading to the start of its lines. They must be published in that time.
pub const LEAD: Span = Span::from_millis(2);
/// How long a line serves if no other follows. A busy machine seldom holds a thread up for so long.
const LIFETIME: Span = Span::SECOND;
/// Two gaps must agree on the counter's rate before there is a line.
const FEWEST_SAMPLES: usize = 3;
/// After this many readings without a line, there is no more hurry.
const HURRIED_READINGS: u32 = 16;

/// The clocks at one moment.
#[derive(Clone, Copy, Debug)]
pub struct Reading {
    /// The counter before anything else was read. The rest was read in this order.
    pub began: Ticks,
    pub offsets: Offsets,
    pub monotonic: Sample,
    pub raw: Sample,
    /// The kernel says that the wall clock was set since the last reading that was taken in.
    pub was_set: bool,
    /// What keeps this machine from having any true bound.
    pub unfit: Option<Reason>,
}

/// Why the lines cannot go on from one reading to the next.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
enum Break {
    CounterJump,
    Suspend,
    /// The readings are too far apart to say what the clocks did between them.
    Hole,
}

#[derive(Debug)]
pub struct History {
    writer: Writer<Page>,
    monotonic: Track,
    raw: Track,
    recent: Recent,
    runs: Runs,
    held: HeldOffsets,
    last: Option<Reading>,
    /// RAW's rate as of the latest line. It turns times into ticks.
    rate: Option<Rate>,
    /// The latest MONOTONIC and RAW that a reader may have been given before the last break.
    floors: [Nanos; 2],
    /// Entries before this one are withdrawn.
    oldest: u64,
    /// RAW at the first sample since the last break.
    since: Nanos,
    readings_without_line: u32,
}

impl History {
    pub fn new(page: Arc<Page>) -> Self {
        Self {
            writer: Writer::new(page),
            monotonic: Track::default(),
            raw: Track::default(),
            recent: Recent::default(),
            runs: Runs::default(),
            held: HeldOffsets::default(),
            last: None,
            rate: None,
            floors: [Nanos::MIN; 2],
            oldest: 0,
            since: Nanos::MIN,
            readings_without_line: 0,
        }
    }

    pub fn has_line(&self) -> bool {
        self.recent.newest().is_some()
    }

    pub fn close(&self) {
        self.writer.close();
    }

    /// How long to wait for the next reading. A young line is checked again at twice its age.
    pub fn pause(&self) -> Span {
        match (self.readings_without_line, &self.last) {
            (0, Some(last)) => (last.raw.before.since(self.since)).clamp(SHORTEST_PERIOD, PERIOD),
            (..HURRIED_READINGS, _) => SHORTEST_PERIOD,
            _ => PERIOD,
        }
    }

    /// Returns whether the reading was taken in; it is not if it got stale meanwhile. `counter`
    /// reads the counter.
    pub fn refresh(&mut self, reading: &Reading, counter: impl Fn() -> Ticks) -> bool {
        self.readings_without_line = self.readings_without_line.saturating_add(1);
        if let Some(last) = self.last
            && let Some(found) = self.find_break(&last, reading)
        {
            self.restart(&last, reading, found, counter);
        } else if !self.extend(reading, counter) {
            return false;
        }
        self.held = self.held.updated(&reading.offsets);
        self.last = Some(*reading);
        true
    }

    fn find_break(&self, last: &Reading, reading: &Reading) -> Option<Break> {
        let counters = [
            last.raw.counter,
            reading.began,
            reading.monotonic.counter,
            reading.raw.counter,
        ];
        let has_advanced = counters.is_sorted() && reading.began > last.raw.counter;
        if !has_advanced || self.raw.has_jumped(&reading.raw) {
            Some(Break::CounterJump)
        } else if self.held.has_moved(SystemClock::Boottime, &reading.offsets) {
            Some(Break::Suspend)
        } else if reading.raw.after.since(last.raw.before) >= LIFETIME - LEAD {
            Some(Break::Hole)
        } else {
            None
        }
    }

    fn extend(&mut self, reading: &Reading, counter: impl Fn() -> Ticks) -> bool {
        if self.raw.len() == 0 {
            self.since = reading.raw.before;
        }
        self.monotonic.push(reading.monotonic);
        self.raw.push(reading.raw);
        let Some(next) = self.plan(reading) else {
            if self.has_line() {
                self.take_back();
                return false;
            }
            return true;
        };
        // A reader's counter may be a little ahead of this one, or be read a little late.
        let deadline = next.entry.sampled.midpoint(next.entry.start);
        let is_in_time = || (next.entry.sampled..deadline).contains(&counter());
        if !self.writer.take_over(&next.entry, is_in_time) {
            self.take_back();
            return false;
        }
        self.refuse_steps(reading);
        self.recent.push(&next);
        self.oldest = next.entry.oldest;
        self.rate = self.raw.rate();
        self.readings_without_line = 0;
        // An entry ends after the next sample, so it takes the one after that to measure it.
        self.recent
            .measure(&self.writer, [&self.monotonic, &self.raw], 2);
        true
    }

    fn take_back(&mut self) {
        self.monotonic.pop();
        self.raw.pop();
    }

    /// The entry for the newest samples, if they give a rate.
    fn plan(&self, reading: &Reading) -> Option<Published> {
        if self.raw.len() < FEWEST_SAMPLES {
            return None;
        }
        let (raw_rate, steered_rate) = (self.raw.rate()?, self.monotonic.rate()?.mean);
        let start = reading.raw.counter.plus(ticks_in(LEAD, raw_rate));
        let mut entry = self.refusal(reading, start, raw_rate, Reason::Unmeasured);
        let mut until = entry.expires;
        if reading.unfit.is_some() {
            until = start;
        } else if let Some(repeated) = self.runs.first_repeated(&self.writer, start) {
            until = until.min(repeated);
            entry.reason = Reason::Jump;
        }

        let [monotonic_floor, raw_floor] = self.floors_at(start);
        let terms = |floor, steering| Terms {
            start,
            until,
            floor,
            catch_up_ticks: ticks_in(PERIOD, raw_rate) as f64,
            steering,
        };
        // The kernel keeps MONOTONIC's rate within a share of RAW's, whatever it is now.
        let fastest_raw = raw_rate.mean * (1.0 + CRYSTAL_WANDER) + raw_rate.uncertainty;
        let steering = (1.0 + HARDEST_STEERING) * fastest_raw - raw_rate.mean
            + (steered_rate - raw_rate.mean).abs();
        let monotonic = self.monotonic.line(terms(monotonic_floor, steering))?;
        let raw = self
            .raw
            .line(terms(raw_floor, CRYSTAL_WANDER * raw_rate.mean))?;
        let held = self.held.updated(&reading.offsets);
        entry.lines = SystemClock::ALL.map(|clock| {
            let mut line = if clock == SystemClock::Raw {
                raw
            } else {
                monotonic
            };
            line.base = line.base.plus(held.value(clock));
            line.bound.ns = whole(f64::from(line.bound.ns) + held.error(clock, &reading.offsets));
            line
        });
        Some(Published {
            number: self.writer.sequence,
            entry,
            reading: *reading,
            held,
        })
    }

    /// An entry that converts nothing.
    fn refusal(&self, reading: &Reading, start: Ticks, rate: Rate, reason: Reason) -> Entry {
        let sampled = reading.raw.counter;
        let mut entry = Entry {
            start,
            sampled,
            expires: sampled.plus(ticks_in(LIFETIME, rate)),
            run_first: self.runs.first,
            oldest: self.oldest,
            reason,
            lines: [Line::default(); _],
        };
        // Nothing shows since when it has been so, so the history goes too.
        if let Some(reason) = reading.unfit {
            entry.reason = reason;
            entry.oldest = self.writer.sequence;
        }
        entry
    }

    /// The latest MONOTONIC and RAW that a reader may have been given for values up to `reach`.
    fn floors_at(&self, reach: Ticks) -> [Nanos; 2] {
        let Some(entry) = self.recent.newest() else {
            return self.floors;
        };
        let passed = reach.min(entry.expires).0.saturating_sub(entry.start.0);
        [SystemClock::Monotonic, SystemClock::Raw]
            .map(|clock| entry.lines[clock as usize].after(passed))
    }

    fn refuse_steps(&mut self, reading: &Reading) {
        for clock in [SystemClock::Realtime, SystemClock::Tai] {
            if reading.was_set || self.held.has_moved(clock, &reading.offsets) {
                self.recent
                    .refuse_last_gap(&self.writer, &[clock], Reason::Jump);
            }
        }
    }

    /// Refuses all from the last reading on, until there are samples for a new line.
    fn restart(
        &mut self,
        last: &Reading,
        reading: &Reading,
        found: Break,
        counter: impl Fn() -> Ticks,
    ) {
        let reason = match found {
            Break::CounterJump | Break::Suspend => Reason::Jump,
            Break::Hole => Reason::Unmeasured,
        };
        self.recent
            .refuse_last_gap(&self.writer, &SystemClock::ALL, reason);
        self.recent
            .measure(&self.writer, [&self.monotonic, &self.raw], 1);
        if let Some(rate) = self.rate {
            // RAW stands still in a suspend, as do the programs that read the counter.
            let awake = reading.raw.after.since(last.raw.before);
            let slowest = (rate.mean - rate.uncertainty) / (1.0 + COUNTER_JUMP);
            let awake_ticks = round(awake.as_f64().max(0.0) / slowest);
            let reach_before = last.raw.counter.plus(awake_ticks);
            let least_after = reading.raw.counter.plus(-awake_ticks);

            // Unless the counter jumped right past the old lines, they have been in use until now.
            let newest = self.recent.newest();
            let was_in_use = newest.is_some_and(|newest| least_after < newest.expires);
            let used_until = if was_in_use { counter() } else { reach_before };
            self.floors = self.floors_at(used_until.max(reach_before));

            let mut start = reading.raw.counter;
            if found == Break::CounterJump {
                // It may have got there in several jumps, and had values in between. If an earlier
                // run had those too, it must no longer convert them.
                let repeated = self.runs.first_repeated(&self.writer, reach_before);
                if repeated.is_some_and(|value| value < least_after) {
                    self.oldest = self.oldest.max(self.runs.first);
                }
                self.runs.begin(&self.writer, reach_before.max(least_after));
                start = least_after;
            }
            let entry = self.refusal(reading, start, rate, reason);
            self.oldest = entry.oldest;
            self.writer.append(&entry);
        }
        self.monotonic.clear();
        self.raw.clear();
        self.recent.clear();
    }
}

fn ticks_in(span: Span, rate: Rate) -> i64 {
    round(span.as_f64() / rate.mean)
}
