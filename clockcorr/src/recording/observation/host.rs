//! Facts about the recorded machine, such as a kernel maintainer asks for in a bug report. None of them
//! identifies a machine or a person.

use serde::{Deserialize, Serialize};

use crate::base::{Span, TickSpan, cpus::CpuList};

/// Facts about the recorded machine. A fact that could not be read is empty.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[cfg_attr(feature = "internals", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Host {
    /// The kernel's release, as `uname -r` prints it.
    pub kernel: String,
    /// The architecture, as `uname -m` prints it.
    pub architecture: String,
    /// The CPU's model.
    pub cpu_model: String,
    /// The CPU's microcode revision.
    pub microcode: String,
    /// The CPU flags that concern timekeeping.
    pub cpu_flags: Vec<String>,
    /// The hypervisor's name.
    pub hypervisor: String,
    /// The firmware's vendor, version and date.
    pub bios: String,
    /// The clocksources the kernel offers.
    pub clocksources: Vec<String>,
    /// The boot options that concern timekeeping.
    pub boot_options: Vec<String>,
    /// Isolated and `nohz_full` CPUs that were left alone.
    pub spared_cpus: CpuList,
    /// What the hardware says the counter's frequency is.
    pub declared: Option<Declared>,
    /// The recorder's time namespace, if it shifts any clock.
    pub time_namespace: Option<TimeNamespace>,
    /// What CPUID says about the TSC's frequency.
    pub cpuid: Option<Cpuid>,
    /// The online CPUs of each socket.
    pub sockets: Vec<Socket>,
    /// The values of the `IA32_TSC_ADJUST` register, on the sampled CPUs where it could be read.
    pub tsc_adjust: Vec<TscAdjust>,
    /// The machine's PTP clocks, sampled or not; null if they were not looked for.
    pub ptp_clocks: Option<Vec<String>>,
}

impl Host {
    /// Whether the recorded BOOTTIME is that of the initial time namespace.
    pub(crate) fn knows_boottime(&self) -> bool {
        self.time_namespace
            .is_none_or(|namespace| namespace.measured_within_ns.is_none())
    }

    pub(crate) fn has_flag(&self, flag: &str) -> bool {
        self.cpu_flags.iter().any(|own| own == flag)
    }

    /// The value of a boot option. Of several, the kernel takes the last.
    pub(crate) fn boot_option(&self, name: &str) -> Option<&str> {
        let mut options = self.boot_options.iter().rev();
        options.find_map(|option| option.strip_prefix(name)?.strip_prefix('='))
    }

    pub(crate) fn tsc_adjust_of(&self, cpu: u16) -> Option<TickSpan> {
        let group = self
            .tsc_adjust
            .iter()
            .find(|group| group.cpus.0.contains(&cpu));
        group.map(|group| group.ticks)
    }
}

/// Leaves 0x15 and 0x16 of CPUID. A value that the CPU does not give is zero.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[cfg_attr(feature = "internals", derive(schemars::JsonSchema))]
pub struct Cpuid {
    /// The nominal frequency of the core crystal.
    pub crystal_hz: u32,
    /// The TSC's frequency is `crystal_hz * tsc_numerator / tsc_denominator`.
    pub tsc_numerator: u32,
    /// See `tsc_numerator`.
    pub tsc_denominator: u32,
    /// The processor's base frequency.
    pub base_mhz: u32,
}

/// One physical package.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[cfg_attr(feature = "internals", derive(schemars::JsonSchema))]
pub struct Socket {
    /// The package's id in sysfs.
    pub id: i64,
    /// Its CPUs.
    pub cpus: CpuList,
}

/// The CPUs whose TSC has been moved by one amount since reset.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[cfg_attr(feature = "internals", derive(schemars::JsonSchema))]
pub struct TscAdjust {
    /// The value of `IA32_TSC_ADJUST`, in ticks.
    pub ticks: TickSpan,
    /// The CPUs that have this value.
    pub cpus: CpuList,
}

/// A statement of the counter's frequency. It is a claim, not a measurement.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[cfg_attr(feature = "internals", derive(schemars::JsonSchema))]
pub struct Declared {
    /// The frequency.
    pub hz: f64,
    /// Who states it.
    pub source: String,
}

/// What a time namespace adds to the clocks inside it.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[cfg_attr(feature = "internals", derive(schemars::JsonSchema))]
#[allow(clippy::struct_field_names, reason = "they are JSON keys")]
pub struct TimeNamespace {
    /// Added to MONOTONIC and `MONOTONIC_RAW`.
    pub monotonic_ns: Span,
    /// Added to BOOTTIME.
    pub boottime_ns: Span,
    /// This is present if the namespace's offsets could not be read. It is the uncertainty of
    /// `monotonic_ns`, which was then measured against the BPF clock. BOOTTIME's offset is then
    /// unknown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub measured_within_ns: Option<Span>,
}
