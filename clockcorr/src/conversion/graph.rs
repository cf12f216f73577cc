//! Finds the way from one clock to another.
//!
//! The clocks are the nodes of a graph. An edge is a conversion that was either *measured* from
//! samples, and has a bound, or *stated* by another program such as perf, and has none. A [`Route`]
//! is a path through the graph.

use std::collections::VecDeque;

use super::{Converter, Route, StatedLine, route::RouteStep};
use crate::base::{Clock, error::RouteError, identity::ClockId};
#[cfg(feature = "traces")]
use crate::base::{Nanos, identity::Boot};

#[derive(Debug)]
enum Relation {
    /// A measured conversion from the counter to a clock. If it cannot be used it still stays in
    /// the graph, so that a path over it is refused with the reason.
    Measured(Result<Converter, RouteError>),
    /// A conversion from the counter to a clock, as another program states it.
    #[cfg_attr(
        not(feature = "traces"),
        expect(dead_code, reason = "only perf.data files state links")
    )]
    Stated(StatedLine),
    /// The second clock minus the first, in nanoseconds, as another program states it.
    #[cfg_attr(
        not(feature = "traces"),
        expect(dead_code, reason = "only perf.data files state links")
    )]
    Offset(i128),
}

#[derive(Debug)]
struct Edge {
    ends: [ClockId; 2],
    relation: Relation,
}

impl Edge {
    fn has_bound(&self) -> bool {
        matches!(self.relation, Relation::Measured(_))
    }

    /// The other end, if `clock` is one of the ends.
    fn across_from(&self, clock: &ClockId) -> Option<&ClockId> {
        let [first, second] = &self.ends;
        if first.is(clock) {
            Some(second)
        } else if second.is(clock) {
            Some(first)
        } else {
            None
        }
    }

    fn step_from(&self, clock: &ClockId) -> Result<RouteStep, RouteError> {
        let is_forward = self.ends[0].is(clock);
        Ok(match &self.relation {
            Relation::Measured(converter) if is_forward => {
                RouteStep::MeasuredTime(converter.clone()?)
            }
            Relation::Measured(converter) => RouteStep::MeasuredCounter(converter.clone()?),
            Relation::Stated(line) if is_forward => RouteStep::StatedTime(*line),
            Relation::Stated(line) => RouteStep::StatedCounter(*line),
            Relation::Offset(offset) if is_forward => RouteStep::Offset(*offset),
            Relation::Offset(offset) => RouteStep::Offset(-offset),
        })
    }
}

/// What is known of how some clocks relate.
#[derive(Debug, Default)]
pub struct Graph {
    /// Measured edges come first, so that a search prefers them.
    edges: Vec<Edge>,
}

impl Graph {
    pub fn add_measured(&mut self, clock: ClockId, converter: Result<Converter, RouteError>) {
        self.add([clock.counter(), clock], Relation::Measured(converter));
    }

    fn add(&mut self, ends: [ClockId; 2], relation: Relation) {
        self.edges.push(Edge { ends, relation });
        self.edges.sort_by_key(|edge| !edge.has_bound());
    }

    /// The route over the fewest edges.
    pub fn route(&self, from: &ClockId, to: &ClockId) -> Result<Route, RouteError> {
        for clock in [from, to] {
            if clock.kind != Clock::Counter && self.edges_of(clock).next().is_none() {
                return Err(RouteError::NoModel {
                    clock: clock.kind,
                    available: self.clocks(),
                });
            }
        }
        if from.is(to) {
            return self.round_trip(from);
        }
        // Where a program states this very conversion, the user wants what that program computes.
        let stated = self
            .edges_of(from)
            .find(|(edge, other)| !edge.has_bound() && other.is(to));
        let path = match stated {
            Some((edge, _)) => vec![(edge, from)],
            None => self.shortest_path(from, to).ok_or(RouteError::NoPath {
                from: from.kind,
                to: to.kind,
            })?,
        };
        let steps = path.into_iter().map(|(edge, start)| edge.step_from(start));
        Ok(Route::new(steps.collect::<Result<_, _>>()?))
    }

