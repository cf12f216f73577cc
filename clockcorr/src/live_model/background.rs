//! Starts the live model's threads, which run inside the user's program and must not disturb it.

use std::{
    io,
    thread::{self, JoinHandle},
};

use nix::sys::signal::{SigSet, SigmaskHow, Signal};

/// Starts a thread with signals blocked, since the program may mean to wait for them on a thread of its
/// own. SIGBUS and SIGSEGV stay unblocked, because they report the new thread's own faults.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    let mut blocked = SigSet::all();
    blocked.remove(Signal::SIGBUS);
    blocked.remove(Signal::SIGSEGV);
    let callers = blocked.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let thread = thread::Builder::new().name(name.to_owned()).spawn(work);
    callers.thread_set_mask()?;
    thread
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signals_are_blocked_in_the_thread_and_not_in_its_caller() {
        let is_blocked = |signal| SigSet::thread_get_mask().unwrap().contains(signal);
        let work = move || assert!(is_blocked(Signal::SIGTERM) && !is_blocked(Signal::SIGBUS));
        spawn("test", work).unwrap().join().unwrap();
        assert!(!is_blocked(Signal::SIGTERM));
    }
}
