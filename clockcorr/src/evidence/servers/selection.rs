//! Which of a server's brackets are fitted.
//!
//! A network delays some packets far more than others. A wide bracket beside a narrow one says
//! nothing new, and the fit would take the swing of its middle for a bend of the clock.

use std::collections::VecDeque;

use crate::{
    base::{Span, arithmetic::round},
    recording::observation::{Sample, Server},
};

/// Of this many exchanges the narrowest is taken, if they come within [`LONGEST_BLOCK`].
const EXCHANGES_PER_BLOCK: i64 = 8;
const LONGEST_BLOCK: Span = Span::from_millis(500);
/// The samples at each end by which the outermost is judged.
const JUDGES: usize = 4;
/// One at an end is left out if they predict it, and this many times more narrowly.
const MUCH_WIDER: f64 = 8.0;

/// The time between the samples that are fitted, if the exchanges are `period` apart.
pub fn spacing(period: Span) -> Span {
    (period * EXCHANGES_PER_BLOCK)
        .min(LONGEST_BLOCK)
        .max(period)
}

#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Zero if every exchange is a block of its own.
    block: Span,
    /// The first and the narrowest of the open block.
    open: Option<[Sample; 2]>,
    chosen: VecDeque<Sample>,
    has_begun: bool,
}

impl Selection {
    pub fn new(period: Span) -> Self {
        Self {
            block: spacing(period) - period,
            ..Self::default()
        }
    }

    /// Appends those that are settled to `fitted`.
    pub fn push(&mut self, sample: Sample, fitted: &mut Vec<Sample>) {
        match &mut self.open {
            Some([first, narrowest]) if sample.at.since(first.at) < self.block => {
                *narrowest = narrowest.narrower(sample);
            }
            open => {
                let closed = open.replace([sample; 2]);
                self.chosen.extend(closed.map(|[_, narrowest]| narrowest));
            }
        }
        if self.chosen.len() > 2 * JUDGES {
            self.trim_start();
            fitted.extend(self.chosen.drain(..self.chosen.len() - JUDGES));
        }
    }

    pub fn finish(&mut self, fitted: &mut Vec<Sample>) {
        let last = self.open.take();
        self.chosen.extend(last.map(|[_, narrowest]| narrowest));
        while self.can_spare() && is_needless(self.chosen.iter().rev()) {
            self.chosen.pop_back();
        }
        self.trim_start();
        fitted.extend(self.chosen.drain(..));
    }

    fn trim_start(&mut self) {
        if !self.has_begun && self.can_spare() && is_needless(self.chosen.iter()) {
            self.chosen.pop_front();
        }
        self.has_begun = true;
    }

    fn can_spare(&self) -> bool {
        self.has_begun || self.chosen.len() as u64 > Server::FEWEST_TIMES
    }
}

/// Whether the first of the samples is far wider than what two of the next ones predict for it, and
/// agrees with that.
fn is_needless<'a>(mut inwards: impl Iterator<Item = &'a Sample>) -> bool {
    let Some(end) = inwards.next() else {
        return false;
    };
    let judges: Vec<&Sample> = inwards.take(JUDGES).collect();
    let mut predictions = Vec::new();
    for (index, near) in judges.iter().enumerate() {
        predictions.extend(
            judges[index + 1..]
                .iter()
                .map(|far| carried(far, near, end)),
        );
    }
    let best = predictions.into_iter().min_by_key(Sample::width);
    best.is_some_and(|best| {
        let agrees = end.before <= best.after && best.before <= end.after;
        agrees && end.width().as_f64() > MUCH_WIDER * best.width().as_f64().abs()
    })
}

/// Where the lines through two brackets are at the counter of a third, beyond them.
fn carried(far: &Sample, near: &Sample, end: &Sample) -> Sample {
    let beyond = end.counter.ticks_since(near.counter) / near.counter.ticks_since(far.counter);
    let on = |span: Span| Span(round(span.as_f64() * beyond));
    Sample {
        before: near.before.plus(on(near.before.since(far.after))),
        after: near.after.plus(on(near.after.since(far.before))),
        ..*end
    }
}
