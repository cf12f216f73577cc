//! The real client, against servers on loopback and a real chronyd.

use std::time::Duration;

use clockcorr::{
    Clock, Model, TableOptions,
    internals::{Observation, named_clock, read_recording},
};
use clockcorr_tests::{
    SECOND,
    json::{Report, assert_mentions, int, items},
    ntp::{Lab, Mock, Path, Relay},
    run::{Scratch, wait_until},
};
use rustix::process::Signal;
use serde_json::Value;

use crate::common::allowed_ns;

const RECORD: &str = "record --backend user -F 100 --no-rtc --format json -o x.mcap";

fn server<'a>(report: &'a Report, name: &str) -> &'a Value {
    let mut servers = items(&report["servers"]).iter();
    servers.find(|server| server["clock"] == name).unwrap()
}

/// Records until `is_enough`, however long that takes on a busy machine.
fn record(scratch: &Scratch, options: &str, is_enough: impl FnMut() -> bool) -> Report {
    let recorder = scratch.start(&format!("{RECORD} -d 10m {options}"));
    wait_until("the servers have been asked", is_enough);
    recorder.end(Signal::INT).report()
}

/// Fails unless the report's interval, and the model all through the recording, have the server this
/// far ahead of the wall clock.
#[track_caller]
fn assert_leads(scratch: &Scratch, report: &Report, name: &str, lead_ns: i64) {
    let offset = &server(report, name)["wall_offset"];
    assert!(
        (int(&offset["min_ns"])..=int(&offset["max_ns"])).contains(&(-lead_ns).into()),
        "{name}: {offset}"
    );
    let model = Model::read(&scratch.read("x.mcap")[..], &TableOptions::default()).unwrap();
    let [wall, theirs] =
        [Clock::Realtime, named_clock(name)].map(|clock| model.converter(clock, None).unwrap());
    let mut compared = 0;
    read_recording(&scratch.read("x.mcap")[..], |observation| {
        if let Observation::Samples(batch) = observation {
            let time = wall.time(batch.samples[0].counter).unwrap().value;
            let there = wall.time_in(&theirs, time).unwrap();
            let error = there.value.0.abs_diff(time.0 + lead_ns);
            assert!(
                error <= allowed_ns(&there),
                "{name}: {error} ns off: {there:?}"
            );
            compared += usize::from(!there.extrapolated);
        }
    })
    .unwrap();
    assert!(compared > 0);
}

#[test]
fn a_server_in_any_era_is_measured_and_its_address_is_not_recorded() {
    const YEAR: i64 = 365 * 86_400 * SECOND;
    let leads = [("ntp0", 0), ("past", -40 * YEAR), ("future", 70 * YEAR)];
    let mocks = leads.map(|(_, lead)| Mock::start(move |reply| reply.leads_ns = [lead; 2]));
    let [first, past, future] = mocks.each_ref().map(|mock| mock.address);
    let scratch = Scratch::default();
    let options = format!(
        "--ntp-rate 50 --ntp past={past} --ntp localhost:{} --ntp future={future}",
        first.port()
    );
    let report = record(&scratch, &options, || {
        mocks.iter().all(|mock| mock.requests().len() > 100)
    });
    for (name, lead_ns) in leads {
        assert_leads(&scratch, &report, name, lead_ns);
    }
    report.finding("past has no interleaved mode");
    read_recording(&scratch.read("x.mcap")[..], |observation| {
        let text = format!("{observation:?}");
        for address in ["127.0.0", "localhost", "192.0.2", "192, 0, 2"] {
            assert!(!text.contains(address), "{text}");
        }
    })
    .unwrap();
}

