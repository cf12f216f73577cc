//! What the user can say about a trace: where its timestamps are, and what clock they are on.

use jiff::tz::TimeZone;
use regex::bytes::Regex;

use crate::{
    base::{Clock, Interval, Nanos, Span, TimeUnit},
    values::text::Column,
};

/// Where the timestamp is in each line of a log, for a log whose layout is not recognised.
///
/// The timestamp may be a number, or a date such as `2027-01-31T12:00:00.5Z`. A binary trace takes
/// no locator.
#[derive(Clone, Debug)]
pub enum Locator {
    /// Each line is a JSON object, and the timestamp is the value of this key. Dots lead into
    /// nested objects, as in `meta.time`.
    Key(String),
    /// The timestamp is in this column of a CSV file, or of a log whose words are separated by
    /// blanks.
    Column(Column),
    /// The timestamp is found by this regular expression. It is the group named `time`, or else the
    /// first group that matched, or else the whole match. A line with no match is not an event.
    Pattern(Regex),
}

/// How to read a trace.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Where the timestamps are. With `None`, the format is recognised from the content.
    pub locator: Option<Locator>,
    /// The format of a log's dates, for `strptime`. With `None`, it is one of those that are known.
    pub format: Option<String>,
    /// The zone of the dates that name none. With `None`, it is this machine's.
    pub zone: Option<TimeZone>,
    /// The year of the first line, for dates that have none.
    pub year: Option<i16>,
    /// The range of wall times in which to look for a time that has no year or no date.
    pub day: Option<Interval<Nanos>>,
    /// What gave that range, in words for the summary.
    pub day_source: &'static str,
    /// What to add to each timestamp, if the user stated that.
    pub offset: Option<Span>,
    /// The clock that the user named, and the wall time of this machine's boot if there is no recording. They
    /// choose between the two times of the kernel's lines in syslog.
    pub clock: Option<Clock>,
    pub this_boot: Option<Nanos>,
    /// The boot to read from a kernel log of several boots, counted from one. `None` is the last.
    pub boot: Option<usize>,
}

/// The clock and the unit that the user says a trace is in. Whichever is `None` is inferred.
#[derive(Clone, Copy, Debug, Default)]
pub struct Given {
    pub clock: Option<Clock>,
    pub unit: Option<TimeUnit>,
    /// The user wants only a period, so a log may also have lines from before the boot.
    pub has_period: bool,
}
