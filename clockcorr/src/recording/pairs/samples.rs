//! Turns a table's rows into what a recording would hold: ordered, unwrapped, bracketed samples.

use std::collections::BTreeMap;

use super::{TableOptions, table::Table};
use crate::{
    base::{
        Clock, Span, Ticks,
        arithmetic::round,
        stats::{median, quantile},
        time::MICROSECOND,
    },
    recording::{
        ReadError,
        observation::{
            Backend, Batch, CounterReader, Declared, Host, Observation, Sample, SampleSource, Start,
        },
    },
};

/// An inferred bracket reaches this many times the 90th percentile of the scatter to each side. For
/// Gaussian noise that is six standard deviations.
const SCATTER_TO_BRACKET: f64 = 3.0;
const BATCH_ROWS: usize = 4096;

pub fn emit(
    table: Table,
    options: &TableOptions,
    mut sink: impl FnMut(Observation),
) -> Result<(), ReadError> {
    let Table {
        mut rows,
        has_brackets,
    } = table;
    let clock = options.clock.unwrap_or(Clock::Monotonic);
    if clock == Clock::Counter {
        return Err(ReadError::CounterAsClock);
    }
    if rows.len() < 2 {
        return Err(ReadError::TooFewRows { rows: rows.len() });
    }
    let by_counter = options.counter_bits.is_none() && clock_went_back(&rows, clock);
    if by_counter {
        rows.sort_by_key(|row| (row.counter, row.before));
    } else {
        rows.sort_by_key(|row| (row.before, row.counter, row.cpu));
    }
    let spacings = steps(&rows).map(|(a, b)| b.before.since(a.before).as_f64());
    let period_ns = Span::rounded(median(spacings.filter(|&ns| ns > 0.0)).unwrap_or(0.0));
    if by_counter {
        for index in 1..rows.len() {
            let step = rows[index].before.since(rows[index - 1].before);
            rows[index].at =
                rows[index - 1]
                    .at
                    .plus(if step < Span::ZERO { period_ns } else { step });
        }
    }
    if let Some(bits) = options.counter_bits.filter(|&bits| bits < 64) {
        unwrap(&mut rows, bits)?;
    }
    let slopes = steps(&rows)
        .map(|(a, b)| b.before.since(a.before).as_f64() / b.counter.since(a.counter) as f64);
    let ns_per_tick = median(slopes.filter(|slope| slope.is_finite() && *slope > 0.0));
    let ns_per_tick = ns_per_tick.ok_or(ReadError::NoAdvance)?;
    let (earlier, later) = if has_brackets {
        (Span::ZERO, coarseness(&rows))
    } else {
        scatter(&rows)
    };

    let declared = options.counter_hz.map(|hz| Declared {
        hz,
        source: "the user".to_owned(),
    });
    sink(Observation::Start(Box::new(Start {
        at: rows[0].at,
        period_ns,
        slow_period_ns: period_ns,
        tick_ns: Start::tick_from(ns_per_tick),
        backend: Backend::Import,
        counter_reader: CounterReader::Table,
        counter_bits: options.counter_bits,
        estimated_brackets: !has_brackets,
        host: Host {
            declared,
            ..Host::default()
        },
        ..Start::default()
    })));
    for rows in rows.chunks(BATCH_ROWS) {
        let widen = |row: &Sample| Sample {
            before: row.before.plus(-earlier),
            after: row.after.plus(later),
            ..*row
        };
        sink(Observation::Samples(Batch {
            clock,
            source: SampleSource::User,
            samples: rows.iter().map(widen).collect(),
        }));
    }
    Ok(())
}

/// Each row with the one before it on the same CPU.
fn steps(rows: &[Sample]) -> impl Iterator<Item = (&Sample, &Sample)> {
    let mut latest = BTreeMap::new();
    rows.iter()
        .filter_map(move |row| Some((latest.insert(row.cpu, row)?, row)))
}

/// Rows go in order of time, unless it is the time that was set back while the counter ran on.
fn clock_went_back(rows: &[Sample], clock: Clock) -> bool {
    let times_in_order = steps(rows).all(|(a, b)| a.before <= b.before);
    !times_in_order && (clock.can_be_stepped() || steps(rows).all(|(a, b)| a.counter <= b.counter))
}

/// Adds the wraps back. The rate between neighbouring rows tells how many fit into a longer pause.
fn unwrap(rows: &mut [Sample], bits: u8) -> Result<(), ReadError> {
    let modulus = 1i128 << bits;
    if let Some(row) = rows.iter().find(|row| i128::from(row.counter.0) >= modulus) {
        return Err(ReadError::CounterTooWide {
            counter: row.counter,
            bits,
        });
    }
    let ticks = |a: &Sample, b: &Sample| b.counter.since(a.counter).rem_euclid(modulus);
    let rates = steps(rows).map(|(a, b)| ticks(a, b) as f64 / b.before.since(a.before).as_f64());
    let ticks_per_ns = median(rates.filter(|rate| rate.is_finite())).unwrap_or(0.0);
    let mut previous = rows[0];
    let mut total = i128::from(previous.counter.0);
    for row in rows {
        let step = ticks(&previous, row);
        let wraps = round(
            (row.before.since(previous.before).as_f64() * ticks_per_ns - step as f64)
                / modulus as f64,
        );
        // A step back past zero is a reset, not a wrap undone.
        total += step + i128::from(wraps) * modulus;
        total += if total < 0 { modulus } else { 0 };
        previous = *row;
        row.counter = Ticks(total.try_into().map_err(|_| ReadError::CounterOverflow)?);
    }
    Ok(())
}

/// A microsecond clock written in nanoseconds may be almost a microsecond later than it reads.
fn coarseness(rows: &[Sample]) -> Span {
    let in_microseconds = rows
        .iter()
        .all(|row| row.before.0 % MICROSECOND == 0 && row.after.0 % MICROSECOND == 0);
    if in_microseconds {
        Span::MICROSECOND - Span::NANOSECOND
    } else {
        Span::ZERO
    }
}

/// How far to either side of a bare time the clock is taken to be, judged by how far each row lies
/// from the line through its neighbours.
fn scatter(rows: &[Sample]) -> (Span, Span) {
    let mut latest = BTreeMap::new();
    let triples = steps(rows).filter_map(|(b, c)| Some((latest.insert(b.cpu, b)?, b, c)));
    let off_line = triples.map(|(a, b, c)| {
        let along = b.counter.since(a.counter) as f64 / c.counter.since(a.counter) as f64;
        (b.before.since(a.before).as_f64() - along * c.before.since(a.before).as_f64()).abs()
    });
    let mut off_line: Vec<f64> = off_line.filter(|ns| ns.is_finite()).collect();
    // In a short table one jump would reach the 90th percentile; it does not reach the median.
    let cap = 20.0 * quantile(&mut off_line, 0.5).unwrap_or(0.0) + MICROSECOND as f64;
    let reach =
        Span::rounded(SCATTER_TO_BRACKET * quantile(&mut off_line, 0.9).unwrap_or(0.0).min(cap))
            + Span::NANOSECOND;
    (reach, reach)
}
