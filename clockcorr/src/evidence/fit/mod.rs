//! Fits one clock to the hardware counter in one pass, and bounds the error of the result, for
//! conversions and for the report. docs/model.md has the proof, and docs/fit.md the method.
//!
//! # Glossary
//!
//! | term | meaning |
//! |---|---|
//! | sample, bracket | A counter value, and the interval `before..=after` in which the clock then lay |
//! | gap | The time between two selected samples in a row |
//! | hole | A gap in which over `HOLE_PERIODS` sampling periods passed without any sample |
//! | rate | Nanoseconds of the clock per tick of the counter |
//! | spread | The width of the range in which the rate stays during a gap |
//! | share | A difference of rates divided by the rate, so `1e-6` is one ppm |
//! | chord | The straight line from one sample to another |
//! | bend | The most that the clock leaves the chord in a gap: `spread * gap / 4` |
//! | far end | The distance from a line to the farther end of a bracket |
//! | bound | The most that the clock is from a line: `far end + bend + 0.5 ns` |
//! | glitch | One sample that is far from the line of the samples on both sides |
//! | jump | A gap that no change of rate explains: the clock or the counter stepped |
//! | slew | A change of rate. A break is a jump or a slew |
//! | stretch | The samples from one jump to the next |
//! | run | Consecutive gaps with one line through all their brackets |
//! | piece | A range of the counter with one line and one bound, which converts values |
//! | bridge | A piece across a jump that is small enough to have been a brief slew |
//! | segment | One or more runs, merged for the report |
//!
//! # Stages
//!
//! A [`series`] puts the samples in order by their [`arrivals`], and gives each stream of them to a
//! [`track`], which takes it through these stages:
//!
//! 1. [`select`] picks the narrowest samples, and checks the others against them.
//! 2. [`screen`] finds the glitches and the jumps.
//! 3. [`stretch`] cuts the samples between two jumps into [`run`]s, and fits a line to each run.
//! 4. The [`rule`] bounds that line in each gap, by the spread that is [`stated`] or that is
//!    [`shown`] by the samples. [`gaps`] chooses between the two. The result is the [`pieces`].
//! 5. A [`summary`] merges the runs into the few segments of a report, and lists the [`breaks`].
//!
//! Every physical limit and every threshold is in `base/limits.rs`.

mod arrivals;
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
    compare::StreamOffset,
    overlaps::overlap_pieces,
    series::{Fitted, Resolution, SeriesFit},
    stated::{LimitSource, StatedLimits},
};
#[cfg(feature = "capture")]
pub use self::{corridor::is_straight, shown::ObservedRates};
use crate::base::{Clock, Span};

/// The settings of one clock's fit.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub clock: Clock,
    /// The time between two samples on one CPU.
    pub period: Span,
    pub input: SampleKind,
    pub detail: Detail,
}

/// Where the samples come from.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum SampleKind {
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
