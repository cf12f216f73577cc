//! Words the `wall_clock` check's finding: why the wall clock is off from a reference clock,
//! whether a time daemon is correcting it, and what the user should do.

use super::Case;
use crate::{
    base::{Clock, Span, units},
    diagnosis::{
        check::{
            pace,
            rate::CounterRate,
            timeline::{daemon_spoke_by, set_since_boot, steered_beyond_drift},
        },
        report::{Explanation, Incident, IncidentKind, ReferenceKind, ReferenceOffset, references},
    },
    evidence::Evidence,
    recording::observation::{Author, Role},
};

const SEE_SOURCES: &str = "Check that the daemon follows a good server.";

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

/// A move for each pause or restore of the guest, and then one for all steps of the wall clock.
fn moves<'a>(case: &Case<'a>) -> Vec<Move<'a>> {
    let told = |event: &Incident| format!("{}, {}.", event.when(), event.summary);
    let mut moves = Vec::new();
    for stop in case.incidents.iter().filter(|event| event.is_vm_stop()) {
        let caveat = if stop.explanation == Explanation::Unknown {
            " A setting of a clock before the run can look the same."
        } else {
            ""
        };
        moves.push(Move {
            by: -stop.size_ns.unwrap_or(Span::ZERO),
            sentence: told(stop) + caveat,
            event: Some(stop),
        });
    }
    let is_step = |event: &&Incident| {
        event.kind == IncidentKind::Step && event.clock == Some(Clock::Realtime)
    };
    let steps: Vec<&Incident> = case.incidents.iter().filter(is_step).collect();
    let by =
        (steps.iter().filter_map(|step| step.size_ns)).fold(Span::ZERO, |sum, size| sum + size);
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

/// Adds the steps and the steering between the boot and the recording. Either may have been a
/// correction, so each counts only if it brings the sum of the `moves` closer to `offset`.
fn add_since_boot(evidence: &Evidence, moves: &mut Vec<Move>, offset: Span) {
    for (by, deed) in [
        (
            set_since_boot(evidence),
            "Between the boot and the run, the clock was set",
        ),
        (
            steered_beyond_drift(evidence),
            "Since the boot, the clock has been steered",
        ),
    ] {
        let unexplained = moves.iter().fold(offset, |rest, moved| rest - moved.by);
        if let Some(by) = by.filter(|&by| (unexplained - by).abs() < unexplained.abs()) {
            moves.push(Move {
                by,
                sentence: format!("{deed} by {}.", units::signed(&units::ns(by))),
                event: None,
            });
        }
    }
}

