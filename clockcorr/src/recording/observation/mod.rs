//! Observations: all that a recording holds, and all that analysis is given.
//!
//! MONOTONIC, `MONOTONIC_RAW` and BOOTTIME are always those of the initial time namespace; a
//! recorder inside another one subtracts [`Host::time_namespace`]. Every `at` is a MONOTONIC time.

mod exchange;
mod host;
mod poll;
mod published;

use serde::{Deserialize, Serialize};

pub use self::{
    exchange::{Answer, Exchange, Reply, Server, ServerState, Stamper},
    host::{Cpuid, Declared, Host, Socket, TimeNamespace, TscAdjust},
    poll::{BpfClock, Losses, Offsets, Poll, Timex},
    published::{Pvclock, Vdso, VdsoClock},
};
use crate::base::{
    Clock, Interval, Nanos, Span, TickSpan, Ticks,
    cpus::CpuList,
    identity::BootToken,
    userpage::{EventTimes, Userpage},
};

/// One observation, or a batch of them.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case", tag = "type")]
pub enum Observation {
    /// Comes first.
    Start(Box<Start>),
    /// Has a binary encoding of its own.
    #[serde(skip)]
    Samples(Batch),
    /// The kernel's timekeeping state.
    Poll(Box<Poll>),
    /// A fresh perf userpage.
    Userpage(PageReading),
    /// Counter against counter.
    CpuSync(CpuSync),
    /// A tight loop of counter reads.
    GlitchScan(GlitchScan),
    /// What the kernel has logged about its clocks.
    KernelLog(LogLine),
    /// A clock could not be read.
    ClockError(ClockError),
    /// An NTP server was asked for its time.
    Exchange(Box<Exchange>),
    /// The RTC is no longer read. That is no fault, since nobody asked for it.
    RtcGivenUp {
        /// What it did, as a phrase.
        reason: String,
    },
    /// Nothing was recorded for a time, between two recordings that were joined.
    Pause {
        /// From the end of the one to the start of the other.
        during: Interval<Nanos>,
    },
    /// Most samples of a stretch were removed to save room. Comes before those that are left.
    Thinned(Thinning),
    /// Comes last, unless the recorder was killed.
    End {
        /// When sampling stopped.
        at: Nanos,
    },
    /// Written by a later version.
    #[serde(other)]
    Unknown,
}

/// The machine, and how it was sampled.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Start {
    /// The version of clockcorr that recorded.
    pub version: String,
    /// The boot that was recorded, if the kernel would say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub boot: Option<BootToken>,
    /// When sampling began.
    pub at: Nanos,
    /// The time between samples of the main clock on one CPU.
    pub period_ns: Span,
    /// The same for the other clocks.
    pub slow_period_ns: Span,
    /// The same for ftrace's clock, where that is longer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace_period_ns: Option<Span>,
    /// One tick of the counter, generously rounded up.
    pub tick_ns: Span,
    /// The CPUs selected at the start.
    pub cpus: CpuList,
    /// Where the samples came from.
    pub backend: Backend,
    /// Who read the counter for the main model.
    pub counter_reader: CounterReader,
    /// Why the eBPF backend was wanted and not used, and the remedy.
    pub fallback: Option<String>,
    /// The width at which the counter wraps, if it is under 64 bits. A table's samples come
    /// unwrapped.
    pub counter_bits: Option<u8>,
    /// The same as a value, where that is no power of two.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counter_wrap: Option<u64>,
    /// The brackets were inferred from scatter, not observed.
    pub estimated_brackets: bool,
    /// The PTP devices sampled.
    pub devices: Vec<Device>,
    /// The NTP servers asked.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub servers: Vec<Server>,
    /// The driver of the RTC, if that was sampled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rtc: Option<String>,
    /// Facts about the machine.
    pub host: Host,
}

impl Start {
    /// Fewer bare times than this show no scatter to infer brackets from.
    pub(crate) const FEWEST_BARE_ROWS: usize = 8;

    /// [`Self::tick_ns`] for a rate that is known to a percent.
    pub(crate) fn tick_from(ns_per_tick: f64) -> Span {
        Span::rounded((ns_per_tick * 1.01).ceil())
    }

    /// The value at which the counter wraps to zero.
    pub(crate) fn counter_modulus(&self) -> Option<u64> {
        Self::modulus_of(self.counter_bits, self.counter_wrap)
    }

    pub(crate) fn modulus_of(bits: Option<u8>, wrap: Option<u64>) -> Option<u64> {
        let by_bits = bits.filter(|bits| (1..64).contains(bits));
        by_bits
            .map(|bits| 1 << bits)
            .or(wrap.filter(|&wrap| wrap > 1))
    }

