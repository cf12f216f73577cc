//! How far the clock may have left the chord between two knots.
//!
//! Nothing was seen there, so this rests on an assumption: that the rate changed no more abruptly
//! between the two than it did at them and at the knots nearby. With `h` the length of the link and
//! `D` the change of rate from one link to the next:
//!
//! - A steady curve leaves the chord by `D h / 8`, and one kink by at most `D h / 4`.
//! - A step too small for the screen leaves it by up to `D h`. It shows as a change that the changes
//!   on either side do not lead one to expect: a surprise.
//! - A rate that changes many times in a link can stray and come back. The surprises nearby say how
//!   far.

use super::{
    link::{self, Link},
    screen::WINDOW,
};
use crate::base::stats::quantile;

/// What covers a curve or a kink, and what must be added for a step, in units of `D h`.
const CURVE: f64 = 0.25;
const STEP: f64 = 0.75;
/// Straying, in units of the upper quartile of the surprises. The first is for a rate that drifts,
/// the second for one that is set anew many times in each link.
const STRAYING: [f64; 2] = [1.0, 2.8];
/// The first and last links have one neighbour, so less is known of them.
const AT_AN_END: f64 = 1.25;
/// Fewer surprises have no quartile to speak of.
const FEWEST_SURPRISES: usize = 8;
/// In a link this many times longer than its neighbours, the clock may have run at any of their
/// rates.
const LONG_LINK: f64 = 2.5;
/// The share of reversals for the two kinds of [`STRAYING`]. Changes have a lag-1 correlation of
/// 1/4 under a random walk of the rate and of -1/2 under a white one.
const REVERSALS: [f64; 2] = [0.42, 0.67];
/// The running share starts at the worse of those, with the weight of a few knots.
const FIRST_GUESS_WEIGHT: f64 = 4.0;
const MOST_WEIGHT: f64 = 128.0;
/// A surprise of this many times a link's doubt is no noise. Where this share of them are such, the
/// straying is proven.
const REAL_SURPRISE: f64 = 1.8;
const SHARE_OF_REAL: f64 = 0.125;

#[derive(Clone, Copy, Debug, Default)]
pub struct Allowance {
    pub ns: f64,
    /// The part that the brackets at its ends prove to be needed.
    pub proven_ns: f64,
    /// The bend that is usual hereabouts, and not due to this link.
    pub lasting_ns: f64,
}

impl Allowance {
    /// A sample was seen this far from the chord, and it was hardly taken at the farthest point.
    pub fn with_miss(self, miss_ns: f64) -> Self {
        Self {
            ns: self.ns.max(2.0 * miss_ns.abs()),
            proven_ns: self.proven_ns.max(2.0 * miss_ns.abs()),
            ..self
        }
    }
}

/// Remembers whether changes of rate tend to be undone at the next knot.
#[derive(Clone, Debug)]
pub struct Bend {
    /// The share of changes that had the opposite sign of the one before.
    reversals: f64,
    weight: f64,
}

impl Default for Bend {
    fn default() -> Self {
        Self {
            reversals: REVERSALS[1],
            weight: FIRST_GUESS_WEIGHT,
        }
    }
}

/// The change of rate at a knot, and the distance over which it came about.
#[derive(Clone, Copy)]
struct Turn {
    change: f64,
    ticks: f64,
    is_proven: bool,
}

