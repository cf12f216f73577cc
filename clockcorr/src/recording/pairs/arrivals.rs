//! Selects the rows of a table whose times are arrival times, which were taken some unknown delay after
//! the counter was read. Delay is never negative, so the rows with the least delay follow the clock
//! best, and the others are dropped.

use super::cpu_rows::CpuRows;
use crate::recording::observation::Sample;

/// The most rows in a block. A longer block has a smaller least delay, and a shorter one follows a
/// wandering clock better.
const LONGEST_BLOCK: usize = 64;
/// Blocks are made short enough that each CPU has this many.
const FEWEST_BLOCKS: usize = 16;
/// A block ends at a pause that is this many times the usual time between rows.
const PAUSE_PERIODS: f64 = 8.0;

/// Splits each CPU's rows into blocks, and returns the least delayed row of each, in the table's order.
pub fn earliest(rows: &[Sample], ns_per_tick: f64) -> Vec<Sample> {
    let cpu_rows = CpuRows::of(rows);
    let pause_ns = PAUSE_PERIODS * CpuRows::period(rows, ns_per_tick).as_f64();
    let due_ns = |a: usize, b: usize| rows[b].counter.ticks_since(rows[a].counter) * ns_per_tick;
    let mut kept = Vec::new();
    for of_cpu in &cpu_rows.0 {
        let size = (of_cpu.len() / FEWEST_BLOCKS).min(of_cpu.len().isqrt());
        let size = size.clamp(1, LONGEST_BLOCK);
        for stretch in of_cpu.chunk_by(|&a, &b| (0.0..=pause_ns).contains(&due_ns(a, b))) {
            let blocks = stretch.len().div_ceil(size);
            for index in 0..blocks {
                let block =
                    &stretch[index * stretch.len() / blocks..(index + 1) * stretch.len() / blocks];
                let delay = |&place: &usize| {
                    rows[place].after.since(rows[block[0]].after).as_f64() - due_ns(block[0], place)
                };
                kept.extend(
                    block
                        .iter()
                        .copied()
                        .min_by(|a, b| delay(a).total_cmp(&delay(b))),
                );
            }
        }
    }
    kept.sort_unstable();
    kept.into_iter().map(|place| rows[place]).collect()
}
