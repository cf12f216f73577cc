//! Calls that step or steer a clock, such as `clock_settime` and `adjtimex`. The program that makes
//! such a call is its author.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::base::{Clock, Interval, Nanos, Span};

/// How the recorder watched for calls that step or steer a clock.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[cfg_attr(feature = "internals", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case", tag = "method")]
pub enum Hooks {
    /// Kprobes on the kernel's own functions, which see every caller.
    KernelFunctions,
    /// The system call tracepoints, which miss the kernel's own steps and 32-bit programs.
    SystemCalls,
    /// The recorder did not watch for such calls.
    None {
        /// Why not, as a phrase.
        reason: String,
    },
}

/// A call that succeeded, or several alike that came too fast to be listed one by one.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct ClockCall {
    /// The MONOTONIC times of the call's start and return. Of several calls, these are the latest
    /// one's.
    pub during: Interval<Nanos>,
    /// Who called.
    pub author: Author,
    /// `realtime`, `tai` or a PTP clock. Steering `realtime` steers MONOTONIC too.
    pub clock: Clock,
    /// What was asked for. Of several calls, it is what the latest asked for.
    pub action: Action,
    /// The `tick` that an adjustment set, as in [`Timex`](super::Timex).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tick: Option<i64>,
    /// The `freq` that an adjustment set. An adjustment that only hands the kernel an offset to slew
    /// away has neither `tick` nor `freq`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub freq: Option<i64>,
    /// How many calls it stands for.
    pub count: u64,
}

/// What a call does to a clock.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// It sets the clock to this time.
    SetTo(Nanos),
    /// It adds this to the clock.
    StepBy(Span),
    /// It sets the clock's rate, an offset to slew away, or the distance from UTC to TAI.
    Adjust,
}

/// The prefix of the names, such as "program 1", that stand in for private program names.
pub const NUMBERED: &str = "program ";

/// A program that moves a clock. No private name is in it, unless the user asked for names.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Author {
    /// The name of a well-known time program or a kernel thread, or else "program 1" and so on.
    pub name: String,
    /// What kind of program it is.
    pub role: Role,
    /// For a tool, the name of the program that ran it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    /// Whether it runs in a PID namespace other than the machine's first.
    pub in_container: bool,
    /// Tells apart the processes of one daemon, in the order in which they were seen.
    pub instance: u32,
}

/// What kind of program an author is.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[cfg_attr(feature = "internals", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// A time daemon, which follows a source for as long as it runs.
    Daemon,
    /// A hypervisor's agent, which copies the host's time.
    GuestAgent,
    /// A thread of the kernel, such as the worker of Hyper-V's time service.
    Kernel,
    /// A command such as `date`, which sets the clock once for whoever ran it.
    Tool,
    /// Any other program.
    Other,
}

impl Author {
    /// Whether one program is behind both. A tool acts for the program that ran it.
    pub(crate) fn acts_with(&self, other: &Self) -> bool {
        self.principal() == other.principal()
    }

    /// Identifies the program that is responsible: the one that ran a tool, or else the author itself.
    fn principal(&self) -> (&str, bool, u32) {
        let name = self.parent.as_ref().unwrap_or(&self.name);
        (name, self.in_container, self.instance)
    }

    /// Whether it copies the host's time on behalf of a hypervisor.
    pub(crate) fn is_agent(&self) -> bool {
        matches!(self.role, Role::GuestAgent | Role::Kernel)
    }
}

impl fmt::Display for Author {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = &self.name;
        match (&self.parent, self.in_container) {
            _ if self.role == Role::Kernel => write!(f, "the kernel thread {name}"),
            (Some(parent), true) => write!(f, "{name} (run by {parent} in a container)"),
            (Some(parent), false) => write!(f, "{name} (run by {parent})"),
            (None, true) => write!(f, "{name} (in a container)"),
            (None, false) => f.write_str(name),
        }
    }
}