impl Bend {
    /// The allowance for `links[index]`.
    pub fn allowance(&mut self, links: &[Link], index: usize) -> Allowance {
        let own = links[index];
        let first = index.saturating_sub(WINDOW);
        let (window, position) = (
            &links[first..links.len().min(index + WINDOW + 1)],
            index - first,
        );
        let turns: Vec<Turn> = window
            .array_windows()
            .map(|[one, next]| turn(one, next, &own))
            .collect();
        let mut surprises: Vec<f64> = (0..turns.len()).map(|at| surprise(&turns, at)).collect();

        let ends = position.saturating_sub(1)..turns.len().min(position + 1);
        let own_surprise = surprises[ends.clone()].iter().copied().fold(0.0, f64::max);
        let ends = &turns[ends];
        let curve = curve(ends, &own);
        let mut proven = spread(window, position).max(step(ends, &own));
        if ends.iter().any(|turn| turn.is_proven) {
            proven = proven.max(curve + STEP * (own_surprise - own.doubt / 2.0).max(0.0));
        }

        self.learn(ends);
        let is_real = |surprise: &&f64| **surprise > REAL_SURPRISE * own.doubt;
        let real_share = surprises.iter().filter(is_real).count() as f64 / surprises.len() as f64;
        let has_few = surprises.len() < FEWEST_SURPRISES;
        let usual_surprise = quantile(&mut surprises, if has_few { 1.0 } else { 0.75 });
        let straying = self.straying() * usual_surprise.unwrap_or(0.0);
        proven = proven.max(straying * (real_share / SHARE_OF_REAL).min(1.0));

        let nearby = &turns[position.saturating_sub(2)..turns.len().min(position + 2)];
        let least_turn = nearby.iter().map(|turn| turn.change.abs()).reduce(f64::min);
        Allowance {
            ns: (curve + straying.max(STEP * own_surprise)).max(proven) * own.ticks,
            proven_ns: proven * own.ticks,
            lasting_ns: CURVE * straying.max(least_turn.unwrap_or(0.0)) * own.ticks,
        }
    }

    fn learn(&mut self, ends: &[Turn]) {
        if let [one, next] = ends {
            let is_reversal = f64::from(one.change * next.change < 0.0);
            self.weight = (self.weight + 1.0).min(MOST_WEIGHT);
            self.reversals += (is_reversal - self.reversals) / self.weight;
        }
    }

    fn straying(&self) -> f64 {
        let roughness = (self.reversals - REVERSALS[0]) / (REVERSALS[1] - REVERSALS[0]);
        STRAYING[0] + (STRAYING[1] - STRAYING[0]) * roughness.clamp(0.0, 1.0)
    }
}

/// A change that the brackets do not prove may be all noise, which is large beside a short link. It
/// counts for no more than a bracket's width over the link in question.
fn turn(one: &Link, next: &Link, own: &Link) -> Turn {
    let change = next.rate - one.rate;
    let is_proven = one.apart(next) > 0.0;
    let most = if is_proven { f64::MAX } else { 2.0 * own.doubt };
    Turn {
        change: change.abs().min(most).copysign(change),
        ticks: one.ticks.midpoint(next.ticks),
        is_proven,
    }
}

/// What covers a curve or a kink, by the turns at a link's `ends`.
fn curve(ends: &[Turn], own: &Link) -> f64 {
    let by_turn = |turn: &Turn| {
        let least = if ends.len() == 1 { AT_AN_END } else { CURVE };
        turn.change.abs() * least.max(CURVE * own.ticks / turn.ticks)
    };
    ends.iter().map(by_turn).fold(0.0, f64::max)
}

/// A link that is faster than both its neighbours, or slower, may hold a step.
fn step(ends: &[Turn], own: &Link) -> f64 {
    let [one, next] = ends else { return 0.0 };
    let size = one.change.abs().min(next.change.abs());
    if one.change * next.change < 0.0 && size > own.doubt / 2.0 {
        size
    } else {
        0.0
    }
}

/// How much of a turn its neighbours do not predict.
fn surprise(turns: &[Turn], at: usize) -> f64 {
    let Turn { change, ticks, .. } = turns[at];
    let curvature = |at: usize| turns.get(at).map(|turn| turn.change / turn.ticks);
    let expected = match (at.checked_sub(1).and_then(curvature), curvature(at + 1)) {
        (Some(before), Some(after)) => before.midpoint(after),
        (before, after) => before.or(after).unwrap_or(0.0),
    };
    (change - expected * ticks).abs().min(change.abs())
}

/// How far from a long link's rate those of the short ones are, within twice its length of it.
fn spread(window: &[Link], position: usize) -> f64 {
    let own = &window[position];
    let mut shorter = Vec::new();
    let mut take_nearby = |side: &mut dyn Iterator<Item = &Link>| {
        let mut distance = 0.0;
        for link in side {
            if LONG_LINK * link.ticks < own.ticks && distance < 2.0 * own.ticks {
                shorter.push(*link);
            }
            distance += link.ticks;
        }
    };
    take_nearby(&mut window[..position].iter().rev());
    take_nearby(&mut window[position + 1..].iter());
    let rates = shorter.iter().copied().chain(link::usual(&shorter));
    rates.map(|link| link.apart(own)).fold(0.0, f64::max)
}
