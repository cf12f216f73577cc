//! Requests to NTP servers, and their answers. No network address is recorded.

use serde::{Deserialize, Serialize};

use crate::base::{Clock, Nanos, Span, Ticks};

/// An NTP server that was asked for its time.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Server {
    /// The clock under which the server's times are recorded.
    pub clock: Clock,
    /// The shortest time between two requests.
    pub period_ns: Span,
    /// One tick of the counter by this machine's own clock.
    pub ns_per_tick: f64,
}

impl Server {
    /// The most servers that one recording has.
    pub(crate) const MOST: usize = 8;
    /// The fewest replies that give a model of a server's clock. With only two, a step could not be
    /// told from a difference in rate.
    pub(crate) const FEWEST_TIMES: u64 = 3;
}

/// One request to an NTP server, and its outcome.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Exchange {
    /// The server.
    pub clock: Clock,
    /// When the answer was read, or given up on.
    pub at: Nanos,
    /// What came back.
    pub answer: Answer,
    /// The number of packets since the last exchange that answered no request.
    pub strays: u32,
}

/// What came of a request.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    /// The server's time.
    Time(Reply),
    /// Nothing came.
    Missing {
        /// When the request was sent.
        asked: Nanos,
        /// What the system said of the network meanwhile.
        error: Option<String>,
    },
    /// A reply that lacks one of its times.
    Blank,
    /// The server says that it does not know the time.
    Unsynchronised,
    /// The kiss-o'-death `RATE`.
    SlowDown,
    /// The kiss-o'-death `DENY` or `RSTR`. No request follows it.
    Denied,
}

/// The server read its clock twice while the counter went from `sent` to `received`.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct Reply {
    /// The request left no earlier than this.
    pub sent: Ticks,
    /// The reply arrived no later than this.
    pub received: Ticks,
    /// REALTIME at some moment from the arrival to `received`.
    pub wall: Nanos,
    /// What timestamped the request, and what timestamped the reply.
    pub stampers: [Stamper; 2],
    /// When the request reached the server, on its clock.
    pub server_received: Nanos,
    /// When the server made the reply, on its clock. A reply in NTP's interleaved mode has `earlier`
    /// instead.
    pub server_sent: Option<Nanos>,
    /// The `server_received` of an earlier reply, and when that reply really left.
    pub earlier: Option<[Nanos; 2]>,
    /// Whether the request asked for `earlier`.
    #[serde(default)]
    pub asked_for_earlier: bool,
    /// What the server says of itself.
    pub state: ServerState,
}

/// What took the time of a packet, from the worst to the best.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[cfg_attr(feature = "internals", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Stamper {
    /// The recorder, around its system call.
    User,
    /// The kernel, beside the driver.
    Kernel,
    /// The network card.
    Hardware,
}

/// The header of a reply (RFC 5905, section 7.3).
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub struct ServerState {
    /// The server's distance from a reference clock. It is 1 if the server has one of its own.
    pub stratum: u8,
    /// The resolution of the server's times is `2^precision` seconds.
    pub precision: i8,
    /// Eight bits of a hash of its reference id, which is often an address.
    pub source: u8,
    /// When its source last corrected it.
    pub updated: Nanos,
    /// The server's own bound on its error from the reference clock at the root of its sources.
    pub root_distance_ns: Span,
    /// Whether the server announces a leap second.
    pub leap_pending: bool,
}

impl ServerState {
    /// How far a time of the server's may be from its clock. The bits below its precision are cut
    /// off or random, and the rest was rounded to a nanosecond.
    pub(crate) fn resolution(&self) -> Span {
        Span::rounded(f64::from(self.precision.min(16)).exp2() * 1e9) + Span::NANOSECOND
    }
}
