//! The eBPF hooks that see who steps or steers a clock. `cargo xtask build-ebpf` builds them.
#![cfg_attr(target_arch = "bpf", no_std, no_main)]

#[cfg(target_arch = "bpf")]
#[expect(unsafe_code, reason = "BPF helpers are unsafe functions")]
mod caller;
#[cfg(target_arch = "bpf")]
#[expect(unsafe_code, reason = "BPF helpers are unsafe functions")]
mod calls;
#[cfg(target_arch = "bpf")]
#[expect(unsafe_code, reason = "BPF helpers are unsafe functions")]
mod support;

/// Lets workspace-wide cargo commands run on a host target.
#[cfg(not(target_arch = "bpf"))]
fn main() -> std::process::ExitCode {
    eprintln!("this program runs in the kernel: build it with `cargo xtask build-ebpf`");
    std::process::ExitCode::FAILURE
}
