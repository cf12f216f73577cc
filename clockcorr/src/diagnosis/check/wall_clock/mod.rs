//! The `wall_clock` check: does `CLOCK_REALTIME` show the right time?
//!
//! It is compared with each *reference*: an NTP server, the hypervisor's clock, the RTC or a PTP
//! device. Where one disagrees, this module decides which of the two is more likely wrong, and
//! `causes` explains how the wall clock got there.

mod causes;

use super::{Advice, Outcome, rate::CounterRate, timeline};
use crate::{
    base::{Nanos, Span, arithmetic::round, units},
    diagnosis::report::{
        Code, Incident, ReferenceKind, ReferenceOffset, Severity, references::max_offset,
    },
    evidence::Evidence,
    recording::observation::Role,
};

/// The start of the year 2000. A PTP clock that shows an earlier time was never set, since a
/// network card's clock starts from 1970.
const EARLIEST_SET_TIME: Nanos = Nanos(946_684_800_000_000_000);

/// The inputs of the check.
struct Case<'a> {
    evidence: &'a Evidence,
    /// The references, the most trusted first.
    references: &'a [ReferenceOffset],
    incidents: &'a [Incident],
    counter: &'a CounterRate,
}

pub fn check(
    evidence: &Evidence,
    references: &[ReferenceOffset],
    incidents: &[Incident],
    counter: &CounterRate,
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
        match case.why_reference_is_wrong(reference) {
            Some(_) if reference.was_set => {}
            Some(reason) => case.odd_reference(reference, &reason, &mut outcome),
            None => against.push(reference),
        }
    }
    match against.split_first() {
        Some((reference, others)) => case.wrong_time(reference, others, &mut outcome),
        None => case.daemon_reported_offset(&mut outcome),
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

/// A finding's summary, such as "the wall clock is 48 s behind the RTC".
fn statement(reference: &ReferenceOffset) -> String {
    let size = units::ns(reference.offset().middle().abs());
    format!(
        "the wall clock is {size} {} {reference}",
        direction(reference)
    )
}

/// The offset in words, such as "60 min (3,600 s) ahead of the RTC".
fn distance(reference: &ReferenceOffset) -> String {
    /// From this size on, seconds are given too, since rounded minutes or hours can hide an exact
    /// hour.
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
        ReferenceKind::Rtc if reference.was_set => ", by its time before it was set to match",
        ReferenceKind::Rtc => " (the hardware clock)",
        _ => "",
    };
    format!(
        "{}{seconds} {} {reference}{gloss}",
        units::ns(size),
        direction(reference)
    )
}

/// Whether the RTC's time zone was guessed from the wall clock, so that it cannot confirm that
/// clock.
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
    /// The outcome that holds unless a finding is added.
    fn without_findings(&self) -> Outcome {
        let agreeing = || self.references.iter().filter(|reference| reference.agrees);
        if let Some(best) = agreeing().find(|reference| !is_zone_guessed(self.evidence, reference))
        {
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

    /// Says why the disagreeing reference `odd` is more likely wrong than the wall clock. Returns
    /// `None` if the wall clock is to blame.
    fn why_reference_is_wrong(&self, odd: &ReferenceOffset) -> Option<String> {
        let is_server = odd.kind == ReferenceKind::Server;
        // The wall clock starts from the RTC, so their agreement proves little. It outvotes only a
        // PTP clock that no daemon steers.
        let mut acts = self.evidence.authors.acts();
        let is_steered =
            acts.any(|(act, author)| act.clock == odd.clock && author.role == Role::Daemon);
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
        (can_be_moved && odd.has_diverged && !self.may_have_lost_time(odd)).then(|| {
            "The two agreed at first, and nothing shows that this machine's clock moved.".to_owned()
        })
    }

    /// Whether this machine's clock may be the one that moved: the counter's rate is wrong, or the
    /// clock is behind and the guest was or may have been paused.
    fn may_have_lost_time(&self, reference: &ReferenceOffset) -> bool {
        let is_behind = reference.offset().max < Span::ZERO;
        let may_be_paused_unseen = self.evidence.is_guest()
            && reference.kind == ReferenceKind::Server
            && !self.references.iter().any(|other| other.agrees);
        matches!(self.counter, CounterRate::Wrong(_))
            || is_behind && (may_be_paused_unseen || self.was_stopped_in_the_run())
    }

    fn was_stopped_in_the_run(&self) -> bool {
        let mut incidents = self.incidents.iter();
        incidents.any(|event| event.is_vm_stop() && event.earliest_ns >= Span::ZERO)
    }

    fn odd_reference(&self, odd: &ReferenceOffset, reason: &str, outcome: &mut Outcome) {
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
            cause: &format!("{reason} So {odd} is the likely one to be wrong."),
            next_step,
        };
        // A server that was named and is outvoted matters to whoever else follows it.
        let is_outvoted = self.references.iter().any(|other| other.agrees) && !odd.has_diverged;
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
        if let Some(author) = author.filter(|author| author.role != Role::Daemon) {
            remedy = format!("Find out why {author} sets the clock. {remedy}");
        }
        // A server that jumped may have been corrected itself.
        let is_proven = !reference.has_diverged || origin.is_proven;
        let severity = if reference.kind == ReferenceKind::Server && is_proven {
            Severity::Fail
        } else {
            Severity::Warn
        };
        let code = if reference.has_diverged && matches!(self.counter, CounterRate::Wrong(_)) {
            Code::WallClockDrifted
        } else {
            Code::WallClockOffset
        };
        let distances: Vec<String> = [reference]
            .iter()
            .chain(others)
            .map(|reference| distance(reference))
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

    /// Warns if the time daemon told the kernel of too large an offset from its own source.
    fn daemon_reported_offset(&self, outcome: &mut Outcome) {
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
