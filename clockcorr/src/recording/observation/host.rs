//! The facts a maintainer asks for. None of them identifies a machine or a person.

use serde::{Deserialize, Serialize};

use crate::base::{Span, cpus::CpuList};

/// Facts about the recorded machine. A fact that could not be read is empty.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[cfg_attr(feature = "internals", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Host {
    /// As in `uname -r`.
    pub kernel: String,
    /// As in `uname -m`.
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
pub struct TimeNamespace {
    /// Added to MONOTONIC and `MONOTONIC_RAW`.
    pub monotonic_ns: Span,
    /// Added to BOOTTIME.
    pub boottime_ns: Span,
}
