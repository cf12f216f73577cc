//! Sums up each NTP server's answers, picks the samples that its clock is fitted to, and decides
//! whether its times can be trusted.

mod brackets;
mod fingerprint;
mod rates;
mod selection;
mod wall_offset;

use std::collections::VecDeque;

#[cfg(feature = "traces")]
pub use self::fingerprint::ServerMatch;
use self::{
    brackets::{Bracket, Brackets},
    rates::{NarrowestSamples, ServerRate},
    selection::ClockFilter,
};
pub use self::{fingerprint::Fingerprint, selection::spacing, wall_offset::WallOffset};
use super::fit::Fitted;
use crate::{
    base::{Clock, Interval, Nanos, Span, limits::HABIT},
    recording::observation::{
        Answer, Exchange, Reply, Sample, Server, ServerState, Stamper, Start,
    },
};

/// The wall clock's offset is that of the narrowest exchange in this time before the last one.
const RECENT: Span = Span::from_secs(10);
const MOST_RECENT: usize = 16_384;
/// A server is rejected if one reply in this many is impossible. A step in the middle of an
/// exchange explains a single one.
const REPLIES_PER_IMPOSSIBLE: u64 = 8;

/// How many requests got each kind of answer.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub requests: u64,
    /// Replies that gave a time.
    pub times: u64,
    /// Those of `times` that were interleaved: they told when an earlier reply left.
    pub interleaved: u64,
    /// Those of `times` whose request asked for interleaving.
    pub asked_to_interleave: u64,
    /// Requests that got no answer, between two that did.
    pub lost: u64,
    /// Requests that got no answer, since the last one that did.
    pub unanswered: u64,
    pub blank: u64,
    pub unsynchronised: u64,
    pub slow_downs: u64,
    /// Packets that answered no request.
    pub strays: u64,
}

/// Why none of a server's times is used.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum ServerFault {
    /// This many replies contradict themselves.
    Impossible(u64),
    /// Many contradict their neighbours.
    Erratic,
}

#[derive(Clone, Debug, Default)]
pub struct ServerLog {
    pub counts: Counts,
    /// What the server said of itself in its latest reply with a time.
    pub state: Option<ServerState>,
    pub has_announced_leap: bool,
    /// The farthest that the server has said it may be from its source.
    pub largest_root_distance: Span,
    /// The most exact source of timestamps that was used for a request, and for a reply.
    pub stampers: Option<[Stamper; 2]>,
    pub denied_at: Option<Nanos>,
    /// The time from the server's first answer of any kind to its last.
    pub answered: Option<Interval<Nanos>>,
    /// The latest system error for a request that got no answer.
    pub error: Option<String>,
    pub fingerprint: Fingerprint,
    pub server_fault: Option<ServerFault>,
    pub wall_offset: Option<WallOffset>,
    /// The counter's frequency by this server, in order of time. It is empty if the server is
    /// rejected.
    pub rates: Vec<ServerRate>,
    brackets: Brackets,
    selection: ClockFilter,
    narrowest: NarrowestSamples,
    recent: VecDeque<Bracket>,
}

impl ServerLog {
    pub fn new(clock: Clock, start: &Start) -> Self {
        let server = start.server(clock);
        let ns_per_tick = server.map_or(0.0, |own| own.ns_per_tick);
        Self {
            brackets: Brackets::new(ns_per_tick, start.cpus.iter().next().unwrap_or(0)),
            selection: ClockFilter::new(server.map_or(Span::ZERO, |own| own.period_ns)),
            ..Self::default()
        }
    }

    pub fn impossible(&self) -> u64 {
        self.brackets.impossible
    }

    /// Takes an exchange, and returns the samples that are now ready to be fitted. They lag a few
    /// exchanges behind.
    pub fn push(&mut self, exchange: &Exchange) -> Vec<Sample> {
        self.counts.requests += 1;
        self.counts.strays += u64::from(exchange.strays);
        if !matches!(exchange.answer, Answer::Missing { .. }) {
            self.note_answer(exchange.at);
        }
        match &exchange.answer {
            Answer::Time(reply) => return self.take_time(exchange.at, reply),
            Answer::Missing { asked, error } => {
                self.error.clone_from(error);
                // A request is given up long after the next ones have been answered.
                match self.answered {
                    Some(answered) if *asked < answered.max => self.counts.lost += 1,
                    _ => self.counts.unanswered += 1,
                }
            }
            Answer::Blank => self.counts.blank += 1,
            Answer::Unsynchronised => self.counts.unsynchronised += 1,
            Answer::SlowDown => self.counts.slow_downs += 1,
            Answer::Denied => self.denied_at = Some(exchange.at),
        }
        Vec::new()
    }

