//! Remembers which values the counter had before it jumped. After a jump backwards it has some of them
//! again, and a live model must refuse those, since each stands for two times.
//!
//! A *run* is the entries of the page from one jump of the counter to the next.

use std::collections::VecDeque;

use crate::{
    base::Ticks,
    live_model::page::{Page, writer::Writer},
};

/// A finished run, by the numbers of its first and last entries.
#[derive(Clone, Copy, Debug)]
struct CounterRun {
    first: u64,
    last: u64,
    /// The most that the counter can have reached before it jumped.
    reach: Ticks,
}

#[derive(Debug, Default)]
pub struct CounterRuns {
    /// The first entry of the present run.
    pub first: u64,
    /// The finished runs that the page still holds a part of, oldest first.
    earlier: VecDeque<CounterRun>,
}

impl CounterRuns {
    /// Makes the next entry the first of a new run. `reach` is the most that the counter can have
    /// reached in the run that ends.
    pub fn begin(&mut self, writer: &Writer<Page>, reach: Ticks) {
        let is_gone = |run: &mut CounterRun| writer.start_of(run.first, run.last).is_none();
        while self.earlier.pop_front_if(is_gone).is_some() {}
        if writer.sequence > self.first {
            self.earlier.push_back(CounterRun {
                first: self.first,
                last: writer.sequence - 1,
                reach,
            });
        }
        self.first = writer.sequence;
    }

    /// The first value from `start` on that an earlier run had too.
    pub fn first_repeated(&self, writer: &Writer<Page>, start: Ticks) -> Option<Ticks> {
        let reaching = self.earlier.iter().filter(|run| run.reach >= start);
        let starts = reaching.filter_map(|run| writer.start_of(run.first, run.last));
        Some(starts.min()?.max(start))
    }
}
