//! A seeded machine that nobody records: its kernel's log and its journal, with the truth of each line.

use std::fmt::Write;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;

use crate::{MILLISECOND, SECOND};

/// The wall time at which the machine boots, in nanoseconds.
pub const BOOT_TIME: i64 = 1_798_881_000 * SECOND + 300 * MILLISECOND;

/// An event in the machine's life. Durations and steps are in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub enum Happening {
    /// The machine sleeps for this long, and the kernel log's clock stands still.
    Suspend(i64),
    /// The machine sleeps for this long, and the kernel log's clock runs on.
    Idle(i64),
    /// Its wall clock is stepped.
    Step(i64),
    /// It is restored from a snapshot, and its wall clock is then stepped by so much.
    Restore(i64),
    /// The kernel logs an audit record.
    Audit,
}

/// What the machine does.
#[derive(Clone, Debug)]
pub struct Life {
    /// The seed of all noise.
    pub seed: u64,
    /// For how long it is awake.
    pub length_ns: i64,
    /// The mean time between two `MARK` lines.
    pub period_ns: i64,
    /// How much faster MONOTONIC runs than the log's clock.
    pub steering: f64,
    /// The share of lines that the journal takes in late, by up to 100 ms.
    pub late: f64,
    /// How many entries follow each late one, and the boot, before another can be late.
    pub prompt_run: u32,
    /// What happens after how much waking time, in order.
    pub happenings: Vec<(i64, Happening)>,
}

impl Default for Life {
    fn default() -> Self {
        Self {
            seed: 1,
            length_ns: 100 * SECOND,
            period_ns: SECOND,
            steering: 12e-6,
            late: 0.05,
            prompt_run: 0,
            happenings: Vec::new(),
        }
    }
}

/// The machine's logs. Each `MARK` line ends in its true wall time, in nanoseconds.
#[derive(Clone, Debug)]
pub struct Logs {
    /// As `dmesg` prints the kernel's log.
    pub dmesg: String,
    /// As `journalctl -o json` prints the journal.
    pub journal: String,
    /// As `journalctl -o short-monotonic` did before systemd 256.
    pub short_monotonic: String,
    random: ChaCha8Rng,
    late: f64,
    prompt_run: u32,
    since_late: u32,
    /// The three clocks at present.
    logged: i64,
    monotonic: i64,
    wall: i64,
    /// The journal takes in nothing before this time on MONOTONIC.
    busy_until: i64,
}

fn bracketed(ns: i64) -> String {
    format!("[{:5}.{:06}]", ns / SECOND, ns % SECOND / 1000)
}

impl Logs {
    fn pass(&mut self, ns: i64, steering: f64) {
        let steered = ns + (ns as f64 * steering) as i64;
        self.logged += ns;
        self.monotonic += steered;
        self.wall += steered;
    }

    fn entry(&mut self, mut fields: serde_json::Value) -> i64 {
        let is_late = self.random.random_bool(self.late) && self.since_late >= self.prompt_run;
        self.since_late = if is_late { 0 } else { self.since_late + 1 };
        let longest = if is_late {
            100 * MILLISECOND
        } else {
            MILLISECOND
        };
        self.busy_until =
            self.busy_until.max(self.monotonic) + self.random.random_range(50_000..longest);
        let wall = self.wall + self.busy_until - self.monotonic;
        fields["__MONOTONIC_TIMESTAMP"] = (self.busy_until / 1000).to_string().into();
        fields["__REALTIME_TIMESTAMP"] = (wall / 1000).to_string().into();
        fields["_BOOT_ID"] = "0123456789abcdef0123456789abcdef".into();
        let _ = writeln!(self.journal, "{fields}");
        self.busy_until
    }

    fn kernel(&mut self, text: &str) {
        let time = bracketed(self.logged);
        let _ = writeln!(self.dmesg, "{time} {text}");
        let _ = writeln!(self.short_monotonic, "{time} host kernel: {text}");
        self.entry(json!({
            "_TRANSPORT": "kernel",
            "SYSLOG_FACILITY": "0",
            "_SOURCE_MONOTONIC_TIMESTAMP": (self.logged / 1000).to_string(),
            "MESSAGE": text,
        }));
    }

    fn service(&mut self, name: &str, text: &str) {
        let taken = self.entry(json!({ "_TRANSPORT": "stdout", "MESSAGE": text }));
        let wall = self.wall + taken - self.monotonic;
        let _ = writeln!(
            self.short_monotonic,
            "{} host {name}[7]: {text} {wall}",
            bracketed(taken)
        );
    }

    /// Lets the journal take in all that waits.
    fn settle(&mut self) {
        self.pass((self.busy_until - self.monotonic).max(0) + MILLISECOND, 0.0);
    }

    fn boot(&mut self) {
        self.kernel("Linux version 6.12.0 (nobody@nowhere)");
        self.pass(200 * MILLISECOND, 0.0);
        self.kernel("clocksource: Switched to clocksource tsc-early");
        self.pass(300 * MILLISECOND, 0.0);
        let seconds = self.wall / SECOND;
        self.wall = seconds * SECOND + SECOND / 2;
        self.kernel(&format!(
            "rtc_cmos 00:04: setting system clock to 2027-01-02T09:10:00 UTC ({seconds})"
        ));
        self.kernel("clocksource: Switched to clocksource tsc");
        self.settle();
        self.service("systemd-journald", "Journal started");
    }

    fn undergo(&mut self, happening: Happening) {
        self.settle();
        match happening {
            Happening::Suspend(ns) | Happening::Idle(ns) => {
                self.kernel("PM: suspend entry (deep)");
                self.settle();
                self.wall += ns;
                self.logged += ns * i64::from(matches!(happening, Happening::Idle(_)));
                self.pass(50 * MILLISECOND, 0.0);
                self.kernel("PM: suspend exit");
            }
            Happening::Step(ns) => self.wall += ns,
            Happening::Restore(ns) => {
                self.kernel("random: crng reseeded due to virtual machine fork");
                self.settle();
                self.wall += ns;
            }
            Happening::Audit => {
                let (seconds, milliseconds) =
                    (self.wall / SECOND, self.wall % SECOND / MILLISECOND);
                self.kernel(&format!(
                    "audit: type=1400 audit({seconds}.{milliseconds:03}:5): apparmor=\"STATUS\""
                ));
            }
        }
    }
}

impl Life {
    /// Runs the machine.
    pub fn logs(&self) -> Logs {
        let mut logs = Logs {
            dmesg: String::new(),
            journal: String::new(),
            short_monotonic: String::new(),
            random: ChaCha8Rng::seed_from_u64(self.seed),
            late: self.late,
            prompt_run: self.prompt_run,
            since_late: 0,
            logged: 0,
            monotonic: -40 * MILLISECOND,
            wall: BOOT_TIME,
            busy_until: SECOND,
        };
        logs.boot();
        let mut happenings = self.happenings.iter().peekable();
        while logs.monotonic < self.length_ns {
            let pause = logs
                .random
                .random_range(self.period_ns / 2..self.period_ns * 3 / 2);
            logs.pass(pause, self.steering);
            while let Some((_, happening)) = happenings.next_if(|(at, _)| *at <= logs.monotonic) {
                logs.undergo(*happening);
                logs.pass(pause / 2, self.steering);
            }
            logs.kernel(&format!("MARK {}", logs.wall));
            logs.service("app", "MARK");
        }
        logs
    }
}
