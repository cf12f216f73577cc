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

/// How a clock is kept.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Keeping {
    /// It is the counter itself.
    Counter,
    /// The kernel computes it as `sched_clock`, with or without an offset.
    Scheduler,
    /// The kernel computes it from the clocksource, at a fixed rate.
    Raw,
    /// The kernel computes it from the clocksource, at a rate that a time daemon can steer.
    Steered,
    /// It is exactly MONOTONIC plus an offset that changes only at a step or a suspend. Conversions
    /// between such clocks use the offsets alone, and no fit.
    Offset,
    /// A device keeps it, on an oscillator of its own, for this machine alone.
    Device,
    /// A device or a server keeps it, and several machines can read it.
    Shared,
}

/// What the kernel's log and the journal tell of a clock.
#[derive(Clone, Copy)]
enum InLogs {
    /// They give times on it.
    Given,
    /// It can be worked out from them.
    Derived,
    /// They tell nothing of it. Of the clocks that they do tell of, this one keeps step with it the best.
    Like(Clock),
}

/// A row of the table of clocks. A field with no comment is described at its method or its type.
struct Properties {
    /// The name that is printed. For a kind that has many clocks, a number follows it.
    name: &'static str,
    /// Other names that parse, in lower case and with `_` for `-`. They include ftrace's names.
    aliases: &'static [&'static str],
    keeping: Keeping,
    can_be_stepped: bool,
    has_dates: bool,
    is_incidental: bool,
    in_logs: InLogs,
    #[cfg_attr(
        not(feature = "traces"),
        expect(dead_code, reason = "only traces have such ids")
    )]
    posix_id: Option<u8>,
    #[cfg_attr(
        not(feature = "traces"),
        expect(dead_code, reason = "only traces have such ids")
    )]
    perfetto_id: u32,
    /// The value of Perfetto's `FtraceClock` that names this clock.
    #[cfg_attr(
        not(feature = "traces"),
        expect(dead_code, reason = "only traces have such ids")
    )]
    perfetto_ftrace_id: Option<u8>,
}

/// What a row has unless it says otherwise. Every row gives `name`, `keeping` and `perfetto_id`.
const PLAIN: Properties = Properties {
    name: "",
    aliases: &[],
    keeping: Keeping::Device,
    can_be_stepped: false,
    has_dates: false,
    is_incidental: false,
    in_logs: InLogs::Like(Clock::Perf),
    posix_id: None,
    perfetto_id: 0,
    perfetto_ftrace_id: None,
};

impl Clock {
    /// The clocks of which a machine has only one, in the order in which a message lists them.
    const SINGLE: [Self; 9] = [
        Self::Counter,
        Self::Perf,
        Self::Monotonic,
        Self::MonotonicRaw,
        Self::Boottime,
        Self::Realtime,
        Self::Tai,
        Self::TraceLocal,
        Self::Rtc,
    ];

