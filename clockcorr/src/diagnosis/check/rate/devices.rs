//! Adds to the `rate` check how the PTP devices and the RTC were read, and whether they failed.

use super::{Advice, Outcome};
use crate::{
    base::units,
    diagnosis::report::{Code, Severity},
    evidence::Evidence,
};

pub fn describe(evidence: &Evidence, outcome: &mut Outcome) {
    ptp_clocks(evidence, outcome);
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
                Code::PtpStopped,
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
                Code::PtpStuck,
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

fn rtc(evidence: &Evidence, outcome: &mut Outcome) {
    let Some(driver) = &evidence.start.rtc else {
        return;
    };
    if evidence
        .rtc
        .rate()
        .is_some_and(|rate| rate.if_never_set.is_none())
    {
        outcome
            .detail("rtc was set or the counter was moved; the rate was measured before and after");
    }
    if let Some(reason) = &evidence.rtc.given_up {
        outcome.detail(format!("rtc ({driver}) was given up: it {reason}"));
    }
}
