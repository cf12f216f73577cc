//! Keeps one machine's processes apart from another's. The format knows no machines, and two ranks
//! of one job often have the same process ids.

use std::collections::HashSet;

use super::object::{Edit, Object};
use crate::trace::timing::MachineTag;

/// No process id has more bits (`PID_MAX_LIMIT`).
const PID_BITS: u32 = 22;
/// Programs number their flows and asynchronous slices from one, or by an address.
const ID_BITS: u32 = 52;
/// Past this many, a process that has no name is given none.
const MAX_PROCESSES: usize = 1 << 16;

pub struct Apart {
    machine: MachineTag,
    /// The machine's name as it stands inside a JSON string.
    escaped: String,
    seen: HashSet<Vec<u8>>,
}

impl Apart {
    pub fn new(machine: MachineTag) -> Self {
        let quoted = serde_json::Value::from(machine.name.as_str()).to_string();
        Self {
            escaped: quoted[1..quoted.len() - 1].to_owned(),
            machine,
            seen: HashSet::new(),
        }
    }

    /// The first machine's processes keep their ids, which its other traces share.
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
            edits.push((name.start..name.start, format!("{}: ", self.escaped).into()));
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
            let Some(place) = event.find(key) else {
                continue;
            };
            let old = String::from_utf8_lossy(&text[place.clone()]);
            let (new, quote) = match self.moved(&old, bits) {
                Some(number) if is_string(place.start) => (number, "\""),
                Some(number) => (number, ""),
                None if is_string(place.start) => (format!("{}: {old}", self.escaped), "\""),
                None => continue,
            };
            if key == "pid" && self.is_new(&new) {
                edits.push((0..0, self.naming(&format!("{quote}{new}{quote}")).into()));
            }
            edits.push((place, new.into()));
        }
        edits
    }

    /// A number with the machine's own added above its lowest `bits`.
    fn moved(&self, old: &str, bits: u32) -> Option<String> {
        let offset = u64::from(self.machine.number) << bits;
        if let Some(digits) = old.strip_prefix("0x") {
            let old = u64::from_str_radix(digits, 16).ok()?;
            return Some(format!("{:#x}", old.wrapping_add(offset)));
        }
        let old: i128 = old.parse().ok()?;
        Some(old.saturating_add(offset.into()).to_string())
    }

    fn is_new(&mut self, pid: &str) -> bool {
        self.seen.len() < MAX_PROCESSES && self.seen.insert(pid.into())
    }

    /// An event that names a process for its machine, until the trace gives it a name of its own.
    fn naming(&self, pid: &str) -> String {
        let name = &self.escaped;
        format!(r#"{{"ph":"M","name":"process_name","pid":{pid},"args":{{"name":"{name}"}}}},"#)
    }
}