    /// Counts the unanswered requests as lost. Those before the first answer are not, since they
    /// may have gone to another of the server's addresses.
    fn note_answer(&mut self, at: Nanos) {
        let unanswered = std::mem::take(&mut self.counts.unanswered);
        match &mut self.answered {
            Some(answered) => {
                answered.max = at;
                self.counts.lost += unanswered;
            }
            None => self.answered = Some(Interval::exactly(at)),
        }
    }

    fn take_time(&mut self, at: Nanos, reply: &Reply) -> Vec<Sample> {
        self.counts.times += 1;
        self.counts.interleaved += u64::from(reply.earlier.is_some());
        self.counts.asked_to_interleave += u64::from(reply.asked_for_earlier);
        self.state = Some(reply.state);
        self.largest_root_distance = (self.largest_root_distance).max(reply.state.root_distance_ns);
        self.has_announced_leap |= reply.state.leap_pending;
        let known = self.stampers.unwrap_or(reply.stampers);
        self.stampers = Some([0, 1].map(|end| known[end].max(reply.stampers[end])));
        self.fingerprint.push(reply);
        let brackets = self.brackets.push(at, reply);
        self.keep(brackets, false)
    }

    /// Returns the samples that were held back.
    pub fn flush(&mut self) -> Vec<Sample> {
        let brackets = self.brackets.finish();
        self.keep(brackets, true)
    }

    fn keep(&mut self, brackets: Vec<Bracket>, are_last: bool) -> Vec<Sample> {
        let mut samples = Vec::new();
        for bracket in brackets {
            samples.extend(self.selection.push(bracket.sample));
            self.narrowest.push(bracket.sample);
            self.recent.push_back(bracket);
            while bracket.sample.at.since(self.recent[0].sample.at) > RECENT
                || self.recent.len() > MOST_RECENT
            {
                self.recent.pop_front();
            }
        }
        if are_last {
            samples.extend(self.selection.finish());
        }
        samples
    }

    /// Decides whether the server's times can be trusted, and clears its models if not. The wall
    /// clock has not been stepped since `steady_since`, and moves in steps of `resolution`.
    pub fn conclude(&mut self, fitted: Option<&mut Fitted>, steady_since: Nanos, resolution: Span) {
        let mut recent = std::mem::take(&mut self.recent);
        self.server_fault = self.find_fault(fitted.as_deref());
        let Some(fitted) = fitted else { return };
        if self.server_fault.is_none() {
            let jumps = fitted.breaks.iter().filter(|found| found.is_jump());
            let since = jumps.fold(steady_since, |since, jump| since.max(jump.during.max));
            recent.retain(|own| own.sample.at >= since && !is_glitch(&own.sample, fitted));
            self.wall_offset = WallOffset::latest(&recent, resolution);
            self.rates = self.narrowest.rates(resolution);
        }
        // Of three samples with a jump among them, nothing shows which two are on one side.
        let is_too_short = fitted.samples < Server::FEWEST_TIMES + count_jumps(fitted);
        if self.server_fault.is_some() || is_too_short {
            fitted.models.clear();
            fitted.breaks.clear();
            fitted.omitted_breaks = 0;
        }
    }

    fn find_fault(&self, fitted: Option<&Fitted>) -> Option<ServerFault> {
        let (impossible, times) = (self.impossible(), self.counts.times);
        let is_frequent = impossible > 0 && impossible * REPLIES_PER_IMPOSSIBLE >= times;
        if impossible >= HABIT || is_frequent {
            return Some(ServerFault::Impossible(impossible));
        }
        let fitted = fitted?;
        // A fast slew looks like a row of jumps, so a third of the samples may be erratic.
        let erratic = fitted.erratic + fitted.glitches + count_jumps(fitted);
        (erratic >= HABIT && erratic * HABIT >= fitted.samples).then_some(ServerFault::Erratic)
    }
}

fn count_jumps(fitted: &Fitted) -> u64 {
    fitted.breaks.iter().filter(|found| found.is_jump()).count() as u64
}

fn is_glitch(sample: &Sample, fitted: &Fitted) -> bool {
    let model = fitted.models.first();
    let segment = model.and_then(|model| model.during(sample.at));
    segment.is_some_and(|segment| {
        let time = segment.line.time(sample.counter);
        let miss = (i128::from(sample.before.0) - time).max(time - i128::from(sample.after.0));
        fitted.glitches > 0 && miss as f64 > segment.bound_ns
    })
}
