//! The clocks that a Perfetto trace names (`protos/perfetto/trace/clock_snapshot.proto`).

use std::{collections::BTreeMap, ops::Range};

use super::{
    fields::{self, Fields},
    messages::clock_id,
};
use crate::{
    base::{Clock, Result, TimeScale, error::FormatError},
    trace::stamp::{Number, Stamp},
};

/// A writer may give these ids a meaning for its own packets.
const OWN_IDS: Range<u64> = 64..128;
/// A coarse clock moves once in a tick of the kernel's.
const TICK_NS: u32 = 10_000_000;

/// A clock that Perfetto defines, and how coarse it is.
fn builtin(id: u64) -> Option<(Clock, u32)> {
    Some(match id {
        1 => (Clock::Realtime, 0),
        2 => (Clock::Realtime, TICK_NS),
        3 => (Clock::Monotonic, 0),
        4 => (Clock::Monotonic, TICK_NS),
        5 => (Clock::MonotonicRaw, 0),
        6 => (Clock::Boottime, 0),
        9 => (Clock::Counter, 0),
        10 => (Clock::Perf, 0),
        _ => return None,
    })
}

/// The clock that clockcorr writes with this id.
pub fn written_as(id: u64) -> Option<Clock> {
    let device = id
        .checked_sub(clock_id(Clock::Ptp(0)).into())
        .and_then(|index| index.try_into().ok());
    let others = [Clock::Tai, Clock::TraceLocal, Clock::Rtc]
        .into_iter()
        .chain(device.map(Clock::Ptp));
    let mut all = builtin(id)
        .map(|(clock, _)| clock)
        .into_iter()
        .chain(others);
    all.find(|&clock| u64::from(clock_id(clock)) == id)
}

pub fn stamp_on(clock: Option<Clock>, value: impl Into<i128>) -> Stamp {
    Stamp {
        reading: clock.map(TimeScale::nanoseconds),
        ..Stamp::bare(Number::whole(value))
    }
}

/// A shorter way to write the times of a built-in clock: in a larger unit, or each as the step from
/// the one before.
struct Encoding {
    base: (Clock, u32),
    /// The base's time when this clock showed zero.
    zero: i128,
    unit: u32,
    /// The latest value, if times are steps.
    latest: Option<u64>,
}

/// The clocks of one writer.
#[derive(Default)]
pub struct Clocks(BTreeMap<u64, Encoding>);

impl Clocks {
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
            .filter(|reading| OWN_IDS.contains(&id(reading)))
        {
            let ns = own.number(UNIT).unwrap_or(1).max(1);
            let unit =
                u32::try_from(ns).map_err(|cause| FormatError::UnitTooLarge { ns, cause })?;
            let zero =
                |base: &Fields| i128::from(time(base)) - i128::from(time(own)) * i128::from(unit);
            // Of several built-in clocks, it encodes the one whose time it shows.
            let bases = readings
                .iter()
                .filter_map(|base| Some((builtin(id(base))?, zero(base))));
            if let Some((base, zero)) = bases.min_by_key(|(_, zero)| zero.abs()) {
                let latest = (own.number(IS_INCREMENTAL) == Some(1)).then(|| time(own));
                self.0.insert(
                    id(own),
                    Encoding {
                        base,
                        zero,
                        unit,
                        latest,
                    },
                );
            }
        }
        Ok(())
    }

    /// An id of zero names no clock.
    pub fn stamp(&mut self, id: u64, timestamp: u64) -> Result<Stamp> {
        if id == 0 {
            return Ok(stamp_on(None, timestamp));
        }
        if let Some((clock, coarseness)) = builtin(id) {
            return Ok(Stamp {
                coarseness,
                ..stamp_on(Some(clock), timestamp)
            });
        }
        let Some(encoding) = self.0.get_mut(&id) else {
            return Err(FormatError::UnknownClockId(id).into());
        };
        let value = match &mut encoding.latest {
            Some(latest) => {
                *latest = latest.wrapping_add(timestamp);
                *latest
            }
            None => timestamp,
        };
        let (clock, coarseness) = encoding.base;
        let time = encoding.zero + i128::from(value) * i128::from(encoding.unit);
        let time = u64::try_from(time).map_err(|cause| FormatError::TimeOutOfRange { cause })?;
        // The snapshot's own reading was cut to the unit too.
        let coarseness = coarseness.saturating_add((encoding.unit - 1).saturating_mul(2));
        Ok(Stamp {
            coarseness,
            ..stamp_on(Some(clock), time)
        })
    }
}
