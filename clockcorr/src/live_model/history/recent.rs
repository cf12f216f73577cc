//! The latest entries, which later readings measure or refuse.

use std::collections::VecDeque;

use super::{
    Reading,
    offsets::HeldOffsets,
    window::{HINDSIGHT, Track, bound_of, whole},
};
use crate::{
    base::Ticks,
    live_model::page::{Bound, Entry, Line, Page, Reason, SystemClock, writer::Writer},
};

/// An entry, and what it was made from.
#[derive(Clone, Copy, Debug)]
pub struct Published {
    pub number: u64,
    pub entry: Entry,
    pub reading: Reading,
    pub held: HeldOffsets,
}

impl Published {
    fn end_lines(&mut self, clocks: &[SystemClock], at: Ticks) {
        for &clock in clocks {
            let line = &mut self.entry.lines[clock as usize];
            line.until = line.until.min(at);
        }
    }

    /// How far a clock's offset from MONOTONIC was wrong, at this reading or the next.
    fn offset_error(&self, clock: SystemClock, next: &Reading) -> f64 {
        let own = self.held.error(clock, &self.reading.offsets);
        own.max(self.held.error(clock, &next.offsets))
    }
}

/// One entry for each of the latest samples, oldest first, as the page has it.
#[derive(Debug, Default)]
pub struct Recent(VecDeque<Published>);

impl Recent {
    pub fn newest(&self) -> Option<&Entry> {
        self.0.back().map(|published| &published.entry)
    }

    /// Notes an entry that has taken over from the newest.
    pub fn push(&mut self, next: &Published) {
        if let Some(previous) = self.0.back_mut() {
            previous.end_lines(&SystemClock::ALL, next.entry.start);
        }
        if self.0.len() > HINDSIGHT {
            self.0.pop_front();
        }
        self.0.push_back(*next);
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Refuses what came after the newest entry's reading. That begins in the entry before it.
    pub fn refuse_last_gap(
        &mut self,
        writer: &Writer<Page>,
        clocks: &[SystemClock],
        reason: Reason,
    ) {
        let Some(from) = self.0.back().map(|newest| newest.reading.began) else {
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

    /// Gives the rule's bound to each entry that at least `least_age` samples have followed, and anew
    /// whenever twice as many have. The tracks are MONOTONIC's and RAW's.
    pub fn measure(&mut self, writer: &Writer<Page>, tracks: [&Track; 2], least_age: usize) {
        for age in (least_age..self.0.len()).filter(|age| age.is_power_of_two()) {
            let gaps = tracks.map(|track| track.gaps(age));
            let index = self.0.len() - 1 - age;
            let next = self.0[index + 1].reading;
            let published = &mut self.0[index];
            for clock in SystemClock::ALL {
                let (start, line) = (published.entry.start, published.entry.lines[clock as usize]);
                if line.until <= start {
                    continue;
                }
                let own = usize::from(clock == SystemClock::Raw);
                let without_offset = Line {
                    base: line.base.plus(-published.held.value(clock)),
                    ..line
                };
                let error = bound_of(&without_offset, start, &gaps[own]);
                let ns = whole(error + published.offset_error(clock, &next));
                if line.bound.growth != 0 || ns != line.bound.ns {
                    let bound = Bound { ns, growth: 0 };
                    published.entry.lines[clock as usize].bound = bound;
                    writer.set_bound(published.number, clock, bound);
                }
            }
        }
    }
}
