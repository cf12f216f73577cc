//! Turns a simulated machine's true clocks into a recorder's noisy samples, polls and userpages.

use std::collections::BTreeMap;

use clockcorr::{
    Clock, EventTimes, Nanos, Ticks, Userpage,
    internals::{
        Action, Author, Backend, Batch, BootToken, BpfClock, ClockCall, ClockError, CounterReader,
        CpuList, CpuSync, Declared, Device, GlitchScan, Hooks, Host, Interval, Observation,
        Offsets, PageReading, Poll, Pvclock, Role, Sample, SampleSource, SelfCheck, Server, Span,
        Start, TickSpan, Timex, Vdso, VdsoClock,
    },
};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{
    Fault, Machine, Truth,
    truth::{Epoch, TAI_OFFSET},
};
use crate::{MILLISECOND, SECOND};

const STA_UNSYNC: i32 = 0x40;

struct Observer<'a> {
    machine: &'a Machine,
    truth: Truth<'a>,
    random: ChaCha8Rng,
    bad_reads: Vec<(i64, i64)>,
    /// The samples that have been taken and not yet delivered.
    held_back: BTreeMap<(Clock, SampleSource), Vec<Sample>>,
    slow_period_ns: i64,
    reported_vanishing: bool,
    /// Each server's remaining exchanges, with their true times.
    exchanges: Vec<Vec<(f64, Observation)>>,
}

pub(super) fn observations(machine: &Machine) -> impl Iterator<Item = Observation> {
    let bad_reads = machine.faults.iter().rev().filter_map(|&(t, fault)| {
        if let Fault::BadRead(ticks) = fault {
            Some((t, ticks))
        } else {
            None
        }
    });
    let mut observer = Observer {
        machine,
        truth: Truth::new(machine),
        random: ChaCha8Rng::seed_from_u64(machine.seed),
        bad_reads: bad_reads.collect(),
        held_back: BTreeMap::new(),
        slow_period_ns: machine
            .period_ns
            .max(if machine.cpus <= 16 { 10 } else { 100 } * MILLISECOND),
        reported_vanishing: false,
        exchanges: Vec::new(),
    };
    for server in &machine.servers {
        let own = server.exchanges(&observer.truth, machine.duration_ns, &mut observer.random);
        observer.exchanges.push(own);
    }
    let end = machine.duration_ns as f64;
    let mut first = vec![observer.start()];
    first.extend(observer.sync(0.0));
    first.extend(machine.cpu_numbers().map(|cpu| {
        Observation::GlitchScan(GlitchScan {
            cpu,
            reads: 500_000,
            ..GlitchScan::default()
        })
    }));
    first.extend(machine.extra.iter().cloned());
    first.push(observer.poll(0.0));
    let last = observer.sync(end).into_iter().chain([Observation::End {
        at: observer.truth.read(Clock::Monotonic, end, 0),
    }]);
    let poll_ns = machine.period_ns.max(100 * MILLISECOND);
    let rounds = (0..machine.duration_ns / poll_ns)
        .flat_map(move |round| observer.round(round * poll_ns, (round + 1) * poll_ns));
    first.into_iter().chain(rounds).chain(last)
}

/// The `tick` and `freq` of a rate. Like chrony, it moves to `tick` what `freq` cannot hold.
fn settings(ppb: f64) -> (i64, i64) {
    let ticks = if ppb.abs() > 500_000.0 {
        (ppb / 1e5).round()
    } else {
        0.0
    };
    (
        10_000 + ticks as i64,
        ((ppb - ticks * 1e5) * 65.536).round() as i64,
    )
}

