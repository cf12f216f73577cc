//! The kernel's log is dated after suspends, a step and a restore, during which nothing recorded.

use std::{collections::HashMap, time::Duration};

use clockcorr_tests::{
    MILLISECOND, SECOND,
    guest::{BOOT_ATTEMPTS, Guest, Outputs},
    json::{assert_mentions, items},
    run::Scratch,
    timeline::{Event, events_of},
};

/// The kernel's log has whole microseconds.
const LOG_STEP: i128 = 1000;

const AWAY: Duration = Duration::from_secs(4);

/// The second suspend is to idle, through which the log's clock runs on.
const SCENARIO: &str = r#"settle
    mkdir -p /run/log/journal /etc; echo 0123456789abcdef0123456789abcdef >/etc/machine-id
    mount -t cgroup2 none /sys/fs/cgroup; /lib/systemd/systemd-journald & journald=$!
    until /usr/bin/journalctl -q | grep -q 'Journal started'; do kill -0 $journald || exit; sleep 0.2; done
    asleep() { echo "@$1"; echo mem >/sys/power/state; sleep 3; }
    stamper >marks & stamper=$!
    sleep 2; early=$(cut -d ' ' -f 1 /proc/uptime); sleep 1; asleep first
    echo enabled >/sys/class/tty/ttyS0/power/wakeup; echo @idle; echo freeze >/sys/power/state
    echo disabled >/sys/class/tty/ttyS0/power/wakeup; echo @awake; sleep 3
    date -s "@$(($(date +%s) + 3600))" >/dev/null; sleep 3
    asleep third
    echo @restore; until dmesg | grep -q 'machine fork'; do sleep 0.5; done; sleep 2
    date -s "@$(($(date +%s) + 30))" >/dev/null; sleep 3

    dmesg >dmesg; keep alone clockcorr merge dmesg --to realtime --format json
    keep journaled env PATH=/bin:/usr/bin clockcorr merge dmesg --to realtime --format json
    keep early clockcorr convert --from mono --to realtime $early
    keep between clockcorr convert --from mono --to realtime $(echo $early | awk '{printf "%.2f", $1 + 3.5}')
    /usr/bin/dmesg --time-format iso >by-dmesg
    /usr/bin/journalctl -k -o short-unix >by-journalctl
    /usr/bin/journalctl -o short-monotonic >short-monotonic
    /usr/bin/journalctl -o json >journal.json

    during asleep 'echo @recorded >/dev/console; echo mem >/sys/power/state' -F 100
    kill $stamper; dmesg >later-dmesg
    for file in *; do gzip "$file"; done"#;

/// For the wall time in each mark, the one just after it was logged.
struct Marks(HashMap<i128, i128>);

impl Marks {
    fn parse(text: &str) -> Self {
        let pair = |line: &str| {
            let (before, after) = line.split_once(' ')?;
            before.parse().ok().zip(after.parse().ok())
        };
        Self(text.lines().filter_map(pair).collect())
    }

    /// How far a time is from when the line was logged, if the line is a mark.
    fn error(&self, line: &str, time: i128) -> Option<i128> {
        let before: i128 = line.split_once("MARK ")?.1.trim().parse().ok()?;
        let after = *self.0.get(&before)?;
        Some((time - time.clamp(before.min(after) - LOG_STEP, before.max(after))).abs())
    }

    /// Fails if a mark is outside its bound. Returns the marks, each with its error.
    #[track_caller]
    fn judge<'a>(&self, events: &'a [Event]) -> Vec<(&'a Event, i128)> {
        let judged = |event: &'a Event| Some((event, self.error(&event.text, event.time)?));
        let marks: Vec<_> = events.iter().filter_map(judged).collect();
        for (event, error) in &marks {
            assert!(
                event.bound_ns.is_none_or(|bound| *error <= bound),
                "{error} ns off: {event:?}"
            );
        }
        marks
    }
}

fn median_and_worst(figures: impl Iterator<Item = i128>) -> [i128; 2] {
    let mut figures: Vec<i128> = figures.collect();
    figures.sort_unstable();
    [figures[figures.len() / 2], figures[figures.len() - 1]]
}

/// Prints the figures that docs/past.md gives.
fn show(name: &str, figures: impl Iterator<Item = i128>) -> [i128; 2] {
    let both = median_and_worst(figures);
    let [median, worst] = both.map(|ns| ns as f64 / 1e6);
    println!("{name}: median {median:.3} ms, worst {worst:.3} ms");
    both
}

/// `None` if the guest does not come back from a suspend to RAM. clockcorr has not run in it by then.
fn after_three_suspends() -> Option<Guest> {
    // QEMU's other x86 machine can suspend to RAM only once.
    let mut guest = Guest::boot(
        "x86-journal",
        "printk.devkmsg=on no_console_suspend",
        "-M pc -device vmgenid,guid=auto",
        SCENARIO,
    );
    guest.wait_for("@first");
    guest.wake_after(AWAY);
    if !guest.goes_on_to("@idle") {
        return None;
    }
    guest.press_enter_until("@awake", AWAY);
    guest.wait_for("@third");
    guest.wake_after(AWAY);
    guest.goes_on_to("@restore").then_some(guest)
}

