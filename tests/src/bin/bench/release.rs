//! `report` and `convert` beside those of the latest release.

use std::{ffi::OsStr, fmt::Write, fs::File, io::BufWriter};

use clockcorr_tests::{
    SECOND,
    run::{Scratch, binary},
    sim::{
        Fault, Machine,
        log::{Log, Wander},
        write_observations,
    },
};

use crate::{median, row, throughput::measure};

const ROUNDS: usize = 15;
/// The least speed, as a multiple of the release's: for a report on a recording, and for the rest.
const FASTER: f64 = 1.5;
const NOT_MUCH_SLOWER: f64 = 0.8;
const LINES: u64 = 5_000_000;

/// What is timed, the arguments, and the file on standard input.
const JOBS: [(&str, &str, &str); 7] = [
    ("`report` on a recording", "report large.mcap", "small.mcap"),
    (
        "`report` on a steered recording",
        "report steered.mcap",
        "small.mcap",
    ),
    (
        "`report` on a wandering table",
        "report wandering.csv",
        "small.mcap",
    ),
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
    let steer = |index: i64| {
        let ppb = (index * 7919 % 2001 - 1000) as f64;
        (index * SECOND, Fault::Steer { ppb })
    };
    let steered = Machine {
        cpus: 4,
        duration_ns: 600 * SECOND,
        faults: (0..600).map(steer).collect(),
        ..Machine::default()
    };
    scratch.write("steered.mcap", steered.recording());
    let wandering = Log {
        rows: 500_000,
        period: 1e9,
        wander: vec![Wander::Steered {
            ppb: 500.0,
            every: 64e9,
        }],
        ..Log::default()
    };
    scratch.write("wandering.csv", wandering.take().table());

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
        let speed = median(rounds.map(|(ours, theirs)| theirs / ours));
        let is_report = arguments.starts_with("report") && arguments.contains(".mcap");
        let least = if is_report { FASTER } else { NOT_MUCH_SLOWER };
        let baseline = median(rounds.map(|(_, theirs)| theirs));
        row(
            what,
            &format!("{speed:.2} times as fast"),
            &format!("the release: {baseline:.2} s"),
            &format!("at least {least} times"),
            Some(speed >= least),
        );
    }
}
