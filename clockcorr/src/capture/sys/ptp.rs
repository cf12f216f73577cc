//! The ways to read a PTP clock beside a system clock (`include/uapi/linux/ptp_clock.h`).

use std::{fs::File, io, os::fd::AsRawFd};

use bytemuck::{Pod, Zeroable};

use super::{check, clocks};
use crate::base::{Nanos, time::SECOND};

/// `PTP_MAX_SAMPLES`
const MAX_SAMPLES: usize = 25;
/// Readings per call. The narrowest is kept.
const SAMPLES: u32 = 3;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Time {
    seconds: i64,
    ns: u32,
    reserved: u32,
}

impl Time {
    fn nanos(self) -> Nanos {
        Nanos(
            self.seconds
                .saturating_mul(SECOND)
                .saturating_add(self.ns.into()),
        )
    }
}

/// The device's time alone.
pub fn time(device: &File) -> io::Result<Nanos> {
    clocks::read(!device.as_raw_fd() << 3 | 3)
}

/// From the best to the worst.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Method {
    Precise,
    /// Linux 6.12 and later can bracket with a clock that is never stepped.
    ExtendedRaw,
    Extended,
    Basic,
    ClockGettime,
}

/// The device's time, between two readings of [`Method::system_clock`].
pub type DeviceReading = [Nanos; 3];

impl Method {
    const ALL: [Self; 5] = [
        Self::Precise,
        Self::ExtendedRaw,
        Self::Extended,
        Self::Basic,
        Self::ClockGettime,
    ];

    /// The first that the device answers to. As for [`Self::read`], it must be a PTP clock.
    pub fn best_for(device: &File) -> Option<Self> {
        let mut methods = Self::ALL.into_iter();
        methods.find(|method| method.read(device).is_ok())
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Precise => "PTP_SYS_OFFSET_PRECISE",
            Self::ExtendedRaw | Self::Extended => "PTP_SYS_OFFSET_EXTENDED",
            Self::Basic => "PTP_SYS_OFFSET",
            Self::ClockGettime => "clock_gettime",
        }
    }

    pub fn system_clock(self) -> libc::clockid_t {
        match self {
            Self::Extended | Self::Basic => libc::CLOCK_REALTIME,
            _ => libc::CLOCK_MONOTONIC_RAW,
        }
    }

    /// Only for a file that is known to be a PTP clock: other drivers give these numbers other
    /// meanings.
    pub fn read(self, device: &File) -> io::Result<Vec<DeviceReading>> {
        const WRITE: u64 = 1;
        const READ_WRITE: u64 = 3;
        // Each argument is a whole number of `Time`s. The offset requests start with a header of
        // that size, whose first two words are the sample count and the clock id.
        let header =
            |clock: libc::clockid_t| bytemuck::cast([SAMPLES, clock.cast_unsigned(), 0, 0]);
        let call = |direction: u64, number: u64, first: Time, length: usize| {
            let mut times = vec![Time::zeroed(); length];
            times[0] = first;
            let request = direction << 30
                | (size_of_val(&times[..]) as u64) << 16
                | u64::from(b'=') << 8
                | number;
            // SAFETY: the buffer has the size that the request encodes.
            check(unsafe {
                libc::syscall(
                    libc::SYS_ioctl,
                    device.as_raw_fd(),
                    request,
                    times.as_mut_ptr(),
                )
            })?;
            io::Result::Ok(times.into_iter().map(Time::nanos).collect::<Vec<_>>())
        };
        let count = SAMPLES as usize;
        Ok(match self {
            // The device, REALTIME, RAW, and padding.
            Self::Precise => call(READ_WRITE, 8, Time::zeroed(), 4)
                .map(|times| vec![[times[2], times[0], times[2]]])?,
            Self::ExtendedRaw | Self::Extended => {
                let times = call(
                    READ_WRITE,
                    9,
                    header(self.system_clock()),
                    1 + 3 * MAX_SAMPLES,
                )?;
                times[1..].as_chunks().0[..count].to_vec()
            }
            Self::Basic => {
                let times = call(WRITE, 5, header(0), 2 + 2 * MAX_SAMPLES)?;
                times[1..]
                    .array_windows()
                    .step_by(2)
                    .take(count)
                    .copied()
                    .collect()
            }
            Self::ClockGettime => {
                let system = || clocks::read(self.system_clock());
                (0..count)
                    .map(|_| Ok([system()?, time(device)?, system()?]))
                    .collect::<io::Result<_>>()?
            }
        })
    }
}
