//! Finds *fights* for the `continuity` check: two programs that each move one clock, and so undo
//! each other's work. An *author* is a program that moved a clock, and an *act* is its call to do
//! so.

use crate::{
    base::{Clock, Interval, Nanos, Span, units},
    diagnosis::{
        check::{Advice, Outcome, ntp::FAST_SLEW_PPB, pace},
        report::{Code, Incident, IncidentKind, Severity},
    },
    evidence::{Evidence, SteeringWindow},
    recording::observation::{Author, Role},
};

/// A program that moves the clock again within this time is taken to have been running all along.
const LONGEST_ABSENCE: Span = Span::from_secs(600);
/// How long a daemon may take to react to a step: the default initial NTP polling interval.
const LONGEST_ANSWER: Span = Span::from_secs(64);
/// A step counts as undone once this share of it has been reversed.
const UNDONE: f64 = 0.25;
/// How many turns back to search for a program's previous turn. A turn is a series of its calls
/// with no other program's between them.
const TURNS_SEARCHED: usize = 8;
const MOST_FIGHTS_REPORTED: usize = 3;

struct Fight<'a> {
    clock: Clock,
    one: &'a Author,
    /// The second program, or `None` for a daemon that slewed without a call during the recording.
    other: Option<&'a Author>,
}

impl Fight<'_> {
    /// Whether `author` is one of the two sides. An unknown author matches any fight.
    fn has(&self, author: Option<&Author>) -> bool {
        let is_it = |side: &Author| author.is_none_or(|author| side.acts_with(author));
        is_it(self.one) || self.other.is_some_and(is_it)
    }
}

/// Adds a finding for each fight, and returns whether any was over the wall clock.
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
        if fights.len() == MOST_FIGHTS_REPORTED {
            break;
        }
    }
    for fight in &fights {
        report(evidence, fight, &steps, outcome);
    }
    fights.iter().any(|fight| fight.clock == Clock::Realtime)
}

/// The fights in which one program moves a clock, then another, and then the first again. A guest
/// agent between two calls of a daemon does not count, as it may only have seen the guest resume.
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
            let is_back = earlier.any(|(_, mover, ended)| {
                mover.acts_with(author) && act.during.min.since(*ended) < LONGEST_ABSENCE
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

/// The fight in which another program reverses `step`, or a daemon slews it away, if there is one.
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
            && later
                .author
                .as_ref()
                .is_some_and(|other| !other.acts_with(one))
    };
    if let Some(back) = steps.iter().find(steps_back) {
        return fight(back.author.as_ref());
    }

    let around = Interval::exactly(evidence.during.min.plus(step.latest_ns)).widen(LONGEST_ANSWER);
    let (mut slewed_ns, mut stated, mut ended) = (0.0, Span::ZERO, None);
    for window in slews_against(evidence, size).filter(|window| window.during.overlaps(around)) {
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

/// The periods in which the system clock was steered hard in the direction that reverses `step`.
fn slews_against(evidence: &Evidence, step: Span) -> impl Iterator<Item = &SteeringWindow> {
    let windows = evidence.state.steering.windows().iter();
    windows.filter(move |window| window.measured_ppb * step.as_f64().signum() < -FAST_SLEW_PPB)
}

/// Ranks the programs that move a clock. The user is told to stop the lower one of a fight.
fn rank(author: &Author) -> (u8, bool) {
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

fn report(evidence: &Evidence, fight: &Fight, steps: &[&Incident], outcome: &mut Outcome) {
    let (intruder, keep) = match fight.other {
        Some(other) if rank(other) < rank(fight.one) => (other, Some(fight.one)),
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
    // The measured rate can be put down to one program only if the other never steers.
    let mut acts = evidence.authors.acts();
    let do_both_steer = acts.any(|(act, author)| !act.is_step() && author == intruder);
    let actions = |author: Option<&Author>| {
        let its_steps = author.map(steps_of).unwrap_or_default();
        let count = its_steps
            .iter()
            .fold(0, |sum: u64, step| sum.saturating_add(step.count));
        let Some((step, _)) = super::largest(its_steps.into_iter()) else {
            return steering_in_words(evidence, fight.clock == Clock::Realtime && !do_both_steer);
        };
        match step.size_ns.map(|size| units::signed(&units::ns(size))) {
            None => "set it".to_owned(),
            Some(size) if count == 1 => format!("stepped it by {size}"),
            Some(size) => format!("stepped it {} times, by up to {size}", units::count(count)),
        }
    };
    let is_daemon = keep.is_none_or(|keep| keep.role == Role::Daemon);
    let recommended = if is_daemon { &kept } else { "one time daemon" };
    let summary = format!("{intruder} and {kept} are fighting over {clock}");
    let advice = Advice {
        evidence: format!(
            "Two programs are fighting over {clock}: {intruder} {}, and {kept} {}.",
            actions(Some(intruder)),
            actions(keep)
        ),
        cause: "Each undoes what the other does, so the clock never settles.",
        next_step: &format!(
            "{} Leave the clock to {recommended}.",
            how_to_stop(intruder)
        ),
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
