//! Which clock and unit a bare number could be in.

use serde::Serialize;

use crate::{
    base::{
        Clock, Nanos, Span, Ticks, TimeUnit,
        arithmetic::{round, saturate},
        time::{MILLISECOND, SECOND},
    },
    conversion::{Axis, Converter},
    evidence::Evidence,
};

const DAY: i128 = 86_400 * SECOND as i128;
/// A wall time is believed up to this far from the recording: twenty years.
const WALL_REACH_NS: i128 = 7305 * DAY;
/// Readings this close in distance, or within a factor of two, are equally likely.
const TIE: Span = Span::SECOND;

#[derive(Clone, Debug, Serialize)]
pub struct Candidate {
    pub clock: Clock,
    pub unit: &'static str,
    /// The wall time that it implies, if the model can tell.
    pub wall_ns: Option<Nanos>,
    /// How long before (negative) or after the recording it lies; zero within it.
    pub distance_ns: Span,
    /// It is one of several best readings that cannot be told apart.
    pub tied: bool,
}

/// The plausible readings of `billionths / 10^9`, the nearest to the recording first.
pub fn candidates(evidence: &Evidence, billionths: i128) -> Vec<Candidate> {
    let converters = evidence.first_converters();
    let realtime = converters
        .iter()
        .find(|converter| converter.clock() == Clock::Realtime);
    let mut found = Vec::new();
    for converter in &converters {
        for unit in TimeUnit::ALL {
            let scaled = billionths
                .checked_mul(unit.ns().into())
                .filter(|scaled| scaled % i128::from(SECOND) == 0);
            let time = scaled.and_then(|scaled| (scaled / i128::from(SECOND)).try_into().ok());
            found.extend(
                time.and_then(|time| as_time(converter, realtime, Nanos(time), unit.symbol())),
            );
        }
    }
    if billionths % i128::from(SECOND) == 0 {
        let counter = (billionths / i128::from(SECOND)).try_into().ok().map(Ticks);
        found.extend(
            converters
                .first()
                .zip(counter)
                .and_then(|(main, counter)| as_counter(main, realtime, counter)),
        );
    }
    // Clocks that are nanoseconds apart keep the order of how commonly they are used.
    found.sort_by_key(|candidate| candidate.distance_ns.abs().0 / MILLISECOND);
    let best = found
        .first()
        .map_or(Span::ZERO, |best| best.distance_ns.abs());
    let reach = best + best.max(TIE);
    let tied = found.partition_point(|candidate| candidate.distance_ns.abs() <= reach);
    found
        .iter_mut()
        .take(tied)
        .for_each(|candidate| candidate.tied = tied > 1);
    found
}

fn distance((first, last): (i128, i128), value: i128) -> i128 {
    value - value.clamp(first.min(last), last)
}

/// A clock that starts at boot is not believed past twice its reading.
fn is_plausible_since_boot(distance_ns: i128, now_ns: i128) -> bool {
    distance_ns <= now_ns.max(DAY)
}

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
    let wall = || {
        if clock == Clock::Realtime {
            Some(time)
        } else {
            Some(converter.time_in(realtime?, time).ok()?.value)
        }
    };
    is_plausible.then(|| Candidate {
        clock,
        unit,
        wall_ns: wall(),
        distance_ns: Span(saturate(distance_ns)),
        tied: false,
    })
}

fn as_counter(main: &Converter, realtime: Option<&Converter>, counter: Ticks) -> Option<Candidate> {
    let (span, ns_per_tick) = (
        main.span(Axis::Counter),
        main.pieces().next()?.line.ns_per_tick(),
    );
    let [distance_ns, now_ns] =
        [distance(span, counter.0.into()), span.1].map(|ticks| round(ticks as f64 * ns_per_tick));
    is_plausible_since_boot(distance_ns.into(), now_ns.into()).then(|| Candidate {
        clock: Clock::Counter,
        unit: "ticks",
        wall_ns: realtime.and_then(|realtime| Some(realtime.time(counter).ok()?.value)),
        distance_ns: Span(distance_ns),
        tied: false,
    })
}
