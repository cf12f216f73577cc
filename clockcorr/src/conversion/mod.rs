//! Converts timestamps, in exact integers and with a bound or an estimate. It knows nothing of
//! where a model came from.
//!
//! A [`ClockModel`] is one clock as a piecewise linear function of the CPU's counter, with a
//! [`Line`] for each [`Segment`]. A [`Converter`] applies it. Converters, and conversions that
//! other programs state, are the edges of a [`Graph`] of clocks, and a [`Route`] is a path through
//! that graph. For times that no recording covers, [`past`] converts by what the machine logged.

mod accuracy;
#[cfg(feature = "traces")]
mod across;
#[cfg(feature = "traces")]
mod alignment;
mod bulk;
mod converter;
mod graph;
mod handover;
#[cfg(feature = "traces")]
mod inverse;
mod jumps;
mod line;
pub mod past;
mod route;
mod segment;
#[cfg(feature = "traces")]
mod shortcuts;
mod stated;
mod stretches;
#[cfg(feature = "traces")]
mod widest;

#[cfg(feature = "cli")]
pub use self::segment::ROUNDING_NS;
#[cfg(feature = "cli")]
pub use self::stretches::CounterRange;
pub use self::{
    accuracy::{Accuracy, Claim},
    converter::{Converted, Converter, beyond_counter},
    graph::Graph,
    handover::{Alternatives, Handover},
    jumps::SharedJumps,
    line::{Line, Triple},
    route::{Placement, Route, Routed},
    segment::{Segment, Support},
    stated::StatedLine,
    stretches::{Axis, Sampling, Stretches},
};
#[cfg(feature = "traces")]
pub use self::{
    across::{Crossing, JumpTimes},
    alignment::{AlignedStretch, Alignment},
    shortcuts::Shortcuts,
    widest::Widest,
};
use std::sync::Arc;

use crate::base::{Clock, Nanos};

/// One clock as a piecewise linear function of the counter.
#[derive(Clone, Debug, PartialEq)]
pub struct ClockModel {
    pub clock: Clock,
    /// The CPU whose counter is meant, or `None` if the model holds for all CPUs.
    pub cpu: Option<u16>,
    /// The coarse segments that a report shows, in the order in which they were recorded. Never
    /// empty.
    pub segments: Vec<Segment>,
    /// The fine segments by which values are converted. They leave no gap between one jump and the
    /// next. There are none if only a report was wanted, or if the clock is derived from another's.
    pub pieces: Arc<[Segment]>,
}

impl ClockModel {
    /// The segment that lasts longest.
    pub fn longest(&self) -> &Segment {
        let longest = self
            .segments
            .iter()
            .max_by_key(|segment| segment.during.width());
        longest.expect("a model has a segment")
    }

    /// The segment that covers a time on MONOTONIC.
    pub fn during(&self, at: Nanos) -> Option<&Segment> {
        let segment = self.segments.get(
            self.segments
                .partition_point(|segment| segment.during.max < at),
        )?;
        segment.during.contains(at).then_some(segment)
    }
}
