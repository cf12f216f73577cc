//! Cuts one ordered stream of brackets into segments.

use super::{
    Bracket,
    breaks::{Break, coalesce},
    run::{Closed, Run},
};
use crate::{
    base::{Nanos, Ticks},
    conversion::Segment,
};

/// A break needs this many brackets in a row that miss the old line and agree on a new one. Any two
/// brackets lie on some line, so the third and fourth are what tell a new line from bad reads.
const CONFIRMATIONS: usize = 4;
/// A bracket that misses by less than this, or than its own width, is noise: the kernel's fast
/// clock is itself a few nanoseconds off around each timekeeping update.
const OUTLIER_NS: f64 = 500.0;
/// Breaks and outliers past these numbers are counted but not described.
const MAX_BREAKS: usize = 256;
const MAX_OUTLIERS: usize = 8;

/// A lone sample far from the line that the samples on both sides of it follow.
#[derive(Clone, Copy, Debug)]
pub struct Outlier {
    pub at: Nanos,
    pub counter: Ticks,
    /// How much later the clock read than the line predicts.
    pub miss_ns: f64,
}

/// What became of a stream.
#[derive(Clone, Debug, Default)]
pub struct Pieces {
    pub segments: Vec<Segment>,
    pub breaks: Vec<Break>,
    pub omitted_breaks: u64,
    pub outliers: Vec<Outlier>,
    /// Samples that fitted no segment.
    pub rejected: u64,
}

#[derive(Clone, Debug)]
pub struct Track {
    current: Option<Run>,
    /// Closed, but not cut back until `current` is long enough to show where.
    previous: Option<Run>,
    /// The latest brackets, all of which missed `current`.
    misfits: Vec<Bracket>,
    pieces: Pieces,
    /// The break after the last segment came later than this.
    certain_until: Nanos,
    /// Every run since the last segment has shared samples with the one before it, so nothing
    /// jumped.
    is_joined: bool,
    max_segments: usize,
}

impl Track {
    pub fn new(max_segments: usize) -> Self {
        Self {
            current: None,
            previous: None,
            misfits: Vec::new(),
            pieces: Pieces::default(),
            certain_until: Nanos::default(),
            is_joined: false,
            max_segments,
        }
    }

    #[inline]
    pub fn push(&mut self, bracket: &Bracket) {
        let Some(run) = &mut self.current else {
            self.current = Some(Run::new(*bracket));
            return;
        };
        if !run.add(bracket) {
            self.misfit(bracket);
        } else if !self.misfits.is_empty() {
            self.reject(self.misfits.len());
        }
    }

    pub fn rough_ns_per_tick(&self) -> Option<f64> {
        self.current.as_ref()?.rough_ns_per_tick()
    }

    fn misfit(&mut self, bracket: &Bracket) {
        self.misfits.push(*bracket);
        if self.misfits.len() < CONFIRMATIONS {
            return;
        }
        let Some(next) = Run::through(&self.misfits) else {
            return self.reject(1);
        };
        self.misfits.clear();
        let closed = self.current.replace(next);
        if let Some(closed) = &closed {
            self.close_previous(closed);
        }
        self.previous = closed;
    }

    fn close_previous(&mut self, next: &Run) {
        let Some(previous) = self.previous.take() else {
            return;
        };
        let samples = previous.samples();
        let Closed {
            segment,
            certain_until,
            shared_samples,
        } = previous.close_before(next);
        if self.append(
            segment.filter(|segment| segment.samples >= CONFIRMATIONS as u64),
            samples,
        ) {
            (self.certain_until, self.is_joined) = (certain_until, true);
        }
        self.is_joined &= shared_samples >= CONFIRMATIONS as u64;
    }

    fn reject(&mut self, count: usize) {
        let Some(run) = &self.current else { return };
        for bracket in self.misfits.drain(..count) {
            self.pieces.rejected += 1;
            let miss_ns = run.miss(&bracket);
            let is_far = miss_ns.abs() > OUTLIER_NS.max(bracket.high.since(bracket.low).as_f64());
            if is_far
                && run.samples() >= CONFIRMATIONS as u64
                && self.pieces.outliers.len() < MAX_OUTLIERS
            {
                self.pieces.outliers.push(Outlier {
                    at: bracket.at,
                    counter: bracket.counter,
                    miss_ns,
                });
            }
        }
    }

    /// Returns whether the run's `samples` made a segment.
    fn append(&mut self, segment: Option<Segment>, samples: u64) -> bool {
        let pieces = &mut self.pieces;
        let Some(mut segment) = segment else {
            pieces.rejected += samples;
            return false;
        };
        if let Some(last) = pieces.segments.last_mut() {
            let Some(found) = Break::between(last, &segment, self.certain_until, self.is_joined)
            else {
                *last = last.merged(&segment);
                return true;
            };
            segment.continues = !found.is_jump();
            pieces.breaks.push(found);
            coalesce(&mut pieces.breaks);
            if pieces.breaks.len() > MAX_BREAKS {
                let least_telling = pieces.breaks.iter().position(|found| !found.is_jump());
                pieces
                    .breaks
                    .remove(least_telling.unwrap_or(MAX_BREAKS / 2));
                pieces.omitted_breaks += 1;
            }
        }
        pieces.segments.push(segment);
        if pieces.segments.len() > self.max_segments {
            shorten(&mut pieces.segments);
        }
        true
    }

    pub fn finish(mut self) -> Pieces {
        self.pieces.rejected += self.misfits.len() as u64;
        if let Some(last) = self.current.take() {
            self.close_previous(&last);
            self.append(last.segment(), last.samples());
        }
        // A misfit next to a break belongs to the break.
        let Pieces {
            segments, outliers, ..
        } = &mut self.pieces;
        outliers.retain(|outlier| {
            segments
                .iter()
                .any(|segment| segment.during.contains(outlier.at))
        });
        self.pieces
    }
}

/// Makes the list one shorter: merges the two continuous neighbours that cost the least, or, where
/// there are only jumps, gives up the shortest segment.
fn shorten(segments: &mut Vec<Segment>) {
    let merges = (1..segments.len())
        .filter(|&i| segments[i].continues)
        .map(|i| (i, segments[i - 1].merged(&segments[i])));
    if let Some((index, merged)) = merges.min_by(|a, b| a.1.bound_ns.total_cmp(&b.1.bound_ns)) {
        segments[index - 1] = merged;
        segments.remove(index);
    } else if let Some(shortest) =
        (0..segments.len() - 1).min_by_key(|&i| segments[i].during.width())
    {
        segments.remove(shortest);
    }
}
