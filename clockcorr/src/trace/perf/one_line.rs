//! Reduces a recording's piecewise linear model of a clock to one straight line, which is all that
//! perf's `TIME_CONV` record can hold.

use crate::{
    base::{Interval, Nanos, Ticks, arithmetic::saturate},
    conversion::{Accuracy, Axis, Converter, Line, ROUNDING_NS, Segment, Triple},
};

/// How many of the longest segments are tried as the one line. Each try visits every segment.
const LINES_TRIED: usize = 16;

/// Chooses one linear conversion from the counter for `span`, and returns it with its largest error
/// there. The candidates are the lines of the longest segments, and the chord across the span.
///
/// Returns `None` if the clock jumps in the span, or the span is before the counter's zero.
pub fn one_line(converter: &Converter, span: Interval<Nanos>) -> Option<(Triple, Accuracy)> {
    let (segments, [start, end]) = converter.between(span)?;
    let (first, last) = (segments.first()?, segments.last()?);
    let rise = (last.line.time(end) - first.line.time(start)) as f64;
    let chord = Line::new(
        start,
        Nanos(saturate(first.line.time(start))),
        rise / end.since(start) as f64,
    );
    // The error is |candidate - segment's line| + segment's bound, taken at the ends of each segment.
    let error_of = |triple: &Triple| {
        let at = |segment: &Segment, counter: Ticks| {
            (triple.time(counter) - segment.line.time(counter)).abs() as f64
                + segment.bound_at(counter)
        };
        let corners = segments.iter().flat_map(|segment| {
            segment
                .ends()
                .map(|counter| at(segment, counter.max(start).min(end)))
        });
        corners.fold(at(first, start).max(at(last, end)), f64::max) + 2.0 * ROUNDING_NS
    };
    let mut longest: Vec<&Segment> = segments.iter().collect();
    longest.sort_by(|a, b| b.ticks().total_cmp(&a.ticks()));
    let lines = longest
        .into_iter()
        .take(LINES_TRIED)
        .map(|segment| segment.line)
        .chain(chord.filter(|_| segments.len() > 1));
    let triples = lines.map(|line| line.triple(start.midpoint(end)));
    let (triple, error_ns) = triples
        .map(|triple| (triple, error_of(&triple)))
        .min_by(|a, b| a.1.total_cmp(&b.1))?;
    let is_within = is_recorded(converter, span);
    let claims = segments
        .iter()
        .map(|segment| converter.claim_on(segment, is_within));
    Some((triple, Accuracy::rounded_up(claims.max()?, error_ns)))
}

/// Returns whether `span` lies between the recording's first sample and its last.
pub fn is_recorded(converter: &Converter, span: Interval<Nanos>) -> bool {
    let (first, last) = converter.span(Axis::Time);
    first <= span.min.0.into() && last >= span.max.0.into()
}
