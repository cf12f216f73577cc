//! Measures what one `clock_gettime` costs on the clocksource that is in use.
//!
//! Each poll of the recorder reads `MONOTONIC_RAW` between two reads of MONOTONIC, a few times
//! over, and keeps the narrowest result. From the first of those reads to the third, exactly two
//! calls go by.

use crate::{
    base::{Span, stats::Histogram},
    recording::observation::Poll,
};

#[derive(Clone, Debug, Default)]
pub struct ReadCost {
    clocksource: String,
    two_reads_ns: Histogram,
    /// Whether the call enters the kernel, if the recorder found that out.
    pub enters_kernel: Option<bool>,
}

impl ReadCost {
    pub fn push(&mut self, poll: &Poll) {
        if poll.clocksource != self.clocksource {
            *self = Self::default();
            self.clocksource.clone_from(&poll.clocksource);
        }
        let width = poll.offsets.raw.width();
        self.two_reads_ns.add(width.0.try_into().unwrap_or(0));
        self.enters_kernel = poll.reads_enter_kernel;
    }

    /// The median cost of one call, to within 3%.
    pub fn typical(&self) -> Option<Span> {
        let two_reads_ns = self.two_reads_ns.percentile(50)?;
        Some(Span((two_reads_ns / 2).cast_signed()))
    }
}
