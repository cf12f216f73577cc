//! Finds MONOTONIC's *lead* over the clock of the kernel's log (the first minus the second), from
//! the journal's copies of that log.
//!
//! A *receipt* is the MONOTONIC time at which the journal took in a line, minus the line's own
//! timestamp. That is the lead plus a delay, and so an upper limit on the lead. The lower limit
//! rests on an assumption: of five receipts in a row, two had a delay under [`PROMPT_RECEIPT`], or
//! under a few times the difference between the two lowest.

use super::BootLogs;
use crate::{
    base::{
        Interval, Nanos, Span,
        limits::{FREQUENCY_STEERING, HARDEST_STEERING, LONGEST_HOLDUP, MARGIN, PROMPT_RECEIPT},
        stats::median,
    },
    conversion::past::{Anchor, AnchorSource, LoggedBreak},
};

/// The number of neighbours on each side that are used with a receipt.
const SIDE: usize = 2;

#[derive(Clone, Copy, Debug)]
struct Receipt {
    logged: Nanos,
    /// The lead, plus the journal's delay.
    most: Span,
}

impl Receipt {
    /// Extrapolates the receipt to the time `to`, with the lead changing at `rate`.
    fn carried(self, to: Nanos, rate: f64) -> Span {
        self.most + Span::rounded(rate * to.since(self.logged).as_f64())
    }

    /// Whether this receipt exceeds `other` by more than steering and a prompt delay can explain.
    fn is_late_beside(self, other: Self) -> bool {
        let apart = self.logged.since(other.logged).abs();
        let by_steering = Span::rounded(HARDEST_STEERING * apart.as_f64());
        self.most > other.most + by_steering + PROMPT_RECEIPT
    }
}

/// Gives a range for the lead at each usable receipt. The `breaks` are sorted.
pub fn anchors(boot_logs: &BootLogs, breaks: &[LoggedBreak]) -> Vec<Anchor> {
    let mut all: Vec<(Nanos, Span)> = boot_logs.receipts.iter().collect();
    // What was logged before the journal started had to wait for that.
    let started = boot_logs.offsets.iter().map(|own| own.during.min).min();
    all.retain(|&(logged, _)| Some(logged) > started);
    all.extend(boot_logs.last_receipt);
    all.dedup_by_key(|(logged, _)| *logged);
    let begun_by = |time: Nanos| breaks.partition_point(|own| own.during.min <= time);
    // The journal is frozen in a suspend.
    all.retain(|&(at, _)| {
        !breaks[..begun_by(at)]
            .last()
            .is_some_and(|own| own.during.contains(at))
    });

    let mut anchors: Vec<Anchor> = Vec::new();
    for unbroken in all.chunk_by(|one, next| begun_by(one.0) == begun_by(next.0)) {
        let receipts = unbroken
            .iter()
            .map(|&(logged, most)| Receipt { logged, most });
        let receipts = without_backlog(receipts);
        for index in 0..receipts.len() {
            let earliest = anchors.last().map(|own| own.during.max.plus(own.lead.min));
            anchors.push(anchor(&receipts, index, earliest.unwrap_or_default()));
        }
    }
    anchors
}

/// Leaves out the receipts that waited behind others.
fn without_backlog(receipts: impl Iterator<Item = Receipt>) -> Vec<Receipt> {
    let mut kept: Vec<Receipt> = Vec::new();
    for receipt in receipts {
        while kept.pop_if(|last| last.is_late_beside(receipt)).is_some() {}
        if !kept
            .last()
            .is_some_and(|&last| receipt.is_late_beside(last))
        {
            kept.push(receipt);
        }
    }
    kept
}

/// The median rate at which the lead changes, or zero if the receipts are too few or the rate is
/// implausible.
fn drift(receipts: &[Receipt]) -> f64 {
    let far_pairs = receipts.iter().zip(receipts.iter().skip(SIDE));
    let rates = far_pairs
        .map(|(old, new)| (new.most - old.most).as_f64() / new.logged.since(old.logged).as_f64());
    let rate = median(rates).filter(|_| receipts.len() > 2 * SIDE);
    rate.filter(|rate| rate.abs() < FREQUENCY_STEERING)
        .unwrap_or(0.0)
}

/// Estimates the lead at `at` from the line through each pair of receipts, if `at` is within four
/// times their distance. Late receipts can tilt the [`drift`], but not a line through two prompt
/// ones.
fn lines_through(receipts: &[Receipt], at: Nanos) -> impl Iterator<Item = Span> {
    let later_ones = move |(index, &old): (usize, &Receipt)| {
        receipts[index + 1..].iter().map(move |&new| (old, new))
    };
    let pairs = receipts.iter().enumerate().flat_map(later_ones);
    pairs.filter_map(move |(old, new): (Receipt, Receipt)| {
        let both = Interval::between(old.logged, new.logged);
        let rate = (new.most - old.most).as_f64() / both.width().as_f64();
        let rate = rate.clamp(-FREQUENCY_STEERING, FREQUENCY_STEERING);
        let lead = old.carried(at, rate).min(new.carried(at, rate));
        (both.miss(at).abs() <= both.width() * 4).then_some(lead)
    })
}

/// The range of the lead at one receipt. MONOTONIC is known to have been at least `earliest` by
/// then.
fn anchor(receipts: &[Receipt], index: usize, earliest: Nanos) -> Anchor {
    let own = receipts[index];
    let first = index
        .saturating_sub(SIDE)
        .min(receipts.len().saturating_sub(2 * SIDE + 1));
    let nearby = &receipts[first..receipts.len().min(first + 2 * SIDE + 1)];
    let rate = drift(nearby);
    let mut leads: Vec<Span> = nearby
        .iter()
        .map(|other| other.carried(own.logged, rate))
        .collect();
    // Take the higher of the two sides' minima, since the lead itself may have been lower on one
    // side.
    let (earlier, later) = (&leads[..=index - first], &leads[index - first..]);
    let promptest = earlier
        .iter()
        .min()
        .max(later.iter().min())
        .copied()
        .unwrap_or(own.most);
    leads.sort_unstable();
    let least = match leads[..] {
        [least, next, ..] => {
            least - Span::rounded(MARGIN * (next - least).as_f64()).max(PROMPT_RECEIPT)
        }
        _ => earliest.since(own.logged).min(own.most - PROMPT_RECEIPT),
    };
    // A journal that is held up for a while takes in many lines equally late.
    let start = receipts.partition_point(|other| own.logged.since(other.logged) > LONGEST_HOLDUP);
    let around = (receipts[start..].iter())
        .take_while(|other| other.logged.since(own.logged) <= LONGEST_HOLDUP);
    let by_steering = |other: &Receipt| {
        let rate = FREQUENCY_STEERING.copysign(own.logged.since(other.logged).as_f64());
        other.carried(own.logged, rate) - PROMPT_RECEIPT
    };
    let by_lines = lines_through(nearby, own.logged).map(|lead| lead - PROMPT_RECEIPT);
    let least = around
        .map(by_steering)
        .chain(by_lines)
        .fold(least, Span::min);
    let is_steady = promptest - least < PROMPT_RECEIPT * 2;
    let promptest = if is_steady {
        least + PROMPT_RECEIPT
    } else {
        promptest
    };
    Anchor {
        during: Interval::exactly(own.logged),
        lead: Interval::between(least, own.most),
        // The usual delay is less, but a value nearer to the middle has a narrower bound.
        likely: promptest - Span(PROMPT_RECEIPT.0 / 4),
        source: AnchorSource::Journal,
    }
}
