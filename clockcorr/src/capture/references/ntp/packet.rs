//! NTP's header (RFC 5905, section 7.3), as a client writes and reads it.

use std::io;

use bytemuck::{Pod, Zeroable};
use rustix::rand::{GetRandomFlags, getrandom};

use crate::{
    base::{Nanos, Span, time::SECOND},
    recording::observation::ServerState,
};

const VERSION: u8 = 4;
const MODE_CLIENT: u8 = 3;
const MODE_SERVER: u8 = 4;
const LEAP_UNSYNCHRONISED: u8 = 3;
/// The seconds from 1900, NTP's epoch, to 1970.
const UNIX_EPOCH_S: u32 = 2_208_988_800;

/// Seconds since 1900 and their fraction, in 32 bits each.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Time([u8; 8]);

impl Time {
    /// A random value to send in place of a time. The reply must echo it, and it does not give this
    /// machine's time away.
    pub fn nonce() -> io::Result<Self> {
        let mut bytes = [0; 8];
        getrandom(&mut bytes, GetRandomFlags::empty())?;
        Ok(Self(bytes))
    }

    /// An origin for a request that follows no reply. chronyd notes when its reply leaves only if the
    /// origin's lowest bit is set, as it is in every time of receipt that chronyd gives out.
    pub fn first_origin() -> io::Result<Self> {
        let mut origin = Self::nonce()?;
        origin.0[7] |= 1;
        Ok(origin)
    }

    /// Nanoseconds since 1970, or `None` for zero, which stands for no time.
    ///
    /// NTP's seconds wrap in 2036. They are taken to be from 1970 to 2106, whatever this machine's
    /// clock says, so that every machine reads them alike.
    pub fn nanos(self) -> Option<Nanos> {
        let [seconds, fraction] = bytemuck::cast::<_, [u32; 2]>(self.0).map(u32::from_be);
        let seconds = i64::from(seconds.wrapping_sub(UNIX_EPOCH_S));
        let fraction = (i64::from(fraction) * SECOND) >> 32;
        (self != Self::zeroed()).then_some(Nanos(seconds * SECOND + fraction))
    }
}

#[derive(Clone, Copy, Debug, Eq, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Packet {
    /// Two bits of leap indicator, three of version and three of mode.
    flags: u8,
    stratum: u8,
    /// The time between requests is two to this power, in seconds.
    pub poll: i8,
    precision: i8,
    root_delay: [u8; 4],
    root_dispersion: [u8; 4],
    reference_id: [u8; 4],
    reference: Time,
    pub origin: Time,
    pub receive: Time,
    pub transmit: Time,
}

/// Whether the times of a reply may be used.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum ServerStatus {
    Synchronised,
    Unsynchronised,
    SlowDown,
    Denied,
}

impl Packet {
    pub const BYTES: usize = size_of::<Self>();

    /// A client's request. If `origin` is the `receive` time of an earlier reply, it asks when that
    /// reply really left (interleaved mode, RFC 9769). A server that knows echoes the request's
    /// `receive` as its origin, and any other server echoes the request's `transmit`.
    pub fn request(poll: i8, origin: Time) -> io::Result<Self> {
        Ok(Self {
            flags: VERSION << 3 | MODE_CLIENT,
            poll,
            origin,
            receive: Time::nonce()?,
            transmit: Time::nonce()?,
            ..Self::zeroed()
        })
    }

    /// Parses a reply. `None` if the bytes are not a server's packet.
    pub fn reply(bytes: &[u8]) -> Option<Self> {
        let packet: Self = bytemuck::pod_read_unaligned(bytes.get(..Self::BYTES)?);
        let (version, mode) = (packet.flags >> 3 & 7, packet.flags & 7);
        ((1..=VERSION).contains(&version) && mode == MODE_SERVER).then_some(packet)
    }

    pub fn bytes(&self) -> &[u8] {
        bytemuck::bytes_of(self)
    }

    fn leap(&self) -> u8 {
        self.flags >> 6
    }

    pub fn status(&self) -> ServerStatus {
        match (self.stratum, &self.reference_id) {
            (0, b"RATE") => ServerStatus::SlowDown,
            (0, b"DENY" | b"RSTR") => ServerStatus::Denied,
            (1..16, _) if self.leap() != LEAP_UNSYNCHRONISED => ServerStatus::Synchronised,
            _ => ServerStatus::Unsynchronised,
        }
    }

    pub fn state(&self) -> ServerState {
        let length = |bytes| Span((i64::from(u32::from_be_bytes(bytes)) * SECOND) >> 16);
        ServerState {
            stratum: self.stratum,
            precision: self.precision,
            source: crc32fast::hash(&self.reference_id).to_le_bytes()[0],
            updated: self.reference.nanos().unwrap_or_default(),
            root_distance_ns: Span(length(self.root_delay).0 / 2) + length(self.root_dispersion),
            leap_pending: self.leap() != 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_run_on_through_the_end_of_the_era() {
        let nanos = |value: u64| Time(value.to_be_bytes()).nanos();
        let era_end = 2_085_978_496 * SECOND;
        assert_eq!(nanos(u64::MAX), Some(Nanos(era_end - 1)));
        assert_eq!(nanos(0), None);
        assert_eq!(nanos(1 << 31), Some(Nanos(era_end + SECOND / 2)));
        assert_eq!(nanos(2_208_988_801 << 32), Some(Nanos(SECOND)));
    }
}
