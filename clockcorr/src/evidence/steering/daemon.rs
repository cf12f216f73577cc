//! Estimates the standing correction that a time daemon applies to the clocksource's frequency,
//! from the `adjtimex` settings. Rates are those of MONOTONIC against `MONOTONIC_RAW` (RAW).
//!
//! A daemon changes MONOTONIC's rate for two reasons: to work off an offset, which ends, and to
//! correct the frequency, which stands. Only the second says anything about the hardware.
//!
//! - systemd-timesyncd and ntpd hand each offset to the kernel's PLL. That slews it away, and also
//!   moves `freq`, which overshoots for several polls.
//! - chrony does both through `tick` and `freq`. The offset shows only in the error that it states.

use std::collections::VecDeque;

use super::window::SteeringWindow;
use crate::{
    base::{Nanos, Span, stats::median},
    recording::observation::{Poll, Timex},
};

/// The most that `freq` can be wrong, as a multiple of the PLL's present slew rate. The PLL shrinks
/// an offset by e in a quarter of the daemon's polling interval, so e^-4 = 1/55 of it is left at
/// the next poll, and the interval in which the offset built up was at least half as long.
const FREQ_ERROR_PER_SLEW: f64 = 32.0;
/// chrony's default `maxslewrate`. It slews this fast for as long as a large offset lasts, and
/// states no error past 16 s.
const CHRONY_TOP_RATE_PPB: f64 = 1e9 / 12.0;
/// The largest standing correction that may come on top of that rate.
const CHRONY_TOP_RATE_SLACK_PPB: f64 = 500_000.0;
/// Settings are seen once a window, so they may have been held for half as long as it seems.
const HOLDING_MARGIN: f64 = 2.0;
/// A correction that begins late in a long recording is judged on this many windows.
const RECENT_WINDOWS: usize = 16;
/// The number of PLL updates in a row that must agree on a frequency. Two could be a resume and its
/// aftermath.
const UPDATES_TO_AGREE: usize = 4;
/// Rates count as one if they are within this share of each other.
const RATE_TOLERANCE: f64 = 0.2;

/// How much faster than RAW a daemon permanently makes MONOTONIC run.
#[derive(Clone, Copy, Debug)]
pub struct Correction {
    pub ppb: f64,
    /// The part of `ppb` that may be temporary, such as an offset being slewed away.
    pub transient_ppb: f64,
    /// The settings that were in force.
    pub timex: Timex,
}

impl Correction {
    /// The least that the size of the correction can be. It is negative if there may be none.
    pub fn certain_ppb(&self) -> f64 {
        self.ppb.abs() - self.transient_ppb
    }
}

pub fn is_chronys_top_rate(ppb: f64) -> bool {
    (ppb.abs() - CHRONY_TOP_RATE_PPB).abs() < CHRONY_TOP_RATE_SLACK_PPB
}

/// Estimates the correction in three ways, and returns the estimate that proves the most.
pub fn standing_correction(
    windows: &[SteeringWindow],
    pll_updates: &PllUpdates,
) -> Option<Correction> {
    let recent = &windows[windows.len().saturating_sub(RECENT_WINDOWS)..];
    [
        pll_updates.correction(),
        by_settings(recent),
        by_settings(windows),
    ]
    .into_iter()
    .flatten()
    .max_by(|a, b| a.certain_ppb().total_cmp(&b.certain_ppb()))
}

