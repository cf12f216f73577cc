//! Relates the recordings of several machines, so that a time on any of them can be converted to a
//! clock of one, the *destination*. The conversion may pass through other machines.

mod link;

use std::collections::VecDeque;

pub use self::link::{Machine, SharedClockOptions};
use self::link::{MachineLink, Pair};
use super::Evidence;
use crate::{
    base::{
        Clock, Span,
        error::{LinkError, RouteError},
        identity::ClockId,
    },
    conversion::{Alternatives, Converter, Graph, Handover, Route, SharedJumps},
};

/// The step from one machine to the next on its way to the destination.
#[derive(Clone, Debug)]
struct Hop {
    /// An index into `Network::machines`.
    next: usize,
    /// What relates the two machines. There is at least one link.
    links: Vec<MachineLink>,
}

/// The machines, and the way from each to the destination.
#[derive(Debug)]
pub struct Network<'a> {
    machines: Vec<Machine<'a>>,
    destination: usize,
    /// Each machine's first hop. The destination has none.
    hops: Vec<Option<Hop>>,
}

impl<'a> Network<'a> {
    /// Finds each machine's way to the `destination` over the fewest others.
    pub fn new(
        machines: Vec<Machine<'a>>,
        destination: usize,
        assurances: SharedClockOptions,
    ) -> Result<Self, LinkError> {
        if let Some(&clock) = assurances
            .same_clock
            .iter()
            .find(|clock| !clock.can_be_shared())
        {
            return Err(LinkError::NotShareable { clock });
        }
        let is_unknown = |&&clock: &&Clock| !machines.iter().any(|own| own.has(clock));
        if let Some(&clock) = assurances.same_clock.iter().find(is_unknown) {
            return Err(LinkError::Unknown { clock });
        }
        let pair = |from: usize, to: usize| Pair([machines[from], machines[to]]);
        let mut hops = vec![None; machines.len()];
        let mut unreached: Vec<usize> = (0..machines.len()).collect();
        unreached.remove(destination);
        let mut queue = VecDeque::from([destination]);
        while let Some(next) = queue.pop_front() {
            for index in std::mem::take(&mut unreached) {
                let links = pair(index, next).links(&machines, assurances)?;
                if links.is_empty() {
                    unreached.push(index);
                } else {
                    hops[index] = Some(Hop { next, links });
                    queue.push_back(index);
                }
            }
        }
        if let Some(&index) = unreached.first() {
            return Err(pair(index, destination).lack());
        }
        Ok(Self {
            machines,
            destination,
            hops,
        })
    }

    pub fn origin(&self, machine: usize) -> Origin<'_> {
        Origin {
            network: self,
            machine,
        }
    }
}

/// One machine of a network, as the start of conversions.
#[derive(Clone, Copy, Debug)]
pub struct Origin<'a> {
    network: &'a Network<'a>,
    machine: usize,
}

impl<'a> Origin<'a> {
    pub fn evidence(self) -> &'a Evidence {
        self.network.machines[self.machine].evidence
    }

    pub fn destination(self) -> &'a Evidence {
        self.network.machines[self.network.destination].evidence
    }

    pub fn is_destination(self) -> bool {
        self.machine == self.network.destination
    }

    /// The machine's index and name, or `None` if it is the only machine.
    pub fn label(self) -> Option<(u32, &'a str)> {
        let machines = &self.network.machines;
        let number = u32::try_from(self.machine).ok()?;
        (machines.len() > 1).then(|| (number, machines[self.machine].name))
    }

    /// The route from a clock of this machine to a clock of the destination. `cpu` applies to this
    /// machine only, and the others use their first CPU.
    pub fn route(self, from: Clock, to: Clock, cpu: Option<u16>) -> Result<Route, RouteError> {
        let Some(mut hop) = self.network.hops[self.machine].as_ref() else {
            return self.evidence().route(from, to, cpu);
        };
        let mut start = Endpoint {
            evidence: self.evidence(),
            clock: from,
            cpu,
        };
        let mut so_far: Option<Route> = None;
        loop {
            let evidence = self.network.machines[hop.next].evidence;
            let following = self.network.hops[hop.next].as_ref();
            let end = Endpoint {
                evidence,
                clock: following.map_or(to, |_| evidence.main_clock()),
                cpu: evidence.first_cpu(),
            };
            let mut route = start.across(&hop.links, end)?;
            if let Some(there) = so_far {
                route = Route::from(Handover {
                    there,
                    jumps: None,
                    apart: Span::ZERO,
                    onward: route,
                    ns_per_step: end.ns_per_step(),
                });
            }
            let Some(following) = following else {
                return Ok(route);
            };
            (so_far, start, hop) = (Some(route), end, following);
        }
    }
}

/// A clock of one machine.
#[derive(Clone, Copy)]
struct Endpoint<'a> {
    evidence: &'a Evidence,
    clock: Clock,
    cpu: Option<u16>,
}

impl Endpoint<'_> {
    fn id(self) -> ClockId {
        self.evidence.boot.clock(self.clock)
    }

    fn ns_per_step(self) -> f64 {
        self.evidence.ns_per_step(self.clock)
    }

    fn shared(self, clock: Clock) -> Result<Converter, RouteError> {
        self.evidence.converter(clock, self.evidence.first_cpu())
    }

    /// The route to the next machine. If there are several links, each is an alternative.
    fn across(self, links: &[MachineLink], to: Self) -> Result<Route, RouteError> {
        let mut routes = Vec::new();
        for &link in links {
            routes.push(match link {
                MachineLink::Boot => ("the counter".to_owned(), self.by_counter(to)?),
                MachineLink::Shared { clocks, apart } => {
                    (clocks[0].to_string(), self.by_clock(clocks, apart, to)?)
                }
            });
        }
        if routes.len() == 1 {
            return Ok(routes.remove(0).1);
        }
        Ok(Route::from(Alternatives {
            routes,
            ns_per_step: to.ns_per_step(),
        }))
    }

    fn by_clock(
        self,
        [ours, theirs]: [Clock; 2],
        apart: Span,
        to: Self,
    ) -> Result<Route, RouteError> {
        Ok(Route::from(Handover {
            there: self.evidence.route(self.clock, ours, self.cpu)?,
            jumps: Some(SharedJumps::of([&self.shared(ours)?, &to.shared(theirs)?])),
            apart,
            onward: to.evidence.route(theirs, to.clock, to.cpu)?,
            ns_per_step: to.ns_per_step(),
        }))
    }

    fn by_counter(self, to: Self) -> Result<Route, RouteError> {
        let mut graph = Graph::default();
        for end in [self, to] {
            if end.clock != Clock::Counter {
                let converter = end.evidence.converter(end.clock, end.cpu)?;
                graph.add_measured(end.id(), Ok(converter));
            }
        }
        graph.route(&self.id(), &to.id())
    }
}
