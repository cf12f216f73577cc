//! Relates the clocks of several machines, by their recordings and their traces, so that a time on any of them can be converted to a
//! clock of one, the *destination*. The conversion may pass through other machines.

mod link;

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

pub use self::link::{Machine, SharedClockOptions};
use self::link::{MachineLink, Pair};
use super::Evidence;
use crate::{
    base::{
        Clock, Span,
        error::{LinkError, RouteError},
        identity::ClockId,
    },
    conversion::{Alignment, Alternatives, Converter, Graph, Handover, Route, SharedJumps},
};

/// The conversion from one machine's wall clock to another's, by what two of their traces have in common.
#[derive(Debug)]
pub struct WallLink {
    /// Indices of machines.
    pub from: usize,
    pub to: usize,
    /// The name of the trace of the machine `to`.
    pub partner: String,
    /// How many things the traces share, and what one is called.
    pub matches: (u64, &'static str),
    pub alignment: Arc<Alignment>,
}

/// The step from one machine to the next on its way to the destination. If nothing relates the two, their wall clocks
/// are assumed to agree.
#[derive(Clone, Debug)]
struct Hop<'a> {
    /// An index into `Network::machines`.
    next: usize,
    links: Vec<MachineLink>,
    wall_links: Vec<&'a WallLink>,
}

impl Hop<'_> {
    fn is_assumed(&self) -> bool {
        self.links.is_empty() && self.wall_links.is_empty()
    }
}

/// The machines, and the way from each to the destination.
#[derive(Debug)]
pub struct Network<'a> {
    machines: Vec<Machine<'a>>,
    destination: usize,
    /// Each machine's first hop. The destination has none.
    hops: Vec<Option<Hop<'a>>>,
}

impl<'a> Network<'a> {
    /// Finds each machine's way to the `destination` over the fewest others. Their recordings must relate them all.
    pub fn new(
        machines: Vec<Machine<'a>>,
        destination: usize,
        assurances: SharedClockOptions,
    ) -> Result<Self, LinkError> {
        let network = Self::of_traces(machines, destination, assurances, &[])?;
        let is_assumed = |hop: &Option<Hop>| hop.as_ref().is_some_and(Hop::is_assumed);
        match network.hops.iter().position(is_assumed) {
            Some(index) => Err(Pair([index, destination].map(|own| network.machines[own])).lack()),
            None => Ok(network),
        }
    }

    /// Like [`Self::new`], with further links. A machine that nothing relates is taken to have the destination's wall
    /// clock, unless its recording was plainly meant to relate it.
    pub fn of_traces(
        machines: Vec<Machine<'a>>,
        destination: usize,
        assurances: SharedClockOptions,
        wall_links: &'a [WallLink],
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
        let mut by_ends = BTreeMap::<_, Vec<_>>::new();
        for link in wall_links {
            by_ends.entry((link.from, link.to)).or_default().push(link);
        }
        let mut queue = VecDeque::from([destination]);
        while let Some(next) = queue.pop_front() {
            for index in std::mem::take(&mut unreached) {
                let hop = Hop {
                    next,
                    links: pair(index, next).links(&machines, assurances)?,
                    wall_links: by_ends.remove(&(index, next)).unwrap_or_default(),
                };
                if hop.is_assumed() {
                    unreached.push(index);
                } else {
                    hops[index] = Some(hop);
                    queue.push_back(index);
                }
            }
            // The machines that are related to this one stay in line with it.
            if queue.is_empty() && !unreached.is_empty() {
                let index = unreached.remove(0);
                pair(index, destination).ensure_may_be_assumed()?;
                let (links, wall_links) = (Vec::new(), Vec::new());
                hops[index] = Some(Hop {
                    next: destination,
                    links,
                    wall_links,
                });
                queue.push_back(index);
            }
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

    /// The clock of the destination that results are on, unless another is asked for.
    pub fn usual_target(self) -> Clock {
        self.network.machines[self.network.destination].main_clock()
    }

    fn path(self) -> impl Iterator<Item = &'a Hop<'a>> {
        let hops = &self.network.hops;
        std::iter::successors(hops[self.machine].as_ref(), |hop| hops[hop.next].as_ref())
    }

    /// Whether nothing relates this machine to the destination.
    pub fn is_assumed(self) -> bool {
        self.path().any(Hop::is_assumed)
    }

    /// For each step to the destination, the link with the most matches, up to one that is only assumed. Returns `None`
    /// if recordings alone relate some step.
    pub fn wall_links(self) -> Option<Vec<&'a WallLink>> {
        let best = |hop: &Hop<'a>| {
            hop.wall_links
                .iter()
                .copied()
                .max_by_key(|link| link.matches.0)
        };
        self.path()
            .take_while(|hop| !hop.is_assumed())
            .map(best)
            .collect()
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
            let machine = self.network.machines[hop.next];
            let evidence = machine.evidence;
            let following = self.network.hops[hop.next].as_ref();
            let end = Endpoint {
                evidence,
                clock: following.map_or(to, |_| machine.main_clock()),
                cpu: evidence.first_cpu(),
            };
            let mut route = start.across(hop, end)?;
            if let Some(there) = so_far {
                route = chain(there, route, end.ns_per_step());
            }
            let Some(following) = following else {
                return Ok(route);
            };
            (so_far, start, hop) = (Some(route), end, following);
        }
    }
}

/// Joins two routes, the first of which ends on the very clock that the second starts from.
fn chain(there: Route, onward: Route, ns_per_step: f64) -> Route {
    Route::from(Handover {
        there,
        jumps: None,
        apart: Span::ZERO,
        onward,
        ns_per_step,
    })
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
    fn across(self, hop: &Hop, to: Self) -> Result<Route, RouteError> {
        if hop.is_assumed() {
            return self.by_wall_clocks(Route::assumed(), to);
        }
        let mut routes = Vec::new();
        for link in &hop.wall_links {
            match self.by_wall_clocks(Route::from(Arc::clone(&link.alignment)), to) {
                Ok(route) => routes.push((link.partner.clone(), route)),
                Err(error) if hop.links.is_empty() => return Err(error),
                // A table may have no wall clock.
                Err(_) => {}
            }
        }
        for &link in &hop.links {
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

    /// Extends a `route` between the two wall clocks to the clocks at its ends.
    fn by_wall_clocks(self, mut route: Route, to: Self) -> Result<Route, RouteError> {
        if self.clock != Clock::Realtime {
            route = chain(
                self.evidence.route(self.clock, Clock::Realtime, self.cpu)?,
                route,
                1.0,
            );
        }
        if to.clock != Clock::Realtime {
            route = chain(
                route,
                to.evidence.route(Clock::Realtime, to.clock, to.cpu)?,
                to.ns_per_step(),
            );
        }
        Ok(route)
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