#[test]
fn each_way_of_misbehaving_gives_its_finding_and_the_sound_server_is_still_used() {
    let mocks = [
        ("sound", Mock::start(|reply| reply.copies = 2)),
        ("silent", Mock::start(|reply| reply.copies = 0)),
        ("lossy", Mock::start(|reply| reply.copies = reply.index % 2)),
        ("forged", Mock::start(|reply| reply.header[31] ^= 1)),
        ("adrift", Mock::start(|reply| reply.header[0] |= 0xc0)),
        ("liar", Mock::start(|reply| reply.leads_ns[1] = 5 * SECOND)),
        ("closed", Mock::start(|reply| reply.kiss(*b"DENY"))),
        (
            "busy",
            Mock::start(|reply| {
                reply.kiss(*b"RATE");
                reply.header[2] = 10;
            }),
        ),
    ];
    let options = mocks
        .each_ref()
        .map(|(name, mock)| format!("--ntp {name}={}", mock.address));
    let scratch = Scratch::default();
    let options = format!("--ntp-rate 10 {}", options.join(" "));
    let report = record(&scratch, &options, || mocks[2].1.requests().len() > 40);
    assert_eq!(report.check("rate")["status"], "warn");
    assert_leads(&scratch, &report, "sound", 0);
    for phrase in [
        "from sound that matched no request",
        "silent did not answer",
        "lossy lost",
        "forged did not answer",
        "from forged that matched no request",
        "adrift said that it is unsynchronised",
        "of liar's",
        "closed denied",
        "busy asked for a lower rate",
    ] {
        report.finding(phrase);
    }
    for name in ["silent", "forged", "adrift", "liar", "closed", "busy"] {
        assert!(server(&report, name)["wall_offset"].is_null(), "{name}");
    }
    // Some may be on their way when the kiss is sent.
    for (name, mock) in &mocks[6..] {
        assert!(mock.requests().len() < 20, "{name}");
    }
}

#[test]
fn unasked_for_a_rate_it_keeps_to_a_pools() {
    let mock = Mock::start(|_| {});
    let scratch = Scratch::default();
    let ran = scratch.run(&format!("{RECORD} -d 11s --ntp {}", mock.address));
    let report = ran.report();
    assert!((3..=5).contains(&mock.requests().len()));
    assert_leads(&scratch, &report, "ntp0", 0);
}

#[test]
fn a_short_command_lies_between_exchanges_at_any_pace() {
    for pace in ["", "--ntp-rate 10"] {
        let (mock, scratch) = (Mock::start(|_| {}), Scratch::default());
        let script = format!(
            "clockcorr {RECORD} {pace} --ntp {} -- sh -c 'date +%s%N >stamp' >report
            clockcorr convert x.mcap --from realtime --to ntp0 --format json <stamp",
            mock.address
        );
        let answer = Report::parse(scratch.shell(&script).exits(0).as_bytes());
        assert_eq!(answer["extrapolated"], false, "{answer:?}");
        assert!((int(&answer["output"]) - int(&answer["input"])).abs() <= int(&answer["bound_ns"]));
        assert!(!pace.is_empty() || mock.requests().len() <= 5);
    }
}

#[test]
fn a_watch_has_the_offset_among_its_metrics_and_its_files_join() {
    let mock = Mock::start(|reply| reply.leads_ns = [7 * SECOND; 2]);
    let scratch = Scratch::default();
    let watch = scratch.start(&format!(
        "watch --backend user --no-rtc -o w --rotate 1s --textfile m --ntp-rate 20 --ntp lab={}",
        mock.address
    ));
    wait_until("it has turned", || mock.requests().len() > 70);
    watch.end(Signal::TERM);
    let metrics = scratch.text("m");
    let value = |name: &str| -> f64 {
        let prefix = format!("clockcorr_wall_offset_{name}_seconds{{clock=\"lab\"}} ");
        let line = metrics.lines().find_map(|line| line.strip_prefix(&prefix));
        line.unwrap().parse().unwrap()
    };
    assert!((value("min")..=value("max")).contains(&-7.0), "{metrics}");
    assert!(value("age") >= 0.0, "{metrics}");
    let joined = scratch.report("w");
    assert_eq!(server(&joined, "lab")["requests"], mock.requests().len());
}

