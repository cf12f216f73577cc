//! The segments that a report shows, in bounded memory.

use super::outline::Outline;
use crate::{conversion::Segment, evidence::fit::merge::merged};

#[derive(Clone, Debug)]
struct Entry {
    /// What lies between the entry before and this one. It is not shown, but a line across it must
    /// allow for it.
    lead: Option<Segment>,
    shown: Segment,
    outline: Outline,
}

impl Entry {
    fn joined(&self, next: &Self) -> Option<Self> {
        let parts: Vec<Segment> = [Some(self.shown), next.lead, Some(next.shown)]
            .into_iter()
            .flatten()
            .collect();
        let mut shown = merged(&parts).filter(|_| next.shown.continues)?;
        let lead = next.lead.as_ref().map(Outline::of);
        let outlines = [Some(&self.outline), lead.as_ref(), Some(&next.outline)];
        let outline = Outline::joined(&outlines.into_iter().flatten().collect::<Vec<_>>(), &shown);
        shown.set_bound(shown.bound_ns.min(outline.bound_of(&shown.line)));
        shown.rate_uncertainty = shown.rate_uncertainty.min(shown.rate_bound_ppb() / 1e9);
        Some(Self {
            lead: self.lead,
            shown,
            outline,
        })
    }
}

#[derive(Clone, Debug)]
pub struct Entries {
    entries: Vec<Entry>,
    most: usize,
}

impl Entries {
    pub fn new(most: usize) -> Self {
        Self {
            entries: Vec::new(),
            most,
        }
    }

    pub fn set_most(&mut self, most: usize) {
        self.most = most;
    }

    pub fn push(&mut self, lead: Option<Segment>, shown: Segment) {
        if self.entries.len() == self.most {
            self.entries.reserve_exact(self.most / 2);
        }
        self.entries.push(Entry {
            lead,
            shown,
            outline: Outline::of(&shown),
        });
        if self.entries.len() >= self.most + self.most / 2 {
            self.shorten();
        }
    }

    /// Makes the last two one.
    pub fn join_last(&mut self) {
        if let [.., old, new] = &self.entries[..]
            && let Some(joined) = old.joined(new)
        {
            self.entries.truncate(self.entries.len() - 2);
            self.entries.push(joined);
        }
    }

    pub fn finish(mut self) -> Vec<Segment> {
        self.shorten();
        self.entries.iter().map(|entry| entry.shown).collect()
    }

    fn shorten(&mut self) {
        while self.entries.len() > self.most {
            if !self.merge_cheapest() {
                self.drop_shortest();
            }
        }
    }

    /// Merges up to a quarter of the entries with their neighbours, those with the narrowest result
    /// first. The last is left alone, since it may be about to be joined.
    fn merge_cheapest(&mut self) -> bool {
        let pairs = self.entries[..self.entries.len() - 1].array_windows();
        let mut merges: Vec<(usize, Entry)> = (pairs.enumerate())
            .filter_map(|(index, [old, new])| Some((index, old.joined(new)?)))
            .collect();
        merges.sort_by(|a, b| a.1.shown.bound_ns.total_cmp(&b.1.shown.bound_ns));
        merges.truncate((self.entries.len() - self.most).min(self.entries.len() / 4));

        let mut is_used = vec![false; self.entries.len()];
        let mut kept: Vec<Option<Entry>> = self.entries.drain(..).map(Some).collect();
        let has_merged = !merges.is_empty();
        for (index, joined) in merges {
            if !is_used[index] && !is_used[index + 1] {
                is_used[index..=index + 1].fill(true);
                (kept[index], kept[index + 1]) = (Some(joined), None);
            }
        }
        self.entries.extend(kept.into_iter().flatten());
        has_merged
    }

    /// Where there are only jumps, the first and the last two stay.
    fn drop_shortest(&mut self) {
        let inner = 1..self.entries.len() - 2;
        let shortest = inner.min_by_key(|&index| self.entries[index].shown.during.width());
        self.entries.remove(shortest.unwrap_or(0));
    }
}
