//! Tracks the limits on a clock's rate that are known without its samples: from the kernel's
//! steering, from the user, or from the margins that were stored when a recording was thinned.
//!
//! A limit is a *spread*: the width of the range in which the rate stays in the *gap* between two
//! samples. RAW and the perf clocks are the counter times a constant, so theirs is zero.
//! MONOTONIC's is the sum of the changes of steering in the gap, plus rounding. Steering is seen by
//! *polls* of `adjtimex`, and by eBPF *hooks* on the calls that steer. `fit/mod.rs` has the
//! glossary.

use std::collections::VecDeque;

use serde::Serialize;

use crate::{
    base::{
        Clock, Interval, Nanos,
        limits::{FREQUENCY_STEERING, HARDEST_STEERING, MULTIPLIER_STEP, TICK_DELAY},
        time::SECOND,
    },
    evidence::{caps::note, clocksource::Oscillator, state::LONG_STALL, thinned::ThinnedStretches},
    recording::observation::{Action, ClockCall, Poll, Timex},
};

/// Samples are fitted within minutes, so older changes are forgotten.
const MOST_CHANGES: usize = 1 << 14;

/// Where the limit on a clock's rate comes from.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[cfg_attr(feature = "internals", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum LimitSource {
    /// The kernel computes the clock from the counter, and nothing steers it.
    Counter,
    /// The hooks saw every call that steers it.
    Calls,
    /// The polls of `adjtimex` saw its steering.
    Polls,
    /// The user stated the limit.
    User,
    /// The samples that were removed to save room showed how far it strayed.
    Thinning,
    /// Nothing states a limit, or the samples refute it, so it is what the samples nearby show.
    Samples,
}

impl LimitSource {
    /// Whether the clock is known to be straight most of the time: by the kernel, or because only
    /// quiet recordings are thinned.
    pub fn is_of_the_kernel(self) -> bool {
        !matches!(self, Self::User | Self::Samples)
    }
}

/// The stated limit for one gap.
#[derive(Clone, Copy, Debug)]
pub struct Limit {
    /// For [`LimitSource::Samples`], the spread that the samples show must be added to `share`.
    pub source: LimitSource,
    /// The spread, as a share of the clock's rate.
    pub share: f64,
    /// The part of `share` that is the rounding of the kernel's multiplier. It does not add up over
    /// gaps.
    pub rounding: f64,
    /// How far the clock may have left the line between the two samples, beyond what `share`
    /// allows.
    pub stray_ns: f64,
}

#[derive(Clone, Copy, Debug)]
struct RateChange {
    /// The time from the poll before the change to the poll after it. Changes are sorted by this.
    polls: Interval<Nanos>,
    during: Interval<Nanos>,
    /// The size of the change, as a share of the rate.
    size: f64,
    /// Whether `size` is all that changed. If not, the rate may have gone farther and come back.
    is_complete: bool,
}

/// What a poll says of the steering.
#[derive(Clone, Copy, Debug)]
struct Settings {
    during: Interval<Nanos>,
    wall: Nanos,
    timex: Option<Timex>,
    anonymous_calls: u64,
    is_on_counter: bool,
}

#[derive(Clone, Debug, Default)]
pub struct StatedLimits {
    /// The spread that the user states, as a share of the rate.
    pub by_user: Option<f64>,
    pub is_table: bool,
    pub has_hooks: bool,
    pub thinned: ThinnedStretches,
    /// When the polls showed the counter as the clocksource.
    on_counter: Vec<Interval<Nanos>>,
    multiplier_step: Option<f64>,
    changes: VecDeque<RateChange>,
    /// Changes before this time have been forgotten.
    forgotten: Option<Nanos>,
    latest: Option<Settings>,
    /// The poll before the latest, until the calls between the two have come.
    unsettled: Option<Settings>,
    calls: VecDeque<ClockCall>,
    /// The least and the most that the PLL and `adjtime` are adding to the rate.
    slew: Option<(f64, f64)>,
}

