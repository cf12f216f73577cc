//! The rule of docs/model.md for a table, in its plainest form: chords between all rows, and every row in
//! memory. Tests and the benchmark compare clockcorr's bounds with it.

use crate::sim::log::{Logged, Row};

const NEIGHBOURS: usize = 12;

/// The mean rate between two rows, and the most by which their brackets let that be wrong.
fn rate(one: &Row, other: &Row) -> (f64, f64) {
    let ticks = 2.0 * (other.counter.0 - one.counter.0) as f64;
    let (least, most) = (other.before.0 - one.after.0, other.after.0 - one.before.0);
    ((most + least) as f64 / ticks, (most - least) as f64 / ticks)
}

/// Of the rows that lead away from `start`, those that are about `ticks` apart.
fn spaced<'a>(start: &'a Row, away: impl Iterator<Item = &'a Row>, ticks: u64) -> Vec<&'a Row> {
    let (mut found, mut last) = (Vec::new(), start);
    let mut away = away.peekable();
    while let Some(row) = away.next().filter(|_| found.len() < NEIGHBOURS) {
        let apart = row.counter.0.abs_diff(last.counter.0);
        let is_last_of_use = away.peek().is_none() && (apart >= ticks / 2 || found.is_empty());
        if apart >= ticks * 3 / 4 || is_last_of_use {
            found.push(row);
            last = row;
        }
    }
    found
}

/// The bound between `rows[gap]` and the next, in nanoseconds. There must be three rows, in order.
pub fn bound(rows: &[Row], gap: usize) -> f64 {
    let widths = rows[gap..gap + 2]
        .iter()
        .map(|row| row.after.0 - row.before.0);
    let [step, nearby] = changes(rows, gap);
    widths.fold(0, i64::max) as f64 / 2.0 + step.max(0.75 * nearby) + 2.0
}

/// The larger change of rate at the ends of a gap, and the change that speaks for the gaps nearby. Each
/// is given as what it adds up to over the gap, in nanoseconds.
pub fn changes(rows: &[Row], gap: usize) -> [f64; 2] {
    let (from, to) = (&rows[gap], &rows[gap + 1]);
    let ticks = to.counter.0 - from.counter.0;
    let mut chain = spaced(from, rows[..gap].iter().rev(), ticks);
    let own = chain.len();
    chain.reverse();
    chain.extend([from, to]);
    chain.extend(spaced(to, rows[gap + 2..].iter(), ticks));

    let rates: Vec<_> = chain.array_windows().map(|[a, b]| rate(a, b)).collect();
    let are_few = rates.len() <= NEIGHBOURS;
    let change = |[a, b]: &[(f64, f64); 2]| (a.0 - b.0).abs() + f64::from(are_few) * (a.1 + b.1);
    let mut changes: Vec<f64> = rates.array_windows().map(change).collect();
    let at_ends = &changes[own.saturating_sub(1)..changes.len().min(own + 1)];
    let step = at_ends.iter().copied().fold(0.0, f64::max);
    changes.sort_by(|a, b| b.total_cmp(a));
    let nearby = if are_few {
        changes[0].max(15e-6 * rates[own].0)
    } else {
        changes[2]
    };
    [step, nearby].map(|change| change * ticks as f64)
}

/// The median over the gaps, of the product's bound and of this one.
pub fn median_bounds(logged: &Logged) -> [f64; 2] {
    median_bounds_in_gaps_over(0.0, logged)
}

/// Like [`median_bounds`], over the gaps longer than `shortest_ns`.
pub fn median_bounds_in_gaps_over(shortest_ns: f64, logged: &Logged) -> [f64; 2] {
    let converter = logged.model().converter(clockcorr::Clock::Monotonic, None);
    let converter = converter.expect("the log has a model");
    let (mut ours, mut plain) = (Vec::new(), Vec::new());
    let gaps = logged.rows.array_windows().enumerate();
    for (gap, [from, to]) in gaps.filter(|(_, [from, to])| to.t - from.t > shortest_ns) {
        let answer = converter.time(logged.counter(from.t.midpoint(to.t), 0));
        ours.push(answer.map_or(f64::MAX, |own| own.bound_ns as f64));
        plain.push(bound(&logged.rows, gap).ceil());
    }
    [ours, plain].map(|mut bounds| {
        let middle = bounds.len() / 2;
        *bounds.select_nth_unstable_by(middle, f64::total_cmp).1
    })
}
