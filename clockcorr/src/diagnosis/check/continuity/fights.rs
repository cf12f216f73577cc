//! Two programs that each move one clock, and so undo each other's work.

use crate::{
    base::{Clock, Interval, Nanos, Span, units},
    diagnosis::{
        check::{Advice, Outcome, ntp::FAST_SLEW_PPB, pace},
        report::{Code, Incident, IncidentKind, Severity},
    },
    evidence::{Evidence, SteeringWindow},
    recording::observation::{Author, Role},
};

/// A program that comes back within this time is still at work. One daemon that is stopped, and
/// another that is started, take one turn each.
const LONGEST_ABSENCE: Span = Span::from_secs(600);
/// A daemon answers a step at its next poll, which by default is this long off at first.
const LONGEST_ANSWER: Span = Span::from_secs(64);
/// A step counts as undone once this share of it is.
const UNDONE: f64 = 0.25;
/// So many turns back are searched for a program's previous one.
const TURNS_SEARCHED: usize = 8;
const FIGHTS_TOLD: usize = 3;

struct Fight<'a> {
    clock: Clock,
    one: &'a Author,
    /// `None` for a daemon that was slewing the clock, and made no call during the recording.
    other: Option<&'a Author>,
}

impl Fight<'_> {
    fn has(&self, author: Option<&Author>) -> bool {
        let is_it = |own: &Author| author.is_none_or(|author| own.acts_with(author));
        is_it(self.one) || self.other.is_some_and(is_it)
    }
}

/// Returns whether any fight was over the wall clock.
pub fn find(evidence: &Evidence, incidents: &[Incident], outcome: &mut Outcome) -> bool {
    let steps: Vec<&Incident> = super::of_kind(incidents, IncidentKind::Step).collect();
    let undone = steps
        .iter()
        .filter_map(|step| undone(evidence, step, &steps));
    let mut fights: Vec<Fight> = Vec::new();
    for fight in taking_turns(evidence).into_iter().chain(undone) {
        let is_known = |known: &Fight| {
            known.clock == fight.clock && known.has(Some(fight.one)) && known.has(fight.other)
        };
        if !fights.iter().any(is_known) {
            fights.push(fight);
        }
        if fights.len() == FIGHTS_TOLD {
            break;
        }
    }
    for fight in &fights {
        tell(evidence, fight, &steps, outcome);
    }
    fights.iter().any(|fight| fight.clock == Clock::Realtime)
}

/// One program moves a clock, then another does, and then the first again. A hypervisor's agent that
/// steps in once between two calls of a daemon has only seen the guest resume.
fn taking_turns(evidence: &Evidence) -> Vec<Fight<'_>> {
    let mut fights = Vec::new();
    let mut turns: Vec<(Clock, &Author, Nanos)> = Vec::new();
    // Every daemon that knows the TAI offset sets it, and to the same value.
    for (act, author) in (evidence.authors.acts()).filter(|(act, _)| act.clock != Clock::Tai) {
        let earlier = turns.iter_mut().rev().filter(|turn| turn.0 == act.clock);
        let mut earlier = earlier.take(TURNS_SEARCHED);
        if let Some((_, last, ended)) = earlier.next() {
            if last.acts_with(author) {
                *ended = act.during.max;
                continue;
            }
            let is_back = earlier.any(|(_, own, ended)| {
                own.acts_with(author) && act.during.min.since(*ended) < LONGEST_ABSENCE
            });
            if is_back && !last.is_agent() {
                fights.push(Fight {
                    clock: act.clock,
                    one: last,
                    other: Some(author),
                });
            }
        }
        turns.push((act.clock, author, act.during.max));
    }
    fights
}

/// A step that another program steps back, or that a daemon slews away.
fn undone<'a>(
    evidence: &'a Evidence,
    step: &'a Incident,
    steps: &[&'a Incident],
) -> Option<Fight<'a>> {
    let (one, size, clock) = (step.author.as_ref()?, step.size_ns?, step.clock?);
    let fight = |other| Some(Fight { clock, one, other });
    let share_undone = |moved_ns: f64| -moved_ns / size.as_f64();
    let steps_back = |later: &&&Incident| {
        let delay = later.earliest_ns - step.earliest_ns;
        later.clock == step.clock
            && (Span::NANOSECOND..LONGEST_ANSWER).contains(&delay)
            && (UNDONE..1.0 / UNDONE)
                .contains(&share_undone(later.size_ns.map_or(0.0, Span::as_f64)))
            && later.author.as_ref().is_some_and(|own| !own.acts_with(one))
    };
    if let Some(back) = steps.iter().find(steps_back) {
        return fight(back.author.as_ref());
    }

    let around = Interval::exactly(evidence.during.min.plus(step.latest_ns)).widen(LONGEST_ANSWER);
    let (mut slewed_ns, mut stated, mut ended) = (0.0, Span::ZERO, None);
    for window in slews_against(evidence, size).filter(|own| own.during.overlaps(around)) {
        slewed_ns += window.measured_ppb * window.during.width().as_secs_f64();
        stated = stated.max(window.timex.stated_offset());
        ended = Some(window.during.max);
    }
    let is_undoing = share_undone(slewed_ns).max(stated.as_f64() / size.abs().as_f64()) >= UNDONE;
    let other = (evidence.authors.adjusted_by(clock, ended?)).map(|(_, other)| other);
    let is_another = other.map_or(one.role != Role::Daemon, |other| !other.acts_with(one));
    if clock == Clock::Realtime && is_undoing && is_another {
        return fight(other);
    }
    None
}

