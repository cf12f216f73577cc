//! Does the wall clock show the right time?

mod causes;

use super::{Advice, Outcome, rate::Counter, timeline};
use crate::{
    base::{Nanos, Span, arithmetic::round, units},
    diagnosis::report::{
        Code, Incident, ReferenceKind, ReferenceOffset, Severity, references::max_offset,
    },
    evidence::Evidence,
    recording::observation::Role,
};

/// A network card's clock starts from 1970 unless its driver sets it. This is the year 2000.
const EARLIEST_SET_TIME: Nanos = Nanos(946_684_800_000_000_000);

/// All that the verdict goes by.
struct Case<'a> {
    evidence: &'a Evidence,
    /// The most trusted first.
    references: &'a [ReferenceOffset],
    incidents: &'a [Incident],
    counter: &'a Counter,
}

pub fn check(
    evidence: &Evidence,
    references: &[ReferenceOffset],
    incidents: &[Incident],
    counter: &Counter,
) -> Outcome {
    let case = Case {
        evidence,
        references,
        incidents,
        counter,
    };
    let mut outcome = case.without_findings();
    for reference in references {
        describe(evidence, reference, &mut outcome);
    }
    let mut against = Vec::new();
    for reference in references.iter().filter(|reference| !reference.agrees) {
        match case.excuse(reference) {
            Some(_) if reference.was_set => {}
            Some(excuse) => case.odd_reference(reference, &excuse, &mut outcome),
            None => against.push(reference),
        }
    }
    match against.split_first() {
        Some((reference, others)) => case.wrong_time(reference, others, &mut outcome),
        None => case.daemons_own_account(&mut outcome),
    }
    outcome
}

fn direction(reference: &ReferenceOffset) -> &'static str {
    if reference.offset().middle() < Span::ZERO {
        "behind"
    } else {
        "ahead of"
    }
}

/// "the wall clock is 48 s behind the RTC"
fn statement(reference: &ReferenceOffset) -> String {
    let size = units::ns(reference.offset().middle().abs());
    format!(
        "the wall clock is {size} {} {reference}",
        direction(reference)
    )
}

/// "60 min (3,600 s) ahead of the RTC"
fn distance(reference: &ReferenceOffset) -> String {
    /// From here on a length is given in larger units, whose three digits can hide a round number.
    const LONG: Span = Span::from_secs(120);
    let size = reference.offset().middle().abs();
    let seconds = if size >= LONG {
        format!(
            " ({} s)",
            units::count(round(size.as_secs_f64()).unsigned_abs())
        )
    } else {
        String::new()
    };
    let gloss = match reference.kind {
        ReferenceKind::Rtc if reference.was_set => ", as that ran until it was set to match",
        ReferenceKind::Rtc => " (the hardware clock)",
        _ => "",
    };
    format!(
        "{}{seconds} {} {reference}{gloss}",
        units::ns(size),
        direction(reference)
    )
}

/// Whether the RTC's time zone is known only from the wall clock, for which it then cannot vouch.
fn is_zone_guessed(evidence: &Evidence, reference: &ReferenceOffset) -> bool {
    reference.kind == ReferenceKind::Rtc
        && reference.timescale_ns != Span::ZERO
        && evidence.start.rtc_keeps_utc.is_none()
}

fn describe(evidence: &Evidence, reference: &ReferenceOffset, outcome: &mut Outcome) {
    let offset = reference.offset();
    let timescale = units::signed(&units::ns(reference.timescale_ns));
    let allowed = match reference.timescale_ns {
        Span::ZERO => String::new(),
        _ => format!(", once its lead of {timescale} on UTC is allowed for"),
    };
    outcome.detail(format!(
        "the wall clock minus {reference} is {}{allowed}",
        units::range(offset.min, offset.max)
    ));
    if is_zone_guessed(evidence, reference) {
        let advice = Advice {
            evidence: format!(
                "The RTC is {timescale} from the wall clock. Either it keeps local time, or the \
                 wall clock is wrong by that much."
            ),
            cause: "The RTC of a machine that also runs Windows often keeps local time, and \
                    /etc/adjtime does not say whether this one does.",
            next_step: "To tell the two apart, record with --ntp HOST.",
        };
        outcome.inform(Code::RtcLocalTime, advice);
    }
}

