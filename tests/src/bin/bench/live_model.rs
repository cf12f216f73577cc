//! What a live model costs, and how tight it is.

use std::{
    fs,
    hint::black_box,
    thread,
    time::{Duration, Instant},
};

use clockcorr::{Clock, LiveModel};
use clockcorr_tests::{
    live::{Stamp, compile},
    run::{Ran, Scratch, wait_until},
};
use rustix::time::{ClockId, clock_gettime};

use crate::{baseline, largest, median, row};

/// The calls in one timed loop, enough to span a few refreshes of the model.
const CALLS: u32 = 20_000_000;
const ROUNDS: usize = 9;
const TARGET_SHARE: f64 = 0.6;
const IDLE_TIME: Duration = Duration::from_mins(1);

pub fn all() {
    refresh();
    starts();
    let model = LiveModel::start().expect("it starts");
    tightness(&model);
    in_rust(&model);
    in_c();
}

fn ns_per_call<T>(calls: u32, call: impl Fn() -> T) -> f64 {
    let started = Instant::now();
    for _ in 0..calls {
        black_box(call());
    }
    started.elapsed().as_secs_f64() * 1e9 / f64::from(calls)
}

/// Runs `work` in as many threads as there are CPUs, and returns the largest result.
fn on_every_cpu(work: impl Fn() -> f64 + Sync) -> f64 {
    thread::scope(|scope| {
        let threads: Vec<_> = (0..baseline::cpus()).map(|_| scope.spawn(&work)).collect();
        largest(threads.into_iter().map(|own| own.join().expect("it ends")))
    })
}

fn speed_row(what: &str, ns: f64, vdso_ns: f64, peer: &str) {
    row(
        what,
        &format!("{ns:.1} ns, {:.0}% of the vDSO", ns / vdso_ns * 100.0),
        &format!("`clock_gettime`: {vdso_ns:.1} ns{peer}"),
        "at most 60%",
        Some(ns <= TARGET_SHARE * vdso_ns),
    );
}

fn in_rust(model: &LiveModel) {
    let quanta = quanta::Clock::new();
    let convert = |ticks| {
        let time = model.time(Clock::Monotonic, ticks);
        time.map_or((0, 0), |time| (time.value.0, time.bound_ns))
    };
    let ours = || ns_per_call(CALLS, || convert(LiveModel::counter()));
    let vdso = || ns_per_call(CALLS, || clock_gettime(ClockId::Monotonic));
    let old = LiveModel::counter();
    let rounds = [(); ROUNDS].map(|()| {
        [
            ours(),
            vdso(),
            ns_per_call(CALLS, || quanta.now()),
            ns_per_call(CALLS, LiveModel::counter),
            on_every_cpu(ours),
            on_every_cpu(vdso),
            ns_per_call(CALLS / 10, || convert(black_box(old))),
        ]
    });
    assert_ne!(convert(old), (0, 0));
    let [alone, vdso, quanta, bare, together, vdso_together, history] =
        std::array::from_fn(|column| median(rounds.map(|round| round[column])));
    let peers = format!("; quanta: {quanta:.1} ns; the counter alone: {bare:.1} ns");
    speed_row(
        "Live model: reading and converting in Rust",
        alone,
        vdso,
        &peers,
    );
    speed_row("The same on every CPU at once", together, vdso_together, "");
    row(
        "Converting a value from its history",
        &format!("{history:.0} ns"),
        "",
        "",
        None,
    );
}

fn in_c() {
    let scratch = Scratch::default();
    let program = compile(&scratch, "tests/src/bin/bench/live_model.c", "");
    let _watch = scratch.start("watch --backend user --publish page");
    wait_until("there is a page", || scratch.path("page").exists());
    let round = || {
        let ran = Ran::of(scratch.program(&program).args(["page", &CALLS.to_string()]));
        let figures: Vec<f64> = ran
            .exits(0)
            .split_whitespace()
            .flat_map(str::parse)
            .collect();
        assert!(figures[2] < f64::from(CALLS) / 1000.0, "it was refused");
        [figures[0], figures[1]]
    };
    let alone = [(); ROUNDS].map(|()| round());
    let together = [(); ROUNDS].map(|()| {
        thread::scope(|scope| {
            for _ in 1..baseline::cpus() {
                scope.spawn(round);
            }
            round()
        })
    });
    for (what, rounds) in [
        ("Live model: reading and converting in C", alone),
        ("The same on every CPU at once", together),
    ] {
        let [ours, vdso] = [0, 1].map(|column| median(rounds.map(|round| round[column])));
        speed_row(what, ours, vdso, "");
    }
}

