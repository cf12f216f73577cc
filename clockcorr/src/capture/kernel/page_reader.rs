//! Reads the *userpage* of a perf event: the `perf_event_mmap_page` in which the kernel publishes
//! how it converts the CPU's counter to perf's clock.

use std::{
    fs::File,
    io,
    os::fd::{AsFd, BorrowedFd},
    time::{Duration, Instant},
};

use super::files;
use crate::{
    base::{Error, Nanos, Ticks, Userpage, error::CaptureError},
    capture::sys::{
        counter,
        page::{self, Mapping},
        perf,
    },
    recording::observation::SelfCheck,
};

/// Reads a perf event's userpage under its seqlock.
///
/// ```
/// # fn main() -> Result<(), clockcorr::Error> {
/// match clockcorr::UserpageReader::open() {
///     Ok(reader) => {
///         let (page, counter) = reader.read_with_counter()?;
///         println!("perf time {:?}", page.perf_time(counter));
///         println!("event times {:?}", page.event_times(counter));
///     }
///     Err(error) => println!("{error}"),
/// }
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct UserpageReader {
    mapping: Mapping,
    /// The event, if the reader opened it itself and so may reset it.
    own: Option<File>,
}

fn open_error(cause: io::Error) -> CaptureError {
    if cause.kind() == io::ErrorKind::PermissionDenied {
        let paranoid = files::read_text("/proc/sys/kernel/perf_event_paranoid");
        CaptureError::PerfNotAllowed { paranoid }
    } else {
        CaptureError::PerfEvent { cause }
    }
}

impl UserpageReader {
    /// Opens a dummy event on the calling thread, only for the sake of its page.
    ///
    /// # Errors
    /// If the kernel allows this process no perf events.
    pub fn open() -> Result<Self, Error> {
        let event = perf::open_dummy().map_err(open_error)?;
        let mapping = Mapping::new(event.as_fd(), 1).map_err(open_error)?;
        Ok(Self {
            mapping,
            own: Some(event),
        })
    }

    /// Maps the page of an event of your own, which must not have a ring buffer mapped.
    ///
    /// # Errors
    /// If the descriptor is not a perf event, or cannot be mapped.
    pub fn from_event(event: BorrowedFd) -> Result<Self, Error> {
        if !perf::is_event(event) {
            return Err(CaptureError::NotPerfEvent.into());
        }
        Ok(Self {
            mapping: Mapping::new(event, 0)?,
            own: None,
        })
    }

    /// A copy of the page. If the reader opened the event, it has the kernel refresh the page
    /// first: nothing else does after a recalibration.
    ///
    /// # Errors
    /// If the kernel is rewriting the page at every attempt.
    pub fn read(&self) -> Result<Userpage, Error> {
        if let Some(event) = &self.own {
            perf::reset(event)?;
        }
        Ok(self.read_with_counter()?.0)
    }

    /// A copy of the page and a counter value read while it was current, with no system call.
    ///
    /// # Errors
    /// If the kernel is rewriting the page at every attempt.
    pub fn read_with_counter(&self) -> Result<(Userpage, Ticks), Error> {
        let Some((page, _, counter)) = page::snapshot(&self.mapping, counter::read) else {
            return Err(CaptureError::UserpageLocked.into());
        };
        Ok((page, counter))
    }

    /// The timestamp that perf gives a record written during this call.
    pub(crate) fn timestamp(&self) -> Option<Nanos> {
        let head = self.mapping.latest_record_end().map(|(head, _)| head);
        // Naming the thread is the cheapest way to make perf write a record.
        rustix::thread::set_name(c"clockcorr").ok()?;
        let (new_head, time) = self.mapping.latest_record_end()?;
        (Some(new_head) != head).then_some(Nanos(time.cast_signed()))
    }

    /// Tests the page against the kernel. After spinning for `age`, it gets the event's times from
    /// `read()`, and computes the same times from the page just before and just after.
    pub(crate) fn self_check(&self, age: Duration) -> Option<SelfCheck> {
        let event = self.own.as_ref()?;
        let until = Instant::now() + age;
        while Instant::now() < until {
            std::hint::spin_loop();
        }
        let attempt = |_| {
            let (page, _, (first, read, last)) = page::snapshot(&self.mapping, || {
                (counter::read(), perf::read_times(event), counter::read())
            })?;
            Some(SelfCheck {
                before: page.event_times(first)?,
                read: read.ok()?,
                after: page.event_times(last)?,
            })
        };
        (0..3)
            .filter_map(attempt)
            .min_by_key(|check| check.enabled_error().width())
    }
}
