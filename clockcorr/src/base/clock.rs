//! The clocks that timestamps can be on, their names, and what each is like. "The counter" is the CPU's
//! raw cycle counter: the TSC on x86, or CNTVCT on arm64.

use std::{borrow::Cow, fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{Error, ServerName};

/// A source of timestamps.
///
/// Names parse in any letter case and with the usual aliases:
///
/// ```
/// use clockcorr::Clock;
/// assert_eq!("CLOCK_MONOTONIC".parse::<Clock>()?, Clock::Monotonic);
/// assert_eq!("tsc".parse::<Clock>()?, Clock::Counter);
/// # Ok::<(), clockcorr::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
#[non_exhaustive]
pub enum Clock {
    /// The raw counter, in ticks.
    Counter,
    /// `CLOCK_MONOTONIC` outside any time namespace, which is what `bpf_ktime_get_ns` reads.
    Monotonic,
    /// `CLOCK_MONOTONIC_RAW`, which no time daemon steers.
    MonotonicRaw,
    /// The scheduler clock, which stamps perf samples by default.
    Perf,
    /// `CLOCK_BOOTTIME`, which also counts time asleep.
    Boottime,
    /// `CLOCK_REALTIME`, the wall clock.
    Realtime,
    /// `CLOCK_TAI`.
    Tai,
    /// The clock of `/dev/ptpN`.
    Ptp(u16),
    /// The battery-backed real-time clock, which counts whole seconds on a crystal of its own.
    Rtc,
    /// ftrace's default clock, `local`. It is the scheduler clock without the offset that the perf
    /// clock has, and can be seconds from that.
    TraceLocal,
    /// The clock of an NTP server, by the name that the recording gives it. Of these names, only
    /// `ntp0`, `ntp1` and so on parse.
    Server(ServerName),
}

impl Clock {
    /// Parses the name of any clock that a recording can have. Unlike `from_str`, it takes an unknown
    /// word for the name of an NTP server.
    pub(crate) fn named(text: &str) -> Result<Self, Error> {
        let server = ServerName::new(text).map(Self::Server);
        server.or_else(|_| text.parse())
    }

    /// Looks up one of the machine's own clocks by any of its names.
    pub(super) fn built_in(text: &str) -> Option<Self> {
        let name = text.trim().to_ascii_lowercase().replace('-', "_");
        let name = name
            .strip_prefix("clock_")
            .or(name.strip_prefix("/dev/"))
            .unwrap_or(&name);
        Some(match name {
            "counter" | "tsc" | "x86_tsc" | "cntvct" | "cycles" | "ticks" => Self::Counter,
            "monotonic" | "mono" | "bpf" | "ktime" => Self::Monotonic,
            "monotonic_raw" | "mono_raw" | "raw" => Self::MonotonicRaw,
            "perf" | "sched" | "sched_clock" | "global" => Self::Perf,
            "trace_local" | "local" => Self::TraceLocal,
            "boottime" | "boot" => Self::Boottime,
            "realtime" | "real" | "wall" | "utc" | "unix" => Self::Realtime,
            "tai" => Self::Tai,
            "rtc" => Self::Rtc,
            _ => Self::Ptp(name.strip_prefix("ptp")?.parse().ok()?),
        })
    }

    pub(crate) fn is_server(self) -> bool {
        matches!(self, Self::Server(_))
    }

    /// Whether this clock counts from 1970 in UTC.
    pub(crate) fn has_dates(self) -> bool {
        matches!(self, Self::Realtime | Self::Server(_))
    }

    /// Whether the kernel computes this clock as MONOTONIC plus an offset.
    pub(crate) fn follows_monotonic(self) -> bool {
        matches!(
            self,
            Self::Monotonic | Self::Boottime | Self::Realtime | Self::Tai
        )
    }

    /// Whether this is `sched_clock`, with or without an offset. No time daemon steers it.
    pub(crate) fn is_scheduler_clock(self) -> bool {
        matches!(self, Self::Perf | Self::TraceLocal)
    }

    /// Whether this clock is sampled only as an aid, without the user asking. A jump of such a clock is
    /// not reported as a fault.
    pub(crate) fn is_incidental(self) -> bool {
        matches!(self, Self::Rtc | Self::TraceLocal)
    }

    /// Whether several machines can read this very clock.
    pub(crate) fn can_be_shared(self) -> bool {
        matches!(self, Self::Ptp(_) | Self::Server(_))
    }

    /// Whether a program may set this clock.
    pub(crate) fn can_be_stepped(self) -> bool {
        matches!(self, Self::Realtime | Self::Tai) || self.is_device()
    }

    /// Whether this clock is kept by a device or by another machine, and not computed by the kernel.
    pub(crate) fn is_device(self) -> bool {
        matches!(self, Self::Ptp(_) | Self::Rtc | Self::Server(_))
    }
}

impl fmt::Display for Clock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Counter => "counter",
            Self::Monotonic => "monotonic",
            Self::MonotonicRaw => "monotonic_raw",
            Self::Perf => "perf",
            Self::Boottime => "boottime",
            Self::Realtime => "realtime",
            Self::Tai => "tai",
            Self::Rtc => "rtc",
            Self::TraceLocal => "trace_local",
            Self::Ptp(index) => return f.pad(&format!("ptp{index}")),
            Self::Server(name) => return name.fmt(f),
        })
    }
}

impl FromStr for Clock {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let server = ServerName::new(text).ok().filter(ServerName::is_numbered);
        let clock = Self::built_in(text).or(server.map(Self::Server));
        clock.ok_or_else(|| Error::UnknownClock(text.to_owned()))
    }
}

impl Serialize for Clock {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Clock {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::named(&Cow::<str>::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}
