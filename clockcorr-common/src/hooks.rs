//! What the hooks on the calls that move a clock share with their loader.

use bytemuck::{Pod, Zeroable};

/// Bits of `timex.modes` (`include/uapi/linux/timex.h`).
pub mod modes {
    /// `ADJ_OFFSET`
    pub const OFFSET: u32 = 0x0001;
    /// `ADJ_FREQUENCY`
    pub const FREQUENCY: u32 = 0x0002;
    /// `ADJ_TICK`
    pub const TICK: u32 = 0x4000;
    /// Each of those changes the clock's rate.
    pub const STEER: u32 = OFFSET | FREQUENCY | TICK;
    /// `ADJ_TAI`
    pub const SET_TAI: u32 = 0x0080;
    /// `ADJ_SETOFFSET`
    pub const STEP: u32 = 0x0100;
    /// `ADJ_NANO`: the fraction of a step is in nanoseconds, and not in microseconds.
    pub const NANO: u32 = 0x2000;
    /// `ADJ_OFFSET_SS_READ` only reads, although it has the bit of `ADJ_OFFSET`.
    pub const READ_SLEW: u32 = 0xa001;
    /// No bit of the kernel's. It marks a call that sets the time outright.
    pub const SET_TIME: u32 = 1 << 31;
}

/// One successful call that steps or steers a clock.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Request {
    /// MONOTONIC when the call began.
    pub entered_ns: u64,
    /// MONOTONIC when it returned.
    pub returned_ns: u64,
    /// The seconds of the new time, or of the step.
    pub seconds: i64,
    /// The rest of it.
    pub fraction: i64,
    /// `timex.tick`
    pub tick: i64,
    /// `timex.freq`
    pub freq: i64,
    /// See [`modes`].
    pub modes: u32,
    /// The kernel's device number of a PTP clock, or zero for the system clock.
    pub device: u32,
}

/// A process, as the kernel names it.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Process {
    /// Its id outside any PID namespace.
    pub pid: u32,
    /// `task_struct.flags`
    pub flags: u32,
    /// How many PID namespaces deep it is.
    pub namespace_depth: u32,
    /// The name of its main thread, padded with zeros.
    pub name: [u8; 16],
}

/// A call and its caller. A program such as `date` has ended long before userspace could ask
/// `/proc` about it, so the hook takes all of this along.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Call {
    /// What was asked for.
    pub request: Request,
    /// The calling thread's id.
    pub thread: u32,
    /// How many bytes the whole command line has. It may be more than `arguments` holds.
    pub arguments_length: u32,
    /// The calling process.
    pub process: Process,
    /// Its parent.
    pub parent: Process,
    /// Its command line, with a zero after each argument. A short one fills the end, and a long one
    /// is cut off.
    pub arguments: [u8; 256],
    /// The last part of its cgroup's path, which names its unit or container.
    pub cgroup: [u8; 96],
}

/// Calls that share a [`Budget`]: those of one thread that ask the same of one clock.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Pod, Zeroable)]
#[repr(C)]
pub struct BudgetKey {
    /// As in [`Call`].
    pub thread: u32,
    /// As in [`Request`].
    pub modes: u32,
    /// As in [`Request`].
    pub device: u32,
}

/// Keeps a thread that floods the kernel with calls from crowding out the others. Only so many
/// calls in each period go to the ring buffer, and the rest are counted here.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Budget {
    /// When the current period began, on MONOTONIC.
    pub since_ns: u64,
    /// The calls that have gone to the ring buffer in this period.
    pub submitted: u64,
    /// The calls of all periods that have not.
    pub skipped: u64,
    /// The latest of those.
    pub latest: Request,
}

/// Byte offsets of kernel structure members, and the numbers of system calls. The loader writes
/// them into the hooks, so that one object serves every kernel and both architectures.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
#[expect(missing_docs, reason = "each is named after its structure and member")]
pub struct HookLayout {
    pub task_flags: u32,
    pub task_tgid: u32,
    pub task_comm: u32,
    pub task_real_parent: u32,
    pub task_group_leader: u32,
    pub task_thread_pid: u32,
    pub task_mm: u32,
    pub task_files: u32,
    pub task_cgroups: u32,
    pub pid_level: u32,
    pub mm_arg_start: u32,
    pub mm_arg_end: u32,
    pub files_fdt: u32,
    pub fdtable_fd: u32,
    pub file_inode: u32,
    pub inode_rdev: u32,
    pub css_set_dfl_cgrp: u32,
    pub cgroup_kn: u32,
    pub kernfs_node_name: u32,
    /// What depends on the architecture alone.
    pub abi: Abi,
}

/// How calls are made on one architecture.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Abi {
    /// The offset of a call's first argument in `pt_regs`.
    pub first_argument: u32,
    /// The same for its second.
    pub second_argument: u32,
    /// The same for its result.
    pub result: u32,
    /// The same for the register that tells a 32-bit program, whose system calls have other numbers.
    pub mode_register: u32,
    /// The bit of that register.
    pub mode_bit: u32,
    /// The register with that bit alone, in a 64-bit program.
    pub native_mode: u32,
    /// The number of that system call.
    pub adjtimex: u32,
    /// The same.
    pub settimeofday: u32,
    /// The same.
    pub clock_settime: u32,
    /// The same.
    pub clock_adjtime: u32,
}
