//! Maps the clock ids of a Perfetto trace to the machine's clocks, and parses its clock snapshots
//! (Perfetto's `protos/perfetto/trace/clock_snapshot.proto`).
//!
//! A snapshot is a reading of several clocks at one moment. Any clock that is not built in is a
//! *custom* clock, and is known only by the snapshots that have it beside a built-in one, its *base*.

use std::ops::Range;

use super::fields;
use crate::{
    base::{Clock, Result, TimeScale, error::FormatError},
    trace::stamp::{Number, Stamp},
};

/// The ids of the custom clocks that belong to one writer. Higher ids hold for the whole trace.
pub const SEQUENCE_CLOCK_IDS: Range<u64> = 64..128;
/// How far the `_COARSE` clocks lag: two ticks of the kernel, at the slowest `HZ`, 100.
const COARSE_LAG_NS: u64 = 20_000_000;

/// One of the machine's clocks, as Perfetto reads it.
#[derive(Clone, Copy, Eq, PartialEq)]
pub struct Builtin {
    pub clock: Clock,
    /// Its resolution in ns if it is coarse, or else 0.
    pub coarseness: u64,
}

impl Builtin {
    #[inline]
    pub fn of(id: u64) -> Option<Self> {
        const REALTIME_COARSE: u64 = 2;
        const MONOTONIC_COARSE: u64 = 4;
        let (clock, coarseness) = match id {
            REALTIME_COARSE => (Clock::Realtime, COARSE_LAG_NS),
            MONOTONIC_COARSE => (Clock::Monotonic, COARSE_LAG_NS),
            _ if id < SEQUENCE_CLOCK_IDS.start => (Clock::from_perfetto_id(id)?, 0),
            _ => return None,
        };
        Some(Self { clock, coarseness })
    }

    #[inline]
    pub fn stamp(self, ns: u64) -> Stamp {
        Stamp {
            coarseness: self.coarseness,
            ..stamp_on(Some(self.clock), ns)
        }
    }
}

/// Makes a stamp of `value` nanoseconds on `clock`, or on an unknown clock.
#[inline]
pub fn stamp_on(clock: Option<Clock>, value: impl Into<i128>) -> Stamp {
    Stamp {
        reading: clock.map(TimeScale::nanoseconds),
        ..Stamp::bare(Number::whole(value))
    }
}

/// What one clock showed in a snapshot.
#[derive(Clone, Copy)]
pub struct ClockValue {
    pub id: u64,
    pub value: u64,
    pub unit_ns: u32,
    /// Each timestamp on this clock is the difference from the one before, or from `value`.
    pub is_incremental: bool,
}

impl ClockValue {
    pub fn ns(self) -> i128 {
        i128::from(self.value) * i128::from(self.unit_ns)
    }
}

pub struct Snapshot {
    values: Vec<ClockValue>,
    /// The built-in clocks among them, each with its time in ns.
    builtins: Vec<(Builtin, i128)>,
    /// The id of the clock of the packets that name none.
    pub primary: Option<u64>,
}

impl Snapshot {
    pub fn parse(message: &[u8]) -> Result<Self> {
        const CLOCKS: u32 = 1;
        const PRIMARY: u32 = 2;
        const MAX_CLOCKS: usize = 1 << 10;
        let mut values = Vec::new();
        fields::each_of(message, CLOCKS, |clock| {
            if values.len() >= MAX_CLOCKS {
                let (limit, things) = (MAX_CLOCKS, "clocks in a snapshot");
                return Err(FormatError::TooMany { limit, things }.into());
            }
            let [id, value, incremental, unit] =
                fields::numbers(clock, [1, 2, 3, 4])?.map(Option::unwrap_or_default);
            let unit_ns = u32::try_from(unit.max(1));
            values.push(ClockValue {
                id,
                value,
                unit_ns: unit_ns.map_err(|cause| FormatError::UnitTooLarge { ns: unit, cause })?,
                is_incremental: incremental != 0,
            });
            Ok(())
        })?;
        let builtin = |own: &ClockValue| Some((Builtin::of(own.id)?, own.ns()));
        Ok(Self {
            builtins: values.iter().filter_map(builtin).collect(),
            values,
            primary: fields::number(message, PRIMARY)?.filter(|&id| id != 0),
        })
    }

    pub fn custom_clocks(&self) -> impl Iterator<Item = ClockValue> {
        let values = self.values.iter().copied();
        values.filter(|own| Builtin::of(own.id).is_none())
    }

    /// Returns the time of `clock` in ns, from a reading that is not coarse.
    pub fn time_of(&self, clock: Clock) -> Option<i128> {
        let is_wanted = |(own, _): &&(Builtin, i128)| own.clock == clock && own.coarseness == 0;
        Some(self.builtins.iter().find(is_wanted)?.1)
    }

    /// Returns the built-in clock that shows the same time as `custom`, to within its unit. Writers
    /// define such a clock to make their timestamps shorter.
    pub fn same_as(&self, custom: ClockValue) -> Option<Builtin> {
        let apart_ns = |(_, ns): &&(Builtin, i128)| (ns - custom.ns()).abs();
        let nearest = (self.builtins.iter()).min_by_key(|own| (apart_ns(own), own.0.coarseness))?;
        (apart_ns(&nearest) < custom.unit_ns.into()).then_some(nearest.0)
    }

    /// Returns the clock that best serves as the base of `custom`, with its time in ns.
    pub fn base_for(&self, custom: ClockValue) -> Option<(Clock, i128)> {
        let is_fit =
            |(own, _): &&(Builtin, i128)| own.coarseness == 0 && own.clock != Clock::Counter;
        let bases = self.builtins.iter().filter(is_fit);
        let (base, ns) = bases.min_by_key(|(_, ns)| (ns - custom.ns()).abs())?;
        Some((base.clock, *ns))
    }
}
