//! Follows how a time daemon steers the clock. For each window of about a second, it measures the
//! rate of MONOTONIC against `MONOTONIC_RAW` (RAW), and works out what the `adjtimex` settings say
//! that rate should be.

mod daemon;
mod window;

use self::daemon::PllUpdates;
pub use self::{
    daemon::{Correction, is_chronys_top_rate},
    window::SteeringWindow,
};
use crate::{
    base::{Interval, Nanos, Span, limits::USUAL_STEERING, stats::Thinned},
    recording::observation::{Poll, Timex},
};

/// The length of a window: long enough to resolve a ppm on a slow clocksource, and short enough to
/// follow a daemon.
const WINDOW: Span = Span::SECOND;
/// A recording that is shorter than a window gets one partial window, if it is at least this long.
const SHORTEST_WINDOW: Span = Span::from_millis(250);

/// The window in progress: its first poll, and the extremes of the settings since.
#[derive(Clone, Copy, Debug)]
struct OpenWindow {
    at: Nanos,
    raw_offset: Interval<Span>,
    steady_ppb: (f64, f64),
    slew_limit_ppb: f64,
    stated_error: Span,
}

#[derive(Clone, Debug, Default)]
pub struct Steering {
    open: Option<OpenWindow>,
    /// The slew limit of the previous window. The kernel subtracts each second's slew from the
    /// offset before it applies it, so that slew may reach into this window.
    earlier_slew_limit_ppb: f64,
    closed: Thinned<SteeringWindow>,
    partial: Option<SteeringWindow>,
    pll_updates: PllUpdates,
    /// The least and the greatest rate that the settings have ever allowed.
    extremes_ppb: Option<(f64, f64)>,
    /// The farthest that the wall clock was off, by a time daemon's own account.
    pub stated_offset: Span,
    /// Whether a daemon has stated its error afresh, as it does after each measurement.
    pub is_restated: bool,
    /// The settings at the latest poll.
    pub timex: Option<Timex>,
}

impl Steering {
    pub fn push(&mut self, poll: &Poll, resolution: Span) {
        let Some(timex) = poll.timex else { return };
        self.stated_offset = self.stated_offset.max(timex.stated_offset());
        if let Some(previous) = self.timex.replace(timex) {
            self.pll_updates.push(poll, previous, timex);
            let [old, new] = [previous, timex].map(|own| own.statement_age_s.unwrap_or(i64::MAX));
            self.is_restated |= new < old;
        }
        let (steady, raw_offset) = (timex.steady_ppb(), poll.offsets.raw.widen(resolution));
        let fresh = OpenWindow {
            at: poll.at,
            raw_offset,
            steady_ppb: (steady, steady),
            slew_limit_ppb: timex.slew_limit_ppb(),
            stated_error: Span::MICROSECOND * timex.estimated_error_us.unwrap_or(0).max(0),
        };
        let (slowest, fastest) = (steady - fresh.slew_limit_ppb, steady + fresh.slew_limit_ppb);
        let extremes = self.extremes_ppb.get_or_insert((slowest, fastest));
        *extremes = (extremes.0.min(slowest), extremes.1.max(fastest));
        let open = self.open.get_or_insert(fresh);
        open.steady_ppb = (open.steady_ppb.0.min(steady), open.steady_ppb.1.max(steady));
        open.slew_limit_ppb = open.slew_limit_ppb.max(fresh.slew_limit_ppb);
        open.stated_error = open.stated_error.max(fresh.stated_error);

        let length = poll.at.since(open.at);
        if length < SHORTEST_WINDOW {
            return;
        }
        let raw_gain = raw_offset.minus(open.raw_offset);
        let raw_ns = length.as_f64() + raw_gain.middle().as_f64();
        let measured_ppb = -raw_gain.middle().as_f64() / raw_ns * 1e9;
        let resolution_ppb = raw_gain.width().as_f64() / 2.0 / raw_ns * 1e9;
        // The offsets were read some time within their polls.
        let timing_ppb = measured_ppb.abs() * (poll.took_ns.as_f64() / raw_ns + 1e-3);
        // The PLL's phase term was a third larger before the kernel took this second's share off.
        let slew = 2.0 * open.slew_limit_ppb.max(self.earlier_slew_limit_ppb);
        let window = SteeringWindow {
            during: Interval::between(open.at, poll.at),
            measured_ppb,
            measurement_bound_ppb: resolution_ppb + timing_ppb,
            resolution_ppb,
            expected_ppb: (open.steady_ppb.0 - slew, open.steady_ppb.1 + slew),
            stated_error: open.stated_error,
            timex,
        };
        self.partial = Some(window);
        if length >= WINDOW {
            self.closed.push(window);
            self.earlier_slew_limit_ppb = open.slew_limit_ppb;
            self.open = Some(fresh);
        }
    }

    /// Drops the window in progress, so that none spans a time in which the settings were not
    /// polled.
    pub fn pause(&mut self) {
        self.open = None;
        self.timex = None;
    }

    /// Whether `adjtimex` ever showed a correction.
    pub fn is_active(&self) -> bool {
        self.windows().iter().any(|window| {
            window.expected_ppb.0.abs().max(window.expected_ppb.1.abs()) >= f64::EPSILON
        })
    }

    /// The fastest minus the slowest rate that the settings ever allowed, as a fraction.
    pub fn range(&self) -> f64 {
        self.extremes_ppb
            .map_or(0.0, |(slowest, fastest)| (fastest - slowest) / 1e9)
    }

    /// Whether [`Self::range`] is wider than the steering that the fit allows for by default.
    pub fn is_hard(&self) -> bool {
        self.range() > USUAL_STEERING / 2.0
    }

    /// The part of the steering that is more than an offset being worked off.
    pub fn standing_correction(&self) -> Option<Correction> {
        daemon::standing_correction(self.windows(), &self.pll_updates)
    }

    pub fn windows(&self) -> &[SteeringWindow] {
        if self.closed.items().is_empty() {
            self.partial.as_slice()
        } else {
            self.closed.items()
        }
    }
}
