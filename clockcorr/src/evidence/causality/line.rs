//! The straight line through one stretch of limits on the shift between two clocks, and the most that it is wrong.
//!
//! A *limit* says that the shift was at least, or at most, some value at one time. Its *slack* is its distance from
//! the line. The *drift* is the line's slope.

use std::collections::VecDeque;

use crate::{
    base::{
        Interval, Nanos, Span,
        limits::{
            HARDEST_STEERING,
            traces::{CALM_ENDS, FEW_LIMITS, PARTS, TILT},
        },
    },
    conversion::{AlignedStretch, Claim},
};

/// Each of two clocks can be steered this hard, and in opposite directions.
const STEEPEST: f64 = 2.0 * HARDEST_STEERING;
/// Halving the range of drifts so often leaves less than a nanosecond in a day.
const HALVINGS: u32 = 48;

/// What a fit takes for granted.
#[derive(Clone, Copy)]
pub struct Terms {
    /// How far the true drift can be from the line's, besides what the limits leave open.
    pub wander: f64,
    /// How far the drifts of the neighbouring stretches are from this one's.
    pub neighbours: f64,
    /// So many limits of each side, before an event and after it, bound its error.
    pub nearest: usize,
    /// The clocks are taken to be straight. The errors hold even so if one stepped or slewed hard once nearby, but not if that
    /// was near an end of the limits.
    pub is_straight: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Limit {
    pub at: Nanos,
    pub shift: Span,
    pub place: u32,
    pub is_lower: bool,
}

impl Limit {
    /// Its time and its shift less those of `origin`, in ns.
    #[inline]
    fn relative_to(&self, origin: &Self) -> (f64, f64) {
        (
            self.at.since(origin.at).as_f64(),
            (self.shift - origin.shift).as_f64(),
        )
    }
}

/// The lines of one drift that keep to some limits. Their heights count from the first limit, in ns.
#[derive(Clone, Copy)]
struct Band {
    drift: f64,
    lowest: f64,
    highest: f64,
    /// How fast its width grows with the drift.
    widening: f64,
}

impl Band {
    fn of(limits: &[Limit], drift: f64) -> Self {
        // The height and the time of the tightest upper limit, and of the tightest lower one with its height negated.
        let mut tightest = [(f64::INFINITY, 0.0); 2];
        for limit in limits {
            let (time, shift) = limit.relative_to(&limits[0]);
            let side = usize::from(limit.is_lower);
            let height = (shift - drift * time) * [1.0, -1.0][side];
            if height < tightest[side].0 {
                tightest[side] = (height, time);
            }
        }
        let [upper, lower] = tightest;
        Self {
            drift,
            lowest: -lower.0,
            highest: upper.0,
            widening: lower.1 - upper.1,
        }
    }

    /// It is negative if no line of this drift keeps to the limits, and infinite if those are all on one side.
    fn width(&self) -> f64 {
        self.highest - self.lowest
    }

