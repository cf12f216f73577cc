//! Measures the counter's frequency against the RTC, the battery-backed hardware clock.
//!
//! The kernel sets a synchronised machine's RTC every 11 minutes, and any program may. A small
//! setting among a few coarse samples looks just like a wrong rate. So the samples are taken a
//! minute at a time, and the frequency is also worked out with one setting allowed anywhere.

use super::HertzRange;
use crate::{
    base::{Span, stats::Thinned},
    recording::observation::Sample,
};

const WINDOW_SAMPLES: usize = 60;

/// The frequencies that some consecutive samples allow.
#[derive(Clone, Copy, Debug)]
pub struct RtcRate {
    /// The range if the RTC was not set meanwhile, or `None` if it surely was.
    pub if_never_set: Option<HertzRange>,
    /// The range if it may have been set once.
    pub if_set_once: HertzRange,
    /// The time from the first sample to the last.
    pub length: Span,
}

impl RtcRate {
    /// Returns `None` if the samples are too few, or if the RTC was set more than once among them.
    fn of(samples: &[Sample]) -> Option<Self> {
        // `heads[n]` is the range that `samples[..n]` allow, and `tails[n]` that of `samples[n..]`.
        let (mut heads, mut tails) = (vec![HertzRange::ANY], vec![HertzRange::ANY]);
        for index in 0..samples.len() {
            let with_earlier = (samples[..index].iter())
                .map(|earlier| HertzRange::between(earlier, &samples[index]));
            heads.push(with_earlier.fold(heads[index], HertzRange::intersect));
            let (first, rest) = samples[samples.len() - 1 - index..].split_first()?;
            let with_later = rest.iter().map(|later| HertzRange::between(first, later));
            tails.push(with_later.fold(tails[index], HertzRange::intersect));
        }
        tails.reverse();
        let with_one_setting = |left_out: usize| {
            let sides = heads.iter().zip(&tails[left_out..]);
            let ranges = sides.map(|(head, &tail)| head.intersect(tail));
            ranges
                .filter(HertzRange::is_possible)
                .reduce(HertzRange::hull)
        };
        // Setting the RTC to the next second looks like a tick of it. That sample fits neither
        // side, so try leaving one out.
        let if_set_once = with_one_setting(0)
            .or_else(|| with_one_setting(1))
            .filter(|range| range.min > 0.0 && range.max < 2.0 * range.min)?;
        Some(Self {
            if_never_set: Some(tails[0]).filter(HertzRange::is_possible),
            if_set_once,
            length: samples.last()?.after.since(samples.first()?.after).abs(),
        })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Rtc {
    open: Vec<Sample>,
    closed: Thinned<RtcRate>,
    /// Why the recorder stopped reading the RTC.
    pub given_up: Option<String>,
}

impl Rtc {
    pub fn push(&mut self, sample: &Sample) {
        self.open.push(*sample);
        if self.open.len() == WINDOW_SAMPLES {
            if let Some(rate) = RtcRate::of(&self.open) {
                self.closed.push(rate);
            }
            self.open.clear();
        }
    }

    /// Whether there are samples enough for a rate, and they give none.
    pub fn is_unsteady(&self) -> bool {
        const ENOUGH_SAMPLES: usize = 6;
        self.open.len() >= ENOUGH_SAMPLES && self.rate().is_none()
    }

    /// The rate in the median minute, or in all the samples if no full minute gave one.
    pub fn rate(&self) -> Option<RtcRate> {
        let mut rates = self.closed.items().to_vec();
        rates.sort_by(|a, b| a.if_set_once.middle().total_cmp(&b.if_set_once.middle()));
        let median = rates.get(rates.len() / 2).copied();
        median.or_else(|| RtcRate::of(&self.open))
    }
}
