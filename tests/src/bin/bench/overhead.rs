//! What sampling costs the machine.

use std::{fs, thread::sleep, time::Duration};

use clockcorr_tests::{
    SECOND,
    json::{float, int},
    run::{Daemon, Scratch},
    sim::Machine,
};
use rustix::process::Signal;

use crate::{
    accuracy::{exact_hz, rate_error_ppb},
    baseline, largest, median, row,
};

/// Long enough for any of the samplers to have started.
const START_UP: Duration = Duration::from_millis(1500);
const MEASURED: Duration = Duration::from_secs(2);

fn number_after(text: &str, label: &str) -> f64 {
    text.lines()
        .filter_map(|line| line.strip_prefix(label)?.trim().parse::<f64>().ok())
        .sum()
}

/// The percentage of time taken from a busy loop on each CPU, and context switches per second.
fn disturbance() -> [f64; 2] {
    let switches = || {
        number_after(
            &fs::read_to_string("/proc/stat").expect("procfs is mounted"),
            "ctxt",
        )
    };
    sleep(START_UP);
    let before = switches();
    let ((), shares) = baseline::beside(baseline::cpus(), baseline::busy_loop, || sleep(MEASURED));
    [
        100.0 * shares.iter().sum::<f64>() / shares.len() as f64,
        (switches() - before) / MEASURED.as_secs_f64(),
    ]
}

/// The TSC's rate on CPU 0, from the first and last samples in perf.data.
fn perf_hz(scratch: &Scratch) -> f64 {
    let script = "perf script --ns -C 0 -F time,period,event | awk '/tsc/ { if (n++) ticks += $2; \
                  else first = $1; last = $1 }
        END { printf \"%.3f\", ticks / (last - first) }'";
    scratch
        .shell(script)
        .exits(0)
        .parse()
        .expect("awk prints a number")
}

pub fn backends() {
    let round = |_| {
        let (scratch, mut hz) = (Scratch::default(), 0.0);
        let [ebpf, user] = ["ebpf", "user"].map(|backend| {
            let recorder = scratch.start(&format!(
                "record -d 1h -F 20k --backend {backend} --format json"
            ));
            let [percent, switches] = disturbance();
            let report = recorder.end(Signal::INT).report();
            hz = exact_hz(&report);
            [percent, switches, rate_error_ppb(&report)]
        });
        let perf =
            Daemon::start(scratch.program("perf").args(
                "record -o perf.data -a -B -N -c 50000 -e {cpu-clock,msr/tsc/}:S".split(' '),
            ));
        let [percent, switches] = disturbance();
        perf.end(Signal::INT);
        let [idle_percent, idle_switches] = disturbance();
        [
            ebpf,
            user,
            [
                percent,
                switches,
                (perf_hz(&scratch) / hz - 1.0).abs() * 1e9,
            ],
            [idle_percent, idle_switches, 0.0],
        ]
    };
    let rounds: Vec<[[f64; 3]; 4]> = (0..7).map(round).collect();
    let typical = |figure: usize| {
        [0, 1, 2, 3].map(|peer| median(rounds.iter().map(|round| round[peer][figure])))
    };
    let [ebpf, user, perf, none] = typical(0);
    let peers = format!("user backend {user:.1}%; perf {perf:.1}%; no sampler {none:.1}%");
    row(
        "20 kHz: time taken from a busy loop",
        &format!("{ebpf:.1}%"),
        &peers,
        "no more than perf",
        Some(ebpf <= perf),
    );
    let [ebpf, user, perf, none] = typical(1);
    row(
        "20 kHz: context switches a second",
        &format!("{ebpf:.0}"),
        &format!("user backend {user:.0}; perf {perf:.0}; no sampler {none:.0}"),
        "",
        None,
    );
    let [ebpf, user, perf, _] = typical(2);
    row(
        "20 kHz: rate error in 3 s",
        &format!("{ebpf:.2} ppb"),
        &format!("user backend {user:.2} ppb; perf {perf:.0} ppb"),
        "",
        None,
    );
}

/// Measures the probe by the kernel's BPF statistics. At the default rate its caches are cold.
pub fn probe() {
    let _counting =
        aya::sys::enable_stats(aya::sys::Stats::RunTime).expect("the benchmark runs as root");
    let cost = |option: &str| {
        let scratch = Scratch::default();
        let mut recorder = scratch.start(&format!(
            "record -d 1h --backend ebpf --format json {option}"
        ));
        sleep(MEASURED);
        let ticks = scratch
            .shell(&format!(
                "cat $(grep -lP 'prog_type:\\t7$' /proc/{}/fdinfo/*)",
                recorder.id()
            ))
            .stdout;
        recorder.end(Signal::INT);
        number_after(&ticks, "run_time_ns:") / number_after(&ticks, "run_cnt:")
    };
    let options = [
        "",
        "--no-btf --probe-reads 1",
        "--probe-reads 0",
        "-F 20k",
        "-F 20k --no-btf --probe-reads 1",
        "-F 20k --probe-reads 0",
    ];
    let rounds: Vec<[f64; 6]> = (0..9).map(|_| options.map(cost)).collect();
    for (rate, first) in [("1 kHz", 0), ("20 kHz", 3)] {
        let [ours, one_read, empty] =
            [0, 1, 2].map(|index| median(rounds.iter().map(|round| round[first + index])));
        let ratio = median(rounds.iter().map(|round| round[first] / round[first + 1]));
        let has_target = first == 0;
        row(
            &format!("Probe cost at {rate}"),
            &format!("{ours:.0} ns, {ratio:.2} times as much"),
            &format!(
                "one that reads once and submits: {one_read:.0} ns; an empty one: {empty:.0} ns"
            ),
            if has_target { "within 1.2 times" } else { "" },
            has_target.then_some(ratio <= 1.2),
        );
    }
}

pub fn highest_rate() {
    let record = |rate: &str| {
        let scratch = Scratch::default();
        let report = scratch
            .run(&format!(
                "record -d 10s -F {rate} --backend ebpf --format json -o x.mcap"
            ))
            .report();
        (
            scratch.read("x.mcap").len() as f64 / float(&report["capture"]["samples"]),
            report,
        )
    };
    let (fastest_bytes, report) = record("50k");
    let capture = &report["capture"];
    let measured = format!(
        "{} samples, {} lost in the ring, {} ticks counted as missed",
        capture["samples"], capture["losses"]["ring_full"], capture["missed"]
    );
    let due = format!("{} were due", 500_000 * baseline::cpus());
    row(
        "50 kHz on each CPU for 10 s",
        &measured,
        &due,
        "none lost in the ring",
        Some(int(&capture["losses"]["ring_full"]) == 0),
    );

    let (bytes, _) = record("1000");
    let measured = format!("{bytes:.1} bytes a sample at 1 kHz, {fastest_bytes:.1} at 50 kHz");
    row(
        "Recording size, all included",
        &measured,
        "",
        "8 bytes",
        Some(largest([bytes, fastest_bytes]) <= 8.0),
    );
    let megabytes = Machine {
        cpus: 256,
        duration_ns: 10 * SECOND,
        ..Machine::default()
    }
    .recording()
    .len() as f64
        / 1e6;
    row(
        "The same for 10 s on 256 simulated CPUs",
        &format!("{megabytes:.1} MB"),
        "",
        "25 MB",
        Some(megabytes <= 25.0),
    );
}
