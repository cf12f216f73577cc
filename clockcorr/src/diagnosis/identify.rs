//! Lists the clocks and units that a bare number could be a timestamp in, for `clockcorr identify`.
//!
//! Each clock of the recording is tried in each unit, and so is the raw counter. Results that no
//! such clock could show are dropped, and the rest are ranked by their distance from the recording.

use serde::Serialize;

use crate::{
    base::{
        Clock, Nanos, Span, Ticks,
        arithmetic::{round, saturate},
        time::{SECOND, TAI_MINUS_UTC},
    },
    conversion::{Accuracy, Axis, Converted, Converter},
    evidence::Evidence,
    values::ranking,
};

const DAY: i128 = 86_400 * SECOND as i128;
/// A wall time is believed up to this far from the recording: twenty years.
const WALL_REACH_NS: i128 = 7305 * DAY;
const UNSET_TAI: &str =
    "that is TAI itself; the kernel's TAI offset is unset, so its CLOCK_TAI is not";
const IN_NAMESPACE: &str = "that is inside the time namespace; convert takes times outside it";
const SCALED: &str = "that is the counter scaled to time, from its own zero";
/// A candidate ties with the best one if `distance <= best + max(best, TIE)`.
const TIE: Span = Span::SECOND;

/// One clock and unit that the number could be in.
#[derive(Clone, Debug, Serialize)]
pub struct Candidate {
    pub clock: Clock,
    pub unit: &'static str,
    /// The wall time that it implies, if the model can tell.
    pub wall_ns: Option<Nanos>,
    /// The error of `wall_ns`.
    #[serde(flatten)]
    pub accuracy: Accuracy,
    /// How long before (negative) or after the recording it lies; zero within it.
    pub distance_ns: Span,
    /// It is one of several best candidates that cannot be told apart.
    pub tied: bool,
    /// How it was read, where clock and unit do not say it all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<&'static str>,
}

/// Returns the plausible candidates for the number `billionths / 10^9`, the nearest to the
/// recording first.
pub fn candidates(evidence: &Evidence, billionths: i128) -> Vec<Candidate> {
    let mut converters = evidence.first_converters();
    // The RTC stamps nothing, and would tie with the wall clock.
    if converters.len() > 1 {
        converters.retain(|converter| converter.clock() != Clock::Rtc);
    }
    let realtime = converters
        .iter()
        .find(|converter| converter.clock() == Clock::Realtime);
    let exact =
        |clock| ranking::interpretations(clock, billionths, SECOND).filter(|taken| taken.is_exact);
    // Every clock but the counter has the same units.
    let times: Vec<_> = exact(Clock::Monotonic)
        .filter_map(|taken| Some((Nanos(taken.value.try_into().ok()?), taken.unit?.symbol())))
        .collect();
    let mut found = Vec::new();
    for converter in &converters {
        for &(time, unit) in &times {
            let candidate = as_time(converter, realtime, time, unit);
            let shifted = known_shift(evidence, converter.clock()).and_then(|(shift, note)| {
                Some(Candidate {
                    note: Some(note),
                    ..as_time(converter, realtime, time.plus(-shift), unit)?
                })
            });
            let both = candidate.into_iter().chain(shifted);
            found.extend(both.min_by_key(|candidate| candidate.distance_ns.abs()));
        }
    }
    if let Some(main) = converters.first() {
        for ticks in exact(Clock::Counter).filter_map(|taken| taken.value.try_into().ok()) {
            found.extend(as_counter(main, realtime, Ticks(ticks)));
        }
        for &(time, unit) in &times {
            found.extend(as_scaled_counter(evidence, main, realtime, time, unit));
        }
    }
    ranking::rank(&mut found, Span::MILLISECOND, |own| own.distance_ns);
    let best = found
        .first()
        .map_or(Span::ZERO, |best| best.distance_ns.abs());
    let reach = best + best.max(TIE);
    let tied = found.partition_point(|candidate| candidate.distance_ns.abs() <= reach);
    for candidate in &mut found[..tied] {
        candidate.tied = tied > 1;
    }
    found
}

