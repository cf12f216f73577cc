//! Compares a perf.data file with a recording, which is clockcorr's own measurement of a machine's
//! clocks ([`Evidence`] is its analysed form).
//! This checks that the two are of one boot.

use super::data::PerfData;
use crate::{
    base::{Clock, Span, Ticks, arithmetic::saturate, escape::quoted, time::MILLISECOND, units},
    conversion::{Axis, Converter},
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
