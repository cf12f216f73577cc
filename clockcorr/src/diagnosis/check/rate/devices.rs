//! What the reference clocks themselves did.

use super::{Advice, Outcome, Root};
use crate::{
    base::{Clock, Span, arithmetic::saturate, time::TAI_MINUS_UTC, units},
    diagnosis::report::Severity,
    evidence::Evidence,
};

/// A clock that anything synchronises is nearer than this.
const FAR_FROM_THE_WALL_CLOCK: Span = Span::SECOND;

pub fn describe(evidence: &Evidence, outcome: &mut Outcome) {
    ptp_clocks(evidence, outcome);
    for device in &evidence.start.devices {
        far_from_the_wall_clock(evidence, device.clock, outcome);
    }
    rtc(evidence, outcome);
}

fn ptp_clocks(evidence: &Evidence, outcome: &mut Outcome) {
    for device in &evidence.start.devices {
        let clock = device.clock;
        let caveat = if device.paravirtual {
            "; it relays the host's clock, which is independent only if NTP steers it"
        } else {
            ""
        };
        outcome.detail(format!("{clock} was read with {}{caveat}", device.method));
        if let Some(failure) = evidence.errors.iter().find(|error| error.clock == clock) {
            let at = units::ns(evidence.elapsed(failure.at));
            outcome.find(
                Severity::Warn,
                Root::Own,
                format!("{clock} stopped answering at {at}"),
                Advice {
                    evidence: format!(
                        "{clock} stopped answering {at} into the run: {}.",
                        failure.error
                    ),
                    cause: "Its driver refused several reads in a row. Its samples until then are kept.",
                    next_step: "See the kernel log for the device, and record again.",
                },
            );
        } else if let Some(fitted) = evidence
            .sampled(clock)
            .map(|sampled| &sampled.fitted)
            .filter(|fit| fit.models.is_empty() && fit.samples > 1)
        {
            outcome.find(
                Severity::Warn,
                Root::Own,
                format!("{clock} is stuck, and no use as a reference"),
                Advice {
                    evidence: format!(
                        "{clock} did not advance over {}.",
                        units::plural(fitted.samples, "reading")
                    ),
                    cause: "The device's clock is not running. Some run only while their \
                            interface is up.",
                    next_step: "Bring the interface up, or choose another device.",
                },
            );
        }
    }
}

/// A PTP clock may rightly keep UTC or TAI.
fn far_from_the_wall_clock(evidence: &Evidence, clock: Clock, outcome: &mut Outcome) {
    let Some(lead) = lead_on_the_wall_clock(evidence, clock) else {
        return;
    };
    let kernels_tai = Span::SECOND * evidence.state.tai_offset_s().unwrap_or(0);
    let is_near = |offset: &Span| (lead - *offset).abs() < FAR_FROM_THE_WALL_CLOCK;
    if [Span::ZERO, TAI_MINUS_UTC, kernels_tai].iter().any(is_near) {
        return;
    }
    let direction = if lead < Span::ZERO {
        "behind"
    } else {
        "ahead of"
    };
    outcome.remark(Advice {
        evidence: format!(
            "{clock} is {} ({:.0} s) {direction} the wall clock.",
            units::ns(lead.abs()),
            lead.abs().as_secs_f64()
        ),
        cause: "It keeps neither this machine's UTC nor its TAI.",
        next_step: "Convert its timestamps before comparing them with system times, or \
                    synchronise the two clocks.",
    });
}

/// At the clock's last sample.
fn lead_on_the_wall_clock(evidence: &Evidence, clock: Clock) -> Option<Span> {
    let last = evidence.model(clock)?.segments.last()?;
    let wall = evidence.wall_time(last.during.max)?;
    Some(Span(saturate(
        last.line.time(last.counter_end) - i128::from(wall.0),
    )))
}

fn rtc(evidence: &Evidence, outcome: &mut Outcome) {
    let Some(driver) = &evidence.start.rtc else {
        return;
    };
    if let Some(lead) = lead_on_the_wall_clock(evidence, Clock::Rtc) {
        let lead = units::signed(&units::span((lead.as_f64() / 1e6).round() * 1e6));
        outcome.detail(format!(
            "rtc ({driver}) is about {lead} from the wall clock"
        ));
    }
    if evidence
        .rtc
        .rate()
        .is_some_and(|rate| rate.if_never_set.is_none())
    {
        outcome
            .detail("rtc was set or the counter was moved; the rate is from either side of that");
    }
    if let Some(reason) = &evidence.rtc.given_up {
        outcome.detail(format!("rtc ({driver}) was given up: it {reason}"));
    }
}