    /// The table of clocks.
    #[inline]
    const fn properties(self) -> &'static Properties {
        match self {
            Self::Counter => &Properties {
                name: "counter",
                aliases: &["tsc", "x86_tsc", "cntvct", "cycles", "ticks"],
                keeping: Keeping::Counter,
                perfetto_id: 9,
                ..PLAIN
            },
            Self::Perf => &Properties {
                name: "perf",
                aliases: &["sched", "sched_clock", "global"],
                keeping: Keeping::Scheduler,
                in_logs: InLogs::Given,
                perfetto_id: 10,
                perfetto_ftrace_id: Some(2),
                ..PLAIN
            },
            Self::Monotonic => &Properties {
                name: "monotonic",
                aliases: &["mono", "bpf", "ktime"],
                keeping: Keeping::Steered,
                in_logs: InLogs::Given,
                posix_id: Some(1),
                perfetto_id: 3,
                ..PLAIN
            },
            Self::MonotonicRaw => &Properties {
                name: "monotonic_raw",
                aliases: &["mono_raw", "raw"],
                keeping: Keeping::Raw,
                in_logs: InLogs::Like(Self::Monotonic),
                posix_id: Some(4),
                perfetto_id: 5,
                perfetto_ftrace_id: Some(4),
                ..PLAIN
            },
            Self::Boottime => &Properties {
                name: "boottime",
                aliases: &["boot"],
                keeping: Keeping::Offset,
                in_logs: InLogs::Derived,
                posix_id: Some(7),
                perfetto_id: 6,
                ..PLAIN
            },
            Self::Realtime => &Properties {
                name: "realtime",
                aliases: &["real", "wall", "utc", "unix"],
                keeping: Keeping::Offset,
                can_be_stepped: true,
                has_dates: true,
                in_logs: InLogs::Given,
                posix_id: Some(0),
                perfetto_id: 1,
                ..PLAIN
            },
            Self::Tai => &Properties {
                name: "tai",
                keeping: Keeping::Offset,
                can_be_stepped: true,
                in_logs: InLogs::Like(Self::Realtime),
                posix_id: Some(11),
                perfetto_id: 128,
                ..PLAIN
            },
            Self::TraceLocal => &Properties {
                name: "trace_local",
                aliases: &["local"],
                keeping: Keeping::Scheduler,
                is_incidental: true,
                perfetto_id: 1 << 18,
                perfetto_ftrace_id: Some(3),
                ..PLAIN
            },
            Self::Rtc => &Properties {
                name: "rtc",
                keeping: Keeping::Device,
                can_be_stepped: true,
                is_incidental: true,
                perfetto_id: 1 << 17,
                ..PLAIN
            },
            Self::Ptp(_) => &Properties {
                name: "ptp",
                keeping: Keeping::Shared,
                can_be_stepped: true,
                perfetto_id: 129,
                ..PLAIN
            },
            Self::Server(_) => &Properties {
                name: "ntp",
                keeping: Keeping::Shared,
                can_be_stepped: true,
                has_dates: true,
                perfetto_id: 1 << 19,
                ..PLAIN
            },
        }
    }

    /// Finds the clock of [`Self::SINGLE`] whose row passes `test`.
    #[inline]
    fn find(test: impl Fn(&Properties) -> bool) -> Option<Self> {
        Self::SINGLE
            .into_iter()
            .find(|clock| test(clock.properties()))
    }

    /// Lists the names that a user can give, for a message. The RTC is left out, as it is only an aid.
    pub(super) fn list_of_names() -> String {
        let of_kernel = Self::SINGLE.into_iter().filter(|clock| !clock.is_device());
        let names: Vec<_> = of_kernel.map(|clock| clock.properties().name).collect();
        let (ptp, server) = (Self::Ptp(0), Self::Server(ServerName::numbered(0)));
        format!("{}, {ptp}..., {server}...", names.join(", "))
    }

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
        Self::find(|row| row.name == name || row.aliases.contains(&name)).or_else(|| {
            let index = name.strip_prefix(Self::Ptp(0).properties().name)?;
            index.parse().ok().map(Self::Ptp)
        })
    }

    /// How this clock is kept.
    #[inline]
    pub(crate) const fn keeping(self) -> Keeping {
        self.properties().keeping
    }

    /// Whether this is an NTP server's clock.
    #[inline]
    pub(crate) const fn is_server(self) -> bool {
        matches!(self, Self::Server(_))
    }

    /// Whether this clock counts from 1970 in UTC.
    #[inline]
    pub(crate) const fn has_dates(self) -> bool {
        self.properties().has_dates
    }

    /// Whether the kernel computes this clock as MONOTONIC plus an offset, which may be zero.
    #[inline]
    pub(crate) const fn follows_monotonic(self) -> bool {
        matches!(self, Self::Monotonic) || matches!(self.keeping(), Keeping::Offset)
    }

    /// Whether the kernel computes this clock straight from the clocksource, and not from another clock.
    #[inline]
    pub(crate) const fn is_from_clocksource(self) -> bool {
        matches!(self.keeping(), Keeping::Raw | Keeping::Steered)
    }

    /// Whether this is `sched_clock`, with or without an offset. No time daemon steers it.
    #[inline]
    pub(crate) const fn is_scheduler_clock(self) -> bool {
        matches!(self.keeping(), Keeping::Scheduler)
    }

    /// Whether the kernel computes this clock at a rate that no time daemon can steer.
    #[inline]
    pub(crate) const fn is_free_running(self) -> bool {
        matches!(self.keeping(), Keeping::Raw | Keeping::Scheduler)
    }

    /// Whether this clock is kept by a device or by another machine, and not computed by the kernel.
    #[inline]
    pub(crate) const fn is_device(self) -> bool {
        matches!(self.keeping(), Keeping::Device | Keeping::Shared)
    }

    /// Whether this clock is sampled only as an aid, without the user asking. A jump of such a clock is
    /// not reported as a fault.
    #[inline]
    pub(crate) const fn is_incidental(self) -> bool {
        self.properties().is_incidental
    }

    /// Whether a program may set this clock.
    #[inline]
    pub(crate) const fn can_be_stepped(self) -> bool {
        self.properties().can_be_stepped
    }

    /// Whether the kernel's log or the journal gives times on this clock.
    #[inline]
    pub(crate) const fn is_logged(self) -> bool {
        matches!(self.properties().in_logs, InLogs::Given)
    }

    /// Of the clocks that can be worked out from logs, the one that keeps step with this clock the best.
    #[inline]
    pub(crate) const fn log_stand_in(self) -> Self {
        match self.properties().in_logs {
            InLogs::Given | InLogs::Derived => self,
            InLogs::Like(other) => other,
        }
    }
}

