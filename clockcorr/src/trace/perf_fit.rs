//! A recording beside a perf.data file: whether they belong together, and the one line that perf can take.

use super::perf::PerfData;
use crate::{
    base::{
        Clock, Interval, Nanos, Span, Ticks, arithmetic::saturate, escape::quoted, time::MILLISECOND, units,
    },
    conversion::{Axis, Converter, Line, ROUNDING_NS, Segment, Triple},
    model::Model,
};

/// A recording may be made just before or after perf's. Further off, a time daemon or a reboot may
/// well lie between them.
const FARTHEST: Span = Span::from_secs(60);
/// perf reads its two clocks with nothing to stop it being preempted between them. Two boots differ
/// by far more.
const CLOCK_DATA_TOLERANCE_NS: u64 = 100 * MILLISECOND.unsigned_abs();

/// The signs that `model` is not of the machine and the time that `data` is of.
pub fn mismatches(data: &PerfData, model: &Model, cpu: Option<u16>) -> Vec<String> {
    let converter = |clock| model.converter(clock, cpu.or(model.first_cpu())).ok();
    let ours = &model.evidence.start.host.kernel;
    let kernel = data.kernel.as_ref().filter(|theirs| !ours.is_empty() && *theirs != ours).map(|theirs| {
        format!("the file is from kernel {}, and the recording from {}", quoted(theirs), quoted(ours))
    });
    let span = || {
        let (span, clock) = data.span.zip(data.clock().ok())?;
        let (first, last) = if let Some(converter) = converter(clock) {
            converter.span(Axis::Time)
        } else {
            // A table has one clock, so the counter is all that the two have in common.
            let conversion =
                data.time_conv.filter(|conversion| conversion.is_usable() && conversion.clock == clock)?;
            let (first, last) = converter(*model.clocks().first()?)?.span(Axis::Counter);
            let time = |counter: i128| conversion.time(Ticks(counter.try_into().unwrap_or(0))).unwrap_or(0);
            (time(first), time(last))
        };
        let apart = Span(saturate((first - i128::from(span.max.0)).max(i128::from(span.min.0) - last)));
        (apart > FARTHEST)
            .then(|| format!("the file's time span is {} from the recording's", units::ns(apart)))
    };
    let wall = || {
        let pair = data.clock_data?;
        let predicted = converter(pair.clock)?.time_in(&converter(Clock::Realtime)?, pair.clock_ns).ok()?;
        let apart = predicted.value.0.abs_diff(pair.wall_ns.0);
        (apart > predicted.bound_ns.saturating_add(CLOCK_DATA_TOLERANCE_NS)).then(|| {
            format!(
                "the wall time in the file's CLOCK_DATA is {} from the recording's",
                units::span(apart as f64)
            )
        })
    };
    [kernel, span(), wall()].into_iter().flatten().collect()
}

/// The conversion for a span of time, and the most that it is off there. `None` if the clock jumps in
/// the span, or the span is before the counter's zero.
pub fn one_line(converter: &Converter, span: Interval<Nanos>) -> Option<(Triple, f64)> {
    let (pieces, [start, end]) = converter.between(span)?;
    let (first, last) = (pieces.first()?, pieces.last()?);
    let rise = (last.line.time(end) - first.line.time(start)) as f64;
    let chord = Line::new(start, Nanos(saturate(first.line.time(start))), rise / end.since(start) as f64);
    let error_of = |triple: &Triple| {
        let at = |piece: &Segment, counter: Ticks| {
            (triple.time(counter) - piece.line.time(counter)).abs() as f64 + piece.bound_at(counter)
        };
        let corners = pieces
            .iter()
            .flat_map(|piece| piece.ends().map(|counter| at(piece, counter.max(start).min(end))));
        corners.fold(at(first, start).max(at(last, end)), f64::max) + 2.0 * ROUNDING_NS
    };
    let lines = pieces.iter().map(|piece| piece.line).chain(chord.filter(|_| pieces.len() > 1));
    let triples = lines.map(|line| line.triple(start.midpoint(end)));
    triples.map(|triple| (triple, error_of(&triple))).min_by(|a, b| a.1.total_cmp(&b.1))
}
