//! Handles outliers in a table that has one time per row: rows that were timestamped far too late or
//! too early.
//!
//! Each row gets a bracket, an interval that should hold the true time. An outlier's bracket is widened
//! until it reaches the time that the rows around it predict, so the row is neither believed nor thrown
//! away. It grows on both sides, so that its middle stays the table's time.

use super::cpu_rows::CpuRows;
use crate::{
    base::{Span, limits::HOLE_PERIODS},
    recording::observation::Sample,
};

/// The number of rows in a block. Predictions are made from the blocks' medians.
const BLOCK: std::ops::RangeInclusive<usize> = 3..=32;
const FEWEST_BLOCKS: usize = 8;
/// A row is an outlier if it misses every prediction by this share of a bracket's half-width. The share
/// is below one, since the predictions err as well.
const OFF: f64 = 0.5;
/// A row at an end of the table may be late, or may follow a step of the clock. It is taken as late if
/// it is off by at most this many half-widths, or by no more than an outlier elsewhere.
const LATE_AT_AN_END: f64 = 64.0;
/// Rows had been queued if this many consecutive gaps between them are under half of what the counter
/// implies.
const QUEUED_ROWS: usize = 3;

/// A row's ticks since the first row, and its residual: `ns = elapsed time - ticks * ns_per_tick`.
#[derive(Clone, Copy)]
struct Residual {
    ticks: f64,
    ns: f64,
}

impl Residual {
    /// The residual at `ticks` on the line through this point and `other`.
    fn towards(self, other: Self, ticks: f64) -> f64 {
        self.ns + (other.ns - self.ns) * (ticks - self.ticks) / (other.ticks - self.ticks)
    }
}

/// The row at index `place`, whose time is `ns` later than predicted.
struct Outlier {
    place: usize,
    ns: f64,
    is_at_an_end: bool,
}

/// Widens the brackets of outliers and of queued rows. `reach_ns` is the half-width that every row's
/// bracket will get, and `period` is the usual time between the rows of one CPU.
pub fn widen(
    rows: &mut [Sample],
    cpu_rows: &CpuRows,
    ns_per_tick: f64,
    period: Span,
    reach_ns: f64,
) {
    let mut outliers = Vec::new();
    // The rate is too rough to predict anything across a hole.
    let hole_ticks = (period * HOLE_PERIODS).as_f64() / ns_per_tick;
    for of_cpu in &cpu_rows.0 {
        let runs_on = |&a: &usize, &b: &usize| {
            (0.0..=hole_ticks).contains(&rows[b].counter.ticks_since(rows[a].counter))
        };
        for stretch in of_cpu.chunk_by(runs_on) {
            find_outliers(rows, stretch, ns_per_tick, reach_ns, &mut outliers);
        }
    }
    let inside = outliers.iter().filter(|outlier| !outlier.is_at_an_end);
    let latest_ns = inside.fold(LATE_AT_AN_END * reach_ns, |most, outlier| {
        most.max(outlier.ns.abs())
    });
    outliers.retain(|outlier| outlier.ns.abs() <= latest_ns);
    // A single far outlier is left alone, so that the fit reports it as a bad read.
    if let [only] = &outliers[..]
        && only.ns.abs() > LATE_AT_AN_END * reach_ns
    {
        outliers.clear();
    }
    for of_cpu in &cpu_rows.0 {
        widen_queued(rows, of_cpu, ns_per_tick, reach_ns);
    }
    for Outlier { place, ns, .. } in outliers {
        rows[place] = rows[place].widened(Span::rounded(ns.abs()));
    }
}

/// Finds the rows that lie beyond every prediction from the medians of the neighbouring blocks. After a
/// step of the clock, or where its rate changes, some prediction agrees with the row.
fn find_outliers(
    rows: &[Sample],
    places: &[usize],
    ns_per_tick: f64,
    reach_ns: f64,
    outliers: &mut Vec<Outlier>,
) {
    let first = &rows[places[0]];
    let residual = |&place: &usize| {
        let ticks = rows[place].counter.ticks_since(first.counter);
        let ns = rows[place].before.since(first.before).as_f64() - ticks * ns_per_tick;
        Residual { ticks, ns }
    };
    let size = (places.len() / FEWEST_BLOCKS).clamp(*BLOCK.start(), *BLOCK.end());
    let median = |block: &[usize]| {
        let mut residuals: Vec<f64> = block.iter().map(|place| residual(place).ns).collect();
        Residual {
            ticks: residual(&block[size / 2]).ticks,
            ns: *residuals.select_nth_unstable_by(size / 2, f64::total_cmp).1,
        }
    };
    let medians: Vec<Residual> = places.chunks_exact(size).map(median).collect();

    for (index, block) in places.chunks(size).enumerate() {
        let before = |by: usize| medians.get(index.checked_sub(by)?).copied();
        let after = |by: usize| medians.get(index + by).copied();
        let lines = [
            before(2).zip(before(1)),
            before(1).zip(after(1)),
            after(1).zip(after(2)),
        ];
        for place in block {
            let Residual { ticks, ns } = residual(place);
            let only = medians.first().copied().filter(|_| medians.len() == 1);
            let carried = [before(1), after(1), only]
                .into_iter()
                .flatten()
                .map(|residual| residual.ns);
            let by_lines = lines
                .iter()
                .flatten()
                .map(|(one, other)| one.towards(*other, ticks));
            let offs = carried.chain(by_lines).map(|predicted| ns - predicted);
            let (least, most) = offs.fold((f64::NAN, f64::NAN), |(least, most), off| {
                (least.min(off), most.max(off))
            });
            if least > OFF * reach_ns || most < -OFF * reach_ns {
                // Measure from the line between the neighbouring medians, or else from the nearest
                // prediction.
                let nearest = if least > 0.0 { least } else { most };
                let by_chord = lines[1].map(|(one, other)| ns - one.towards(other, ticks));
                outliers.push(Outlier {
                    place: *place,
                    ns: by_chord.filter(|ns| ns.is_finite()).unwrap_or(nearest),
                    is_at_an_end: lines[1].is_none(),
                });
            }
        }
    }
}

/// Widens the brackets of rows that piled up during a stall and were then timestamped in a rush. Each
/// really happened about as long before the last of them as the counter says.
fn widen_queued(rows: &mut [Sample], of_cpu: &[usize], ns_per_tick: f64, reach_ns: f64) {
    let due_ns = |a: &Sample, b: &Sample| b.counter.ticks_since(a.counter) * ns_per_tick;
    let is_rushed = |&a: &usize, &b: &usize| {
        let taken_ns = rows[b].after.since(rows[a].after).as_f64();
        (0.0..due_ns(&rows[a], &rows[b]) / 2.0).contains(&taken_ns)
    };
    let queues = of_cpu
        .chunk_by(is_rushed)
        .filter(|queue| queue.len() > QUEUED_ROWS);
    for queue in queues.collect::<Vec<_>>() {
        let last = rows[queue[queue.len() - 1]];
        for &place in queue {
            let row = &mut rows[place];
            let due = last.after.plus(-Span::rounded(due_ns(row, &last)));
            if row.after.since(due).as_f64() > reach_ns {
                *row = row.widened(row.after.since(due));
                row.at = due;
            }
        }
    }
}
