//! Decodes and encodes `PERF_RECORD_TIME_CONV` (Linux's `tools/lib/perf/include/perf/event.h`).
//!
//! The record converts the CPU's counter to nanoseconds:
//! `time = time_zero + ((counter * time_mult) >> time_shift)`.
//! Its short form ends after `time_zero`. Its long form adds two flags, and the fields for a
//! counter of fewer than 64 bits.

use serde::Serialize;

use super::bytes::u64_at;
#[cfg(feature = "cli")]
use crate::conversion::Triple;
use crate::{
    base::{Clock, Nanos, Ticks, arithmetic::implied_hz, units},
    conversion::StatedLine,
};

pub const RECORD_TYPE: u32 = 79;
const LONG_FORM_BYTES: u16 = 56;
/// The record has no field for the clock that it converts to. clockcorr writes this mark and then
/// the clock's id into the padding at [`MARK_AT`], which perf ignores.
const MARK: &[u8; 5] = b"clock";
const MARK_AT: usize = 50;

/// The fields of the record, under perf's names.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
pub struct TimeConv {
    /// The record's size in bytes: 32 for the short form, and 56 for the long.
    pub size: usize,
    /// The clock that it converts the counter to: the perf clock, unless clockcorr wrote another.
    pub clock: Clock,
    pub time_mult: u32,
    pub time_shift: u16,
    pub time_zero: Nanos,
    pub time_cycles: Ticks,
    pub time_mask: Ticks,
    /// Whether the conversion is valid.
    pub cap_user_time_zero: bool,
    /// Whether the counter wraps at `time_mask`, and must be extended from `time_cycles`.
    pub cap_user_time_short: bool,
    /// Whether the user asked for the record to be used even if its values are impossible.
    #[serde(skip)]
    pub is_forced: bool,
}

impl TimeConv {
    /// Decodes `record`, which includes its header. Returns `None` if it is too short, its shift is
    /// 64 or more, or its multiplier does not fit 32 bits.
    pub fn decode(record: &[u8]) -> Option<Self> {
        let long = record.get(..LONG_FORM_BYTES.into());
        let marked = long.and_then(|long| {
            Clock::from_posix_id((*long[MARK_AT..].strip_prefix(MARK)?.first()?).into())
        });
        Some(Self {
            size: record.len(),
            clock: marked.unwrap_or(Clock::Perf),
            time_shift: u64_at(record, 8)?
                .try_into()
                .ok()
                .filter(|&shift| shift < 64)?,
            time_mult: u64_at(record, 16)?.try_into().ok()?,
            time_zero: Nanos(u64_at(record, 24)?.cast_signed()),
            time_cycles: Ticks(u64_at(record, 32).unwrap_or(0)),
            time_mask: Ticks(u64_at(record, 40).unwrap_or(0)),
            // perf wrote the short form only when `cap_user_time_zero` was set.
            cap_user_time_zero: long.is_none_or(|long| long[48] != 0),
            cap_user_time_short: long.is_some_and(|long| long[49] != 0),
            is_forced: false,
        })
    }

    /// Encodes the long form. It never sets `cap_user_time_short`, because perf would then put a
    /// counter value from before `time_cycles` decades ahead.
    #[cfg(feature = "cli")]
    pub fn encode(triple: Triple, clock: Clock) -> Vec<u8> {
        let mut record = [
            RECORD_TYPE.to_le_bytes().as_slice(),
            &[0; 2],
            &LONG_FORM_BYTES.to_le_bytes(),
        ]
        .concat();
        for number in [
            triple.shift.into(),
            triple.mult.into(),
            triple.offset_ns,
            0,
            0,
        ] {
            record.extend(&number.to_le_bytes()[..8]);
        }
        record.extend([1, 0]);
        record.extend(
            clock
                .posix_id()
                .iter()
                .flat_map(|&id| MARK.iter().copied().chain([id])),
        );
        record.resize(LONG_FORM_BYTES.into(), 0);
        record
    }

    pub fn is_usable(&self) -> bool {
        let is_claimed = self.cap_user_time_zero && self.time_mult != 0;
        is_claimed && (self.is_forced || self.impossibility().is_none())
    }

