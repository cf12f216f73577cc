//! Tells a glitch and a jump from a change of rate.
//!
//! However the rate changes between two knots, their mean rate lies between the rates before and
//! after. It can lie outside only if the rate changed twice, and that is believed as far as the
//! changes nearby make it likely.

use super::{
    Bracket,
    link::{self, Link, miss_of_chord},
};
use crate::base::stats::quantile;

/// The links on each side that a knot is judged by.
pub const WINDOW: usize = 12;
/// A bracket that misses by less than this, or than its own width, is noise: the kernel's fast
/// clock is itself a few nanoseconds off around each timekeeping update.
const OUTLIER_NS: f64 = 500.0;
/// `tick` lets a daemon steer by a tenth either way. No rate changes by more than this share.
const WILDEST_CHANGE: f64 = 0.25;
/// With nothing on one side to go by, a change up to this share is taken for steering. A kernel's
/// PLL and `adjtime` together reach half of it.
pub const USUAL_STEERING: f64 = 2e-3;
/// A jump is this many times the upper quartile of the changes nearby, and a glitch their median.
const JUMP_PER_CHANGE: f64 = 8.0;
const GLITCH_PER_CHANGE: f64 = 12.0;
/// Fewer links have no median, and fewer changes no quartile, to speak of.
const FEWEST_LINKS: usize = 3;
const FEWEST_CHANGES: usize = 6;

#[derive(Clone, Copy, Debug)]
pub enum Verdict {
    Joined(Link),
    /// The clock read this much later than its neighbours on both sides predict.
    Glitch {
        miss_ns: f64,
    },
    /// With the usual rate hereabouts, if there is one.
    Jump {
        rate: Option<f64>,
    },
}

/// Whether a bracket that misses a line by this much is more than noise.
pub fn is_far(bracket: &Bracket, miss_ns: f64, bend_ns: f64) -> bool {
    miss_ns.abs() > OUTLIER_NS.max(bracket.width()) + bend_ns
}

/// Judges the `knot` after `from`. The `past` links led up to `from`, and the `later` knots follow.
pub fn judge<'a>(
    past: &[Link],
    from: &Bracket,
    knot: &'a Bracket,
    later: impl Iterator<Item = &'a Bracket>,
) -> Verdict {
    let past = &past[past.len().saturating_sub(WINDOW)..];
    let own = Link::between(from, knot);
    if let Some((own, left)) = own.zip(past.last())
        && own.apart(left) == 0.0
        && !left.is_coarse()
    {
        return Verdict::Joined(own);
    }

    let knots: Vec<&Bracket> = std::iter::once(knot).chain(later.take(WINDOW)).collect();
    let ahead: Vec<Option<Link>> = knots
        .array_windows()
        .map(|[one, next]| Link::between(one, next))
        .collect();
    let Some(usual) = UsualRates::of(past, own, &ahead) else {
        return Verdict::Jump { rate: None };
    };
    let sides_from = |first: usize| {
        let links = ahead.iter().skip(first).flatten().copied();
        Sides {
            past,
            ahead: links.filter(|link| !usual.is_wild(link)).collect(),
            usual,
        }
    };
    if let Some(next) = knots.get(1)
        && let Some(miss_ns) = sides_from(1).glitch(from, knot, next)
    {
        return Verdict::Glitch { miss_ns };
    }
    match own {
        Some(own) if !usual.is_wild(&own) && sides_from(0).allow(&own) => Verdict::Joined(own),
        _ => Verdict::Jump {
            rate: Some(usual.before.rate),
        },
    }
}

/// The usual links before and after a knot. They differ much if the counter changed its frequency.
#[derive(Clone, Copy)]
struct UsualRates {
    before: Link,
    after: Link,
}

