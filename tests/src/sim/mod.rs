//! Simulates a machine from a seed, and produces the observations that a recorder would. Its true
//! clocks are known, so tests can check every bound. "True time" is nanoseconds from the start.

pub mod job;
pub mod log;
mod observe;
pub mod past;
mod server;
pub mod traffic;
mod truth;

use clockcorr::internals::{
    Observation, Pace, Span, TimeNamespace, Watcher, Writer, model, named_clock,
};

pub use self::{server::Server, truth::Truth};
use crate::{
    MILLISECOND, SECOND,
    json::{Report, int, items, time_at},
};

/// Something that happens to a machine.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// A daemon sets MONOTONIC's rate, and adjtimex shows it.
    Steer {
        /// The new rate against `MONOTONIC_RAW`.
        ppb: f64,
    },
    /// MONOTONIC's rate changes, and adjtimex does not show it.
    Unreported {
        /// The new rate against `MONOTONIC_RAW`.
        ppb: f64,
    },
    /// REALTIME is stepped by this many nanoseconds.
    Step(i64),
    /// The machine sleeps for this many nanoseconds, while its counter runs on.
    Suspend(i64),
    /// The counter moves by this many ticks, and the clocks do not.
    CounterJump(i64),
    /// Nothing runs for this many nanoseconds.
    Stall(i64),
    /// The probe alone is silent for this many nanoseconds.
    Throttle(i64),
    /// What a CPU samples in this many nanoseconds reaches the recorder only when they are over.
    HeldBack(u16, i64),
    /// The kernel changes to this clocksource.
    Switch(&'static str),
    /// A CPU goes offline.
    Offline(u16),
    /// A CPU comes online.
    Online(u16),
    /// The next read of the counter is off by this many ticks.
    BadRead(i64),
    /// The kernel clears the userpage's time bits.
    WithdrawPage,
    /// The PTP clock is stepped by this many nanoseconds.
    PtpStep(i64),
    /// The PTP device disappears.
    PtpVanish,
}

/// A machine and a recording of it. The default is a healthy x86 one.
#[derive(Clone, Debug)]
pub struct Machine {
    /// The seed of all noise.
    pub seed: u64,
    /// How many CPUs it has.
    pub cpus: u16,
    /// CPU numbers are multiples of this.
    pub cpu_stride: u16,
    /// The length of the recording in true time.
    pub duration_ns: i64,
    /// The time between samples on a CPU.
    pub period_ns: i64,
    /// The counter's real frequency.
    pub hz: f64,
    /// The frequency that the kernel believes the counter to have.
    pub declared_hz: f64,
    /// The counter at the start.
    pub first_counter: u64,
    /// Makes it an arm64 machine with a counter of this width.
    pub arm_bits: Option<u8>,
    /// The clocksource at the start.
    pub clocksource: &'static str,
    /// How wrong the userpage is, in nanoseconds; `None` for a KVM guest without one.
    pub page_error_ns: Option<i64>,
    /// How wrong the vDSO's data is.
    pub vdso_error_ns: i64,
    /// A CPU, its counter's offset in ticks, and the growth of that in ticks per second.
    pub skews: Vec<(u16, i64, f64)>,
    /// The least time from a read of the counter to one of a clock, in the probe. If given, the probe
    /// reads the perf clock too.
    pub probe_delay_ns: Option<f64>,
    /// The BPF clock's rate, where 1 is right.
    pub bpf_speed: f64,
    /// The rate of a PTP device's clock, where 1 is right; `None` for no device.
    pub ptp_speed: Option<f64>,
    /// The NTP servers that the recorder asks.
    pub servers: Vec<Server>,
    /// How far its wall clock is ahead of true time at the start.
    pub wall_error_ns: i64,
    /// A number that tells this machine's boot from others.
    pub boot: Option<u16>,
    /// Whether the recorder may read ftrace's clock.
    pub has_tracefs: bool,
    /// Whether the recorder sees each call that steers the clock.
    pub has_hooks: bool,
    /// The share of brackets that an interrupt widens.
    pub interrupted: f64,
    /// Whether a time daemon says that it follows a source.
    pub synchronised: bool,
    /// How long it slept before the recording.
    pub slept_ns: i64,
    /// The recorder's time namespace.
    pub time_namespace: Option<TimeNamespace>,
    /// What happens, at which true time, in order.
    pub faults: Vec<(i64, Fault)>,
    /// Observations to add as they are.
    pub extra: Vec<Observation>,
}

impl Default for Machine {
    fn default() -> Self {
        Self {
            seed: 1,
            cpus: 2,
            cpu_stride: 1,
            duration_ns: 4 * SECOND,
            period_ns: MILLISECOND,
            hz: 2_400_013_000.0,
            declared_hz: 2_400_000_000.0,
            first_counter: 8_640_000_000_000,
            arm_bits: None,
            clocksource: "tsc",
            page_error_ns: Some(0),
            vdso_error_ns: 0,
            skews: Vec::new(),
            probe_delay_ns: None,
            bpf_speed: 1.0,
            ptp_speed: None,
            servers: Vec::new(),
            wall_error_ns: 0,
            boot: None,
            has_tracefs: false,
            has_hooks: false,
            interrupted: 0.002,
            synchronised: false,
            slept_ns: 0,
            time_namespace: None,
            faults: Vec::new(),
            extra: Vec::new(),
        }
    }
}

/// Writes a recording, with 32 observations in each chunk.
pub fn write_observations(
    observations: impl Iterator<Item = Observation>,
    sink: impl std::io::Write,
) {
    let mut writer = Writer::new(sink).expect("the sink is writable");
    for (index, observation) in observations.enumerate() {
        writer.write(&observation).expect("the sink is writable");
        if index % 32 == 31 {
            writer.flush().expect("the sink is writable");
        }
    }
    writer.finish().expect("the sink is writable");
}

