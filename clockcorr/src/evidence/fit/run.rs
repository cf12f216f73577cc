//! Fits one line to a *run* of consecutive samples and bounds its error, without keeping the
//! samples.
//!
//! By `rule.rs`, the clock stays between two samples inside the band that joins their brackets,
//! widened on each side by the *bend*, `spread * gap / 4`. The point of those bands that is
//! farthest from any line is on their convex hull, so only the hull is kept. `fit/mod.rs` has the
//! glossary.

use std::collections::VecDeque;

use super::{
    corridor::{Point, extend_hull},
    regression::{self, BLOCKS, Block},
    rule,
    select::Selected,
};
use crate::{
    base::{Interval, Nanos, Span, arithmetic::saturate, stats::median},
    conversion::{Line, Segment, Support},
    recording::observation::Sample,
};

/// A merged run whose hull has more corners than this keeps only a band around its line.
const MOST_CORNERS: usize = 64;

#[derive(Clone, Debug)]
pub struct Run {
    first: Sample,
    last: Sample,
    /// The first sample, which may be the last of the run before. It and `blocks` give the slope.
    first_block: Block,
    blocks: Vec<Block>,
    /// The weighted mean of the selected samples, which the line passes through.
    centre: Block,
    /// The upper and the lower hull, relative to the first sample.
    hulls: [VecDeque<Point>; 2],
    support: Support,
}

impl Run {
    pub fn new(first: &Sample, selected: &Selected) -> Self {
        Self {
            first: *first,
            last: *first,
            first_block: Block::of(&[selected.end]),
            blocks: Vec::new(),
            centre: centre_of(&selected.end.sample),
            hulls: Default::default(),
            support: Support::Line,
        }
    }

    /// Adds the gap up to `end`, in which the clock leaves the chord by at most `bend_ns`.
    pub fn extend(&mut self, end: &Sample, gap: &Selected, bend_ns: f64, support: Support) {
        let bend = Span::rounded(bend_ns.ceil());
        for sample in [self.last, *end] {
            let (low, high) = Point::ends_of(&sample.widened(bend), &self.first);
            self.add_corners([high], [low]);
        }
        self.blocks.extend(&gap.blocks);
        self.blocks.push(Block::of(&[gap.end]));
        self.centre.absorb(&centre_of(&gap.end.sample));
        self.last = *end;
        self.support = self.support.max(support);
    }

    fn add_corners(
        &mut self,
        upper: impl IntoIterator<Item = Point>,
        lower: impl IntoIterator<Item = Point>,
    ) {
        for point in upper {
            extend_hull(&mut self.hulls[0], point, 1);
        }
        for point in lower {
            extend_hull(&mut self.hulls[1], point, -1);
        }
    }

    /// Adds a run that begins at this one's last sample.
    pub fn append(&mut self, next: &Self) {
        let (by, _) = Point::ends_of(&next.first, &self.first);
        let [upper, lower] =
            (next.hulls.each_ref()).map(|hull| hull.iter().map(|own| own.plus(by)));
        self.add_corners(upper, lower);
        self.blocks.extend(&next.blocks);
        self.centre.absorb(&next.centre);
        self.last = next.last;
        self.support = self.support.max(next.support);
        self.shrink();
    }

    /// Bounds the run's memory, by merging its blocks and simplifying its hulls.
    pub fn shrink(&mut self) {
        if self.blocks.len() > 2 * BLOCKS {
            self.blocks = regression::regrouped(&self.blocks);
        }
        if self.hulls.iter().any(|hull| hull.len() > MOST_CORNERS)
            && let Some(segment) = self.segment()
        {
            let [first, last] = segment.ends().map(|counter| {
                let time = Nanos(saturate(segment.line.time(counter)));
                let on_line = Sample {
                    counter,
                    before: time,
                    after: time,
                    ..self.first
                };
                Point::ends_of(
                    &on_line.widened(Span::rounded(segment.bound_ns.ceil())),
                    &self.first,
                )
            });
            self.hulls = [[first.1, last.1].into(), [first.0, last.0].into()];
        }
    }

    /// The fitted line with its bound. `None` if the clock does not advance.
    pub fn segment(&self) -> Option<Segment> {
        let (first, last) = (&self.first, &self.last);
        let ticks = last.counter.ticks_since(first.counter);
        let blocks = regression::regrouped(&[&[self.first_block], &self.blocks[..]].concat());
        let (slope, uncertainty) = regression::slope(&blocks);
        let middle = first.counter.midpoint(last.counter);
        let line = Line::new(middle, self.centre.carried_to(middle, slope), slope)?;

        let corners = self.hulls.iter().flatten();
        let distances = corners.map(|corner| rule::far_end(&line, &corner.as_sample(first)));
        let bound_ns = rule::bound(distances.fold(0.0, f64::max), 0.0, ticks);
        let samples: u64 = blocks.iter().map(|block| block.samples).sum();
        // The true slope is off by most if the clock runs from one side of the bound to the other.
        let bound_growth = 2.0 * bound_ns / ticks;
        // Times are whole nanoseconds. Their rounding, of standard deviation 1 / sqrt(12), leaves
        // the slope a standard error of 1 / (ticks sqrt(samples)), and a 95% interval of twice
        // that.
        let by_rounding = 2.0 / (ticks * (samples as f64).sqrt());
        let uncertainty =
            uncertainty.map_or(bound_growth, |own| own.max(by_rounding).min(bound_growth));
        let residuals = blocks
            .iter()
            .map(|Block { first, .. }| rule::far_end(&line, first) - first.width().as_f64() / 2.0);
        Some(Segment {
            line,
            counter_start: first.counter,
            counter_end: last.counter,
            during: Interval::between(first.at, last.at),
            bound_ns,
            bound_growth,
            offset: Interval::exactly(Span::ZERO),
            rate_uncertainty: uncertainty / slope,
            residual_ns: median(residuals)?,
            samples,
            support: self.support,
            continues: false,
        })
    }
}

/// Weighs a sample by `(1 + width)^-4`. A read does not sit in the middle of its bracket, so the
/// narrowest brackets count far more than the rest.
fn centre_of(sample: &Sample) -> Block {
    Block::single(sample, (1.0 + sample.width().as_f64()).powi(-4))
}
