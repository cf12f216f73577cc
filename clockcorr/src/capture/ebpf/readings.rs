//! Decodes the records of the eBPF probe's ring buffer, and turns them into samples.
//!
//! The probe reads the TSC as a perf event's count: `TSC = base + count`. A sample waits here until
//! its base is known, from the probe itself ([`Confirmer`]) or from a thread ([`Rebaser`]).

use std::collections::BTreeMap;

use clockcorr_common::{Bracket, Burst, Reading, mode};

use super::{
    base::{BaseReading, Rebaser},
    confirm::Confirmer,
};
use crate::{
    base::{Clock, Nanos, Ticks},
    recording::observation::{Batch, Sample, SampleSource},
};

/// One record of the ring buffer: one or more samples of one CPU.
#[derive(Clone, Debug)]
pub struct Record {
    pub cpu: u16,
    /// The samples of MONOTONIC. Their counters are still counts, with no base added.
    monotonic: Vec<Sample>,
    base: u64,
    pub perf: Option<Sample>,
}

impl Record {
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        if let Ok(reading) = bytemuck::try_pod_read_unaligned::<Reading>(bytes) {
            let cpu = reading.cpu.try_into().ok()?;
            return Some(Self {
                cpu,
                monotonic: vec![sample(cpu, &reading.monotonic)],
                base: 0,
                perf: None,
            });
        }
        let burst: Burst = bytemuck::try_pod_read_unaligned(bytes).ok()?;
        let cpu = burst.cpu.try_into().ok()?;
        let ticks = burst.ticks.get(..burst.length.try_into().ok()?)?;
        let monotonic: Vec<Sample> = ticks.iter().map(|tick| sample(cpu, tick)).collect();
        let perf = Sample {
            at: monotonic.last()?.after,
            ..sample(cpu, &burst.perf)
        };
        Some(Self {
            cpu,
            monotonic,
            base: burst.base,
            perf: (burst.perf.after_ns != 0).then(|| perf.with_rough_at()),
        })
    }
}

fn sample(cpu: u16, bracket: &Bracket) -> Sample {
    let before = Nanos(bracket.before_ns.cast_signed());
    Sample {
        cpu,
        counter: Ticks(bracket.counter),
        before,
        after: Nanos(bracket.after_ns.cast_signed()),
        at: before,
    }
}

/// The samples that have been decoded and not yet taken.
#[derive(Debug, Default)]
pub struct SampleQueue {
    mode: u32,
    ns_per_tick: f64,
    ready: Vec<Sample>,
    perf: Vec<Sample>,
    confirmer: Confirmer,
    rebasers: BTreeMap<u16, Rebaser>,
}

impl SampleQueue {
    pub fn new(mode: u32, ns_per_tick: f64) -> Self {
        Self {
            mode,
            ns_per_tick,
            ..Self::default()
        }
    }

    pub fn push(&mut self, record: Record) {
        match self.mode {
            mode::ABSOLUTE => self.confirmer.push(&record.monotonic, record.base),
            mode::RELATIVE => {
                let rebaser = self.rebasers.entry(record.cpu).or_default();
                for sample in record.monotonic {
                    rebaser.hold(sample);
                }
            }
            _ => self.ready.extend(record.monotonic),
        }
        self.perf.extend(record.perf);
    }

    /// Notes that a CPU's perf events have been opened again.
    pub fn restart(&mut self, cpu: u16) {
        self.confirmer.restart(cpu);
    }

    /// The samples that are ready, given the latest measurements of the bases.
    pub fn take(&mut self, bases: &[BaseReading], is_last: bool) -> [Batch; 2] {
        for base in bases {
            let rebaser = self.rebasers.entry(base.cpu).or_default();
            rebaser.release(base, self.ns_per_tick, &mut self.ready);
        }
        self.ready.append(&mut self.confirmer.take_in_order());
        if is_last {
            self.ready.append(&mut self.confirmer.take_rest());
        }
        let monotonic = Batch {
            clock: Clock::Monotonic,
            source: if self.mode == mode::CLOCK_ONLY {
                SampleSource::ProbeClockOnly
            } else {
                SampleSource::Probe
            },
            samples: std::mem::take(&mut self.ready),
        };
        let perf = Batch {
            clock: Clock::Perf,
            source: SampleSource::Probe,
            samples: std::mem::take(&mut self.perf),
        };
        [monotonic, perf]
    }

    /// How many samples were dropped because the base moved.
    pub fn dropped(&self) -> u64 {
        let rebased = self.rebasers.values().map(|rebaser| rebaser.dropped);
        rebased.sum::<u64>() + self.confirmer.dropped
    }
}
