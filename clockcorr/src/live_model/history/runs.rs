//! The counter values that the history has had before the counter last jumped.

use std::collections::VecDeque;

use crate::{
    base::Ticks,
    live_model::page::{Page, writer::Writer},
};

/// The entries from one jump of the counter to the next.
#[derive(Clone, Copy, Debug)]
struct Run {
    first: u64,
    last: u64,
    /// The most that the counter can have reached before it jumped.
    reach: Ticks,
}

#[derive(Debug, Default)]
pub struct Runs {
    /// The first entry of the present run.
    pub first: u64,
    /// Those that the page still holds a part of, oldest first.
    earlier: VecDeque<Run>,
}

impl Runs {
    /// Makes the next entry the first of a run.
    pub fn begin(&mut self, writer: &Writer<Page>, reach: Ticks) {
        let is_gone = |run: &mut Run| writer.start_of(run.first, run.last).is_none();
        while self.earlier.pop_front_if(is_gone).is_some() {}
        if writer.sequence > self.first {
            self.earlier.push_back(Run {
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
