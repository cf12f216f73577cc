//! Rewrites the ids in a Chrome JSON trace, so that it can be merged with traces of other machines.
//!
//! The format has no notion of a machine, and two hosts that run one job often have the same
//! process ids. So each id is shifted by the machine's number, and each process's name is prefixed
//! with the machine's name.

use std::collections::HashSet;

use super::object::{Edit, Object};
use crate::trace::timing::MachineTag;

/// A Linux process id fits this many bits (`PID_MAX_LIMIT`).
const PID_BITS: u32 = 22;
/// The id of a flow or an asynchronous slice is a small count or an address, so it fits this many
/// bits.
const ID_BITS: u32 = 52;
/// The most processes that are given the machine's name as a default name.
const MAX_PROCESSES: usize = 1 << 16;

/// Rewrites the events of one machine's trace.
pub struct MachineIds {
    machine: MachineTag,
    /// The machine's name as it stands inside a JSON string.
    escaped_name: String,
    seen_pids: HashSet<Vec<u8>>,
}

impl MachineIds {
    pub fn new(machine: MachineTag) -> Self {
        let quoted = serde_json::Value::from(machine.name.as_str()).to_string();
        Self {
            escaped_name: quoted[1..quoted.len() - 1].to_owned(),
            machine,
            seen_pids: HashSet::new(),
        }
    }

    /// Returns the edits to the JSON `text` of one event. Machine 0 keeps its ids, so that they
    /// still match those in its traces of other formats.
    pub fn edits(&mut self, text: &[u8]) -> Vec<Edit> {
        let Ok(event) = Object::parse(text) else {
            return Vec::new();
        };
        let is_string = |start: usize| text[start - 1] == b'"';
        let mut edits = Vec::new();
        if event.get("ph") == Some(b"M")
            && event.get("name") == Some(b"process_name")
            && let Some(name) = event.find("args.name").filter(|name| is_string(name.start))
        {
            edits.push((
                name.start..name.start,
                format!("{}: ", self.escaped_name).into(),
            ));
        }
        if self.machine.number == 0 {
            return edits;
        }
        for (key, bits) in [
            ("pid", PID_BITS),
            ("tid", PID_BITS),
            ("id", ID_BITS),
            ("bind_id", ID_BITS),
            ("id2.global", ID_BITS),
        ] {
            let Some(range) = event.find(key) else {
                continue;
            };
            let old = String::from_utf8_lossy(&text[range.clone()]);
            let (new, quote) = match self.shifted(&old, bits) {
                Some(number) if is_string(range.start) => (number, "\""),
                Some(number) => (number, ""),
                None if is_string(range.start) => (format!("{}: {old}", self.escaped_name), "\""),
                None => continue,
            };
            if key == "pid" && self.is_new(&new) {
                edits.push((
                    0..0,
                    self.name_event(&format!("{quote}{new}{quote}")).into(),
                ));
            }
            edits.push((range, new.into()));
        }
        edits
    }

    /// Returns `old + (machine number << bits)`, in decimal or hexadecimal as `old` is, or `None`
    /// if `old` is not a number.
    fn shifted(&self, old: &str, bits: u32) -> Option<String> {
        let offset = u64::from(self.machine.number) << bits;
        if let Some(digits) = old.strip_prefix("0x") {
            let old = u64::from_str_radix(digits, 16).ok()?;
            return Some(format!("{:#x}", old.wrapping_add(offset)));
        }
        let old: i128 = old.parse().ok()?;
        Some(old.saturating_add(offset.into()).to_string())
    }

    fn is_new(&mut self, pid: &str) -> bool {
        self.seen_pids.len() < MAX_PROCESSES && self.seen_pids.insert(pid.into())
    }

    /// Returns a metadata event, with a comma after it, that gives process `pid` the machine's
    /// name. A `process_name` event later in the trace overrides it.
    fn name_event(&self, pid: &str) -> String {
        let name = &self.escaped_name;
        format!(r#"{{"ph":"M","name":"process_name","pid":{pid},"args":{{"name":"{name}"}}}},"#)
    }
}
