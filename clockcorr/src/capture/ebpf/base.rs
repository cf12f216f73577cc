//! Turns the eBPF probe's counts into TSC values, where the probe cannot read kernel memory.
//!
//! The probe reads the TSC through perf's msr/tsc event, which counts from zero:
//! `TSC = base + count`. A thread on the event's CPU finds the *base* by calling `read()` between
//! two reads of the TSC. The base rises whenever perf stops the event for a moment, and never
//! falls. So a sample's base lies between the lower end of any measurement before it and the upper
//! end of the measurement after it. The sample's clock readings are moved apart to cover that.

use std::{collections::VecDeque, fs::File};

use crate::{
    base::{Interval, Nanos, Span, TickSpan, Ticks},
    capture::{
        SystemClocks,
        sys::{counter, perf},
    },
    recording::observation::Sample,
};

const READS: usize = 8;
/// The most samples that wait for a measurement: two seconds' worth at the highest rate.
const MAX_WAITING: usize = 200_000;
/// A factor of safety on `ns_per_tick`, which is only roughly known.
const RATE_MARGIN: f64 = 1.15;

#[derive(Clone, Copy, Debug)]
pub struct BaseReading {
    pub cpu: u16,
    at: Nanos,
    /// An interval that contains the base, modulo 2^64.
    base: Interval<TickSpan>,
}

/// Measures the base of `event`. The calling thread must be on `cpu`.
pub fn measure(cpu: u16, event: &File, clocks: SystemClocks) -> Option<BaseReading> {
    let mut base = Interval {
        min: TickSpan(i64::MIN),
        max: TickSpan(i64::MAX),
    };
    for _ in 0..READS {
        let (first, count, last) = (
            counter::read(),
            perf::read_count(event).ok()?,
            counter::read(),
        );
        let [min, max] = [first, last].map(|tsc| TickSpan(tsc.0.wrapping_sub(count).cast_signed()));
        base = base.intersect(Interval { min, max })?;
    }
    Some(BaseReading {
        cpu,
        at: clocks.now(),
        base,
    })
}

/// Holds one CPU's samples until the base has been measured after them.
#[derive(Debug, Default)]
pub struct Rebaser {
    waiting: VecDeque<Sample>,
    /// The base that is added, and the least that the true one can be.
    known: Option<(TickSpan, TickSpan)>,
    latest_max: TickSpan,
    pub dropped: u64,
}

impl Rebaser {
    pub fn hold(&mut self, sample: Sample) {
        if self.waiting.len() == MAX_WAITING {
            self.waiting.pop_front();
            self.dropped += 1;
        }
        self.waiting.push_back(sample);
    }

    /// Moves the samples taken before `reading` to `ready`, with absolute counter values. They are
    /// dropped instead if the base has moved.
    pub fn release(&mut self, reading: &BaseReading, ns_per_tick: f64, ready: &mut Vec<Sample>) {
        let count = self
            .waiting
            .iter()
            .take_while(|sample| sample.after <= reading.at)
            .count();
        let samples = self.waiting.drain(..count);
        match self.known {
            Some((base, least))
                if reading.base.overlaps(Interval {
                    min: least,
                    max: self.latest_max,
                }) =>
            {
                let ticks = (base - least).max(reading.base.max - base);
                let slack = Span::rounded((ticks.as_f64() * ns_per_tick * RATE_MARGIN).ceil());
                ready.extend(samples.map(|sample| {
                    let (before, after) = (sample.before.plus(-slack), sample.after.plus(slack));
                    Sample {
                        counter: Ticks(sample.counter.0.wrapping_add_signed(base.0)),
                        before,
                        after,
                        at: before,
                        ..sample
                    }
                }));
                self.known = Some((base, least.max(reading.base.min)));
                self.latest_max = self.latest_max.min(reading.base.max);
            }
            known => {
                // Samples from before the very first measurement do not count as lost.
                self.dropped += if known.is_some() { count as u64 } else { 0 };
                (self.known, self.latest_max) = (
                    Some((reading.base.middle(), reading.base.min)),
                    reading.base.max,
                );
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A 1 GHz counter that equals the clock, so a right sample has `before <= counter <= after`.
    #[test]
    fn lost_ticks_drop_samples_or_widen_them_but_never_look_like_a_jump() {
        for (lost, dropped) in [(0, 0), (70, 0), (5000, 10)] {
            let base_at = |time: i64| if time < 250_000 { 1000 } else { 1000 + lost };
            let (mut rebaser, mut ready) = (Rebaser::default(), Vec::new());
            for time in (10_000..=500_000).step_by(10_000) {
                let counter = Ticks(0).plus(time - base_at(time));
                rebaser.hold(Sample {
                    cpu: 0,
                    counter,
                    before: Nanos(time),
                    after: Nanos(time),
                    at: Nanos(time),
                });
                if time % 100_000 == 0 {
                    let base = Interval {
                        min: TickSpan(base_at(time) - 20),
                        max: TickSpan(base_at(time) + 100),
                    };
                    rebaser.release(
                        &BaseReading {
                            cpu: 0,
                            at: Nanos(time),
                            base,
                        },
                        1.0,
                        &mut ready,
                    );
                }
            }
            assert_eq!(
                (ready.len() as u64, rebaser.dropped),
                (40 - dropped, dropped)
            );
            assert!(
                ready
                    .iter()
                    .all(|s| (s.before.0..=s.after.0).contains(&s.counter.0.cast_signed())),
                "{lost}"
            );
        }
    }
}