impl UsualRates {
    fn of(past: &[Link], own: Option<Link>, ahead: &[Option<Link>]) -> Option<Self> {
        let ahead: Vec<Link> = ahead.iter().flatten().copied().collect();
        let median = |links: &[Link]| link::usual(links).filter(|_| links.len() >= FEWEST_LINKS);
        let pooled = || link::usual(&[past, own.as_slice(), &ahead].concat());
        let (before, after) = (median(past), median(&ahead));
        Some(Self {
            before: before.or(after).or_else(pooled)?,
            after: after.or(before).or_else(pooled)?,
        })
    }

    fn rate(&self) -> f64 {
        self.before.rate.max(self.after.rate)
    }

    fn is_wild(&self, link: &Link) -> bool {
        link.outside(&self.before, &self.after) > WILDEST_CHANGE * self.rate()
    }
}

/// The links on either side of a stretch in question.
struct Sides<'a> {
    past: &'a [Link],
    ahead: Vec<Link>,
    usual: UsualRates,
}

impl Sides<'_> {
    /// The nearest link on each side. The usual one stands in at an end, and for a coarse one.
    fn neighbours(&self) -> (&Link, &Link) {
        let is_telling = |link: &&Link| !link.is_coarse();
        (
            self.past
                .last()
                .filter(is_telling)
                .unwrap_or(&self.usual.before),
            self.ahead
                .first()
                .filter(is_telling)
                .unwrap_or(&self.usual.after),
        )
    }

    /// Whether changes of rate explain the link.
    fn allow(&self, link: &Link) -> bool {
        let (left, right) = self.neighbours();
        let has_few = self.past.len() + self.ahead.len() < FEWEST_CHANGES + 2;
        let rank = if has_few { 1.0 } else { 0.75 };
        let usual_change = usual_change(&[self.past, &self.ahead], rank, link);
        let mut tolerance = JUMP_PER_CHANGE * usual_change.max(left.apart(right));
        if has_few || self.past.is_empty() || self.ahead.is_empty() {
            tolerance = tolerance.max(USUAL_STEERING * self.usual.rate());
        }
        link.outside(left, right) <= tolerance
    }

    /// How far `knot` is off, if its neighbours agree without it and no change of rate explains it.
    fn glitch(&self, from: &Bracket, knot: &Bracket, next: &Bracket) -> Option<f64> {
        let chord = Link::between(from, next).filter(|chord| !self.usual.is_wild(chord))?;
        if self.past.is_empty() && self.ahead.is_empty() {
            return None;
        }
        let (left, right) = self.neighbours();
        let [before, after] =
            [self.past, &self.ahead].map(|side| usual_change(&[side], 0.5, &chord));
        let tolerance = GLITCH_PER_CHANGE * before.max(after);
        // At an end, no link shows whether the rate changed at this very knot. A change that leaves
        // the chord within the tolerance puts the knot up to twice as far off as two would.
        let is_at_an_end = self.past.is_empty() || self.ahead.is_empty();
        let own_change = if is_at_an_end {
            2.0 * tolerance
        } else {
            tolerance
        };
        let bend_ns = (own_change + JUMP_PER_CHANGE * left.apart(right)) * chord.ticks / 2.0;
        let miss_ns = miss_of_chord(knot, from, next);
        let is_off = is_far(
            knot,
            miss_ns,
            bend_ns.min(chord.rate.abs() * chord.ticks / 2.0),
        );
        (chord.outside(left, right) <= tolerance && is_off).then_some(miss_ns)
    }
}

/// The change of rate that this share of the knots between the links stay under. What the brackets
/// do not prove of a change may be noise. It counts for half, and for less beside a longer link.
fn usual_change(sides: &[&[Link]], share: f64, own: &Link) -> f64 {
    let change = |[one, next]: &[Link; 2]| {
        let proven = one.apart(next);
        let unproven = (one.rate - next.rate).abs() - proven;
        proven + unproven * ((one.ticks + next.ticks) / own.ticks).min(1.0) / 2.0
    };
    let knots = sides.iter().flat_map(|links| links.array_windows());
    quantile(&mut knots.map(change).collect::<Vec<_>>(), share).unwrap_or(0.0)
}
