//! Pauses or wakes a guest, restores it from a snapshot, or moves its TSC. QEMU ignores writes to the TSC's MSR, so the guest is saved, the offset in
//! its saved state is changed, and it is restored.

use std::{
    io::{BufRead, BufReader, Write},
    os::unix::net::UnixStream,
    thread::sleep,
    time::Duration,
};

use serde_json::{Value, json};

use super::{Guest, start};
use crate::{
    json::{int, items},
    run::wait_until,
};

/// A connection to QEMU's machine protocol.
struct Monitor(BufReader<UnixStream>);

impl Monitor {
    fn connect(guest: &Guest) -> Self {
        let mut stream = None;
        wait_until("QEMU listens", || {
            stream = UnixStream::connect(guest.scratch.path("qmp")).ok();
            stream.is_some()
        });
        let mut monitor = Self(BufReader::new(stream.expect("it has connected")));
        monitor.execute("qmp_capabilities", &json!({}));
        monitor
    }

    fn execute(&mut self, command: &str, arguments: &Value) -> Value {
        writeln!(
            self.0.get_mut(),
            "{}",
            json!({ "execute": command, "arguments": arguments })
        )
        .expect("QEMU is running");
        let mut replies = (&mut self.0).lines().map(|line| {
            serde_json::from_str::<Value>(&line.expect("QEMU is running")).expect("QMP is JSON")
        });
        let reply = replies
            .find(|reply| reply.get("return").or(reply.get("error")).is_some())
            .expect("QEMU answers");
        assert!(reply.get("error").is_none(), "{command}: {reply}");
        reply["return"].clone()
    }

    fn wait_for_migration(&mut self) {
        wait_until("the migration completes", || {
            self.execute("query-migrate", &json!({}))["status"] == "completed"
        });
    }
}

impl Guest {
    /// Stops the guest for at least this long.
    pub fn pause(&mut self, duration: Duration) {
        let mut monitor = Monitor::connect(self);
        monitor.execute("stop", &json!({}));
        sleep(duration);
        monitor.execute("cont", &json!({}));
    }

    /// Waits until the guest has suspended itself to RAM, and wakes it after this long.
    pub fn wake_after(&mut self, duration: Duration) {
        let mut monitor = Monitor::connect(self);
        wait_until("the guest suspends", || {
            monitor.execute("query-status", &json!({}))["status"] == "suspended"
        });
        sleep(duration);
        monitor.execute("system_wakeup", &json!({}));
    }

    /// Saves the guest, and has another QEMU restore it after this long.
    pub fn restore_after(&mut self, duration: Duration) {
        self.save();
        sleep(duration);
        self.restore();
    }

    /// Adds `ticks` to the TSC of each of `cpus`.
    pub fn shift_tsc(&mut self, cpus: &[u32], ticks: i64) {
        self.save();
        let mut state = self.scratch.read("state");
        for &cpu in cpus {
            let at = tsc_offset_position(&state, cpu);
            let field = state[at..]
                .first_chunk_mut()
                .expect("the field is inside the stream");
            *field = i64::from_be_bytes(*field).wrapping_add(ticks).to_be_bytes();
        }
        self.scratch.write("state", state);
        self.restore();
    }

    fn save(&mut self) {
        let mut monitor = Monitor::connect(self);
        monitor.execute("stop", &json!({}));
        monitor.execute("migrate", &json!({ "uri": "file:state" }));
        monitor.wait_for_migration();
        self.qemu
            .kill()
            .and_then(|()| self.qemu.wait())
            .expect("QEMU can be ended");
    }

    fn restore(&mut self) {
        self.qemu = start(&self.scratch, &self.arguments, &["-incoming", "file:state"]);
        let mut monitor = Monitor::connect(self);
        monitor.wait_for_migration();
        monitor.execute("cont", &json!({}));
    }
}

/// The stream ends with a JSON description of every device's fields, in the order they were saved.
fn tsc_offset_position(state: &[u8], cpu: u32) -> usize {
    let last = |within: &[u8], needle: &[u8]| {
        within
            .windows(needle.len())
            .rposition(|window| window == needle)
            .expect("the stream has it")
    };
    // The description is preceded by its own length.
    let is_described_at =
        |&at: &usize| state[at - 4..at] == ((state.len() - at) as u32).to_be_bytes();
    let described_at = (4..state.len())
        .rev()
        .find(is_described_at)
        .expect("the stream ends in a description");
    let description: Value =
        serde_json::from_slice(&state[described_at..]).expect("the description is JSON");
    let device = items(&description["devices"])
        .iter()
        .find(|device| device["name"] == "cpu" && device["instance_id"] == cpu);
    let device = device.expect("the CPU is described");
    let earlier = items(&device["fields"])
        .iter()
        .take_while(|field| field["name"] != "env.tsc_offset");
    let skipped: i128 = earlier
        .map(|field| int(&field["size"]) * field.get("array_len").map_or(1, int))
        .sum();
    let header = [
        b"\x03cpu".as_slice(),
        &cpu.to_be_bytes(),
        &(int(&device["version"]) as u32).to_be_bytes(),
    ]
    .concat();
    last(&state[..described_at], &header) + header.len() + skipped as usize
}
