//! How fast `report` is beside decoding its file and doing nothing else, and how much memory it takes.

use std::{
    fs::File,
    hint::black_box,
    io::{BufReader, BufWriter},
    time::Instant,
};

use clockcorr::internals::read_recording;
use clockcorr_tests::{
    SECOND,
    run::Scratch,
    sim::{Fault, Machine, write_observations},
};

use crate::{median, row, throughput::measure};

const ROUNDS: usize = 5;
/// The most time that a report may take, as a multiple of decoding.
const MOST_PER_DECODING: f64 = 3.0;
const MOST_MEGABYTES: f64 = 100.0;

pub fn all() {
    let busy = |seconds| Machine {
        cpus: 20,
        duration_ns: seconds * SECOND,
        period_ns: SECOND / 10_000,
        ..Machine::default()
    };
    let steer = |index: i64| {
        let ppb = (index * 7919 % 2001 - 1000) as f64;
        (index * SECOND + SECOND / 3, Fault::Steer { ppb })
    };
    let steered = |has_hooks| Machine {
        cpus: 4,
        duration_ns: 600 * SECOND,
        faults: (0..600).map(steer).collect(),
        has_hooks,
        ..Machine::default()
    };
    beside_decoding("10 million simulated samples", &busy(50));
    beside_decoding("100 million simulated samples", &busy(500));
    beside_decoding("a steered recording with hooks", &steered(true));
    beside_decoding("a steered recording without them", &steered(false));
}

fn beside_decoding(what: &str, machine: &Machine) {
    let scratch = Scratch::default();
    let file = File::create(scratch.path("x.mcap")).expect("the folder is writable");
    write_observations(machine.observations(), BufWriter::new(file));
    let decode = || {
        let (file, started) = (File::open(scratch.path("x.mcap")), Instant::now());
        let file = BufReader::new(file.expect("it was just written"));
        read_recording(file, |observation| drop(black_box(observation))).expect("it is whole");
        started.elapsed().as_secs_f64()
    };
    let rounds = [(); ROUNDS].map(|()| (measure(&mut scratch.command("report x.mcap")), decode()));
    let ratio = median(rounds.map(|((seconds, _), decoding)| seconds / decoding));
    let seconds = median(rounds.map(|((seconds, _), _)| seconds));
    let megabytes = median(rounds.map(|((_, megabytes), _)| megabytes));
    row(
        &format!("`report` on {what}"),
        &format!("{seconds:.2} s, {ratio:.1} times as long, {megabytes:.0} MB"),
        &format!(
            "decoding alone: {:.2} s",
            median(rounds.map(|round| round.1))
        ),
        &format!("within {MOST_PER_DECODING} times, {MOST_MEGABYTES} MB"),
        Some(ratio <= MOST_PER_DECODING && megabytes < MOST_MEGABYTES),
    );
}
