//! Samples a PTP device's clock against the CPU's counter.
//!
//! A driver brackets its device with a system clock, never with the counter. So the counter is read
//! against that same clock just before and just after the call, and interpolated to the moment of
//! the device's reading. The sample's bracket covers the error of both steps.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::{FileTypeExt, MetadataExt},
    path::{Path, PathBuf},
};

use super::{DeviceSampler, hypervisor};
use crate::{
    base::{
        Clock, Nanos, Span,
        arithmetic::round,
        error::{CaptureError, DeviceError},
    },
    capture::{
        SystemClocks,
        kernel::clocks::Bracketed,
        sys::ptp::{DeviceReading, Method},
        threads::worker::Collected,
    },
    recording::observation::{self, ClockError, Observation},
};

const MAX_DEVICES: usize = 12;
/// A sample takes three reads, and AWS's ENA fails any read past 125 a second (`ena.rst`).
pub const DEFAULT_RATE_HZ: u32 = 25;
/// A device may be busy once. This many failures in a row mean that it is gone.
const FAILURES_TO_GIVE_UP: u32 = 3;
/// How much faster than last measured the device is allowed to run.
const RATE_MARGIN: f64 = 1.05;

pub struct OpenDevice {
    pub description: observation::Device,
    file: File,
    method: Method,
    period: Span,
}

pub fn open_all(paths: &[PathBuf], period: Span) -> Result<Vec<OpenDevice>, CaptureError> {
    if paths.len() > MAX_DEVICES {
        return Err(CaptureError::TooManyDevices { most: MAX_DEVICES });
    }
    let named = |path: &PathBuf| {
        open(path, period).map_err(|cause| CaptureError::Device {
            path: path.clone(),
            cause,
        })
    };
    let mut devices = paths.iter().map(named).collect::<Result<Vec<_>, _>>()?;
    devices.sort_by_key(|device| device.description.clock);
    devices.dedup_by_key(|device| device.description.clock);
    Ok(devices)
}

fn open(path: &Path, period: Span) -> Result<OpenDevice, DeviceError> {
    // Merely opening some other device can have effects, so sysfs is asked first.
    let metadata = fs::metadata(path).map_err(DeviceError::Path)?;
    let (major, minor) = (
        rustix::fs::major(metadata.rdev()),
        rustix::fs::minor(metadata.rdev()),
    );
    let folder = fs::canonicalize(format!("/sys/dev/char/{major}:{minor}"))
        .ok()
        .filter(|_| metadata.file_type().is_char_device());
    let clock = folder
        .as_ref()
        .and_then(|folder| folder.file_name()?.to_str()?.parse().ok());
    let Some(clock @ Clock::Ptp(_)) = clock else {
        return Err(DeviceError::NotPtp);
    };
    let file = File::open(path).map_err(DeviceError::Open)?;
    let method = Method::best_for(&file).ok_or(DeviceError::NoAnswer)?;
    let description = observation::Device {
        clock,
        method: format!(
            "{}, with the counter interpolated between reads on either side",
            method.name()
        ),
        paravirtual: hypervisor::describe(&clock.to_string()).is_some(),
        period_ns: Some(period),
    };
    Ok(OpenDevice {
        description,
        file,
        method,
        period,
    })
}

impl OpenDevice {
    pub fn start(mut self, cpu: u16, clocks: SystemClocks) -> DeviceSampler {
        let clock = self.description.clock;
        DeviceSampler::spawn(cpu, move |context, outbox| {
            let (mut previous, mut failures, mut collected) = (None, 0, Collected::default());
            context.every(self.period.to_duration(), || {
                match self.sample(clocks, &mut previous) {
                    Ok(sample) => {
                        if let Some(sample) = sample {
                            collected.sample(clock, cpu, clocks.now(), sample);
                        }
                        failures = 0;
                    }
                    Err(error) => {
                        failures += 1;
                        // `PTP_SYS_OFFSET_PRECISE` works only on some clocksources.
                        if let Some(method) = Method::best_for(&self.file) {
                            (self.method, previous, failures) = (method, None, 0);
                        } else if failures == FAILURES_TO_GIVE_UP {
                            let error = ClockError {
                                at: clocks.now(),
                                clock,
                                error: format!("{}: {error}", self.method.name()),
                            };
                            collected.observations.push(Observation::ClockError(error));
                        }
                    }
                }
                outbox.deliver(&mut collected);
                failures < FAILURES_TO_GIVE_UP
            });
        })
    }

