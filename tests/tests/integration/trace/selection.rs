//! Finding the answer in a merge: `--since`, `--until` and `--grep`, the marks for an unknown order, and the names
//! of outputs.

use clockcorr::Clock;
use clockcorr_tests::{
    json::assert_mentions,
    run::{Ran, Scratch},
    timeline::{ask_perfetto, merged},
    traces::{FTRACE, pcap, readings, seconds},
};
use serde_json::json;

use super::retime::traced_machine;

#[test]
fn a_period_and_a_pattern_select_events_on_any_timeline() {
    let machine = traced_machine();
    let scratch = Scratch::with_recording(&machine);
    let [wall, monotonic] =
        [Clock::Realtime, Clock::Monotonic].map(|clock| readings(&machine, clock));
    scratch.write(
        "ftrace",
        FTRACE.text(&readings(&machine, Clock::TraceLocal)),
    );
    // The log goes back to another boot.
    let lines = wall.iter().map(|&time| {
        format!(
            "{} request\n  detail {}\n",
            seconds(time, 6),
            time == wall[2]
        )
    });
    scratch.write(
        "log",
        format!("1500000000.000000 old\n{}", lines.collect::<String>()),
    );
    let between = |times: &[i128]| {
        format!(
            "--since {} --until {}",
            seconds(times[1] - 9000, 9),
            seconds(times[2] + 9000, 9)
        )
    };

    let events = merged(
        &scratch,
        &format!("-r x.mcap ftrace@local log {}", between(&wall)),
    );
    assert_eq!(events.len(), 4);
    for (event, index) in events.iter().zip([1, 1, 2, 2]) {
        event.assert_at(monotonic[index]);
    }
    let ran = scratch.run(&format!(
        "merge -r x.mcap ftrace@local {}",
        between(&monotonic)
    ));
    assert_mentions(&ran.stderr, &["4 events", "2 left out by the selection"]);
    let found = merged(&scratch, "log --grep detail.true|old");
    assert!(
        found
            .iter()
            .map(|event| event.time / 1000)
            .eq([1_500_000_000_000_000, wall[2] / 1000])
    );
    assert_eq!(
        merged(&scratch, r"log --grep (?i)DETAIL.\p{L}RUE|OLD").len(),
        2
    );
    assert!(merged(&scratch, "log --grep absent").is_empty());
    scratch
        .run("merge log --since 1600000001 --until 1600000000")
        .refuses(&["is after --until"]);
}

#[test]
fn a_trace_with_nothing_in_the_period_is_told_which_day_was_taken() {
    let scratch = Scratch::default();
    scratch.write("old", "2027-01-02T09:16:57Z a\n");
    scratch.write("new", "2027-01-04T10:00:00Z b\n");
    let mut merge = scratch.command("merge old new --since 09:16 --until 09:17");
    let ran = Ran::of(merge.env("TZ", "UTC0"));
    let period = "period runs from 2027-01-04 09:16:00 UTC until 2027-01-04 09:17:00 UTC";
    ran.exits(0);
    assert_mentions(&ran.stderr, &[period]);
}

#[test]
fn a_log_in_whole_seconds_bears_the_mark_of_an_unknown_order_itself() {
    let scratch = Scratch::default();
    scratch.write("coarse", "2027-01-02T09:16:57Z a\n2027-01-02T09:16:58Z b\n");
    let fine = (0..20).map(|tenths| {
        format!(
            "{}.{}50000 fine\n",
            1_798_881_417 + tenths / 10,
            tenths % 10
        )
    });
    scratch.write("fine", fine.collect::<String>());
    // Its first line may be from any part of that second.
    assert_eq!(
        merged(&scratch, "coarse --since 1798881417.5 --until 1798881417.7").len(),
        1
    );
    assert_eq!(merged(&scratch, "coarse --since 1798881418").len(), 1);
    let ran = scratch.run("merge coarse fine");
    let events: Vec<&str> = ran
        .exits(0)
        .lines()
        .filter(|line| !line.starts_with('#'))
        .collect();
    assert_eq!(events.len(), 22);
    assert!(
        events
            .iter()
            .all(|line| line.contains(" ~ ") == line.contains("coarse")),
        "{events:#?}"
    );
}

#[test]
fn an_extension_is_honoured_or_refused() {
    let scratch = Scratch::default();
    scratch.write("log", "2027-01-02T09:16:57Z a\n");
    scratch.write("a.pcap", pcap(&[1_798_881_417_000_000_000], 1, false));
    for (arguments, cause) in [
        ("record -d 1s --bundle m.csv", "cannot end in .csv"),
        ("merge log -o m.csv", "cannot end in .csv"),
        ("merge log -o m.txt.zst", "cannot end in .zst"),
        ("merge log --format text -o m.zip", "cannot end in .zip"),
        ("merge log a.pcap -o m.pcapng", "log is a log"),
        ("retime log --rfc3339 -o m.pcap", "cannot end in .pcap"),
        ("retime a.pcap --to realtime -o m.pcapng", "use .pcap"),
    ] {
        scratch.run(arguments).refuses(&[cause]);
    }
    assert_eq!(scratch.names(), ["a.pcap", "log"]);
}

#[test]
#[ignore = "needs trace-processor: cargo xtask test readers"]
fn a_mark_is_named_by_its_message_and_a_duration_makes_it_a_slice() {
    const START: i64 = 1_798_881_400_000;
    let scratch = Scratch::default();
    let logs = [
        r#"{"level":30,"time":1798881401000,"msg":"request \"a\" done","responseTime":250}
{"level":30,"time":1798881401100,"msg":"overlapping","responseTime":200}"#,
        r#"{"event": "start", "timestamp": "2027-01-02T09:16:42.000000Z"}"#,
        r#"{"name":"job","start_time":"2027-01-02T09:16:43Z","end_time":"2027-01-02T09:16:43.5Z"}"#,
        "2027-01-02 09:16:44,000Z - server - ERROR - retrying: again\nTraceback",
        r#"time=2027-01-02T09:16:46Z level=info msg="slow query" duration=1s"#,
        "2027-01-02T09:16:47Z host sshd[100]: session opened",
        "1798881408.000000 read(3, \"\", 1) = 0 <0.125000>",
        r#"web-1 | {"msg":"in a container","time":"2027-01-02T09:16:49Z"}"#,
    ];
    for (index, log) in logs.iter().enumerate() {
        scratch.write(&index.to_string(), format!("{log}\n"));
    }
    scratch.run("merge 0 1 2 3 4 5 6 7 -o all.zip").exits(0);
    let query = format!(
        "select name, ts / 1000000 - {START} as start, dur / 1000000 as ms from slice order by ts"
    );
    let [slices] = ask_perfetto(&scratch, "all.zip", [&query]);
    let expected = [
        ("request \"a\" done", 750, 250),
        ("overlapping", 900, 200),
        ("start", 2000, 0),
        ("job", 3000, 500),
        ("retrying: again", 4000, 0),
        ("slow query", 5000, 1000),
        ("session opened", 7000, 0),
        ("read", 8000, 125),
        ("in a container", 9000, 0),
    ];
    assert_eq!(slices, expected.map(|row| json!(row)));
}
