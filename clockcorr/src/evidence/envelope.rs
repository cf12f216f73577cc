//! Reduces a clock's samples to a few hundred, for a plot.
//!
//! A sample puts the clock between `before` and `after`. Time is cut into equal *bands*, and each
//! band keeps the sample with the highest `before` and the one with the lowest `after`, once the
//! clock's rate is subtracted. Those two limit the clock most tightly, and any glitch or jump shows
//! in one.

use crate::{
    base::{Nanos, Span, time::MILLISECOND},
    recording::observation::Sample,
};

/// When there are this many bands, neighbours are merged.
const MAX_BANDS: usize = 512;

#[derive(Clone, Copy, Debug)]
pub struct Band {
    /// The band's start time, divided by the length of a band.
    index: i64,
    /// The rate by which samples at different counter values are compared.
    ns_per_tick: Option<f64>,
    /// The sample whose `before` is highest.
    pub floor: Sample,
    /// The sample whose `after` is lowest.
    pub ceiling: Sample,
}

impl Band {
    #[inline]
    fn absorb(&mut self, floor: &Sample, ceiling: &Sample) {
        let Some(ns_per_tick) = self.ns_per_tick else {
            return;
        };
        let rise = |new: &Sample, old: &Sample, end: fn(&Sample) -> Nanos| {
            end(new).since(end(old)).as_f64()
                - new.counter.0.wrapping_sub(old.counter.0).cast_signed() as f64 * ns_per_tick
        };
        if rise(floor, &self.floor, |sample| sample.before) > 0.0 {
            self.floor = *floor;
        }
        if rise(ceiling, &self.ceiling, |sample| sample.after) < 0.0 {
            self.ceiling = *ceiling;
        }
    }
}

#[derive(Clone, Debug)]
pub struct Envelope {
    bands: Vec<Band>,
    band_ns: i64,
    /// When the last band ends.
    until: Nanos,
}

impl Default for Envelope {
    fn default() -> Self {
        Self {
            bands: Vec::new(),
            band_ns: MILLISECOND,
            until: Nanos::MIN,
        }
    }
}

impl Envelope {
    #[inline]
    pub fn push(&mut self, sample: &Sample, ns_per_tick: Option<f64>) {
        if let Some(band) = self.bands.last_mut().filter(|_| sample.at < self.until) {
            band.ns_per_tick = band.ns_per_tick.or(ns_per_tick);
            return band.absorb(sample, sample);
        }
        let index = sample.at.0.div_euclid(self.band_ns);
        self.bands.push(Band {
            index,
            ns_per_tick,
            floor: *sample,
            ceiling: *sample,
        });
        while self.bands.len() >= MAX_BANDS {
            self.band_ns = self.band_ns.saturating_mul(2);
            self.bands
                .iter_mut()
                .for_each(|band| band.index = band.index.div_euclid(2));
            self.bands.dedup_by(|later, earlier| {
                let merges = later.index == earlier.index;
                if merges {
                    earlier.ns_per_tick = later.ns_per_tick.or(earlier.ns_per_tick);
                    earlier.absorb(&later.floor, &later.ceiling);
                }
                merges
            });
        }
        self.until = sample
            .at
            .plus(Span(self.band_ns - sample.at.0.rem_euclid(self.band_ns)));
    }

    pub fn finish(self) -> Vec<Band> {
        self.bands
    }
}