impl Case<'_> {
    fn without_findings(&self) -> Outcome {
        let agreeing = || self.references.iter().filter(|reference| reference.agrees);
        if let Some(best) = agreeing().find(|own| !is_zone_guessed(self.evidence, own)) {
            let within = units::ns(best.greatest_distance());
            return Outcome::pass(format!("within {within} of {best}"));
        }
        if self.references.is_empty() {
            Outcome::unavailable("no other clock tells the time here; add --ntp HOST")
        } else if self.is_daemon_trusted() {
            Outcome::pass("a synchronised time daemon keeps it")
        } else if agreeing().next().is_some() {
            Outcome::unavailable("the RTC is a time zone away; add --ntp HOST")
        } else {
            Outcome::unavailable("no reference kept a steady time")
        }
    }

    /// Whether a daemon says that the clock is right, and has had its chance to see otherwise. A
    /// pause stops the daemon too, which then goes on claiming to be synchronised.
    fn is_daemon_trusted(&self) -> bool {
        let Some(timex) = self.evidence.state.steering.timex else {
            return false;
        };
        let since = timeline::daemon_spoke_by(self.evidence);
        let mut stops = self.incidents.iter().filter(|event| event.is_vm_stop());
        timex.is_synchronised()
            && timex.stated_offset() <= max_offset(self.evidence)
            && !stops.any(|stop| stop.latest_ns >= since)
    }

    /// Why a reference that disagrees is more likely to be wrong than the wall clock is.
    fn excuse(&self, odd: &ReferenceOffset) -> Option<String> {
        let is_server = odd.kind == ReferenceKind::Server;
        // The wall clock starts from the RTC, so their agreement only outvotes a PTP clock that
        // runs free.
        let mut acts = self.evidence.authors.acts();
        let is_steered = acts.any(|(act, own)| act.clock == odd.clock && own.role == Role::Daemon);
        let least_trusted = match odd.kind {
            ReferenceKind::Ptp if !is_steered => ReferenceKind::Rtc,
            kind => kind.max(ReferenceKind::Hypervisor),
        };
        let outvotes = |other: &&ReferenceOffset| other.agrees && other.kind >= least_trusted;
        let is_alike = |other: &&ReferenceOffset| {
            let near = odd.offset().widen(max_offset(self.evidence));
            !other.agrees && other.kind == odd.kind && other.offset().overlaps(near)
        };
        let references = || self.references.iter();
        if references().filter(outvotes).count() >= references().filter(is_alike).count() {
            let better = references().find(outvotes)?;
            return Some(format!("The wall clock agrees with {better}."));
        }
        if !is_server && self.is_daemon_trusted() && !odd.is_being_caught_up(self.evidence) {
            return Some("A synchronised time daemon keeps the wall clock.".to_owned());
        }
        let own_time = (self.evidence.wall_time(self.evidence.during.max)?).plus(-odd.offset().max);
        if odd.kind == ReferenceKind::Ptp && own_time < EARLIEST_SET_TIME {
            return Some("That device's clock has not been set.".to_owned());
        }
        let can_be_moved = is_server || odd.kind == ReferenceKind::Ptp;
        (can_be_moved && odd.has_parted && !self.may_have_lost_time(odd)).then(|| {
            "The two agreed at first, and nothing shows that this machine's clock moved.".to_owned()
        })
    }

    /// Whether this machine may be the one that left a reference, unseen by its own clocks.
    fn may_have_lost_time(&self, reference: &ReferenceOffset) -> bool {
        let is_behind = reference.offset().max < Span::ZERO;
        let is_unwitnessed_guest = self.evidence.is_guest()
            && reference.kind == ReferenceKind::Server
            && !self.references.iter().any(|other| other.agrees);
        matches!(self.counter, Counter::Wrong(_))
            || is_behind && (is_unwitnessed_guest || self.was_stopped_in_the_run())
    }

    fn was_stopped_in_the_run(&self) -> bool {
        let mut incidents = self.incidents.iter();
        incidents.any(|event| event.is_vm_stop() && event.earliest_ns >= Span::ZERO)
    }

    fn odd_reference(&self, odd: &ReferenceOffset, excuse: &str, outcome: &mut Outcome) {
        let next_step = match odd.kind {
            ReferenceKind::Rtc => {
                "Set the RTC with `hwclock --systohc`, since the next boot starts from it."
            }
            ReferenceKind::Ptp => {
                "Convert its timestamps before comparing them with system times, or synchronise it with phc2sys."
            }
            ReferenceKind::Hypervisor => "Tell the host's operator.",
            ReferenceKind::Server => "Check that server, or use another.",
        };
        let advice = Advice {
            evidence: format!("The wall clock is {}.", distance(odd)),
            cause: &format!("{excuse} So {odd} is the likely one to be wrong."),
            next_step,
        };
        // A server that was named and is outvoted matters to whoever else follows it.
        let is_outvoted = self.references.iter().any(|other| other.agrees) && !odd.has_parted;
        let severity = if odd.kind == ReferenceKind::Server && is_outvoted {
            Severity::Warn
        } else {
            Severity::Info
        };
        let summary = format!("{odd} disagrees with the wall clock and another server");
        outcome.find(severity, Code::ReferenceOffset, summary, advice);
    }

    fn wrong_time(
        &self,
        reference: &ReferenceOffset,
        others: &[&ReferenceOffset],
        outcome: &mut Outcome,
    ) {
        let origin = causes::origin(self, reference);
        let (state, mut remedy) = causes::correction(self, reference);
        let author = origin.event.and_then(|event| event.author.as_ref());
        if let Some(author) = author.filter(|own| own.role != Role::Daemon) {
            remedy = format!("Find out why {author} sets the clock. {remedy}");
        }
        // A server that jumped may have been corrected itself.
        let is_proven = !reference.has_parted || origin.is_proven;
        let severity = if reference.kind == ReferenceKind::Server && is_proven {
            Severity::Fail
        } else {
            Severity::Warn
        };
        let code = if reference.has_parted && matches!(self.counter, Counter::Wrong(_)) {
            Code::WallClockDrifted
        } else {
            Code::WallClockOffset
        };
        let distances: Vec<String> = [reference]
            .iter()
            .chain(others)
            .map(|own| distance(own))
            .collect();
        let advice = Advice {
            evidence: format!("The wall clock is {}.", distances.join(", and ")),
            cause: &format!("{} {state}", origin.sentence),
            next_step: &remedy,
        };
        outcome.find(severity, code, statement(reference), advice);
        if let Some(event) = origin.event {
            outcome.tie_to(event);
        }
    }

    /// A daemon that states an offset has measured it against its own source.
    fn daemons_own_account(&self, outcome: &mut Outcome) {
        let stated = self.evidence.state.steering.stated_offset;
        if stated <= max_offset(self.evidence) {
            return;
        }
        let (daemon, offset) = (causes::daemon_name(self.evidence), units::ns(stated));
        let advice = Advice {
            evidence: format!("The wall clock was up to {offset} off, by the account of {daemon}."),
            cause: "Something stepped the clock, the machine was paused, or the daemon's source \
                    changed. The daemon is slewing the offset away.",
            next_step: super::WATCH_FOR_STEPS,
        };
        let summary = format!("the wall clock was {offset} off, says {daemon}");
        outcome.find(Severity::Warn, Code::DaemonReportsOffset, summary, advice);
    }
}
