//! Why one clock cannot be converted to another.

use crate::base::{Clock, cpus::CpuList};

/// Why one clock cannot be converted to another.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum RouteError {
    /// The input says nothing of a clock.
    #[error("there is no model of {clock}; the input has {}{}", listed(available), instead(*clock))]
    #[non_exhaustive]
    NoModel {
        /// The clock that was asked for.
        clock: Clock,
        /// The clocks that have a model.
        available: Vec<Clock>,
    },
    /// Each CPU has a model of its own, and none of them was chosen.
    #[error(
        "the CPUs' counters are out of step: {clock} has a model for {}, so say which CPU \
         the values are from",
        cpus.iter().copied().collect::<CpuList>().named()
    )]
    #[non_exhaustive]
    CpusOutOfStep {
        /// The clock that was asked for.
        clock: Clock,
        /// The CPUs that can be chosen.
        cpus: Vec<u16>,
    },
    /// Both clocks are known, and nothing relates one to the other.
    #[error("nothing relates {from} to {to}")]
    #[non_exhaustive]
    NoPath {
        /// The clock of the values.
        from: Clock,
        /// The clock that was asked for.
        to: Clock,
    },
    /// The input is a saved log, and has no moment at which both clocks are known.
    #[error("nothing in this log relates {from} to {to}: {}", what_logs_have(*from, *to))]
    #[non_exhaustive]
    NotInLog {
        /// The clock of the values.
        from: Clock,
        /// The clock that was asked for.
        to: Clock,
    },
}

fn listed(clocks: &[Clock]) -> String {
    if clocks.is_empty() {
        return "none".to_owned();
    }
    clocks
        .iter()
        .map(Clock::to_string)
        .collect::<Vec<_>>()
        .join(", ")
}

/// Says what a saved log would need in order to relate the two clocks.
fn what_logs_have(from: Clock, to: Clock) -> &'static str {
    if from.is_logged() && to.is_logged() {
        "it needs the kernel's own times, with the lines of the boot or with audit records; or else \
         the journal, as `journalctl -o json` prints it"
    } else {
        "logs tell of perf, which is the clock of the kernel's log, of monotonic and of realtime"
    }
}

/// Advice to append for a clock that is missing for a common reason, or else nothing.
fn instead(clock: Clock) -> &'static str {
    if clock.is_server() {
        return ". That is no name of a clock, nor of a server that gave usable times";
    }
    if clock != Clock::TraceLocal {
        return "";
    }
    ". ftrace's default clock is measured only by a recorder that may read tracefs or debugfs, as \
     root may. Record as root, or trace with trace_clock set to mono, mono_raw, boot, perf or x86-tsc"
}
