//! How `watch` treats files and sockets, in real time.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use clockcorr_tests::{
    json::{assert_mentions, int},
    run::{Scratch, wait_until},
};
use rustix::process::Signal;

#[test]
fn recordings_rotate_under_the_cap_and_faults_and_strangers_files_are_spared() {
    let scratch = Scratch::default();
    scratch
        .shell(
            "mkdir w; cd w; echo mine >other.mcap; head -c 50000 /dev/zero \
             >clockcorr-watch-000001-x-fault.mcap",
        )
        .exits(0);
    let watch = scratch.start("watch --backend user -F 2000 --max-disk 256K -o w");
    let serials = || {
        scratch
            .shell("ls w | grep -v -e fault -e other | cut -d- -f3 || :")
            .stdout
    };
    wait_until("early recordings have made room", || {
        serials()
            .lines()
            .next()
            .is_some_and(|first| first > "000003")
    });
    assert_eq!(watch.end(Signal::TERM).code, Some(0));
    let used: u64 = scratch
        .shell("cat w/clockcorr-* | wc -c")
        .exits(0)
        .trim()
        .parse()
        .unwrap();
    assert!(used <= 256 << 10, "{used}");
    assert_eq!(
        (
            scratch.text("w/other.mcap").as_str(),
            scratch.read("w/clockcorr-watch-000001-x-fault.mcap").len()
        ),
        ("mine\n", 50_000)
    );
    scratch
        .shell(
            "for file in $(ls w/*[0-9].mcap); do clockcorr report $file --format json | grep -c \
             '\"truncated\": false'; done",
        )
        .exits(0);
}

#[test]
fn after_sigkill_a_restart_leaves_what_was_written() {
    let scratch = Scratch::default();
    let watch = scratch.start("watch --backend user -F 100 -o w");
    wait_until("it has begun a recording", || {
        scratch.shell("ls w/*.mcap").code == Some(0)
    });
    scratch
        .run("watch --backend user -o w")
        .refuses(&["another watch"]);
    wait_until("it has written samples", || {
        scratch
            .shell("clockcorr export --format csv w/*.mcap | sed -n 50p")
            .stdout
            .contains(',')
    });
    let first = scratch.shell("ls w/*.mcap").exits(0).trim().to_owned();
    let open = scratch.report(&first);
    assert_eq!(open.finding("still being written")["severity"], "info");
    let bundled = scratch.report(&format!("{first} --bundle open.zip"));
    assert_eq!(scratch.report("open.zip"), bundled);
    drop(watch);
    assert_eq!(
        scratch.report(&first).finding("ends early")["severity"],
        "warn"
    );
    let written = scratch.read(&first);
    scratch.run("watch --backend user -o w -d 1s").exits(0);
    assert_eq!(
        (scratch.read(&first), scratch.shell("ls w | wc -l").exits(0)),
        (written, "2\n")
    );
    assert!(int(&scratch.report(&first)["capture"]["samples"]) >= 49);
}

