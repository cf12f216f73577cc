//! The oscillators that the counter's frequency was measured against.

use crate::{
    base::{Clock, Span},
    conversion::Segment,
    evidence::{Evidence, HertzRange, LogMeaning, Oscillator, ServerLog},
};

/// An emulated RTC turns its seconds by a timer, which can be this late.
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

#[derive(Clone, Debug)]
pub struct Reference {
    pub name: String,
    pub kind: Kind,
    /// The counter's frequency by it.
    pub hz: f64,
    /// The hard limit on the error of that.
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

    /// The least that the counter can be from its declared frequency.
    pub fn certain_ppb(&self, declared_hz: f64) -> f64 {
        self.error_ppb(declared_hz).abs() - self.bound_ppb
    }

    /// The least that the two can be apart.
    pub fn certain_ppb_from(&self, other: &Self) -> f64 {
        self.certain_ppb(other.hz) - other.bound_ppb
    }
}

/// `tolerance_ppb` is how far from `declared_hz` a healthy counter may seem.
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

/// As with the RTC, a step or a slew of the server can make a right counter look wrong, and hardly
/// the reverse. So a disagreement must hold up with a step allowed for, and with the distance from its
/// source that the server states, which it may be working off. It must last for most of the time, and
/// the server must not have shown another rate.
fn server(
    clock: Clock,
    log: &ServerLog,
    declared_hz: f64,
    tolerance_ppb: f64,
) -> Option<Reference> {
    /// A step makes one gap look like another rate. So a third rate counts only if it takes up this
    /// share of the time.
    const LEAST_SHARE: f64 = 0.2;
    let (mut agreeing, mut dissenting, mut others) = (Vec::new(), Vec::new(), Vec::new());
    for rate in &log.rates {
        let hz = rate.if_never_stepped.middle();
        let within = |range| Reference::within(clock.to_string(), Kind::Chosen, hz, range);
        let plain = within(rate.if_never_stepped);
        let wary = rate.if_stepped_once.map(within).map(|mut wary| {
            wary.bound_ppb += 2.0 * log.largest_root_distance.as_f64() / rate.length.as_secs_f64();
            wary
        });
        match wary {
            _ if plain.certain_ppb(declared_hz) <= tolerance_ppb => agreeing.push(plain),
            Some(wary) if wary.certain_ppb(declared_hz) > tolerance_ppb => {
                dissenting.push((wary, rate.share));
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
    let is_contradicted = (best.iter()).any(|best| best.certain_ppb_from(longest) > 0.0)
        || (others.iter()).any(|other| other.certain_ppb_from(longest) > tolerance_ppb);
    let alike =
        (dissenting.iter()).filter(|(own, _)| own.certain_ppb_from(longest) <= tolerance_ppb);
    let share: f64 = alike.map(|(_, share)| share).sum();
    if share > 0.5 && !is_contradicted {
        return Some(longest.clone());
    }
    best
}

/// RAW, for the longest stretch in which it did not run on the counter.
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

/// x86 measures the TSC against the PIT, the HPET or the PM timer, which share a crystal, unless
/// something states its frequency (`tsc_refine_calibration_work`).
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

/// A setting of the RTC cannot make a wrong counter look right, short of a coincidence. It can make
/// a right one look wrong, so a disagreement must hold up with a setting allowed for.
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

/// A daemon that has left the frequency alone has not measured it yet, and one that may only be working
/// off an offset says nothing.
fn daemon(evidence: &Evidence, tolerance_ppb: f64) -> Option<Reference> {
    let correction = evidence.state.steering.standing_correction()?;
    let raw = evidence.longest(Clock::MonotonicRaw)?;
    let has_measured = correction.timex.is_synchronised() && correction.ppb.abs() >= f64::EPSILON;
    if correction.doubt_ppb >= correction.ppb.abs().max(tolerance_ppb) {
        return None;
    }
    // The frequency goes with the inverse of the correction, so it moves most on the slow side.
    let per_raw_hz = |ppb: f64| 1.0 / (1.0 + ppb / 1e9).max(f64::EPSILON);
    let doubt = per_raw_hz(correction.ppb - correction.doubt_ppb) - per_raw_hz(correction.ppb);
    has_measured.then(|| Reference {
        name: "the time daemon".to_owned(),
        kind: Kind::Daemon,
        hz: raw.line.hz() * per_raw_hz(correction.ppb),
        bound_ppb: doubt * 1e9 + raw.rate_bound_ppb(),
    })
}