impl StatedLimits {
    pub fn push_poll(&mut self, poll: &Poll) {
        self.settle();
        let is_on_counter = Oscillator::of(&poll.clocksource) == Oscillator::Counter;
        let during = Interval::between(poll.at, poll.at.plus(poll.took_ns));
        let goes_on = self.latest.is_some_and(|old| old.is_on_counter);
        match self.on_counter.last_mut() {
            Some(stretch) if is_on_counter && goes_on => stretch.max = during.max,
            _ if is_on_counter => note(&mut self.on_counter, during),
            _ => {}
        }
        if let Some(vdso) = poll.vdso {
            self.multiplier_step = Some(1.0 / f64::from(vdso.monotonic.mult.max(1)));
        }
        self.unsettled = self.latest.replace(Settings {
            during,
            wall: poll.wall_time(),
            timex: poll.timex,
            anonymous_calls: poll.losses.anonymous_calls,
            is_on_counter,
        });
    }

    pub fn push_call(&mut self, call: &ClockCall) {
        let steers = call.clock == Clock::Realtime && call.action == Action::Adjust;
        if steers && self.calls.len() < MOST_CHANGES {
            self.calls.push_back(call.clone());
        }
    }

    /// Notes a pause in the recording: nothing is known of the steering until the next poll.
    pub fn pause(&mut self) {
        self.settle();
        (self.latest, self.slew) = (None, None);
    }

    /// Works out the changes between the last two polls. A recording has a poll, then the calls up
    /// to it, and then the samples, so this is due before any of those samples is fitted.
    pub fn settle(&mut self) {
        let Some((old, new)) = self.unsettled.take().zip(self.latest) else {
            return;
        };
        let polls = Interval::between(old.during.min, new.during.max.plus(TICK_DELAY));
        let Some((mut timex, polled)) = old.timex.zip(new.timex) else {
            return self.add(polls, polls, 0.0, false);
        };
        let mut is_complete = self.has_hooks || polls.width() < LONG_STALL;
        let mut is_flooded = new.anonymous_calls > old.anonymous_calls;
        let is_between = |call: &mut ClockCall| call.during.max <= new.during.max;
        while let Some(call) = self.calls.pop_front_if(is_between) {
            let earlier_ppb = timex.steady_ppb();
            timex.tick = call.tick.unwrap_or(timex.tick);
            timex.freq = call.freq.unwrap_or(timex.freq);
            let during = Interval::between(call.during.min, call.during.max.plus(TICK_DELAY));
            let size = (timex.steady_ppb() - earlier_ppb).abs() / 1e9;
            self.add(polls, during, size, true);
            is_complete &= call.tick.is_some() || call.freq.is_some();
            is_flooded |= call.count > 1;
        }
        if is_flooded {
            return self.add(polls, polls, 2.0 * HARDEST_STEERING, true);
        }
        let unexplained = (polled.steady_ppb() - timex.steady_ppb()).abs() / 1e9;
        // The kernel starts each slew as a second of the wall clock begins (`second_overflow`).
        let second = |wall: Nanos| wall.0.div_euclid(SECOND);
        let is_new_second =
            second(old.wall.plus(-TICK_DELAY)) != second(new.wall.plus(new.during.width()));
        let slewed = self.change_of_slew([timex, polled], is_new_second);
        self.add(
            polls,
            polls,
            unexplained + slewed,
            is_complete && unexplained == 0.0,
        );
    }

    /// The most that the slew can have changed between two polls, as a share of the rate.
    fn change_of_slew(&mut self, polled: [Timex; 2], is_new_second: bool) -> f64 {
        let hull = |a: (f64, f64), b: (f64, f64)| (a.0.min(b.0), a.1.max(b.1));
        let range = |values: [f64; 2]| (values[0].min(values[1]), values[0].max(values[1]));
        // The PLL takes a share of its offset each second, and a poll shows what is left.
        let [old, new] = polled.map(|timex| {
            let (offset_s, parts) = (timex.offset_ns as f64 / 1e9, timex.pll_parts());
            range([offset_s / parts, offset_s / (parts - 1.0)])
        });
        let by_pll = hull(old, new);
        let by_adjtime = range(polled.map(|timex| {
            (timex.adjtime_us as f64 / 1e6).clamp(-FREQUENCY_STEERING, FREQUENCY_STEERING)
        }));
        let next = (by_pll.0 + by_adjtime.0, by_pll.1 + by_adjtime.1);
        let slew = self.slew.get_or_insert(next);
        if !is_new_second && polled[0].pending_offset() == polled[1].pending_offset() {
            return 0.0;
        }
        let both = hull(*slew, next);
        *slew = if is_new_second { next } else { both };
        both.1 - both.0
    }