/// Returns an offset by which some programs see `clock` ahead of the recorded values, and a note
/// that tells the user why.
fn known_shift(evidence: &Evidence, clock: Clock) -> Option<(Span, &'static str)> {
    let namespace = evidence.start.host.time_namespace;
    match clock {
        Clock::Tai if evidence.state.tai_offset_s() == Some(0) => Some((TAI_MINUS_UTC, UNSET_TAI)),
        Clock::Monotonic | Clock::MonotonicRaw => Some((namespace?.monotonic_ns, IN_NAMESPACE)),
        Clock::Boottime => Some((namespace?.boottime_ns, IN_NAMESPACE)),
        _ => None,
    }
}

/// Returns how far `value` lies after the range `(first, last)`, or before it if negative.
fn distance((first, last): (i128, i128), value: i128) -> i128 {
    ranking::distance((first.min(last), last), (value, value))
}

/// A clock that starts at boot may be past the recording by at most `max(now_ns, one day)`, where
/// `now_ns` is its last recorded value.
fn is_plausible_since_boot(distance_ns: i128, now_ns: i128) -> bool {
    distance_ns <= now_ns.max(DAY)
}

fn wall_time(converted: Option<Converted<Nanos>>) -> (Option<Nanos>, Accuracy) {
    converted.map_or((None, Accuracy::UNKNOWN), |wall| {
        (Some(wall.value), wall.accuracy())
    })
}

/// Tries the number as a time on the converter's clock.
fn as_time(
    converter: &Converter,
    realtime: Option<&Converter>,
    time: Nanos,
    unit: &'static str,
) -> Option<Candidate> {
    let (clock, span) = (converter.clock(), converter.span(Axis::Time));
    let distance_ns = distance(span, time.0.into());
    let is_plausible = if clock.can_be_stepped() {
        distance_ns.abs() <= WALL_REACH_NS
    } else {
        distance_ns == 0 || (time >= Nanos(0) && is_plausible_since_boot(distance_ns, span.1))
    };
    let (wall_ns, accuracy) = if clock == Clock::Realtime {
        (Some(time), Accuracy::EXACT)
    } else {
        wall_time(realtime.and_then(|realtime| converter.time_in(realtime, time).ok()))
    };
    is_plausible.then(|| Candidate {
        clock,
        unit,
        wall_ns,
        accuracy,
        distance_ns: Span(saturate(distance_ns)),
        tied: false,
        note: None,
    })
}

/// Tries the number as ticks of the counter.
fn as_counter(main: &Converter, realtime: Option<&Converter>, counter: Ticks) -> Option<Candidate> {
    let (span, ns_per_tick) = (
        main.span(Axis::Counter),
        main.pieces().next()?.line.ns_per_tick(),
    );
    let [distance_ns, now_ns] =
        [distance(span, counter.0.into()), span.1].map(|ticks| round(ticks as f64 * ns_per_tick));
    let (wall_ns, accuracy) = wall_time(realtime.and_then(|realtime| realtime.time(counter).ok()));
    is_plausible_since_boot(distance_ns.into(), now_ns.into()).then_some(Candidate {
        clock: Clock::Counter,
        unit: "ticks",
        wall_ns,
        accuracy,
        distance_ns: Span(distance_ns),
        tied: false,
        note: None,
    })
}

/// Tries the number as `counter / nominal frequency`, which drivers and loggers use as a time.
fn as_scaled_counter(
    evidence: &Evidence,
    main: &Converter,
    realtime: Option<&Converter>,
    time: Nanos,
    unit: &'static str,
) -> Option<Candidate> {
    let fitted_hz = main.pieces().next()?.line.hz();
    let hz = evidence
        .declared
        .as_ref()
        .map_or(fitted_hz, |declared| declared.hz);
    let ticks = round(time.since(Nanos(0)).as_secs_f64() * hz);
    Some(Candidate {
        unit,
        note: Some(SCALED),
        // The frequency that it was scaled by is a guess.
        accuracy: Accuracy::UNKNOWN,
        ..as_counter(main, realtime, Ticks(ticks.try_into().ok()?))?
    })
}
