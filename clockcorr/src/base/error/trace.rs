//! Why a trace (another tool's file of timestamped events) cannot be read, or put on a clock.

use super::Error;
use crate::base::{
    Clock, Nanos, TimeScale, TimeUnit, Timestamp, escape::quoted, timestamp::local_date, units,
};

/// Why a trace cannot be read or rewritten. In the messages, "it" is the trace or the line that the
/// enclosing [`Error::At`] names.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TraceError {
    #[error("its lines have no time in a known layout, and are not those of a known tool")]
    Unrecognised,
    #[error("no line has a time in the format {}", quoted(.0))]
    FormatNotFound(String),
    #[error("its times have no year or no date")]
    NeedsDay,
    #[error("its objects have {0}")]
    UnclearKey(String),

    // The file as a whole.
    #[error("it is empty")]
    Empty,
    #[error("it is binary data of no known kind")]
    UnknownBinary,
    #[error("it is a recording, and no trace")]
    IsRecording,
    #[error("it is a zip file: unpack it first")]
    IsZip,
    #[error("it is a bundle of clockcorr's, and no trace")]
    IsBundle,
    #[error(
        "it is an HTML page that lacks the one whole ftrace text that systrace puts in a \"trace-data\" script; if it holds a trace in another way, copy that to a file of its own"
    )]
    IsHtml,
    #[error("it is a trace.dat file: use what `trace-cmd report -t` prints")]
    IsTraceDat,
    #[error("it is a CTF trace: use what `babeltrace2 --clock-seconds` prints")]
    IsCtf,
    #[error("it is {format}, which has no key, column or pattern")]
    LocatorOnBinary { format: &'static str },
    #[error(
        "it is {format}, whose times are no dates in text, so no format, zone or year applies to it"
    )]
    NoDatesToRead { format: &'static str },
    #[error("its times are ticks, to which no offset in seconds can be added")]
    OffsetOnTicks,
    #[error("its times are intervals, and on no clock: use tcpdump -tt, or strace -ttt")]
    Intervals,
    #[error("it is {format} with no event in it{}", left_out.iter().flat_map(|own| ["; ", own]).collect::<String>())]
    NoEvents {
        format: &'static str,
        left_out: Vec<String>,
    },
    #[error("it has no boot {boot}: it is of {boots} boots")]
    NoSuchBoot { boot: usize, boots: usize },
    #[error("the file has changed while it was read")]
    Changed,

    // One line of a text.
    #[error("the file is cut off in {}", quoted(line))]
    Truncated { line: String },
    #[error("{} looks like an event, and is not one of {format}", quoted(line))]
    MalformedEvent { line: String, format: &'static str },
    #[error(
        "{} looks like an event, and its time is unlike the others",
        quoted(line)
    )]
    InconsistentTime { line: String },
    #[error(
        "{} seems to have a time, but not in the layout of the other lines",
        quoted(line)
    )]
    OtherLayout { line: String, format: String },
    #[error("one event is longer than {most_bytes} bytes")]
    EventTooLong { most_bytes: usize },
    #[error("this is no JSON object: {cause}")]
    NotJsonObject { cause: String },
    #[error("it has no key {}", quoted(key))]
    MissingKey { key: String },
    #[error("{} is no time, or is not written like the others", quoted(text))]
    ValueNotTime { text: String },
    #[error(
        "the pattern finds {}, which is no time, or is not written like the others",
        quoted(text)
    )]
    MatchNotTime { text: String },

    // Dates and times of day. Each `cause` is the message of the library that parses them.
    #[error("{} is no valid time{}", quoted(text), after_colon(cause.as_deref()))]
    InvalidTime { text: String, cause: Option<String> },
    #[error("{cause}")]
    DateOutOfRange { cause: String },
    #[error("{} could be in the format {} or {}, and no line shows which", quoted(text), quoted(&formats[0]), quoted(&formats[1]))]
    UnclearDate { text: String, formats: [String; 2] },
    #[error(
        "the last word of {} could be part of its time or begin its message, and no line shows which",
        quoted(text)
    )]
    UnclearHours { text: String, format: String },
    #[error(
        "the last word of {} could be its zone or begin its message, and no line shows which",
        quoted(text)
    )]
    UnclearOffset { text: String, offset: String },
    #[error(
        "this line or the one before seems to have a zone, AM or PM after its time, which is not in the layout of the other lines"
    )]
    StrayWord { format: String },
    #[error(
        "{} is not in the layout of the other lines, which have a zone, AM or PM, or a year after their time",
        quoted(line)
    )]
    MissingWord { line: String, format: String },
    #[error(
        "its times turn from {from} to {to} within one day, and all its hours are from 1 to 12, as if it lacked its AM and PM"
    )]
    HalfDays {
        from: String,
        to: String,
        format: String,
    },
    #[error(
        "its dates name no zone, and keep step with numbers in their lines, such as {number}, that would put them in {offset} and not in the zone that was taken"
    )]
    OtherZone { number: i64, offset: String },
    #[error("the format has hours from 1 to 12, and nothing in the line says AM or PM")]
    NoHalfOfDay,
    #[error(
        "its date has no year, and it could be months after the line above, or be out of order"
    )]
    UnclearYear,
    #[error(
        "only the time of day was found, and the line has a date too: give a pattern that finds both, and their format"
    )]
    DateLeftOut,
    #[error("there is no day {day} of month {month} in the year that was taken for it")]
    NoSuchDay { month: i8, day: i8 },
    #[error("{} is no time zone: give one such as Europe/Berlin, UTC or +05:30", quoted(.0))]
    UnknownZone(String),
    #[error("several time zones are called {name}, and the one that was taken is none of them")]
    UnclearZone { name: &'static str },
    #[error("{time} never came in the zone that was taken, since its clocks went forward then")]
    SkippedLocalTime { time: String },
    #[error(
        "{time} came twice in the zone that was taken, since its clocks went back then, and the log does not show which is meant"
    )]
    RepeatedLocalTime { time: String },
    #[error(
        "it was {time} more than once in the recording, so the trace must have dates: give \
         tcpdump -tt, or strace -ttt"
    )]
    AmbiguousDay { time: String },

    // The conversion of one timestamp.
    #[error("it has no one place on {clock}: {cause}")]
    RepeatedTime { clock: Clock, cause: Box<Error> },
    #[error("there is no model of {clock}")]
    NoModel { clock: Clock },
    #[error("on {clock} its time is {value}, which the format cannot hold")]
    Unrepresentable { clock: Clock, value: Timestamp },
}

