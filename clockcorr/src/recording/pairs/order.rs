//! Restores the order in which a pairs table's rows were taken. The file may be shuffled, its clock
//! may have been set back, and its counter may have been reset. A row's *bracket* is its times
//! `before..=after`.

use crate::{
    base::{Clock, Span},
    recording::observation::Sample,
};

/// Rows count as shuffled if the counter goes back more than `max(rows / ROWS_PER_RESET, 1)` times.
const ROWS_PER_RESET: usize = 8;

/// Yields `(previous row on the same CPU, row)` for each row that has a previous one.
pub fn steps(rows: &[Sample]) -> impl Iterator<Item = (&Sample, &Sample)> {
    let mut latest: Vec<Option<&Sample>> = Vec::new();
    rows.iter().filter_map(move |row| {
        let cpu = usize::from(row.cpu);
        if cpu >= latest.len() {
            latest.resize(cpu + 1, None);
        }
        Some((latest[cpu].replace(row)?, row))
    })
}

/// Sorts the rows by time, or by counter if the clock went back while the counter ran on. The
/// file's order stays if it is plausible, since overlapping brackets do not tell which row came
/// first.
pub fn arrange(rows: &mut [Sample], clock: Clock, wraps: bool) {
    if rows.is_sorted_by(|a, b| a.counter < b.counter) && !wraps {
        return;
    }
    let setbacks = steps(rows).filter(|(a, b)| b.before < a.before).count();
    let resets = steps(rows).filter(|(a, b)| b.counter < a.counter).count();
    let may_be_in_order = rows.array_windows().all(|[a, b]| a.before <= b.after);
    if (may_be_in_order && resets <= (rows.len() / ROWS_PER_RESET).max(1))
        || (setbacks > 0 && resets > 0 && is_as_taken(rows, setbacks + resets))
    {
        return;
    }
    if !wraps && setbacks > 0 && (clock.can_be_stepped() || resets == 0) {
        // Among the rows of one tick, only the file's order tells which came before a step.
        rows.sort_by_key(|row| row.counter);
    } else {
        rows.sort_unstable_by_key(|row| (row.before, row.counter, row.cpu, row.after));
    }
}

/// Whether to keep the file's order although the time and the counter each go back now and then. It
/// is not kept if they go back together, as where rows were shuffled or files joined.
fn is_as_taken(rows: &[Sample], steps_back: usize) -> bool {
    let is_shuffled = |(a, b): (&Sample, &Sample)| {
        b.before < a.before && (b.counter < a.counter || b.before < rows[0].before)
    };
    rows.iter().all(|row| row.cpu == rows[0].cpu)
        && 2 * steps_back < rows.len()
        && !steps(rows).any(is_shuffled)
}

/// Makes `at` monotonic: it is each row's time, plus the steps by which the clock was set back
/// before it.
pub fn keep_pace(rows: &mut [Sample], period: Span, ns_per_tick: f64) {
    let mut set_back = Span::ZERO;
    for index in 1..rows.len() {
        let (old, new) = (rows[index - 1], &mut rows[index]);
        if new.after < old.before {
            let by_counter = Span::rounded(new.counter.ticks_since(old.counter) * ns_per_tick);
            let passed = if by_counter > Span::ZERO {
                by_counter
            } else {
                period
            };
            set_back = old.at.plus(passed).since(new.at);
        }
        new.at = new.at.plus(set_back).max(old.at);
    }
}
