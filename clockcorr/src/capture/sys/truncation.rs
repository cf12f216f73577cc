//! Survives the truncation of a mapped file.
//!
//! To touch a mapping past the end of its file raises SIGBUS, and nothing but a handler can prevent
//! that. This one puts zeros in the place of a guarded mapping, and passes every other SIGBUS on
//! as the kernel would have delivered it, by the flags and the mask of the earlier action.

use std::{
    io, mem, ptr,
    sync::{
        OnceLock,
        atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering},
    },
};

use libc::{c_int, c_void, siginfo_t};

const MOST_MAPPINGS: usize = 256;

/// Free while its address is null. It matches no fault until it has a length.
#[derive(Debug)]
struct Slot {
    address: AtomicPtr<c_void>,
    bytes: AtomicUsize,
}

static SLOTS: [Slot; MOST_MAPPINGS] = [const {
    Slot {
        address: AtomicPtr::new(ptr::null_mut()),
        bytes: AtomicUsize::new(0),
    }
}; MOST_MAPPINGS];
/// What SIGBUS did before the handler was installed.
static PREVIOUS: OnceLock<libc::sigaction> = OnceLock::new();
/// Whether that action has had a signal. With `SA_RESETHAND`, the default action gets the rest.
static HAS_PASSED_ON: AtomicBool = AtomicBool::new(false);

/// Guards one mapping until it is dropped.
#[derive(Debug)]
pub struct Guard(&'static Slot);

impl Guard {
    /// # Safety
    ///
    /// The range must stay mapped while the guard lives, and may turn to zeros at any time.
    pub unsafe fn new(address: *mut c_void, bytes: usize) -> io::Result<Self> {
        PREVIOUS.get_or_init(install);
        let claim = |slot: &&Slot| {
            let (free, order) = (ptr::null_mut(), Ordering::SeqCst);
            (slot.address.compare_exchange(free, address, order, order)).is_ok()
        };
        let slot = SLOTS.iter().find(claim);
        let slot = slot.ok_or(io::Error::from_raw_os_error(libc::EMFILE))?;
        slot.bytes.store(bytes, Ordering::SeqCst);
        Ok(Self(slot))
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.0.bytes.store(0, Ordering::SeqCst);
        self.0.address.store(ptr::null_mut(), Ordering::SeqCst);
    }
}

/// Returns whether it worked.
///
/// # Safety
///
/// The range must be a mapping of the caller's own, which may turn to zeros.
pub unsafe fn map_zeros(address: *mut c_void, bytes: usize) -> bool {
    let protection = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
    // SAFETY: the caller has promised that.
    unsafe { libc::mmap(address, bytes, protection, flags, -1, 0) != libc::MAP_FAILED }
}

fn default_action() -> libc::sigaction {
    // SAFETY: the structure is integers and an optional function. Zero is `SIG_DFL`.
    unsafe { mem::zeroed() }
}

fn install() -> libc::sigaction {
    let (mut action, mut previous) = (default_action(), default_action());
    // SAFETY: the pointer is to a live structure, and no action is changed.
    unsafe { libc::sigaction(libc::SIGBUS, ptr::null(), &raw mut previous) };
    action.sa_sigaction = handle as *const () as libc::sighandler_t;
    // The earlier handler runs inside this one, and must find the signals blocked that it asked for.
    action.sa_mask = previous.sa_mask;
    let inherited = previous.sa_flags & (libc::SA_NODEFER | libc::SA_RESTART);
    action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | inherited;
    // SAFETY: both pointers are to live structures, and the handler makes only system calls.
    unsafe { libc::sigaction(libc::SIGBUS, &raw const action, &raw mut previous) };
    previous
}

extern "C" fn handle(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes a live structure to a handler with `SA_SIGINFO`.
    let cause = unsafe { &*info };
    if cause.si_code == libc::BUS_ADRERR {
        // SAFETY: a fault has an address.
        let fault = unsafe { cause.si_addr() }.addr();
        for slot in &SLOTS {
            let address = slot.address.load(Ordering::SeqCst);
            let bytes = slot.bytes.load(Ordering::SeqCst);
            let is_inside = !address.is_null() && fault.wrapping_sub(address.addr()) < bytes;
            // SAFETY: the promise that `Guard::new` asked for.
            if is_inside && unsafe { map_zeros(address, bytes) } {
                return;
            }
        }
    }
    pass_on(signal, info, context);
}

/// The action that the process would have now without this handler. The caller must carry it out.
fn take_previous() -> libc::sigaction {
    let previous = PREVIOUS.get().copied().unwrap_or_else(default_action);
    let is_for_once =
        previous.sa_flags & libc::SA_RESETHAND != 0 && previous.sa_sigaction != libc::SIG_IGN;
    if is_for_once && HAS_PASSED_ON.swap(true, Ordering::SeqCst) {
        return default_action();
    }
    previous
}

fn pass_on(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    type Plain = extern "C" fn(c_int);
    type WithInfo = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);
    let previous = take_previous();
    if [libc::SIG_DFL, libc::SIG_IGN].contains(&previous.sa_sigaction) {
        // SAFETY: the pointer is to a live structure.
        unsafe { libc::sigaction(signal, &raw const previous, ptr::null_mut()) };
        // SAFETY: it only sends the signal, which is delivered by the time this handler returns.
        unsafe { libc::raise(signal) };
    } else if previous.sa_flags & libc::SA_SIGINFO == 0 {
        // SAFETY: without that flag, a handler has this type.
        let handler = unsafe { mem::transmute::<libc::sighandler_t, Plain>(previous.sa_sigaction) };
        handler(signal);
    } else {
        // SAFETY: with that flag, a handler has this type.
        let handler =
            unsafe { mem::transmute::<libc::sighandler_t, WithInfo>(previous.sa_sigaction) };
        handler(signal, info, context);
    }
}

