//! Builds a route, which is a chain of conversions from one clock to another, from what a perf.data
//! file states.
//!
//! Its `TIME_CONV` record relates the CPU's counter to a clock. Its `CLOCK_DATA` is one reading of
//! the samples' clock beside the wall clock.

use super::data::PerfData;
use crate::{
    base::{
        Clock,
        error::{PerfError, RouteError},
        identity::Boot,
    },
    conversion::{Graph, Route},
    evidence::Evidence,
};

impl PerfData {
    /// Returns the clock that `clock` stands for in this file. The perf clock stands for whichever
    /// clock `TIME_CONV` converts to, and any other clock for itself.
    pub fn meaning_of(&self, clock: Clock) -> Clock {
        match self.stated_line() {
            Some(line) if clock == Clock::Perf => line.clock,
            _ => clock,
        }
    }

    /// Returns the route between two clocks that the file alone gives.
    pub fn route(&self, from: Clock, to: Clock) -> Result<Route, PerfError> {
        let boot = Boot::default();
        let mut graph = Graph::default();
        if let Some(line) = self.stated_line() {
            graph.add_stated(&boot, line);
        }
        if let Some(pair) = self.clock_data {
            graph.add_stated_pair(
                (boot.clock(pair.clock), pair.clock_ns),
                (boot.clock(Clock::Realtime), pair.wall_ns),
            );
        }
        let ends = [from, to].map(|clock| boot.clock(self.meaning_of(clock)));
        graph.route(&ends[0], &ends[1]).map_err(|_| {
            let is_stated = self
                .stated_line()
                .is_some_and(|line| line.clock == ends[0].kind);
            let unrelated = if from == Clock::Counter || is_stated {
                to
            } else {
                from
            };
            let lack = self
                .lack()
                .unwrap_or_else(|| format!("it does not relate the counter to {unrelated}"));
            PerfError::NoRoute { from, to, lack }
        })
    }

    /// Returns the route that `TIME_CONV` gives together with `evidence`, from a recording of the
    /// same boot. `CLOCK_DATA` is left out, as it is less exact than the recording's measurements.
    pub fn route_with(
        &self,
        evidence: &Evidence,
        from: Clock,
        to: Clock,
        cpu: Option<u16>,
    ) -> Result<Route, RouteError> {
        let boot = &evidence.boot;
        let mut graph = evidence.graph(from, to, cpu);
        if let Some(line) = self.stated_line() {
            graph.add_stated(boot, line);
        }
        graph.route(&boot.clock(from), &boot.clock(to))
    }
}
