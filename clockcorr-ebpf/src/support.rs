//! What both programs need.

use aya_ebpf::helpers::{bpf_ktime_get_ns, bpf_probe_read_kernel};

pub fn now_ns() -> u64 {
    // SAFETY: the helper has no preconditions.
    unsafe { bpf_ktime_get_ns() }
}

/// A member of a kernel structure. The error is an errno.
pub fn kernel_word(address: u64, offset: u32) -> Result<u64, i64> {
    // SAFETY: the helper catches faults, and any bytes are a valid u64.
    unsafe { bpf_probe_read_kernel((address + u64::from(offset)) as *const u64) }
        .map_err(|e| -i64::from(e))
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // The verifier rejects this loop, so a program that could panic does not load.
    loop {}
}

/// Reading perf events and kernel memory is reserved for GPL-compatible programs.
#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";