#[cfg(test)]
mod tests {
    use std::{
        env,
        os::{fd::AsRawFd, unix::process::ExitStatusExt},
        process::Command,
    };

    use super::*;

    /// Holds the `sa_flags` of the child's own handler, and so tells a child from the test.
    const FLAGS: &str = "CLOCKCORR_TEST_SIGBUS_FLAGS";

    fn say(text: &str) {
        // SAFETY: the pointer and the length are those of a live string.
        unsafe { libc::write(libc::STDERR_FILENO, text.as_ptr().cast(), text.len()) };
    }

    /// Says which of two signals are blocked while it runs, and gives up if it is called again.
    extern "C" fn own_handler(_: c_int) {
        static WAS_CALLED: AtomicBool = AtomicBool::new(false);
        if WAS_CALLED.swap(true, Ordering::SeqCst) {
            // SAFETY: it only ends the process.
            unsafe { libc::_exit(7) };
        }
        let blocked = nix::sys::signal::SigSet::thread_get_mask().unwrap();
        say("handled");
        for signal in [nix::sys::signal::SIGBUS, nix::sys::signal::SIGUSR1] {
            if blocked.contains(signal) {
                say(" ");
                say(signal.as_str());
            }
        }
    }

    /// A mapping of an empty file, which faults when it is touched.
    fn beyond_the_end() -> *mut c_void {
        let file = tempfile::tempfile().unwrap();
        let (protection, flags, fd) = (libc::PROT_READ, libc::MAP_SHARED, file.as_raw_fd());
        // SAFETY: a new mapping replaces nothing.
        unsafe { libc::mmap(ptr::null_mut(), 1, protection, flags, fd, 0) }
    }

    fn touch(address: *mut c_void) {
        // SAFETY: the address is mapped, and the fault is what the test is about.
        unsafe { address.cast::<u8>().read_volatile() };
    }

    fn be_the_child(flags: c_int) {
        let no_core = rustix::process::Rlimit {
            current: Some(0),
            maximum: Some(0),
        };
        rustix::process::setrlimit(rustix::process::Resource::Core, no_core).unwrap();
        let mut action = default_action();
        action.sa_sigaction = own_handler as *const () as libc::sighandler_t;
        action.sa_flags = flags;
        // SAFETY: the pointer is to a live set.
        unsafe { libc::sigaddset(&raw mut action.sa_mask, libc::SIGUSR1) };
        // SAFETY: the pointer is to a live structure, and the handler makes only system calls.
        unsafe { libc::sigaction(libc::SIGBUS, &raw const action, ptr::null_mut()) };
        let pages = [beyond_the_end(), beyond_the_end()];
        // SAFETY: the mappings are never removed, and their contents do not matter.
        let _guards = pages.map(|page| unsafe { Guard::new(page, 1) }.unwrap());
        touch(pages[0]);
        // SAFETY: it only sends the signal.
        unsafe { libc::raise(libc::SIGBUS) };
        touch(pages[1]);
        say(", survived");
        touch(beyond_the_end());
    }

    #[test]
    fn an_earlier_handler_is_called_as_often_and_with_the_mask_that_it_asked_for() {
        if let Ok(flags) = env::var(FLAGS) {
            return be_the_child(flags.parse().unwrap());
        }
        let name = std::thread::current().name().unwrap().to_owned();
        let run = |flags: c_int| {
            let mut child = Command::new(env::current_exe().unwrap());
            child.args(["--exact", &name]).env(FLAGS, flags.to_string());
            let output = child.output().unwrap();
            let said = String::from_utf8(output.stderr).unwrap();
            (output.status.signal(), output.status.code(), said)
        };
        let [deferred, at_once] = ["handled SIGBUS SIGUSR1", "handled SIGUSR1"]
            .map(|handled| format!("{handled}, survived"));
        assert_eq!(
            run(libc::SA_RESETHAND),
            (Some(libc::SIGBUS), None, deferred.clone())
        );
        assert_eq!(
            run(libc::SA_RESETHAND | libc::SA_NODEFER),
            (Some(libc::SIGBUS), None, at_once)
        );
        assert_eq!(run(0), (None, Some(7), deferred));
    }
}