    /// If no kernel can have published these values, says why, in words that follow "the record". A
    /// program that must write the record but knows no conversion leaves such values.
    pub fn impossibility(&self) -> Option<String> {
        const COUNTER_HZ: std::ops::Range<f64> = 0.2..1e11;
        let mask = self.time_mask.0;
        if !self.cap_user_time_zero || self.time_mult == 0 {
            None
        } else if self.cap_user_time_short && (mask == 0 || mask & mask.wrapping_add(1) != 0) {
            Some(format!("is impossible: no counter has the mask {mask:#x}"))
        } else if !COUNTER_HZ.contains(&self.hz()) {
            Some(format!(
                "is impossible: no counter runs at {}",
                units::hertz(self.hz())
            ))
        } else {
            None
        }
    }

    /// Returns the counter's frequency: `1e9 * 2^time_shift / time_mult`.
    pub fn hz(&self) -> f64 {
        implied_hz(self.time_mult, self.time_shift.into())
    }

    pub fn line(&self) -> StatedLine {
        StatedLine {
            clock: self.clock,
            mult: self.time_mult,
            shift: self.time_shift,
            zero: self.time_zero,
            short: self
                .cap_user_time_short
                .then_some((self.time_cycles, self.time_mask.0)),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn conversion(mult: u32, shift: u32, offset_ns: i64) -> TimeConv {
        let triple = Triple {
            mult,
            shift,
            offset_ns: offset_ns.into(),
        };
        TimeConv::decode(&TimeConv::encode(triple, Clock::Tai)).unwrap()
    }

    #[test]
    fn the_clock_travels_in_the_padding_and_the_short_form_is_for_the_perf_clock() {
        let record = TimeConv::encode(
            Triple {
                mult: 5,
                shift: 1,
                offset_ns: -7,
            },
            Clock::Monotonic,
        );
        let [long, short] = [56, 32].map(|size| TimeConv::decode(&record[..size]).unwrap());
        assert_eq!((long.clock, short.clock), (Clock::Monotonic, Clock::Perf));
        assert_eq!((short.time_zero, short.is_usable()), (Nanos(-7), true));
        assert_eq!(TimeConv::decode(&record[..31]), None);
    }

    proptest! {
        #[test]
        fn agrees_with_perf_wherever_perf_does_not_wrap(
            counter in prop_oneof![any::<u64>(), u64::MAX - 9..=u64::MAX, 0..1u64 << 50],
            mult in 1..=u32::MAX,
            shift in prop_oneof![Just(32u32), 0..=32u32],
            zero in -1i64 << 60..1 << 40,
        ) {
            let conversion = conversion(mult, shift, zero).line();
            let exact = i128::from(zero) + ((i128::from(counter) * i128::from(mult)) >> shift);
            let Ok(time) = conversion.time(Ticks(counter)) else {
                prop_assert!(u64::try_from(exact).is_err());
                return Ok(());
            };
            let (quotient, remainder) = (counter >> shift, counter & ((1 << shift) - 1));
            let by_perf = quotient
                .wrapping_mul(mult.into())
                .wrapping_add((remainder * u64::from(mult)) >> shift);
            prop_assert_eq!(time.0, by_perf.wrapping_add_signed(zero).into());
            let lost = counter - conversion.counter(time).unwrap().0;
            prop_assert!(lost <= (1 << shift) / u64::from(mult) + 1);
        }

        #[test]
        fn a_short_counter_may_be_older_than_the_record(
            epoch in (1u64 << 57) - 2000..1 << 57,
            ticks in -4000..4000i64,
        ) {
            let (time_cycles, time_mask) = (Ticks(epoch), Ticks((1 << 57) - 1));
            let long = conversion(16 << 21, 21, 1_000_000 - 16 * epoch.cast_signed());
            let short = TimeConv {
                cap_user_time_short: true,
                time_cycles,
                time_mask,
                ..long
            };
            let counter = Ticks(epoch.wrapping_add_signed(ticks) & time_mask.0);
            prop_assert_eq!(
                short.line().time(counter).unwrap().0,
                (1_000_000 + 16 * ticks).into()
            );
        }

        #[test]
        fn a_time_before_the_counters_zero_is_out_of_range(
            zero in 1..i64::MAX,
            earlier in 1..1000i64,
        ) {
            let line = conversion(1 << 30, 31, zero).line();
            let refusal = line.counter(Nanos(zero - earlier).into()).unwrap_err();
            prop_assert!(refusal.to_string().contains("before the counter's zero"));
        }
    }
}
