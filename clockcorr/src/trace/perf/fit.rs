//! Compares a perf.data file with a recording, which is clockcorr's own measurement of a machine's
//! clocks ([`Evidence`] is its analysed form).
//!
//! This checks that the two are of one boot. It also reduces the recording's piecewise linear model
//! of a clock to one straight line, which is all that perf's `TIME_CONV` record can hold.

use super::data::PerfData;
use crate::{
    base::{
        Clock, Interval, Nanos, Span, Ticks, arithmetic::saturate, escape::quoted,
        time::MILLISECOND, units,
    },
    conversion::{Accuracy, Axis, Converter, Line, ROUNDING_NS, Segment, Triple},
    evidence::Evidence,
};

/// The most time between a file and a recording that match. A recording may be made just before or
/// after perf runs. Over a longer time, the clock may have been adjusted or the machine rebooted.
const FARTHEST: Span = Span::from_secs(60);
/// How far the wall time in a file's `CLOCK_DATA` may be off, beyond the recording's own error.
/// perf can be preempted between its reads of the two clocks. Two boots differ by far more.
const CLOCK_DATA_TOLERANCE_NS: u64 = 100 * MILLISECOND.unsigned_abs();

/// Lists, as phrases for the user, the signs that the file and the recording are not of the same
/// machine and time. A perf.data file has no boot id to compare.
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

/// Lists the [`mismatches`] that hold however far apart in time the two were made: another kernel
/// release, or another offset of the wall clock.
pub fn signs_of_other_boot(data: &PerfData, evidence: &Evidence, cpu: Option<u16>) -> Vec<String> {
    let converter = |clock| evidence.converter(clock, cpu.or(evidence.first_cpu())).ok();
    let mut signs = Vec::new();
    let recorded_kernel = &evidence.start.host.kernel;
    if let Some(file_kernel) = &data.kernel
        && !recorded_kernel.is_empty()
        && file_kernel != recorded_kernel
    {
        signs.push(format!(
            "the file is from kernel {}, and the recording from {}",
            quoted(file_kernel),
            quoted(recorded_kernel)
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

/// Returns the time between the file and the recording, which is negative if they overlap.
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
        // The recording lacks the file's clock, so their spans are compared through the counter.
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

/// Returns how far the file's wall time is from the recording's, in ns, if that is too far for one
/// boot.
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
