//! Writes a live model's page, whose layout is in the parent module. The order of the stores leaves
//! the page correct after every single one, so the writer may be held up or killed anywhere.

use std::sync::{Arc, atomic::Ordering};

use super::{
    BASE_AT, BOUND_AT, BOUNDS_CHECK_AT, Bound, CHECK_AT, EXPIRES_AT, MAGIC, MAGIC_AT, MULT_AT,
    Memory, NEXT_BOUNDS_CHECK_AT, OLDEST_AT, PageEntry, REASON_AT, RUN_FIRST_AT, Reason,
    SAMPLED_AT, SEQUENCE_AT, START_AT, SystemClock, UNTIL_AT, VERSION, VERSION_AT, bounds_check,
};
use crate::base::Ticks;

#[derive(Debug)]
pub struct Writer<M> {
    page: Arc<M>,
    /// The number of entries published, which is also the number of the next.
    pub sequence: u64,
}

impl<M: Memory> Writer<M> {
    /// Takes a page that has no entries yet.
    pub fn new(page: Arc<M>) -> Self {
        page.store(MAGIC_AT, MAGIC);
        page.store(VERSION_AT, VERSION);
        Self { page, sequence: 0 }
    }

    /// Publishes an entry without ending the lines of the one before.
    pub fn append(&mut self, entry: &PageEntry) {
        self.fill(entry);
        self.publish();
    }

    /// Publishes an entry that takes over from the newest, unless it is too late. Returns whether it
    /// did.
    ///
    /// No value may be converted by both. So the old lines are ended first, and `is_in_time` then
    /// tells whether the counter is still short of the new start.
    pub fn take_over(&mut self, entry: &PageEntry, is_in_time: impl FnOnce() -> bool) -> bool {
        self.fill(entry);
        let mut old_ends = [None; SystemClock::ALL.len()];
        if let Some(newest) = self.sequence.checked_sub(1) {
            old_ends = SystemClock::ALL.map(|clock| Some(self.end(newest, clock, entry.start)));
        }
        M::fence(Ordering::SeqCst);
        if is_in_time() {
            self.publish();
            return true;
        }
        for (word, until) in old_ends.into_iter().flatten() {
            self.page.store(word, until);
        }
        false
    }

    /// Ends these lines of an entry early. Every reader sees the new ends once this returns.
    pub fn refuse_from(&self, number: u64, clocks: &[SystemClock], from: Ticks, reason: Reason) {
        self.page
            .store(M::entry_at(number) + REASON_AT, reason as u64);
        M::fence(Ordering::Release);
        for &clock in clocks {
            self.end(number, clock, from);
        }
        M::fence(Ordering::SeqCst);
    }

    /// Replaces a line's bound. A measured bound holds only up to where its line was ended, so a reader
    /// that sees the bound must also see that end.
    ///
    /// The bound and the entry's checksum are two words. The header holds the new checksum from
    /// before the first of them changes until after the second has, so the bounds always match one of
    /// the checksums.
    pub fn set_bound(&self, number: u64, clock: SystemClock, bound: Bound) {
        let bound_at = M::line_at(number, clock) + BOUND_AT;
        let check_at = M::entry_at(number) + BOUNDS_CHECK_AT;
        // To sum the bounds afresh would make a damaged one look intact.
        let increase = bound.to_word().wrapping_sub(self.page.load(bound_at));
        let check = self.page.load(check_at).wrapping_sub(increase);
        self.page.store(NEXT_BOUNDS_CHECK_AT, check);
        M::fence(Ordering::Release);
        self.page.store(bound_at, bound.to_word());
        M::fence(Ordering::Release);
        self.page.store(check_at, check);
        M::fence(Ordering::Release);
        self.page.store(NEXT_BOUNDS_CHECK_AT, 0);
    }

    /// The least counter value that the entries from `first` to `last` still cover.
    pub fn start_of(&self, first: u64, last: u64) -> Option<Ticks> {
        let first = first.max(M::oldest_whole(self.sequence));
        (first <= last).then(|| Ticks(self.page.load(M::entry_at(first) + START_AT)))
    }

    /// Makes the page stale at once.
    pub fn close(&self) {
        self.page.store(SEQUENCE_AT, 0);
    }

    /// Ends a line at `at`, unless it ends earlier. Returns the offset of its `until`, and the old
    /// value.
    fn end(&self, number: u64, clock: SystemClock, at: Ticks) -> (usize, u64) {
        let word = M::line_at(number, clock) + UNTIL_AT;
        let until = self.page.load(word);
        self.page.store(word, until.min(at.0));
        (word, until)
    }

    fn fill(&self, entry: &PageEntry) {
        // A reader that sees this slot change also sees the sequence count that retired its old entry.
        M::fence(Ordering::Release);
        let at = M::entry_at(self.sequence);
        self.page.store(at + START_AT, entry.start.0);
        self.page.store(at + SAMPLED_AT, entry.sampled.0);
        self.page.store(at + EXPIRES_AT, entry.expires.0);
        self.page.store(at + RUN_FIRST_AT, entry.run_first);
        self.page.store(at + OLDEST_AT, entry.oldest);
        self.page.store(at + REASON_AT, entry.reason as u64);
        let bounds = entry.lines.map(|line| line.bound.to_word());
        self.page
            .store(at + BOUNDS_CHECK_AT, bounds_check(entry.start, bounds));
        for (clock, line) in SystemClock::ALL.into_iter().zip(&entry.lines) {
            let at = M::line_at(self.sequence, clock);
            let check = line.check(self.sequence, entry.start);
            self.page.store(at + UNTIL_AT, line.until.0);
            self.page.store(at + BASE_AT, line.base.0.cast_unsigned());
            self.page.store(at + MULT_AT, line.mult);
            self.page.store(at + BOUND_AT, line.bound.to_word());
            self.page.store(at + CHECK_AT, check);
        }
    }

    fn publish(&mut self) {
        self.sequence += 1;
        M::fence(Ordering::Release);
        self.page.store(SEQUENCE_AT, self.sequence);
    }
}