fn request(address: &str, text: &str) -> String {
    let (mut stream, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
    // The server may hang up on a request that it has heard enough of.
    let _ = stream
        .write_all(text.as_bytes())
        .and_then(|()| stream.read_to_string(&mut answer));
    answer
}

#[test]
fn idle_and_oversized_requests_stall_neither_scrapes_nor_sampling() {
    let scratch = Scratch::default();
    let mut watch = scratch.start("watch --backend user --listen 127.0.0.1:0 --textfile m.prom");
    let address = watch.address();
    let idle: Vec<_> = (0..100)
        .map(|_| TcpStream::connect(&address).unwrap())
        .collect();
    let endless = format!("GET /metrics HTTP/1.1\r\nX: {}", "x".repeat(1 << 20));
    let samples = || {
        assert!(!request(&address, &endless).contains("200 OK"));
        let metrics = request(&address, "GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n");
        metrics
            .lines()
            .find_map(|line| {
                line.strip_prefix("clockcorr_samples_total ")?
                    .parse::<u64>()
                    .ok()
            })
            .unwrap_or(0)
    };
    wait_until("the samples have been counted", || samples() > 50);
    assert_mentions(
        &request(&address, "GET /etc/passwd HTTP/1.1\r\n\r\n"),
        &["404"],
    );
    assert_mentions(
        &request(&address, "POST /metrics HTTP/1.1\r\n\r\n"),
        &["405"],
    );
    drop(idle);
    assert_mentions(watch.end(Signal::TERM).exits(0), &["watching: "]);
    assert_mentions(
        &scratch.text("m.prom"),
        &["clockcorr_check_status{check=\"continuity\",status=\"pass\"} 1"],
    );
    assert_eq!(scratch.names(), ["clockcorr-watch", "m.prom"]);
}

#[test]
fn a_request_may_fill_its_limit_and_a_silent_client_is_dropped() {
    let scratch = Scratch::default();
    let mut watch = scratch.start("watch --backend user --listen 127.0.0.1:0");
    let address = watch.address();
    let mut silent = TcpStream::connect(&address).unwrap();
    let of_length = |length: usize| {
        let start = "GET /metrics?a=b HTTP/1.1\r\nX: ";
        format!("{start}{}\r\n\r\n", "x".repeat(length - start.len() - 4))
    };
    assert_mentions(
        &request(&address, &of_length(8192)),
        &["200 OK", "version=0.0.4"],
    );
    assert!(!request(&address, &of_length(8193)).contains("200 OK"));
    let head = request(&address, "HEAD /metrics HTTP/1.1\r\n\r\n");
    assert!(
        head.contains("200 OK") && head.ends_with("\r\n\r\n"),
        "{head}"
    );
    assert_mentions(&request(&address, "\x01\r\n\r\n"), &["400"]);

    silent
        .set_read_timeout(Some(std::time::Duration::from_mins(2)))
        .unwrap();
    assert_eq!(silent.read(&mut [0]).unwrap(), 0);
}

#[test]
fn it_listens_only_when_asked_and_refuses_bad_targets_at_once() {
    let scratch = Scratch::default();
    let script = "clockcorr watch --backend user -d 1h >log & until test -s log; do sleep 0.1; \
                  done
        ls -l /proc/$!/fd | sed -n 's/.*socket:.\\([0-9]*\\).*/ \\1 /p' >sockets; kill $!; wait
        cat /proc/net/tcp* /proc/net/udp* | grep -cFf sockets || :";
    assert_eq!(scratch.shell(script).exits(0), "0\n");
    scratch
        .run("watch --backend user --listen nonsense")
        .refuses(&["cannot listen"]);
    scratch
        .run("watch --backend user --textfile missing/m.prom")
        .refuses(&["cannot write missing/m.prom"]);
    scratch
        .run("watch --backend user --max-disk 1K")
        .refuses(&["256K"]);
}

#[test]
fn a_full_disk_is_logged_and_the_watch_goes_on() {
    let scratch = Scratch::default();
    let ran = scratch
        .shell("ulimit -f 8; clockcorr watch --backend user -F 2000 -d 4s --textfile m.prom");
    assert_mentions(ran.exits(0), &["still watching"]);
    assert_mentions(&scratch.text("m.prom"), &["clockcorr_recording_ok 0"]);
}

#[test]
fn it_records_again_after_its_folder_is_removed() {
    let scratch = Scratch::default();
    let watch = scratch.start("watch --backend user -o w");
    let is_recording = || {
        scratch
            .path("w")
            .read_dir()
            .is_ok_and(|mut files| files.next().is_some())
    };
    wait_until("it records", is_recording);
    std::fs::remove_dir_all(scratch.path("w")).unwrap();
    wait_until("it records again", is_recording);
    scratch
        .run("watch --backend user -o w")
        .refuses(&["another watch"]);
    assert_eq!(watch.end(Signal::TERM).code, Some(0));
    scratch.shell("clockcorr report w/* --format json").report();
}
