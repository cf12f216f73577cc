//! Samples the real-time clock (RTC) against the CPU's counter.
//!
//! An RTC shows only whole seconds, so what is sampled is the edge at which it turns to the next.
//! That lies between the start of the last read of the old second and the end of the first read of
//! the new one. Reads come close together only where an edge is expected.
//!
//! The first read, and any read at which the RTC has jumped, is also recorded as it is. So the
//! RTC's time is known to within a second from the start, and the time of a jump is known closely.
//!
//! The reads go through sysfs, because `/dev/rtc0` admits one program at a time.

mod edges;

use std::{fs::File, io, os::unix::fs::FileExt, thread};

use self::edges::{Edges, RtcRead};
use super::DeviceSampler;
use crate::{
    base::{Clock, Interval, Nanos, Span},
    capture::{
        SystemClocks,
        kernel::files::{names_in, read_text},
        sys::{affinity, counter},
        threads::worker::Collected,
    },
    recording::observation::{Observation, TimeReading},
};

const FOLDER: &str = "/sys/class/rtc";
/// These drivers compute their time from the system's, so they are no independent reference.
const WITHOUT_A_CRYSTAL: [&str; 2] = ["meson-vrtc", "rtc-test"];

pub struct Rtc {
    pub driver: String,
    since_epoch: File,
}

impl Rtc {
    /// Whether the RTC keeps UTC and not local time, if that is known. `hwclock` and systemd go by
    /// the third line of /etc/adjtime, and systemd assumes UTC if there is none.
    pub fn keeps_utc() -> Option<bool> {
        match read_text("/etc/adjtime").lines().nth(2).map(str::trim) {
            Some("LOCAL") => Some(false),
            Some("UTC") => Some(true),
            _ => std::fs::exists("/run/systemd/system")
                .ok()
                .filter(|&is_up| is_up),
        }
    }

    /// Opens the first RTC whose driver is not known to copy the system's time, without reading it.
    pub fn find() -> Option<Self> {
        names_in(FOLDER).iter().find_map(|device| {
            // The driver's name is followed by the device's address.
            let name = read_text(&format!("{FOLDER}/{device}/name"));
            let driver = name.split(' ').next()?.to_owned();
            let since_epoch = File::open(format!("{FOLDER}/{device}/since_epoch")).ok()?;
            (!WITHOUT_A_CRYSTAL.contains(&driver.as_str())).then_some(Self {
                driver,
                since_epoch,
            })
        })
    }

    fn read(&self, clocks: SystemClocks) -> io::Result<RtcRead> {
        let mut text = [0; 32];
        let (min, first) = (clocks.read(libc::CLOCK_MONOTONIC_RAW), counter::read());
        let length = self.since_epoch.read_at(&mut text, 0)?;
        let (last, max) = (counter::read(), clocks.read(libc::CLOCK_MONOTONIC_RAW));
        let seconds = String::from_utf8_lossy(&text[..length]).trim().parse();
        Ok(RtcRead {
            seconds: seconds.map_err(io::Error::other)?,
            during: Interval { min, max },
            counters: [first, last],
        })
    }

    pub fn start(self, cpu: u16, clocks: SystemClocks, ns_per_tick: f64) -> DeviceSampler {
        DeviceSampler::spawn(cpu, move |context, outbox| {
            let now = || clocks.read(libc::CLOCK_MONOTONIC_RAW);
            let mut edges = Edges::new(now(), ns_per_tick);
            let mut collected = Collected::default();
            while !context.is_stopped() {
                if !context.arrive() {
                    thread::park_timeout(Span::SECOND.to_duration());
                    continue;
                }
                let (before, reading, after) = (clocks.now(), self.read(clocks), clocks.now());
                if !affinity::is_on(cpu) {
                    continue;
                }
                if let Ok(RtcRead { seconds, .. }) = reading
                    && !edges.expects(seconds)
                {
                    let second = Nanos(0).plus(Span::SECOND * seconds);
                    let reading = TimeReading {
                        clock: Clock::Rtc,
                        during: Interval::between(before, after),
                        time: Interval::between(second, second.plus(Span::SECOND)),
                    };
                    collected
                        .observations
                        .push(Observation::TimeReading(reading));
                }
                let outcome = edges.push(reading, now());
                match &outcome {
                    Ok(samples) => {
                        for &sample in samples {
                            collected.sample(Clock::Rtc, cpu, clocks.now(), sample);
                        }
                    }
                    Err(error) => collected.observations.push(Observation::RtcGivenUp {
                        reason: error.to_string(),
                    }),
                }
                outbox.deliver(&mut collected);
                if outcome.is_err() {
                    return;
                }
                thread::park_timeout(edges.pause(now()).to_duration());
            }
        })
    }
}
