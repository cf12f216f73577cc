//! Reads and writes pairs tables: text such as CSV, in which each row pairs a value of any counter
//! with the time on any clock. The time is one value, or a *bracket* of times read before and after
//! the counter. A table is read as if it were a recording. docs/formats.md says what is accepted.

mod arrivals;
mod batches;
mod cpu_rows;
mod header;
mod late;
mod order;
mod resolution;
mod row;
mod samples;
mod scatter;
mod table;
mod wrap;
#[cfg(feature = "cli")]
mod writer;

use std::io::Read;

#[cfg(feature = "cli")]
pub use self::writer::TableWriter;
use super::observation::{Observation, Sample, Start};
use crate::base::{
    Clock, Nanos, Ticks, TimeUnit,
    error::{LineFault, ReadError, RequestError},
};

/// What a table cannot say about itself.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct TableOptions {
    /// The clock of the time columns; MONOTONIC if `None`.
    pub clock: Option<Clock>,
    /// The width at which the counter wraps, if it is under 64 bits.
    pub counter_bits: Option<u8>,
    /// The counter's declared frequency, which drift is measured from.
    pub counter_hz: Option<f64>,
    /// The most that a clock's rate varies from one sample to the next, in ppm, for a recording
    /// too. Bounds rest on it wherever the kernel states no limit. Samples that contradict it are
    /// an error.
    pub max_wander_ppm: Option<f64>,
    /// The value at which the counter wraps to zero, where that is no power of two.
    pub counter_wrap: Option<u64>,
    /// The heading of the counter's column; `counter` if `None`.
    pub counter_column: Option<String>,
    /// The heading of the column of times without brackets; `time_ns` if `None`.
    pub time_column: Option<String>,
    /// The unit of the times. If `None`, it is the one that ends `time_column`, or else
    /// nanoseconds.
    pub time_unit: Option<TimeUnit>,
}

impl TableOptions {
    /// Refuses a value that has no meaning, which would otherwise be ignored.
    pub(crate) fn check(&self) -> Result<(), RequestError> {
        let (name, expected) = if self
            .counter_bits
            .is_some_and(|bits| !(1..=64).contains(&bits))
        {
            ("counter_bits", "from 1 to 64")
        } else if self
            .counter_wrap
            .is_some_and(|wrap| wrap < 2 || self.counter_bits.is_some())
        {
            ("counter_wrap", "at least 2, and given without counter_bits")
        } else if self
            .counter_hz
            .is_some_and(|hz| !(hz.is_finite() && hz > 0.0))
        {
            ("counter_hz", "a positive number")
        } else if self
            .max_wander_ppm
            .is_some_and(|ppm| !(0.0..=1e6).contains(&ppm))
        {
            ("max_wander_ppm", "from 0 to 1,000,000")
        } else {
            return Ok(());
        };
        Err(RequestError::BadOption { name, expected })
    }

    /// Returns only the options that apply to a recording too.
    pub(crate) fn for_a_recording(&self) -> Self {
        Self {
            max_wander_ppm: self.max_wander_ppm,
            ..Self::default()
        }
    }

    pub(crate) fn describes_a_table(&self) -> bool {
        *self != self.for_a_recording()
    }

    fn modulus(&self) -> Option<u64> {
        Start::modulus_of(self.counter_bits, self.counter_wrap)
    }
}

/// Whether any of the lines names a table's columns by their usual headings.
pub fn has_header(lines: &[&str]) -> bool {
    let mut finder = header::HeaderFinder::new(&TableOptions::default());
    lines
        .iter()
        .any(|line| !matches!(finder.recognise(line.as_bytes()), Ok(None)))
}

/// Passes the table to `sink` as the observations of a recording.
pub fn read(
    source: impl Read,
    options: &TableOptions,
    sink: impl FnMut(Observation),
) -> Result<(), ReadError> {
    samples::emit(table::parse(source, options)?, options, sink)
}

/// Does what [`read`] does, for readings `(time before, counter, time after)` in memory.
pub fn from_readings(
    readings: impl IntoIterator<Item = (Nanos, Ticks, Nanos)>,
    options: &TableOptions,
    sink: impl FnMut(Observation),
) -> Result<(), ReadError> {
    let row = |(line, (before, counter, after))| {
        let row = Sample {
            cpu: 0,
            counter,
            before,
            after,
            at: before,
        };
        (before <= after).then_some(row).ok_or(ReadError::Line {
            line,
            cause: LineFault::BackwardReading { before, after },
        })
    };
    let rows: Vec<Sample> = (1..).zip(readings).map(row).collect::<Result<_, _>>()?;
    let table = table::Table {
        rows,
        times: header::Times::Brackets,
        unit: Some(TimeUnit::Nanoseconds),
    };
    samples::emit(table, options, sink)
}
