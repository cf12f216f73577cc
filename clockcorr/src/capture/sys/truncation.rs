//! Survives the truncation of a mapped file.
//!
//! To touch a mapping past the end of its file raises SIGBUS, and nothing but a handler can prevent
//! that. This one puts zeros in the place of a guarded mapping, and passes every other SIGBUS on.

use std::{
    io, mem, ptr,
    sync::{
        OnceLock,
        atomic::{AtomicPtr, AtomicUsize, Ordering},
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
    action.sa_sigaction = handle as *const () as libc::sighandler_t;
    action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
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

fn pass_on(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    type Plain = extern "C" fn(c_int);
    type WithInfo = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);
    let previous = PREVIOUS.get().copied().unwrap_or_else(default_action);
    if [libc::SIG_DFL, libc::SIG_IGN].contains(&previous.sa_sigaction) {
        // SAFETY: the pointer is to a live structure.
        unsafe { libc::sigaction(signal, &raw const previous, ptr::null_mut()) };
        // SAFETY: it only sends the signal, which is delivered when this handler returns.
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