#[cfg(feature = "traces")]
impl Clock {
    /// Whether several machines can read this very clock.
    #[inline]
    pub(crate) const fn can_be_shared(self) -> bool {
        matches!(self.keeping(), Keeping::Shared)
    }

    /// Whether this clock gives the time since the boot, in steered seconds.
    #[inline]
    pub(crate) const fn is_uptime(self) -> bool {
        self.follows_monotonic() && !self.can_be_stepped()
    }

    /// Whether the kernel guarantees that this clock never goes back within a boot.
    #[inline]
    pub(crate) const fn never_goes_back(self) -> bool {
        self.is_from_clocksource() || self.is_uptime()
    }

    /// The clock's id in `<linux/time.h>`, which `perf record -k` stores.
    #[cfg(feature = "cli")]
    #[inline]
    pub(crate) const fn posix_id(self) -> Option<u8> {
        self.properties().posix_id
    }

    pub(crate) fn from_posix_id(id: u32) -> Option<Self> {
        Self::find(|row| row.posix_id.map(u32::from) == Some(id))
    }

    /// Perfetto's id for the clock: its `BuiltinClock`, or else an id from 128 up, which Perfetto
    /// leaves to users.
    #[inline]
    pub(crate) const fn perfetto_id(self) -> u32 {
        let index = if let Self::Ptp(index) = self {
            index
        } else {
            0
        };
        self.properties().perfetto_id + index as u32
    }

    /// The inverse of [`Self::perfetto_id`]. It finds no server, since an id cannot hold the name.
    #[inline]
    pub(crate) fn from_perfetto_id(id: u64) -> Option<Self> {
        Self::find(|row| u64::from(row.perfetto_id) == id).or_else(|| {
            let index = id.checked_sub(Self::Ptp(0).perfetto_id().into())?;
            index.try_into().ok().map(Self::Ptp)
        })
    }

    /// Finds the clock that a value of Perfetto's `FtraceClock` names.
    pub(crate) fn from_perfetto_ftrace_id(id: u64) -> Option<Self> {
        Self::find(|row| row.perfetto_ftrace_id.map(u64::from) == Some(id))
    }
}

impl fmt::Display for Clock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.properties().name;
        match self {
            Self::Ptp(index) => f.pad(&format!("{name}{index}")),
            Self::Server(server) => server.fmt(f),
            _ => f.pad(name),
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_clocks_share_a_name_or_an_id() {
        for clock in Clock::SINGLE
            .into_iter()
            .chain([0, u16::MAX].map(Clock::Ptp))
        {
            assert_eq!(Clock::built_in(&clock.to_string()), Some(clock));
            for alias in clock.properties().aliases {
                assert_eq!(Clock::built_in(alias), Some(clock));
            }
            #[cfg(feature = "traces")]
            assert_eq!(
                Clock::from_perfetto_id(clock.perfetto_id().into()),
                Some(clock)
            );
        }
    }

    #[test]
    fn the_list_of_names_has_every_clock_that_a_user_asks_for() {
        assert_eq!(
            Clock::list_of_names(),
            "counter, perf, monotonic, monotonic_raw, boottime, realtime, tai, trace_local, ptp0..., ntp0..."
        );
    }
}
