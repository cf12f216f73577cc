//! The first observation of a recording, which says what was sampled and how. "The probe" is the eBPF
//! program that samples inside the kernel. "The main model" relates the counter to MONOTONIC, or for a
//! table of samples to the table's clock.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Hooks, Host, SampleSource, Server};
use crate::base::{Clock, Nanos, Span, cpus::CpuList, identity::BootToken};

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
    /// The time between samples of each other clock on one CPU.
    pub slow_period_ns: Span,
    /// The time between samples of ftrace's clock, if that is longer than `slow_period_ns`.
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
    /// The value at which the counter wraps to zero, if that is no power of two.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counter_wrap: Option<u64>,
    /// Whether each sample's `before` and `after` were estimated from the scatter of single times, and
    /// not observed.
    pub estimated_brackets: bool,
    /// The PTP devices sampled.
    pub devices: Vec<Device>,
    /// The NTP servers asked.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub servers: Vec<Server>,
    /// The driver of the RTC, if that was sampled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rtc: Option<String>,
    /// Whether the system takes the RTC to keep UTC and not local time, if it says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rtc_keeps_utc: Option<bool>,
    /// The hypervisor's PTP clocks, whose time was read without being asked for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub host_clocks: Vec<HostClock>,
    /// How calls that step or steer a clock were watched. Recordings of format version 1 lack this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hooks: Option<Hooks>,
    /// How far the wall clock may be from a reference, if the user said so.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_offset_ns: Option<Span>,
    /// The user's own keys and values.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Facts about the machine.
    pub host: Host,
}

impl Start {
    /// The fewest rows of single times whose scatter is enough to estimate `before` and `after` from.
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
        matches!(self.backend, Backend::Ebpf | Backend::User)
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

/// Where the samples of a recording or a report came from.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[cfg_attr(feature = "internals", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Backend {
    /// An eBPF program sampled inside the kernel, beside slower userspace threads.
    Ebpf,
    /// Userspace threads, each pinned to a CPU, took all the samples.
    #[default]
    User,
    /// The samples were read from a table of counter values and times.
    Import,
    /// The input was a saved kernel log or journal, which has no samples.
    Log,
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
    /// The clock under which the device's samples are recorded.
    pub clock: Clock,
    /// How it is read.
    pub method: String,
    /// Whether the device relays a hypervisor's clock, which may well run on this same counter.
    pub paravirtual: bool,
    /// The time between its samples, where that is not [`Start::slow_period_ns`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub period_ns: Option<Span>,
}

/// A PTP clock through which a hypervisor gives its guest the host's time.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct HostClock {
    /// The clock under which its readings are recorded.
    pub clock: Clock,
    /// Whether it is known to keep UTC. Otherwise it may keep TAI.
    pub keeps_utc: bool,
}
