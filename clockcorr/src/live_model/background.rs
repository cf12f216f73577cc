//! Threads that a library starts inside someone else's program.

use std::{
    io,
    thread::{self, JoinHandle},
};

use nix::sys::signal::{SigSet, SigmaskHow, Signal};

/// The thread takes none of the program's signals, which it may mean to wait for elsewhere. Only a
/// fault of its own still reaches it.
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
