//! What the commands make of their inputs and outputs.

use clockcorr_tests::{run::Scratch, sim::Machine};

use crate::common::{exact, tiny};

#[test]
fn the_outputs_extension_chooses_the_format_unless_one_is_given() {
    let scratch = Scratch::with_recording(&tiny());
    for (options, start) in [
        ("x.HTML", "<!DOCTYPE"),
        ("x.md", "## "),
        ("x.log", "PASS"),
        ("x.html --format json", "{"),
    ] {
        scratch.run(&format!("report x.mcap -o {options}")).exits(0);
        assert!(
            scratch
                .text(options.split(' ').next().unwrap())
                .starts_with(start),
            "{options}"
        );
    }
}

#[test]
fn inputs_that_are_something_else_are_named() {
    let scratch = Scratch::default();
    let mut future = tiny().recording();
    future[31] = b'7';
    for (bytes, cause) in [
        (&b""[..], "empty"),
        (b"hello\n", "neither"),
        (b"PERFILE2", "perf show"),
        (b"PK\x03\x04", "zip"),
        (&future, "version 7"),
    ] {
        scratch.write("x", bytes);
        scratch.run("report x").refuses(&["x: ", cause]);
    }
    scratch
        .run("report missing")
        .refuses(&["cannot open missing"]);
    scratch.run("report .").refuses(&["holds no recording"]);
}

#[test]
fn options_and_inputs_that_do_not_go_together_are_explained() {
    let scratch = exact();
    scratch.write("cut.json", "{\"verdict\":");
    scratch.write("bad.json", "{\n,");
    scratch.write("other.json", "{}");
    let convert = "convert --from mono --to raw 1";
    for (command, cause) in [
        ("list x.csv", "`clockcorr report` reads a pairs table"),
        ("list cut.json", "its JSON is cut off"),
        ("list bad.json", "malformed at line 2"),
        ("list other.json", "does not have the keys"),
        ("report x.csv --since 03:00", "leave out --since"),
        ("report x.csv --boot 1", "leave out --boot"),
        (&format!("{convert} --same-clock ptp0"), "goes with --onto"),
        (&format!("{convert} --onto x.csv"), "--onto needs an INPUT"),
        (
            &format!("{convert} --recording x.csv"),
            "--recording goes with",
        ),
        (
            "convert --from tsc --to raw --unit s 1",
            "--unit does not apply",
        ),
    ] {
        scratch.run(command).refuses(&[cause]);
    }
}

#[test]
fn input_past_a_limit_is_refused_under_a_memory_cap() {
    let scratch = Scratch::default();
    let bomb = zstd::bulk::compress(&vec![0; 64 << 20], 1)
        .unwrap()
        .repeat(16);
    let chunk = |length: u64, expanded: u64| {
        let header = [length, 0, 0, expanded].map(u64::to_le_bytes).concat();
        [
            b"\x89MCAP0\r\n\x06",
            &header[..],
            b"\0\0\0\0\x04\0\0\0zstd",
            &bomb.len().to_le_bytes(),
            &bomb,
        ]
        .concat()
    };
    let length = 44 + bomb.len() as u64;
    for (bytes, cause) in [
        (chunk(1 << 60, 100), "not a clockcorr recording"),
        (chunk(length, 1 << 30), "not a clockcorr recording"),
        (chunk(length, 100), "not a clockcorr recording"),
        (b"counter,time_ns,cpu\n1,1,8192\n".to_vec(), "below 8192"),
    ] {
        scratch.write("x", bytes);
        scratch
            .shell("ulimit -v 500000; clockcorr report x")
            .refuses(&[cause]);
    }
    scratch
        .shell("ulimit -v 500000; clockcorr report /dev/zero")
        .refuses(&["longer than"]);
}

#[test]
fn a_closed_pipe_is_no_error_and_a_full_disk_is() {
    let scratch = Scratch::with_recording(&Machine::default());
    let ran = scratch.shell("clockcorr export --format csv x.mcap | head -n 1");
    assert_eq!(
        (ran.exits(0), ran.stderr.as_str()),
        ("counter,before_ns,after_ns,cpu\n", "")
    );
    scratch
        .shell("clockcorr report x.mcap >/dev/full")
        .refuses(&["No space left"]);
    scratch
        .shell("ulimit -f 1; clockcorr report x.mcap --format html -o x.html")
        .refuses(&["cannot write x.html"]);
    assert_eq!(scratch.names(), ["x.mcap"]);
}
