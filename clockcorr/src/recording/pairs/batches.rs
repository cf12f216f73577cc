//! Detects a table whose rows were timestamped in batches, as when a host reads a device's buffer now
//! and then. Time against counter is then a staircase. Within a batch the times show only how fast the
//! host read, and the counter's rate shows only from one batch to the next.

use super::cpu_rows::CpuRows;
use crate::{
    base::{Span, stats::median},
    recording::observation::Sample,
};

/// The most rows in a batch. A staircase with longer steps is taken for a clock that was stepped.
pub const LONGEST_BATCH: usize = 128;
/// The mean time per tick must be at least this many times the time per tick within a batch.
const STEEP: f64 = 4.0;
/// Batches, and the pauses between them, are within this factor of their usual size.
const EVEN: f64 = 1.5;

pub struct Batches {
    /// The counter's rate from batch to batch.
    pub ns_per_tick: f64,
    /// The longest pause between batches, which is how late the first row of a batch can be.
    pub pause: Span,
    /// The index of each batch's last row, which was delayed least.
    pub lasts: Vec<usize>,
}

/// Finds the batches of a table from one CPU, if it has any. `ns_per_tick` is the rate between most
/// rows. A single pause could as well be a step of the clock, so it counts only if that rate
/// `is_impossible` for a counter.
pub fn find(
    rows: &[Sample],
    cpu_rows: &CpuRows,
    ns_per_tick: f64,
    is_impossible: bool,
) -> Option<Batches> {
    let [of_cpu] = &cpu_rows.0[..] else {
        return None;
    };
    let ticks = |a: usize, b: usize| rows[b].counter.ticks_since(rows[a].counter);
    let ns = |a: usize, b: usize| rows[b].before.since(rows[a].before).as_f64();
    let end = of_cpu.len() - 1;
    let mean = ns(0, end) / ticks(0, end);
    if !mean.is_finite() || mean < STEEP * ns_per_tick {
        return None;
    }
    let is_pause =
        |&place: &usize| ns(place, place + 1) > (ticks(place, place + 1) * mean).max(0.0);
    let mut lasts: Vec<usize> = (0..end).filter(is_pause).collect();
    let (&first, &last) = lasts.first().zip(lasts.last())?;
    let pauses = || lasts.iter().map(|&place| ns(place, place + 1));
    let sizes = || lasts.array_windows().map(|[one, next]| (next - one) as f64);
    let (pause, size) = (
        median(pauses())?,
        median(sizes()).unwrap_or(first as f64 + 1.0),
    );

    // The last batch may be cut short, and a pause is as long as the batch that follows it.
    let is_even = pauses()
        .rev()
        .skip(1)
        .all(|ns| (pause / EVEN..pause * EVEN).contains(&ns))
        && sizes()
            .chain([first as f64, (end - last) as f64])
            .all(|rows| rows <= EVEN * size);
    if !is_even || size > LONGEST_BATCH as f64 || (lasts.len() < 2 && !is_impossible) {
        return None;
    }
    let longest = Span::rounded(pauses().fold(0.0, f64::max));
    lasts.push(end);
    let until = if last > first { last } else { end };
    Some(Batches {
        ns_per_tick: Some(ns(first, until) / ticks(first, until))
            .filter(|rate| rate.is_normal() && *rate > 0.0)?,
        pause: longest,
        lasts,
    })
}
