//! Lets the process end without waiting for the kernel to remove its kprobes.
//!
//! Whoever closes a kprobe last waits for several RCU grace periods. That takes half a second, and
//! on a machine where a real-time task hogs a CPU it can take for ever.

use std::{
    io::{self, Read},
    mem,
    os::fd::AsRawFd,
};

/// Keeps the descriptors of `owner` open. As the process exits, a child takes them over.
pub fn close_after_exit<T>(owner: T) {
    mem::forget(owner);
    // SAFETY: the function does not unwind.
    unsafe { libc::atexit(outlive_this_process) };
}

/// By now the process has closed its files and sockets, so the child holds little else.
extern "C" fn outlive_this_process() {
    let Ok((mut reader, writer)) = io::pipe() else {
        return;
    };
    // SAFETY: the child only closes, reads and exits, which is allowed whatever other threads held.
    if unsafe { libc::fork() } == 0 {
        for descriptor in [0, 1, 2, writer.as_raw_fd()] {
            // SAFETY: the child never uses these again.
            unsafe { libc::close(descriptor) };
        }
        let _ = reader.read_exact(&mut [0]);
        // SAFETY: it has no preconditions.
        unsafe { libc::_exit(0) };
    }
    // The kernel closes it with all the others, and only then wakes the child.
    mem::forget(writer);
}