/// The seconds in which the system clock ran fast in the other direction than a step.
fn slews_against(evidence: &Evidence, step: Span) -> impl Iterator<Item = &SteeringWindow> {
    let windows = evidence.state.steering.windows().iter();
    windows.filter(move |own| own.measured_ppb * step.as_f64().signum() < -FAST_SLEW_PPB)
}

/// The lower an author's claim to the clock, the sooner it is the one to stop.
fn claim(author: &Author) -> (u8, bool) {
    let by_role = match author.role {
        Role::Tool => 0,
        Role::Other => 1,
        Role::GuestAgent | Role::Kernel => 2,
        // Distributions enable it by default, so whoever installed the other one meant that to run.
        Role::Daemon if author.name == "systemd-timesyncd" && !author.in_container => 4,
        Role::Daemon if author.in_container => 3,
        Role::Daemon => 5,
    };
    (by_role, !author.in_container)
}

fn tell(evidence: &Evidence, fight: &Fight, steps: &[&Incident], outcome: &mut Outcome) {
    let (intruder, keep) = match fight.other {
        Some(other) if claim(other) < claim(fight.one) => (other, Some(fight.one)),
        other => (fight.one, other),
    };
    let kept = match keep.map(ToString::to_string) {
        Some(name) if name == intruder.to_string() => format!("a second {name}"),
        Some(name) => name,
        None => "a time daemon".to_owned(),
    };
    let clock = match fight.clock {
        Clock::Realtime => "the wall clock".to_owned(),
        clock => clock.to_string(),
    };
    let steps_of = |author: &Author| -> Vec<&Incident> {
        let is_own = |step: &&Incident| {
            step.clock == Some(fight.clock) && step.author.as_ref() == Some(author)
        };
        steps.iter().copied().filter(is_own).collect()
    };
    // The clock's pace is one program's doing only if the other just steps it.
    let mut acts = evidence.authors.acts();
    let do_both_steer = acts.any(|(act, own)| !act.is_step() && own == intruder);
    let deeds = |author: Option<&Author>| {
        let own = author.map(steps_of).unwrap_or_default();
        let count = own
            .iter()
            .fold(0, |sum: u64, step| sum.saturating_add(step.count));
        let Some((step, _)) = super::largest(own.into_iter()) else {
            return steering_in_words(evidence, fight.clock == Clock::Realtime && !do_both_steer);
        };
        match step.size_ns.map(|size| units::signed(&units::ns(size))) {
            None => "set it".to_owned(),
            Some(size) if count == 1 => format!("stepped it by {size}"),
            Some(size) => format!("stepped it {} times, by up to {size}", units::count(count)),
        }
    };
    let is_daemon = keep.is_none_or(|keep| keep.role == Role::Daemon);
    let keeper = if is_daemon { &kept } else { "one time daemon" };
    let summary = format!("{intruder} and {kept} are fighting over {clock}");
    let advice = Advice {
        evidence: format!(
            "Two programs are fighting over {clock}: {intruder} {}, and {kept} {}.",
            deeds(Some(intruder)),
            deeds(keep)
        ),
        cause: "Each undoes what the other does, so the clock never settles.",
        next_step: &format!("{} Leave the clock to {keeper}.", how_to_stop(intruder)),
    };
    outcome.find(Severity::Warn, Code::ClockFight, summary, advice);
    if let Some((step, _)) = super::largest(steps_of(intruder).into_iter()) {
        outcome.tie_to(step);
    }
}

fn steering_in_words(evidence: &Evidence, is_pace_its_own: bool) -> String {
    let rates = (evidence.state.steering.windows().iter()).map(|window| window.measured_ppb);
    match rates.max_by(|a, b| a.abs().total_cmp(&b.abs())) {
        Some(ppb) if is_pace_its_own && ppb.abs() > FAST_SLEW_PPB => {
            format!("steered it, to as much as {}", pace(ppb))
        }
        _ => "steered it".to_owned(),
    }
}

pub fn how_to_stop(author: &Author) -> String {
    let name = &author.name;
    match (author.role, &author.parent) {
        (Role::GuestAgent | Role::Kernel, _) => {
            format!("Turn off the hypervisor's time synchronisation, which {author} carries out.")
        }
        _ if author.in_container => {
            format!(
                "Stop {author}, or take CAP_SYS_TIME from that container, which shares the host's clock."
            )
        }
        (_, Some(parent)) => format!("Stop {parent} from running {name}."),
        _ => format!("Stop {name}."),
    }
}
