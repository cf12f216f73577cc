//! Who stepped and steered the clocks, in bounded memory.

use std::collections::BTreeSet;

use crate::{
    base::{Clock, Interval, Nanos, Span},
    recording::observation::{Action, Author, ClockCall},
};

/// The calls of any further authors are only counted.
const MOST_AUTHORS: usize = 256;
/// Past this many acts, the busiest author's older half is forgotten. Its totals stay exact.
const MOST_ACTS: usize = 2048;
/// One author's adjustments are one act while they follow each other within this.
const LONGEST_BREAK: Span = Span::SECOND;

/// All that one author did.
#[derive(Clone, Debug)]
pub struct AuthorTotals {
    pub author: Author,
    pub steps: u64,
    pub adjustments: u64,
    pub clocks: BTreeSet<Clock>,
    /// From its first call to its last.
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
    /// How many calls it stands for.
    pub count: u64,
}

impl Act {
    pub fn is_step(&self) -> bool {
        self.action != Action::Adjust
    }
}

#[derive(Clone, Debug, Default)]
pub struct Authors {
    /// In the order in which they were first seen.
    pub totals: Vec<AuthorTotals>,
    /// The calls of authors past the most that are told apart.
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

    /// So a flood of calls does not push out the one step of another program.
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

    /// In order of time, each with its author.
    pub fn acts(&self) -> impl DoubleEndedIterator<Item = (&Act, &Author)> {
        let acts = self.acts.iter();
        acts.map(|act| (act, &self.totals[act.author].author))
    }

    /// The last adjustment of a clock that began by a time, with its author.
    pub fn adjusted_by(&self, clock: Clock, at: Nanos) -> Option<(&Act, &Author)> {
        let is_it = |act: &Act| act.clock == clock && !act.is_step() && act.during.min <= at;
        self.acts().rfind(|(act, _)| is_it(act))
    }
}
