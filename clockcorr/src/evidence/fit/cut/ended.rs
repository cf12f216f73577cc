//! A run that has ended, in the pieces that values are converted by.

use super::{EDGE_KNOTS, Growing, Patch};
use crate::{
    base::Interval,
    conversion::{Line, ROUNDING_NS, Segment, Support},
    evidence::fit::{
        Bracket, Mark,
        link::Link,
        run::{Run, RunFit},
    },
};

/// A run of this many knots from one jump or end to the next shows that the clock is straight.
const STRAIGHT_KNOTS: u64 = 64;
/// The more knots one line passes through, the surer it is that a small allowance was noise. It
/// counts for this over their number, and for no more than the second figure.
const NOISE_KNOTS: f64 = 1.5;
const MOST_OF_NOISE: f64 = 0.5;
/// Chords stand in for a run of no more samples than this, if their bound is under this share of its.
const MOST_SAMPLES_FOR_CHORDS: u64 = 8;
const CLEARLY_TIGHTER: f64 = 0.95;

#[derive(Clone, Debug)]
pub struct Cut {
    pub run: Run,
    pub knots: u64,
    /// The line, with the bound that holds outside the patches.
    pub base: Segment,
    /// The same line in parts, each with its own bound. Empty if the clock did not advance.
    pub pieces: Vec<Segment>,
    /// The chords from sample to sample, if they are clearly tighter than the pieces.
    pub chords: Option<Vec<Segment>>,
    /// The bound at all its samples, if it shows the clock to be straight.
    pub straight_bound_ns: Option<f64>,
    /// Its second sample, or its only one.
    pub second: Mark,
}

impl Growing {
    /// `rate` is the usual one hereabouts. Only a run that ends its stretch `may_be_straight`. `None`
    /// for a run that adds nothing to the one before.
    pub fn finish(mut self, rate: Option<f64>, may_be_straight: bool) -> Option<Cut> {
        if self.second.is_none() && self.continues {
            return None;
        }
        self.run.seal();
        let first = self.run.first();
        let second = self.second.unwrap_or(first);
        let Some(fit) = self.fit(rate) else {
            return Some(Cut {
                base: self.run.lone(None),
                pieces: Vec::new(),
                chords: None,
                straight_bound_ns: None,
                knots: self.knots,
                second,
                run: self.run,
            });
        };
        let is_straight = may_be_straight
            && !self.continues
            && self.knots >= STRAIGHT_KNOTS
            && self.hole_ticks < fit.segment.ticks() / 2.0;
        let share = (NOISE_KNOTS / self.knots as f64).min(MOST_OF_NOISE);
        let edge_bound_ns = fit.segment.bound_ns + self.small_bend_ns * share;
        let bound_ns = if is_straight {
            fit.straight_bound_ns
        } else {
            edge_bound_ns
        };
        let is_proven = self.knots > 2;
        let mut base = Segment {
            continues: self.continues,
            samples: fit.segment.samples - u64::from(self.continues),
            support: if is_proven {
                Support::Line
            } else {
                Support::Neighbours
            },
            ..fit.segment
        };
        base.set_bound(bound_ns);
        let pieces = self.pieces(&base, edge_bound_ns);
        let is_tighter = |chords: &Vec<Segment>| area(chords) < CLEARLY_TIGHTER * area(&pieces);
        Some(Cut {
            chords: self.chords(&base).filter(is_tighter),
            pieces,
            base,
            straight_bound_ns: is_straight.then_some(bound_ns + self.worst_miss_ns),
            knots: self.knots,
            second,
            run: self.run,
        })
    }

    fn fit(&self, rate: Option<f64>) -> Option<RunFit> {
        if self.second.is_none() {
            return Some(RunFit::of_one(self.run.lone(rate)));
        }
        // A few brackets that are wider than they are apart may slope any way.
        let borrowed = rate.filter(|_| self.knots < EDGE_KNOTS);
        self.run.fit(None).or_else(|| self.run.fit(Some(borrowed?)))
    }