    /// The route from a clock to itself. It changes no value, but still refuses one that a measured
    /// clock had twice.
    fn round_trip(&self, clock: &ClockId) -> Result<Route, RouteError> {
        let steps = match self.edges_of(clock).next() {
            _ if clock.kind == Clock::Counter => vec![RouteStep::SameCounter],
            Some((edge, other)) if edge.has_bound() => {
                vec![edge.step_from(clock)?, edge.step_from(other)?]
            }
            _ => vec![RouteStep::Offset(0)],
        };
        Ok(Route::new(steps))
    }

    /// Searches breadth first. Each edge of the path comes with the clock at which it is entered.
    fn shortest_path<'a>(
        &'a self,
        from: &'a ClockId,
        to: &ClockId,
    ) -> Option<Vec<(&'a Edge, &'a ClockId)>> {
        let mut reached = vec![from];
        let mut queue = VecDeque::from([(from, Vec::new())]);
        while let Some((clock, path)) = queue.pop_front() {
            if clock.is(to) {
                return Some(path);
            }
            for (edge, next) in self.edges_of(clock) {
                if !reached.iter().any(|known| known.is(next)) {
                    let mut longer = path.clone();
                    longer.push((edge, clock));
                    reached.push(next);
                    queue.push_back((next, longer));
                }
            }
        }
        None
    }

    /// Each edge of a clock, with its other end.
    fn edges_of<'a>(&'a self, clock: &'a ClockId) -> impl Iterator<Item = (&'a Edge, &'a ClockId)> {
        self.edges
            .iter()
            .filter_map(move |edge| Some((edge, edge.across_from(clock)?)))
    }

    fn clocks(&self) -> Vec<Clock> {
        let measured = self.edges.iter().filter(|edge| edge.has_bound());
        measured.map(|edge| edge.ends[1].kind).collect()
    }
}

#[cfg(feature = "traces")]
impl Graph {
    pub fn add_stated(&mut self, boot: &Boot, line: StatedLine) {
        self.add(
            [boot.clock(Clock::Counter), boot.clock(line.clock)],
            Relation::Stated(line),
        );
    }

    /// Relates two clocks by what another program says that each read at one moment.
    pub fn add_stated_pair(&mut self, first: (ClockId, Nanos), second: (ClockId, Nanos)) {
        let offset = i128::from(second.1.0) - i128::from(first.1.0);
        let offset = if first.0.is(&second.0) { 0 } else { offset };
        self.add([first.0, second.0], Relation::Offset(offset));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::{Timestamp, trail::Trail};

    /// MONOTONIC is half the counter, and REALTIME is 1000 ns ahead of it.
    fn add_boot(graph: &mut Graph, digest: u64) -> Boot {
        let boot = Boot::new(None, [], digest, Trail::default());
        let line = StatedLine {
            clock: Clock::Monotonic,
            mult: 1,
            shift: 1,
            zero: Nanos(0),
            short: None,
        };
        graph.add_stated(&boot, line);
        graph.add_stated_pair(
            (boot.clock(Clock::Monotonic), Nanos(5)),
            (boot.clock(Clock::Realtime), Nanos(1005)),
        );
        boot
    }

    #[test]
    fn a_path_is_followed_either_way_and_a_stated_link_leaves_it_without_a_bound() {
        let mut graph = Graph::default();
        let boot = add_boot(&mut graph, 1);
        let [counter, realtime] = [Clock::Counter, Clock::Realtime].map(|kind| boot.clock(kind));
        let there = graph
            .route(&counter, &realtime)
            .unwrap()
            .convert(Timestamp(80))
            .unwrap();
        assert_eq!((there.value, there.bound_ns), (Timestamp(1040), None));
        let back = graph
            .route(&realtime, &counter)
            .unwrap()
            .convert(there.value)
            .unwrap();
        assert_eq!(back.value, Timestamp(80));
    }

    #[test]
    fn clocks_of_one_kind_in_two_boots_are_two_clocks() {
        let mut graph = Graph::default();
        let boots = [1, 2].map(|digest| add_boot(&mut graph, digest));
        for kind in [Clock::Counter, Clock::Realtime] {
            let refusal = graph
                .route(&boots[0].clock(kind), &boots[1].clock(kind))
                .unwrap_err();
            assert_eq!(
                refusal,
                RouteError::NoPath {
                    from: kind,
                    to: kind
                }
            );
        }
    }
}
