//! Which boot, and which of its files, some times need.

use super::{BootFiles, Catalog, FolderError, Part};
use crate::base::{Clock, Span, arithmetic::round};

/// A file's first values are known to this, and a value needs samples on both sides.
const MARGIN: Span = Span::from_secs(2);
/// The same for a server that is asked at the default rate.
const SERVER_MARGIN: Span = Span::from_secs(70);

/// The values of one clock that are to be converted, if they are on that clock.
#[derive(Clone, Copy, Debug)]
pub struct Wanted {
    pub clock: Clock,
    pub first: i128,
    pub last: i128,
}

impl Part {
    /// How far a clock goes in a time. Of a counter whose rate is unknown, any distance.
    fn advance(&self, clock: Clock, time: Span) -> i128 {
        match (clock, self.ticks_per_ns) {
            (Clock::Counter, Some(rate)) => round(time.as_f64() * rate).into(),
            (Clock::Counter, None) => u64::MAX.into(),
            _ => time.0.into(),
        }
    }

    /// Whether some wanted value may lie between this file's start and the `length` after it.
    fn may_hold(&self, wanted: Wanted, length: Option<Span>, next: Option<&Self>) -> bool {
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
    /// For each file, whether it may hold one of the values. The last is `last_length` long, or
    /// else endless.
    fn holders(&self, readings: &[Wanted], last_length: Option<Span>) -> Vec<bool> {
        let mut holders = Vec::new();
        for (index, part) in self.0.iter().enumerate() {
            // A file that is no watch's may lie wholly inside another.
            let next = self.0[index + 1..]
                .iter()
                .find(|next| next.serial.is_some() || part.serial.is_none());
            let length = next
                .map(|next| next.start.at.since(part.start.at))
                .or(last_length);
            holders.push(
                readings
                    .iter()
                    .any(|&wanted| part.may_hold(wanted, length, next)),
            );
        }
        holders
    }

    /// The files for some sets of values. Each set is given in every reading that it may have.
    pub fn needed_for(&self, sets: &[Vec<Wanted>]) -> Self {
        // Nothing shows how far a file reaches that is no watch's.
        let mut is_needed: Vec<bool> = self.0.iter().map(|part| part.serial.is_none()).collect();
        for readings in sets {
            let holders = self.holders(readings, None);
            // The last file is endless, so what none holds is before the first.
            is_needed[0] |= !holders.contains(&true);
            for (is_needed, holds) in is_needed.iter_mut().zip(holders) {
                *is_needed |= holds;
            }
        }
        let parts = self.0.iter().zip(is_needed);
        let needed = parts.filter(|(_, is_needed)| *is_needed || sets.is_empty());
        Self(needed.map(|(part, _)| part.clone()).collect())
    }

    /// Whether a file may hold one of the values. The last file is read if its length decides that.
    pub fn may_hold(&self, readings: &[Wanted]) -> Result<bool, FolderError> {
        if self.holders(readings, Some(Span::ZERO)).contains(&true) {
            return Ok(true);
        }
        if !self.holders(readings, None).contains(&true) {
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
        Ok(self.holders(readings, Some(length)).contains(&true))
    }
}

impl Catalog {
    /// The one boot that may hold every set of values. Most clocks begin afresh at each boot, so
    /// several may.
    pub fn boot_for(&self, sets: &[Vec<Wanted>]) -> Result<&BootFiles, FolderError> {
        if let [only] = &self.boots[..] {
            return Ok(only);
        }
        let mut possible = Vec::new();
        for boot in &self.boots {
            let mut holds_all = true;
            for readings in sets {
                holds_all = holds_all && boot.may_hold(readings)?;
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