impl Observer<'_> {
    fn start(&self) -> Observation {
        let machine = self.machine;
        let (is_arm, is_guest) = (machine.arm_bits.is_some(), machine.page_error_ns.is_none());
        let device = Device {
            clock: Clock::Ptp(0),
            method: "a simulated ioctl".to_owned(),
            paravirtual: false,
            period_ns: None,
        };
        let servers = machine.servers.iter().map(|server| Server {
            clock: server.clock(),
            period_ns: server.shortest_period(),
            ns_per_tick: 1e9 / machine.declared_hz,
        });
        Observation::Start(Box::new(Start {
            version: "simulated".to_owned(),
            at: self.truth.started(),
            period_ns: Span(machine.period_ns),
            slow_period_ns: Span(self.slow_period_ns),
            tick_ns: Span((1.01e9 / machine.hz).ceil() as i64),
            cpus: machine.cpu_numbers().collect(),
            backend: Backend::Ebpf,
            counter_reader: if is_arm {
                CounterReader::Userspace
            } else {
                CounterReader::ProbeBtf
            },
            counter_bits: machine.arm_bits,
            devices: machine.ptp_speed.map(|_| device).into_iter().collect(),
            boot: machine.boot.map(|number| BootToken(number.to_string())),
            servers: servers.collect(),
            hooks: machine.has_hooks.then_some(Hooks::KernelFunctions),
            host: Host {
                kernel: "6.12.0-simulated".to_owned(),
                architecture: if is_arm { "aarch64" } else { "x86_64" }.to_owned(),
                cpu_model: "Simulated CPU".to_owned(),
                hypervisor: if is_guest { "KVM" } else { "" }.to_owned(),
                clocksources: [
                    machine.clocksource,
                    if is_guest { "kvm-clock" } else { "acpi_pm" },
                ]
                .map(str::to_owned)
                .into(),
                declared: Some(Declared {
                    hz: machine.declared_hz,
                    source: "the simulator".to_owned(),
                }),
                time_namespace: machine.time_namespace,
                ..Host::default()
            },
            ..Start::default()
        }))
    }

    fn sync(&mut self, t: f64) -> Option<Observation> {
        let (slack, online) = (
            45.0 * self.machine.hz / 1e9,
            self.truth.epoch(t).online.clone(),
        );
        let offset = |cpu: u16| {
            let ticks = self.truth.skew(t, cpu) - self.truth.skew(t, 0);
            let [below, above] = [(); 2].map(|()| slack * self.random.random_range(0.9..1.1));
            (
                cpu,
                Interval {
                    min: TickSpan((ticks - below).floor() as i64),
                    max: TickSpan((ticks + above).ceil() as i64),
                },
            )
        };
        let offsets: Vec<_> = online.into_iter().skip(1).map(offset).collect();
        let at = self.truth.read(Clock::Monotonic, t, 0);
        (!offsets.is_empty()).then_some(Observation::CpuSync(CpuSync {
            at,
            reference: 0,
            offsets,
            unreachable: CpuList::default(),
        }))
    }

    fn bpf(&self, monotonic: Nanos) -> Nanos {
        Nanos(
            monotonic.0
                + ((monotonic.0 - self.truth.started().0) as f64 * (self.machine.bpf_speed - 1.0))
                    as i64,
        )
    }

    /// The time from one end of a bracket to the read inside it.
    fn delay(&mut self, least_ns: f64) -> f64 {
        let interrupt = if self.random.random_bool(self.machine.interrupted) {
            self.random.random_range(200.0..50_000.0)
        } else {
            0.0
        };
        least_ns * (1.0 - 0.2 * (1.0 - self.random.random::<f64>()).ln()) + interrupt
    }

    fn batch(
        &mut self,
        clock: Clock,
        source: SampleSource,
        period_ns: i64,
        from: i64,
        to: i64,
    ) -> Option<Observation> {
        let machine = self.machine;
        let mut samples = Vec::new();
        for tick in (from + period_ns - 1) / period_ns..(to + period_ns - 1) / period_ns {
            for (index, cpu) in
                (0..)
                    .zip(machine.cpu_numbers())
                    .take(if matches!(clock, Clock::Ptp(_)) {
                        1
                    } else {
                        usize::MAX
                    })
            {
                let phase = period_ns.min(MILLISECOND) * (2 * index + 1)
                    / (2 * i64::from(machine.cpus) + 2);
                let t = (tick * period_ns + phase) as f64 + self.random.random_range(0.0..3000.0);
                let epoch = self.truth.epoch(t);
                let is_silent = t < epoch.halted_until
                    || (source != SampleSource::User && t < epoch.throttled_until);
                if is_silent
                    || !epoch.online.contains(&cpu)
                    || (clock == Clock::Ptp(0) && epoch.ptp_vanished)
                {
                    continue;
                }
                let in_probe = machine
                    .probe_delay_ns
                    .filter(|_| source == SampleSource::Probe);
                let least_ns = match clock {
                    _ if let Some(ns) = in_probe.filter(|_| Truth::runs_on_counter(epoch)) => ns,
                    Clock::Perf | Clock::Ptp(_) => 400.0,
                    Clock::TraceLocal => 900.0,
                    _ if Truth::runs_on_counter(epoch) => 42.0,
                    _ => 600.0,
                };
                // The read is not in the middle of its bracket.
                let (early, late) = (t - self.delay(1.1 * least_ns), t + self.delay(least_ns));
                if !std::ptr::eq(self.truth.epoch(early), self.truth.epoch(late)) {
                    continue;
                }
                let mut ends = [early, late].map(|t| self.truth.read(clock, t, cpu));
                let mut counter = self.truth.counter(t, cpu);
                if source != SampleSource::User && clock == Clock::Monotonic {
                    ends = ends.map(|end| self.bpf(end));
                }
                if period_ns == machine.period_ns
                    && source != SampleSource::ProbeClockOnly
                    && let Some((_, ticks)) = self.bad_reads.pop_if(|(when, _)| *when as f64 <= t)
                {
                    counter.0 = counter.0.wrapping_add_signed(ticks);
                }
                let at = if clock == Clock::Monotonic {
                    ends[0]
                } else {
                    self.truth.read(Clock::Monotonic, late, cpu)
                };
                let counter = if source == SampleSource::ProbeClockOnly {
                    Ticks(0)
                } else {
                    counter
                };
                samples.push(Sample {
                    cpu,
                    counter,
                    before: ends[0],
                    after: ends[1],
                    at,
                });
            }
        }
        let is_held_back = |sample: &mut Sample| {
            machine.faults.iter().any(|&(t, fault)| {
                matches!(fault, Fault::HeldBack(cpu, ns) if cpu == sample.cpu && (t..t + ns).contains(&to))
            })
        };
        let held_back = self.held_back.entry((clock, source)).or_default();
        samples.append(held_back);
        held_back.extend(samples.extract_if(.., is_held_back));
        samples.sort_by_key(|sample| sample.at);
        (!samples.is_empty()).then_some(Observation::Samples(Batch {
            clock,
            source,
            samples,
        }))
    }

    fn round(&mut self, from: i64, to: i64) -> Vec<Observation> {
        let (machine, slow) = (self.machine, self.slow_period_ns);
        let (t, epoch) = (to as f64 - 1.0, self.truth.epoch(to as f64 - 1.0).clone());
        let mut observations: Vec<Observation> = (t >= epoch.halted_until)
            .then(|| self.poll(t))
            .into_iter()
            .collect();
        observations.extend(self.calls(from, to));
        // A recorder notes the page twice a second, and whenever it has changed.
        let changes = machine.faults.iter().filter(|(when, fault)| {
            (from..to).contains(when)
                && matches!(
                    fault,
                    Fault::Suspend(_) | Fault::CounterJump(_) | Fault::WithdrawPage
                )
        });
        for when in (from % (SECOND / 2) == 0)
            .then_some(from)
            .into_iter()
            .chain(changes.map(|(when, _)| *when))
        {
            let t = (when as f64).max(self.truth.epoch(when as f64).halted_until);
            observations.extend(machine.cpu_numbers().map(|cpu| self.page(t, cpu)));
        }
        let series = if machine.arm_bits.is_some() {
            [
                (SampleSource::ProbeClockOnly, machine.period_ns),
                (SampleSource::User, machine.period_ns),
            ]
        } else {
            [
                (SampleSource::Probe, machine.period_ns),
                (SampleSource::User, slow),
            ]
        };
        observations.extend(series.into_iter().filter_map(|(source, period_ns)| {
            self.batch(Clock::Monotonic, source, period_ns, from, to)
        }));
        let clocks = [Clock::MonotonicRaw, Clock::Perf]
            .into_iter()
            .chain(machine.has_tracefs.then_some(Clock::TraceLocal))
            .chain(machine.ptp_speed.map(|_| Clock::Ptp(0)));
        for clock in clocks {
            let source = if clock == Clock::Perf && machine.probe_delay_ns.is_some() {
                SampleSource::Probe
            } else {
                SampleSource::User
            };
            observations.extend(self.batch(clock, source, slow, from, to));
        }
        for exchanges in &mut self.exchanges {
            while let Some((_, exchange)) = exchanges.pop_if(|(ended, _)| *ended <= t) {
                observations.push(exchange);
            }
        }
        if epoch.ptp_vanished && !std::mem::replace(&mut self.reported_vanishing, true) {
            let at = self.truth.read(Clock::Monotonic, t, 0);
            observations.push(Observation::ClockError(ClockError {
                at,
                clock: Clock::Ptp(0),
                error: "No such device".to_owned(),
            }));
        }
        observations
    }

    /// The steering between two times, as the hooks see it.
    fn calls(&self, from: i64, to: i64) -> Vec<Observation> {
        let mut calls = Vec::new();
        for &(t, fault) in self
            .machine
            .faults
            .iter()
            .filter(|_| self.machine.has_hooks)
        {
            let (Fault::Steer { ppb }, true) = (fault, (from..to).contains(&t)) else {
                continue;
            };
            let [min, max] = [t - 1, t].map(|t| self.truth.read(Clock::Monotonic, t as f64, 0));
            let (tick, freq) = settings(ppb);
            calls.push(Observation::ClockCall(Box::new(ClockCall {
                during: Interval { min, max },
                author: Author {
                    name: "chronyd".to_owned(),
                    role: Role::Daemon,
                    parent: None,
                    in_container: false,
                    instance: 0,
                },
                clock: Clock::Realtime,
                action: Action::Adjust,
                tick: Some(tick),
                freq: Some(freq),
                count: 1,
            })));
        }
        calls
    }

    fn page(&self, t: f64, cpu: u16) -> Observation {
        let (machine, mut page) = (self.machine, Userpage::default());
        let published = machine
            .page_error_ns
            .filter(|_| !self.truth.epoch(t).page_withdrawn);
        if let Some(error_ns) = published {
            (page.cap_user_time, page.cap_user_time_zero) = (true, true);
            page.time_shift = if machine.arm_bits.is_some() { 21 } else { 31 };
            page.time_mult =
                (1e9 / machine.declared_hz * f64::from(page.time_shift).exp2()).round() as u32;
            let counter = self.truth.counter(t, cpu);
            if let Some(bits) = machine.arm_bits {
                (page.cap_user_time_short, page.time_cycles, page.time_mask) =
                    (true, counter, Ticks((1 << bits) - 1));
            }
            let scaled =
                ((u128::from(counter.0) * u128::from(page.time_mult)) >> page.time_shift) as i64;
            page.time_zero =
                Nanos((self.truth.read(Clock::Perf, t, cpu).0 + error_ns).wrapping_sub(scaled));
        }
        let [before, read, after] = [1000, 1400, 1900].map(|ns| EventTimes {
            enabled_ns: ns,
            running_ns: ns,
        });
        let self_check = published.map(|_| SelfCheck {
            before,
            read,
            after,
        });
        Observation::Userpage(PageReading {
            at: self.truth.read(Clock::Monotonic, t, cpu),
            cpu,
            page,
            self_check,
        })
    }

    fn vdso_clock(&self, epoch: &Epoch, clock: Clock, t: f64) -> VdsoClock {
        let time = self.truth.read(clock, t, 0).0 + self.machine.vdso_error_ns;
        let mult =
            (self.truth.rate(epoch, clock) * 1e9 / self.machine.hz * 24f64.exp2()).round() as u32;
        let (seconds, shifted_ns) = (time / SECOND, ((time % SECOND) as u64) << 24);
        VdsoClock {
            cycle_last: self.truth.counter(t, 0),
            mask: Ticks(u64::MAX),
            mult,
            shift: 24,
            seconds,
            shifted_ns,
        }
    }

    fn poll(&self, t: f64) -> Observation {
        let (epoch, read) = (self.truth.epoch(t), |clock| self.truth.read(clock, t, 0));
        let at = read(Clock::Monotonic);
        let around = |ns: i64, reach: i64| Interval {
            min: Span(ns - reach),
            max: Span(ns + reach),
        };
        let (tick, freq) = settings(epoch.reported_ppb);
        let vdso = Truth::runs_on_counter(epoch).then(|| Vdso {
            counter: self.truth.counter(t, 0),
            monotonic: self.vdso_clock(epoch, Clock::Monotonic, t),
            raw: self.vdso_clock(epoch, Clock::MonotonicRaw, t),
        });
        // The hypervisor knows the frequency better than the kilohertz that its guest keeps.
        let pvclock = Pvclock {
            mul: (1e9 / (self.machine.declared_hz * (1.0 + 31e-9)) * 33f64.exp2()) as u32,
            shift: -1,
        };
        Observation::Poll(Box::new(Poll {
            at,
            took_ns: Span(0),
            offsets: Offsets {
                raw: around(read(Clock::MonotonicRaw).0 - at.0, 25),
                boottime: around(epoch.boot_offset, 25),
                realtime: around(epoch.wall_offset, 0),
                tai: around(epoch.wall_offset + TAI_OFFSET, 0),
            },
            timex: Some(Timex {
                tick,
                freq,
                status: if self.machine.synchronised {
                    0
                } else {
                    STA_UNSYNC
                },
                ..Timex::default()
            }),
            clocksource: epoch.clocksource.to_owned(),
            online: CpuList(epoch.online.clone()),
            vdso,
            pvclock: self.machine.page_error_ns.is_none().then_some(pvclock),
            bpf_clock: Some(BpfClock {
                before: Nanos(at.0 - 700),
                bpf: self.bpf(at),
                after: Nanos(at.0 + 900),
            }),
            ..Poll::default()
        }))
    }
}
