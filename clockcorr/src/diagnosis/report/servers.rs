//! The report's entry for each NTP server that was queried.

use serde::Serialize;

use crate::{
    base::{Clock, Nanos, Span},
    evidence::Evidence,
    recording::observation::Stamper,
};

/// An NTP server that was asked for its time.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(
    feature = "internals",
    derive(schemars::JsonSchema),
    schemars(rename = "Server")
)]
pub struct ReportedServer {
    /// The name of the server's clock.
    pub clock: Clock,
    /// The number of requests that were sent.
    pub requests: u64,
    /// The number of replies that held the server's time.
    pub replies: u64,
    /// The number of those replies that were in interleaved mode.
    pub interleaved: u64,
    /// What timestamped the requests and the replies on this machine; null if there was no reply.
    pub stamps: Option<[Stamper; 2]>,
    /// Its stratum at the end.
    pub stratum: Option<u8>,
    /// How far the wall clock is ahead of it; null if none of its times can be used.
    pub wall_offset: Option<ReportedWallOffset>,
}

/// An interval that contains REALTIME minus a server's clock, whatever either path's delay.
#[derive(Clone, Copy, Debug, Serialize)]
#[cfg_attr(
    feature = "internals",
    derive(schemars::JsonSchema),
    schemars(rename = "WallOffset")
)]
#[expect(clippy::struct_field_names, reason = "they are JSON keys")]
pub struct ReportedWallOffset {
    /// The lower end of the interval.
    pub min_ns: Nanos,
    /// The upper end of the interval.
    pub max_ns: Nanos,
    /// When it was measured, since the start of the recording. Of the last few exchanges, the one
    /// with the least delay is used.
    pub at_ns: Span,
}

pub fn all(evidence: &Evidence) -> Vec<ReportedServer> {
    let mut servers = Vec::new();
    for (&clock, log) in &evidence.servers {
        servers.push(ReportedServer {
            clock,
            requests: log.counts.requests,
            replies: log.counts.times,
            interleaved: log.counts.interleaved,
            stamps: log.stampers,
            stratum: log.state.map(|state| state.stratum),
            wall_offset: log.wall_offset.map(|found| ReportedWallOffset {
                min_ns: Nanos(found.offset.min.0),
                max_ns: Nanos(found.offset.max.0),
                at_ns: evidence.elapsed(found.at),
            }),
        });
    }
    servers
}
