//! The kernel's timekeeping state, read several times a second.

use serde::{Deserialize, Serialize};

use super::{Pvclock, Vdso};
use crate::base::{Interval, Nanos, Span, cpus::CpuList, limits::FREQUENCY_STEERING};

/// One reading of everything that is not sampled per CPU.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Poll {
    /// When the reading began.
    pub at: Nanos,
    /// How long it took.
    pub took_ns: Span,
    /// Other clocks minus MONOTONIC.
    pub offsets: Offsets,
    /// Whether the kernel says that the wall clock was set since the last poll, if it could be asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub was_set: Option<bool>,
    /// What `adjtimex` said, if it could be called.
    pub timex: Option<Timex>,
    /// The current clocksource.
    pub clocksource: String,
    /// Whether `clock_gettime` makes a system call, if that could be found out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reads_enter_kernel: Option<bool>,
    /// The online CPUs.
    pub online: CpuList,
    /// The vDSO's data, if it converts the counter and reproduced `clock_gettime`.
    pub vdso: Option<Vdso>,
    /// KVM's conversion, if it is mapped and marked stable.
    pub pvclock: Option<Pvclock>,
    /// The BPF clock between two reads of MONOTONIC.
    pub bpf_clock: Option<BpfClock>,
    /// The samples and calls that have been lost since the recording began.
    pub losses: Losses,
}

impl Poll {
    /// REALTIME when the reading began.
    pub(crate) fn wall_time(&self) -> Nanos {
        self.at.plus(self.offsets.realtime.middle())
    }
}

/// Other clocks minus MONOTONIC.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Offsets {
    /// `CLOCK_MONOTONIC_RAW`
    pub raw: Interval<Span>,
    /// `CLOCK_BOOTTIME`
    pub boottime: Interval<Span>,
    /// `CLOCK_REALTIME`
    pub realtime: Interval<Span>,
    /// `CLOCK_TAI`
    pub tai: Interval<Span>,
}

/// The fields of `struct timex` that set MONOTONIC's rate.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Timex {
    /// Microseconds per tick of `USER_HZ`: 10000 when unadjusted.
    pub tick: i64,
    /// The frequency correction, in units of 2^-16 ppm.
    pub freq: i64,
    /// The phase error that the kernel's PLL has still to remove.
    pub offset_ns: i64,
    /// What is left of an `adjtime` slew.
    pub adjtime_us: i64,
    /// The PLL's time constant.
    pub constant: i64,
    /// The `STA_*` bits.
    pub status: i32,
    /// What a daemon says of the wall clock's error; absent where none does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub estimated_error_us: Option<i64>,
    /// An upper limit on the seconds since a daemon last stated that error: `maxerror / 500 us`,
    /// because the kernel adds 500 us to `maxerror` each second.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub statement_age_s: Option<i64>,
}

impl Timex {
    /// Whether a daemon says that it follows some source. chrony clears `STA_UNSYNC` only if it is
    /// told to keep the RTC set, but it always states its error (`set_sync_status`, `sys_timex.c`).
    pub(crate) fn is_synchronised(&self) -> bool {
        self.keeps_rtc_set() || self.estimated_error_us.is_some()
    }

    /// Whether the kernel copies the wall clock to the RTC every 11 minutes (`sync_hw_clock`).
    pub(crate) fn keeps_rtc_set(&self) -> bool {
        const STA_UNSYNC: i32 = 0x40;
        self.status & STA_UNSYNC == 0
    }

    /// What the kernel has been asked to slew away, and has not yet.
    pub(crate) fn pending_offset(&self) -> Span {
        Span(self.offset_ns) + Span::MICROSECOND * self.adjtime_us
    }

    /// How far off the wall clock is by the daemon's own account.
    pub(crate) fn stated_offset(&self) -> Span {
        let error = Span::MICROSECOND * self.estimated_error_us.unwrap_or(0);
        error.max(self.pending_offset().abs())
    }

    /// Whether a change of MONOTONIC's rate is part of keeping the wall clock on time.
    pub(crate) fn shows_timekeeping(&self) -> bool {
        self.is_synchronised() || self.pending_offset() != Span::ZERO
    }

    /// Returns `2^(2 + constant)`. Each second, the kernel's PLL removes its remaining offset divided
    /// by this.
    pub(crate) fn pll_parts(&self) -> f64 {
        const SHIFT_PLL: f64 = 2.0;
        (SHIFT_PLL + self.constant as f64).exp2()
    }

    /// The rate at which the PLL is slewing.
    pub(crate) fn pll_slew_ppb(&self) -> f64 {
        (self.offset_ns as f64).abs() / self.pll_parts()
    }

    /// The part of the correction that `freq` makes.
    pub(crate) fn freq_ppb(&self) -> f64 {
        self.freq as f64 * 1e3 / 65_536.0
    }

    /// How much faster than RAW these settings make MONOTONIC, leaving out slews in progress
    /// (`ntp_update_frequency`, kernel/time/ntp.c).
    pub(crate) fn steady_ppb(&self) -> f64 {
        (self.tick as f64 - 10_000.0) * 1e5 + self.freq_ppb()
    }

    /// The most that slews in progress can add or take away (`second_overflow`).
    pub(crate) fn slew_limit_ppb(&self) -> f64 {
        let by_adjtime = (self.adjtime_us as f64 / 1e6).abs().min(FREQUENCY_STEERING);
        self.pll_slew_ppb() + by_adjtime * 1e9
    }
}

/// `bpf_ktime_get_ns`, run on demand between two reads of MONOTONIC.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct BpfClock {
    /// MONOTONIC just before the BPF program ran.
    pub before: Nanos,
    /// What `bpf_ktime_get_ns` returned.
    pub bpf: Nanos,
    /// MONOTONIC just after the BPF program ran.
    pub after: Nanos,
}

impl BpfClock {
    /// `ktime_get_mono_fast_ns` may be a few nanoseconds out of order around a timekeeping update.
    pub(crate) const TOLERANCE: Span = Span::MICROSECOND;
}

/// Counts of what the eBPF programs failed to deliver: samples, and calls that moved a clock.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[cfg_attr(feature = "internals", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Losses {
    /// Samples that found the ring buffer full.
    pub ring_full: u64,
    /// Ticks on which the counter could not be read.
    pub read_failed: u64,
    /// Samples that were dropped because the perf `msr` event, through which the counter is read, lost
    /// ticks around them.
    pub base_moved: u64,
    /// Times a silent CPU's events were opened again.
    pub reopened: u64,
    /// Calls that moved a clock, and came too fast for their callers to be recorded.
    pub anonymous_calls: u64,
}

impl Losses {
    pub(crate) fn since(self, earlier: Self) -> Self {
        Self {
            ring_full: self.ring_full.saturating_sub(earlier.ring_full),
            read_failed: self.read_failed.saturating_sub(earlier.read_failed),
            base_moved: self.base_moved.saturating_sub(earlier.base_moved),
            reopened: self.reopened.saturating_sub(earlier.reopened),
            anonymous_calls: self.anonymous_calls.saturating_sub(earlier.anonymous_calls),
        }
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            ring_full: self.ring_full.saturating_add(other.ring_full),
            read_failed: self.read_failed.saturating_add(other.read_failed),
            base_moved: self.base_moved.saturating_add(other.base_moved),
            reopened: self.reopened.saturating_add(other.reopened),
            anonymous_calls: self.anonymous_calls.saturating_add(other.anonymous_calls),
        }
    }

    pub(crate) fn samples(&self) -> u64 {
        self.ring_full
            .saturating_add(self.read_failed)
            .saturating_add(self.base_moved)
    }
}
