//! `watch`: what it notices in simulated time, and how it treats files and sockets in real time.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use clockcorr::internals::{Event, Pace, Watcher, model};
use clockcorr_tests::{
    SECOND,
    json::{Report, assert_mentions, int},
    run::{Scratch, wait_until},
    sim::{Fault, Machine},
};
use rustix::process::Signal;

/// The log, and the events of each recording with whether it was kept.
fn watch(machine: &Machine) -> (Vec<String>, Vec<(bool, Vec<Event>)>) {
    let mut watcher =
        Watcher::new(Pace { window_ns: 30 * SECOND, judging_ns: SECOND, overlap_samples: 10_000 });
    let (mut log, mut recordings) = (Vec::new(), vec![(false, Vec::new())]);
    for event in machine.events() {
        // A recorder's rounds each begin with a poll.
        if matches!(event, Event::Poll(_)) {
            for notice in watcher.judge(false).unwrap_or_default() {
                recordings.last_mut().unwrap().0 |= notice.is_evidence;
                log.push(notice.text);
            }
            recordings.extend(watcher.is_due().then(|| (false, watcher.turn().1)));
        }
        watcher.push(&event);
        recordings.last_mut().unwrap().1.push(event);
    }
    (log, recordings)
}

fn for_two_minutes(faults: &[(i64, Fault)]) -> Machine {
    Machine {
        duration_ns: 120 * SECOND,
        period_ns: SECOND / 10,
        clocksource: "hpet",
        ..Machine::with(faults)
    }
}

#[test]
fn a_fault_is_told_once_and_kept_whole_wherever_it_falls_among_the_recordings() {
    let faults = [
        (Fault::Steer { ppb: 100_000.0 }, "slew"),
        (Fault::Suspend(3 * SECOND), "suspend"),
        (Fault::Step(-SECOND), "step"),
        (Fault::CounterJump(1 << 33), "counter_jump"),
    ];
    for at_ms in [15_000, 29_250, 29_950, 30_050, 30_450] {
        for (fault, kind) in faults {
            let (log, recordings) = watch(&for_two_minutes(&[(at_ms, fault)]));
            let events: Vec<_> = log
                .iter()
                .filter(|line| !line.starts_with("check") && !line.starts_with("watching"))
                .collect();
            assert!(events.len() == 1 && events[0].starts_with(kind), "at {at_ms}: {log:#?}");
            assert_eq!(
                log.iter().filter(|line| line.starts_with("check")).count(),
                if kind == "counter_jump" { 2 } else { 0 },
                "{log:#?}"
            );
            let kept: Vec<_> = recordings.into_iter().filter(|(is_kept, _)| *is_kept).collect();
            assert_eq!(kept.len(), 1);
            Report::parse(model(kept[0].1.clone()).report_json().as_bytes()).event(kind);
        }
    }
}

#[test]
fn a_time_daemon_is_not_worth_a_line_and_a_lasting_fault_only_one() {
    let steering: Vec<_> = (0..60)
        .map(|index| (index * 2000, Fault::Steer { ppb: 20_000.0 + 900.0 * (index % 3) as f64 }))
        .collect();
    assert_eq!(watch(&for_two_minutes(&steering)).0, ["watching: PASS, 8 of 9 checked"]);
    let (log, recordings) = watch(&Machine { skews: vec![(1, 50_000, 0.0)], ..for_two_minutes(&[]) });
    assert!(log.len() == 2 && log[1].starts_with("check cpu_sync fail"), "{log:#?}");
    assert!(recordings.len() > 2 && recordings[1..].iter().all(|(is_kept, _)| !is_kept));
}

#[test]
fn recordings_rotate_under_the_cap_and_faults_and_strangers_files_are_spared() {
    let scratch = Scratch::default();
    scratch.shell("mkdir w; cd w; echo mine >other.mcap; head -c 50000 /dev/zero >clockcorr-watch-000001-x-fault.mcap").exits(0);
    let watch = scratch.start("watch --backend user -F 2000 --max-disk 256K -o w");
    let serials = || scratch.shell("ls w | grep -v -e fault -e other | cut -d- -f3 || :").stdout;
    wait_until("early recordings have made room", || {
        serials().lines().next().is_some_and(|first| first > "000003")
    });
    assert_eq!(watch.end(Signal::TERM).code, Some(0));
    let used: u64 = scratch.shell("cat w/clockcorr-* | wc -c").exits(0).trim().parse().unwrap();
    assert!(used <= 256 << 10, "{used}");
    assert_eq!(
        (scratch.text("w/other.mcap").as_str(), scratch.read("w/clockcorr-watch-000001-x-fault.mcap").len()),
        ("mine\n", 50_000)
    );
    scratch.shell("for file in $(ls w/*[0-9].mcap); do clockcorr report $file --format json | grep -c '\"truncated\": false'; done").exits(0);
}