    /// Whether the kernel's state was polled beside the samples, and its CPUs compared.
    pub(crate) fn has_kernel_state(&self) -> bool {
        self.backend != Backend::Import
    }

    /// The time between two samples on a CPU, if they were due at a set pace. A table's rows come
    /// when they come.
    pub(crate) fn pace(&self) -> Option<Span> {
        self.has_kernel_state().then_some(self.period_ns)
    }

    /// The valid bits of the counter, if the samples have yet to be unwrapped by them.
    pub(crate) fn wrapping_mask(&self) -> Option<u64> {
        let modulus = Self::modulus_of(self.counter_bits, None)?;
        (self.counter_reader != CounterReader::Table).then_some(modulus - 1)
    }

    /// Whether `clock` was read from a device, on the first CPU.
    pub(crate) fn reads_device(&self, clock: Clock) -> bool {
        clock.is_device() && self.has_kernel_state()
    }

    /// The time between two samples of a clock on one CPU; zero if the start is lost.
    pub(crate) fn period_of(&self, clock: Clock, source: SampleSource) -> Span {
        if self.is_main(clock, source) {
            return self.period_ns;
        }
        if clock == Clock::Rtc {
            return Span::SECOND;
        }
        if clock == Clock::TraceLocal {
            return self
                .slow_period_ns
                .max(self.trace_period_ns.unwrap_or_default());
        }
        let device = self.devices.iter().find(|device| device.clock == clock);
        device
            .and_then(|device| device.period_ns)
            .unwrap_or(self.slow_period_ns)
    }

    pub(crate) fn server(&self, clock: Clock) -> Option<&Server> {
        self.servers.iter().find(|server| server.clock == clock)
    }

    /// Whether these are the samples that the main model is fitted to.
    pub(crate) fn is_main(&self, clock: Clock, source: SampleSource) -> bool {
        match self.counter_reader {
            CounterReader::ProbeBtf | CounterReader::ProbeMeasuredBase => {
                clock == Clock::Monotonic && source == SampleSource::Probe
            }
            CounterReader::Userspace => clock == Clock::Monotonic && source == SampleSource::User,
            CounterReader::Table => true,
        }
    }
}

/// Where samples come from.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[cfg_attr(feature = "internals", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Backend {
    /// The probe, beside slower userspace threads.
    Ebpf,
    /// Pinned userspace threads alone.
    #[default]
    User,
    /// A pairs table.
    Import,
}

/// Who reads the counter for the main model.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[cfg_attr(feature = "internals", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum CounterReader {
    /// The probe, which finds the absolute value through BTF.
    ProbeBtf,
    /// The probe, plus a base measured from userspace whose uncertainty widens each bracket.
    ProbeMeasuredBase,
    /// Pinned userspace threads.
    #[default]
    Userspace,
    /// Whoever made the table.
    Table,
}

/// A PTP device.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Device {
    /// The name its samples go by.
    pub clock: Clock,
    /// How it is read.
    pub method: String,
    /// It relays a hypervisor's clock, which may well run on this same counter.
    pub paravirtual: bool,
    /// The time between its samples, where that is not [`Start::slow_period_ns`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub period_ns: Option<Span>,
}

/// `before <= clock(counter) <= after`, up to the resolution of clock and counter.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct Sample {
    /// Where the counter was read.
    pub cpu: u16,
    /// The counter.
    pub counter: Ticks,
    /// The clock before.
    pub before: Nanos,
    /// The clock after.
    pub after: Nanos,
    /// Orders the samples of all clocks. For MONOTONIC it equals `before`.
    pub at: Nanos,
}

impl Sample {
    #[inline]
    pub(crate) fn width(&self) -> Span {
        self.after.since(self.before)
    }

    /// This one, if they are equally wide.
    pub(crate) fn narrower(self, other: Self) -> Self {
        std::cmp::min_by_key(self, other, Self::width)
    }

    /// With `at` up to 4 us later, at a round distance from `before`. It only orders the samples, and
    /// its last bits would take a twentieth of a recording.
    pub(crate) fn with_rough_at(self) -> Self {
        const STEP_NS: i64 = 4096;
        let to_next_step = self.before.since(self.at).0.rem_euclid(STEP_NS);
        Self {
            at: self.at.plus(Span(to_next_step)),
            ..self
        }
    }

    /// At either end.
    pub(crate) fn widened(&self, by: Span) -> Self {
        Self {
            before: self.before.plus(-by),
            after: self.after.plus(by),
            ..*self
        }
    }
}

