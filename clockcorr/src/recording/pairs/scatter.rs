//! Estimates the uncertainty of a table that has one time per row, and so no bracket (an interval that
//! holds the true time).
//!
//! The scatter at lag n is how far each row lies from the line through the rows n before and n after
//! it. It is measured at doubling lags, to tell the noise of timestamping from the wander of the clock.

use super::{
    batches::LONGEST_BATCH,
    cpu_rows::{CpuRows, LAGS_IN_A_TABLE},
};
use crate::{
    base::{
        Span,
        stats::{median, quantile},
        time::MICROSECOND,
    },
    recording::observation::Sample,
};

/// An inferred bracket reaches this many times the 90th percentile of the scatter to each side. For
/// Gaussian noise that is six standard deviations.
const SCATTER_TO_BRACKET: f64 = 3.0;
/// The 90th percentile is capped at about this many times the median. In a short table, one jump of the
/// clock inflates the 90th percentile but not the median.
const MOST_PER_MEDIAN: f64 = 20.0;
/// Scatter that grows by no more than this factor when the lag doubles is noise. Delay that lasts over
/// many rows levels off in this way.
const LEVELLED_OFF: f64 = 1.15;
/// Scatter that grows by more than this factor when the lag doubles is the clock's wander, which grows
/// 2.8 to 4 times.
const WANDER: f64 = 2.3;

/// The median (`usual`) and the 90th percentile (`large`) of the rows' distances from the line, in ns.
#[derive(Clone, Copy)]
struct Scatter {
    usual: f64,
    large: f64,
}

impl Scatter {
    /// The 90th percentile, capped so that jumps of the clock do not count.
    fn common(self) -> f64 {
        self.large
            .min(MOST_PER_MEDIAN * self.usual + MICROSECOND as f64)
    }
}

/// The half-width of the bracket to put around each time. `period` is the usual time between rows.
pub fn reach(rows: &[Sample], cpu_rows: &CpuRows, period: Span) -> Span {
    let mut last = measure(rows, cpu_rows, 1);
    let mut noise = last.common();
    for lag in lags(cpu_rows).skip(1) {
        let scatter = measure(rows, cpu_rows, lag);
        if scatter.usual > WANDER * last.usual + 1.0 && scatter.large > WANDER * last.large {
            break;
        }
        let may_be_delay = scatter.large <= MOST_PER_MEDIAN * noise
            || (lag <= LONGEST_BATCH && scatter.large <= lag as f64 * period.as_f64());
        let is_common = scatter.large <= scatter.common();
        if scatter.large <= LEVELLED_OFF * last.large && is_common && may_be_delay {
            noise = noise.max(scatter.large);
        }
        last = scatter;
    }
    Span::rounded(SCATTER_TO_BRACKET * noise) + Span::NANOSECOND
}

/// The lags 1, 2, 4, ... that the table is long enough for.
pub fn lags(cpu_rows: &CpuRows) -> impl Iterator<Item = usize> {
    let longest = cpu_rows.longest() / LAGS_IN_A_TABLE;
    std::iter::successors(Some(1), |lag| Some(lag * 2))
        .take_while(move |&lag| lag <= longest.max(1))
}

/// How far a row's middle commonly is from the line through the rows `lag` before and after it.
pub fn at_lag(rows: &[Sample], cpu_rows: &CpuRows, lag: usize) -> f64 {
    measure(rows, cpu_rows, lag).common()
}

fn measure(rows: &[Sample], cpu_rows: &CpuRows, lag: usize) -> Scatter {
    let width = |row: &Sample| row.width().as_f64();
    let usual = median(cpu_rows.spaced(rows, 1).map(|[row]| width(row))).unwrap_or(0.0);
    let is_undisturbed = |three: &[&Sample; 3]| three.iter().all(|row| width(row) <= 2.0 * usual);
    let off_line = cpu_rows
        .spaced(rows, lag)
        .filter(is_undisturbed)
        .map(|[a, b, c]| {
            let since_first = |row: &Sample| {
                let ends = [row.before.since(a.before), row.after.since(a.after)];
                ends[0].as_f64().midpoint(ends[1].as_f64())
            };
            let along = b.counter.ticks_since(a.counter) / c.counter.ticks_since(a.counter);
            (since_first(b) - along * since_first(c)).abs()
        });
    let mut off_line: Vec<f64> = off_line.filter(|ns| ns.is_finite()).collect();
    let [usual, large] = [0.5, 0.9].map(|share| quantile(&mut off_line, share).unwrap_or(0.0));
    Scatter { usual, large }
}