    fn add(
        &mut self,
        polls: Interval<Nanos>,
        during: Interval<Nanos>,
        size: f64,
        is_complete: bool,
    ) {
        if size == 0.0 && is_complete {
            return;
        }
        if self.changes.len() == MOST_CHANGES {
            self.forgotten = self.changes.pop_front().map(|old| old.polls.max);
        }
        self.changes.push_back(RateChange {
            polls,
            during,
            // The kernel steers by a share of RAW's rate, and MONOTONIC may be that much slower.
            size: size / (1.0 - HARDEST_STEERING),
            is_complete,
        });
    }

    /// The changes of a clock's rate that may lie in a time.
    fn changes(&self, clock: Clock, during: Interval<Nanos>) -> impl Iterator<Item = &RateChange> {
        let first = (self.changes).partition_point(|change| change.polls.max < during.min);
        let later = self.changes.range(first..);
        later
            .take_while(move |change| clock == Clock::Monotonic && change.polls.min <= during.max)
            .filter(move |change| change.during.overlaps(during))
    }

    /// Returns the first time in `during` at which the limit changes, or else the end of `during`.
    pub fn steady_until(&self, clock: Clock, during: Interval<Nanos>) -> Nanos {
        let changes = self.changes(clock, during);
        let edges = changes.flat_map(|change| [change.during.min, change.during.max]);
        (edges.filter(|&edge| edge > during.min)).fold(during.max, Nanos::min)
    }

    /// The limit on a clock between two samples that were taken at these times.
    pub fn limit(&self, clock: Clock, during: Interval<Nanos>) -> Limit {
        let stray_ns = self
            .thinned
            .margin(clock, during)
            .unwrap_or_default()
            .as_f64();
        let is_thinned = |at| self.thinned.margin(clock, Interval::exactly(at)).is_some();
        let (mut source, mut share) = self.by_kernel(clock, during);
        if is_thinned(during.min) && is_thinned(during.max) {
            (source, share) = (LimitSource::Thinning, 0.0);
        } else if let (Some(by_user), LimitSource::Samples) = (self.by_user, source) {
            (source, share) = (LimitSource::User, share + by_user);
        }
        Limit {
            source,
            share,
            rounding: if matches!(source, LimitSource::Calls | LimitSource::Polls) {
                self.rounding()
            } else {
                0.0
            },
            stray_ns,
        }
    }

    /// Returns one step of MONOTONIC's multiplier, as a share of the rate.
    fn rounding(&self) -> f64 {
        self.multiplier_step.unwrap_or(MULTIPLIER_STEP)
    }

    /// Returns the source and the spread, as a share of the rate, by the kernel's state alone.
    fn by_kernel(&self, clock: Clock, during: Interval<Nanos>) -> (LimitSource, f64) {
        let holds = |on: &Interval<Nanos>| on.contains(during.min) && on.contains(during.max);
        let is_on_counter = self.on_counter.iter().rev().any(holds);
        if clock != Clock::Monotonic {
            let is_computed = (clock.is_scheduler_clock() && !self.is_table)
                || (clock == Clock::MonotonicRaw && is_on_counter);
            if is_computed {
                return (LimitSource::Counter, 0.0);
            }
            return (LimitSource::Samples, 0.0);
        }
        let mut is_complete = is_on_counter && self.forgotten < Some(during.min);
        let mut share = 0.0;
        for change in self.changes(clock, during) {
            share += change.size;
            is_complete &= change.is_complete;
        }
        let rounded = share + self.rounding();
        match (is_complete, self.has_hooks) {
            (true, true) => (LimitSource::Calls, rounded),
            (true, false) => (LimitSource::Polls, rounded),
            (false, _) => (LimitSource::Samples, share),
        }
    }
}
