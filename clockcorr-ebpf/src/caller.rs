//! Reads from the kernel's own structures who is calling, and which clock is meant.
#![expect(
    clippy::inline_always,
    reason = "each program stays one function, whose stack the oldest verifier can follow"
)]
#![expect(
    clippy::cast_possible_truncation,
    reason = "a 32-bit member is the low half of the word at its offset"
)]

use aya_ebpf::helpers::{
    bpf_get_current_task, bpf_probe_read_kernel_buf, bpf_probe_read_kernel_str_bytes,
    bpf_probe_read_user_buf,
};
use clockcorr_common::hooks::{Call, HookLayout, Process};

use crate::support::kernel_word;

/// A member that cannot be read is zero, and so is every member reached through it.
#[inline(always)]
fn member(address: u64, offset: u32) -> u64 {
    kernel_word(address, offset).unwrap_or(0)
}

#[inline(always)]
fn current_task() -> u64 {
    // SAFETY: the helper has no preconditions.
    unsafe { bpf_get_current_task() }
}

/// The device number behind a clock id, or zero for the system clock. `None` for any other clock.
/// A PTP clock's id holds a file descriptor (`clockid_to_fd` in include/linux/posix-timers.h).
#[inline(always)]
pub fn device_of(layout: &HookLayout, clock: u64) -> Option<u32> {
    let clock = (clock as u32).cast_signed();
    if clock >= 0 {
        return (clock == 0).then_some(0);
    }
    let descriptor = u64::from((!(clock >> 3)).cast_unsigned());
    let files = member(current_task(), layout.task_files);
    let table = member(member(files, layout.files_fdt), layout.fdtable_fd);
    let file = member(table + 8 * descriptor, 0);
    let device = member(member(file, layout.file_inode), layout.inode_rdev) as u32;
    (device != 0).then_some(device)
}

/// Fills in all that a [`Call`] says of its caller.
#[inline(always)]
pub fn describe(layout: &HookLayout, call: &mut Call) {
    let task = member(current_task(), layout.task_group_leader);
    let parent = member(task, layout.task_real_parent);
    process(layout, task, &mut call.process);
    process(
        layout,
        member(parent, layout.task_group_leader),
        &mut call.parent,
    );

    // The read has a fixed length. The stack lies below the arguments, and the top of it may lie just
    // above them, so a short command line is read together with what comes before it.
    let memory = member(current_task(), layout.task_mm);
    let start = member(memory, layout.mm_arg_start);
    let length = member(memory, layout.mm_arg_end).wrapping_sub(start);
    let room = call.arguments.len() as u64;
    let from = if length < room {
        start.wrapping_sub(room - length)
    } else {
        start
    };
    call.arguments_length = length as u32;
    // SAFETY: the helper catches faults, and fills the buffer with zeros after one.
    let _ = unsafe { bpf_probe_read_user_buf(from as *const u8, &mut call.arguments) };

    let cgroup = member(member(task, layout.task_cgroups), layout.css_set_dfl_cgrp);
    let name = member(member(cgroup, layout.cgroup_kn), layout.kernfs_node_name);
    // SAFETY: the same.
    let _ = unsafe { bpf_probe_read_kernel_str_bytes(name as *const u8, &mut call.cgroup) };
}

#[inline(always)]
fn process(layout: &HookLayout, task: u64, process: &mut Process) {
    process.pid = member(task, layout.task_tgid) as u32;
    process.flags = member(task, layout.task_flags) as u32;
    process.namespace_depth = member(member(task, layout.task_thread_pid), layout.pid_level) as u32;
    let name = (task + u64::from(layout.task_comm)) as *const u8;
    // SAFETY: the helper catches faults, and fills the buffer with zeros after one.
    let _ = unsafe { bpf_probe_read_kernel_buf(name, &mut process.name) };
}
