//! What a fit produces: each clock as a piecewise linear function of the counter.

mod converter;
mod line;
mod segment;
mod stretches;

pub use self::{
    converter::{Converted, Converter, beyond_counter},
    line::{Line, Triple},
    segment::{ROUNDING_NS, Segment},
    stretches::{Axis, CounterRange},
};
use crate::base::{Clock, Nanos};

/// One clock against the counter.
#[derive(Clone, Debug, PartialEq)]
pub struct ClockModel {
    pub clock: Clock,
    /// `None` where the model holds for all CPUs.
    pub cpu: Option<u16>,
    /// In the order in which they were recorded. Never empty.
    pub segments: Vec<Segment>,
}

impl ClockModel {
    /// The segment that says most about the clock.
    pub fn longest(&self) -> &Segment {
        let longest = self.segments.iter().max_by_key(|segment| segment.during.width());
        longest.expect("a model has a segment")
    }

    pub fn during(&self, at: Nanos) -> Option<&Segment> {
        let segment = self.segments.get(self.segments.partition_point(|segment| segment.during.max < at))?;
        segment.during.contains(at).then_some(segment)
    }
}