pub fn origin<'a>(case: &Case<'a>, reference: &ReferenceOffset) -> Origin<'a> {
    /// Together, the moves must account for this share of the offset.
    const LEAST_EXPLAINED: f64 = 0.5;
    /// A move is left out if it is smaller than this share of the largest.
    const LEAST_LISTED: f64 = 0.25;
    const MOST_LISTED: usize = 3;
    /// If the listed moves add up to more than this share, the text says that others offset them.
    const MOST_UNREMARKED: f64 = 1.25;
    let offset = reference.offset().middle();
    let share = |moved: &Move| moved.by.as_f64() / offset.as_f64();
    let mut moves = moves(case);
    add_since_boot(case.evidence, &mut moves, offset);
    if moves.iter().map(share).sum::<f64>() >= LEAST_EXPLAINED {
        let largest = moves.iter().map(share).fold(0.0, f64::max);
        moves.retain(|moved| share(moved) >= LEAST_LISTED * largest);
        moves.truncate(MOST_LISTED);
        let mut told: Vec<&str> = moves.iter().map(|moved| moved.sentence.as_str()).collect();
        if moves.iter().map(share).sum::<f64>() > MOST_UNREMARKED {
            told.push("Other changes of the clock made up for part of that.");
        }
        return Origin {
            sentence: told.join(" "),
            is_proven: true,
            event: moves.iter().find_map(|moved| moved.event),
        };
    }
    let is_counter_wrong = matches!(case.counter, CounterRate::Wrong(_));
    let sentence = match reference.kind {
        _ if is_counter_wrong => {
            "The counter does not run at its declared frequency, so the clock drifts."
        }
        ReferenceKind::Server if reference.has_diverged => {
            "Unknown. The two agreed at first. Then this guest was paused, or the server's clock \
             was moved."
        }
        _ if rtc_is_as_wrong(case) && is_a_time_zone(case, reference) => {
            "The RTC is just as far off, and the wall clock starts from it at boot. As that is a \
             whole time zone, the RTC most likely keeps local time, which the kernel takes for UTC."
        }
        _ if rtc_is_as_wrong(case) => {
            "The RTC is just as far off, and the wall clock starts from it at boot."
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

/// Whether the RTC agrees with the wall clock, which the caller knows to be wrong.
fn rtc_is_as_wrong(case: &Case) -> bool {
    let mut references = case.references.iter();
    references.any(|reference| {
        reference.kind == ReferenceKind::Rtc
            && reference.agrees
            && reference.timescale_ns == Span::ZERO
    })
}

fn is_a_time_zone(case: &Case, reference: &ReferenceOffset) -> bool {
    /// The allowance for the RTC's whole seconds, and for some drift.
    const SLACK: Span = Span::from_secs(5);
    let offset = reference
        .offset()
        .widen(SLACK + references::max_offset(case.evidence));
    let zone = references::nearest_time_zone(offset.middle());
    zone.is_some_and(|zone| zone != Span::ZERO && offset.contains(zone))
}

fn daemon(evidence: &Evidence) -> Option<&Author> {
    let mut acts = evidence.authors.acts();
    let latest =
        acts.rfind(|(act, author)| act.clock == Clock::Realtime && author.role == Role::Daemon);
    latest.map(|(_, author)| author)
}

/// The name of the last daemon that was seen to move the wall clock, or "the time daemon".
pub fn daemon_name(evidence: &Evidence) -> String {
    daemon(evidence).map_or("the time daemon".to_owned(), ToString::to_string)
}

/// What is being done about the offset, and the user's next step.
pub fn correction(case: &Case, reference: &ReferenceOffset) -> (String, String) {
    let evidence = case.evidence;
    let ppb = (evidence.state.steering.timex).map_or(0.0, |timex| timex.steady_ppb());
    let (seen, name) = (daemon(evidence), daemon_name(evidence));
    let step_now = match seen.map(|daemon| daemon.name.as_str()) {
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
        let left_ns = reference.offset().middle().as_f64() / ppb * 1e9;
        let state = format!(
            "That offset is why {name} runs the clock {}, which takes {} more.",
            pace(ppb),
            units::span(left_ns.abs())
        );
        return (state, step_now);
    }
    if seen.is_some()
        && !matches!(case.counter, CounterRate::Wrong(_))
        && references::is_catching_up(evidence, -reference.offset().middle())
    {
        let pace = pace(ppb);
        return (
            format!(
                "{name} makes it worse by running the clock {pace}, so its source disagrees with \
                 {reference}."
            ),
            format!("Find out which of the two is right. {SEE_SOURCES}"),
        );
    }
    let is_synchronised = evidence.state.timekeeping.last() == Some(&true);
    if is_synchronised || seen.is_some() {
        let state = if daemon_spoke_by(evidence) == Span::ZERO || seen.is_some() {
            format!("So far {name} has not corrected it.")
        } else {
            "A time daemon claims to keep the clock, but showed no sign of life in the run."
                .to_owned()
        };
        return (state, format!("{SEE_SOURCES} {step_now}"));
    }
    let once = match reference.kind {
        ReferenceKind::Rtc if reference.was_set => "",
        ReferenceKind::Rtc => " If the RTC is right, `hwclock --hctosys` sets the clock from it.",
        ReferenceKind::Ptp => " If the PTP clock is right, phc2sys keeps the wall clock to it.",
        _ if rtc_is_as_wrong(case) => {
            " Then keep the RTC in UTC: run `hwclock --systohc --utc`, or for a guest, change the \
             hypervisor's setting."
        }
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
