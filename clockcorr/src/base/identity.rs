//! Which clock of which machine a time is on.
//!
//! MONOTONIC, the counter and the rest all start afresh at each boot, and two machines' wall clocks
//! differ too. So a clock is a kind of clock within one boot of one machine.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use serde::{Deserialize, Serialize};

use super::{Clock, Interval, Span, time::SECOND, trail::Trail};

/// A one-way hash of the kernel's boot id. It tells boots apart, and does not give the id away.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(transparent)]
pub struct BootToken(pub String);

/// The identity of one boot of one machine, as far as an input shows it.
#[derive(Clone, Debug, Default)]
pub struct Boot(Arc<Marks>);

#[derive(Debug, Default)]
struct Marks {
    token: Option<BootToken>,
    wall_offsets: Vec<Interval<Span>>,
    digest: u64,
    /// The clock history and logged restores by which clones of one guest are told apart.
    trail: Trail,
    /// A number that is unique within this process.
    serial: u64,
    /// Caches the `serial` of the last boot whose trail did not contradict this one's. A conversion
    /// between two recordings compares boots for every value, and comparing trails takes far longer
    /// than converting.
    agrees_with: AtomicU64,
}

impl Boot {
    /// `wall_offsets` are the values that REALTIME minus MONOTONIC had. `digest` is a hash of what
    /// was fitted, so that an input is known again when it is read twice.
    pub fn new(
        token: Option<BootToken>,
        wall_offsets: impl IntoIterator<Item = Interval<Span>>,
        digest: u64,
        trail: Trail,
    ) -> Self {
        static NEXT_SERIAL: AtomicU64 = AtomicU64::new(1);
        let wall_offsets = wall_offsets
            .into_iter()
            .filter(|&offset| is_distinctive(offset));
        Self(Arc::new(Marks {
            token,
            wall_offsets: wall_offsets.collect(),
            digest,
            trail,
            serial: NEXT_SERIAL.fetch_add(1, Ordering::Relaxed),
            agrees_with: AtomicU64::new(0),
        }))
    }

    /// Whether both identities were made from the same input.
    #[inline]
    pub fn has_same_input(&self, other: &Self) -> bool {
        self.0.digest == other.0.digest
    }

    /// Whether there is evidence that the two are one boot, and none against it.
    #[inline]
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || (self.began_as(other) && !self.contradicts(other))
    }

    /// Whether the two began as one boot and then went different ways, as copies of one guest do.
    pub fn is_clone_of(&self, other: &Self) -> bool {
        self.began_as(other) && self.contradicts(other)
    }

    #[inline]
    fn contradicts(&self, other: &Self) -> bool {
        if self.0.agrees_with.load(Ordering::Relaxed) == other.0.serial {
            return false;
        }
        let contradicts = self.0.trail.contradicts(&other.0.trail);
        if !contradicts {
            self.0.agrees_with.store(other.0.serial, Ordering::Relaxed);
        }
        contradicts
    }

    /// Whether there is evidence that the two began as one boot.
    ///
    /// Without tokens, the evidence is the wall clock's offset from MONOTONIC. Steering leaves that
    /// alone to the nanosecond; a step or a suspend changes it, and the match is then lost.
    #[inline]
    fn began_as(&self, other: &Self) -> bool {
        if let (Some(ours), Some(theirs)) = (&self.0.token, &other.0.token) {
            return ours == theirs;
        }
        let is_theirs_too = |ours: &Interval<Span>| {
            other
                .0
                .wall_offsets
                .iter()
                .any(|theirs| theirs.overlaps(*ours))
        };
        self.has_same_input(other) || self.0.wall_offsets.iter().any(is_theirs_too)
    }

    /// Identifies the clock of the given kind within this boot.
    pub fn clock(&self, kind: Clock) -> ClockId {
        ClockId {
            boot: self.clone(),
            kind,
        }
    }
}

/// Whether another boot is unlikely to have the same REALTIME minus MONOTONIC. An offset that is known
/// only loosely could match by chance, and every machine whose wall clock was never set has the same
/// whole number of seconds.
fn is_distinctive(offset: Interval<Span>) -> bool {
    let last_whole_second = offset.max - Span(offset.max.0.rem_euclid(SECOND));
    offset.width() <= Span::MICROSECOND && !offset.contains(last_whole_second)
}

/// One clock of one boot.
#[derive(Clone, Debug)]
pub struct ClockId {
    pub boot: Boot,
    pub kind: Clock,
}

impl ClockId {
    /// Whether both are the same clock. Servers match only within one input, because two recordings may
    /// have given one name to different servers.
    #[inline]
    pub fn is(&self, other: &Self) -> bool {
        self.kind == other.kind
            && self.boot.is(&other.boot)
            && (!self.kind.is_server() || self.boot.has_same_input(&other.boot))
    }

    /// The counter of the same boot.
    pub fn counter(&self) -> Self {
        self.boot.clock(Clock::Counter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn boot(token: Option<&str>, offset: i64, reach: i64, digest: u64) -> Boot {
        let token = token.map(|token| BootToken(token.to_owned()));
        Boot::new(
            token,
            [Interval::exactly(Span(offset)).widen(Span(reach))],
            digest,
            Trail::default(),
        )
    }

    #[test]
    fn tokens_decide_where_both_have_one() {
        assert!(boot(Some("a"), 5, 0, 1).is(&boot(Some("a"), 6, 0, 2)));
        assert!(!boot(Some("a"), 5, 0, 1).is(&boot(Some("b"), 5, 0, 1)));
    }

    #[test]
    fn without_tokens_only_a_distinctive_offset_or_the_same_input_is_evidence() {
        let offset = 1_700_000_000_123_456_789;
        assert!(boot(None, offset, 0, 1).is(&boot(Some("a"), offset + 20, 30, 2)));
        assert!(!boot(None, offset, 0, 1).is(&boot(None, offset + 1, 0, 2)));
        assert!(!boot(None, offset, 0, 1).is(&boot(None, offset, 1_000_000, 2)));
        assert!(!boot(None, 0, 30, 1).is(&boot(None, 0, 30, 2)));
        assert!(boot(None, 0, 30, 1).is(&boot(None, 0, 30, 1)));
    }
}
