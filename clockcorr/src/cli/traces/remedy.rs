//! What to add to the command, where a trace leaves something open.

use anyhow::anyhow;

use crate::{
    base::{
        TimeScale,
        error::{InferenceError, TraceError},
        escape::printable,
    },
    cli::advice,
};

/// How a command takes what is said of one trace.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Syntax {
    /// `--from CLOCK --unit us`
    Options,
    /// `FILE@CLOCK,unit=us`
    Suffix,
}

impl Syntax {
    fn reading(self, prefix: &str, reading: TimeScale, with_unit: bool) -> String {
        let (clock, unit) = (reading.clock, reading.unit.symbol());
        match (self, with_unit) {
            (Self::Options, false) => format!("--from {clock}"),
            (Self::Options, true) => format!("--from {clock} --unit {unit}"),
            (Self::Suffix, false) => format!("{prefix}{clock}"),
            (Self::Suffix, true) => format!("{prefix}{clock},unit={unit}"),
        }
    }

    fn choices(self, prefix: &str, fitting: &[TimeScale]) -> String {
        let choice = |reading: &TimeScale| {
            let with_unit = fitting
                .iter()
                .filter(|other| other.clock == reading.clock)
                .count()
                > 1;
            self.reading(prefix, *reading, with_unit)
        };
        fitting.iter().map(choice).collect::<Vec<_>>().join(" or ")
    }

    /// The error of the trace with this name, and after it the remedy if there is one.
    pub fn advise(self, name: &str, machine: Option<&str>, error: anyhow::Error) -> anyhow::Error {
        // `-@CLOCK` would be read as an option.
        let name = printable(if name == "standard input" {
            "/dev/stdin"
        } else {
            name
        });
        let machine = machine.map(printable);
        let before_clock = machine
            .as_ref()
            .map_or(format!("{name}@"), |own| format!("{name}@{own}:"));
        let before_setting = machine.map_or(format!("{name}@"), |own| format!("{name}@{own}:,"));
        let is_suffix = self == Self::Suffix;
        let remedy = match (error.downcast_ref(), error.downcast_ref()) {
            (Some(InferenceError::Unclear { fitting }), _) => {
                format!("give {}", self.choices(&before_clock, fitting))
            }
            (Some(InferenceError::NoFit { .. }), _) if is_suffix => {
                format!("if you know its clock, give {before_clock}CLOCK")
            }
            (Some(InferenceError::NoFit { .. }), _) => {
                "if you know its clock, give --from".to_owned()
            }
            (Some(InferenceError::OtherBoot(_)), _) => format!(
                "give that boot's journal with -r, or the log itself: -r {name}. --force converts it all the same"
            ),
            (Some(InferenceError::Far { .. } | InferenceError::Stray { .. }), _) => {
                "--force converts it all the same".to_owned()
            }
            (_, Some(TraceError::UnclearKey(_))) if is_suffix => {
                format!("give {before_setting}key=KEY")
            }
            (_, Some(TraceError::UnclearKey(_))) => "give --key".to_owned(),
            (_, Some(TraceError::Unrecognised)) if is_suffix => {
                format!(
                    "say where its times are with {before_setting}column=N, key=KEY or pattern=REGEX"
                )
            }
            (_, Some(TraceError::Unrecognised)) => {
                "say where its times are with --column, --key or --pattern".to_owned()
            }
            _ => return error,
        };
        anyhow!("{}; {remedy}", advice::explain(&error))
    }
}