/// The guest's files, unpacked both into a folder and in memory.
fn run_scenario() -> (Scratch, Outputs) {
    let guest = (0..BOOT_ATTEMPTS).find_map(|_| after_three_suspends());
    let mut guest = guest.expect("the guest wakes up");
    guest.restore_after(AWAY);
    guest.wait_for("@recorded");
    guest.wake_after(AWAY);
    let (scratch, mut outputs) = (Scratch::default(), guest.finish());
    for (name, bytes) in std::mem::take(&mut outputs.0) {
        scratch.write(&name, bytes);
        scratch.shell(&format!("gunzip {name}")).exits(0);
        let name = name.trim_end_matches(".gz");
        outputs.0.insert(name.to_owned(), scratch.read(name));
    }
    (scratch, outputs)
}

#[test]
#[ignore = "needs root, guests, trace-processor, chronyd: cargo xtask test guests"]
fn every_line_is_dated_within_its_bound_after_three_suspends_two_steps_and_a_restore() {
    let (scratch, outputs) = run_scenario();
    let marks = Marks::parse(&scratch.text("marks"));
    let logged = scratch.text("dmesg").matches("MARK ").count();
    assert!(logged > 60, "{logged}");

    let live = outputs.ran("journaled");
    assert_mentions(
        &live.stderr,
        &["kernel log", "journal (", "placed by the logs"],
    );
    let saved = scratch.run("merge dmesg -r journal.json --to realtime --format json");
    for ran in [live, saved] {
        let events = events_of(ran.exits(0));
        let judged = marks.judge(&events);
        assert_eq!(judged.len(), logged);
        show("clockcorr's error", judged.iter().map(|(_, error)| *error));
        let [median, _] = show("its bound", judged.iter().map(|(event, _)| event.bound()));
        assert!(median < (10 * MILLISECOND).into());
    }

    let alone = outputs.ran("alone");
    assert_mentions(
        &alone.stderr,
        &[
            "no journal could be",
            "got no time",
            "between the suspend at",
        ],
    );
    let by_itself = scratch.run("merge dmesg -r dmesg --to realtime --format json");
    for ran in [alone, by_itself] {
        let events = events_of(ran.exits(2));
        let judged = marks.judge(&events);
        // The RTC's whole seconds date those before the first suspend.
        assert!(
            judged.len() > 10 && judged[0].1 < (2 * SECOND).into(),
            "{judged:?}"
        );
    }
    assert_mentions(&outputs.ran("early").stderr, &["by the logs, to about"]);
    outputs
        .ran("between")
        .refuses(&["cannot be placed", "the suspend at"]);

    for name in ["by-dmesg", "by-journalctl"] {
        let ran = scratch.run(&format!(
            "merge {name} -r journal.json --to realtime --format json --force"
        ));
        let events = events_of(ran.exits(0));
        show(
            name,
            events
                .iter()
                .filter_map(|own| marks.error(&own.text, own.time)),
        );
        assert!(name != "by-dmesg" || events.iter().all(|own| own.bound_ns.is_none()));
    }
    let ran = scratch.run("merge short-monotonic -r journal.json --to realtime --format json");
    assert_mentions(&ran.stderr, &["perf in seconds", "monotonic in seconds"]);
    assert_eq!(
        marks.judge(&events_of(ran.exits(0))).len(),
        scratch.text("short-monotonic").matches("MARK ").count()
    );

    let report = scratch.report("journal.json");
    let kinds = items(&report["history"])
        .iter()
        .map(|event| event["kind"].as_str().unwrap());
    let kinds: Vec<&str> = kinds.filter(|&kind| kind != "clocksource").collect();
    assert_eq!(
        kinds,
        [
            "suspend",
            "suspend",
            "step",
            "suspend",
            "vm_restore",
            "step"
        ]
    );
    assert_mentions(
        &scratch.run("report asleep.mcap").stdout.replace('\n', " "),
        &["Before the run"],
    );

    assert_recorded_lines_are_bounded(&scratch, &marks);
}

fn assert_recorded_lines_are_bounded(scratch: &Scratch, marks: &Marks) {
    let ran = scratch.run("merge later-dmesg -r asleep.mcap --to realtime --format json");
    let events = events_of(ran.exits(2));
    let recorded: Vec<&Event> = events.iter().filter(|own| !own.extrapolated).collect();
    assert!(
        marks
            .judge(&events)
            .iter()
            .filter(|(own, _)| !own.extrapolated)
            .count()
            > 10
    );
    assert!(
        recorded.iter().all(|own| own.bound_ns.is_some()),
        "{recorded:?}"
    );
    assert!(
        recorded
            .iter()
            .any(|own| own.text.contains("Low-level resume") && own.bound() > SECOND.into())
    );
}
