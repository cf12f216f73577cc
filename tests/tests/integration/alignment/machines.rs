//! A machine's other traces follow its capture, and links chain through other machines and recordings.

use std::fmt::Write;

use clockcorr::Clock;
use clockcorr_tests::{
    MILLISECOND, SECOND,
    json::assert_mentions,
    run::Scratch,
    sim::traffic::{Distortion, START_NS, Traffic, packets_of, record},
    timeline::{Event, merged},
    traces::{readings_at, seconds},
};

use super::captures::{BEHIND, written};
use crate::trace::retime::traced_machine;

const OFFSET: Distortion = Distortion {
    rate: 0.0,
    ..BEHIND
};

fn of<'a>(events: &'a [Event], source: &'a str) -> impl Iterator<Item = &'a Event> {
    events.iter().filter(move |event| event.source == source)
}

#[test]
fn a_log_follows_the_capture_of_its_machine_and_has_no_bound_without_one() {
    let scratch = written(&Traffic::default(), OFFSET);
    let truths = [SECOND, 2 * SECOND, 100 * SECOND].map(|ns| i128::from(START_NS + ns));
    let mut log = String::new();
    for truth in truths {
        writeln!(
            log,
            "{} ready",
            seconds(truth + i128::from(OFFSET.offset_ns), 6)
        )
        .unwrap();
    }
    scratch.write("log", log);
    let events = merged(&scratch, "client server@web: log@web:");
    let lines: Vec<&Event> = of(&events, "log").collect();
    for (line, truth) in lines.iter().zip(&truths[..2]) {
        line.assert_at(*truth);
        assert!(line.bound() < 50_000);
    }
    // The packets end long before the last line.
    assert!(lines[2].extrapolated && (lines[2].time - truths[2]).abs() <= lines[2].estimate());

    let on_server = merged(&scratch, "client server@web: log@web: --to web:");
    assert_eq!(
        of(&on_server, "log").next().unwrap().time,
        truths[0] + i128::from(OFFSET.offset_ns)
    );

    for traces in [
        "log client server",
        "client server log@db:",
        "client server@web: log",
    ] {
        let events = merged(&scratch, traces);
        assert!(
            of(&events, "log").all(|line| line.bound_ns.is_none()),
            "{traces}"
        );
        assert!(
            of(&events, "server").all(|packet| packet.bound() < 100_000),
            "{traces}"
        );
        assert_mentions(
            &scratch.run(&format!("merge {traces}")).stderr,
            &["to that of log", "@web:"],
        );
    }
}

#[test]
fn links_chain_through_a_machine_in_the_middle() {
    let scratch = written(&Traffic::default(), OFFSET);
    let [middle, database] = Traffic {
        seed: 2,
        requests: 300,
        ..Traffic::default()
    }
    .captures();
    scratch.write("middle", OFFSET.of_capture(&middle));
    let ahead = Distortion {
        offset_ns: 3600 * SECOND,
        rate: -1e-4,
        ..OFFSET
    };
    scratch.write("database", ahead.of_capture(&database));
    let traces = "client server@web: middle@web: database";
    let events = merged(&scratch, traces);
    let truths = packets_of(&database);
    assert_eq!(of(&events, "database").count(), truths.len());
    // The first request comes before any evidence that links the middle to the client.
    for (packet, (truth, _)) in of(&events, "database").zip(truths).skip(1) {
        packet.assert_at(truth);
    }
    let summary = scratch.run(&format!("merge {traces}")).stderr;
    assert_mentions(&summary, &["clock of client", "by way of middle"]);
}

#[test]
fn a_capture_of_another_machine_joins_a_recording_once_it_is_named() {
    let machine = traced_machine();
    let scratch = Scratch::with_recording(&machine);
    let [wall, monotonic] =
        [Clock::Realtime, Clock::Monotonic].map(|clock| readings_at(&machine, clock, &[200])[0]);
    let captures = Traffic {
        requests: 50,
        ..Traffic::default()
    }
    .captures();
    let to_wall = i64::try_from(wall).unwrap() - START_NS;
    for (name, capture, offset_ns) in [
        ("client", &captures[0], 0),
        ("server", &captures[1], 20 * MILLISECOND),
    ] {
        let mut copy = capture[..24].to_vec();
        for (time_ns, frame) in packets_of(capture) {
            copy.extend(record(time_ns + to_wall + offset_ns, frame, 1500));
        }
        scratch.write(name, copy);
    }
    let refusal = scratch.run("merge -r x.mcap client server");
    refusal.refuses(&["before their causes", "server@other:"]);
    let events = merged(&scratch, "-r x.mcap client server@other:");
    assert_eq!(
        of(&events, "server").count(),
        packets_of(&captures[1]).len()
    );
    for (packet, (truth, _)) in of(&events, "server").zip(packets_of(&captures[1])) {
        packet.assert_at(i128::from(truth - START_NS) + monotonic);
        assert!(packet.bound() < 100_000);
    }
}
