//! One line for several segments that follow each other.

use crate::{
    base::{Interval, Nanos, Span, arithmetic::saturate},
    conversion::{Line, ROUNDING_NS, Segment},
};

/// A part that has all but this share of the length keeps its line, and with it the uncertainty of
/// its rate, unless that makes the bound this many times wider.
const SMALL_SHARE: f64 = 1.0 / 16.0;
const DEAREST_KEEPING: f64 = 1.1;

/// The least-squares line through the parts' lines. Its bound pays for the bend.
pub fn merged(parts: &[Segment]) -> Option<Segment> {
    let (first, last) = (parts.first()?, parts.last()?);
    let longest = parts
        .iter()
        .max_by(|a, b| a.ticks().total_cmp(&b.ticks()))?;
    if parts.len() == 1 {
        return Some(*first);
    }
    let ticks = last.counter_end.ticks_since(first.counter_start);
    let bound_of = |line: &Line| {
        let bounds = parts.iter().map(|part| part.bound_of(line));
        bounds.fold(0.0, f64::max)
    };
    let refitted = refit(parts, longest, ticks).filter(|line| {
        longest.ticks() < (1.0 - SMALL_SHARE) * ticks
            || bound_of(&longest.line) > DEAREST_KEEPING * bound_of(line)
    });
    let mut whole = Segment {
        line: refitted.unwrap_or(longest.line),
        counter_start: first.counter_start,
        counter_end: last.counter_end,
        during: Interval::between(first.during.min, last.during.max),
        samples: parts.iter().map(|part| part.samples).sum(),
        support: parts.iter().map(|part| part.support).max()?,
        continues: first.continues,
        ..*longest
    };
    whole.set_bound(bound_of(&whole.line));
    if refitted.is_some() {
        whole.set_bound(whole.bound_ns + ROUNDING_NS);
        whole.rate_uncertainty = whole.bound_growth / whole.line.ns_per_tick();
        let off_line = |part: &Segment| {
            let apart = part.line.minus(&whole.line, part.middle()).abs();
            part.residual_ns.hypot(apart) * part.ticks() / ticks
        };
        whole.residual_ns = parts.iter().map(off_line).sum();
    }
    Some(whole)
}

/// Fits what the parts differ from the longest by, which is small enough for floats.
fn refit(parts: &[Segment], longest: &Segment, ticks: f64) -> Option<Line> {
    let middle = parts[0].counter_start.midpoint(parts.last()?.counter_end);
    let (mut area, mut moment) = (0.0, 0.0);
    for part in parts {
        let [start, end] = part.ends().map(|end| part.line.minus(&longest.line, end));
        let (height, length) = (start.midpoint(end), part.ticks());
        area += height * length;
        moment += height * length * part.middle().ticks_since(middle)
            + (end - start) * length * length / 12.0;
    }
    Line::new(
        middle,
        Nanos(saturate(longest.line.time(middle))).plus(Span::rounded(area / ticks)),
        longest.line.ns_per_tick() + 12.0 * moment / ticks.powi(3),
    )
}
