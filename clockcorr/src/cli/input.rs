//! The options that say how to read the INPUT which most commands take.

use std::path::Path;

use super::{notes, values};
use crate::{
    base::{Clock, Result, TimeUnit},
    recording::{
        open::{Input, InputOptions},
        pairs::TableOptions,
    },
};

#[derive(clap::Args)]
pub struct BootArgument {
    /// Of a folder or a saved log with several boots, this one; they are numbered from 1, as in `list`
    #[arg(long, value_name = "N")]
    pub boot: Option<usize>,
}

#[derive(clap::Args)]
pub struct SameClockArgument {
    /// Take these PTP clocks or servers for one clock, whichever machine has them: ptp0, or ptp0,ptp1
    #[arg(long, value_name = "CLOCKS", value_delimiter = ',', value_parser = Clock::named)]
    #[arg(action = clap::ArgAction::Set)]
    pub same_clock: Vec<Clock>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Pairs tables")]
pub struct TableArguments {
    /// The clock of the table's times [default: monotonic]
    #[arg(long, value_parser = Clock::named)]
    pub clock: Option<Clock>,
    /// The width at which the table's counter wraps
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(8..=64))]
    counter_bits: Option<u8>,
    /// The value at which the table's counter wraps to zero, where that is no power of two
    #[arg(long, value_name = "N", conflicts_with = "counter_bits", value_parser = values::wrap)]
    counter_wrap: Option<u64>,
    /// The counter's declared frequency, to measure drift from
    #[arg(long, value_name = "HZ", value_parser = values::frequency)]
    counter_hz: Option<f64>,
    /// The heading of the counter's column [default: counter]
    #[arg(long, value_name = "NAME", value_parser = values::heading)]
    counter_column: Option<String>,
    /// The heading of the column of times [default: time_ns]
    #[arg(long, value_name = "NAME", value_parser = values::heading)]
    #[expect(clippy::doc_markdown, reason = "this is the help text")]
    time_column: Option<String>,
    /// The unit of the table's times [default: the one that ends --time-column, else ns]
    #[arg(long, value_enum, value_name = "UNIT")]
    time_unit: Option<TimeUnit>,
    /// The most that a clock's rate varies from one sample to the next, in ppm, for a clock whose
    /// limit the kernel does not state [default: what the samples show]
    #[arg(long, value_name = "PPM", value_parser = values::ppm, help_heading = None)]
    max_wander: Option<f64>,
}

impl TableArguments {
    /// The options for an input, with its notes going to standard error.
    pub fn options(&self, boot: Option<usize>) -> InputOptions {
        let table = TableOptions {
            clock: self.clock,
            counter_bits: self.counter_bits,
            counter_hz: self.counter_hz,
            counter_wrap: self.counter_wrap,
            counter_column: self.counter_column.clone(),
            time_column: self.time_column.clone(),
            time_unit: self.time_unit,
            max_wander_ppm: self.max_wander,
        };
        InputOptions {
            table,
            boot,
            ..notes::printed()
        }
    }

    pub fn open(&self, path: &Path) -> Result<Input> {
        Input::open_with(&[path], &self.options(None))
    }
}
