//! What a perf.data file states about its clocks, as links between them.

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
    /// The clock that `clock` stands for in this file. To perf, its time is whatever `TIME_CONV`
    /// gives.
    pub fn meaning_of(&self, clock: Clock) -> Clock {
        match self.stated_line() {
            Some(line) if clock == Clock::Perf => line.clock,
            _ => clock,
        }
    }

    /// The way between two clocks by the file alone.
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

    /// The same with the links that a recording of the file's boot adds. They are measured, so
    /// `CLOCK_DATA`, which is one loose reading, has nothing to add to them.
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
