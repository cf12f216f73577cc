//! Gathers what all the clock snapshots of a Perfetto trace say. A snapshot holds for the packets
//! before it too, so this takes a pass of its own.

use std::{collections::BTreeMap, io::BufRead};

use super::{
    clocks::{Builtin, ClockValue, SEQUENCE_CLOCK_IDS, Snapshot},
    messages::SEQUENCE,
    packet::{self, Packet},
    ties::{Tie, Ties},
};
use crate::{
    base::{Clock, Nanos, Result, arithmetic::saturate, error::FormatError},
    trace::wall_pair::WallPair,
};

/// The most readings of custom clocks that are kept, at 32 bytes each.
const MAX_TIES: usize = 1 << 21;
const MAX_CLOCKS: usize = 1 << 18;

/// What is known of a custom clock in the whole trace.
pub struct CustomClock {
    /// Its first reading, which gives its unit.
    pub first: ClockValue,
    /// The built-in clock that it has equalled in every snapshot.
    pub same_as: Option<Builtin>,
    /// Its readings beside its base. It has none if no snapshot has it with a built-in clock.
    pub ties: Option<Ties>,
}

#[derive(Default)]
pub struct Snapshots {
    /// The clock of the packets that name none, if a snapshot says which that is.
    pub primary: Option<Builtin>,
    /// The first and the last reading of the wall clock.
    pub wall_pairs: Option<[WallPair; 2]>,
    /// The custom clocks, by [`key`].
    custom: BTreeMap<(u64, u64), CustomClock>,
    ties: usize,
}

/// Tells a clock from all others in the trace.
#[inline]
fn key(sequence_id: u64, clock_id: u64) -> (u64, u64) {
    let is_scoped = SEQUENCE_CLOCK_IDS.contains(&clock_id);
    (if is_scoped { sequence_id } else { 0 }, clock_id)
}

/// Whether this is the snapshot with which clockcorr begins a converted copy. It names the clock of
/// the copy, and its readings are not real.
#[inline]
pub fn begins_copy(packet: &Packet) -> bool {
    packet.snapshot.is_some() && packet.sequence_id == u64::from(SEQUENCE) && packet.clock_id != 0
}

impl Snapshots {
    pub fn of(source: impl BufRead) -> Result<Self> {
        let mut all = Self::default();
        packet::each(source, |packet| match packet.snapshot {
            Some(snapshot) if !begins_copy(packet) => {
                all.learn(packet.sequence_id, &Snapshot::parse(snapshot)?)
            }
            _ => Ok(()),
        })?;
        Ok(all)
    }

    #[inline]
    pub fn custom(&self, sequence_id: u64, clock_id: u64) -> Option<&CustomClock> {
        self.custom.get(&key(sequence_id, clock_id))
    }

    fn learn(&mut self, sequence_id: u64, snapshot: &Snapshot) -> Result<()> {
        self.primary = self.primary.or(snapshot.primary.and_then(Builtin::of));
        if let Some(pair) = wall_pair(snapshot) {
            self.wall_pairs = Some([self.wall_pairs.map_or(pair, |[first, _]| first), pair]);
        }
        for value in snapshot.custom_clocks() {
            for (count, limit, things) in [
                (self.ties, MAX_TIES, "readings of custom clocks"),
                (self.custom.len(), MAX_CLOCKS, "custom clocks"),
            ] {
                if count >= limit {
                    return Err(FormatError::TooMany { limit, things }.into());
                }
            }
            self.ties += 1;
            let same_as = snapshot.same_as(value);
            let clock = self.custom.entry(key(sequence_id, value.id));
            let clock = clock.or_insert(CustomClock {
                first: value,
                same_as,
                ties: None,
            });
            clock.same_as = clock.same_as.filter(|&own| Some(own) == same_as);
            let own_ns = value.ns();
            if let Some(ties) = &mut clock.ties {
                if let Some(base_ns) = snapshot.time_of(ties.base) {
                    ties.push(Tie { own_ns, base_ns }, value.unit_ns);
                }
            } else if let Some((base, base_ns)) = snapshot.base_for(value) {
                clock.ties = Some(Ties::new(base, Tie { own_ns, base_ns }));
            }
        }
        Ok(())
    }
}

fn wall_pair(snapshot: &Snapshot) -> Option<WallPair> {
    let time_of = |clock| Some(Nanos(saturate(snapshot.time_of(clock)?)));
    let wall_ns = time_of(Clock::Realtime)?;
    let clocks = [Clock::Boottime, Clock::Monotonic, Clock::MonotonicRaw];
    clocks.into_iter().find_map(|clock| {
        Some(WallPair {
            clock,
            clock_ns: time_of(clock)?,
            wall_ns,
        })
    })
}
