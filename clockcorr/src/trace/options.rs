//! x

use regex::bytes::Regex;

use crate::{
    base::{Clock, Interval, Nanos, TimeUnit},
    values::text::Column,
};

/// Where the stamps of a log are.
#[derive(Clone, Debug)]
pub enum Locator {
    /// Of JSON lines. Points lead into inner objects.
    Key(String),
    Column(Column),
    /// Its group named `time`, or else its first, or else all that it matches.
    Pattern(Regex),
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub locator: Option<Locator>,
    /// The wall times among which a time of day with no date is looked for.
    pub day: Option<Interval<Nanos>>,
    /// Of a kernel log of several boots, the one to read. `None` for the last.
    pub boot: Option<usize>,
}

/// What the user has said of a trace.
#[derive(Clone, Copy, Debug, Default)]
pub struct Given {
    pub clock: Option<Clock>,
    pub unit: Option<TimeUnit>,
}
