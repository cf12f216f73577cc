//! Writes lines of ftrace's text as Perfetto packets that carry a machine id, for every machine of
//! a merge but the first.
//!
//! Perfetto's own importer of that text assigns all of it to one machine, and would mix the CPUs
//! and processes of several.

use std::{
    io::{self, Write},
    sync::LazyLock,
};

use regex::Regex;

use super::messages::{Bundle, FtraceEvent, Kernel, Packet, Print, Switch, SystemInfo, emit};
use crate::trace::timing::MachineTag;

/// Returns the packet that must come first. It gives the kernel's version, which Perfetto needs to
/// decode the state of a task.
pub fn introduction(machine: &MachineTag) -> io::Result<Vec<u8>> {
    let kernel = Kernel {
        name: "Linux".to_owned(),
        release: machine.kernel.clone(),
    };
    let packet = Packet {
        system_info: Some(SystemInfo { kernel }),
        machine_id: Some(machine.number),
        ..Packet::default()
    };
    let mut bytes = Vec::new();
    emit(packet, &mut bytes)?;
    Ok(bytes)
}

/// One line of ftrace's text.
pub struct FtraceLine<'a> {
    /// The converted time, in ns.
    pub time: u64,
    pub cpu: u16,
    pub pid: u32,
    /// The rest of the line, from the event's name on.
    pub body: &'a str,
}

impl FtraceLine<'_> {
    /// Writes the line as a packet if it is a `tracing_mark_write` or a `sched_switch`, and
    /// otherwise writes nothing.
    pub fn write(&self, machine: &MachineTag, sink: &mut dyn Write) -> io::Result<()> {
        let marker = self.body.strip_prefix("tracing_mark_write:");
        let event = FtraceEvent {
            timestamp: self.time,
            pid: self.pid,
            print: marker.map(|text| Print {
                text: format!("{}\n", text.trim()),
            }),
            switch: switch(self.body),
        };
        if event.print.is_none() && event.switch.is_none() {
            return Ok(());
        }
        let cpu = self.cpu.into();
        let packet = Packet {
            ftrace_events: Some(Bundle { cpu, event }),
            machine_id: Some(machine.number),
            ..Packet::default()
        };
        emit(packet, sink)
    }
}

fn switch(body: &str) -> Option<Switch> {
    static FIELDS: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"^sched_switch: +prev_comm=(.*) prev_pid=(\d+) prev_prio=(-?\d+) prev_state=(\S+) ==> next_comm=(.*) next_pid=(\d+) next_prio=(-?\d+)";
        Regex::new(pattern).expect("it is well formed")
    });
    let fields = FIELDS.captures(body)?;
    Some(Switch {
        previous_name: fields[1].to_owned(),
        previous_pid: fields[2].parse().ok()?,
        previous_priority: fields[3].parse().ok()?,
        previous_state: state_bits(&fields[4]),
        next_name: fields[5].to_owned(),
        next_pid: fields[6].parse().ok()?,
        next_priority: fields[7].parse().ok()?,
    })
}

/// Converts the letters of a task's state back to bits, as `include/trace/events/sched.h` has
/// printed them since Linux 4.14. `R` has no bit.
fn state_bits(letters: &str) -> i64 {
    let bits = letters
        .chars()
        .filter_map(|letter| "SDTtXZPI+".find(letter));
    bits.fold(0, |state, bit| state | 1 << bit)
}
