//! Keeps the history of the kernel's clock state, as the recorder's periodic *polls* saw it: the
//! offsets between the system clocks, the clocksource, the `adjtimex` settings and the like.
//!
//! Times are on MONOTONIC, and RAW is `MONOTONIC_RAW`. A *stall* is a long time without a poll.

use super::{
    Oscillator, caps::note, clocksource, gaps::Gaps, read_cost::ReadCost, steering::Steering,
};
use crate::{
    base::{Clock, Interval, Nanos, Span, arithmetic::round, cpus::CpuList, stats::Thinned},
    recording::observation::{BpfClock, Losses, Poll, Pvclock, Vdso},
};

/// Eight polling periods. In a longer stall, a clock could have been changed and changed back
/// unseen.
pub const LONG_STALL: Span = Span::from_millis(800);

/// Past this many stalls, the latest is extended to take in the next.
const MOST_UNPOLLED: usize = 1 << 16;

/// A value, and the first and last time that it was seen without a change between.
#[derive(Clone, Debug)]
pub struct PolledValue<T> {
    pub value: T,
    /// The time from the end of the first poll that saw it to the start of the last.
    pub seen: Interval<Nanos>,
}

/// The successive values of one polled quantity.
#[derive(Clone, Debug)]
pub struct History<T>(pub Vec<PolledValue<T>>);

impl<T> Default for History<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Clone> History<T> {
    /// Adds a poll's reading. `agree` combines the known value with it, or returns `None` if the
    /// value has changed.
    fn push(&mut self, poll: &Poll, value: &T, agree: impl Fn(&T, &T) -> Option<T>) {
        if let Some(held) = self.0.last_mut()
            && let Some(combined) = agree(&held.value, value)
        {
            *held = PolledValue {
                value: combined,
                seen: Interval {
                    max: poll.at.max(held.seen.max),
                    ..held.seen
                },
            };
        } else {
            let seen = Interval {
                min: poll.at.plus(poll.took_ns),
                max: poll.at,
            };
            note(
                &mut self.0,
                PolledValue {
                    value: value.clone(),
                    seen,
                },
            );
        }
    }

    /// Each change: when it happened, the old value and the new.
    pub fn changes(&self) -> impl Iterator<Item = (Interval<Nanos>, &T, &T)> {
        self.0.array_windows().map(|[old, new]| {
            (
                Interval {
                    min: old.seen.max,
                    max: new.seen.min,
                },
                &old.value,
                &new.value,
            )
        })
    }

    /// The value that was last seen by `at`, or else the first.
    pub fn at(&self, at: Nanos) -> Option<&T> {
        self.0
            .iter()
            .rfind(|held| held.seen.min <= at)
            .or(self.0.first())
            .map(|held| &held.value)
    }

    /// The value, if it is known to have been the same all through `during`.
    pub fn throughout(&self, during: Interval<Nanos>) -> Option<&T> {
        let is_steady = !self.changes().any(|(change, ..)| change.overlaps(during));
        self.at(during.min).filter(|_| is_steady)
    }

    pub fn last(&self) -> Option<&T> {
        self.0.last().map(|held| &held.value)
    }
}

/// How the BPF clock compared with the recorder's MONOTONIC. A miss is a reading that lay outside
/// the two reads of MONOTONIC around it.
#[derive(Clone, Copy, Debug, Default)]
pub struct BpfAgreement {
    pub readings: u64,
    pub misses: u64,
    pub worst_miss: Span,
    pub narrowest: Span,
    /// MONOTONIC and the BPF clock at the first and the latest reading.
    pub ends: Option<[(Nanos, Nanos); 2]>,
}

impl BpfAgreement {
    /// Whether the BPF clock is not the recorder's MONOTONIC. A thread that moves between skewed
    /// CPUs can miss once, but another clock misses all the time.
    pub fn is_another_clock(&self) -> bool {
        self.misses > self.readings / 2 && self.worst_miss.abs() > BpfClock::TOLERANCE
    }
}

