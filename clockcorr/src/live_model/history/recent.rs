//! The writer's copy of the latest entries of a live model's page, which may still be revised.
//!
//! An entry has a line (a linear conversion from the counter) for each clock, and is published with
//! extrapolated error bounds. Later snapshots of the clocks either give it measured bounds, or show a
//! step or a jump, and its lines are then ended early.

use std::collections::VecDeque;

use super::{
    Snapshot,
    offsets::HeldOffsets,
    window::{FINAL_AGE, SampleWindow, bound_of, round_up_to_u32},
};
use crate::{
    base::Ticks,
    live_model::page::{Bound, Page, PageEntry, PageLine, Reason, SystemClock, writer::Writer},
};

/// An entry, and what it was made from.
#[derive(Clone, Copy, Debug)]
pub struct Published {
    pub number: u64,
    pub entry: PageEntry,
    pub snapshot: Snapshot,
    pub held: HeldOffsets,
}

impl Published {
    fn end_lines(&mut self, clocks: &[SystemClock], at: Ticks) {
        for &clock in clocks {
            let line = &mut self.entry.lines[clock as usize];
            line.until = line.until.min(at);
        }
    }

    /// The most that a clock's published offset from MONOTONIC was wrong, in ns, at this entry's
    /// snapshot or the `next`.
    fn offset_error(&self, clock: SystemClock, next: &Snapshot) -> f64 {
        let own = self.held.error(clock, &self.snapshot.offsets);
        own.max(self.held.error(clock, &next.offsets))
    }
}

/// One entry for each of the latest samples, oldest first, as the page has it.
#[derive(Debug, Default)]
pub struct Recent(VecDeque<Published>);

impl Recent {
    pub fn newest(&self) -> Option<&PageEntry> {
        self.0.back().map(|published| &published.entry)
    }

    /// Notes an entry that has taken over from the newest.
    pub fn push(&mut self, next: &Published) {
        if let Some(previous) = self.0.back_mut() {
            previous.end_lines(&SystemClock::ALL, next.entry.start);
        }
        if self.0.len() > FINAL_AGE {
            self.0.pop_front();
        }
        self.0.push_back(*next);
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Refuses the counter values from the newest entry's snapshot on. An entry starts a little after
    /// its snapshot, so the first of those values belong to the entry before it.
    pub fn refuse_last_gap(
        &mut self,
        writer: &Writer<Page>,
        clocks: &[SystemClock],
        reason: Reason,
    ) {
        let Some(from) = self.0.back().map(|newest| newest.snapshot.began) else {
            return;
        };
        for published in self.0.iter_mut().rev().take(2) {
            if published.entry.reason == Reason::Unmeasured {
                published.entry.reason = reason;
            }
            published.end_lines(clocks, from);
            writer.refuse_from(published.number, clocks, from, published.entry.reason);
        }
    }

    /// Replaces bounds by measured ones. An entry's age is the number of samples that have followed it,
    /// and it is measured at each age from `least_age` on that is a power of two. The `windows` are
    /// MONOTONIC's and RAW's.
    pub fn measure(
        &mut self,
        writer: &Writer<Page>,
        windows: [&SampleWindow; 2],
        least_age: usize,
    ) {
        for age in (least_age..self.0.len()).filter(|age| age.is_power_of_two()) {
            let gaps = windows.map(|window| window.gaps(age));
            let index = self.0.len() - 1 - age;
            let next = self.0[index + 1].snapshot;
            let published = &mut self.0[index];
            for clock in SystemClock::ALL {
                let (start, line) = (published.entry.start, published.entry.lines[clock as usize]);
                if line.until <= start {
                    continue;
                }
                let own = usize::from(clock == SystemClock::Raw);
                let without_offset = PageLine {
                    base: line.base.plus(-published.held.value(clock)),
                    ..line
                };
                let error = bound_of(&without_offset, start, &gaps[own]);
                let ns = round_up_to_u32(error + published.offset_error(clock, &next));
                if line.bound.growth != 0 || ns != line.bound.ns {
                    let bound = Bound { ns, growth: 0 };
                    published.entry.lines[clock as usize].bound = bound;
                    writer.set_bound(published.number, clock, bound);
                }
            }
        }
    }
}
