//! Why the wall clock is wrong, what is being done about it, and what the user should do.

use super::Case;
use crate::{
    base::{Clock, Span, units},
    diagnosis::{
        check::{rate::Counter, timeline::set_since_boot},
        report::{Explanation, Incident, IncidentKind, ReferenceKind, ReferenceOffset},
    },
    evidence::Evidence,
    recording::observation::{Author, Role},
};

/// How an offset came about.
pub struct Origin<'a> {
    pub sentence: String,
    /// Whether the recording shows that this machine is the side that moved.
    pub is_proven: bool,
    pub event: Option<&'a Incident>,
}

pub fn origin<'a>(case: &Case<'a>, reference: &ReferenceOffset) -> Origin<'a> {
    let offset = reference.offset().middle();
    // It went the same way as the offset, and makes up half of it or more.
    let explains = |moved: Span| moved.as_f64() / offset.as_f64() >= 0.5;
    let proven = |sentence, event| Origin {
        sentence,
        is_proven: true,
        event,
    };
    for event in case.incidents.iter().rev() {
        let moved = match (event.kind, event.size_ns) {
            (IncidentKind::Step, Some(size)) if event.clock == Some(Clock::Realtime) => size,
            (_, Some(lost)) if event.is_vm_stop() => -lost,
            _ => continue,
        };
        if explains(moved) {
            let doubt = if event.explanation == Explanation::Unknown {
                " A setting of either clock before the run would look the same."
            } else {
                ""
            };
            let sentence = format!("{}, {}.{doubt}", event.when(), event.summary);
            return proven(sentence, Some(event));
        }
    }
    if let Counter::Wrong(_) = case.counter {
        let sentence = "The counter does not run at its declared frequency, so the clock drifts.";
        return proven(sentence.to_owned(), None);
    }
    if let Some(set) = set_since_boot(case.evidence).filter(|&set| explains(set)) {
        let sentence = format!(
            "It was set by {} between the boot and this run.",
            units::signed(&units::ns(set))
        );
        return proven(sentence, None);
    }
    let sentence = match reference.kind {
        ReferenceKind::Server if reference.has_parted => {
            "Unknown. The two agreed at first. Then this guest was paused, or the server's clock \
             was moved."
        }
        ReferenceKind::Server => "Nothing in the recording shows how it got there.",
        _ => "Unknown. Either of the two may have drifted or been set.",
    };
    Origin {
        sentence: sentence.to_owned(),
        is_proven: false,
        event: None,
    }
}

fn daemon(evidence: &Evidence) -> Option<&Author> {
    let mut acts = evidence.authors.acts();
    let latest = acts.rfind(|(act, own)| act.clock == Clock::Realtime && own.role == Role::Daemon);
    latest.map(|(_, author)| author)
}

/// The daemon that was seen to move the wall clock last, if any was.
pub fn daemon_name(evidence: &Evidence) -> String {
    daemon(evidence).map_or("the time daemon".to_owned(), ToString::to_string)
}

/// What is being done about the offset, and the user's next step.
pub fn correction(case: &Case, reference: &ReferenceOffset) -> (String, String) {
    let evidence = case.evidence;
    let timex = evidence.state.steering.timex.unwrap_or_default();
    let name = daemon_name(evidence);
    let step_now = match daemon(evidence).map(|daemon| daemon.name.as_str()) {
        Some("chronyd") => {
            "Step the clock now with `chronyc makestep`. With `makestep 1 -1` in chrony.conf, \
             chronyd steps away any large offset by itself."
                .to_owned()
        }
        Some(daemon) => format!("Restart {daemon}, which then steps the clock."),
        None => "Restart the time daemon, which then steps the clock, or run `chronyc makestep`."
            .to_owned(),
    };
    if reference.is_being_caught_up(evidence) {
        let ppb = timex.steady_ppb();
        let left_ns = reference.offset().middle().as_f64() / ppb * 1e9;
        let state = format!(
            "That offset is why {name} runs the clock {}, which takes {} more.",
            super::super::pace(ppb),
            units::span(left_ns.abs())
        );
        return (state, step_now);
    }
    let is_synchronised = evidence.state.timekeeping.last() == Some(&true);
    if is_synchronised || daemon(evidence).is_some() {
        let state = format!("So far {name} has not corrected it.");
        return (state, format!("Check the daemon's sources. {step_now}"));
    }
    let once = match reference.kind {
        ReferenceKind::Rtc => " If the RTC is right, `hwclock --hctosys` sets the clock from it.",
        _ => "",
    };
    (
        "No time daemon is correcting it.".to_owned(),
        format!("Run a time daemon, such as chronyd or systemd-timesyncd.{once}"),
    )
}