#[derive(Clone, Debug, Default)]
pub struct State {
    /// BOOTTIME minus MONOTONIC. The next two fields are the same for REALTIME and TAI.
    pub boottime: History<Interval<Span>>,
    pub realtime: History<Interval<Span>>,
    pub tai: History<Interval<Span>>,
    pub clocksource: History<String>,
    pub online: History<CpuList>,
    pub pvclock: History<Pvclock>,
    pub vdso: Thinned<(Nanos, Vdso)>,
    pub steering: Steering,
    /// RAW minus MONOTONIC, at the first poll and the latest.
    raw_offsets: Option<[Span; 2]>,
    pub read_cost: ReadCost,
    /// Whether `adjtimex` showed a daemon at work.
    pub timekeeping: History<bool>,
    /// Whether the kernel had an offset to slew away.
    pub slewing: History<bool>,
    pub bpf: BpfAgreement,
    /// What the recorder lost during this recording.
    pub losses: Losses,
    /// The totals at the first poll, which are subtracted. A file from `watch` starts with the
    /// totals of the files before it.
    first_losses: Option<Losses>,
    /// The losses before the last pause.
    earlier_losses: Losses,
    /// The stretches between two polls in which the ring buffer overflowed.
    pub overflows: Vec<Interval<Nanos>>,
    polled: Option<Nanos>,
    /// The time from the start of the previous poll to the start of the latest.
    pub between_polls: Option<Interval<Nanos>>,
    /// The gaps between polls.
    pub stalls: Gaps,
    /// The stalls in which the wall clock could have been stepped and stepped back unseen, in order.
    pub unpolled: Vec<Interval<Nanos>>,
    is_stall_excused: bool,
}

impl State {
    pub fn push(&mut self, poll: &Poll) {
        fn same<T: Clone + PartialEq>(a: &T, b: &T) -> Option<T> {
            (a == b).then(|| a.clone())
        }
        // Two readings of one offset may miss each other by the clock's resolution.
        let resolution = self
            .resolution()
            .max(clocksource::resolution(&poll.clocksource));
        let overlap = |a: &Interval<Span>, b: &Interval<Span>| {
            a.intersect(*b)
                .or(a.overlaps(b.widen(resolution)).then_some(*a))
        };
        self.boottime.push(poll, &poll.offsets.boottime, overlap);
        // A step that was undone leaves the offset as it was, and still is a break.
        let unless_set = |a: &_, b: &_| overlap(a, b).filter(|_| poll.was_set != Some(true));
        self.realtime.push(poll, &poll.offsets.realtime, unless_set);
        self.tai.push(poll, &poll.offsets.tai, unless_set);
        if !poll.clocksource.is_empty() {
            self.clocksource.push(poll, &poll.clocksource, same);
        }
        if !poll.online.0.is_empty() {
            self.online.push(poll, &poll.online, same);
        }
        if let Some(pvclock) = &poll.pvclock {
            self.pvclock.push(poll, pvclock, same);
        }
        if let Some(vdso) = poll.vdso {
            self.vdso.push((poll.at, vdso));
        }
        self.steering.push(poll, resolution);
        let raw_offset = poll.offsets.raw.middle();
        self.raw_offsets.get_or_insert([raw_offset; 2])[1] = raw_offset;
        self.read_cost.push(poll);
        if let Some(timex) = poll.timex {
            self.timekeeping
                .push(poll, &timex.shows_timekeeping(), same);
            let is_slewing = timex.pending_offset() != Span::ZERO;
            self.slewing.push(poll, &is_slewing, same);
        }
        if let Some(reading) = poll.bpf_clock {
            let bracket = Interval {
                min: reading.before,
                max: reading.after,
            };
            let (bpf, miss) = (&mut self.bpf, bracket.widen(resolution).miss(reading.bpf));
            bpf.narrowest = if bpf.readings == 0 {
                bracket.width()
            } else {
                bpf.narrowest.min(bracket.width())
            };
            bpf.readings += 1;
            bpf.misses += u64::from(miss != Span::ZERO);
            bpf.worst_miss = std::cmp::max_by_key(bpf.worst_miss, miss, |miss| miss.abs());
            let pair = (reading.before, reading.bpf);
            bpf.ends = Some([bpf.ends.map_or(pair, |ends| ends[0]), pair]);
        }
        let losses = poll
            .losses
            .since(*self.first_losses.get_or_insert(poll.losses))
            .plus(self.earlier_losses);
        let before = self.polled.replace(poll.at);
        self.between_polls = before.map(|before| Interval::between(before, poll.at));
        if let Some(between_polls) = self.between_polls
            && losses.ring_full > self.losses.ring_full
        {
            note(&mut self.overflows, between_polls);
        }
        self.losses = losses;
        self.stalls.push(poll.at);
        let is_excused = std::mem::take(&mut self.is_stall_excused) || poll.was_set.is_some();
        if let Some(stall) = self
            .between_polls
            .filter(|own| own.width() > LONG_STALL && !is_excused)
        {
            let is_full = self.unpolled.len() == MOST_UNPOLLED;
            match self.unpolled.last_mut() {
                Some(last) if is_full => last.max = stall.max,
                _ => self.unpolled.push(stall),
            }
        }
    }

