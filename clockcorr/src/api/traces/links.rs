//! Relates the machines of a job, by their recordings and by their traces' contents, and prepares the conversion of
//! each trace to the clock of the result.

use super::{
    TraceOptions, machines,
    plan::{Decided, Job, Planned, ensure_none},
    relations::{self, Relation, Verdict},
    summary::Shift,
};
use crate::{
    base::{
        Clock, Note, Result,
        error::{At, LinkError, Place, RequestError},
    },
    conversion::Accuracy,
    evidence::{
        Analyzer, Evidence,
        network::{Machine, Network, Origin, SharedClockOptions, WallLink},
    },
    trace::{
        TraceContext,
        matching::Matches,
        timing::{Target, Timing},
    },
};

/// `names` are those of the traces' machines, and the first of those have the `recordings`.
pub fn time(
    mut traces: Vec<Decided>,
    mut names: Vec<String>,
    mut recordings: Vec<Evidence>,
    options: &TraceOptions,
    job: Job,
) -> Result<Planned> {
    let relations = relations::find(&traces, options)?;
    if job == Job::Onto && traces[1].file.offset_ns.is_none() {
        ensure_related(&traces, &relations)?;
    }
    if recordings.is_empty() {
        names = machines::separate(&mut traces, &relations);
    } else if !options.force {
        ensure_one_clock_each(&traces, &relations)?;
    }
    let destination = match &options.to_machine {
        Some(name) => {
            let known = names.iter().position(|own| own == name);
            known.ok_or_else(|| RequestError::UnknownMachine(name.clone()))?
        }
        None if recordings.is_empty() => first_aligned(&traces, &relations),
        None => 0,
    };
    let wall_links: Vec<WallLink> = (relations.iter())
        .flat_map(|own| own.links(&traces, destination, |machine| recordings.get(machine)))
        .collect();
    ensure_no_misspelling(&traces, &names, recordings.len(), &wall_links)?;
    let blank = Analyzer::default().finish(None);
    let all = names.iter().enumerate().map(|(index, name)| Machine {
        name,
        evidence: recordings.get(index).unwrap_or(&blank),
    });
    let assurances = SharedClockOptions {
        same_clock: &options.same_clock,
        force: options.force,
    };
    let network = Network::of_traces(all.collect(), destination, assurances, &wall_links)?;

    let shared: Vec<Option<Shift>> = (0..traces.len())
        .map(|index| shared_clock(index, &traces, &relations))
        .collect();
    let is_shown = shared[1..].iter().all(Option::is_some);
    let are_ranks_of_one_host = is_shown && traces.len() > 1 && traces[0].trace.is_rank();
    let (mut timings, mut shifts, mut failures) = (Vec::new(), Vec::new(), Vec::new());
    for (index, own) in traces.iter().enumerate() {
        let is_linked = |machine| {
            wall_links
                .iter()
                .any(|link| [link.from, link.to].contains(&machine))
        };
        let is_known_by_traces =
            own.machine >= recordings.len() && (is_linked(own.machine) || are_ranks_of_one_host);
        let context = context_of(index, &traces, is_known_by_traces);
        let origin = network.origin(own.machine);
        let timed = timing_of(own, context, origin, options, job).and_then(|timing| {
            if !is_linked(own.machine) && own.file.clock.is_none() && !options.force {
                own.trace.ensure_not_ahead_of_file()?;
            }
            Ok(timing)
        });
        match timed.at(|| Place::Input(own.trace.name().to_owned())) {
            Ok(timing) => timings.push(timing),
            Err(error) => failures.push(error),
        }
        let shift = origin.wall_links().and_then(|path| Shift::along(&path));
        shifts.push(shift.or_else(|| shared[index].clone()));
    }
    ensure_none(failures)?;
    warn(&traces, &relations, &network, options);
    if recordings.is_empty() && names.len() == 1 && !is_shown && job == Job::Merge {
        options.reading.notes.send(Note::OneWallClockAssumed);
    }

    let (traces, decisions): (Vec<_>, _) = traces
        .into_iter()
        .map(|own| (own.trace, own.decisions))
        .unzip();
    Ok(Planned {
        traces: traces.into_iter().zip(timings).collect(),
        decisions,
        shifts,
        destination: if destination < recordings.len() {
            recordings.swap_remove(destination)
        } else {
            blank
        },
    })
}

/// Says that a trace is not shifted, if it was found to have the clock of an earlier one.
fn shared_clock(index: usize, traces: &[Decided], relations: &[Relation]) -> Option<Shift> {
    let shows_it = |own: &&Relation| {
        own.matches.traces[1] == index && matches!(own.verdict, Verdict::OneClock)
    };
    let Matches {
        traces: [partner, _],
        count,
        noun,
        ..
    } = relations.iter().find(shows_it)?.matches;
    Some(Shift::none(traces[partner].trace.name(), count, noun))
}

