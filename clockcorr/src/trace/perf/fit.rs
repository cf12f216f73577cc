//! Compares a perf.data file with a recording, which is clockcorr's own measurement of a machine's
//! clocks ([`Evidence`] is its analysed form).
//! This checks that the two are of one boot.

use super::data::PerfData;
use crate::{
    base::{Clock, Span, Ticks, arithmetic::saturate, escape::quoted, units},
    conversion::{Axis, Converter},
    evidence::Evidence,
    trace::wall_pair::{PREEMPTION, WallPair},
};

/// The most time between a file and a recording that match. A recording may be made just before or
/// after perf runs. Over a longer time, the clock may have been adjusted or the machine rebooted.
const FARTHEST: Span = Span::from_secs(60);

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
    let pair = data.clock_data.map(|own| WallPair {
        clock: own.clock,
        clock_ns: own.clock_ns,
        wall_ns: own.wall_ns,
    });
    if let Some(apart_ns) = pair.and_then(|pair| pair.mismatch_ns(evidence, cpu, PREEMPTION)) {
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