/// Estimates the correction as the median of the rates that were set in `windows`.
fn by_settings(windows: &[SteeringWindow]) -> Option<Correction> {
    let ppb = median(windows.iter().map(|window| window.timex.steady_ppb()))?;
    let settings = windows.iter().map(|window| window.timex);
    let alike: Vec<Timex> = settings
        .filter(|timex| (timex.steady_ppb() - ppb).abs() <= RATE_TOLERANCE * ppb.abs())
        .collect();
    let length = windows.last()?.during.max.since(windows[0].during.min);
    let held_s = length.as_secs_f64() * alike.len() as f64 / windows.len() as f64;
    let stated = windows.iter().map(|window| window.stated_error).max()?;
    let is_steady = 2 * alike.len() > windows.len();
    let timex = *alike.last()?;
    let is_error_unrecorded = timex.is_synchronised() && timex.estimated_error_us.is_none();
    let slew_ppb = if !is_steady || (is_error_unrecorded && is_chronys_top_rate(ppb)) {
        ppb.abs()
    } else {
        // Slewing away an offset of `stated` ns in `held_s` seconds takes `stated / held_s` ppb.
        HOLDING_MARGIN * stated.as_f64() / held_s
    };
    let pll_ppb = FREQ_ERROR_PER_SLEW * median(alike.iter().map(Timex::pll_slew_ppb))?;
    let unapplied_ppb = median(windows.iter().map(|window| unapplied_ppb(window, ppb)))?;
    Some(Correction {
        ppb,
        transient_ppb: slew_ppb + pll_ppb + unapplied_ppb,
        timex,
    })
}

/// How much of a correction did not show in the clock. A setting that changes faster than it is
/// polled can happen to be the same at the end of each window.
fn unapplied_ppb(window: &SteeringWindow, ppb: f64) -> f64 {
    let slack_ppb = window.measurement_bound_ppb + 2.0 * window.timex.slew_limit_ppb();
    ((window.measured_ppb - ppb).abs() - slack_ppb).max(0.0)
}

/// A new offset that a daemon gave to the kernel's PLL.
#[derive(Clone, Copy, Debug)]
struct PllUpdate {
    /// The time of the poll that saw it, on RAW.
    at: Nanos,
    /// How far the daemon's source was ahead of RAW, up to a constant.
    source_lead: Span,
    timex: Timex,
}

/// The latest offsets that the PLL was given. If the frequency is too wrong for `freq` to correct,
/// new offsets keep coming, and their growth over time gives the error.
#[derive(Clone, Debug, Default)]
pub struct PllUpdates(VecDeque<PllUpdate>);

impl PllUpdates {
    pub fn push(&mut self, poll: &Poll, previous: Timex, timex: Timex) {
        // The PLL only shrinks an offset towards zero, so any other change is a new offset.
        let (old, new) = (previous.offset_ns, timex.offset_ns);
        if (old.min(0)..=old.max(0)).contains(&new) {
            return;
        }
        if self.0.len() == UPDATES_TO_AGREE {
            self.0.pop_front();
        }
        self.0.push_back(PllUpdate {
            at: poll.at.plus(poll.offsets.raw.middle()),
            source_lead: Span(new) - poll.offsets.raw.middle(),
            timex,
        });
    }

    fn correction(&self) -> Option<Correction> {
        if self.0.len() < UPDATES_TO_AGREE {
            return None;
        }
        let rate = |(old, new): (&PllUpdate, &PllUpdate)| {
            (new.source_lead - old.source_lead).as_f64() / new.at.since(old.at).as_secs_f64()
        };
        let rates: Vec<f64> = self.0.iter().zip(self.0.iter().skip(1)).map(rate).collect();
        let (first, last) = (self.0.front()?, self.0.back()?);
        let ppb = rate((first, last));
        let spread_ppb = rates
            .iter()
            .map(|rate| (rate - ppb).abs())
            .fold(0.0, f64::max);
        // The kernel subtracts each second's slew from the offset before it has applied that slew.
        let unapplied_ns = 2.0 * (first.timex.pll_slew_ppb() + last.timex.pll_slew_ppb());
        (spread_ppb <= RATE_TOLERANCE * ppb.abs() && ppb.is_finite()).then_some(Correction {
            ppb,
            transient_ppb: spread_ppb + unapplied_ns / last.at.since(first.at).as_secs_f64(),
            timex: last.timex,
        })
    }
}
