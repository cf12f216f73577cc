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

/// Something that moved the wall clock against true time.
struct Move<'a> {
    by: Span,
    sentence: String,
    event: Option<&'a Incident>,
}

/// The stops and the settings that the recording knows of, the earliest first.
fn moves<'a>(case: &Case<'a>) -> Vec<Move<'a>> {
    let told = |event: &Incident| format!("{}, {}.", event.when(), event.summary);
    let mut moves = Vec::new();
    for stop in case.incidents.iter().filter(|event| event.is_vm_stop()) {
        let doubt = if stop.explanation == Explanation::Unknown {
            " A setting of either clock before the run would look the same."
        } else {
            ""
        };
        moves.push(Move {
            by: -stop.size_ns.unwrap_or(Span::ZERO),
            sentence: told(stop) + doubt,
            event: Some(stop),
        });
    }
    if let Some(by) = set_since_boot(case.evidence) {
        let size = units::signed(&units::ns(by));
        moves.push(Move {
            by,
            sentence: format!("Between the boot and the run, the clock was set by {size}."),
            event: None,
        });
    }
    let is_step =
        |own: &&Incident| own.kind == IncidentKind::Step && own.clock == Some(Clock::Realtime);
    let steps: Vec<&Incident> = case.incidents.iter().filter(is_step).collect();
    let by = (steps.iter().filter_map(|step| step.size_ns)).fold(Span::ZERO, |sum, own| sum + own);
    let event = steps.first().copied().filter(|_| steps.len() == 1);
    let size = units::signed(&units::ns(by));
    let sentence = event.map_or(
        format!("During the run it was stepped by {size} in all."),
        told,
    );
    moves.push(Move {
        by,
        sentence,
        event,
    });
    moves
}

pub fn origin<'a>(case: &Case<'a>, reference: &ReferenceOffset) -> Origin<'a> {
    /// Together, the moves must account for this share of the offset.
    const LEAST_EXPLAINED: f64 = 0.5;
    /// One is left unsaid if it is less than this share of the largest.
    const LEAST_TOLD: f64 = 0.25;
    const MOST_TOLD: usize = 3;
    let mut moves = moves(case);
    let moved_ns: f64 = moves.iter().map(|own| own.by.as_f64()).sum();
    if moved_ns / reference.offset().middle().as_f64() >= LEAST_EXPLAINED {
        let largest = moves.iter().map(|own| own.by.abs()).max();
        let least_ns = LEAST_TOLD * largest.unwrap_or_default().as_f64();
        moves.retain(|own| own.by.abs().as_f64() >= least_ns);
        let told = moves
            .iter()
            .take(MOST_TOLD)
            .map(|own| own.sentence.as_str());
        return Origin {
            sentence: told.collect::<Vec<_>>().join(" "),
            is_proven: true,
            event: moves.iter().find_map(|own| own.event),
        };
    }
    let is_counter_wrong = matches!(case.counter, Counter::Wrong(_));
    let sentence = match reference.kind {
        _ if is_counter_wrong => {
            "The counter does not run at its declared frequency, so the clock drifts."
        }
        ReferenceKind::Server if reference.has_parted => {
            "Unknown. The two agreed at first. Then this guest was paused, or the server's clock \
             was moved."
        }
        ReferenceKind::Server => "Nothing in the recording shows how it got there.",
        _ => "Unknown. Either of the two may have drifted or been set.",
    };
    Origin {
        sentence: sentence.to_owned(),
        is_proven: is_counter_wrong,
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
        ReferenceKind::Ptp => " If the PTP clock is right, phc2sys keeps the wall clock to it.",
        ReferenceKind::Hypervisor | ReferenceKind::Server => "",
    };
    (
        "No time daemon is correcting it.".to_owned(),
        format!(
            "Run a time daemon, such as chronyd or systemd-timesyncd, and see that it reaches a \
             server.{once}"
        ),
    )
}
