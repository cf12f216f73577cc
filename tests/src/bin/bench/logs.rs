//! How fast logs are merged, against `sort -m`, lnav and s4.

use std::{
    env,
    fs::File,
    io::{BufWriter, Write},
};

use clockcorr_tests::run::Scratch;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::{
    row,
    traces::{MEGABYTES, in_turn},
};

const LOGS: u64 = 4;
const MESSAGES: [&str; 3] = [
    "request done, with status 200 after 3 retries of the upstream server",
    "connection from 192.0.2.17 accepted",
    "cache entry for the key user:4711:profile has expired, and is being fetched again from the database",
];

/// Writes about so many bytes of a log, spread over most of a day.
fn write_log(scratch: &Scratch, name: &str, is_json: bool, bytes: u64, seed: u64) {
    const DAY_US: u64 = 86_400_000_000;
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut file =
        BufWriter::new(File::create(scratch.path(name)).expect("the folder is writable"));
    let lines = bytes / if is_json { 150 } else { 115 };
    let mut us = 0;
    for _ in 0..lines {
        us = (us + random.random_range(0..=DAY_US / lines * 3 / 2)).min(DAY_US - 1);
        let (s, message) = (
            us / 1_000_000,
            MESSAGES[random.random_range(0..MESSAGES.len())],
        );
        let time = format!(
            "2026-03-04T{:02}:{:02}:{:02}.{:06}Z",
            s / 3600,
            s / 60 % 60,
            s % 60,
            us % 1_000_000
        );
        let written = if is_json {
            writeln!(
                file,
                r#"{{"timestamp":"{time}","level":"info","pid":4120,"message":"{message}"}}"#
            )
        } else {
            writeln!(file, "{time} INFO server.http {message}")
        };
        written.expect("the folder is writable");
    }
    file.flush().expect("the folder is writable");
}

/// Times clockcorr, `sort -m`, lnav and s4 on some logs of `bytes` each.
fn times(count: u64, bytes: u64, is_json: bool) -> [(f64, f64); 4] {
    let scratch = Scratch::default();
    let names: Vec<String> = (0..count).map(|index| format!("{index}.log")).collect();
    for (seed, name) in (0..).zip(&names) {
        write_log(&scratch, name, is_json, bytes, seed);
    }
    let other = |program: &str, arguments: &[&str]| {
        let mut command = scratch.program(program);
        command
            .env("LC_ALL", "C")
            .env("HOME", scratch.path(""))
            .args(arguments)
            .args(&names);
        command
    };
    // lnav reads JSON only in a format that it is told of.
    let format = r#"{"own": {"json": true, "timestamp-field": "timestamp", "body-field": "message",
        "line-format": [{"field": "timestamp"}, " ", {"field": "message"}], "value": {"message": {"kind": "string"}}}}"#;
    scratch.shell("mkdir -p formats/own").exits(0);
    scratch.write("formats/own/format.json", format);
    let peer = |name| env::var(name).expect("run the benchmark with `cargo xtask`");
    in_turn([
        scratch.command(&format!("merge {}", names.join(" "))),
        other("sort", &["-m"]),
        other(&peer("CLOCKCORR_LNAV"), &["-n", "-I", "."]),
        other(&peer("CLOCKCORR_S4"), &["--color", "never"]),
    ])
}

pub fn against_log_mergers() {
    for (kind, is_json) in [("dated logs", false), ("JSON lines", true)] {
        for megabytes in [5, 50] {
            let [ours, (sort, _), (lnav, _), (s4, _)] = times(LOGS, megabytes * 1_000_000, is_json);
            row(
                &format!("`merge` of four {kind} of {megabytes} MB"),
                &format!(
                    "{:.2} s, {:.0} MB: {:.1} times as long as `sort -m`, {:.0} times as fast as lnav, {:.0} as s4",
                    ours.0,
                    ours.1,
                    ours.0 / sort,
                    lnav / ours.0,
                    s4 / ours.0
                ),
                &format!("`sort -m` {sort:.2} s; lnav {lnav:.1} s; s4 {s4:.1} s"),
                "within 4 times; twice as fast; 100 MB",
                Some(ours.0 <= 4.0 * sort && 2.0 * ours.0 <= lnav.min(s4) && ours.1 < MEGABYTES),
            );
        }
    }
    for kilobytes in [10, 100] {
        let [ours, .., (s4, _)] = times(2, kilobytes * 1000, false);
        row(
            &format!("`merge` of two logs of {kilobytes} KB, with no recording"),
            &format!("{:.0} ms, {:.0} MB", ours.0 * 1e3, ours.1),
            &format!("s4: {:.0} ms", s4 * 1e3),
            "no slower, 100 MB",
            Some(ours.0 <= s4 && ours.1 < MEGABYTES),
        );
    }
}