#[test]
fn after_sigkill_a_restart_leaves_what_was_written() {
    let scratch = Scratch::default();
    let watch = scratch.start("watch --backend user -F 100 -o w");
    wait_until("it has begun a recording", || scratch.shell("ls w/*.mcap").code == Some(0));
    scratch.run("watch --backend user -o w").refuses(&["another watch"]);
    wait_until("it has written samples", || {
        scratch.shell("clockcorr export --format csv w/*.mcap | sed -n 50p").stdout.contains(',')
    });
    drop(watch);
    let first = scratch.shell("ls w/*.mcap").exits(0).trim().to_owned();
    let written = scratch.read(&first);
    scratch.run("watch --backend user -o w -d 1s").exits(0);
    assert_eq!((scratch.read(&first), scratch.shell("ls w | wc -l").exits(0)), (written, "2\n"));
    assert!(int(&scratch.report(&first)["capture"]["samples"]) >= 49);
}

fn request(address: &str, text: &str) -> String {
    let (mut stream, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
    // The server may hang up on a request that it has heard enough of.
    let _ = stream.write_all(text.as_bytes()).and_then(|()| stream.read_to_string(&mut answer));
    answer
}

#[test]
fn idle_and_oversized_requests_stall_neither_scrapes_nor_sampling() {
    let scratch = Scratch::default();
    let mut watch = scratch.start("watch --backend user --listen 127.0.0.1:0 --textfile m.prom");
    let address = watch.address();
    let idle: Vec<_> = (0..100).map(|_| TcpStream::connect(&address).unwrap()).collect();
    let endless = format!("GET /metrics HTTP/1.1\r\nX: {}", "x".repeat(1 << 20));
    let samples = || {
        assert!(!request(&address, &endless).contains("200 OK"));
        let metrics = request(&address, "GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n");
        metrics
            .lines()
            .find_map(|line| line.strip_prefix("clockcorr_samples_total ")?.parse::<u64>().ok())
            .unwrap_or(0)
    };
    wait_until("the samples have been counted", || samples() > 50);
    assert_mentions(&request(&address, "GET /etc/passwd HTTP/1.1\r\n\r\n"), &["404"]);
    assert_mentions(&request(&address, "POST /metrics HTTP/1.1\r\n\r\n"), &["405"]);
    drop(idle);
    assert_mentions(watch.end(Signal::TERM).exits(0), &["watching: "]);
    assert_mentions(
        &scratch.text("m.prom"),
        &["clockcorr_check_status{check=\"continuity\",status=\"pass\"} 1"],
    );
    assert_eq!(scratch.names(), ["clockcorr-watch", "m.prom"]);
}

#[test]
fn it_listens_only_when_asked_and_refuses_bad_targets_at_once() {
    let scratch = Scratch::default();
    let script = "clockcorr watch --backend user -d 1h >log & until test -s log; do sleep 0.1; done
        ls -l /proc/$!/fd | sed -n 's/.*socket:.\\([0-9]*\\).*/ \\1 /p' >sockets; kill $!; wait
        cat /proc/net/tcp* /proc/net/udp* | grep -cFf sockets || :";
    assert_eq!(scratch.shell(script).exits(0), "0\n");
    scratch.run("watch --backend user --listen nonsense").refuses(&["cannot listen"]);
    scratch.run("watch --backend user --textfile missing/m.prom").refuses(&["cannot write missing/m.prom"]);
    scratch.run("watch --backend user --max-disk 1K").refuses(&["256K"]);
}

#[test]
fn a_full_disk_is_logged_and_the_watch_goes_on() {
    let scratch = Scratch::default();
    let ran = scratch.shell("ulimit -f 8; clockcorr watch --backend user -F 2000 -d 4s --textfile m.prom");
    assert_mentions(ran.exits(0), &["still watching"]);
    assert_mentions(&scratch.text("m.prom"), &["clockcorr_recording_ok 0"]);
}
