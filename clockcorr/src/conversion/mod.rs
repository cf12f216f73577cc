//! Converts timestamps, in exact integers and with a bound or an estimate. It knows nothing of
//! where a model came from.
//!
//! A [`ClockModel`] is one clock as a piecewise linear function of the counter: a [`Line`] for each
//! [`Segment`]. A [`Converter`] applies it. Converters, and conversions that other programs state,
//! are the links of a [`Graph`] of clocks, and a [`Route`] is a path through that.

mod accuracy;
mod across;
mod bulk;
mod converter;
mod graph;
mod handover;
mod jumps;
mod line;
pub mod past;
mod route;
mod segment;
mod stated;
mod stretches;

pub use self::{
    accuracy::{Accuracy, Claim, Widest},
    across::{Crossing, JumpTimes},
    converter::{Converted, Converter, beyond_counter},
    graph::Graph,
    handover::{Alternatives, Handover},
    jumps::SharedJumps,
    line::{Line, Triple},
    route::{Placement, Route, Routed},
    segment::{ROUNDING_NS, Segment, Support},
    stated::StatedLine,
    stretches::{Axis, CounterRange, Sampling, Stretches},
};
use std::sync::Arc;

use crate::base::{Clock, Nanos};

/// One clock against the counter.
#[derive(Clone, Debug, PartialEq)]
pub struct ClockModel {
    pub clock: Clock,
    /// `None` where the model holds for all CPUs.
    pub cpu: Option<u16>,
    /// What a report shows, in the order in which it was recorded. Never empty.
    pub segments: Vec<Segment>,
    /// What values are converted by: from each jump to the next they leave no gap. Empty if only a
    /// report was wanted, and for a clock that is derived from another's pieces.
    pub pieces: Arc<[Segment]>,
}

impl ClockModel {
    /// The segment that says most about the clock.
    pub fn longest(&self) -> &Segment {
        let longest = self
            .segments
            .iter()
            .max_by_key(|segment| segment.during.width());
        longest.expect("a model has a segment")
    }

    pub fn during(&self, at: Nanos) -> Option<&Segment> {
        let segment = self.segments.get(
            self.segments
                .partition_point(|segment| segment.during.max < at),
        )?;
        segment.during.contains(at).then_some(segment)
    }
}
