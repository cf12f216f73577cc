//! Observations: all that a recording holds, and all that analysis is given. "The counter" is the CPU's
//! raw cycle counter, and a userpage is the page in which perf publishes its conversion from the
//! counter to its own clock.
//!
//! MONOTONIC, `MONOTONIC_RAW` and BOOTTIME are always those of the initial time namespace; a recorder
//! inside another one subtracts [`Host::time_namespace`]. Every `at` is a MONOTONIC time.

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
    host::{Declared, Host, TimeNamespace},
    poll::{BpfClock, Losses, Poll, Timex},
    published::{Pvclock, Vdso, VdsoClock},
    sample::{Batch, Sample, SampleSource, Thinning},
    start::{Backend, CounterReader, Start},
};
#[cfg(feature = "capture")]
pub use self::{
    host::{Cpuid, Socket, TscAdjust},
    poll::Offsets,
    start::{Device, HostClock},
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
    /// The machine, and how it was sampled. This is the first observation.
    Start(Box<Start>),
    /// Counter values paired with a clock's times. They are stored in a binary encoding, not as JSON.
    #[serde(skip)]
    Samples(Batch),
    /// The kernel's timekeeping state.
    Poll(Box<Poll>),
    /// A fresh perf userpage.
    Userpage(PageReading),
    /// The offsets between the counters of different CPUs.
    CpuSync(CpuSync),
    /// The result of reading the counter in a tight loop, to catch backward steps.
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
    /// The recorder stopped reading the RTC. That is not reported as a fault, since the user did not
    /// ask for the RTC.
    RtcGivenUp {
        /// What went wrong with the RTC, as a phrase.
        reason: String,
    },
    /// Nothing was recorded for a time, between two recordings that were joined.
    Pause {
        /// The time from the end of the earlier recording to the start of the later one.
        during: Interval<Nanos>,
    },
    /// Most samples of a period were removed to save room. This comes before the samples that are left.
    Thinned(Thinning),
    /// This recording was copied from damaged ones. A reader reports it as the file's own damage.
    Damage(Damage),
    /// The end of the recording. It is missing if the recorder was killed.
    End {
        /// When sampling stopped.
        at: Nanos,
    },
    /// An observation of a type that this version does not know.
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
    /// The time that the clock showed. For an RTC, the interval is a second wide.
    pub time: Interval<Nanos>,
}

/// A userpage, refreshed on `cpu`.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct PageReading {
    /// The page holds for this CPU's samples from here on.
    pub at: Nanos,
    /// The CPU that refreshed it.
    pub cpu: u16,
    /// The page's time fields.
    pub page: Userpage,
    /// The page's extrapolation beside the kernel's own answer, if the page allows extrapolation.
    pub self_check: Option<SelfCheck>,
}

/// An event's times from `read()`, between two extrapolations from its page.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct SelfCheck {
    /// The times that the page gave before the system call.
    pub before: EventTimes,
    /// What the system call returned.
    pub read: EventTimes,
    /// The times that the page gave after the system call.
    pub after: EventTimes,
}

impl SelfCheck {
    /// The least error of the extrapolated `time_enabled`, after allowing for rounding and one tick. It
    /// is zero if the page and the kernel may agree.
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
    /// When the comparison began.
    pub at: Nanos,
    /// The CPU that the others are compared with.
    pub reference: u16,
    /// Each CPU, with bounds on its counter minus the reference's. `min` exceeds `max` if the offset
    /// moved during the comparison.
    pub offsets: Vec<(u16, Interval<TickSpan>)>,
    /// CPUs on which a thread did not get to run in time.
    pub unreachable: CpuList,
}

/// What a tight loop of counter reads saw.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct GlitchScan {
    /// The CPU on which the loop ran.
    pub cpu: u16,
    /// How often it read the counter.
    pub reads: u64,
    /// How often a read was lower than the one before.
    pub backward_steps: u64,
    /// Consecutive counter values around each of the first few backward steps.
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

    /// Whether a kernel may log such a line again and again. Routine lines are dropped first when room
    /// runs out.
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
    /// When the read failed.
    pub at: Nanos,
    /// The clock that could not be read.
    pub clock: Clock,
    /// What was tried, and the system's answer.
    pub error: String,
}
