//! Chooses the boot, and those of its files, that are needed to convert some timestamps, so that a
//! large folder need not be read in full.
//!
//! The timestamps come in sets, such as one for each trace. A set's clock and unit may be unknown, so a
//! set is given as a list of candidate ranges, one for each way to read it.

#[cfg(feature = "traces")]
use std::collections::BTreeSet;

#[cfg(feature = "traces")]
use super::Catalog;
use super::{BootFiles, FolderFile};
use crate::base::{Clock, Span, arithmetic::round, error::FolderError};

/// How far beyond its ends a file is taken to reach. Its first values are known only roughly, and a
/// value needs samples on both sides.
const MARGIN: Span = Span::from_secs(2);
/// The margin for a file with NTP servers, which covers the default time between two requests.
const SERVER_MARGIN: Span = Span::from_secs(70);

/// The range of the values to convert, in ticks or nanoseconds, supposing that they are on `clock`.
#[derive(Clone, Copy, Debug)]
pub struct WantedRange {
    pub clock: Clock,
    pub first: i128,
    pub last: i128,
}

impl FolderFile {
    /// The clocks that it records, as far as its first readings show.
    #[cfg(feature = "traces")]
    fn clocks(&self) -> impl Iterator<Item = Clock> {
        let servers = self.start.servers.iter().map(|server| server.clock);
        self.firsts.keys().copied().chain(servers)
    }

    /// How far a clock advances in `time`, in its own unit. A counter of unknown rate may advance by
    /// any amount.
    fn advance(&self, clock: Clock, time: Span) -> i128 {
        match (clock, self.ticks_per_ns) {
            (Clock::Counter, Some(rate)) => round(time.as_f64() * rate).into(),
            (Clock::Counter, None) => u64::MAX.into(),
            _ => time.0.into(),
        }
    }

    /// Whether some wanted value may lie between this file's start and the `length` after it.
    fn may_hold(&self, wanted: WantedRange, length: Option<Span>, next: Option<&Self>) -> bool {
        let clock = wanted.clock;
        // A file's start does not show a server's time, which may come a minute later.
        if self.start.server(clock).is_some() {
            return true;
        }
        let Some(&first) = self.firsts.get(&clock) else {
            return false;
        };
        if clock == Clock::Counter && self.start.counter_modulus().is_some() {
            return true;
        }
        let advance = length.map_or(u64::MAX.into(), |length| self.advance(clock, length));
        let (mut least, mut greatest) = (first, first + advance);
        // If the clock jumped in this file, the next one shows where to.
        if let Some(&end) = next.and_then(|next| next.firsts.get(&clock)) {
            least = least.min(end - advance);
            greatest = greatest.max(end);
        }
        let has_servers = !self.start.servers.is_empty();
        let margin = self.advance(clock, if has_servers { SERVER_MARGIN } else { MARGIN });
        wanted.first <= greatest + margin && least - margin <= wanted.last
    }
}

impl BootFiles {
    /// For each file, whether it may hold a value of any candidate range. The last file is taken to be
    /// `last_length` long, or else endless.
    fn holders(&self, candidates: &[WantedRange], last_length: Option<Span>) -> Vec<bool> {
        let mut holders = Vec::new();
        for (index, part) in self.0.iter().enumerate() {
            // A file that `watch` did not write may lie wholly inside another.
            let next = self.0[index + 1..]
                .iter()
                .find(|next| next.serial.is_some() || part.serial.is_none());
            let length = next
                .map(|next| next.start.at.since(part.start.at))
                .or(last_length);
            holders.push(
                candidates
                    .iter()
                    .any(|&wanted| part.may_hold(wanted, length, next)),
            );
        }
        holders
    }

    /// For each file, whether it or the time up to the next file may hold one of the values.
    fn holders_of_sets(&self, sets: &[Vec<WantedRange>]) -> Vec<bool> {
        // Nothing shows where a file ends that `watch` did not write.
        let is_open_ended = |part: &FolderFile| part.serial.is_none() || sets.is_empty();
        let mut all: Vec<bool> = self.0.iter().map(is_open_ended).collect();
        for candidates in sets {
            let holders = self.holders(candidates, None);
            // The last file counts as endless, so values that no file holds come before the first.
            all[0] |= !holders.contains(&true);
            for (holds_any, holds) in all.iter_mut().zip(holders) {
                *holds_any |= holds;
            }
        }
        all
    }

