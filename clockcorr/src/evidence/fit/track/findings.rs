//! What a track has found so far.

use crate::{
    base::{Nanos, Ticks},
    conversion::Segment,
    evidence::{
        fit::{
            Bracket,
            agreement::Handovers,
            cut::Cut,
            summary::{Summarised, Summary},
        },
        phase::Phase,
    },
};

/// Glitches past this number are counted but not described.
const MAX_OUTLIERS: usize = 64;

/// A lone sample far from the line that the samples on both sides of it follow.
#[derive(Clone, Copy, Debug)]
pub struct Outlier {
    pub cpu: u16,
    pub at: Nanos,
    pub counter: Ticks,
    /// How much later the clock read than the line predicts.
    pub miss_ns: f64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub runs: u64,
    pub strays: u64,
    pub glitches: u64,
    /// Samples on no line: glitches, those at a jump, and those of a clock that stood still.
    pub rejected: u64,
    /// Knots at which the rate changed by more than a daemon usually steers.
    pub erratic: u64,
    pub handovers: Handovers,
}

/// What became of a stream.
#[derive(Clone, Debug, Default)]
pub struct Tracked {
    pub summary: Summarised,
    pub pieces: Vec<Segment>,
    pub outliers: Vec<Outlier>,
    pub counts: Counts,
    pub phase: Option<Box<Phase>>,
}

#[derive(Clone, Debug)]
pub struct Findings {
    pub summary: Summary,
    pub counts: Counts,
    pieces: Option<Vec<Segment>>,
    /// The last run could not be fitted, so the next one continues nothing.
    is_after_unfitted: bool,
    outliers: Vec<Outlier>,
}

impl Findings {
    pub fn new(most_segments: usize, keeps_pieces: bool) -> Self {
        Self {
            summary: Summary::new(most_segments),
            counts: Counts::default(),
            pieces: keeps_pieces.then(Vec::new),
            is_after_unfitted: false,
            outliers: Vec::new(),
        }
    }

    pub fn add_glitch(&mut self, bracket: &Bracket, miss_ns: f64) {
        self.counts.glitches += 1;
        self.counts.rejected += 1;
        if self.outliers.len() < MAX_OUTLIERS {
            self.outliers.push(Outlier {
                cpu: bracket.cpu,
                at: bracket.at,
                counter: bracket.counter,
                miss_ns,
            });
        }
    }

    pub fn add_run(&mut self, mut cut: Cut) {
        self.counts.runs += 1;
        if cut.pieces.is_empty() || cut.is_lone() {
            self.counts.rejected += cut.run.samples();
        }
        let follows_unfitted =
            std::mem::replace(&mut self.is_after_unfitted, cut.pieces.is_empty());
        let Some(first) = cut.pieces.first_mut() else {
            return;
        };
        first.continues &= !follows_unfitted;
        if let Some(pieces) = &mut self.pieces {
            let first = pieces.len();
            pieces.extend(cut.chords.as_ref().unwrap_or(&cut.pieces));
            pieces[first].continues = cut.pieces[0].continues;
            // No line may be carried into samples that it is known not to fit.
            if follows_unfitted && first == 0 {
                pieces[0].bound_growth = f64::INFINITY;
            }
        }
        self.summary.push(cut);
    }

    pub fn finish(self, phase: Option<Box<Phase>>) -> Tracked {
        let mut pieces = self.pieces.unwrap_or_default();
        if let Some(last) = pieces.last_mut().filter(|_| self.is_after_unfitted) {
            last.bound_growth = f64::INFINITY;
        }
        Tracked {
            summary: self.summary.finish(),
            pieces,
            outliers: self.outliers,
            counts: self.counts,
            phase,
        }
    }
}
