//! x

use super::stamp::Number;
use crate::base::TimeScale;

/// The stamps that say the same of their clock.
#[derive(Clone, Copy, Debug)]
pub struct Group {
    pub reading: Option<TimeScale>,
    pub least: Number,
    pub greatest: Number,
    /// The most that any has.
    pub decimals: i8,
}

/// How one group of a trace's stamps is read.
#[derive(Clone, Debug)]
pub struct Decision {
    pub group: Group,
    /// The first is taken. The others fit too and give the same answers, within their bounds.
    pub readings: Vec<TimeScale>,
    /// A phrase.
    pub reason: String,
}
