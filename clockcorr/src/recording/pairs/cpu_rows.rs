//! Groups a pairs table's rows by CPU, and estimates the counter's rate and the sampling period
//! from the rows of each CPU. A *lag* is a distance in rows of one CPU.

use std::collections::BTreeMap;

use crate::{
    base::{
        Span,
        limits::FEWEST_ON_A_LINE,
        stats::{median, quantile},
    },
    recording::observation::Sample,
};

/// About this many rows are enough to estimate a quantile of them all.
const MOST_PICKS: usize = 20_000;
/// No longer lag is tried once `(95th - 5th percentile) / median` of the slopes is under this.
const SURE_RATE: f64 = 1e-3;
/// A table is at least this many times longer than a lag, or one jump would spoil most pairs.
pub const LAGS_IN_A_TABLE: usize = 16;
/// Rows come in bursts if most of the time is spent in gaps this many times the usual one.
const BURST: f64 = 8.0;
/// This many of the longest gaps are ignored, as outages rather than pauses between bursts.
const HOLES: usize = 8;

/// For each CPU, the indices of its rows.
pub struct CpuRows(pub Vec<Vec<usize>>);

impl CpuRows {
    pub fn of(rows: &[Sample]) -> Self {
        let mut cpu_rows: BTreeMap<u16, Vec<usize>> = BTreeMap::new();
        for (place, row) in rows.iter().enumerate() {
            cpu_rows.entry(row.cpu).or_default().push(place);
        }
        Self(cpu_rows.into_values().collect())
    }

    /// All rows as if they were one CPU's, where that gives a better rate: no CPU has enough rows of its own
    /// to outvote one jump, and the counter nearly always rises from each row to the next.
    pub fn pooled(&self, rows: &[Sample]) -> Option<Self> {
        if self.longest() >= FEWEST_ON_A_LINE {
            return None;
        }
        let falls = rows.array_windows().filter(|[a, b]| b.counter < a.counter);
        (FEWEST_ON_A_LINE * falls.count() < rows.len())
            .then(|| Self(vec![(0..rows.len()).collect()]))
    }

    pub fn longest(&self) -> usize {
        self.0.iter().map(Vec::len).max().unwrap_or(0)
    }

    /// Sets of `N` rows of one CPU that are `lag` apart, from all over the table.
    pub fn spaced<'a, const N: usize>(
        &'a self,
        rows: &'a [Sample],
        lag: usize,
    ) -> impl Iterator<Item = [&'a Sample; N]> {
        // An odd stride does not fall into step with rows that come in pairs.
        let stride = (rows.len() / MOST_PICKS) | 1;
        self.0.iter().flat_map(move |of_cpu| {
            let windows = of_cpu.windows((N - 1) * lag + 1).step_by(stride);
            windows.map(move |window| std::array::from_fn(|index| &rows[window[index * lag]]))
        })
    }

    /// Estimates the nanoseconds per tick, as the median slope between rows at a lag of 1, 4, 16
    /// and so on, whichever scatters least. Late stamps and coarse ticks need a long lag, and jumps
    /// a short one.
    pub fn rate(&self, rows: &[Sample]) -> Option<f64> {
        let mut best: Option<(f64, f64)> = None;
        let lags = std::iter::successors(Some(1), |lag| Some(lag * 4));
        for lag in lags.take_while(|&lag| lag == 1 || 2 * lag <= self.longest()) {
            let has_rate = best.is_some_and(|(_, spread)| spread < f64::MAX);
            if has_rate && LAGS_IN_A_TABLE * lag > self.longest() {
                break;
            }
            let slope = |[a, b]: [&Sample; 2]| {
                let ticks = b.counter.since(a.counter);
                (ticks > 0).then(|| b.before.since(a.before).as_f64() / ticks as f64)
            };
            let mut slopes: Vec<f64> = self.spaced(rows, lag).filter_map(slope).collect();
            let is_oversampled = 10 * slopes.len() < 9 * self.spaced::<2>(rows, lag).count();
            let [low, rate, high] = [0.05, 0.499, 0.95].map(|at| quantile(&mut slopes, at));
            let Some(rate) = rate.filter(|&rate| rate > 0.0) else {
                continue;
            };
            // Where the counter often stands still, the rows between which it moves understate its
            // tick.
            let spread = if is_oversampled {
                f64::MAX
            } else {
                (high? - low?) / rate
            };
            if best.is_none_or(|(_, least)| spread <= least) {
                best = Some((rate, spread));
            }
            if spread < SURE_RATE {
                break;
            }
        }
        // If the clock stands still between most rows, only the rows between which it moves count.
        best.map(|(rate, _)| rate).or_else(|| {
            let steps = super::order::steps(rows);
            let slopes = steps
                .map(|(a, b)| b.before.since(a.before).as_f64() / b.counter.ticks_since(a.counter));
            median(slopes.filter(|slope| slope.is_finite() && *slope > 0.0))
        })
    }

    /// The usual time between two rows of a CPU that differ, or between its bursts of rows.
    pub fn period(rows: &[Sample], ns_per_tick: f64) -> Span {
        let steps = || super::order::steps(rows);
        let by_counter =
            |(a, b): (&Sample, &Sample)| b.counter.ticks_since(a.counter) * ns_per_tick;
        let by_clock = |(a, b): (&Sample, &Sample)| b.before.since(a.before).as_f64();
        let is_positive = |ns: &f64| *ns > 0.0;
        let usual_by_counter = median(steps().map(by_counter).filter(is_positive)).unwrap_or(0.0);
        let usual_by_clock = median(steps().map(by_clock).filter(is_positive)).unwrap_or(0.0);
        let usual = if usual_by_clock > 2.0 * usual_by_counter {
            usual_by_clock
        } else {
            usual_by_counter
        };

        // A jump is in one column, and a pause in both and on every CPU.
        let pauses = rows
            .array_windows()
            .map(|[a, b]| by_counter((a, b)).min(by_clock((a, b))));
        let (mut long, mut short_ns) = (Vec::new(), 0.0);
        for gap in pauses.filter(is_positive) {
            if gap > BURST * usual {
                long.push(gap);
            } else {
                short_ns += gap;
            }
        }
        long.sort_unstable_by(f64::total_cmp);
        long.truncate(long.len().saturating_sub(HOLES));
        // The period of bursts is the median gap, with each gap weighted by its length.
        let mut left = (long.iter().sum::<f64>() - short_ns) / 2.0;
        let between_bursts = (left > 0.0).then(|| {
            long.into_iter().find(|gap| {
                left -= gap;
                left <= 0.0
            })
        });
        Span::rounded(between_bursts.flatten().unwrap_or(usual)).max(Span::NANOSECOND)
    }
}
