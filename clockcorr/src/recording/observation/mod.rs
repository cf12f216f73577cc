//! Observations: all that a recording holds, and all that analysis is given.
//!
//! MONOTONIC, `MONOTONIC_RAW` and BOOTTIME are always those of the initial time namespace; a
//! recorder inside another one subtracts [`Host::time_namespace`]. Every `at` is a MONOTONIC time.

mod call;
mod exchange;
mod host;
mod poll;
mod published;
mod sample;
mod start;

use serde::{Deserialize, Serialize};

pub use self::{
    call::{Action, Author, ClockCall, Hooks, NUMBERED, Role},
    exchange::{Answer, Exchange, Reply, Server, ServerState, Stamper},
    host::{Cpuid, Declared, Host, Socket, TimeNamespace, TscAdjust},
    poll::{BpfClock, Losses, Offsets, Poll, Timex},
    published::{Pvclock, Vdso, VdsoClock},
    sample::{Batch, Sample, SampleSource, Thinning},
    start::{Backend, CounterReader, Device, HostClock, Start},
};
use super::damage::Damage;
use crate::base::{
    Clock, Interval, Nanos, Span, TickSpan, Ticks,
    cpus::CpuList,
    userpage::{EventTimes, Userpage},
};

/// One observation, or a batch of them.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case", tag = "type")]
pub enum Observation {
    /// Comes first.
    Start(Box<Start>),
    /// Has a binary encoding of its own.
    #[serde(skip)]
    Samples(Batch),
    /// The kernel's timekeeping state.
    Poll(Box<Poll>),
    /// A fresh perf userpage.
    Userpage(PageReading),
    /// Counter against counter.
    CpuSync(CpuSync),
    /// A tight loop of counter reads.
    GlitchScan(GlitchScan),
    /// What the kernel has logged about its clocks.
    KernelLog(LogLine),
    /// A clock could not be read.
    ClockError(ClockError),
    /// An NTP server was asked for its time.
    Exchange(Box<Exchange>),
    /// A program stepped or steered a clock.
    ClockCall(Box<ClockCall>),
    /// The time by a reference clock, read once.
    TimeReading(TimeReading),
    /// The RTC is no longer read. That is no fault, since nobody asked for it.
    RtcGivenUp {
        /// What it did, as a phrase.
        reason: String,
    },
    /// Nothing was recorded for a time, between two recordings that were joined.
    Pause {
        /// From the end of the one to the start of the other.
        during: Interval<Nanos>,
    },
    /// Most samples of a stretch were removed to save room. Comes before those that are left.
    Thinned(Thinning),
    /// This recording was copied from damaged ones. A reader reports it as the file's own damage.
    Damage(Damage),
    /// Comes last, unless the recorder was killed.
    End {
        /// When sampling stopped.
        at: Nanos,
    },
    /// Written by a later version.
    #[serde(other)]
    Unknown,
}

/// At some moment of `during`, the clock showed a time within `time`.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct TimeReading {
    /// The RTC, or a hypervisor's PTP clock.
    pub clock: Clock,
    /// When it was read.
    pub during: Interval<Nanos>,
    /// What it showed. An RTC's is a second wide.
    pub time: Interval<Nanos>,
}

/// A userpage, refreshed on `cpu`.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct PageReading {
    /// The page holds for this CPU's samples from here on.
    pub at: Nanos,
    /// The CPU that refreshed it.
    pub cpu: u16,
    /// Its contents.
    pub page: Userpage,
    /// An event's times by both routes, if the page allows extrapolation.
    pub self_check: Option<SelfCheck>,
}

/// An event's times from `read()`, between two extrapolations from its page.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct SelfCheck {
    /// Extrapolated before the system call.
    pub before: EventTimes,
    /// What the system call returned.
    pub read: EventTimes,
    /// Extrapolated after it.
    pub after: EventTimes,
}

impl SelfCheck {
    /// How far the extrapolated `time_enabled` is from the kernel's own, beyond all doubt.
    pub(crate) fn miss(&self, page: &Userpage) -> Span {
        let tick = page.hz().map_or(Span::ZERO, |hz| Span::rounded(1e9 / hz));
        -self
            .enabled_error()
            .widen(Userpage::ROUNDING + tick)
            .miss(Span::ZERO)
    }

    /// The interval that contains the extrapolated `time_enabled` minus the kernel's own.
    pub(crate) fn enabled_error(&self) -> Interval<Span> {
        let minus_read = |times: EventTimes| {
            Span(
                times
                    .enabled_ns
                    .wrapping_sub(self.read.enabled_ns)
                    .cast_signed(),
            )
        };
        Interval {
            min: minus_read(self.before),
            max: minus_read(self.after),
        }
    }
}

/// Each CPU's counter against that of one CPU.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct CpuSync {
    /// When the exchanges began.
    pub at: Nanos,
    /// The CPU that the others are compared with.
    pub reference: u16,
    /// A CPU, and its counter minus the reference's. The ends cross if the offset moved meanwhile.
    pub offsets: Vec<(u16, Interval<TickSpan>)>,
    /// CPUs on which a thread did not get to run in time.
    pub unreachable: CpuList,
}

/// What a tight loop of counter reads saw.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct GlitchScan {
    /// Where it ran.
    pub cpu: u16,
    /// How often it read the counter.
    pub reads: u64,
    /// How often a read was lower than the one before.
    pub backward_steps: u64,
    /// Consecutive raw readings around the first few of those.
    pub examples: Vec<Vec<Ticks>>,
}

/// A line of the kernel log.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[cfg_attr(feature = "internals", derive(schemars::JsonSchema))]
pub struct LogLine {
    /// The log's own timestamp, which is on the perf clock.
    pub logged: Nanos,
    /// The message.
    pub text: String,
}

impl LogLine {
    pub(crate) const SUSPEND_ENTRY: &str = "PM: suspend entry";
    pub(crate) const SUSPEND_EXIT: &str = "PM: suspend exit";
    /// The kernel logs this when the hypervisor changes the guest's generation id.
    pub(crate) const RESTORED: &str = "crng reseeded due to virtual machine fork";
    /// The kernel logs this, with the time, when it sets the wall clock from the RTC at boot.
    pub(crate) const SET_FROM_RTC: &str = "setting system clock to";
    /// How many of the kernel's messages and the clocks' errors each file of a watch repeats.
    pub(crate) const MOST_REPEATED: usize = 64;

    /// Whether a kernel may log such a line again and again. These must not push out the rest.
    pub(crate) fn is_routine(&self) -> bool {
        let routine = [
            "PM: ",
            Self::RESTORED,
            "Long readout interval",
            "read-back delay",
            "read timed out",
        ];
        routine.iter().any(|phrase| self.text.contains(phrase))
    }
}

/// A clock that stopped answering, or never did.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct ClockError {
    /// When.
    pub at: Nanos,
    /// Which clock.
    pub clock: Clock,
    /// What was tried, and the system's answer.
    pub error: String,
}