/// Fails unless the contents of two traces relate their clocks.
fn ensure_related(traces: &[Decided], relations: &[Relation]) -> Result<(), LinkError> {
    let faults: Option<Vec<LinkError>> = relations.iter().map(|own| own.fault(traces)).collect();
    let Some(faults) = faults else {
        return Ok(());
    };
    let names = Box::new([0, 1].map(|index| traces[index].trace.name().to_owned()));
    Err((faults.into_iter().next()).unwrap_or(LinkError::NothingShared { names }))
}

/// Fails if two traces that were taken to be of one recorded machine show two clocks.
fn ensure_one_clock_each(traces: &[Decided], relations: &[Relation]) -> Result<(), LinkError> {
    let refutes = |own: &&Relation| {
        let [one, other] = own.matches.traces.map(|index| traces[index].machine);
        one == other && own.clocks_differ && matches!(own.verdict, Verdict::Aligned(_))
    };
    match relations.iter().find(refutes) {
        Some(relation) => Err(LinkError::TwoMachines {
            names: relation.names(traces).into(),
        }),
        None => Ok(()),
    }
}

/// Fails if a trace names a machine of which nothing is known, while one of the `recorded` machines with names has no
/// trace.
fn ensure_no_misspelling(
    traces: &[Decided],
    names: &[String],
    recorded: usize,
    links: &[WallLink],
) -> Result<(), RequestError> {
    let is_idle = |machine: usize| {
        !names[machine].is_empty() && traces.iter().all(|own| own.machine != machine)
    };
    let is_unknown = |machine: &usize| {
        links
            .iter()
            .all(|link| ![link.from, link.to].contains(machine))
    };
    match (recorded..names.len()).find(is_unknown) {
        Some(machine) if (0..recorded).any(is_idle) => {
            Err(RequestError::UnknownMachine(names[machine].clone()))
        }
        _ => Ok(()),
    }
}

/// Returns the machine of the first trace that another is aligned with, or else the first machine.
fn first_aligned(traces: &[Decided], relations: &[Relation]) -> usize {
    let aligned = relations
        .iter()
        .filter(|own| matches!(own.verdict, Verdict::Aligned(_)));
    let machines = aligned
        .flat_map(|own| own.matches.traces)
        .map(|index| traces[index].machine);
    machines.min().unwrap_or(0)
}

/// A profiler's times stray from the wall clock. But if only ranks relate a machine to the others, the first one's times
/// are its clock, and it is the machine's other traces that stray from that.
fn context_of(index: usize, traces: &[Decided], is_known_by_traces: bool) -> TraceContext {
    let own = &traces[index];
    let is_rank = |other: &&Decided| other.machine == own.machine && other.trace.is_rank();
    let (chord, error) = match traces.iter().find(is_rank).filter(|_| is_known_by_traces) {
        Some(first) if own.trace.is_rank() => (None, own.trace.chord_distance(&first.trace)),
        Some(first) => (first.trace.chord(), Accuracy::EXACT),
        None => (own.trace.chord(), Accuracy::EXACT),
    };
    TraceContext {
        index,
        chord,
        error,
    }
}

fn timing_of(
    own: &Decided,
    context: TraceContext,
    origin: Origin,
    options: &TraceOptions,
    job: Job,
) -> Result<Timing> {
    let usual = if options.dates {
        Clock::Realtime
    } else {
        origin.usual_target()
    };
    let target = Target {
        clock: if own.is_as_written {
            Clock::Monotonic
        } else {
            options.to.unwrap_or(usual)
        },
        cpu: options.cpu,
        is_fine: job == Job::Merge || options.nanoseconds,
        has_dates: options.dates,
        is_as_written: own.is_as_written,
    };
    Timing::new(&own.trace, &own.decisions, context, origin, target)
}

/// Says which traces were merged by their own wall clocks, and why their contents were of no use.
fn warn(traces: &[Decided], relations: &[Relation], network: &Network, options: &TraceOptions) {
    let notes = &options.reading.notes;
    let is_unlinked = |own: &Decided| network.origin(own.machine).is_assumed();
    for relation in relations {
        let is_of_interest = relation.clocks_differ
            || relation
                .matches
                .traces
                .iter()
                .any(|&index| is_unlinked(&traces[index]));
        if let Some(fault) = relation.fault(traces).filter(|_| is_of_interest) {
            notes.send(Note::NotAligned(fault.into()));
        }
    }
    let unlinked = traces.iter().filter(|own| is_unlinked(own));
    let names: Vec<String> = unlinked.map(|own| own.trace.name().to_owned()).collect();
    if !names.is_empty() {
        notes.send(Note::ByOwnWallClocks { names });
    }
}