fn starts() {
    let start = |_| {
        let started = Instant::now();
        let model = LiveModel::start().expect("it starts");
        while model.time(Clock::Realtime, LiveModel::counter()).is_err() {}
        let ms = started.elapsed().as_secs_f64() * 1e3;
        thread::sleep(Duration::from_millis(20));
        ms
    };
    let times: Vec<f64> = (0..51).map(start).collect();
    let (usual, worst) = (median(times.clone()), largest(times));
    row(
        "Live model: time to the first conversion",
        &format!("{usual:.0} ms, at worst {worst:.0}"),
        "",
        "50 ms",
        Some(worst <= 50.0),
    );
}

/// Measures the cost of keeping a model current, in an otherwise idle process.
fn refresh() {
    let cpu_seconds = || {
        let time = clock_gettime(ClockId::ProcessCPUTime);
        time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
    };
    let resident_kb = || {
        let status = fs::read_to_string("/proc/self/smaps_rollup").expect("there is a /proc");
        let line = status
            .lines()
            .find_map(|line| line.strip_prefix("Anonymous:"));
        let number = line.and_then(|line| line.split_whitespace().next()?.parse::<i64>().ok());
        number.expect("it has the figure")
    };
    let began = cpu_seconds();
    for _ in 0..100 {
        thread::sleep(Duration::from_millis(100));
    }
    let bare_percent = (cpu_seconds() - began) / 10.0 * 100.0;

    let without = resident_kb();
    let _model = LiveModel::start().expect("it starts");
    thread::sleep(Duration::from_secs(15));
    let (first_kb, first_seconds) = (resident_kb(), cpu_seconds());
    thread::sleep(IDLE_TIME);
    let percent = (cpu_seconds() - first_seconds) / IDLE_TIME.as_secs_f64() * 100.0;
    let grown_kb = resident_kb() - first_kb;
    row(
        "Live model: cost of the refresh",
        &format!(
            "{percent:.3}% of a CPU; {} kB, and {grown_kb} kB more after a minute",
            first_kb - without
        ),
        &format!("only waking as often: {bare_percent:.3}%"),
        "0.1%, constant memory",
        Some(percent < 0.1 && grown_kb <= 0),
    );
}

fn tightness(model: &LiveModel) {
    let stamp = |_| {
        thread::sleep(Duration::from_millis(1));
        let stamp = [(); 3].map(|()| Stamp::now(Clock::Monotonic))[2];
        (stamp, model.time(stamp.clock, stamp.ticks))
    };
    let stamps: Vec<_> = (0..10_000).map(stamp).collect();
    thread::sleep(Duration::from_millis(500));
    let (mut first_bounds, mut bounds, mut held) = (Vec::new(), Vec::new(), 0);
    for (stamp, at_once) in &stamps {
        if let (Ok(first), Ok(time)) = (at_once, model.time(stamp.clock, stamp.ticks)) {
            first_bounds.push(first.bound_ns as f64);
            bounds.push(time.bound_ns as f64);
            held += usize::from(stamp.miss(time.value) <= time.bound_ns);
        }
    }
    row(
        "Live model: measured bound",
        &format!(
            "{:.0} ns, at worst {:.0}; it held for {held} of {} stamps",
            median(bounds.clone()),
            largest(bounds),
            stamps.len()
        ),
        &format!(
            "before it is measured: {:.0} us",
            median(first_bounds) / 1e3
        ),
        "all hold",
        Some(held == stamps.len()),
    );
}
