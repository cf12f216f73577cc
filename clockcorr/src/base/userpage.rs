//! The time fields of perf's userpage (`struct perf_event_mmap_page`), and their arithmetic. The kernel
//! shares this page with a program, so that the program can turn counter values into perf timestamps
//! without a system call.

use serde::{Deserialize, Serialize};

use super::{
    Nanos, Ticks,
    arithmetic::{implied_hz, nearest_congruent},
};
use crate::base::Span;

/// One consistent copy of the time fields of a perf userpage.
///
/// The kernel leaves old numbers in place when it clears a capability bit, so go through the
/// methods, which return `None` where the bits do not vouch for an answer.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[non_exhaustive]
#[expect(clippy::struct_excessive_bools, reason = "they are the kernel's bits")]
pub struct Userpage {
    /// `time_mult`, `time_shift` and `time_offset` are valid.
    pub cap_user_time: bool,
    /// `time_zero` is valid.
    pub cap_user_time_zero: bool,
    /// The counter is narrower than 64 bits; `time_cycles` and `time_mask` are valid.
    pub cap_user_time_short: bool,
    /// The event's hardware counter may be read from userspace.
    pub cap_user_rdpmc: bool,
    /// The multiplier from ticks to nanoseconds.
    pub time_mult: u32,
    /// The shift in `ns = (ticks * time_mult) >> time_shift`.
    pub time_shift: u16,
    /// The perf clock at counter zero.
    pub time_zero: Nanos,
    /// `time_zero` minus the perf clock when the page was refreshed.
    pub time_offset: Nanos,
    /// A recent value of a short counter.
    pub time_cycles: Ticks,
    /// The valid bits of a short counter.
    pub time_mask: Ticks,
    /// Non-zero while the event occupies a hardware counter.
    pub index: u32,
    /// How long the event had been enabled when the page was refreshed, in nanoseconds.
    pub time_enabled: u64,
    /// How long the event had been counting when the page was refreshed, in nanoseconds.
    pub time_running: u64,
}

/// How long a perf event has been enabled and counting. They differ under multiplexing.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct EventTimes {
    /// How long the event has been enabled, which perf calls `time_enabled`.
    pub enabled_ns: u64,
    /// How long the event has been counting, which perf calls `time_running`.
    pub running_ns: u64,
}

impl Userpage {
    /// The most by which a time from the page and one from the kernel differ through rounding. On arm64
    /// that is a little over a nanosecond.
    pub(crate) const ROUNDING: Span = Span(2);

    /// The perf timestamp of a counter value, by the kernel's own arithmetic.
    ///
    /// A short counter's value is taken to be the one nearest `time_cycles`, so it may be older
    /// than the page. (The formula in `perf_event.h` puts such a value decades ahead.)
    #[must_use]
    pub fn perf_time(&self, counter: Ticks) -> Option<Nanos> {
        self.cap_user_time_zero
            .then(|| Nanos(self.time_zero.0.wrapping_add_unsigned(self.scale(counter))))
    }

    /// The event's times at a counter value read along with the page, with no system call.
    /// `running_ns` advances only while the event is on a hardware counter.
    #[must_use]
    pub fn event_times(&self, counter: Ticks) -> Option<EventTimes> {
        let elapsed = self.scale(counter).wrapping_add_signed(self.time_offset.0);
        self.cap_user_time.then_some(EventTimes {
            enabled_ns: self.time_enabled.wrapping_add(elapsed),
            running_ns: self
                .time_running
                .wrapping_add(if self.index == 0 { 0 } else { elapsed }),
        })
    }

    /// The counter frequency that the page implies.
    #[must_use]
    pub fn hz(&self) -> Option<f64> {
        let stated = (self.cap_user_time || self.cap_user_time_zero) && self.time_mult != 0;
        stated.then(|| implied_hz(self.time_mult, self.time_shift.into()))
    }

