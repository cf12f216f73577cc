//! Sleeps until the wall clock is set or the machine resumes, or else for a given time.

use std::{
    io,
    os::fd::{AsFd, OwnedFd},
    time::Duration,
};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};

/// A timer that never expires. The kernel cancels it whenever REALTIME moves against MONOTONIC
/// (`timerfd_clock_was_set`), and a read makes it ready for the next time (`timerfd_canceled`).
#[derive(Debug)]
pub struct StepAlarm(OwnedFd);

impl StepAlarm {
    pub fn new() -> io::Result<Self> {
        let flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
        let timer = timerfd_create(TimerfdClockId::Realtime, flags)?;
        let never = Itimerspec {
            it_interval: Timespec::default(),
            it_value: Timespec {
                tv_sec: i64::MAX,
                tv_nsec: 0,
            },
        };
        let flags = TimerfdTimerFlags::ABSTIME | TimerfdTimerFlags::CANCEL_ON_SET;
        timerfd_settime(&timer, flags, &never)?;
        Ok(Self(timer))
    }

    /// Sleeps for up to `longest`, and returns whether the clock was set since the last call. A
    /// signal can end the sleep early.
    pub fn wait(&self, longest: Duration) -> bool {
        let mut timer = [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)];
        let timeout = PollTimeout::try_from(longest).unwrap_or(PollTimeout::MAX);
        poll(&mut timer, timeout) == Ok(1)
            && rustix::io::read(&self.0, &mut [0; 8]) == Err(rustix::io::Errno::CANCELED)
    }
}
