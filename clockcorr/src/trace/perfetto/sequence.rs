//! The incremental state of one writer in a Perfetto trace: what its packets have set for its later
//! packets. It follows the rules of Perfetto's `proto_trace_reader.cc`.
//!
//! The state is not valid until the writer first clears it, since a ring buffer may have lost the
//! start. Nor is it valid from a loss of packets until it is cleared again.

use std::collections::BTreeMap;

use super::{
    clocks::{Builtin, Snapshot, stamp_on},
    fields,
    packet::{CLOCK_ID, Packet, TRACK_DESCRIPTOR},
    snapshots::{CustomClock, Snapshots},
    ties::{Tie, Ties},
};
use crate::{
    base::{Result, error::FormatError},
    conversion::{Accuracy, Claim},
    trace::stamp::Stamp,
};

/// The most memory for the interned event names of all writers. Once it is used up, events are
/// listed by the ids of their names.
const MAX_NAME_BYTES: usize = 16 << 20;
/// What a name takes besides its text.
const NAME_OVERHEAD_BYTES: usize = 64;

/// What a writer's latest snapshot said of a custom clock, and what its packets have added.
struct Latest {
    tie: Option<Tie>,
    /// The value of an incremental clock.
    value: u64,
    /// [`Sequence::losses`] at the snapshot. After a further loss, `value` is no longer known.
    losses: u64,
}

#[derive(Default)]
pub struct Sequence {
    pub is_valid: bool,
    /// The clock of the packets that name none, or 0 for the trace's default.
    pub default_clock: u64,
    pub pid: u64,
    /// How often packets were lost or left out, which may have added to an incremental clock.
    pub losses: u64,
    clocks: BTreeMap<u64, Latest>,
    /// The interned event names, by id.
    pub names: BTreeMap<u64, Vec<u8>>,
}

impl Sequence {
    /// Takes in one of the writer's packets. `name_bytes` is the memory that all names take.
    #[inline]
    pub fn learn(
        &mut self,
        packet: &Packet,
        all: &Snapshots,
        name_bytes: &mut usize,
    ) -> Result<()> {
        const THREAD: u32 = 4;
        const PID: u32 = 1;
        if packet.follows_loss {
            self.is_valid = false;
            self.losses += 1;
        }
        if packet.clears_state {
            (self.is_valid, self.default_clock) = (true, 0);
            for name in std::mem::take(&mut self.names).into_values() {
                *name_bytes -= name.len() + NAME_OVERHEAD_BYTES;
            }
        }
        if let Some(defaults) = packet.defaults {
            self.default_clock = fields::number(defaults, CLOCK_ID)?.unwrap_or(0);
        }
        let thread = fields::contents(packet.payload_of(TRACK_DESCRIPTOR), THREAD)?;
        self.pid = fields::number(thread, PID)?.unwrap_or(self.pid);
        if let Some(snapshot) = packet.snapshot {
            self.learn_clocks(packet.sequence_id, &Snapshot::parse(snapshot)?, all);
        }
        if self.is_valid {
            self.learn_names(packet.interned, name_bytes)?;
        }
        Ok(())
    }

    fn learn_clocks(&mut self, sequence_id: u64, snapshot: &Snapshot, all: &Snapshots) {
        for own in snapshot.custom_clocks() {
            let ties = all
                .custom(sequence_id, own.id)
                .and_then(|own| own.ties.as_ref());
            let base_ns = ties.and_then(|ties| snapshot.time_of(ties.base));
            let tie = base_ns.map(|base_ns| Tie {
                own_ns: own.ns(),
                base_ns,
            });
            let (value, losses) = (own.value, self.losses);
            self.clocks.insert(own.id, Latest { tie, value, losses });
        }
    }

    #[inline]
    fn learn_names(&mut self, interned: &[u8], name_bytes: &mut usize) -> Result<()> {
        const EVENT_NAMES: u32 = 2;
        fields::each_of(interned, EVENT_NAMES, |entry| {
            let name = fields::contents(entry, 2)?;
            if let Some(id) = fields::number(entry, 1)?.filter(|_| *name_bytes < MAX_NAME_BYTES) {
                *name_bytes += name.len() + NAME_OVERHEAD_BYTES;
                let old = self.names.insert(id, name.to_vec());
                *name_bytes -= old.map_or(0, |old| old.len() + NAME_OVERHEAD_BYTES);
            }
            Ok(())
        })
    }

    /// Decodes a `timestamp` on the custom clock `id`. Returns `None` if the packets that it builds
    /// on are lost.
    #[inline]
    pub fn stamp(&mut self, id: u64, clock: &CustomClock, timestamp: u64) -> Result<Option<Stamp>> {
        let mut latest = self.clocks.get_mut(&id);
        let mut value = timestamp;
        if clock.first.is_incremental {
            let Some(latest) = latest.as_mut().filter(|own| own.losses == self.losses) else {
                return Ok(None);
            };
            latest.value = latest.value.wrapping_add(timestamp);
            value = latest.value;
        }
        let unit_ns = clock.first.unit_ns;
        let own_ns = i128::from(value) * i128::from(unit_ns);
        let (base, (ns, error)) = match (clock.same_as, &clock.ties) {
            (Some(base), _) => (base, (own_ns, Accuracy::EXACT)),
            (None, Some(ties)) => {
                let tie = latest.and_then(|latest| latest.tie);
                let Some(converted) = by_ties(clock, ties, tie, own_ns) else {
                    return Ok(None);
                };
                let (clock, coarseness) = (ties.base, 0);
                (Builtin { clock, coarseness }, converted)
            }
            (None, None) => return Err(FormatError::UnknownClockId(id).into()),
        };
        let ns = u64::try_from(ns).map_err(|cause| FormatError::TimeOutOfRange { cause })?;
        // Both this value and the snapshot's were truncated, each by up to `unit_ns - 1`.
        let error = error.widened(base.coarseness + 2 * u64::from(unit_ns - 1));
        Ok(Some(Stamp {
            coarseness: error.ns().unwrap_or(0),
            is_estimate: error.claim != Claim::Bound,
            ..stamp_on(Some(base.clock), ns)
        }))
    }
}

/// Converts a time on a custom clock to its base. `latest` is the writer's own latest tie. Returns
/// `None` if that is needed and there is none.
fn by_ties(
    clock: &CustomClock,
    ties: &Ties,
    latest: Option<Tie>,
    own_ns: i128,
) -> Option<(i128, Accuracy)> {
    let is_incremental = clock.first.is_incremental;
    let shifted = |tie: Tie| (own_ns + tie.offset_ns(), Accuracy::EXACT);
    // No second oscillator keeps one offset to the last digit, so this is the base from another zero.
    if !ties.drifts && (ties.are_several() || is_incremental) {
        return Some(shifted(ties.first()));
    }
    if ties.is_in_order {
        return Some(ties.convert(own_ns));
    }
    // The clock was begun again, so only the order of the file tells which tie holds.
    latest.map(|tie| {
        if is_incremental {
            shifted(tie)
        } else {
            tie.extrapolate(own_ns, 0.0)
        }
    })
}
