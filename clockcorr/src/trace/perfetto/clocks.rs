//! Maps the clock ids of a Perfetto trace to the machine's clocks (Perfetto's
//! `protos/perfetto/trace/clock_snapshot.proto`).
//!
//! Besides the built-in clocks, a sequence (the packets of one writer) can define custom clocks in
//! a clock snapshot, which is a reading of several clocks at one moment.

use std::{collections::BTreeMap, ops::Range};

use super::fields::{self, Fields};
use crate::{
    base::{Clock, Result, TimeScale, error::FormatError},
    trace::stamp::{Number, Stamp},
};

/// The ids that a sequence may use for its custom clocks.
const SEQUENCE_CLOCK_IDS: Range<u64> = 64..128;
/// The resolution of the `_COARSE` clocks: one tick of the kernel, at the slowest `HZ`, 100.
const TICK_NS: u32 = 10_000_000;

/// Returns the clock of a built-in id, and its resolution in ns if it is coarse, or else 0.
fn builtin(id: u64) -> Option<(Clock, u32)> {
    const REALTIME_COARSE: u64 = 2;
    const MONOTONIC_COARSE: u64 = 4;
    match id {
        REALTIME_COARSE => Some((Clock::Realtime, TICK_NS)),
        MONOTONIC_COARSE => Some((Clock::Monotonic, TICK_NS)),
        _ if id < SEQUENCE_CLOCK_IDS.start => Some((Clock::from_perfetto_id(id)?, 0)),
        _ => None,
    }
}

/// Makes a stamp of `value` nanoseconds on `clock`, or on an unknown clock.
pub fn stamp_on(clock: Option<Clock>, value: impl Into<i128>) -> Stamp {
    Stamp {
        reading: clock.map(TimeScale::nanoseconds),
        ..Stamp::bare(Number::whole(value))
    }
}

/// A shorter way to write the times of a built-in clock: `base time = zero + value * unit_ns`.
struct CustomClock {
    /// The built-in clock, as [`builtin`] returns it.
    base: (Clock, u32),
    /// The base's time in ns when this clock showed zero.
    zero: i128,
    unit_ns: u32,
    /// The latest value, if the clock is incremental: each timestamp is then added to this value.
    latest: Option<u64>,
}

/// The custom clocks of one sequence, by id.
#[derive(Default)]
pub struct SequenceClocks(BTreeMap<u64, CustomClock>);

impl SequenceClocks {
    /// Takes in the custom clocks that a clock snapshot defines.
    pub fn learn(&mut self, snapshot: &Fields) -> Result<()> {
        const ID: u32 = 1;
        const TIMESTAMP: u32 = 2;
        const IS_INCREMENTAL: u32 = 3;
        const UNIT: u32 = 4;
        let readings = snapshot.all(1).map(|reading| fields::parse(reading.bytes));
        let readings = readings.collect::<Result<Vec<_>>>()?;
        let id = |reading: &Fields| reading.number(ID).unwrap_or(0);
        let time = |reading: &Fields| reading.number(TIMESTAMP).unwrap_or(0);
        for own in readings
            .iter()
            .filter(|reading| SEQUENCE_CLOCK_IDS.contains(&id(reading)))
        {
            let ns = own.number(UNIT).unwrap_or(1).max(1);
            let unit_ns =
                u32::try_from(ns).map_err(|cause| FormatError::UnitTooLarge { ns, cause })?;
            let zero = |base: &Fields| {
                i128::from(time(base)) - i128::from(time(own)) * i128::from(unit_ns)
            };
            // The base is the built-in clock whose reading is nearest to that of the custom clock.
            let bases = readings
                .iter()
                .filter_map(|base| Some((builtin(id(base))?, zero(base))));
            if let Some((base, zero)) = bases.min_by_key(|(_, zero)| zero.abs()) {
                let latest = (own.number(IS_INCREMENTAL) == Some(1)).then(|| time(own));
                self.0.insert(
                    id(own),
                    CustomClock {
                        base,
                        zero,
                        unit_ns,
                        latest,
                    },
                );
            }
        }
        Ok(())
    }

    /// Decodes a packet's `timestamp` on clock `id`. An id of zero means that the packet names no
    /// clock.
    pub fn stamp(&mut self, id: u64, timestamp: u64) -> Result<Stamp> {
        if id == 0 {
            return Ok(stamp_on(None, timestamp));
        }
        if let Some((clock, coarseness)) = builtin(id) {
            return Ok(Stamp {
                coarseness: coarseness.into(),
                ..stamp_on(Some(clock), timestamp)
            });
        }
        let Some(custom) = self.0.get_mut(&id) else {
            return Err(FormatError::UnknownClockId(id).into());
        };
        let value = match &mut custom.latest {
            Some(latest) => {
                *latest = latest.wrapping_add(timestamp);
                *latest
            }
            None => timestamp,
        };
        let (clock, coarseness) = custom.base;
        let time = custom.zero + i128::from(value) * i128::from(custom.unit_ns);
        let time = u64::try_from(time).map_err(|cause| FormatError::TimeOutOfRange { cause })?;
        // Both this value and the snapshot's were truncated, each by up to `unit_ns - 1`.
        let coarseness = coarseness.saturating_add((custom.unit_ns - 1).saturating_mul(2));
        Ok(Stamp {
            coarseness: coarseness.into(),
            ..stamp_on(Some(clock), time)
        })
    }
}
