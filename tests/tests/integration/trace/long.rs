//! Texts long enough to be read in parts. The same text in gzip is read in one pass.

use std::fmt::Write;

use clockcorr::Clock;
use clockcorr_tests::{
    SECOND,
    json::assert_mentions,
    run::Scratch,
    sim::{Fault, Machine},
    timeline::merged,
    traces::{readings_at, seconds},
};

const LINE_BYTES: usize = 128;
/// So many fill the first part.
const PART_LINES: usize = (2 << 20) / LINE_BYTES;

fn line(ns: i128) -> String {
    let text = format!("sh-1 [000] .... {}: a", seconds(ns, 6));
    format!("{text:x<width$}\n", width = LINE_BYTES - 1)
}

/// One every 10 us, from half a second into the recording.
fn lines(machine: &Machine, clock: Clock, count: usize) -> Vec<String> {
    let first = readings_at(machine, clock, &[500])[0];
    let times = (0..count).map(|index| first + 10_000 * index as i128);
    times.map(line).collect()
}

#[test]
fn parts_give_what_one_pass_gives() {
    let machine = Machine::default();
    let scratch = Scratch::with_recording(&machine);
    let mut text = String::new();
    for (index, line) in lines(&machine, Clock::Perf, 4 * PART_LINES)
        .iter()
        .enumerate()
    {
        let rest = [
            "\n => do_idle\n => cpu_startup_entry\n",
            "\r\n",
            "\nCPU:1 [LOST 12 EVENTS]\n",
            "\rsaid at 12.000000\n",
            "\n",
        ];
        write!(text, "{}{}", line.trim_end(), rest[index % rest.len()]).unwrap();
    }
    let late = readings_at(&machine, Clock::Perf, &[4500])[0];
    write!(text, "sh-1 [000] .... {}: finer", seconds(late, 9)).unwrap();
    scratch.write("plain", text);
    scratch.shell("gzip -1 <plain >packed").exits(0);

    for command in ["retime", "merge"] {
        let run = |name| {
            scratch.shell(&format!(
                "ln -f {name} t; clockcorr {command} t@perf -r x.mcap --to raw"
            ))
        };
        let (parts, whole) = (run("plain"), run("packed"));
        assert!(parts.exits(0) == whole.exits(0), "{command}");
        assert_eq!(parts.stderr, whole.stderr);
        assert_mentions(
            &parts.stderr,
            &[
                "65,537 events",
                "1 extrapolated",
                "lost 157,284 events",
                "cut off",
            ],
        );
    }
}

#[test]
fn time_that_goes_back_between_two_parts_is_sorted() {
    let machine = Machine::default();
    let scratch = Scratch::with_recording(&machine);
    let mut lines = lines(&machine, Clock::Perf, 2 * PART_LINES + 2);
    for turn in [PART_LINES, 1, 1] {
        lines.rotate_right(turn);
        scratch.write("t", lines.concat());
        let events = merged(&scratch, "-r x.mcap t@perf --to perf");
        assert_eq!(events.len(), lines.len());
        assert!(events.is_sorted_by_key(|event| &event.text));
    }
}

#[test]
fn a_fault_in_a_later_part_is_named_by_its_line_in_the_file() {
    let machine = Machine::with(&[(2000, Fault::Step(-SECOND))]);
    let scratch = Scratch::with_recording(&machine);
    let twice = readings_at(&machine, Clock::Realtime, &[1500])[0];
    for (bad, cause) in [
        (
            "sh-1 [000] .... 12.x: a\n".to_owned(),
            "looks like an event",
        ),
        (line(twice), "twice"),
    ] {
        let mut lines = lines(&machine, Clock::Realtime, 2 * PART_LINES + 2);
        lines[29_999] = bad;
        scratch.write("t", lines.concat());
        let ran = scratch.run("retime t@realtime -r x.mcap --to monotonic -o out");
        ran.refuses(&["line 30000", cause]);
        assert!(!scratch.path("out").exists());
    }
}

#[test]
fn a_full_disk_is_not_laid_to_the_trace() {
    let machine = Machine::default();
    let scratch = Scratch::with_recording(&machine);
    scratch.write("t", lines(&machine, Clock::Perf, PART_LINES).concat());
    for command in ["retime", "merge"] {
        let command = format!("clockcorr {command} t@perf -r x.mcap --to raw");
        let ran = scratch.shell(&format!("{command} >/dev/full"));
        ran.refuses(&["cannot write to standard output: No space"]);
        let ran = scratch.shell(&format!("{command} -o /dev/full"));
        ran.refuses(&["/dev/full: No space"]);
    }
}
