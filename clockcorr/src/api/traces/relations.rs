//! Works out what the contents of each two traces show of their clocks.

use std::sync::Arc;

use super::{TraceOptions, plan::Decided};
use crate::{
    base::{
        Clock, Result,
        error::{Doubt, LinkError},
        limits::FREQUENCY_STEERING,
    },
    conversion::{Accuracy, Alignment, Claim},
    evidence::{
        Evidence,
        causality::{self, Premises},
        network::WallLink,
    },
    trace::matching::{self, Finding, Matches},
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
    Ok(all
        .into_iter()
        .map(|matches| Relation::new(matches, traces, wander))
        .collect())
}

impl Relation {
    fn new(matches: Matches, traces: &[Decided], wander: f64) -> Self {
        let mut relation = Self {
            matches,
            verdict: Verdict::OneClock,
            clocks_differ: false,
            wander,
        };
        let [one, other] = relation
            .matches
            .traces
            .map(|index| traces[index].trace.host());
        match &relation.matches.finding {
            Finding::SameTimes => {}
            Finding::Unusable(doubt) => relation.verdict = Verdict::Unusable(*doubt),
            Finding::Order(all, _) => {
                relation.clocks_differ = !all.iter().all(causality::Precedence::holds_unshifted);
                if one.is_none() || one != other || relation.clocks_differ {
                    let aligned = relation.align(1, traces);
                    relation.verdict =
                        aligned.map_or(Verdict::Unusable(Doubt::Contradictory), Verdict::Aligned);
                }
            }
        }
        relation
    }

    /// Works out the conversion from the trace `side`, which is 0 or 1, to the other.
    fn align(&self, side: usize, traces: &[Decided]) -> Option<Alignment> {
        let Finding::Order(precedences, claim) = &self.matches.finding else {
            return None;
        };
        let index = self.matches.traces[side];
        let (wander, trace) = (self.wander, &traces[index].trace);
        let straight = trace.chord();
        let mut alignment = causality::align(precedences, side, Premises { wander, straight })?;
        if alignment.main_stretch().claim != Claim::Bound {
            return None;
        }
        alignment.error = Accuracy::new(*claim, 0);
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