    fn only(&self, is_kept: &[bool]) -> Self {
        let kept = self.0.iter().zip(is_kept).filter(|(_, is_kept)| **is_kept);
        Self(kept.map(|(part, _)| part.clone()).collect())
    }

    /// The files that may have recorded something between two values of a clock.
    pub fn during(&self, wanted: WantedRange) -> Self {
        self.only(&self.holders_of_sets(&[vec![wanted]]))
    }

    /// Whether a file may hold one of the values. The last file is read if its length decides that.
    pub fn may_hold(&self, candidates: &[WantedRange]) -> Result<bool, FolderError> {
        if self.holders(candidates, Some(Span::ZERO)).contains(&true) {
            return Ok(true);
        }
        if !self.holders(candidates, None).contains(&true) {
            return Ok(false);
        }
        let last = self.last();
        let (Some(poll), Some(wall)) = (last.last_poll()?, last.wall) else {
            return Ok(false);
        };
        // The wall clock also counts the time asleep.
        let length = poll
            .at
            .since(last.start.at)
            .max(poll.wall_time().since(wall));
        Ok(self.holders(candidates, Some(length)).contains(&true))
    }
}

#[cfg(feature = "traces")]
impl BootFiles {
    /// The files that are needed to convert the sets of values just as all the files would.
    ///
    /// A file may end long before the next begins, and any clock may jump meanwhile. Only samples on
    /// both sides of a value show such a jump. So for each clock, the nearest file that has the clock
    /// is needed on either side.
    pub fn needed_for(&self, sets: &[Vec<WantedRange>]) -> Result<Self, FolderError> {
        let mut holders = self.holders_of_sets(sets);
        let last = self.0.len() - 1;
        holders[last] = holders[last] || self.last_goes_back_to(sets)?;
        let mut is_needed = holders.clone();
        let clocks: BTreeSet<Clock> = self.0.iter().flat_map(FolderFile::clocks).collect();
        for clock in clocks {
            // A file that `watch` did not write may lie wholly inside another, and so counts for
            // neither side.
            let has_clock =
                |part: &FolderFile| part.serial.is_some() && part.clocks().any(|own| own == clock);
            let (mut before, mut is_awaited) = (None, false);
            for (index, part) in self.0.iter().enumerate() {
                if has_clock(part) {
                    is_needed[index] |= is_awaited;
                    (before, is_awaited) = (Some(index), false);
                }
                if holders[index] {
                    is_needed[before.unwrap_or(index)] = true;
                    is_awaited = true;
                }
            }
        }
        Ok(self.only(&is_needed))
    }

    /// Whether a clock jumps back as far as one of the values in the last file. No next file shows
    /// that, so the file itself is read.
    fn last_goes_back_to(&self, sets: &[Vec<WantedRange>]) -> Result<bool, FolderError> {
        let mut candidates = sets.iter().flatten();
        if candidates.clone().all(|own| own.clock.never_goes_back()) {
            return Ok(false);
        }
        let last = self.last();
        let minima = last.least_values()?;
        Ok(candidates.any(|wanted| {
            let margin = last.advance(wanted.clock, MARGIN);
            (minima.get(&wanted.clock)).is_some_and(|least| least - margin <= wanted.last)
        }))
    }
}

#[cfg(feature = "traces")]
impl Catalog {
    /// The one boot that may hold every set of values. Most clocks begin afresh at each boot, so
    /// several may.
    pub fn boot_for(&self, sets: &[Vec<WantedRange>]) -> Result<&BootFiles, FolderError> {
        if let [only] = &self.boots[..] {
            return Ok(only);
        }
        let mut possible = Vec::new();
        for boot in &self.boots {
            let mut holds_all = true;
            for candidates in sets {
                holds_all = holds_all && boot.may_hold(candidates)?;
            }
            if holds_all {
                possible.push(boot);
            }
        }
        match possible[..] {
            [only] => Ok(only),
            _ => Err(FolderError::UnclearBoot {
                boots: self.count(),
            }),
        }
    }
}
