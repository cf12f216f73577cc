//! Reads the system clocks, alone or around a read of the CPU's counter.
//!
//! A time namespace shifts MONOTONIC, `MONOTONIC_RAW` and BOOTTIME. That shift is taken out here,
//! so that the readings agree with those of the kernel and of eBPF.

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

/// Attempts at a bracket. The first runs on cold caches, and an interrupt seldom hits two.
const ATTEMPTS: usize = 4;

/// A counter value between two readings of a clock.
#[derive(Clone, Copy, Debug)]
pub struct Bracketed {
    pub before: Nanos,
    pub counter: Ticks,
    pub after: Nanos,
}

/// Alternates `read` with reads of the counter a few times, and returns the narrowest bracket.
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

/// Reads the system clocks as the initial time namespace sees them.
#[derive(Clone, Copy, Debug)]
pub struct SystemClocks(TimeNamespace);

impl SystemClocks {
    /// `namespace` is the shift of this process's clocks, if there is any.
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

    /// How far a reading of MONOTONIC or `MONOTONIC_RAW` may be off. It is zero unless /proc hides
    /// the namespace's shift, so that the shift had to be measured.
    pub fn uncertainty(self) -> Span {
        self.0.measured_within_ns.unwrap_or_default()
    }

    pub fn bracket(self, clock: clockid_t) -> Bracketed {
        let read = bracket(|| Some(self.read(clock))).expect("the reads cannot fail");
        Bracketed {
            before: read.before.plus(-self.uncertainty()),
            after: read.after.plus(self.uncertainty()),
            ..read
        }
    }

    /// Measures the counter's period to about 1%, in 12 ms. That is enough to turn an uncertainty
    /// of a few ticks into nanoseconds.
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

    /// An interval that contains `clock` minus MONOTONIC.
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

    /// REALTIME minus MONOTONIC, exactly. The coarse clocks move only at a timer tick, so their
    /// difference is exact unless a tick comes between the reads.
    fn exact_realtime_offset(self) -> Option<Span> {
        let [before, realtime, after] = [
            CLOCK_MONOTONIC_COARSE,
            CLOCK_REALTIME_COARSE,
            CLOCK_MONOTONIC_COARSE,
        ]
        .map(|clock| self.read(clock));
        (before == after).then(|| realtime.since(before))
    }

    /// Each clock minus MONOTONIC. A step or a suspend during the call may show in only some of the
    /// offsets.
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
            realtime: narrowed(realtime, exact).widen(self.uncertainty()),
            tai: narrowed(tai, exact.map(|ns| ns + leap_seconds)).widen(self.uncertainty()),
        }
    }

    /// [`Self::offsets_once`], repeated until two results in a row agree.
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
