//! Converts this machine's counter to its system clocks while they run. docs/live.md says what is
//! promised.
//!
//! A background thread ([`refresher`]) reads the clocks ten times a second. [`history`] turns those
//! reads into straight lines with error bounds, and writes them to a [`page`]: a block of memory that
//! any thread, or any process that maps it, reads without locks.

mod background;
mod history;
pub mod page;
pub mod refresher;
mod skew;

use std::{path::Path, sync::Arc};

use self::{
    page::{Page, SystemClock, file::PagePath, reader},
    refresher::Refresher,
};
use crate::{
    base::{Clock, Error, LiveError, Nanos, Span, Ticks},
    capture::{SystemClocks, own_time_namespace, sys::counter},
    conversion::Converted,
};

/// Converts this machine's counter to its system clocks, as they run.
///
/// Stamp an event with [`LiveModel::counter`], and convert the stamp with [`LiveModel::time`], at
/// once or up to ten minutes later. Both work from any thread, without locks, allocation or system
/// calls.
///
/// ```
/// use clockcorr::{Clock, LiveModel};
///
/// let model = LiveModel::start()?;
/// let stamp = LiveModel::counter();
/// match model.time(Clock::Realtime, stamp) {
///     Ok(time) => println!("{} ns since 1970, +-{}", time.value, time.bound_ns),
///     Err(refusal) => println!("{stamp} ticks: {refusal}"),
/// }
/// # Ok::<(), clockcorr::Error>(())
/// ```
#[derive(Debug)]
pub struct LiveModel {
    page: Arc<Page>,
    /// What this process's time namespace adds to each clock.
    shifts: [Span; SystemClock::ALL.len()],
    origin: Origin,
}

#[derive(Debug)]
enum Origin {
    Thread(#[expect(dead_code, reason = "it runs until it is dropped")] Refresher),
    File(PagePath),
}

impl LiveModel {
    /// Measures the clocks for some 15 ms, and then keeps the model current from the background
    /// until it is dropped. It needs no privileges. Where the counter is not the clocksource, it
    /// also waits up to 2 s for all CPUs to be compared.
    ///
    /// Its threads inherit the caller's CPUs and priority, so call it before pinning. They do not
    /// follow a `fork`.
    ///
    /// # Errors
    ///
    /// If the system has no memory, descriptor or thread to give.
    pub fn start() -> Result<Self, Error> {
        let page = Arc::new(Page::private()?);
        // Nobody else reads this page, so it can hold the clocks as this process sees them.
        let (refresher, _detached) = Refresher::start(Arc::clone(&page), SystemClocks::new(None))?;
        Ok(Self {
            page,
            shifts: Default::default(),
            origin: Origin::Thread(refresher),
        })
    }

    /// Maps the shared file (the *page*) that `clockcorr watch --publish` keeps. The systemd unit puts
    /// it at `/run/clockcorr/page`. This starts no thread, and follows a publisher that is restarted.
    ///
    /// So that a file which is cut short does not kill the process, the first call installs a
    /// handler for `SIGBUS`. The handler passes on every signal that is not about a page.
    ///
    /// # Errors
    ///
    /// [`Error::Io`] if the file cannot be mapped, or if `/proc` does not show this process's boot
    /// and time namespace. [`Error::Live`] if the file is no page of this boot.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let (path, page) = PagePath::open(path.as_ref())?;
        let namespace = own_time_namespace()?.unwrap_or_default();
        let shifts = SystemClock::ALL.map(|clock| match clock {
            SystemClock::Monotonic | SystemClock::Raw => namespace.monotonic_ns,
            SystemClock::Boottime => namespace.boottime_ns,
            SystemClock::Realtime | SystemClock::Tai => Span::ZERO,
        });
        Ok(Self {
            page: Arc::new(page),
            shifts,
            origin: Origin::File(path),
        })
    }

    /// Reads the counter. On x86-64 this is a bare `rdtsc`, which does not wait for the instructions
    /// before it.
    #[inline]
    #[must_use]
    pub fn counter() -> Ticks {
        counter::read_quickly()
    }

    /// What this process's `clock_gettime` showed at a counter value.
    ///
    /// A value always converts to the same time, and a later value to no earlier one unless the clock
    /// was stepped. A recent value, normally one up to 200 ms old, is marked as `extrapolated`. Its
    /// bound grows with the time since the clocks were last read, at the fastest rate at which the
    /// kernel lets a daemon steer, and assumes no step and no suspend. An older value has a measured
    /// bound.
    ///
    /// # Errors
    ///
    /// Wherever no true bound can be given; see [`LiveError`]. While a page is stale or damaged, a
    /// call may make a few system calls to look for a new one.
    #[inline]
    pub fn time(&self, clock: Clock, ticks: Ticks) -> Result<Converted<Nanos>, LiveError> {
        let clock = SystemClock::of(clock).ok_or(LiveError::NoSuchClock)?;
        let mut converted = match reader::by_newest(&*self.page, clock, ticks) {
            Some(converted) => converted,
            None => self.search(clock, ticks)?,
        };
        converted.value.0 = (converted.value.0).wrapping_add(self.shifts[clock as usize].0);
        Ok(converted)
    }

    /// The slow path: searches the whole history, and looks for a newer page if this one is unusable.
    #[cold]
    fn search(&self, clock: SystemClock, ticks: Ticks) -> Result<Converted<Nanos>, LiveError> {
        let search = || reader::by_history(&*self.page, clock, ticks, counter::read);
        let result = search();
        if let Origin::File(path) = &self.origin
            && matches!(result, Err(LiveError::Stale | LiveError::Damaged))
            && path.reopen(&self.page)
        {
            return search();
        }
        result
    }
}
