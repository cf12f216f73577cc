//! Simulates an NTP server, and the network path to it from one machine.

use std::ops::Range;

use clockcorr::{
    Clock, Nanos,
    internals::{Answer, Exchange, Observation, Reply, ServerState, Span, Stamper, named_clock},
};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use super::Truth;
use crate::{MILLISECOND, SECOND};

const FIRST_TIME: i64 = 1_800_000_000 * SECOND;

/// A server. The default is a healthy one on the same switch, asked 100 times a second.
#[derive(Clone, Debug)]
pub struct Server {
    /// What the recording calls it.
    pub name: &'static str,
    /// The time between requests; `None` for the pace that a pool allows.
    pub period_ns: Option<i64>,
    /// How far it is ahead of true time.
    pub lead_ns: i64,
    /// How much faster than true time the server runs.
    pub ppb: f64,
    /// Its rate also swings by this many ppb, over this many seconds.
    pub wander: (f64, f64),
    /// At which true time it is stepped, and by how much.
    pub steps: Vec<(i64, i64)>,
    /// The least delay of a request, and of a reply.
    pub delays_ns: [f64; 2],
    /// The least time from a request's arrival to the reply.
    pub hold_ns: f64,
    /// The mean of the exponential extra delay of a request, and of a reply.
    pub jitters_ns: [f64; 2],
    /// From which true time to which it is slewed, and by what share of its rate.
    pub slew: (Range<i64>, f64),
    /// The true times at which it is asked.
    pub answers: Range<i64>,
    /// The share of requests that get no reply.
    pub loss: f64,
    /// Each reply's times are off together by up to this much.
    pub scatter_ns: f64,
    /// It says that each reply left this much later than it did.
    pub late_ns: i64,
    /// The state that the server reports in its replies.
    pub state: ServerState,
}

impl Default for Server {
    fn default() -> Self {
        Self {
            name: "lab",
            period_ns: Some(10 * MILLISECOND),
            lead_ns: 0,
            ppb: 0.0,
            wander: (0.0, 1.0),
            steps: Vec::new(),
            delays_ns: [5000.0; 2],
            hold_ns: 20_000.0,
            jitters_ns: [2000.0; 2],
            slew: (0..0, 0.0),
            answers: 0..i64::MAX,
            loss: 0.0,
            scatter_ns: 0.0,
            late_ns: 0,
            state: ServerState {
                stratum: 1,
                precision: -25,
                ..ServerState::default()
            },
        }
    }
}

impl Server {
    /// Its clock.
    pub fn clock(&self) -> Clock {
        named_clock(self.name)
    }

    /// Reads the server's clock at a true time.
    pub fn read(&self, t: f64) -> Nanos {
        let (swing_ppb, cycle_s) = self.wander;
        let turn = std::f64::consts::TAU / cycle_s;
        let gained = self.ppb * t / 1e9 + swing_ppb / turn * (turn * t / 1e9).sin();
        let (slewed, share) = &self.slew;
        let slewed =
            share * (t.clamp(slewed.start as f64, slewed.end as f64) - slewed.start as f64);
        let steps = self.steps.iter().filter(|(when, _)| *when as f64 <= t);
        let stepped: i64 = steps.map(|(_, ns)| ns).sum();
        Nanos(FIRST_TIME + self.lead_ns + stepped + (t + gained + slewed).floor() as i64)
    }

    pub(super) fn shortest_period(&self) -> Span {
        Span(self.period_ns.unwrap_or(2 * SECOND))
    }

    /// Returns the true times of the requests. The last is sent as the recording ends.
    fn requests(&self, duration_ns: i64) -> Vec<i64> {
        let last = duration_ns - 95 * MILLISECOND;
        let nth = |index: i64| match self.period_ns {
            Some(period) => index * period,
            None => 2 * SECOND * index.min(3) + 64 * SECOND * (index - 3).max(0),
        };
        let times = (0..).map(|index| 2 * MILLISECOND + nth(index));
        let in_time = times.take_while(|t| t + self.shortest_period().0 <= last);
        let all = in_time.chain([last]);
        all.filter(|t| self.answers.contains(t)).collect()
    }

    /// Each exchange with the true time of its end, the latest first.
    pub(super) fn exchanges(
        &self,
        truth: &Truth,
        duration_ns: i64,
        random: &mut ChaCha8Rng,
    ) -> Vec<(f64, Observation)> {
        let mut exchanges = Vec::new();
        for sent in self.requests(duration_ns) {
            let [out, back] = [0, 1].map(|way| {
                self.delays_ns[way] - self.jitters_ns[way] * (1.0 - random.random::<f64>()).ln()
            });
            let sent = sent as f64;
            let left = sent + out + random.random_range(self.hold_ns..self.hold_ns + 180_000.0);
            let arrived = left + back;
            if !truth.is_running(sent) || !truth.is_running(arrived) {
                continue;
            }
            let error = (self.scatter_ns * random.random_range(-1.0..1.0)) as i64;
            let reply = Reply {
                sent: truth.counter(sent - 30.0, 0),
                received: truth.counter(arrived + 30.0, 0),
                wall: truth.read(Clock::Realtime, arrived + 1.0, 0),
                stampers: [Stamper::Kernel; 2],
                server_received: Nanos(self.read(sent + out).0 + error),
                server_sent: Some(Nanos(self.read(left).0 + error + self.late_ns)),
                earlier: None,
                asked_for_earlier: false,
                state: self.state,
            };
            let exchange = Exchange {
                clock: self.clock(),
                at: truth.read(Clock::Monotonic, arrived + 5000.0, 0),
                answer: if random.random_bool(self.loss) {
                    Answer::Missing {
                        asked: truth.read(Clock::Monotonic, sent, 0),
                        error: None,
                    }
                } else {
                    Answer::Time(reply)
                },
                strays: 0,
            };
            exchanges.push((arrived, Observation::Exchange(Box::new(exchange))));
        }
        exchanges.sort_by(|a, b| b.0.total_cmp(&a.0));
        exchanges
    }
}
