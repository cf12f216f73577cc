//! Turns snapshots of the system clocks into the entries of a live model's page. It reads no clock
//! itself.
//!
//! Each [`Snapshot`] gives one *entry*, which has a *line* for each clock: a linear conversion from
//! the counter, with an error bound. The new lines start [`LEAD`] after the snapshot, and no lower
//! than the old ones end. So a counter value converts to the same time whenever it is asked for.
//! Later snapshots only replace its extrapolated bound by a measured one, or show that it must be
//! refused.
//!
//! RAW is `CLOCK_MONOTONIC_RAW`, which no daemon steers. A *gap* is the time between two snapshots.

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
    runs::CounterRuns,
    window::{Constraints, SampleWindow, round_up_to_u32},
};
use super::page::{Page, PageEntry, PageLine, Reason, SystemClock, writer::Writer};
use crate::{
    base::{
        Nanos, Span, Ticks,
        arithmetic::round,
        limits::{COUNTER_JUMP, CRYSTAL_WANDER, HARDEST_STEERING},
    },
    evidence::fit::rule::Rate,
    recording::observation::{Offsets, Sample},
};

/// The time between snapshots. A refresh costs some 60 us in a guest, half of it for waking up.
pub const PERIOD: Span = Span::from_millis(100);
/// The least time between snapshots. A new model starts at this period, and slows to [`PERIOD`].
pub const SHORTEST_PERIOD: Span = Span::from_millis(5);
/// The time from a snapshot to the start of its lines, within which they must be published.
pub const LEAD: Span = Span::from_millis(2);
/// How long a line serves if no other follows. A busy machine seldom holds a thread up for so long.
const LIFETIME: Span = Span::SECOND;
/// Two gaps must agree on the counter's rate before there is a line.
const FEWEST_SAMPLES: usize = 3;
/// After this many snapshots in a row without a new line, the period goes back to [`PERIOD`].
const QUICK_RETRIES: u32 = 16;

/// The clocks at one moment.
#[derive(Clone, Copy, Debug)]
pub struct Snapshot {
    /// The counter before anything else was read. The next three fields were read in their order here.
    pub began: Ticks,
    pub offsets: Offsets,
    pub monotonic: Sample,
    pub raw: Sample,
    /// The kernel says that the wall clock was set since the last snapshot that was accepted.
    pub was_set: bool,
    /// Why no bound can be given on this machine at all, if that is so.
    pub unusable: Option<Reason>,
}

/// Why the lines cannot go on from one snapshot to the next.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
enum Discontinuity {
    CounterJump,
    Suspend,
    /// The snapshots are too far apart to say what the clocks did between them.
    Hole,
}

#[derive(Debug)]
pub struct History {
    writer: Writer<Page>,
    monotonic: SampleWindow,
    raw: SampleWindow,
    recent: Recent,
    runs: CounterRuns,
    held: HeldOffsets,
    last: Option<Snapshot>,
    /// RAW's rate as of the latest line. It turns times into ticks.
    rate: Option<Rate>,
    /// The latest MONOTONIC and RAW that a reader may have been given before the last discontinuity.
    floors: [Nanos; 2],
    /// Entries before this one are withdrawn.
    oldest: u64,
    /// RAW at the first sample since the last discontinuity.
    since: Nanos,
    snapshots_without_line: u32,
}

impl History {
    pub fn new(page: Arc<Page>) -> Self {
        Self {
            writer: Writer::new(page),
            monotonic: SampleWindow::default(),
            raw: SampleWindow::default(),
            recent: Recent::default(),
            runs: CounterRuns::default(),
            held: HeldOffsets::default(),
            last: None,
            rate: None,
            floors: [Nanos::MIN; 2],
            oldest: 0,
            since: Nanos::MIN,
            snapshots_without_line: 0,
        }
    }

    pub fn has_line(&self) -> bool {
        self.recent.newest().is_some()
    }

    pub fn close(&self) {
        self.writer.close();
    }

