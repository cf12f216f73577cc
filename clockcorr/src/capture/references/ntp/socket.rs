//! A UDP socket whose packets the kernel stamps (`Documentation/networking/timestamping.rst`).

use std::{
    io::{self, IoSliceMut},
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket},
    os::fd::{AsFd, AsRawFd},
    time::Duration,
};

use nix::{
    poll::{PollFd, PollFlags, ppoll},
    sys::{
        socket::{ControlMessageOwned, MsgFlags, TimestampingFlag, recvmsg, setsockopt, sockopt},
        time::TimeSpec,
    },
};

use super::card::Card;
use crate::base::{Nanos, time::SECOND};

/// Room for a reply with extension fields, or for a request that the kernel hands back with its
/// link-layer headers.
const PACKET_BYTES: usize = 512;
const CONTROL_BYTES: usize = 256;

#[derive(Clone, Copy, Debug, Default)]
pub struct Stamps {
    /// The kernel's timestamp, on REALTIME.
    pub kernel: Option<Nanos>,
    /// The network card's timestamp, on the card's clock.
    pub hardware: Option<Nanos>,
}

pub struct Socket {
    udp: UdpSocket,
    pub card: Option<Card>,
}

impl Socket {
    /// Opens a socket for `server`, and sends nothing. The kernel drops packets from any other
    /// address or port.
    pub fn connect(server: SocketAddr) -> io::Result<Self> {
        let udp = match server {
            SocketAddr::V4(_) => UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?,
            SocketAddr::V6(_) => UdpSocket::bind((Ipv6Addr::UNSPECIFIED, 0))?,
        };
        udp.connect(server)?;
        udp.set_nonblocking(true)?;
        let card = Card::with_address(udp.local_addr()?.ip());
        let mut flags = TimestampingFlag::SOF_TIMESTAMPING_SOFTWARE
            | TimestampingFlag::SOF_TIMESTAMPING_TX_SOFTWARE
            | TimestampingFlag::SOF_TIMESTAMPING_RX_SOFTWARE;
        if card.is_some() {
            flags |= TimestampingFlag::SOF_TIMESTAMPING_RAW_HARDWARE
                | TimestampingFlag::SOF_TIMESTAMPING_TX_HARDWARE
                | TimestampingFlag::SOF_TIMESTAMPING_RX_HARDWARE
                | TimestampingFlag::from_bits_retain(libc::SOF_TIMESTAMPING_OPT_TX_SWHW);
        }
        // Without stamps the brackets are wider, and each reply says so.
        let _ = setsockopt(&udp, sockopt::Timestamping, &flags);
        Ok(Self { udp, card })
    }

    pub fn send(&self, bytes: &[u8]) -> io::Result<()> {
        self.udp.send(bytes).map(drop)
    }

    /// Returns when there is something to read, or after the `limit`.
    pub fn wait(&self, limit: Duration) {
        let mut own = [PollFd::new(self.udp.as_fd(), PollFlags::POLLIN)];
        let _ = ppoll(&mut own, Some(TimeSpec::from_duration(limit)), None);
    }

    /// The next packet that has arrived. An error is about an earlier request, as from ICMP.
    pub fn receive(&self) -> io::Result<Option<(Vec<u8>, Stamps)>> {
        self.read(MsgFlags::empty())
    }

    /// The next transmit timestamp, with a copy of the packet that it belongs to.
    pub fn departure(&self) -> Option<(Vec<u8>, Stamps)> {
        self.read(MsgFlags::MSG_ERRQUEUE).ok()?
    }

    fn read(&self, flags: MsgFlags) -> io::Result<Option<(Vec<u8>, Stamps)>> {
        let mut bytes = vec![0; PACKET_BYTES];
        let mut control = vec![0; CONTROL_BYTES];
        let mut parts = [IoSliceMut::new(&mut bytes)];
        let read = recvmsg::<()>(self.udp.as_raw_fd(), &mut parts, Some(&mut control), flags);
        let message = match read {
            Err(nix::Error::EAGAIN) => return Ok(None),
            other => other?,
        };
        let mut stamps = Stamps::default();
        for item in message.cmsgs()? {
            if let ControlMessageOwned::ScmTimestampsns(times) = item {
                stamps.kernel = nanos(times.system);
                stamps.hardware = nanos(times.hw_raw);
            }
        }
        let length = message.bytes;
        bytes.truncate(length);
        Ok(Some((bytes, stamps)))
    }
}

/// `None` for zero, which the kernel gives for a timestamp that was not taken.
fn nanos(time: TimeSpec) -> Option<Nanos> {
    let ns = time.tv_sec().checked_mul(SECOND)? + time.tv_nsec();
    (ns != 0).then_some(Nanos(ns))
}