    /// Takes a sample, and replaces `previous`. The device's rate comes from the `previous`
    /// reading, so the first call gives no sample.
    fn sample(
        &self,
        clocks: SystemClocks,
        previous: &mut Option<DeviceReading>,
    ) -> io::Result<Option<Bracketed>> {
        // The ioctls ignore time namespaces; only `clock_gettime` is shifted by them.
        let system = if self.method == Method::ClockGettime {
            SystemClocks::new(None)
        } else {
            clocks
        };
        let first = system.bracket(self.method.system_clock());
        let readings = self.method.read(&self.file)?;
        let last = system.bracket(self.method.system_clock());
        let reading =
            (readings.into_iter()).min_by_key(|[before, _, after]| after.since(*before).abs());
        let paired = reading.zip(std::mem::replace(previous, reading));
        Ok(paired.and_then(|(reading, previous)| pair(first, last, reading, previous)))
    }
}

/// The device's time around a counter value. `previous` tells how fast the device runs. `None` if
/// the system clock was stepped meanwhile.
fn pair(
    first: Bracketed,
    last: Bracketed,
    [before, device, after]: DeviceReading,
    previous: DeviceReading,
) -> Option<Bracketed> {
    let middle = |anchor: Bracketed| anchor.before.midpoint(anchor.after);
    let since_first = |time: Nanos| time.since(middle(first)).as_f64();
    let (span_ns, ticks) = (
        since_first(middle(last)),
        last.counter.since(first.counter) as f64,
    );
    if span_ns <= 0.0 || ticks <= 0.0 || after < before {
        return None;
    }
    let along = since_first(before.midpoint(after)) / span_ns;
    let anchor_ns = |anchor: Bracketed| anchor.after.since(anchor.before).as_f64() / 2.0 + 1.0;
    let interpolation_ns =
        (1.0 - along).abs() * anchor_ns(first) + along.abs() * anchor_ns(last) + span_ns / ticks;
    let speed = (device.since(previous[1]).as_f64() / before.since(previous[0]).as_f64()).max(1.0);
    let reach = Span::rounded(
        (after.since(before).as_f64() / 2.0 + interpolation_ns) * speed * RATE_MARGIN,
    ) + Span::NANOSECOND;
    Some(Bracketed {
        before: device.plus(-reach),
        counter: first.counter.plus(round(along * ticks)),
        after: device.plus(reach),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::base::Ticks;

    #[test]
    fn other_files_and_devices_are_refused_unopened() {
        for path in ["/dev/null", "/proc/self/status"] {
            let opened = open(Path::new(path), Span::SECOND);
            assert!(matches!(opened, Err(DeviceError::NotPtp)));
        }
    }

    proptest! {
        /// The counter runs at 3 GHz, and the device at `speed` times the system clock.
        #[test]
        fn the_bracket_contains_the_device_time(
            slack in prop::array::uniform6(0..900i64),
            read_at in 1000..9000i64,
            speed in 1..4i64,
        ) {
            let anchor = |time: i64, early, late| Bracketed {
                before: Nanos(time - early),
                counter: Ticks(0).plus(3 * time),
                after: Nanos(time + late),
            };
            let (first, last) = (
                anchor(10_000_000, slack[0], slack[1]),
                anchor(10_010_000, slack[2], slack[3]),
            );
            let time = 10_000_000 + read_at;
            let reading = [time - slack[4], speed * time, time + slack[5]].map(Nanos);
            let paired = pair(first, last, reading, [Nanos(0); 3]).unwrap();
            let truth = speed * paired.counter.0.cast_signed() / 3;
            prop_assert!((paired.before.0..=paired.after.0).contains(&truth));
        }
    }
}