    /// How long to wait for the next snapshot. After a start or a discontinuity the wait is the time
    /// since then, so it doubles until it reaches [`PERIOD`].
    pub fn pause(&self) -> Span {
        match (self.snapshots_without_line, &self.last) {
            (0, Some(last)) => (last.raw.before.since(self.since)).clamp(SHORTEST_PERIOD, PERIOD),
            (..QUICK_RETRIES, _) => SHORTEST_PERIOD,
            _ => PERIOD,
        }
    }

    /// Publishes what a snapshot shows, and returns whether it was accepted. It is dropped if its
    /// entry is too late to publish, or if it gives no rate to follow the present line. `counter`
    /// reads the counter.
    pub fn refresh(&mut self, snapshot: &Snapshot, counter: impl Fn() -> Ticks) -> bool {
        self.snapshots_without_line = self.snapshots_without_line.saturating_add(1);
        if let Some(last) = self.last
            && let Some(found) = self.find_discontinuity(&last, snapshot)
        {
            self.restart(&last, snapshot, found, counter);
        } else if !self.extend(snapshot, counter) {
            return false;
        }
        self.held = self.held.updated(&snapshot.offsets);
        self.last = Some(*snapshot);
        true
    }

    fn find_discontinuity(&self, last: &Snapshot, snapshot: &Snapshot) -> Option<Discontinuity> {
        let counters = [
            last.raw.counter,
            snapshot.began,
            snapshot.monotonic.counter,
            snapshot.raw.counter,
        ];
        let has_advanced = counters.is_sorted() && snapshot.began > last.raw.counter;
        if !has_advanced || self.raw.has_jumped(&snapshot.raw) {
            Some(Discontinuity::CounterJump)
        } else if self
            .held
            .has_moved(SystemClock::Boottime, &snapshot.offsets)
        {
            Some(Discontinuity::Suspend)
        } else if snapshot.raw.after.since(last.raw.before) >= LIFETIME - LEAD {
            Some(Discontinuity::Hole)
        } else {
            None
        }
    }

    /// Adds a snapshot that follows on from the last, and publishes its entry if there is one.
    fn extend(&mut self, snapshot: &Snapshot, counter: impl Fn() -> Ticks) -> bool {
        if self.raw.len() == 0 {
            self.since = snapshot.raw.before;
        }
        self.monotonic.push(snapshot.monotonic);
        self.raw.push(snapshot.raw);
        let Some(next) = self.plan(snapshot) else {
            if self.has_line() {
                self.drop_newest_samples();
                return false;
            }
            return true;
        };
        // Half of the lead is kept in reserve: a reader's counter may be a little ahead of this
        // thread's, or be read a little late.
        let deadline = next.entry.sampled.midpoint(next.entry.start);
        let is_in_time = || (next.entry.sampled..deadline).contains(&counter());
        if !self.writer.take_over(&next.entry, is_in_time) {
            self.drop_newest_samples();
            return false;
        }
        self.refuse_steps(snapshot);
        self.recent.push(&next);
        self.oldest = next.entry.oldest;
        self.rate = self.raw.rate();
        self.snapshots_without_line = 0;
        // An entry ends after the next sample, so two more samples are needed to measure it.
        self.recent
            .measure(&self.writer, [&self.monotonic, &self.raw], 2);
        true
    }

    fn drop_newest_samples(&mut self) {
        self.monotonic.pop();
        self.raw.pop();
    }

