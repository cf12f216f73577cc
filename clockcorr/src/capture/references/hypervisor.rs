//! In a virtual machine, reads the host's time from the PTP clocks that hypervisors offer.
//!
//! These clocks are read without the user having asked, so they only serve to check the wall clock.
//! They get no model, and a clock that cannot be opened or read is skipped in silence.

use std::fs::File;

use crate::{
    base::{Interval, Nanos, Span},
    capture::{
        SystemClocks,
        kernel::files::{names_in, read_text},
        sys,
    },
    recording::observation::{HostClock, Observation, TimeReading},
};

const PTP_FOLDER: &str = "/sys/class/ptp";
const PERIOD: Span = Span::SECOND;

/// A word of each driver's `clock_name`, and whether that clock is known to keep UTC. `VMClock` gives
/// UTC on some kernels and TAI on others.
const DRIVERS: [(&str, bool); 4] = [
    ("kvm", true),
    ("hyperv", true),
    ("vmw", true),
    ("vmclock", false),
];

/// Describes the PTP clock of this name, such as "ptp0". `None` if it is not a hypervisor's.
pub fn describe(name: &str) -> Option<HostClock> {
    let driver = read_text(&format!("{PTP_FOLDER}/{name}/clock_name")).to_lowercase();
    let (_, keeps_utc) = DRIVERS.iter().find(|(word, _)| driver.contains(word))?;
    Some(HostClock {
        clock: name.parse().ok()?,
        keeps_utc: *keeps_utc,
    })
}

pub struct HostClocks {
    devices: Vec<(HostClock, File)>,
    due: Nanos,
}

impl HostClocks {
    pub fn find() -> Self {
        let open =
            |name: &String| Some((describe(name)?, File::open(format!("/dev/{name}")).ok()?));
        Self {
            devices: names_in(PTP_FOLDER).iter().filter_map(open).collect(),
            due: Nanos::MIN,
        }
    }

    pub fn descriptions(&self) -> Vec<HostClock> {
        self.devices.iter().map(|(device, _)| *device).collect()
    }

    /// Reads each clock if that is due, or if the recording `is_ending`.
    pub fn read(&mut self, clocks: SystemClocks, is_ending: bool) -> Vec<Observation> {
        if clocks.now() < self.due && !is_ending {
            return Vec::new();
        }
        self.due = clocks.now().plus(PERIOD);
        let read = |(device, file): &(HostClock, File)| {
            let (before, time, after) = (clocks.now(), sys::ptp::time(file).ok()?, clocks.now());
            Some(Observation::TimeReading(TimeReading {
                clock: device.clock,
                during: Interval::between(before, after),
                time: Interval::exactly(time),
            }))
        };
        self.devices.iter().filter_map(read).collect()
    }
}
