//! Turns a pairs table's rows into the samples that a recording would hold. It orders them, undoes
//! the counter's wrapping, and gives each a *bracket*, an interval that contains the clock's true
//! time. For *bare* times, which are single values, the bracket is inferred from their scatter.

use super::{
    TableOptions, arrivals, batches, cpu_rows::CpuRows, header::Times, late, order, resolution,
    scatter, table::Table, wrap,
};
use crate::{
    base::{Clock, Span, TimeUnit, error::ReadError, units},
    recording::observation::{
        Backend, Batch, CounterReader, Declared, Host, Observation, Sample, SampleSource, Start,
    },
};

const BATCH_ROWS: usize = 4096;
/// No counter is faster. A table that says so has its times in a coarser unit than nanoseconds.
const FASTEST_HZ: f64 = 2e10;
/// A time unit fits if it brings the measured frequency within this share of the declared one.
const DECLARED_TOLERANCE: f64 = 0.1;

pub fn emit(
    table: Table,
    options: &TableOptions,
    mut sink: impl FnMut(Observation),
) -> Result<(), ReadError> {
    let Table {
        mut rows,
        mut times,
        unit,
    } = table;
    let clock = options.clock.unwrap_or(Clock::Monotonic);
    if clock == Clock::Counter {
        return Err(ReadError::CounterAsClock);
    }
    if rows.len() < 2 {
        return Err(ReadError::TooFewRows { rows: rows.len() });
    }
    order::arrange(&mut rows, clock, options.modulus().is_some());
    wrap::unwrap(&mut rows, options)?;
    let (ns_per_tick, batch_pause) = find_rate(&mut rows, times)?;
    if unit.is_none() {
        check_unit(1e9 / ns_per_tick, options.counter_hz)?;
    }
    if times == Times::Arrivals {
        rows = arrivals::earliest(&rows, ns_per_tick);
    }

    let cpu_rows = CpuRows::of(&rows);
    if times == Times::Brackets
        && rows.iter().all(|row| row.before == row.after)
        && !resolution::explains_empty_brackets(&rows, &cpu_rows)
    {
        times = Times::Bare;
    }
    let period = CpuRows::period(&rows, ns_per_tick);
    let tick_ns = resolution::of_counter(&rows, &cpu_rows, ns_per_tick, times);
    let clock_step = resolution::of_clock(&rows, &cpu_rows, times);
    let last_digit = resolution::of_digits(&rows, unit);
    // A clock cuts its time down to its step, but a program may have rounded it to the nearest.
    // Where the rows show no step that explains the last digit, it may have been rounded any way.
    let (earlier, later) = if last_digit > clock_step {
        (last_digit, last_digit)
    } else {
        (Span(clock_step.0 / 2), clock_step - Span::NANOSECOND)
    };
    if times != Times::Brackets {
        bracket_bare_times(&mut rows, &cpu_rows, ns_per_tick, period, batch_pause);
    }
    for row in &mut rows {
        (row.before, row.after) = (row.before.plus(-earlier), row.after.plus(later));
    }
    order::keep_pace(&mut rows, period, ns_per_tick);

    let declared = options.counter_hz.map(|hz| Declared {
        hz,
        source: "the user".to_owned(),
    });
    sink(Observation::Start(Box::new(Start {
        at: rows[0].at,
        period_ns: period,
        slow_period_ns: period,
        tick_ns,
        backend: Backend::Import,
        counter_reader: CounterReader::Table,
        counter_bits: options.counter_bits,
        counter_wrap: options.counter_wrap,
        estimated_brackets: times != Times::Brackets,
        host: Host {
            declared,
            ..Host::default()
        },
        ..Start::default()
    })));
    for rows in rows.chunks(BATCH_ROWS) {
        sink(Observation::Samples(Batch {
            clock,
            source: SampleSource::User,
            samples: rows.to_vec(),
        }));
    }
    Ok(())
}

/// Returns the rough nanoseconds per tick, and how long a row may have waited to be stamped with
/// its batch. For times of arrival, only each batch's last row is kept, since that row did not
/// wait.
fn find_rate(rows: &mut Vec<Sample>, times: Times) -> Result<(f64, Span), ReadError> {
    let cpu_rows = CpuRows::of(rows);
    if cpu_rows.longest() < 2 {
        return Err(ReadError::OneRowPerCpu);
    }
    let pooled = cpu_rows.pooled(rows);
    let rate = pooled.as_ref().unwrap_or(&cpu_rows).rate(rows);
    let ns_per_tick = rate.ok_or(ReadError::NoAdvance)?;
    let is_impossible = 1e9 / ns_per_tick > FASTEST_HZ;
    let has_width = rows.iter().any(|row| row.before != row.after);
    let Some(batches) =
        batches::find(rows, &cpu_rows, ns_per_tick, is_impossible).filter(|_| !has_width)
    else {
        return Ok((ns_per_tick, Span::ZERO));
    };
    if times == Times::Arrivals {
        *rows = batches.lasts.iter().map(|&place| rows[place]).collect();
        return Ok((batches.ns_per_tick, Span::ZERO));
    }
    Ok((batches.ns_per_tick, batches.pause))
}

/// Widens bare times by at least `least` on each side: by their scatter, or by one `period` if the
/// rows are too few to show any.
fn bracket_bare_times(
    rows: &mut [Sample],
    cpu_rows: &CpuRows,
    ns_per_tick: f64,
    period: Span,
    least: Span,
) {
    let reach = if rows.len() < Start::FEWEST_BARE_ROWS {
        period.max(least)
    } else {
        let reach = scatter::reach(rows, cpu_rows, period).max(least);
        late::widen(rows, cpu_rows, ns_per_tick, period, reach.as_f64());
        reach
    };
    for row in rows {
        (row.before, row.after) = (row.before.plus(-reach), row.after.plus(reach));
    }
}

/// Refuses times that were taken for nanoseconds and cannot be.
fn check_unit(hz: f64, declared_hz: Option<f64>) -> Result<(), ReadError> {
    let fits = |unit: &TimeUnit| {
        let hz = hz / unit.ns() as f64;
        match declared_hz {
            Some(declared) => (hz / declared - 1.0).abs() < DECLARED_TOLERANCE,
            None => hz <= FASTEST_HZ,
        }
    };
    let units: Vec<TimeUnit> = TimeUnit::ALL.into_iter().filter(fits).collect();
    if units.is_empty() || units.contains(&TimeUnit::Nanoseconds) {
        return Ok(());
    }
    let reading = |unit: &TimeUnit| {
        let hz = units::hertz(hz / unit.ns() as f64);
        format!("{} ({hz})", unit.plural())
    };
    Err(ReadError::NotNanoseconds {
        hz,
        readings: units.iter().map(reading).collect::<Vec<_>>().join(" or "),
    })
}
