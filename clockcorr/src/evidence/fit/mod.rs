//! Fits one clock to the counter in one pass, and bounds the result. docs/model.md has the proof.
//!
//! A sample says that the clock lay in an interval, its bracket, at one value of the counter. A
//! [`series`] gives each stream of samples to a [`track`], which takes it through these stages:
//!
//! 1. [`select`] picks the narrowest samples, and checks the others against them.
//! 2. [`screen`] names the glitches and the jumps.
//! 3. [`stretch`] cuts the samples between two jumps into [`run`]s, and fits a line to each run.
//! 4. The [`rule`] bounds that line between each two samples, by the rate limit that is [`stated`]
//!    or that is [`shown`] by the samples. [`gaps`] chooses between the two.
//!    That gives the [`pieces`] that values are converted by, with their [`overlaps`].
//! 5. A [`summary`] merges the runs into the few segments of a report, and lists the [`breaks`].
//!
//! Every physical limit and every threshold is in `base/limits.rs`.

mod breaks;
mod brief_slews;
mod compare;
mod corridor;
mod gaps;
mod overlaps;
mod pieces;
mod regression;
pub mod rule;
mod run;
mod screen;
mod select;
mod series;
mod shown;
mod stated;
mod stretch;
mod summary;
mod track;

pub use self::{
    breaks::{Break, Change},
    brief_slews::name_brief_slews,
    compare::Offset,
    corridor::is_straight,
    overlaps::overlap_pieces,
    series::{Fitted, Resolution, SeriesFit},
    shown::Shown,
    stated::{LimitSource, StatedLimits},
};
use crate::base::{Clock, Span};

/// What a fit is told before it begins.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub clock: Clock,
    /// The time between two samples on one CPU.
    pub period: Span,
    pub input: Input,
    pub detail: Detail,
}

/// Where the samples come from.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Input {
    Recording,
    /// A table of brackets.
    Brackets,
    /// A table of single times, whose brackets are inferred from their scatter.
    BareTimes,
}

/// How much of a fit is kept.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum Detail {
    /// Enough to convert by. Memory grows with the number of times that the bound changes.
    #[default]
    Pieces,
    /// Enough for a report, in bounded memory.
    Summary,
}
