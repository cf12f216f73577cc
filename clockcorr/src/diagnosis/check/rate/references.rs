//! Measures the counter's frequency against each independent oscillator in a recording, for the
//! `rate` check. Each result has a hard error bound, so that a disagreement can be proven.

use crate::{
    base::{Clock, Span},
    conversion::Segment,
    evidence::{Evidence, HertzRange, LogMeaning, Oscillator, ServerLog},
};

/// How late an emulated RTC may advance its seconds, since a timer on the host drives it.
const RTC_JITTER: Span = Span::from_millis(2);

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Kind {
    /// A PTP clock, an NTP server, a table's clock, or another clocksource.
    Chosen,
    /// A clocksource that the counter's frequency was calibrated against.
    Calibrator,
    Rtc,
    /// The source that a synchronised daemon follows.
    Daemon,
}

/// The counter's frequency as measured against one oscillator.
#[derive(Clone, Debug)]
pub struct Reference {
    pub name: String,
    pub kind: Kind,
    /// The measured frequency.
    pub hz: f64,
    /// The hard limit on the error of `hz`.
    pub bound_ppb: f64,
}

impl Reference {
    fn fitted(name: String, kind: Kind, segment: &Segment) -> Self {
        Self {
            name,
            kind,
            hz: segment.line.hz(),
            bound_ppb: segment.rate_bound_ppb(),
        }
    }

    fn within(name: String, kind: Kind, hz: f64, range: HertzRange) -> Self {
        Self {
            name,
            kind,
            hz,
            bound_ppb: (range.max - hz).max(hz - range.min) / hz * 1e9,
        }
    }

    pub fn error_ppb(&self, declared_hz: f64) -> f64 {
        (self.hz / declared_hz - 1.0) * 1e9
    }

    /// The least that the counter can be from `declared_hz`: `|error| - bound`, which may be
    /// negative.
    pub fn certain_ppb(&self, declared_hz: f64) -> f64 {
        self.error_ppb(declared_hz).abs() - self.bound_ppb
    }

    /// The least that this measurement and `other` can be apart.
    pub fn proven_ppb_from(&self, other: &Self) -> f64 {
        self.certain_ppb(other.hz) - other.bound_ppb
    }
}

/// Every measurement. `tolerance_ppb` is how far from `declared_hz` a healthy counter may be.
pub fn all(evidence: &Evidence, declared_hz: f64, tolerance_ppb: f64) -> Vec<Reference> {
    let of_clock = |clock: Clock| {
        let segment = evidence.longest(clock)?;
        Some(Reference::fitted(clock.to_string(), Kind::Chosen, segment))
    };
    if !evidence.start.has_kernel_state() {
        return Vec::from_iter(
            evidence
                .models
                .first()
                .and_then(|model| of_clock(model.clock)),
        );
    }
    let devices = evidence.start.devices.iter();
    let mut references: Vec<Reference> = devices
        .filter_map(|device| of_clock(device.clock))
        .collect();
    for (&clock, log) in &evidence.servers {
        references.extend(server(clock, log, declared_hz, tolerance_ppb));
    }
    references.extend(clocksource(evidence));
    references.extend(rtc(evidence, declared_hz, tolerance_ppb));
    references.extend(daemon(evidence, tolerance_ppb));
    references
}

/// The frequency by an NTP server, which may have shown several rates during the recording.
///
/// A step or a slew of the server can make a right counter look wrong, but hardly the reverse. So a
/// rate that disagrees counts only if it still does after allowing for one step and for a slew of
/// twice the server's root distance. It must also hold for over half the time, and no other rate of
/// the server may contradict it.
fn server(
    clock: Clock,
    log: &ServerLog,
    declared_hz: f64,
    tolerance_ppb: f64,
) -> Option<Reference> {
    /// A rate that neither agrees nor surely disagrees counts only if it holds for this share of
    /// the time, since a step makes one interval between samples look like another rate.
    const LEAST_SHARE: f64 = 0.2;
    let (mut agreeing, mut dissenting, mut others) = (Vec::new(), Vec::new(), Vec::new());
    for rate in &log.rates {
        let hz = rate.if_never_stepped.middle();
        let within = |range| Reference::within(clock.to_string(), Kind::Chosen, hz, range);
        let plain = within(rate.if_never_stepped);
        let widened = rate.if_stepped_once.map(within).map(|mut widened| {
            widened.bound_ppb +=
                2.0 * log.largest_root_distance.as_f64() / rate.length.as_secs_f64();
            widened
        });
        match widened {
            _ if plain.certain_ppb(declared_hz) <= tolerance_ppb => agreeing.push(plain),
            Some(widened) if widened.certain_ppb(declared_hz) > tolerance_ppb => {
                dissenting.push((widened, rate.share));
            }
            _ if rate.share >= LEAST_SHARE => others.push(plain),
            _ => {}
        }
    }
    let by_bound = |a: &Reference, b: &Reference| a.bound_ppb.total_cmp(&b.bound_ppb);
    let best = agreeing.into_iter().min_by(by_bound);
    let Some((longest, _)) = dissenting.iter().max_by(|a, b| a.1.total_cmp(&b.1)) else {
        return best;
    };
    let is_contradicted = (best.iter()).any(|best| best.proven_ppb_from(longest) > 0.0)
        || (others.iter()).any(|other| other.proven_ppb_from(longest) > tolerance_ppb);
    let alike = (dissenting.iter())
        .filter(|(reference, _)| reference.proven_ppb_from(longest) <= tolerance_ppb);
    let share: f64 = alike.map(|(_, share)| share).sum();
    if share > 0.5 && !is_contradicted {
        return Some(longest.clone());
    }
    best
}

