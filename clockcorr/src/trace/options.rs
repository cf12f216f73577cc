//! What the user can say about a trace: where its timestamps are, and what clock they are on.

use regex::bytes::Regex;

use crate::{
    base::{Clock, Interval, Nanos, TimeUnit},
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
    /// The range of wall times in which to look for a time of day that has no date.
    pub day: Option<Interval<Nanos>>,
    /// The boot to read from a kernel log of several boots, counted from one. `None` is the last.
    pub boot: Option<usize>,
}

/// The clock and the unit that the user says a trace is in. Whichever is `None` is inferred.
#[derive(Clone, Copy, Debug, Default)]
pub struct Given {
    pub clock: Option<Clock>,
    pub unit: Option<TimeUnit>,
}