    /// The entry for the newest samples, if they give a rate.
    fn plan(&self, snapshot: &Snapshot) -> Option<Published> {
        if self.raw.len() < FEWEST_SAMPLES {
            return None;
        }
        let (raw_rate, steered_rate) = (self.raw.rate()?, self.monotonic.rate()?.mean);
        let start = snapshot.raw.counter.plus(ticks_in(LEAD, raw_rate));
        let mut entry = self.refusal(snapshot, start, raw_rate, Reason::Unmeasured);
        let mut until = entry.expires;
        if snapshot.unusable.is_some() {
            until = start;
        } else if let Some(repeated) = self.runs.first_repeated(&self.writer, start) {
            until = until.min(repeated);
            entry.reason = Reason::Jump;
        }

        let [monotonic_floor, raw_floor] = self.floors_at(start);
        let constraints = |floor, steering| Constraints {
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
        let monotonic = self
            .monotonic
            .line(constraints(monotonic_floor, steering))?;
        let raw = self
            .raw
            .line(constraints(raw_floor, CRYSTAL_WANDER * raw_rate.mean))?;
        let held = self.held.updated(&snapshot.offsets);
        entry.lines = SystemClock::ALL.map(|clock| {
            let mut line = if clock == SystemClock::Raw {
                raw
            } else {
                monotonic
            };
            line.base = line.base.plus(held.value(clock));
            line.bound.ns =
                round_up_to_u32(f64::from(line.bound.ns) + held.error(clock, &snapshot.offsets));
            line
        });
        Some(Published {
            number: self.writer.sequence,
            entry,
            snapshot: *snapshot,
            held,
        })
    }

    /// An entry that converts nothing.
    fn refusal(&self, snapshot: &Snapshot, start: Ticks, rate: Rate, reason: Reason) -> PageEntry {
        let sampled = snapshot.raw.counter;
        let mut entry = PageEntry {
            start,
            sampled,
            expires: sampled.plus(ticks_in(LIFETIME, rate)),
            run_first: self.runs.first,
            oldest: self.oldest,
            reason,
            lines: [PageLine::default(); _],
        };
        // Nothing shows when the machine became unusable, so all earlier entries are withdrawn too.
        if let Some(reason) = snapshot.unusable {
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

    /// Refuses the last gap on REALTIME and TAI, if the clock was stepped in it.
    fn refuse_steps(&mut self, snapshot: &Snapshot) {
        for clock in [SystemClock::Realtime, SystemClock::Tai] {
            if snapshot.was_set || self.held.has_moved(clock, &snapshot.offsets) {
                self.recent
                    .refuse_last_gap(&self.writer, &[clock], Reason::Jump);
            }
        }
    }

    /// Refuses every counter value from the last snapshot on, until there are samples for a new line.
    fn restart(
        &mut self,
        last: &Snapshot,
        snapshot: &Snapshot,
        found: Discontinuity,
        counter: impl Fn() -> Ticks,
    ) {
        let reason = match found {
            Discontinuity::CounterJump | Discontinuity::Suspend => Reason::Jump,
            Discontinuity::Hole => Reason::Unmeasured,
        };
        self.recent
            .refuse_last_gap(&self.writer, &SystemClock::ALL, reason);
        self.recent
            .measure(&self.writer, [&self.monotonic, &self.raw], 1);
        if let Some(rate) = self.rate {
            // RAW stands still in a suspend, as do the programs that read the counter.
            let awake = snapshot.raw.after.since(last.raw.before);
            let slowest = (rate.mean - rate.uncertainty) / (1.0 + COUNTER_JUMP);
            let awake_ticks = round(awake.as_f64().max(0.0) / slowest);
            let reach_before = last.raw.counter.plus(awake_ticks);
            let least_after = snapshot.raw.counter.plus(-awake_ticks);

            // Unless the counter jumped right past the old lines, they have been in use until now.
            let newest = self.recent.newest();
            let was_in_use = newest.is_some_and(|newest| least_after < newest.expires);
            let used_until = if was_in_use { counter() } else { reach_before };
            self.floors = self.floors_at(used_until.max(reach_before));

            let mut start = snapshot.raw.counter;
            if found == Discontinuity::CounterJump {
                // The counter may have made several jumps, and had values in between. If an earlier run
                // (the entries between two jumps) had those values too, it must no longer convert them.
                let repeated = self.runs.first_repeated(&self.writer, reach_before);
                if repeated.is_some_and(|value| value < least_after) {
                    self.oldest = self.oldest.max(self.runs.first);
                }
                self.runs.begin(&self.writer, reach_before.max(least_after));
                start = least_after;
            }
            let entry = self.refusal(snapshot, start, rate, reason);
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
