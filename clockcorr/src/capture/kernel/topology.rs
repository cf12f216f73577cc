//! Reads two facts that can explain why CPUs' counters differ: each CPU's socket, and its
//! `IA32_TSC_ADJUST` register.

use std::{collections::BTreeMap, fs::File, os::unix::fs::FileExt};

use super::files::read_text;
use crate::{
    base::{TickSpan, cpus::CpuList},
    recording::observation::{Socket, TscAdjust},
};

const IA32_TSC_ADJUST: u64 = 0x3b;

pub fn sockets(cpus: &CpuList) -> Vec<Socket> {
    let package = |cpu| {
        let path = format!("/sys/devices/system/cpu/cpu{cpu}/topology/physical_package_id");
        read_text(&path).parse().ok().filter(|&id| id >= 0)
    };
    let groups = grouped(cpus, package).into_iter();
    groups.map(|(id, cpus)| Socket { id, cpus }).collect()
}

/// Groups `cpus` by the value of their `IA32_TSC_ADJUST`. It is empty without root, or if the `msr`
/// driver is not loaded already. Each read interrupts its CPU.
pub fn tsc_adjust(cpus: &CpuList) -> Vec<TscAdjust> {
    let register = |cpu| {
        let mut bytes = [0; 8];
        let device = File::open(format!("/dev/cpu/{cpu}/msr")).ok()?;
        device.read_exact_at(&mut bytes, IA32_TSC_ADJUST).ok()?;
        Some(i64::from_ne_bytes(bytes))
    };
    let group = |(ticks, cpus)| TscAdjust {
        ticks: TickSpan(ticks),
        cpus,
    };
    grouped(cpus, register).into_iter().map(group).collect()
}

/// Groups `cpus` by a value, and leaves out the CPUs that have none.
fn grouped(cpus: &CpuList, value_of: impl Fn(u16) -> Option<i64>) -> BTreeMap<i64, CpuList> {
    let mut groups = BTreeMap::<i64, CpuList>::new();
    for cpu in cpus.iter() {
        if let Some(value) = value_of(cpu) {
            groups.entry(value).or_default().0.insert(cpu);
        }
    }
    groups
}
