//! The order in which a table's rows were taken.

use crate::{
    base::{Clock, Span},
    recording::observation::Sample,
};

/// A counter that goes back more than once, and more often than once in so many rows, shows that they were shuffled.
const ROWS_PER_RESET: usize = 8;

/// Each row with the one before it on the same CPU.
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

/// Rows go in order of time, unless it is the time that went back while the counter ran on. Brackets that
/// overlap do not tell which row came first, and the file's order does.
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

/// Where both columns go back now and then, neither gives the order, and the file's own is the best
/// there is. That is not so if they go back together, as where rows were shuffled or files joined.
fn is_as_taken(rows: &[Sample], steps_back: usize) -> bool {
    let is_shuffled = |(a, b): (&Sample, &Sample)| {
        b.before < a.before && (b.counter < a.counter || b.before < rows[0].before)
    };
    rows.iter().all(|row| row.cpu == rows[0].cpu)
        && 2 * steps_back < rows.len()
        && !steps(rows).any(is_shuffled)
}

/// Sets each row's `at`: its time, less any steps by which the clock was set back before it.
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