/// The frequency by `MONOTONIC_RAW`, in its longest segment on an independent clocksource.
fn clocksource(evidence: &Evidence) -> Option<Reference> {
    let segments = &evidence.model(Clock::MonotonicRaw)?.segments;
    let independent = (evidence.state.clocksource.0.iter())
        .filter(|held| Oscillator::of(&held.value) == Oscillator::Independent);
    let overlaps = independent.flat_map(|held| {
        segments
            .iter()
            .filter_map(move |s| Some((s.during.intersect(held.seen)?.width(), held, s)))
    });
    let (_, held, segment) = overlaps.max_by_key(|(overlap, ..)| *overlap)?;
    let kind = if is_calibrated_by_kernel(evidence) {
        Kind::Calibrator
    } else {
        Kind::Chosen
    };
    Some(Reference::fitted(held.value.clone(), kind, segment))
}

/// Whether the declared frequency is the kernel's own measurement. Unless something states the
/// frequency, x86 measures the TSC against the PIT, the HPET or the PM timer, which share a crystal
/// (`tsc_refine_calibration_work`).
pub fn is_calibrated_by_kernel(evidence: &Evidence) -> bool {
    let host = &evidence.start.host;
    let is_logged = (evidence.log.iter()).any(|entry| {
        matches!(
            entry.meaning,
            LogMeaning::Frequency {
                is_refined: true,
                ..
            }
        )
    });
    let is_stated = host.has_flag("tsc_known_freq")
        || host.declared.is_some()
        || host.boot_option("tsc_early_khz").is_some();
    is_logged || (host.architecture == "x86_64" && !is_stated)
}

/// The frequency by the RTC. Setting the RTC can make a right counter look wrong, but hardly the
/// reverse. So a disagreement counts only if it remains after allowing for one setting.
fn rtc(evidence: &Evidence, declared_hz: f64, tolerance_ppb: f64) -> Option<Reference> {
    let rate = evidence.rtc.rate()?;
    let hz = rate.if_never_set.unwrap_or(rate.if_set_once).middle();
    let within = |range| Reference::within(Clock::Rtc.to_string(), Kind::Rtc, hz, range);
    let agrees = |reference: &Reference| reference.certain_ppb(declared_hz) <= tolerance_ppb;
    if let Some(reference) = rate.if_never_set.map(within).filter(agrees) {
        return Some(reference);
    }
    let mut reference = within(rate.if_set_once);
    let jitter_ppb = RTC_JITTER.as_f64() / rate.length.as_secs_f64();
    if !agrees(&reference) && reference.certain_ppb(declared_hz) < jitter_ppb {
        reference.bound_ppb += jitter_ppb;
    }
    Some(reference)
}

/// The frequency that a synchronised time daemon's lasting correction implies. Returns `None` if
/// the correction is zero, as before the daemon has measured it, or may be only a temporary slew.
fn daemon(evidence: &Evidence, tolerance_ppb: f64) -> Option<Reference> {
    let correction = evidence.state.steering.standing_correction()?;
    let raw = evidence.longest(Clock::MonotonicRaw)?;
    let has_measured = correction.timex.is_synchronised() && correction.ppb.abs() >= f64::EPSILON;
    if correction.transient_ppb >= correction.ppb.abs().max(tolerance_ppb) {
        return None;
    }
    // hz = raw_hz / (1 + correction), so an error in the correction matters most on the low side.
    let per_raw_hz = |ppb: f64| 1.0 / (1.0 + ppb / 1e9).max(f64::EPSILON);
    let uncertainty =
        per_raw_hz(correction.ppb - correction.transient_ppb) - per_raw_hz(correction.ppb);
    has_measured.then(|| Reference {
        name: "the time daemon".to_owned(),
        kind: Kind::Daemon,
        hz: raw.line.hz() * per_raw_hz(correction.ppb),
        bound_ppb: uncertainty * 1e9 + raw.rate_bound_ppb(),
    })
}
