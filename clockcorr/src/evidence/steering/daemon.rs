//! What a time daemon holds the clocksource's frequency to be.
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

/// The PLL takes a quarter of a daemon's polling interval to shrink an offset by e, so at least a
/// 55th is left at the next poll. An error of `freq` that made the offset in the interval before
/// (half as long, at worst) is therefore at most this many times the rate of the slew.
const PLL_DOUBT_PER_SLEW: f64 = 32.0;
/// chrony's default `maxslewrate`. It slews this fast for as long as a large offset lasts, and
/// states no error past 16 s.
const CHRONY_TOP_RATE_PPB: f64 = 1e9 / 12.0;
/// The standing correction that may come on top of it.
const CHRONY_TOP_RATE_SLACK_PPB: f64 = 500_000.0;
/// Settings are seen once a window, so they may have been held for half as long as it seems.
const HOLDING_MARGIN: f64 = 2.0;
/// A correction that begins late in a long recording is judged on this many windows.
const RECENT_WINDOWS: usize = 16;
/// So many offsets in a row must tell of one frequency. Two can be a resume and its aftermath.
const HANDOVERS_TO_AGREE: usize = 4;
/// Rates count as one if they are within this share of each other.
const ALIKE: f64 = 0.2;

/// How much faster than RAW a daemon has MONOTONIC run for good.
#[derive(Clone, Copy, Debug)]
pub struct Correction {
    pub ppb: f64,
    /// How much of that may be an offset being worked off.
    pub doubt_ppb: f64,
    /// Settings that were in force for it.
    pub timex: Timex,
}

impl Correction {
    /// The least that its size can be. It is negative if there may be none.
    pub fn certain_ppb(&self) -> f64 {
        self.ppb.abs() - self.doubt_ppb
    }
}

pub fn is_chronys_top_rate(ppb: f64) -> bool {
    (ppb.abs() - CHRONY_TOP_RATE_PPB).abs() < CHRONY_TOP_RATE_SLACK_PPB
}

/// The largest that the evidence proves.
pub fn standing_correction(
    windows: &[SteeringWindow],
    handovers: &Handovers,
) -> Option<Correction> {
    let recent = &windows[windows.len().saturating_sub(RECENT_WINDOWS)..];
    [
        handovers.correction(),
        by_settings(recent),
        by_settings(windows),
    ]
    .into_iter()
    .flatten()
    .max_by(|a, b| a.certain_ppb().total_cmp(&b.certain_ppb()))
}

fn by_settings(windows: &[SteeringWindow]) -> Option<Correction> {
    let ppb = median(windows.iter().map(|window| window.timex.steady_ppb()))?;
    let settings = windows.iter().map(|window| window.timex);
    let alike: Vec<Timex> = settings
        .filter(|timex| (timex.steady_ppb() - ppb).abs() <= ALIKE * ppb.abs())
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
        // An offset can account for a rate only for so long. A nanosecond a second is a ppb.
        HOLDING_MARGIN * stated.as_f64() / held_s
    };
    let pll_ppb = PLL_DOUBT_PER_SLEW * median(alike.iter().map(Timex::pll_slew_ppb))?;
    let unapplied_ppb = median(windows.iter().map(|window| unapplied_ppb(window, ppb)))?;
    Some(Correction {
        ppb,
        doubt_ppb: slew_ppb + pll_ppb + unapplied_ppb,
        timex,
    })
}

/// How much of a correction did not show in the clock. A setting that changes faster than it is
/// polled can happen to be the same at the end of each window.
fn unapplied_ppb(window: &SteeringWindow, ppb: f64) -> f64 {
    let slack_ppb = window.measurement_bound_ppb + 2.0 * window.timex.slew_limit_ppb();
    ((window.measured_ppb - ppb).abs() - slack_ppb).max(0.0)
}

/// A new offset for the PLL.
#[derive(Clone, Copy, Debug)]
struct Handover {
    /// On RAW.
    at: Nanos,
    /// How far the daemon's source was ahead of RAW, up to a constant.
    source_lead: Span,
    timex: Timex,
}

/// The latest offsets that the PLL was given. A frequency that is too wrong for `freq` to correct
/// keeps the PLL busy for ever, and shows in how they keep coming.
#[derive(Clone, Debug, Default)]
pub struct Handovers(VecDeque<Handover>);

impl Handovers {
    pub fn push(&mut self, poll: &Poll, previous: Timex, timex: Timex) {
        // By itself, an offset only shrinks.
        let (old, new) = (previous.offset_ns, timex.offset_ns);
        if (old.min(0)..=old.max(0)).contains(&new) {
            return;
        }
        if self.0.len() == HANDOVERS_TO_AGREE {
            self.0.pop_front();
        }
        self.0.push_back(Handover {
            at: poll.at.plus(poll.offsets.raw.middle()),
            source_lead: Span(new) - poll.offsets.raw.middle(),
            timex,
        });
    }

    fn correction(&self) -> Option<Correction> {
        if self.0.len() < HANDOVERS_TO_AGREE {
            return None;
        }
        let rate = |(old, new): (&Handover, &Handover)| {
            (new.source_lead - old.source_lead).as_f64() / new.at.since(old.at).as_secs_f64()
        };
        let rates: Vec<f64> = self.0.iter().zip(self.0.iter().skip(1)).map(rate).collect();
        let (first, last) = (self.0.front()?, self.0.back()?);
        let ppb = rate((first, last));
        let spread_ppb = rates
            .iter()
            .map(|rate| (rate - ppb).abs())
            .fold(0.0, f64::max);
        // A second's share of an offset may have been off the books, and not yet in the clock.
        let unbooked_ns = 2.0 * (first.timex.pll_slew_ppb() + last.timex.pll_slew_ppb());
        (spread_ppb <= ALIKE * ppb.abs() && ppb.is_finite()).then_some(Correction {
            ppb,
            doubt_ppb: spread_ppb + unbooked_ns / last.at.since(first.at).as_secs_f64(),
            timex: last.timex,
        })
    }
}