    /// Whether two pages turn every counter value into the same perf time.
    pub(crate) fn converts_like(&self, other: &Self) -> bool {
        let conversion = |p: &Self| {
            (
                p.cap_user_time,
                p.cap_user_time_zero,
                p.time_mult,
                p.time_shift,
                p.time_zero,
                p.time_cycles,
            )
        };
        conversion(self) == conversion(other)
    }

    #[expect(
        clippy::cast_possible_truncation,
        clippy::cast_sign_loss,
        reason = "the kernel wraps at 64 bits"
    )]
    fn scale(&self, counter: Ticks) -> u64 {
        let ticks = if self.cap_user_time_short {
            nearest_congruent(counter, self.time_cycles, self.time_mask.0)
        } else {
            counter.0.into()
        };
        ((ticks * i128::from(self.time_mult)) >> self.time_shift.min(127)) as u64
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn page(time_mult: u32, time_shift: u16, time_zero: i64) -> Userpage {
        let time_zero = Nanos(time_zero);
        Userpage {
            cap_user_time: true,
            cap_user_time_zero: true,
            time_mult,
            time_shift,
            time_zero,
            ..Userpage::default()
        }
    }

    /// 62.5 MHz, 57 bits, with the perf clock at 1000 s when the counter was at `epoch`.
    fn short_page(epoch: u64) -> Userpage {
        let zero = 1_000_000_000_000 - (epoch * 16).cast_signed();
        let (time_cycles, time_mask) = (Ticks(epoch), Ticks((1 << 57) - 1));
        Userpage {
            cap_user_time_short: true,
            time_cycles,
            time_mask,
            ..page(16 << 21, 21, zero)
        }
    }

    #[test]
    fn cleared_bits_withhold_the_stale_numbers() {
        let withdrawn = Userpage {
            cap_user_time: false,
            cap_user_time_zero: false,
            ..page(1 << 30, 31, 5)
        };
        assert_eq!(
            (
                withdrawn.perf_time(Ticks(8)),
                withdrawn.event_times(Ticks(8)),
                withdrawn.hz()
            ),
            (None, None, None)
        );
        let with_clockid = Userpage {
            cap_user_time: true,
            ..withdrawn
        };
        assert_eq!(with_clockid.perf_time(Ticks(8)), None);
        assert_eq!(with_clockid.hz(), Some(2e9));
    }

    #[test]
    fn running_time_advances_only_on_a_hardware_counter() {
        let multiplexed_out = Userpage {
            time_offset: Nanos(-400),
            time_enabled: 900,
            time_running: 300,
            ..page(1 << 30, 31, 0)
        };
        let times = |page: Userpage| {
            page.event_times(Ticks(1000))
                .map(|t| (t.enabled_ns, t.running_ns))
        };
        assert_eq!(times(multiplexed_out), Some((1000, 300)));
        assert_eq!(
            times(Userpage {
                index: 2,
                ..multiplexed_out
            }),
            Some((1000, 400))
        );
    }

    proptest! {
        #[test]
        fn agrees_with_the_formula_in_the_kernel_header(
            counter: u64,
            mult: u32,
            shift in 0..=32u16,
            zero: i64,
        ) {
            let (quotient, remainder) = (counter >> shift, counter & ((1 << shift) - 1));
            let scaled = quotient
                .wrapping_mul(mult.into())
                .wrapping_add((remainder * u64::from(mult)) >> shift);
            prop_assert_eq!(
                page(mult, shift, zero).perf_time(Ticks(counter)),
                Some(Nanos(zero.wrapping_add_unsigned(scaled)))
            );
        }

        #[test]
        fn a_short_counter_converts_on_both_sides_of_the_epoch_and_across_the_wrap(
            epoch in prop_oneof![0..2000u64, (1u64 << 57) - 2000..1 << 57, 0..1u64 << 57],
            ticks in -4000..4000i64,
        ) {
            let counter = Ticks(epoch.wrapping_add_signed(ticks) & ((1 << 57) - 1));
            prop_assert_eq!(
                short_page(epoch).perf_time(counter),
                Some(Nanos(1_000_000_000_000 + 16 * ticks))
            );
        }
    }
}
