//! Chooses the frequency that the machine claims for its counter. Drift is measured against it.

use super::{Evidence, LogMeaning};
use crate::{
    base::{Clock, Nanos},
    recording::observation::Declared,
};

/// A frequency recovered from a mult and shift is off by less than this fraction.
const MULT_ROUNDING: f64 = 0.3e-6;

/// Returns the frequency that the kernel uses, from the most exact source at hand. The hardware's
/// own figure is used if there is no such source, or if the two agree to within rounding.
pub fn choose(evidence: &Evidence) -> Option<Declared> {
    let at = evidence
        .longest(Clock::MonotonicRaw)
        .map_or(Nanos::MAX, |segment| segment.during.middle());
    let vdso = evidence.state.vdso.items();
    let logged = evidence
        .log
        .iter()
        .rev()
        .find_map(|entry| match entry.meaning {
            LogMeaning::Frequency { hz, .. } => Some(hz),
            _ => None,
        });
    let candidates = [
        (
            evidence
                .pages
                .published_at(at)
                .and_then(|reading| reading.page.hz()),
            "the userpage",
        ),
        (logged, "the kernel log"),
        (
            vdso.iter()
                .rfind(|(seen, _)| *seen <= at)
                .or(vdso.first())
                .map(|(_, vdso)| vdso.raw.hz()),
            "the vDSO",
        ),
        (
            evidence.state.pvclock.at(at).map(|pvclock| pvclock.hz()),
            "pvclock",
        ),
    ];
    let plausible = |hz: &f64| (2.5e-4..1e15).contains(hz);
    let hardware = evidence
        .start
        .host
        .declared
        .clone()
        .filter(|declared| plausible(&declared.hz));
    let Some((hz, source)) = candidates
        .into_iter()
        .find_map(|(hz, source)| Some((hz.filter(plausible)?, source)))
    else {
        return hardware;
    };
    // x86 keeps the frequency in whole kilohertz (`tsc_khz`).
    let hz = if evidence.start.host.architecture == "x86_64" {
        (hz / 1e3).round() * 1e3
    } else {
        hz
    };
    let same_but_exact = hardware.filter(|hardware| (hardware.hz / hz - 1.0).abs() < MULT_ROUNDING);
    same_but_exact.or(Some(Declared {
        hz,
        source: source.to_owned(),
    }))
}