/// Samples of one clock from one source, in order of `at`.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Batch {
    /// The clock sampled.
    pub clock: Clock,
    /// Who sampled it.
    pub source: SampleSource,
    /// The samples.
    pub samples: Vec<Sample>,
}

impl Batch {
    /// Batches of one series are fitted together. Only MONOTONIC is sampled by two sources at once;
    /// any other clock's source can differ between recordings that were joined.
    pub(crate) fn series(&self) -> (Clock, SampleSource) {
        match self.clock {
            Clock::Monotonic => (self.clock, self.source),
            _ => (self.clock, SampleSource::User),
        }
    }
}

/// What is known of the samples that were removed from a stretch.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Thinning {
    /// The stretch.
    pub during: Interval<Nanos>,
    /// The time between the samples that are left of each clock on a CPU.
    pub spacing_ns: Span,
    /// What must be added to a bound of each clock, for all that those samples do not show.
    pub margins_ns: Vec<(Clock, Span)>,
}

impl Thinning {
    /// An RTC's samples are few and a server's rest on each other, so those stay.
    pub(crate) fn applies_to(clock: Clock) -> bool {
        clock != Clock::Rtc && !clock.is_server()
    }
}

/// Who took a sample.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum SampleSource {
    /// The probe.
    Probe,
    /// The probe, where it cannot read the counter: `counter` is zero and means nothing.
    ProbeClockOnly,
    /// A userspace thread, or a table.
    User,
}

/// A userpage, refreshed on `cpu`.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct PageReading {
    /// The page holds for this CPU's samples from here on.
    pub at: Nanos,
    /// The CPU that refreshed it.
    pub cpu: u16,
    /// Its contents.
    pub page: Userpage,
    /// An event's times by both routes, if the page allows extrapolation.
    pub self_check: Option<SelfCheck>,
}

/// An event's times from `read()`, between two extrapolations from its page.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct SelfCheck {
    /// Extrapolated before the system call.
    pub before: EventTimes,
    /// What the system call returned.
    pub read: EventTimes,
    /// Extrapolated after it.
    pub after: EventTimes,
}

impl SelfCheck {
    /// How far the extrapolated `time_enabled` is from the kernel's own, beyond all doubt.
    pub(crate) fn miss(&self, page: &Userpage) -> Span {
        let tick = page.hz().map_or(Span::ZERO, |hz| Span::rounded(1e9 / hz));
        -self
            .enabled_error()
            .widen(Userpage::ROUNDING + tick)
            .miss(Span::ZERO)
    }

    /// The interval that contains the extrapolated `time_enabled` minus the kernel's own.
    pub(crate) fn enabled_error(&self) -> Interval<Span> {
        let minus_read = |times: EventTimes| {
            Span(
                times
                    .enabled_ns
                    .wrapping_sub(self.read.enabled_ns)
                    .cast_signed(),
            )
        };
        Interval {
            min: minus_read(self.before),
            max: minus_read(self.after),
        }
    }
}

/// Each CPU's counter against that of one CPU.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct CpuSync {
    /// When the exchanges began.
    pub at: Nanos,
    /// The CPU that the others are compared with.
    pub reference: u16,
    /// A CPU, and its counter minus the reference's. The ends cross if the offset moved meanwhile.
    pub offsets: Vec<(u16, Interval<TickSpan>)>,
    /// CPUs on which a thread did not get to run in time.
    pub unreachable: CpuList,
}

/// What a tight loop of counter reads saw.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct GlitchScan {
    /// Where it ran.
    pub cpu: u16,
    /// How often it read the counter.
    pub reads: u64,
    /// How often a read was lower than the one before.
    pub backward_steps: u64,
    /// Consecutive raw readings around the first few of those.
    pub examples: Vec<Vec<Ticks>>,
}

/// A line of the kernel log.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[cfg_attr(feature = "internals", derive(schemars::JsonSchema))]
pub struct LogLine {
    /// The log's own timestamp, which is on the perf clock.
    pub logged: Nanos,
    /// The message.
    pub text: String,
}

impl LogLine {
    pub(crate) const SUSPEND_ENTRY: &str = "PM: suspend entry";
    pub(crate) const SUSPEND_EXIT: &str = "PM: suspend exit";

    /// Whether a kernel may log such a line again and again. These must not push out the rest.
    pub(crate) fn is_routine(&self) -> bool {
        let routine = [
            "PM: ",
            "Long readout interval",
            "read-back delay",
            "read timed out",
        ];
        routine.iter().any(|phrase| self.text.contains(phrase))
    }
}

/// A clock that stopped answering, or never did.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct ClockError {
    /// When.
    pub at: Nanos,
    /// Which clock.
    pub clock: Clock,
    /// What was tried, and the system's answer.
    pub error: String,
}
