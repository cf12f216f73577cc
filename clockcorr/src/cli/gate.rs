//! The options that decide the exit status of `record` and `report`.

use clap::ValueEnum;

use super::{Exit, tell};
use crate::diagnosis::report::{CheckId, Report, Status, Verdict, name_of};

#[derive(Clone, Copy, Default, ValueEnum)]
enum FailOn {
    /// A check that warns or fails
    Warn,
    /// A check that fails
    #[default]
    Fail,
}

#[derive(clap::Args)]
pub struct Gate {
    /// Exit with status 1 if a check has this status, or a worse one
    #[arg(long, value_enum, value_name = "STATUS", default_value_t)]
    fail_on: FailOn,
    /// Also exit with status 1 if this check is unavailable; may be repeated
    #[arg(
        long,
        value_enum,
        value_name = "CHECK",
        value_delimiter = ',',
        ignore_case = true
    )]
    require: Vec<CheckId>,
}

impl Gate {
    /// The exit status for a report. Prints a line for each required check that is unavailable, since
    /// the report's verdict does not show that failure.
    pub fn judge(&self, report: &Report) -> Exit {
        let mut has_failed = match self.fail_on {
            FailOn::Warn => report.verdict >= Verdict::Warn,
            FailOn::Fail => report.verdict == Verdict::Fail,
        };
        for check in &report.checks {
            if check.status == Status::Unavailable && self.require.contains(&check.id) {
                let name = name_of(check.id);
                tell(format_args!(
                    "{name} is required, and unavailable: {}",
                    check.summary
                ));
                has_failed = true;
            }
        }
        if has_failed {
            Exit::CheckFailed
        } else {
            Exit::Done
        }
    }
}