    /// Notes that the polls before the next one were removed to save space, so their absence is no
    /// stall.
    pub fn excuse_stall(&mut self) {
        self.stalls.pause();
        self.is_stall_excused = true;
    }

    /// Whether the kernel computes its clocks from the counter at present.
    pub fn is_on_counter(&self) -> bool {
        (self.clocksource.last()).is_some_and(|name| Oscillator::of(name) == Oscillator::Counter)
    }

    /// Notes a pause between two joined recordings. The next poll comes from another recorder.
    pub fn pause(&mut self) {
        self.steering.pause();
        self.stalls.pause();
        self.polled = None;
        self.first_losses = None;
        self.earlier_losses = self.losses;
    }

    /// How much MONOTONIC has gained on RAW in the recording, by being steered.
    pub fn steered_by(&self) -> Span {
        (self.raw_offsets).map_or(Span::ZERO, |[first, last]| first - last)
    }

    /// How much MONOTONIC has gained on RAW since the boot.
    pub fn steered_since_boot(&self) -> Span {
        (self.raw_offsets).map_or(Span::ZERO, |[_, last]| -last)
    }

    pub fn resolution(&self) -> Span {
        self.clocksource
            .last()
            .map_or(Span::NANOSECOND, |name| clocksource::resolution(name))
    }

    /// The clocksource in `during`, if the polls saw just one. This also works for a period that
    /// ends at a switch, and so between two polls.
    pub fn clocksource_of(&self, during: Interval<Nanos>) -> Option<&String> {
        let mut seen = self
            .clocksource
            .0
            .iter()
            .filter(|held| held.seen.overlaps(during));
        match (seen.next(), seen.next()) {
            (Some(only), None) => Some(&only.value),
            _ => self.clocksource.throughout(during),
        }
    }

    /// The kernel's TAI minus REALTIME at the end, in seconds. It is zero until a daemon sets it.
    pub fn tai_offset_s(&self) -> Option<i64> {
        let offset = self.tai.last()?.middle() - self.realtime.last()?.middle();
        Some(round(offset.as_secs_f64()))
    }

    /// The clocks that are MONOTONIC plus an offset.
    pub fn offsets(&self) -> [(Clock, &History<Interval<Span>>); 3] {
        [
            (Clock::Boottime, &self.boottime),
            (Clock::Realtime, &self.realtime),
            (Clock::Tai, &self.tai),
        ]
    }
}
