//! Keeps track, in bounded memory, of the programs that stepped or steered a clock.
//!
//! An *author* is such a program. An *act* is one step, or a series of adjustments of the rate.

use std::collections::BTreeSet;

use crate::{
    base::{Clock, Interval, Nanos, Span},
    recording::observation::{Action, Author, ClockCall},
};

/// The most authors that are listed. The calls of further ones are only counted.
const MOST_AUTHORS: usize = 256;
/// The most acts that are kept. The totals stay exact when some are dropped.
const MOST_ACTS: usize = 2048;
/// An author's adjustments are merged into one act while they follow each other within this time.
const LONGEST_BREAK: Span = Span::SECOND;

/// All that one author did.
#[derive(Clone, Debug)]
pub struct AuthorTotals {
    pub author: Author,
    pub steps: u64,
    pub adjustments: u64,
    pub clocks: BTreeSet<Clock>,
    /// The time from the author's first call to its last.
    pub during: Interval<Nanos>,
}

/// A step, or a series of adjustments that no other call to that clock interrupted.
#[derive(Clone, Copy, Debug)]
pub struct Act {
    /// An index into [`Authors::totals`].
    author: usize,
    pub clock: Clock,
    pub action: Action,
    pub during: Interval<Nanos>,
    /// The number of calls that were merged into this act.
    pub count: u64,
}

impl Act {
    pub fn is_step(&self) -> bool {
        self.action != Action::Adjust
    }
}

#[derive(Clone, Debug, Default)]
pub struct Authors {
    /// The authors, in the order in which they were first seen.
    pub totals: Vec<AuthorTotals>,
    /// The number of calls by authors that did not fit into `totals`.
    pub unlisted_calls: u64,
    acts: Vec<Act>,
}

impl Authors {
    pub fn push(&mut self, call: &ClockCall) {
        let Some(author) = self.index_of(call) else {
            self.unlisted_calls = self.unlisted_calls.saturating_add(call.count);
            return;
        };
        let act = Act {
            author,
            clock: call.clock,
            action: call.action,
            during: call.during,
            count: call.count,
        };
        let totals = &mut self.totals[author];
        let count = if act.is_step() {
            &mut totals.steps
        } else {
            &mut totals.adjustments
        };
        *count = count.saturating_add(call.count);
        totals.clocks.insert(call.clock);
        totals.during.max = totals.during.max.max(call.during.max);

        if let Some(last) = self.acts.iter_mut().rfind(|last| last.clock == act.clock)
            && last.author == author
            && !last.is_step()
            && !act.is_step()
            && act.during.min.since(last.during.max) < LONGEST_BREAK
        {
            last.during.max = last.during.max.max(act.during.max);
            last.count = last.count.saturating_add(act.count);
            return;
        }
        if self.acts.len() == MOST_ACTS {
            self.make_room();
        }
        self.acts.push(act);
    }

    fn index_of(&mut self, call: &ClockCall) -> Option<usize> {
        let known = (self.totals.iter()).position(|totals| totals.author == call.author);
        if known.is_some() || self.totals.len() == MOST_AUTHORS {
            return known;
        }
        self.totals.push(AuthorTotals {
            author: call.author.clone(),
            steps: 0,
            adjustments: 0,
            clocks: BTreeSet::new(),
            during: call.during,
        });
        Some(self.totals.len() - 1)
    }

    /// Drops the older half of the busiest author's acts, so that a flood of calls does not push
    /// out the one step of another program.
    fn make_room(&mut self) {
        let mut counts = vec![0_usize; self.totals.len()];
        for act in &self.acts {
            counts[act.author] += 1;
        }
        let busiest = counts.into_iter().enumerate().max_by_key(|own| own.1);
        let Some((busiest, count)) = busiest else {
            return;
        };
        let mut to_forget = count.div_ceil(2);
        self.acts.retain(|act| {
            let is_forgotten = act.author == busiest && to_forget > 0;
            to_forget -= usize::from(is_forgotten);
            !is_forgotten
        });
    }

    /// The acts in the order of their calls, each with its author.
    pub fn acts(&self) -> impl DoubleEndedIterator<Item = (&Act, &Author)> {
        let acts = self.acts.iter();
        acts.map(|act| (act, &self.totals[act.author].author))
    }

    /// The last adjustment of `clock` that began no later than `at`, with its author.
    pub fn adjusted_by(&self, clock: Clock, at: Nanos) -> Option<(&Act, &Author)> {
        let is_it = |act: &Act| act.clock == clock && !act.is_step() && act.during.min <= at;
        self.acts().rfind(|(act, _)| is_it(act))
    }
}
