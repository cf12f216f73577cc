//! Works out what the contents of each two traces show of their clocks.

use std::{collections::BTreeSet, sync::Arc};

use super::{TraceOptions, plan::Decided};
use crate::{
    base::{
        Clock, Result,
        error::{Doubt, LinkError},
        limits::{FREQUENCY_STEERING, traces::LIMITS_PER_STRETCH},
    },
    conversion::{Accuracy, Alignment},
    evidence::{
        Evidence,
        causality::{self, Premises},
        network::WallLink,
    },
    trace::matching::{self, Finding, Identity, Matches, Order},
};

pub enum Verdict {
    /// The traces are of one machine.
    OneClock,
    /// The second trace's times convert to the first's clock.
    Aligned(Alignment),
    Unusable(Doubt),
}

pub struct Relation {
    pub matches: Matches,
    pub verdict: Verdict,
    /// Some event would come before its cause, if the traces were on one clock.
    pub clocks_differ: bool,
    wander: f64,
}

/// Relates the traces that have events in common. One whose shift the user has stated takes no part.
pub fn find(traces: &[Decided], options: &TraceOptions) -> Result<Vec<Relation>> {
    let is_open = |own: &&Decided| {
        own.file.offset_ns.is_none()
            && own.decisions[0].readings[0].clock == Clock::Realtime
            && !own.is_as_written
    };
    let open = (traces.iter().enumerate()).filter(|(_, own)| is_open(own));
    let open: Vec<_> = open.map(|(index, own)| (index, &own.trace)).collect();
    let are_named_alike = |one: usize, other: usize| {
        traces[one].file.machine.is_some() && traces[one].file.machine == traces[other].file.machine
    };
    if open
        .iter()
        .all(|&(index, _)| are_named_alike(index, open[0].0))
    {
        return Ok(Vec::new());
    }
    let stated = options.reading.table.max_wander_ppm;
    let wander = stated.map_or(FREQUENCY_STEERING, |ppm| ppm / 1e6);
    let mut all = matching::find(&open)?;
    all.retain(|own| !are_named_alike(own.traces[0], own.traces[1]));
    let mut relations: Vec<Relation> = all
        .into_iter()
        .map(|own| Relation::new(own, wander))
        .collect();
    // A host's name that some ranks refute is no evidence for the others.
    let host_of = |own: &Relation| {
        let [one, other] = own.matches.traces.map(|index| traces[index].trace.host());
        one.filter(|_| one == other)
    };
    let refuted: BTreeSet<&str> = relations
        .iter()
        .filter(|own| own.clocks_differ)
        .filter_map(host_of)
        .collect();
    for relation in &mut relations {
        if host_of(relation).is_none_or(|host| refuted.contains(host)) {
            relation.relate(traces, options.force);
        }
    }
    Ok(relations)
}

impl Relation {
    /// Takes the traces to be of one machine, unless their matches are of no use.
    fn new(matches: Matches, wander: f64) -> Self {
        let (verdict, clocks_differ) = match &matches.finding {
            Finding::SameTimes => (Verdict::OneClock, false),
            Finding::Unusable(doubt) => (Verdict::Unusable(*doubt), false),
            Finding::Order(Order { precedences, .. }) => {
                // One of many can be a false match.
                let excused = usize::from(precedences.len() >= LIMITS_PER_STRETCH[1]);
                let reversed = precedences.iter().filter(|own| !own.holds_unshifted());
                (Verdict::OneClock, reversed.count() > excused)
            }
        };
        Self {
            matches,
            verdict,
            clocks_differ,
            wander,
        }
    }

    /// Takes the traces to be of two machines, and aligns them if their matches allow. If `is_forced`, the user vouches
    /// that the matches are no chance.
    fn relate(&mut self, traces: &[Decided], is_forced: bool) {
        let Finding::Order(order) = &self.matches.finding else {
            return;
        };
        let may_be_chance = |alignment: &Alignment| match &order.identity {
            Identity::Certain => false,
            Identity::TooFew => true,
            Identity::ByOrder => {
                let drift = alignment.main_stretch().drift.abs() + self.wander;
                causality::may_be_chance(&order.precedences, drift)
            }
        };
        self.verdict = match self.align(1, traces) {
            None => Verdict::Unusable(Doubt::Contradictory),
            Some(own) if self.clocks_differ && !is_forced && may_be_chance(&own) => {
                Verdict::Unusable(Doubt::Chance)
            }
            Some(alignment) => Verdict::Aligned(alignment),
        };
    }

    fn premises(&self, side: usize, traces: &[Decided]) -> Premises {
        Premises {
            wander: self.wander,
            straight: traces[self.matches.traces[side]].trace.chord(),
        }
    }

    /// Works out the conversion from the trace `side`, which is 0 or 1, to the other.
    fn align(&self, side: usize, traces: &[Decided]) -> Option<Alignment> {
        let Finding::Order(order) = &self.matches.finding else {
            return None;
        };
        let index = self.matches.traces[side];
        let trace = &traces[index].trace;
        let mut alignment =
            causality::align(&order.precedences, side, self.premises(side, traces))?;
        alignment.error = Accuracy::new(order.claim, 0);
        alignment.capture = trace.has_packets_in_order_of_capture().then_some(index);
        Some(alignment)
    }

    /// Returns the links between the two traces' machines, if they are two, but none from the `destination`.
    /// `recorded` gives a machine's recording, if it has one.
    pub fn links<'a>(
        &self,
        traces: &[Decided],
        destination: usize,
        recorded: impl Fn(usize) -> Option<&'a Evidence>,
    ) -> Vec<WallLink> {
        let ends = self.matches.traces.map(|index| &traces[index]);
        let Verdict::Aligned(to_first) = &self.verdict else {
            return Vec::new();
        };
        // A recording has the true wall clock, from which a profiler's times stray.
        let strays = ends
            .iter()
            .filter_map(|own| Some(own.trace.chord_error(recorded(own.machine)?)));
        let stray = strays.fold(Accuracy::EXACT, Accuracy::plus);
        let link = |side: usize| {
            let (from, to) = (ends[side].machine, ends[1 - side].machine);
            if from == to || from == destination {
                return None;
            }
            let mut alignment = if side == 1 {
                to_first.clone()
            } else {
                self.align(0, traces)?
            };
            alignment.error = alignment.error.plus(stray);
            Some(WallLink {
                from,
                to,
                partner: ends[1 - side].trace.name().to_owned(),
                matches: (self.matches.count, self.matches.noun),
                alignment: Arc::new(alignment),
            })
        };
        [0, 1].into_iter().filter_map(link).collect()
    }

    pub fn names(&self, traces: &[Decided]) -> [String; 2] {
        self.matches
            .traces
            .map(|index| traces[index].trace.name().to_owned())
    }

    /// Says why the traces' clocks cannot be related, if that is so.
    pub fn fault(&self, traces: &[Decided]) -> Option<LinkError> {
        let Verdict::Unusable(doubt) = self.verdict else {
            return None;
        };
        Some(LinkError::Unaligned {
            names: self.names(traces).into(),
            matches: self.matches.count,
            noun: self.matches.noun,
            doubt,
        })
    }
}
