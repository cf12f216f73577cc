//! `report` and `convert` beside those of the latest release.

use std::{ffi::OsStr, fmt::Write, fs::File, io::BufWriter};

use clockcorr_tests::{
    SECOND,
    run::{Scratch, binary},
    sim::{Machine, write_observations},
};

use crate::{median, row, throughput::measure};

const ROUNDS: usize = 15;
const LINES: u64 = 5_000_000;

/// What is timed, the arguments, and the file on standard input.
const JOBS: [(&str, &str, &str); 5] = [
    ("`report` on a recording", "report large.mcap", "small.mcap"),
    ("`report` on a table", "report table.csv", "small.mcap"),
    (
        "`convert` from the counter",
        "convert small.mcap --from counter --to monotonic",
        "counters",
    ),
    (
        "`convert` between two clocks",
        "convert small.mcap --from monotonic --to perf",
        "times",
    ),
    (
        "`convert --column`",
        "convert small.mcap --from counter --to monotonic --column counter",
        "table.csv",
    ),
];

fn inputs() -> Scratch {
    let scratch = Scratch::default();
    let small = Machine::default();
    scratch.write("small.mcap", small.recording());
    let large = Machine {
        cpus: 20,
        duration_ns: 25 * SECOND,
        period_ns: SECOND / 10_000,
        ..Machine::default()
    };
    let file = File::create(scratch.path("large.mcap")).expect("the folder is writable");
    write_observations(large.observations(), BufWriter::new(file));

    let lines = |first: u64, step: u64| {
        let mut text = String::new();
        for index in 0..LINES {
            writeln!(text, "{}", first + index * step).expect("a string takes any text");
        }
        text
    };
    scratch.write("counters", lines(small.first_counter + 9_000_000, 900));
    scratch.write("times", lines(3601 * SECOND.unsigned_abs(), 300));
    let table = Machine {
        cpus: 20,
        period_ns: SECOND / 10_000,
        ..small
    };
    let ran = Scratch::with_recording(&table).run("export x.mcap --format csv");
    scratch.write("table.csv", ran.exits(0));
    scratch
}

pub fn side_by_side() {
    let release = std::env::var_os("CLOCKCORR_RELEASE").expect("run this with `cargo xtask bench`");
    let scratch = inputs();
    for (what, arguments, input) in JOBS {
        let seconds = |program: &OsStr| {
            let input = File::open(scratch.path(input)).expect("it was just written");
            measure(
                scratch
                    .program(program)
                    .args(arguments.split(' '))
                    .stdin(input),
            )
            .0
        };
        let rounds = [(); ROUNDS].map(|()| (seconds(binary().as_os_str()), seconds(&release)));
        let ratio = median(rounds.map(|(ours, theirs)| ours / theirs));
        let baseline = median(rounds.map(|(_, theirs)| theirs));
        row(
            what,
            &format!("{ratio:.2} times as long"),
            &format!("the release: {baseline:.2} s"),
            "no slower",
            Some(ratio <= 1.0),
        );
    }
}
