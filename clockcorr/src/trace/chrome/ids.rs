//! Rewrites the ids in a Chrome JSON trace, so that Perfetto keeps it apart from the other traces
//! of a merge.
//!
//! Perfetto takes equal ids for one process or one flow, whichever files they are in. But the ranks
//! of a job all call their first GPU process 0, containers and hosts repeat each other's process
//! ids, and every profiler counts its flows from 1. So such ids are moved to a range of the trace's
//! own. The format has no notion of a machine, so a machine's name goes before its processes' names.

use std::{collections::BTreeSet, io::Write as _, ops::Range};

use super::{
    edits::Edits,
    event::{JsonEvent, Key},
};
use crate::trace::{archive::Archive, timing::MachineTag};

/// A Linux process id fits this many bits (`PID_MAX_LIMIT`).
const PID_BITS: u32 = 22;
/// The id of a flow or an asynchronous slice is a small count or an address, so it fits this many
/// bits.
const ID_BITS: u32 = 52;

/// Rewrites the events of one trace.
pub struct Ids {
    /// The number of the trace's own range of ids, counted from 1.
    range: u32,
    /// The processes that move. The others keep their ids, which then still match those in the
    /// machine's traces of other formats.
    moved: BTreeSet<Vec<u8>>,
    /// The moved processes that have yet to be given `label` as their name.
    unnamed: BTreeSet<Vec<u8>>,
    /// The name of the machine if there are several, or else of the file, as in a JSON string.
    label: String,
    has_machine: bool,
}

impl Ids {
    /// Takes the ids of `processes` in `archive`, for the trace in the file `name`.
    pub fn claim(
        archive: &mut Archive,
        name: &str,
        processes: &BTreeSet<Vec<u8>>,
        machine: Option<&MachineTag>,
    ) -> Self {
        let is_further_machine = machine.is_some_and(|machine| machine.number > 0);
        let mut moved = processes.clone();
        if !is_further_machine {
            moved.retain(|id| !archive.json_processes.insert(id.clone()));
        }
        archive.json_ranges += u32::from(!moved.is_empty());
        let label = machine.map_or(name, |machine| &machine.name);
        let quoted = serde_json::Value::from(label).to_string();
        Self {
            range: archive.json_ranges,
            unnamed: moved.clone(),
            moved,
            label: quoted[1..quoted.len() - 1].to_owned(),
            has_machine: machine.is_some(),
        }
    }

    pub fn edit(&mut self, event: &JsonEvent, edits: &mut Edits) {
        if self.has_machine
            && event.is_metadata()
            && event.find("name").map(|name| &event.text[name]) == Some(b"process_name")
            && let Some(name) = event.find("args.name")
            && is_string(event, &name)
        {
            edits.replace(name.start..name.start, format!("{}: ", self.label));
        }
        if self.moved.is_empty() || event.is_empty() {
            return;
        }
        let scoped = event.range_of(Key::ScopedId);
        let global = scoped.and_then(|_| event.find("id2.global"));
        for id in [
            event.range_of(Key::Id),
            event.range_of(Key::BoundId),
            global,
        ] {
            self.move_id(event, id, ID_BITS, edits);
        }
        if self.moved.contains(event.process()) {
            self.move_process(event, edits);
        }
    }

    fn move_process(&mut self, event: &JsonEvent, edits: &mut Edits) {
        let process = event.range_of(Key::Process);
        if self.unnamed.remove(event.process()) {
            // A `process_name` event later in the trace overrides this one.
            let is_string = process.as_ref().is_some_and(|id| is_string(event, id));
            let quote = if is_string { "\"" } else { "" };
            edits.replace_with(0..0, |text| {
                let _ = write!(text, r#"{{"ph":"M","name":"process_name","pid":{quote}"#);
                self.write_moved(event.process(), is_string, PID_BITS, text);
                let _ = write!(text, r#"{quote},"args":{{"name":"{}"}}}},"#, self.label);
            });
        }
        if process.is_none() {
            edits.replace(1..1, format!(r#""pid":{},"#, self.range << PID_BITS));
        }
        self.move_id(event, process, PID_BITS, edits);
        // Perfetto takes thread 0 for the main thread of whichever process it is in.
        let thread = event.range_of(Key::Thread);
        let thread = thread.filter(|id| &event.text[id.clone()] != b"0");
        self.move_id(event, thread, PID_BITS, edits);
    }

    fn move_id(&self, event: &JsonEvent, id: Option<Range<usize>>, bits: u32, edits: &mut Edits) {
        if let Some(id) = id {
            let (old, is_string) = (&event.text[id.clone()], is_string(event, &id));
            edits.replace_with(id, |text| self.write_moved(old, is_string, bits, text));
        }
    }

    /// Appends `old + (range << bits)`, in decimal or hexadecimal as `old` is. A string that is no
    /// number gets the label and the range's number instead.
    fn write_moved(&self, old: &[u8], is_string: bool, bits: u32, text: &mut Vec<u8>) {
        let offset = u64::from(self.range) << bits;
        let digits = str::from_utf8(old).unwrap_or_default();
        let hexadecimal = digits.strip_prefix("0x");
        if let Some(old) = hexadecimal.and_then(|digits| u64::from_str_radix(digits, 16).ok()) {
            let _ = write!(text, "{:#x}", old.wrapping_add(offset));
        } else if let Ok(old) = digits.parse::<i128>() {
            let new = old.saturating_add(offset.into());
            text.extend_from_slice(itoa::Buffer::new().format(new).as_bytes());
        } else if is_string {
            let _ = write!(text, "{} ({}): ", self.label, self.range);
            text.extend_from_slice(old);
        } else {
            text.extend_from_slice(old);
        }
    }
}

fn is_string(event: &JsonEvent, value: &Range<usize>) -> bool {
    event.text[value.start - 1] == b'"'
}
