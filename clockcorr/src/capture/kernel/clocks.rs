//! The system clocks as the initial time namespace sees them, and bracketed reads of them.

use std::time::Duration;

use libc::{
    CLOCK_BOOTTIME, CLOCK_MONOTONIC, CLOCK_MONOTONIC_COARSE, CLOCK_MONOTONIC_RAW, CLOCK_REALTIME,
    CLOCK_REALTIME_COARSE, CLOCK_TAI, clockid_t,
};

use crate::{
    base::{Interval, Nanos, Span, Ticks, arithmetic::round, stats::median},
    capture::sys::{self, counter},
    recording::observation::{Offsets, TimeNamespace},
};

/// Reads per bracket. The first runs on cold caches, and an interrupt seldom hits two.
const ATTEMPTS: usize = 4;

/// A counter value between two readings of a clock.
#[derive(Clone, Copy, Debug)]
pub struct Bracketed {
    pub before: Nanos,
    pub counter: Ticks,
    pub after: Nanos,
}

/// The narrowest of a few brackets by `read`, each of which shares an end with the next.
pub fn bracket(mut read: impl FnMut() -> Option<Nanos>) -> Option<Bracketed> {
    let mut before = read()?;
    let mut best: Option<Bracketed> = None;
    for _ in 0..ATTEMPTS {
        let (counter, after) = (counter::read(), read()?);
        if best.is_none_or(|best| after.since(before).abs() < best.after.since(best.before).abs()) {
            best = Some(Bracketed {
                before,
                counter,
                after,
            });
        }
        before = after;
    }
    best
}

#[derive(Clone, Copy, Debug)]
pub struct SystemClocks(TimeNamespace);

impl SystemClocks {
    pub fn new(namespace: Option<TimeNamespace>) -> Self {
        Self(namespace.unwrap_or_default())
    }

    #[inline]
    pub fn read(self, clock: clockid_t) -> Nanos {
        let shift = match clock {
            CLOCK_MONOTONIC | CLOCK_MONOTONIC_RAW | CLOCK_MONOTONIC_COARSE => self.0.monotonic_ns,
            CLOCK_BOOTTIME => self.0.boottime_ns,
            _ => Span::ZERO,
        };
        sys::clocks::read(clock)
            .expect("every supported kernel has the system clocks")
            .plus(-shift)
    }

    #[inline]
    pub fn now(self) -> Nanos {
        self.read(CLOCK_MONOTONIC)
    }

    /// How far a reading of MONOTONIC or RAW may be off, because its shift was only measured.
    pub fn doubt(self) -> Span {
        self.0.measured_within_ns.unwrap_or_default()
    }

    pub fn bracket(self, clock: clockid_t) -> Bracketed {
        let read = bracket(|| Some(self.read(clock))).expect("the reads cannot fail");
        Bracketed {
            before: read.before.plus(-self.doubt()),
            after: read.after.plus(self.doubt()),
            ..read
        }
    }

    /// Good to a percent, which is enough to turn a few ticks of slack into nanoseconds.
    pub fn rough_ns_per_tick(self) -> f64 {
        let attempt = |_| {
            let first = self.bracket(CLOCK_MONOTONIC_RAW);
            std::thread::sleep(Duration::from_millis(4));
            let last = self.bracket(CLOCK_MONOTONIC_RAW);
            last.after.since(first.after).as_f64() / last.counter.since(first.counter) as f64
        };
        // The thread may wake on another CPU, whose counter may be anywhere.
        median((0..3).map(attempt))
            .filter(|ns| (1e-3..1e4).contains(ns))
            .unwrap_or(1.0)
    }

    /// A clock minus MONOTONIC.
    pub fn offset(self, clock: clockid_t) -> Interval<Span> {
        let attempt = |_| {
            let cpu = rustix::thread::sched_getcpu();
            let (before, other, after) = (self.now(), self.read(clock), self.now());
            let offset = Interval {
                min: other.since(after.max(before)),
                max: other.since(before.min(after)),
            };
            (cpu != rustix::thread::sched_getcpu(), offset)
        };
        let best = (0..ATTEMPTS)
            .map(attempt)
            .min_by_key(|(migrated, offset)| (*migrated, offset.width()));
        best.map(|(_, offset)| offset).unwrap_or_default()
    }

    /// The coarse clocks move only at a tick, so between ticks their difference is the exact
    /// offset.
    fn exact_realtime_offset(self) -> Option<Span> {
        let [before, realtime, after] = [
            CLOCK_MONOTONIC_COARSE,
            CLOCK_REALTIME_COARSE,
            CLOCK_MONOTONIC_COARSE,
        ]
        .map(|clock| self.read(clock));
        (before == after).then(|| realtime.since(before))
    }

    /// A step or a suspend meanwhile may show in only some of them.
    pub fn offsets_once(self) -> Offsets {
        let narrowed = |offset: Interval<Span>, exact: Option<Span>| {
            exact
                .filter(|&ns| offset.contains(ns))
                .map_or(offset, Interval::exactly)
        };
        let exact = self.exact_realtime_offset();
        let [boottime, realtime, tai, raw] = [
            CLOCK_BOOTTIME,
            CLOCK_REALTIME,
            CLOCK_TAI,
            CLOCK_MONOTONIC_RAW,
        ]
        .map(|clock| self.offset(clock));
        let leap_seconds = Span::from_secs(round((tai.middle() - realtime.middle()).as_secs_f64()));
        Offsets {
            raw,
            boottime,
            realtime: narrowed(realtime, exact).widen(self.doubt()),
            tai: narrowed(tai, exact.map(|ns| ns + leap_seconds)).widen(self.doubt()),
        }
    }

    pub fn offsets(self) -> Offsets {
        // A step or a suspend between the reads would show in one clock a poll before the others.
        let mut offsets = self.offsets_once();
        for _ in 0..ATTEMPTS {
            let earlier = std::mem::replace(&mut offsets, self.offsets_once());
            if earlier.boottime.overlaps(offsets.boottime)
                && earlier.realtime.overlaps(offsets.realtime)
            {
                return earlier;
            }
        }
        offsets
    }
}
