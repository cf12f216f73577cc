//! Infers the resolution of a pairs table's counter and clock: the *step* in which each moves. A
//! table cannot state it, and each row's *bracket* (the times before and after its counter) must be
//! widened by it.
//!
//! A common divisor of the values proves nothing, since rows taken at a fixed pace have one too.
//! There must also be a sign of truncation: repeated values, or *scatter* about a line of the size
//! of the step.

use super::{cpu_rows::CpuRows, header::Times, order::steps, scatter};
use crate::{
    base::{Span, TimeUnit, limits::NEIGHBOURS, stats::median, time::MICROSECOND},
    recording::observation::{Sample, Start},
};

/// The range of `scatter / step` for readings that are truncated to a step.
const SCATTER_PER_STEP: std::ops::Range<f64> = 0.125..1.5;
/// What occurs in one of this many rows is systematic, and not a logger's occasional duplicate.
const COMMON_ONE_IN: usize = 20;

/// The time for which the counter holds one value, rounded up.
pub fn of_counter(rows: &[Sample], cpu_rows: &CpuRows, ns_per_tick: f64, times: Times) -> Span {
    let ticks = || steps(rows).map(|(a, b)| b.counter.since(a.counter).unsigned_abs());
    let repeats = steps(rows).filter(|(a, b)| a.counter == b.counter && a.before != b.before);
    let has_repeats = is_common(repeats.count(), rows);
    let common = divisor(ticks());
    let step_ns = common as f64 * ns_per_tick;

    // A pulse that is counted and stamped has the time of the counter's edge.
    let counts_events = !has_repeats && is_common(ticks().filter(|&by| by == 1).count() / 10, rows);
    if times != Times::Brackets
        && counts_events
        && scatter::at_lag(rows, cpu_rows, 1) < SCATTER_PER_STEP.start * ns_per_tick
    {
        return Span::NANOSECOND;
    }
    let widths = rows.iter().map(|row| row.width().as_f64());
    let period_ns = CpuRows::period(rows, ns_per_tick).as_f64();
    // A divisor that is nearly as long as a gap may be the pace of the rows, and a shorter one is
    // not.
    let is_no_pace =
        |divisor: u128| divisor as f64 * ns_per_tick < SCATTER_PER_STEP.start * period_ns;
    let bends_too_much = || scatter::at_lag(rows, cpu_rows, 1) > SCATTER_PER_STEP.start * step_ns;
    // Bare times get brackets from their scatter, which includes the step.
    let is_step = has_repeats
        || (times == Times::Brackets
            && (median(widths).is_some_and(|width| step_ns <= width / 2.0)
                || shows(step_ns, rows, cpu_rows)
                || (is_no_pace(common) && bends_too_much())));
    // Where nothing shows the whole divisor to be the step, its other factors may be chance. Its
    // power of two is what a counter with missing low bits gives.
    let across_cpus = || {
        let advances = rows
            .array_windows()
            .map(|[a, b]| b.counter.since(a.counter));
        divisor(advances.map(i128::unsigned_abs))
    };
    let step = if is_step {
        common
    } else if times == Times::Brackets {
        let unpaced = [common, across_cpus()]
            .into_iter()
            .find(|&own| is_no_pace(own));
        match unpaced {
            Some(whole) if are_few_and_irregular(rows) => whole,
            Some(divisor) => divisor & divisor.wrapping_neg(),
            None => 1,
        }
    } else {
        1
    };
    // The rough rate is taken between two rows, and so is off by up to a step in their distance.
    let step_ns = step.max(1) as f64 * ns_per_tick;
    Start::tick_from(step_ns * (1.0 + (step_ns / period_ns).min(1.0)))
}

