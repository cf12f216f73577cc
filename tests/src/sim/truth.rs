//! What every clock of a simulated machine really reads at true time `t`, in nanoseconds from the
//! start.

use std::collections::BTreeSet;

use clockcorr::{Clock, Nanos, Ticks};

use super::{Fault, Machine};
use crate::SECOND;

const FIRST_MONOTONIC: i64 = 3600 * SECOND;
const FIRST_RAW: i64 = FIRST_MONOTONIC - 20_500_000_000;
const FIRST_PERF: i64 = FIRST_MONOTONIC + 12_345_678;
const TRACE_LOCAL_LEAD: i64 = 52_118_800;
const FIRST_PTP: i64 = 1_800_000_037 * SECOND;
const FIRST_WALL_OFFSET: i64 = 1_800_000_000 * SECOND - FIRST_MONOTONIC;
pub(super) const TAI_OFFSET: i64 = 37 * SECOND;

/// The machine from one fault to the next. Clock values are at `t`, counted from the start.
#[derive(Clone, Debug, Default)]
pub(super) struct Epoch {
    t: f64,
    ticks: f64,
    raw: f64,
    monotonic: f64,
    perf: f64,
    ptp: f64,
    /// Nothing runs until this time.
    pub halted_until: f64,
    pub throttled_until: f64,
    pub reported_ppb: f64,
    real_ppb: f64,
    pub boot_offset: i64,
    pub wall_offset: i64,
    pub clocksource: &'static str,
    pub online: BTreeSet<u16>,
    pub page_withdrawn: bool,
    pub ptp_vanished: bool,
}

/// The true clocks of a [`Machine`].
#[derive(Debug)]
pub struct Truth<'a> {
    machine: &'a Machine,
    epochs: Vec<Epoch>,
}

impl<'a> Truth<'a> {
    /// Plays the machine's faults through.
    pub fn new(machine: &'a Machine) -> Self {
        let first = Epoch {
            boot_offset: machine.slept_ns,
            wall_offset: FIRST_WALL_OFFSET + machine.wall_error_ns,
            clocksource: machine.clocksource,
            online: machine.cpu_numbers().collect(),
            ..Epoch::default()
        };
        let mut truth = Self {
            machine,
            epochs: vec![first],
        };
        for &(t, fault) in &machine.faults {
            let (t, old) = (t as f64, truth.epoch(t as f64));
            let mut new = Epoch {
                t,
                ticks: old.ticks + (t - old.t) * machine.hz / 1e9,
                ..old.clone()
            };
            [new.raw, new.monotonic, new.perf, new.ptp] = [
                Clock::MonotonicRaw,
                Clock::Monotonic,
                Clock::Perf,
                Clock::Ptp(0),
            ]
            .map(|clock| truth.elapsed(old, clock, t - old.t));
            match fault {
                Fault::Steer { ppb } => (new.reported_ppb, new.real_ppb) = (ppb, ppb),
                Fault::Unreported { ppb } => new.real_ppb = ppb,
                Fault::Step(ns) => new.wall_offset += ns,
                Fault::Suspend(ns) => {
                    new.halted_until = t + ns as f64;
                    let stopped = [Clock::MonotonicRaw, Clock::Monotonic, Clock::Perf]
                        .map(|clock| truth.rate(&new, clock) * ns as f64);
                    (new.raw, new.monotonic, new.perf) = (
                        new.raw - stopped[0],
                        new.monotonic - stopped[1],
                        new.perf - stopped[2],
                    );
                    (new.boot_offset, new.wall_offset) =
                        (new.boot_offset + ns, new.wall_offset + ns);
                }
                Fault::CounterJump(ticks) => new.ticks += ticks as f64,
                Fault::Stall(ns) => new.halted_until = t + ns as f64,
                Fault::Throttle(ns) => new.throttled_until = t + ns as f64,
                Fault::Switch(clocksource) => new.clocksource = clocksource,
                Fault::Offline(cpu) => _ = new.online.remove(&cpu),
                Fault::Online(cpu) => _ = new.online.insert(cpu),
                Fault::WithdrawPage => new.page_withdrawn = true,
                Fault::PtpStep(ns) => new.ptp += ns as f64,
                Fault::PtpVanish => new.ptp_vanished = true,
                Fault::BadRead(_) | Fault::HeldBack(..) => {}
            }
            truth.epochs.push(new);
        }
        truth
    }

