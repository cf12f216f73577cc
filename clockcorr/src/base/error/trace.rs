//! Why a trace cannot be read, or put on a clock.

use crate::base::{TimeScale, units};

/// Something that the user can settle.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TraceError {
    #[error("no line begins with a time, or is like those of a known tool")]
    Unrecognised,
    #[error("it has a time of day with no date")]
    NeedsDay,
    #[error("its objects have {0}")]
    UnclearKey(String),
}

/// Why the clock of a trace could not be decided.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InferenceError {
    #[error(
        "its times fit {}, which would give different answers",
        listed(fitting)
    )]
    Unclear { fitting: Vec<TimeScale> },
    #[error(
        "no clock puts its events inside {basis}: it is of another boot or time, or on a clock that was not recorded"
    )]
    NoFit { basis: &'static str },
    #[error("on {reading}, its events are {} {} {basis}, so it may be of another boot", units::span(distance_ns.abs()), side(*distance_ns))]
    Far {
        reading: TimeScale,
        distance_ns: f64,
        basis: &'static str,
    },
    #[error("on {reading}, its time is {} {}", units::span(distance_ns.abs()), if *distance_ns < 0.0 { "before the boot" } else { "after the recording" })]
    Stray {
        reading: TimeScale,
        distance_ns: f64,
    },
    #[error("it is of another boot or machine: {0}")]
    OtherBoot(String),
}

fn side(distance_ns: f64) -> &'static str {
    if distance_ns < 0.0 { "before" } else { "after" }
}

pub(crate) fn listed(readings: &[TimeScale]) -> String {
    let has_one_unit = readings
        .iter()
        .all(|reading| reading.unit == readings[0].unit);
    let name = |reading: &TimeScale| {
        if has_one_unit {
            reading.clock.to_string()
        } else {
            reading.to_string()
        }
    };
    readings.iter().map(name).collect::<Vec<_>>().join(", ")
}