impl Machine {
    /// Returns a machine that is slewed by 100 ppm, and then sleeps.
    pub fn eventful() -> Self {
        Self {
            duration_ns: 6 * SECOND,
            ..Self::with(&[
                (1500, Fault::Steer { ppb: 100_000.0 }),
                (3000, Fault::Suspend(SECOND)),
            ])
        }
    }

    /// The default machine, to which these things happen at these milliseconds.
    pub fn with(faults: &[(i64, Fault)]) -> Self {
        Self {
            faults: faults
                .iter()
                .map(|&(ms, fault)| (ms * MILLISECOND, fault))
                .collect(),
            ..Self::default()
        }
    }

    /// Returns one of many machines that ask these servers, each with its own counter and wall clock.
    pub fn numbered(number: u16, servers: &[Server]) -> Self {
        let usual = Self::default();
        Self {
            seed: number.into(),
            boot: Some(number),
            hz: usual.hz * (1.0 + f64::from(number) * 1e-6),
            first_counter: usual.first_counter * (u64::from(number) + 1),
            wall_error_ns: i64::from(number) * 1000 * SECOND / 7,
            servers: servers.to_vec(),
            ..usual
        }
    }

    /// An arm64 machine with a 56-bit counter.
    pub fn arm(hz: f64) -> Self {
        Self {
            hz,
            declared_hz: hz,
            arm_bits: Some(56),
            clocksource: "arch_sys_counter",
            ..Self::default()
        }
    }

    /// The numbers of its CPUs.
    pub fn cpu_numbers(&self) -> impl Iterator<Item = u16> + use<> {
        (0..self.cpus * self.cpu_stride).step_by(self.cpu_stride.into())
    }

    /// What a recorder would observe, made as it is asked for.
    pub fn observations(&self) -> impl Iterator<Item = Observation> {
        observe::observations(self)
    }

    /// Its recording.
    pub fn recording(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        write_observations(self.observations(), &mut bytes);
        bytes
    }

    /// Returns the recordings of a `watch` that starts a new file every `window_ns`.
    pub fn watched(&self, window_ns: i64) -> Vec<Vec<Observation>> {
        let mut watcher = Watcher::new(Pace {
            window: Span(window_ns),
            judging: Span(window_ns / 30),
            overlap_samples: 10_000,
        });
        let (mut recordings, mut open) = (Vec::new(), Vec::new());
        for observation in self.observations() {
            if matches!(observation, Observation::Poll(_)) {
                watcher.judge(false);
                if watcher.is_due() {
                    let (end, opening) = watcher.turn();
                    open.push(end);
                    recordings.push(std::mem::replace(&mut open, opening));
                }
            }
            watcher.push(&observation);
            open.push(observation);
        }
        recordings.push(open);
        recordings
    }

    /// Its report, after making sure that every bound in it contains the truth.
    #[track_caller]
    pub fn report(&self) -> Report {
        let report = self.unchecked_report();
        self.assert_bounds_hold(&report);
        report
    }

    /// Returns the report without checking its bounds, for a machine whose clocks are faulty.
    pub fn unchecked_report(&self) -> Report {
        Report::parse(self.model().report_json().as_bytes())
    }

    /// Its report, with each observation changed first.
    pub fn edited_report(&self, mut edit: impl FnMut(&mut Observation)) -> Report {
        let observations = self.observations().map(|mut observation| {
            edit(&mut observation);
            observation
        });
        Report::parse(model(observations).report_json().as_bytes())
    }

    /// Its model.
    pub fn model(&self) -> clockcorr::Model {
        model(self.observations())
    }

    #[track_caller]
    fn assert_bounds_hold(&self, report: &Report) {
        const PROBES: i64 = 97;
        let truth = Truth::new(self);
        let mut compared = 0;
        for model in items(&report["models"]) {
            let clock = named_clock(model["clock"].as_str().expect("a clock's name"));
            let cpus = self
                .skews
                .iter()
                .map(|skew| skew.0)
                .chain(self.cpu_numbers());
            let cpus = cpus
                .filter(|&cpu| model["cpu"].is_null() || model["cpu"] == cpu)
                .take(4);
            for (cpu, t) in cpus.flat_map(|cpu| {
                (0..=PROBES).map(move |step| (cpu, (self.duration_ns / PROBES * step) as f64))
            }) {
                let (counter, time) = (
                    truth.unwrapped_counter(t, cpu),
                    i128::from(truth.read(clock, t, cpu).0),
                );
                let elapsed = i128::from(
                    truth.read(clockcorr::Clock::Monotonic, t, cpu).0 - truth.started().0,
                );
                let applies = |segment: &&serde_json::Value| {
                    (int(&segment["counter_start"])..=int(&segment["counter_end"]))
                        .contains(&counter)
                        && (int(&segment["start_ns"])..=int(&segment["end_ns"])).contains(&elapsed)
                };
                for segment in items(&model["segments"]).iter().filter(applies) {
                    let by_triple = int(&segment["offset_ns"])
                        + ((counter * int(&segment["mult"])) >> int(&segment["shift"]));
                    for (fitted, bound) in [
                        (time_at(segment, counter), "bound_ns"),
                        (by_triple, "triple_bound_ns"),
                    ] {
                        let error = fitted - time;
                        assert!(
                            error.abs() <= int(&segment[bound]),
                            "seed {}: {clock} on CPU {cpu} at {t} is {error} ns off: {segment}",
                            self.seed
                        );
                    }
                    compared += 1;
                }
            }
        }
        assert!(
            compared > PROBES,
            "the models cover too little: {}",
            report.digest()
        );
    }
}