/// Returns the clock's step. The true time may be almost this much later than a reading.
pub fn of_clock(rows: &[Sample], cpu_rows: &CpuRows, times: Times) -> Span {
    let width = |row: &Sample| row.width().0;
    let common = common_time(rows);

    let step = if times == Times::Brackets {
        let in_microseconds = (rows.iter())
            .all(|row| row.before.0 % MICROSECOND == 0 && row.after.0 % MICROSECOND == 0);
        let has_empty = is_common(rows.iter().filter(|row| width(row) == 0).count(), rows);
        if has_empty && common == 1 {
            rows.iter()
                .map(width)
                .filter(|&ns| ns > 0)
                .min()
                .unwrap_or(1)
        } else if has_empty
            || are_few_and_irregular(rows)
            || rows.iter().any(|row| width(row) != width(&rows[0]))
        {
            common
        } else if in_microseconds {
            MICROSECOND
        } else {
            1
        }
    } else {
        let repeats = steps(rows).filter(|(a, b)| a.before == b.before && a.counter != b.counter);
        let is_cut = is_common(repeats.count(), rows) || shows(common as f64, rows, cpu_rows);
        if is_cut { common } else { 1 }
    };
    Span(step)
}

/// Returns the value of the last decimal digit that the times use, which is at most one `unit`.
pub fn of_digits(rows: &[Sample], unit: Option<TimeUnit>) -> Span {
    let mut place = unit.map_or(1, TimeUnit::ns);
    for time in rows.iter().flat_map(|row| [row.before, row.after]) {
        while time.0 % place != 0 {
            place /= 10;
        }
    }
    Span(place)
}

/// Whether a clock's step explains why no bracket has any width.
pub fn explains_empty_brackets(rows: &[Sample], cpu_rows: &CpuRows) -> bool {
    let step_ns = common_time(rows) as f64;
    rows.len() >= Start::FEWEST_BARE_ROWS
        && step_ns > 1.0
        && shows(step_ns, rows, cpu_rows)
        && scatter::at_lag(rows, cpu_rows, 1) <= step_ns
}

/// Returns the greatest common divisor of the times' differences and the brackets' widths, in ns.
fn common_time(rows: &[Sample]) -> i64 {
    let advances = steps(rows).map(|(a, b)| b.before.since(a.before));
    let all = advances.chain(rows.iter().map(Sample::width));
    let common = divisor(all.map(|span| span.0.unsigned_abs().into()));
    i64::try_from(common).unwrap_or(1).max(1)
}

/// Whether the rows are too few for their scatter to rule a step out, and keep no pace that would
/// explain a common divisor.
fn are_few_and_irregular(rows: &[Sample]) -> bool {
    if !(3..=NEIGHBOURS).contains(&rows.len()) {
        return false;
    }
    let advances = || {
        rows.array_windows()
            .map(|[a, b]| b.counter.since(a.counter))
    };
    // A pace is an advance that repeats, in every gap but at most one, which may hold a jump.
    let is_pace = |pace| advances().filter(|&own| own == pace).count() >= (rows.len() - 2).max(2);
    !advances().any(is_pace)
}

fn is_common(count: usize, rows: &[Sample]) -> bool {
    count > 1 && count * COMMON_ONE_IN >= rows.len()
}

/// Whether the rows scatter as a step of this size would make them.
fn shows(step_ns: f64, rows: &[Sample], cpu_rows: &CpuRows) -> bool {
    let widths = rows.iter().map(|row| row.width().as_f64());
    let by_brackets = median(widths).unwrap_or(0.0) / 8.0;
    scatter::lags(cpu_rows).any(|lag| {
        let scatter = scatter::at_lag(rows, cpu_rows, lag);
        scatter > by_brackets && SCATTER_PER_STEP.contains(&(scatter / step_ns))
    })
}

/// The greatest common divisor.
fn divisor(values: impl Iterator<Item = u128>) -> u128 {
    let mut common = 0;
    for mut value in values {
        while value != 0 {
            (common, value) = (value, common % value);
        }
        if common == 1 {
            break;
        }
    }
    common
}