    /// On a curve, a line through a few brackets only grazes them, and a chord passes through their
    /// middles.
    fn chords(&self, base: &Segment) -> Option<Vec<Segment>> {
        let samples = self.run.few_samples(MOST_SAMPLES_FOR_CHORDS)?;
        let chord = |[from, to]: &[Bracket; 2]| {
            let link = Link::between(from, to)?;
            let patch = self.patches.after(from.mark());
            let is_hole = patch.is_some_and(|patch| patch.is_hole);
            let mut chord = Segment {
                line: Line::new(from.counter, from.low.midpoint(from.high), link.rate)?,
                counter_start: from.counter,
                counter_end: to.counter,
                during: Interval::between(from.at, to.at),
                rate_uncertainty: link.doubt / link.rate,
                samples: 0,
                support: if is_hole {
                    Support::Hole
                } else {
                    Support::Neighbours
                },
                continues: base.continues || from.counter > base.counter_start,
                ..*base
            };
            let bend_ns = MOST_OF_NOISE * self.small_bend_ns + patch.map_or(0.0, Patch::ns);
            chord.set_bound(from.width().max(to.width()) / 2.0 + ROUNDING_NS + bend_ns);
            Some(chord)
        };
        let has_several = samples.len() > 2 && self.worst_miss_ns == 0.0;
        has_several.then(|| samples.array_windows().map(chord).collect())?
    }

    /// Cuts the line wherever its bound changes.
    fn pieces(&self, base: &Segment, edge_bound_ns: f64) -> Vec<Segment> {
        let (first, last) = (self.run.first(), self.last.bracket.mark());
        let tail_start = self.run.mark_before_end(EDGE_KNOTS, self.knots);
        let mut marks: Vec<Mark> = self.patches.ends().collect();
        marks.extend([first, self.head_end, tail_start, last]);
        marks.sort_unstable();
        marks.dedup();

        let mut pieces: Vec<Segment> = Vec::new();
        for &[start, end] in marks.array_windows() {
            let patch = self.patches.after(start);
            let is_edge = start < self.head_end || end > tail_start;
            let bound_ns = match patch {
                Some(patch) => edge_bound_ns + patch.ns(),
                None if is_edge => edge_bound_ns,
                None => base.bound_ns,
            };
            let is_hole = patch.is_some_and(|patch| patch.is_hole);
            let support = if is_hole { Support::Hole } else { base.support };
            match pieces.last_mut() {
                Some(old) if (old.bound_ns - bound_ns).abs() < 0.5 && old.support == support => {
                    (old.counter_end, old.during.max) = (end.counter, end.at.max(old.during.max));
                    old.bound_ns = old.bound_ns.max(bound_ns);
                }
                _ => pieces.push(Segment {
                    counter_start: start.counter,
                    counter_end: end.counter,
                    during: Interval::between(start.at, end.at),
                    bound_ns,
                    support,
                    samples: 0,
                    continues: base.continues || !pieces.is_empty(),
                    ..*base
                }),
            }
        }
        if pieces.is_empty() {
            pieces.push(*base);
        }
        // A line that is carried past an end is as unsure of its slope as of that end.
        if self.knots < EDGE_KNOTS {
            for piece in &mut pieces {
                piece.bound_growth = 2.0 * piece.bound_ns / base.ticks();
            }
        }
        pieces
    }
}

fn area(pieces: &[Segment]) -> f64 {
    pieces
        .iter()
        .map(|piece| piece.bound_ns * piece.ticks())
        .sum()
}

impl Cut {
    /// Whether it is one sample between two jumps, or a jump and an end.
    pub fn is_lone(&self) -> bool {
        self.base.counter_start == self.base.counter_end
    }

    /// Some of its pieces as one, with the widest of their bounds.
    pub fn cover(&self, pieces: &[Segment]) -> Option<Segment> {
        let (first, last) = (pieces.first()?, pieces.last()?);
        let mut cover = Segment {
            counter_start: first.counter_start,
            counter_end: last.counter_end,
            during: Interval::between(first.during.min, last.during.max),
            support: pieces.iter().map(|piece| piece.support).max()?,
            samples: 0,
            ..self.base
        };
        cover.set_bound(
            pieces
                .iter()
                .map(|piece| piece.bound_ns)
                .fold(0.0, f64::max),
        );
        Some(cover)
    }
}
