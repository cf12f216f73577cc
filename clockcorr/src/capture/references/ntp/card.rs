//! Reads the PTP clock by which a network card timestamps packets. Hardware timestamping is used if
//! another program has turned it on, and is never turned on or off here.

use std::{
    fs::{self, File},
    net::IpAddr,
    path::Path,
};

use nix::ifaddrs::{InterfaceAddress, getifaddrs};

use crate::capture::{
    kernel::clocks::{Bracketed, bracket},
    sys::ptp,
};

pub struct Card {
    clock: File,
    /// Whether the card has stamped a packet. Its clock is slow to read, and is not read until
    /// then.
    pub is_stamping: bool,
}

impl Card {
    /// The card that has the address `own`. `None` if it has no clock, or this user may not read
    /// it.
    pub fn with_address(own: IpAddr) -> Option<Self> {
        let interface = getifaddrs()
            .ok()?
            .find(|interface| address_of(interface) == Some(own))?;
        let folder = format!("/sys/class/net/{}/device/ptp", interface.interface_name);
        let name = fs::read_dir(folder).ok()?.next()?.ok()?.file_name();
        Some(Self {
            clock: File::open(Path::new("/dev").join(name)).ok()?,
            is_stamping: false,
        })
    }

    pub fn bracket(&self) -> Option<Bracketed> {
        if !self.is_stamping {
            return None;
        }
        bracket(|| ptp::time(&self.clock).ok())
    }
}

fn address_of(interface: &InterfaceAddress) -> Option<IpAddr> {
    let address = interface.address?;
    match address.as_sockaddr_in() {
        Some(v4) => Some(v4.ip().into()),
        None => Some(address.as_sockaddr_in6()?.ip().into()),
    }
}