    /// Bisects towards the widest band, as the width is a concave function of the drift. Each band comes with
    /// how far its drift may be from the best.
    fn search(limits: &[Limit]) -> impl Iterator<Item = (Self, f64)> {
        let (mut drift, mut reach) = (0.0, STEEPEST);
        (0..HALVINGS).map(move |_| {
            let found = (Self::of(limits, drift), reach);
            reach /= 2.0;
            drift += reach.copysign(found.0.widening);
            found
        })
    }
}

/// Whether a straight line keeps to all the `limits`.
pub fn has_line(limits: &[Limit]) -> bool {
    let has_hope = |(band, reach): &(Band, f64)| band.width() + band.widening.abs() * reach >= 0.0;
    Band::search(limits)
        .take_while(has_hope)
        .any(|(band, _)| band.width() >= 0.0)
}

/// Fits a line to `limits` that have one.
pub fn fit(limits: &[Limit], terms: Terms) -> AlignedStretch {
    let Terms {
        wander,
        neighbours,
        nearest,
        is_straight,
    } = terms;
    let origin = &limits[0];
    let of_side = |is_lower| limits.iter().filter(move |own| own.is_lower == is_lower);
    let span_of = |is_lower| {
        of_side(is_lower)
            .map(|own| Interval::between(own.at, own.at))
            .reduce(Interval::hull)
    };
    let spans = span_of(true).zip(span_of(false));
    let two_sided_ns = spans.and_then(|(one, other)| one.intersect(other));
    let two_sided_ns = two_sided_ns.map_or(0.0, |span| span.width().as_f64());

    let (drift, height) = choose_line(limits, two_sided_ns > 0.0);
    let slack = |limit: &Limit| {
        let (time, shift) = limit.relative_to(origin);
        (shift - drift * time - height).abs()
    };
    let usual_slack = |is_lower| {
        let slacks: Vec<f64> = of_side(is_lower).map(slack).collect();
        let count = (slacks.len() / PARTS).clamp(1, PARTS);
        let parts = slacks.chunks(slacks.len().div_ceil(count).max(1));
        parts
            .map(|part| part.iter().copied().fold(f64::MAX, f64::min))
            .fold(0.0, f64::max)
    };
    let round_trip_ns = usual_slack(true) + usual_slack(false);
    // A straight clock's drift is that of some line that keeps to the limits, or is none if a hidden step has tilted the line.
    let farthest = if is_straight {
        farthest_drift(limits, drift).max(drift.abs())
    } else {
        STEEPEST + drift.abs()
    };
    let tilt_over = |ns: f64| TILT * round_trip_ns / ns.max(0.0);
    // A line may only be tilted across a step, if it is short or if the step lies in a long pause. The true drift is then
    // that of a neighbour, or none.
    let pauses = limits
        .array_windows()
        .map(|[one, next]| next.at.since(one.at));
    let pause_ns = pauses.max().unwrap_or_default().as_f64();
    let drift_error = tilt_over(two_sided_ns)
        .min(farthest)
        .max(tilt_over(two_sided_ns - pause_ns).min(neighbours.max(drift.abs())))
        .max(f64::from(limits.len() < FEW_LIMITS) * neighbours);
    let growth = drift_error + wander;

    let mut errors: Vec<(Nanos, f64)> = limits.iter().map(|limit| (limit.at, 0.0)).collect();
    let calm_ends = if is_straight { CALM_ENDS } else { 1 };
    for is_lower in [true, false] {
        let slacks: Vec<(Nanos, f64)> = of_side(is_lower).map(|own| (own.at, slack(own))).collect();
        let (mut passed, calm) = (0, calm_ends.min(slacks.len()));
        for (limit, (at, error_ns)) in limits
            .iter()
            .zip(&mut errors)
            .filter(|_| !slacks.is_empty())
        {
            let next = passed.min(slacks.len() - calm);
            passed += usize::from(limit.is_lower == is_lower);
            let earlier = &slacks[passed.saturating_sub(nearest)..passed.max(calm)];
            let later = &slacks[next..slacks.len().min(next + nearest)];
            let least = |slacks: &[(Nanos, f64)], growth: f64| {
                let carried = slacks
                    .iter()
                    .map(|(own, ns)| ns + growth * at.since(*own).abs().as_f64());
                carried.fold(f64::MAX, f64::min)
            };
            // If the clocks kept to their rates, the limits before and after all hold. If they did not, those on the
            // side where nothing happened still do.
            *error_ns = error_ns
                .max(least(earlier, growth).min(least(later, growth)))
                .max(least(earlier, drift_error))
                .max(least(later, drift_error));
        }
    }
    let own = errors.clone();
    spread(own.iter().zip(&mut errors), 2.0 * round_trip_ns);
    spread(own.iter().zip(&mut errors).rev(), 2.0 * round_trip_ns);
    errors.sort_by_key(|(at, _)| *at);
    errors.dedup_by(|later, kept| {
        let is_same_time = later.0 == kept.0;
        if is_same_time {
            kept.1 = kept.1.max(later.1);
        }
        is_same_time
    });
    AlignedStretch {
        origin: origin.at,
        shift: origin.shift + Span::rounded(height),
        drift,
        drift_error,
        growth,
        reach: Interval::between(errors[0].0, errors[errors.len() - 1].0),
        errors,
        places: origin.place..=limits[limits.len() - 1].place,
        claim: if spans.is_some() {
            Claim::Bound
        } else {
            Claim::Nothing
        },
    }
}

/// Returns how far from `drift` that of a line can be, if it keeps to the limits.
fn farthest_drift(limits: &[Limit], drift: f64) -> f64 {
    let (mut possible, mut impossible) = (0.0_f64, 2.0 * STEEPEST);
    for _ in 0..HALVINGS {
        let distance = possible.midpoint(impossible);
        let fits = |own: f64| Band::of(limits, own).width() >= 0.0;
        if fits(drift - distance) || fits(drift + distance) {
            possible = distance;
        } else {
            impossible = distance;
        }
    }
    impossible
}

/// Returns the drift and the height of the line that keeps farthest from the limits. It has no drift, and no shift
/// either, where that keeps at least half as far.
fn choose_line(limits: &[Limit], shows_drift: bool) -> (f64, f64) {
    let level = Band::of(limits, 0.0);
    if level.width().is_infinite() {
        return (
            0.0,
            if level.lowest.is_finite() {
                level.lowest
            } else {
                level.highest
            },
        );
    }
    // The search ends when less than a nanosecond can be gained.
    let mut may_gain = true;
    let bands = Band::search(limits).map_while(|(band, reach)| {
        std::mem::replace(&mut may_gain, band.widening.abs() * reach >= 1.0).then_some(band)
    });
    let widest = bands
        .max_by(|a, b| a.width().total_cmp(&b.width()))
        .unwrap_or(level);
    if level.width() < f64::from(shows_drift) * widest.width() / 2.0 {
        return (widest.drift, widest.lowest.midpoint(widest.highest));
    }
    let (middle, unshifted) = (
        level.lowest.midpoint(level.highest),
        -limits[0].shift.as_f64(),
    );
    let is_near = (unshifted - middle).abs() <= level.width() / 4.0;
    (0.0, if is_near { unshifted } else { middle })
}

/// Makes each error count for `reach_ns` after its time, since a limit speaks of the other clock as it was when the
/// packet left or arrived there. Each error comes with the one to be widened, and they may be in reverse.
fn spread<'a>(
    errors: impl Iterator<Item = (&'a (Nanos, f64), &'a mut (Nanos, f64))>,
    reach_ns: f64,
) {
    // The errors that still count, the largest first.
    let mut counting = VecDeque::<(Nanos, f64)>::new();
    for (&(at, error_ns), (_, widened_ns)) in errors {
        while counting.pop_back_if(|(_, ns)| *ns <= error_ns).is_some() {}
        counting.push_back((at, error_ns));
        while counting
            .pop_front_if(|(own, _)| at.since(*own).abs().as_f64() > reach_ns)
            .is_some()
        {}
        *widened_ns = widened_ns.max(counting[0].1);
    }
}