/// Why the clock of a trace could not be decided.
///
/// A `basis` names what the trace was compared with, such as "the recording". A `distance_ns` is
/// negative if the events lie before that, and positive if they lie after it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InferenceError {
    #[error(
        "its times fit {}, which would give different answers",
        listed(fitting)
    )]
    Unclear { fitting: Vec<TimeScale> },
    #[error(
        "no clock puts its events inside {basis}: it is of another boot or time, or on a clock that was not recorded"
    )]
    NoFit { basis: &'static str },
    #[error("on {reading}, its events are {} {} {basis}, so it may be of another boot, or on another clock", units::span(distance_ns.abs()), side(*distance_ns))]
    Far {
        reading: TimeScale,
        distance_ns: f64,
        basis: &'static str,
    },
    #[error("on {reading}, its time is {} {}", units::span(distance_ns.abs()), if *distance_ns < 0.0 { "before the boot" } else { "after the recording" })]
    Stray {
        reading: TimeScale,
        distance_ns: f64,
    },
    #[error("its numbers could be times since a boot, or {} since 1970 that end at {}", unit.plural(), local_date(*last))]
    MayBeDates { unit: TimeUnit, last: Nanos },
    #[error(
        "its packets are 37 s after {after}, so they look like TAI, as a network card's clock is"
    )]
    LooksLikeTai { after: &'static str },
    #[error(
        "some of its packets are 37 s ahead of the others, so those look like TAI, as a network card's clock is. \
         Capture with `tcpdump -j host`, or put each direction in a file of its own"
    )]
    PartlyTai,
    #[error("its greatest numbers are dates in {}, and others are far too small for that", unit.plural())]
    NotAllDates { unit: TimeUnit },
    #[error("it is of another boot or machine: {0}")]
    OtherBoot(String),
    #[error("the file says that it is on {stated}, and not on {given}")]
    OtherClock { stated: Clock, given: Clock },
}

fn after_colon(cause: Option<&str>) -> String {
    cause.map_or(String::new(), |cause| format!(": {cause}"))
}

fn side(distance_ns: f64) -> &'static str {
    if distance_ns < 0.0 { "before" } else { "after" }
}

/// Lists clocks with commas between them. Their units are named only if they differ.
pub(crate) fn listed(readings: &[TimeScale]) -> String {
    let has_one_unit = readings
        .iter()
        .all(|reading| reading.unit == readings[0].unit);
    let name = |reading: &TimeScale| {
        if has_one_unit {
            reading.clock.to_string()
        } else {
            reading.to_string()
        }
    };
    readings.iter().map(name).collect::<Vec<_>>().join(", ")
}