    pub(super) fn epoch(&self, t: f64) -> &Epoch {
        &self.epochs[self
            .epochs
            .partition_point(|epoch| epoch.t <= t)
            .saturating_sub(1)]
    }

    /// Whether a program could have read a clock at this time.
    pub fn is_running(&self, t: f64) -> bool {
        t >= self.epoch(t).halted_until
    }

    /// Whether the system clocks are computed from the counter.
    pub(super) fn runs_on_counter(epoch: &Epoch) -> bool {
        matches!(epoch.clocksource, "tsc" | "arch_sys_counter")
    }

    /// Nanoseconds of a clock per true nanosecond.
    pub(super) fn rate(&self, epoch: &Epoch, clock: Clock) -> f64 {
        let by_counter = self.machine.hz / self.machine.declared_hz;
        let raw = if Self::runs_on_counter(epoch) {
            by_counter
        } else {
            1.0
        };
        match clock {
            Clock::Perf => by_counter,
            Clock::MonotonicRaw => raw,
            Clock::Ptp(_) => self.machine.ptp_speed.unwrap_or(0.0),
            _ => raw * (1.0 + epoch.real_ppb / 1e9),
        }
    }

    fn elapsed(&self, epoch: &Epoch, clock: Clock, since_epoch: f64) -> f64 {
        let at_epoch = match clock {
            Clock::Perf => epoch.perf,
            Clock::MonotonicRaw => epoch.raw,
            Clock::Ptp(_) => epoch.ptp,
            _ => epoch.monotonic,
        };
        at_epoch + since_epoch * self.rate(epoch, clock)
    }

    /// How far a CPU's counter is ahead of where it should be.
    pub(super) fn skew(&self, t: f64, cpu: u16) -> f64 {
        let skew = self.machine.skews.iter().find(|skew| skew.0 == cpu);
        skew.map_or(0.0, |&(_, ticks, growth)| ticks as f64 + growth * t / 1e9)
    }

    fn ticks(&self, t: f64, cpu: u16) -> f64 {
        let epoch = self.epoch(t);
        epoch.ticks + (t - epoch.t) * self.machine.hz / 1e9 + self.skew(t, cpu)
    }

    /// The counter, as if it never wrapped.
    pub fn unwrapped_counter(&self, t: f64, cpu: u16) -> i128 {
        i128::from(self.machine.first_counter) + i128::from(self.ticks(t, cpu).floor() as i64)
    }

    /// The counter as a CPU reads it.
    pub fn counter(&self, t: f64, cpu: u16) -> Ticks {
        Ticks(
            self.unwrapped_counter(t, cpu) as u64
                & (u64::MAX >> (64 - self.machine.arm_bits.unwrap_or(64))),
        )
    }

    /// A clock as a CPU reads it.
    pub fn read(&self, clock: Clock, t: f64, cpu: u16) -> Nanos {
        if let Some(server) = self.machine.servers.iter().find(|own| own.clock() == clock) {
            return server.read(t);
        }
        if clock == Clock::TraceLocal {
            return Nanos(self.read(Clock::Perf, t, cpu).0 + TRACE_LOCAL_LEAD);
        }
        let epoch = self.epoch(t);
        let (ticks, ns_per_tick) = (self.ticks(t, cpu), 1e9 / self.machine.hz);
        let since_epoch = match clock {
            Clock::Ptp(_) => t - epoch.t,
            // It moves only when the counter does. sched_clock has an offset of its own on each
            // CPU.
            Clock::Perf => t - epoch.t - (ticks - ticks.floor()) * ns_per_tick,
            _ if Self::runs_on_counter(epoch) => {
                t - epoch.t + (self.skew(t, cpu) - (ticks - ticks.floor())) * ns_per_tick
            }
            _ => t - epoch.t,
        };
        let first = match clock {
            Clock::Perf => FIRST_PERF,
            Clock::MonotonicRaw => FIRST_RAW,
            Clock::Ptp(_) => FIRST_PTP,
            Clock::Boottime => FIRST_MONOTONIC + epoch.boot_offset,
            Clock::Realtime => FIRST_MONOTONIC + epoch.wall_offset,
            Clock::Tai => FIRST_MONOTONIC + epoch.wall_offset + TAI_OFFSET,
            _ => FIRST_MONOTONIC,
        };
        Nanos(first + self.elapsed(epoch, clock, since_epoch).floor() as i64)
    }

    /// MONOTONIC when the recording starts.
    pub fn started(&self) -> Nanos {
        self.read(Clock::Monotonic, 0.0, 0)
    }
}
