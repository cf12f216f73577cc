//! What the name of a Linux clocksource says about the hardware behind it, and about its
//! resolution.

use crate::base::Span;

/// What drives a clocksource.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Oscillator {
    /// The CPU's own counter: the TSC, or Arm's generic timer.
    Counter,
    /// The same counter, scaled by a hypervisor.
    Paravirtual,
    /// Hardware that the counter's calibration does not touch.
    Independent,
    /// Timer interrupts, or a clocksource whose name is not known.
    Unknown,
}

impl Oscillator {
    pub fn of(clocksource: &str) -> Self {
        match clocksource {
            "tsc" | "tsc-early" | "arch_sys_counter" => Self::Counter,
            "kvm-clock" | "xen" => Self::Paravirtual,
            name if name.starts_with("hyperv") => Self::Paravirtual,
            "hpet" | "acpi_pm" | "pit" | "arch_mem_counter" => Self::Independent,
            _ => Self::Unknown,
        }
    }
}

/// The longest that the system clocks can stand still on this clocksource.
pub fn resolution(clocksource: &str) -> Span {
    let ns = match clocksource {
        // The HPET specification allows no slower than 10 MHz; Hyper-V counts at just that.
        name if name == "hpet" || name.starts_with("hyperv") => 101,
        "acpi_pm" => 281,
        "pit" => 840,
        "arch_mem_counter" => 1000,
        // A jiffy at the lowest HZ.
        "jiffies" | "refined-jiffies" => 10_000_000,
        _ => 1,
    };
    Span(ns)
}
