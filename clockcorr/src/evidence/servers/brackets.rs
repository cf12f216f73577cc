//! Turns an NTP server's replies into *brackets*: ranges that hold its clock, `S`, at one counter
//! value.
//!
//! A request arrives after it has left, and so does a reply. Whatever either path takes:
//!
//! ```text
//! S(sent) <= server_received        server_sent <= S(received)
//! ```
//!
//! A sample needs both ends at one counter value, so the first is carried on to `received` at the
//! fastest rate that the server can have had. The exchanges around it limit that rate.

use std::collections::VecDeque;

use crate::{
    base::{
        Interval, Nanos, Span, Ticks,
        limits::{FREQUENCY_STEERING, HARDEST_STEERING},
    },
    recording::observation::{Reply, Sample},
};

/// A rate is taken over at least this long, so that the path's jitter counts for little.
const BASELINE: Span = Span::SECOND;
/// A cap on the replies that wait, above what the fastest recorder gets in that time.
const MOST_HELD: usize = 8192;

/// A reply that waits for later ones, which limit the server's rate around it.
#[derive(Clone, Copy, Debug)]
struct PendingReply {
    at: Nanos,
    reply: Reply,
    /// The reply left the server no earlier than this, on the server's clock.
    left: Nanos,
}

/// A reply, and what it says of the server's clock.
#[derive(Clone, Copy, Debug)]
pub struct Bracket {
    pub sample: Sample,
    /// REALTIME minus the server's clock.
    pub wall_offset: Interval<Span>,
    /// When the request left.
    pub sent: Ticks,
    /// From the server's time of receipt to its time of sending.
    pub hold: Span,
}

#[derive(Clone, Debug, Default)]
pub struct Brackets {
    /// The length of a tick by the local clock, or zero if the start of the recording is lost.
    ns_per_tick: f64,
    cpu: u16,
    held: VecDeque<PendingReply>,
    /// The result of `mean_rate` at the previous release, in ns per tick.
    earlier_rate: Option<f64>,
    /// The number of replies that left before their request came, or were held for longer than the
    /// round trip.
    pub impossible: u64,
}

impl Brackets {
    pub fn new(ns_per_tick: f64, cpu: u16) -> Self {
        Self {
            ns_per_tick,
            cpu,
            ..Self::default()
        }
    }

    /// Takes a reply, and returns the brackets of the earlier ones that have waited for
    /// [`BASELINE`].
    pub fn push(&mut self, at: Nanos, reply: &Reply) -> Vec<Bracket> {
        if let Some([received, left]) = reply.earlier {
            let mut latest_first = self.held.iter_mut().rev();
            if let Some(held) = latest_first.find(|held| held.reply.server_received == received) {
                held.left = left;
            }
        }
        // The counter was reset meanwhile, which is no fault of the server's.
        if reply.received < reply.sent {
            return Vec::new();
        }
        self.held.push_back(PendingReply {
            at,
            reply: *reply,
            left: reply.server_sent.unwrap_or(reply.server_received),
        });
        if self.held.len() >= MOST_HELD {
            return self.finish();
        }
        if at.since(self.held[0].at) < BASELINE * 2 {
            return Vec::new();
        }
        self.release_until(at.plus(-BASELINE))
    }

    /// Returns the brackets of all the replies that still wait.
    pub fn finish(&mut self) -> Vec<Bracket> {
        self.release_until(Nanos::MAX)
    }

    fn release_until(&mut self, last: Nanos) -> Vec<Bracket> {
        let rate = self.fastest_rate();
        let mut brackets = Vec::new();
        while let Some(held) = self.held.pop_front_if(|held| held.at <= last) {
            match held.bracket(rate, self.cpu) {
                Some(bracket) => brackets.push(bracket),
                None => self.impossible += 1,
            }
        }
        brackets
    }

    /// The fastest that the server's clock can have run, in ns per tick. It is never below the
    /// local clock's rate, because a step back makes a mean rate too low.
    fn fastest_rate(&mut self) -> f64 {
        let own = self.mean_rate();
        let earlier = std::mem::replace(&mut self.earlier_rate, own);
        let [one, other] = [own.or(earlier), earlier.or(own)].map(|rate| rate.unwrap_or(0.0));
        // A rate beyond any steering is believed only if it lasts. Otherwise it was a step.
        let passing = one
            .max(other)
            .min((1.0 + HARDEST_STEERING) * self.ns_per_tick);
        let lasting = one.min(other);
        // In one round trip the server may be steered faster than in the seconds around it.
        (1.0 + FREQUENCY_STEERING) * self.ns_per_tick.max(passing).max(lasting)
    }

    /// The upper limit on the server's mean rate in ns per tick, from the first waiting reply to
    /// the last request.
    fn mean_rate(&self) -> Option<f64> {
        let (first, last) = (self.held.front()?, &self.held.back()?.reply);
        let ticks = last.sent.ticks_since(first.reply.received);
        let resolutions = first.reply.state.resolution() + last.state.resolution();
        let advance = last.server_received.since(first.left) + resolutions;
        (ticks > 0.0).then(|| advance.as_f64() / ticks)
    }
}

impl PendingReply {
    /// Returns `None` if the reply's times contradict each other.
    fn bracket(&self, fastest_rate: f64, cpu: u16) -> Option<Bracket> {
        let reply = &self.reply;
        let resolution = reply.state.resolution();
        let round_trip = Span::rounded(reply.received.ticks_since(reply.sent) * fastest_rate);
        let time = Interval {
            min: self.left.plus(-resolution),
            max: reply.server_received.plus(round_trip + resolution),
        };
        let is_in_order = reply.server_received.plus(-resolution) <= self.left.plus(resolution);
        (is_in_order && time.min <= time.max).then(|| Bracket {
            sample: Sample {
                cpu,
                counter: reply.received,
                before: time.min,
                after: time.max,
                at: self.at,
            },
            wall_offset: Interval::exactly(reply.wall).minus(time),
            sent: reply.sent,
            hold: self.left.since(reply.server_received),
        })
    }
}
