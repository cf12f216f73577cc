//! The INPUT that most commands take.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use super::values;
use crate::{Clock, TableOptions, analysis::Evidence, formats};

#[derive(clap::Args)]
pub struct Input {
    /// A recording, a bundle or a pairs table; - for standard input
    #[arg(value_name = "INPUT")]
    pub path: PathBuf,
    #[command(flatten)]
    pub table: TableArguments,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Pairs tables")]
pub struct TableArguments {
    /// The clock of the table's times [default: monotonic]
    #[arg(long)]
    pub clock: Option<Clock>,
    /// The width at which the table's counter wraps
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(8..=64))]
    counter_bits: Option<u8>,
    /// The counter's declared frequency, to measure drift from
    #[arg(long, value_name = "HZ", value_parser = values::frequency)]
    counter_hz: Option<f64>,
}

impl TableArguments {
    pub fn options(&self) -> TableOptions {
        TableOptions { clock: self.clock, counter_bits: self.counter_bits, counter_hz: self.counter_hz }
    }
}

pub fn is_standard_stream(path: &Path) -> bool {
    path == Path::new("-")
}

pub fn open(path: &Path) -> Result<Box<dyn Read>> {
    if is_standard_stream(path) {
        return Ok(Box::new(io::stdin().lock()));
    }
    Ok(Box::new(File::open(path).with_context(|| format!("cannot open {}", path.display()))?))
}

pub fn analyze(path: &Path, options: &TableOptions) -> Result<Evidence> {
    formats::analyze(open(path)?, options).with_context(|| path.display().to_string())
}

impl Input {
    pub fn analyze(&self) -> Result<Evidence> {
        analyze(&self.path, &self.table.options())
    }
}

/// For commands whose output has no place to say so.
pub fn warn_of_damage(path: &Path, damage: Option<&str>) {
    if let Some(damage) = damage {
        super::tell(format_args!("warning: {} is incomplete: {damage}", path.display()));
    }
}
