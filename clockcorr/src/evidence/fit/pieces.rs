//! Collects the *pieces* that values are converted by: ranges of the counter with one line and one
//! error bound each. Each *gap* between two selected samples arrives as a piece, and neighbours
//! with the same line and nearly the same bound are merged. A *bridge* is a piece across a small
//! jump. `fit/mod.rs` has the glossary.

use std::collections::BTreeMap;

use super::{Detail, Plan, SampleKind, rule, stated::LimitSource};
use crate::{
    base::{Interval, Nanos, Span, Ticks, arithmetic::saturate, limits::NEGLIGIBLE},
    conversion::{Line, Segment, Support},
};

/// A table can have millions of rows. As its pieces approach this number, bounds that are up to
/// twice as wide are accepted to save memory.
const MANY_PIECES: f64 = (1 << 19) as f64;
/// A fit for a report keeps at least this many of the latest pieces. A server's step can still
/// widen the pieces during which its reply was on the way.
const LATEST_PIECES: usize = 256;
/// Jumps beyond this number get no bridge, so values inside them are refused.
const MOST_BRIDGES: usize = 1 << 14;

/// How much of a clock's time rests on one source of limits.
#[derive(Clone, Copy, Debug, Default)]
pub struct LimitUse {
    pub length: Span,
    /// The largest spread in any gap, as a share of the rate.
    pub largest: f64,
}

#[derive(Clone, Debug)]
pub struct Pieces {
    /// All pieces, or only the latest for [`Detail::Summary`].
    pub kept: Vec<Segment>,
    /// The widest bound of any bounded piece.
    pub widest_ns: Option<f64>,
    /// The bridges. One counts towards `widest_ns` only if its jump turns out to be a brief slew.
    pub bridges: Vec<Segment>,
    pub limits: BTreeMap<LimitSource, LimitUse>,
    keeps_all: bool,
    /// Gaps share a piece if that widens their bounds by no more than this share.
    tolerance: f64,
    count: usize,
    /// The narrowest bound of the gaps in the latest piece.
    narrowest_ns: f64,
    /// The size of the jump after the latest piece, if it is small enough to bridge.
    step_ns: Option<f64>,
}

impl Pieces {
    pub fn new(plan: &Plan) -> Self {
        Self {
            kept: Vec::new(),
            widest_ns: None,
            bridges: Vec::new(),
            limits: BTreeMap::new(),
            keeps_all: plan.detail == Detail::Pieces,
            tolerance: match plan.input {
                SampleKind::Brackets => 0.0,
                SampleKind::Recording | SampleKind::BareTimes => NEGLIGIBLE,
            },
            count: 0,
            narrowest_ns: 0.0,
            step_ns: None,
        }
    }

    /// Returns the factor by which a bound may grow to save pieces:
    /// `1 + min(count / MANY_PIECES, 1)`.
    pub fn slack(&self) -> f64 {
        1.0 + (self.count as f64 / MANY_PIECES).min(1.0)
    }

    /// Notes a jump after the latest piece. It is bridged if its largest size `step_ns` is given.
    pub fn jump(&mut self, step_ns: Option<f64>) {
        self.step_ns = step_ns;
    }

    /// Adds one gap's piece. `limit` is the source of its spread, and the spread as a share of the
    /// rate.
    pub fn push(&mut self, mut piece: Segment, limit: Option<(LimitSource, f64)>) {
        let step_ns = self
            .step_ns
            .take()
            .filter(|_| self.bridges.len() < MOST_BRIDGES);
        if let Some(bridge) = step_ns.and_then(|ns| bridge(self.kept.last()?, &piece, ns)) {
            self.bridges.push(bridge);
            self.kept.push(bridge);
            piece.continues = true;
        }
        if let Some((source, share)) = limit {
            let used = self.limits.entry(source).or_default();
            used.length = used.length + piece.during.width();
            used.largest = used.largest.max(share);
        }
        if piece.support != Support::Unbounded {
            self.widest_ns = Some(piece.bound_ns.max(self.widest_ns.unwrap_or(0.0)));
        }
        let narrowest_ns = self.narrowest_ns.min(piece.bound_ns);
        let widest_ns = (narrowest_ns * (self.slack() + self.tolerance)).ceil();
        if let Some(last) = self.kept.last_mut()
            && piece.continues
            && (last.line, last.support, last.counter_end)
                == (piece.line, piece.support, piece.counter_start)
            && last.bound_ns.max(piece.bound_ns) <= widest_ns
        {
            (last.counter_end, last.during.max) = (piece.counter_end, piece.during.max);
            last.bound_ns = last.bound_ns.max(piece.bound_ns);
            self.narrowest_ns = narrowest_ns;
            return;
        }
        if !self.keeps_all && self.kept.len() >= 2 * LATEST_PIECES {
            self.kept.drain(..LATEST_PIECES);
        }
        self.kept.push(piece);
        self.narrowest_ns = piece.bound_ns;
        self.count += 1;
    }

    /// Adds `step_ns` to every bound from `since` on, where the clock may have stepped unseen.
    pub fn allow_step(&mut self, since: Ticks, step_ns: f64) {
        let mut later = self.split_off(since);
        for piece in &mut later {
            piece.bound_ns += step_ns;
            self.widest_ns = self.widest_ns.map(|ns| ns.max(piece.bound_ns));
        }
        self.kept.append(&mut later);
    }

    /// Removes the pieces from `since` on, where the clock may have jumped by any amount. If that
    /// leaves nothing since the last jump, one counter value stays as a placeholder, with no bound.
    pub fn allow_jump(&mut self, since: Ticks) {
        if let Some(&first) = self.split_off(since).first().filter(|own| !own.continues) {
            self.kept.push(Segment {
                counter_end: first.counter_start,
                bound_growth: f64::INFINITY,
                support: Support::Unbounded,
                ..first
            });
        }
    }

    /// Removes and returns the pieces from a counter value on, but none from before the last jump.
    fn split_off(&mut self, from: Ticks) -> Vec<Segment> {
        let is_first = |piece: &Segment| !piece.continues || piece.counter_start <= from;
        let mut later = (self.kept).split_off(self.kept.iter().rposition(is_first).unwrap_or(0));
        if let Some([before, after]) = later.first().and_then(|first| first.cut(from)) {
            self.kept.push(before);
            later[0] = after;
        }
        later
    }

    pub fn finish(mut self) -> Vec<Segment> {
        if !self.keeps_all {
            self.kept.clear();
        }
        self.kept
    }
}

/// Returns the line from the end of `old` to the start of `new`. Its bound holds wherever between
/// them the clock stepped or slewed: `max(old bound, new bound) + step_ns + 0.5 ns`.
fn bridge(old: &Segment, new: &Segment, step_ns: f64) -> Option<Segment> {
    let (start, end) = (old.counter_end, new.counter_start);
    let (from, ticks) = (old.line.time(start), end.ticks_since(start));
    let rate = (new.line.time(end) - from) as f64 / ticks;
    let mut bridge = Segment {
        line: Line::new(start, Nanos(saturate(from)), rate).filter(|_| start < end)?,
        counter_start: start,
        counter_end: end,
        during: Interval::between(old.during.max, new.during.min),
        support: Support::Hole,
        continues: true,
        ..*old
    };
    let spread = rule::spread_of_step(step_ns, ticks);
    bridge.set_bound(rule::bound(old.bound_ns.max(new.bound_ns), spread, ticks));
    Some(bridge)
}
