//! The mean rate of the clock between two samples.

use super::{Bracket, corridor::LIMIT};

const COARSE: f64 = 0.1;

/// Rates are in nanoseconds per tick.
#[derive(Clone, Copy, Debug)]
pub struct Link {
    pub ticks: f64,
    /// From one bracket's middle to the other's.
    pub rate: f64,
    /// The true rate is within this of `rate`.
    pub doubt: f64,
}

impl Link {
    /// `None` unless the counter advanced, and the clock may have.
    #[inline]
    pub fn between(from: &Bracket, to: &Bracket) -> Option<Self> {
        let ticks = i64::try_from(to.counter.since(from.counter)).ok()?;
        let (least, most) = (to.low.since(from.high), to.high.since(from.low));
        if !(1..LIMIT).contains(&ticks) || !(0..LIMIT).contains(&most.0) {
            return None;
        }
        let half_per_tick = 0.5 / ticks as f64;
        Some(Self {
            ticks: ticks as f64,
            rate: (most.as_f64() + least.as_f64()) * half_per_tick,
            doubt: (most.as_f64() - least.as_f64()) * half_per_tick,
        })
    }

    /// Whether it says little of the rate, as where the counter ticks about once between samples.
    #[inline]
    pub fn is_coarse(&self) -> bool {
        self.doubt > COARSE * self.rate
    }

    /// The least by which the two rates differ.
    #[inline]
    pub fn apart(&self, other: &Self) -> f64 {
        ((self.rate - other.rate).abs() - self.doubt - other.doubt).max(0.0)
    }

    /// The least by which this rate lies outside the range from one to the other.
    pub fn outside(&self, one: &Self, other: &Self) -> f64 {
        if (self.rate - one.rate) * (self.rate - other.rate) <= 0.0 {
            return 0.0;
        }
        self.apart(one).min(self.apart(other))
    }
}

/// The rate that most of the links have. Of two, it is the slower.
pub fn usual(links: &[Link]) -> Option<Link> {
    let middle = links.len().checked_sub(1)? / 2;
    let mut links = links.to_vec();
    let median = *links
        .select_nth_unstable_by(middle, |a, b| a.rate.total_cmp(&b.rate))
        .1;
    if !median.is_coarse() {
        return Some(median);
    }
    // Over a chain of links, all brackets but those at its ends cancel.
    links.retain(|link| link.apart(&median) == 0.0);
    let ticks: f64 = links.iter().map(|link| link.ticks).sum();
    let ns: f64 = links.iter().map(|link| link.rate * link.ticks).sum();
    Some(Link {
        ticks,
        rate: ns / ticks,
        doubt: median.doubt * median.ticks / ticks,
    })
}

fn along(bracket: &Bracket, from: &Bracket, to: &Bracket) -> f64 {
    bracket.counter.ticks_since(from.counter) / to.counter.ticks_since(from.counter)
}

/// How far the bracket's middle lies above the chord between the middles of `from` and `to`.
pub fn off_chord(bracket: &Bracket, from: &Bracket, to: &Bracket) -> f64 {
    let middle = |of: &Bracket| of.low.since(from.low).as_f64() + of.width() / 2.0;
    middle(bracket) - middle(from) - along(bracket, from, to) * (middle(to) - middle(from))
}

/// How far the bracket lies above the chords from `from` to `to`, in nanoseconds: below if negative.
pub fn miss_of_chord(bracket: &Bracket, from: &Bracket, to: &Bracket) -> f64 {
    let (along, off) = (along(bracket, from, to), off_chord(bracket, from, to));
    let widths = bracket.width() + (1.0 - along).abs() * from.width() + along.abs() * to.width();
    (off.abs() - widths / 2.0).max(0.0).copysign(off)
}
