//! Logs whose timestamps (stamps) are found by a regular expression: the user's, or one for a known program
//! that writes a number inside its lines.

use std::ops::Range;

use regex::bytes::{CaptureLocations, Regex};

use super::{
    Dialect, Role,
    dated::ensure_no_other_date,
    dates::{Dates, Spot},
    lossy_text, message,
    recognise::Sample,
    times::Times,
};
use crate::{
    base::{Clock, Result, TimeUnit, error::TraceError, time::MILLISECOND},
    trace::{
        format::{Event, FormatInfo},
        mark::Mark,
        options::Options,
    },
};

/// A program that writes its time as a number inside its lines.
struct Known {
    /// The pattern is compiled only for a text that has this in it.
    sign: &'static str,
    /// It matches at the start of a line, after any colour codes.
    pattern: &'static str,
    info: FormatInfo,
    /// How far its clock may lag, in nanoseconds.
    lag_ns: u64,
}

const KNOWN: [Known; 5] = [
    // By default the JVM counts from its own start, which is on no clock of the machine.
    Known {
        sign: "s][",
        pattern: r"\[([0-9]+\.[0-9]+)s\]\[",
        info: FormatInfo {
            clocks: &[],
            unit: Some(TimeUnit::Seconds),
            ..FormatInfo::of_log("a log of the JVM")
        },
        lag_ns: 0,
    },
    Known {
        sign: "# Time: ",
        pattern: "# Time: (.*[0-9Z])",
        info: FormatInfo::of_log("a log of slow queries"),
        lag_ns: 0,
    },
    Known {
        sign: "]: ",
        pattern: r"(?:ptp4l|phc2sys|ts2phc|phc_ctl|pmc|timemaster)\[([0-9.]+)\]: ",
        info: FormatInfo {
            usual: Some((Clock::Monotonic, "the only clock that linuxptp prints")),
            unit: Some(TimeUnit::Seconds),
            ..FormatInfo::of_log("a log of linuxptp")
        },
        lag_ns: 0,
    },
    Known {
        sign: "msg=audit(",
        pattern: r"(?:node=[^ ]+ )?type=[^ ]+ msg=audit\(([0-9.]+):",
        info: FormatInfo::of_wall_clock("an audit log", TimeUnit::Seconds),
        // The kernel's coarse clock is up to two ticks of 10 ms behind, and is then cut to milliseconds.
        lag_ns: 21 * MILLISECOND.unsigned_abs(),
    },
    Known {
        sign: "=",
        pattern: r#"(?:[a-z_.]+=(?:"[^"]*"|[^ "]*) )*?(?:t|ts|time|timestamp)="?([0-9]{9,}(?:\.[0-9]+)?)(?:[" \x1b]|$)"#,
        info: FormatInfo::of_log("a log"),
        lag_ns: 0,
    },
];

#[derive(Clone)]
pub struct PatternLog {
    pattern: Regex,
    /// The room for a match, which saves an allocation in each line.
    groups: CaptureLocations,
    /// The index of the group named `time`.
    named: Option<usize>,
    times: Times,
    info: FormatInfo,
    lag_ns: u64,
}

impl PatternLog {
    /// A log whose stamps `pattern` finds.
    pub fn new<'a>(pattern: Regex, sample: &Sample<'a>, options: &Options) -> Self {
        let mut log = Self {
            groups: pattern.capture_locations(),
            named: (pattern.capture_names()).position(|name| name == Some("time")),
            pattern,
            times: Times::Numbers,
            info: FormatInfo::of_log("a log"),
            lag_ns: 0,
        };
        let mut finder = log.clone();
        let found = move |line: &'a [u8]| Some((&line[finder.place(line)?], 0));
        let spots: Vec<Spot> = sample
            .lines
            .iter()
            .copied()
            .filter_map(found.clone())
            .collect();
        let further = sample.all_lines().filter_map(found);
        log.times = match &spots[..] {
            // The events are rare, and none is among the first lines.
            [] => Times::decide(
                &further.clone().take(100).collect::<Vec<_>>(),
                further,
                options,
            ),
            _ => Times::decide(&spots, further, options),
        };
        log
    }

    /// The known programs that some line of the sample could be from.
    pub fn known(sample: &Sample, options: &Options) -> impl Iterator<Item = Self> {
        let has_sign = |known: &&Known| {
            let sign = memchr::memmem::Finder::new(known.sign);
            (sample.lines.iter().take(10)).any(|line| sign.find(line).is_some())
        };
        KNOWN.iter().filter(has_sign).filter_map(|known| {
            Some(Self {
                info: known.info,
                lag_ns: known.lag_ns,
                ..Self::new(
                    Regex::new(&format!(r"^(?:\x1b\[[0-9;]*m)*{}", known.pattern)).ok()?,
                    sample,
                    options,
                )
            })
        })
    }

    fn place(&mut self, line: &[u8]) -> Option<Range<usize>> {
        self.pattern.captures_read(&mut self.groups, line)?;
        // In a pattern such as `(a)|(b)`, the group that matched need not be group 1.
        let mut preferred = self
            .named
            .into_iter()
            .chain(1..self.groups.len())
            .chain([0]);
        let (start, end) = preferred.find_map(|index| self.groups.get(index))?;
        Some(start..end)
    }
}

impl Dialect for PatternLog {
    const IS_LOG: bool = true;

    fn info(&self) -> FormatInfo {
        self.info
    }

    fn dates(&self) -> Option<&Dates> {
        self.times.dates()
    }

    fn is_stateful(&self) -> bool {
        self.times.is_stateful()
    }

    fn role(&mut self, line: &[u8]) -> Result<Role> {
        let Some(place) = self.place(line) else {
            return Ok(Role::Unknown);
        };
        if self.dates().is_some_and(|dates| !dates.has_day()) {
            ensure_no_other_date(line, place.start)?;
        }
        let text = &line[place.clone()];
        let Some(mut stamp) = self.times.read_whole(text)? else {
            let text = lossy_text(text);
            return Err(TraceError::MatchNotTime { text }.into());
        };
        stamp.coarseness = stamp.coarseness.max(self.lag_ns);
        Ok(Role::Event(place, stamp))
    }

    fn mark(&self, event: &Event, _unit: TimeUnit) -> Mark {
        message::mark_of_text(event)
    }
}
