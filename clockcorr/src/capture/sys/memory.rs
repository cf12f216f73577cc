//! The command's allocator.

use std::alloc::{GlobalAlloc, Layout, System};

/// The system's allocator, except that running out of memory ends the process as any other failure
/// to do the job does, and not with an abort.
pub struct Allocator;

fn or_exit(memory: *mut u8) -> *mut u8 {
    const MESSAGE: &str =
        "clockcorr: error: out of memory: raise the limit, or use a smaller input\n";
    if memory.is_null() {
        // SAFETY: the pointer and the length are those of one string.
        unsafe { libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len()) };
        // SAFETY: it runs no handler, so nothing else asks for memory.
        unsafe { libc::_exit(2) };
    }
    memory
}

// SAFETY: each method passes its arguments to the system's allocator, and returns what that does.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are the same.
        or_exit(unsafe { System.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are the same.
        or_exit(unsafe { System.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promises are the same.
        or_exit(unsafe { System.realloc(memory, layout, size) })
    }

    #[inline]
    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(memory, layout) }
    }
}