/// A host name with an empty label is refused before any resolver is asked.
#[test]
fn a_server_that_cannot_be_looked_up_stops_a_recording_and_not_a_watch() {
    let scratch = Scratch::default();
    let ran = scratch.run(&format!("{RECORD} -d 1s --ntp lab=no..name"));
    ran.refuses(&["cannot reach the server"]);
    let watch = "watch --backend user --no-rtc -d 4s -o w --ntp lab=no..name";
    assert_mentions(&scratch.run(watch).stdout, &["lab did not answer"]);
    let report = scratch.report("w");
    assert!(int(&server(&report, "lab")["requests"]) >= 2);
    assert!(!report.to_string().contains("no..name"));
}

#[test]
#[ignore = "needs root, chronyd: cargo xtask test live"]
fn chronyd_gives_no_note_in_a_short_run_and_is_interleaved_from_the_second_request() {
    let (lab, scratch) = (Lab::start(), Scratch::default());
    let record = |options: &str| {
        let command = format!("{RECORD} --force {options} --ntp {}", Lab::SERVER);
        lab.enter(|| scratch.run(&command).report())
    };
    let short = record("-d 1s");
    short.assert_healthy();
    let findings = short["findings"].to_string();
    assert!(!findings.contains(r#""code":"server_"#), "{findings}");
    for _ in 0..8 {
        let report = record("-d 500ms --ntp-rate 10");
        let server = server(&report, "ntp0");
        // Only the first request and the closing one do not ask.
        assert_eq!(int(&server["interleaved"]), int(&server["replies"]) - 2);
    }
}

#[test]
fn a_bad_request_is_refused_before_anything_is_sent() {
    let (mock, scratch) = (Mock::start(|_| {}), Scratch::default());
    let refuses = |options: &str, part| {
        let options = options.replace("HOST", &mock.address.to_string());
        scratch.run(&format!("{RECORD} {options}")).refuses(&[part]);
    };
    refuses("--ntp a=HOST --ntp A=HOST", "two servers are named a");
    refuses("--ntp local=HOST", "trace_local");
    refuses("--ntp HOST --ntp-rate 0", "rate must be");
    refuses("--ntp-rate 1", "--ntp");
    refuses(&"--ntp HOST ".repeat(9), "at most 8");
    assert!(mock.requests().is_empty() && scratch.names().is_empty());
}

#[test]
#[ignore = "needs root, chronyd: cargo xtask test live"]
fn chronyd_is_interleaved_and_no_delay_jitter_or_loss_takes_it_outside_the_bound() {
    let ms = Duration::from_millis;
    let slow = Path {
        delay: ms(20),
        ..Path::default()
    };
    let rough = Path {
        delay: ms(1),
        jitter: ms(30),
        loss: 0.2,
    };
    let paths = [
        ("out", [slow, Path::default()]),
        ("back", [Path::default(), slow]),
        ("rough", [rough, rough]),
        ("lopsided", [Path::default(), rough]),
    ];
    let (lab, scratch) = (Lab::start(), Scratch::default());
    let report = lab.enter(|| {
        let relays = paths.map(|(name, paths)| (name, Relay::start(Lab::SERVER, paths)));
        let options = relays
            .each_ref()
            .map(|(name, relay)| format!("--ntp {name}={}", relay.address));
        let script = format!(
            "$NOBODY clockcorr {RECORD} -d 6s --ntp-rate 100 --ntp direct={} {}",
            Lab::SERVER,
            options.join(" ")
        );
        scratch.shell(&script).report()
    });
    report.assert_passed(&["rate"]);
    for name in ["direct", "out", "back", "rough", "lopsided"] {
        assert_leads(&scratch, &report, name, 0);
    }
    let direct = server(&report, "direct");
    assert!(2 * int(&direct["interleaved"]) > int(&direct["replies"]));
    assert_eq!(direct["stamps"], serde_json::json!(["kernel", "kernel"]));
    // Half of a one-way delay is what a client that took the paths for equal would be off by.
    assert!(int(&server(&report, "out")["wall_offset"]["min_ns"]) <= -20_000_000);
    assert!(int(&server(&report, "back")["wall_offset"]["max_ns"]) >= 20_000_000);
    assert_mentions(report.finding("rough lost"), &["info"]);
}
