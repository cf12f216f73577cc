//! A recording beside a perf.data file: whether they belong together, and the one line that perf
//! can take.

use super::data::PerfData;
use crate::{
    base::{
        Clock, Interval, Nanos, Span, Ticks, arithmetic::saturate, escape::quoted,
        time::MILLISECOND, units,
    },
    conversion::{Accuracy, Axis, Converter, Line, ROUNDING_NS, Segment, Triple},
    evidence::Evidence,
};

/// A recording may be made just before or after perf's. Further off, a time daemon or a reboot may
/// well lie between them.
const FARTHEST: Span = Span::from_secs(60);
/// perf reads its two clocks with nothing to stop it being preempted between them. Two boots differ
/// by far more.
const CLOCK_DATA_TOLERANCE_NS: u64 = 100 * MILLISECOND.unsigned_abs();

/// The signs that `evidence` is not of the machine and the time that `data` is of. A perf.data file
/// names no boot, so these are all there is to go by.
pub fn mismatches(data: &PerfData, evidence: &Evidence, cpu: Option<u16>) -> Vec<String> {
    let converter = |clock| evidence.converter(clock, cpu.or(evidence.first_cpu())).ok();
    let mut signs = signs_of_other_boot(data, evidence, cpu);
    if let Some(apart) = spans_apart(data, evidence, converter)
        && apart > FARTHEST
    {
        signs.push(format!(
            "the file's time span is {} from the recording's",
            units::ns(apart)
        ));
    }
    signs
}

/// Those of the signs that hold however far apart in time the two were made.
pub fn signs_of_other_boot(data: &PerfData, evidence: &Evidence, cpu: Option<u16>) -> Vec<String> {
    let converter = |clock| evidence.converter(clock, cpu.or(evidence.first_cpu())).ok();
    let mut signs = Vec::new();
    let ours = &evidence.start.host.kernel;
    if let Some(theirs) = &data.kernel
        && !ours.is_empty()
        && theirs != ours
    {
        signs.push(format!(
            "the file is from kernel {}, and the recording from {}",
            quoted(theirs),
            quoted(ours)
        ));
    }
    if let Some(apart_ns) = wall_times_apart(data, converter) {
        signs.push(format!(
            "the wall time in the file's CLOCK_DATA is {} from the recording's",
            units::span(apart_ns as f64)
        ));
    }
    signs
}

/// The time between the file and the recording; negative if they overlap.
fn spans_apart(
    data: &PerfData,
    evidence: &Evidence,
    converter: impl Fn(Clock) -> Option<Converter>,
) -> Option<Span> {
    let span = data.span?;
    let clock = data.clock().ok()?;
    let (first, last) = if let Some(converter) = converter(clock) {
        converter.span(Axis::Time)
    } else {
        // A table has one clock, so the counter is all that the two have in common.
        let line = data.stated_line().filter(|line| line.clock == clock)?;
        let (first, last) = converter(evidence.models.first()?.clock)?.span(Axis::Counter);
        let time = |counter: i128| {
            line.time(Ticks(counter.try_into().unwrap_or(0)))
                .map_or(0, |time| time.0)
        };
        (time(first), time(last))
    };
    let after_file = first - i128::from(span.max.0);
    let before_file = i128::from(span.min.0) - last;
    Some(Span(saturate(after_file.max(before_file))))
}

/// How far the file's wall time is from the recording's, if that is too far for one boot.
fn wall_times_apart(
    data: &PerfData,
    converter: impl Fn(Clock) -> Option<Converter>,
) -> Option<u64> {
    let pair = data.clock_data?;
    let realtime = converter(Clock::Realtime)?;
    let predicted = converter(pair.clock)?
        .time_in(&realtime, pair.clock_ns)
        .ok()?;
    let apart_ns = predicted.value.0.abs_diff(pair.wall_ns.0);
    let tolerance = predicted.accuracy().widened(CLOCK_DATA_TOLERANCE_NS);
    (apart_ns > tolerance.ns()?).then_some(apart_ns)
}

/// Each is held against every piece.
const LINES_TRIED: usize = 16;

/// The conversion for a span of time, and how far it is off there. `None` if the clock jumps
/// in the span, or the span is before the counter's zero.
pub fn one_line(converter: &Converter, span: Interval<Nanos>) -> Option<(Triple, Accuracy)> {
    let (pieces, [start, end]) = converter.between(span)?;
    let (first, last) = (pieces.first()?, pieces.last()?);
    let rise = (last.line.time(end) - first.line.time(start)) as f64;
    let chord = Line::new(
        start,
        Nanos(saturate(first.line.time(start))),
        rise / end.since(start) as f64,
    );
    let error_of = |triple: &Triple| {
        let at = |piece: &Segment, counter: Ticks| {
            (triple.time(counter) - piece.line.time(counter)).abs() as f64 + piece.bound_at(counter)
        };
        let corners = pieces.iter().flat_map(|piece| {
            piece
                .ends()
                .map(|counter| at(piece, counter.max(start).min(end)))
        });
        corners.fold(at(first, start).max(at(last, end)), f64::max) + 2.0 * ROUNDING_NS
    };
    let mut longest: Vec<&Segment> = pieces.iter().collect();
    longest.sort_by(|a, b| b.ticks().total_cmp(&a.ticks()));
    let lines = longest
        .into_iter()
        .take(LINES_TRIED)
        .map(|piece| piece.line)
        .chain(chord.filter(|_| pieces.len() > 1));
    let triples = lines.map(|line| line.triple(start.midpoint(end)));
    let (triple, error_ns) = triples
        .map(|triple| (triple, error_of(&triple)))
        .min_by(|a, b| a.1.total_cmp(&b.1))?;
    let is_within = is_recorded(converter, span);
    let claims = pieces
        .iter()
        .map(|piece| converter.claim_on(piece, is_within));
    Some((triple, Accuracy::rounded_up(claims.max()?, error_ns)))
}

/// Whether a span of time lies between the first sample and the last.
pub fn is_recorded(converter: &Converter, span: Interval<Nanos>) -> bool {
    let (first, last) = converter.span(Axis::Time);
    first <= span.min.0.into() && last >= span.max.0.into()
}
