//! Seeded scenarios that mix all that the simulator can do.

use std::ops::Range;

use clockcorr::Clock;
use clockcorr_tests::{
    MILLISECOND,
    json::Report,
    sim::{
        Fault, Machine, Truth,
        log::{Log, Logged, Stamps, Upset, Wander},
    },
};
use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;

use super::{audit::Audit, machines::disciplined};

/// Evenly spread over the orders of magnitude.
fn sized(random: &mut ChaCha8Rng, range: Range<f64>) -> f64 {
    random.random_range(range.start.ln()..range.end.ln()).exp()
}

fn signed(random: &mut ChaCha8Rng, range: Range<f64>) -> f64 {
    sized(random, range) * if random.random() { 1.0 } else { -1.0 }
}

fn wander(random: &mut ChaCha8Rng, log: &Log) -> Wander {
    let period = log.period * f64::from(log.cpus);
    match random.random_range(0..4) {
        0 => Wander::Thermal {
            ppb: sized(random, 1.0..3000.0),
            period: period * sized(random, 20.0..3000.0),
        },
        1 => Wander::Walk {
            ppb: sized(random, 0.1..100.0),
            every: period * sized(random, 0.1..4.0),
        },
        2 => Wander::Steered {
            ppb: sized(random, 10.0..20_000.0),
            every: period * sized(random, 0.1..100.0),
        },
        _ => Wander::Slew {
            ppb: signed(random, 10.0..500_000.0),
            at: anywhere(random, log),
        },
    }
}

/// A time in the log, with a bias for its ends.
fn anywhere(random: &mut ChaCha8Rng, log: &Log) -> f64 {
    let near_an_end = log.period * random.random_range(0.0..5.0);
    match random.random_range(0..4) {
        0 => near_an_end,
        1 => log.duration() - log.period - near_an_end,
        _ => random.random_range(0.0..log.duration() - log.period),
    }
}

fn scenario(seed: u64) -> Log {
    let random = &mut ChaCha8Rng::seed_from_u64(seed);
    let cpus = *[1, 1, 1, 2, 4].choose(random).unwrap();
    let mut log = Log {
        seed,
        cpus,
        rows: usize::from(cpus) * sized(random, 30.0..1500.0) as usize,
        period: sized(random, 1e5..1e11),
        jitter: *[0.001, 0.05, 0.05, 0.9].choose(random).unwrap(),
        hz: *[2.5e9, 1.000_01e9, 19.2e6, 1e6].choose(random).unwrap(),
        stamps: Stamps::Brackets {
            reach: sized(random, 20.0..2000.0),
            interrupted: *[0.0, 0.0, 0.01, 0.1].choose(random).unwrap(),
        },
        ..Log::default()
    };
    for _ in 0..random.random_range(0..3) {
        log.wander.push(wander(random, &log));
    }
    match random.random_range(0..12) {
        0 if log.hz > 1e9 => log.counter_step = 1024,
        1 => log.clock_step = 10_000,
        2 => log.hz = (1e9 / log.period / 4.0).max(1.0),
        3 => log.stamps = Stamps::Noisy(sized(random, 10.0..log.period / 20.0)),
        4 | 5 => {
            log.stamps = Stamps::Late {
                mean: sized(random, 10.0..log.period / 2.0),
                correlation: *[0.0, 0.5, 0.9].choose(random).unwrap(),
                stalled: *[0.0, 0.02].choose(random).unwrap(),
                as_arrivals: random.random(),
            };
        }
        _ => {}
    }
    if log.rows > 100 * usize::from(cpus) && random.random_bool(0.3) {
        for _ in 0..random.random_range(1..4) {
            let first = random.random_range(1..log.rows * 7 / 8);
            log.holes
                .push(first..first + random.random_range(1..log.rows / 8));
        }
    }
    if matches!(log.stamps, Stamps::Brackets { .. }) && random.random_bool(0.4) {
        let ns = signed(random, 300.0..30.0 * log.period);
        let upset = [Upset::Step(ns), Upset::CounterJump(ns), Upset::BadRead(ns)];
        log.upsets
            .push((anywhere(random, &log), *upset.choose(random).unwrap()));
    }
    log
}

/// Half the median bracket, with the steps of counter and clock that it does not show.
fn half_width(logged: &Logged) -> f64 {
    let mut widths: Vec<i64> = logged
        .rows
        .iter()
        .map(|row| row.after.0 - row.before.0)
        .collect();
    widths.sort_unstable();
    let log = &logged.log;
    let steps = 2.0 * log.counter_step as f64 * 1e9 / log.hz + log.clock_step as f64;
    steps.midpoint(widths[widths.len() / 2] as f64)
}

/// What is wrong with the model of a log, and on a healthy one with brackets, its median bound over
/// the larger of the brackets' half-width and the clock's bend.
fn judge_log(seed: u64) -> (Option<String>, Option<f64>) {
    let logged = scenario(seed).take();
    let (log, audit) = (&logged.log, Audit::of(&logged));
    let is_healthy = log.upsets.is_empty();
    let fault = if matches!(log.stamps, Stamps::Brackets { .. }) && !audit.complaints.is_empty() {
        Some(audit.complaints[0].clone())
    } else if is_healthy && (audit.report["verdict"] != "pass" || audit.refused > 0) {
        Some(format!(
            "{} refused, {}",
            audit.refused,
            audit.report.digest()
        ))
    } else {
        None
    };
    let is_measured = is_healthy && audit.report["capture"]["bounds_estimated"] == false;
    let looseness = || audit.median_bound() as f64 / half_width(&logged).max(logged.bend());
    (
        fault.map(|fault| format!("{fault}\n{log:?}")),
        is_measured.then(looseness),
    )
}

fn assert_logs_are_sound(seeds: Range<u64>) {
    let (faults, looseness): (Vec<_>, Vec<_>) = seeds.map(judge_log).unzip();
    let faults: Vec<String> = faults.into_iter().flatten().collect();
    assert!(
        faults.is_empty(),
        "{} scenarios:\n{}",
        faults.len(),
        faults.join("\n")
    );

    // A short log shows less of how its clock bends than the bound must allow for.
    let mut looseness: Vec<f64> = looseness.into_iter().flatten().collect();
    looseness.sort_by(f64::total_cmp);
    let tight = looseness.partition_point(|&ratio| ratio <= 3.0);
    let (median, worst) = (
        looseness[looseness.len() / 2],
        looseness[looseness.len() - 1],
    );
    println!(
        "{tight} of {} within 3 times; median {median:.2}, worst {worst:.2}",
        looseness.len()
    );
    assert!(tight * 100 >= looseness.len() * 96 && median < 2.0 && worst < 16.0);
}

/// A machine under a daemon, with something happening at any time.
fn machine(seed: u64) -> (Machine, bool) {
    let random = &mut ChaCha8Rng::seed_from_u64(seed);
    let period_ms = *[1, 10, 100].choose(random).unwrap();
    let seconds = 1 + period_ms / 4;
    let every_ms = *[50, 170, 1000].choose(random).unwrap();
    let mut machine = Machine {
        period_ns: period_ms * MILLISECOND,
        cpus: random.random_range(1..4),
        interrupted: *[0.002, 0.05].choose(random).unwrap(),
        clocksource: ["tsc", "hpet"].choose(random).unwrap(),
        ..disciplined(seed, seconds, every_ms, 0.0, sized(random, 10.0..50_000.0))
    };
    let length = random.random_range(1..300) * MILLISECOND;
    let faults = [
        Fault::Stall(length),
        Fault::Throttle(length),
        Fault::Step(-length),
        Fault::Suspend(length),
        Fault::CounterJump(random.random_range(-length..length)),
    ];
    let fault = *faults.choose(random).unwrap();
    let at = random.random_range(0..machine.duration_ns - length);
    // Nothing steers a machine that is not running.
    machine
        .faults
        .retain(|(when, _)| !(at..=at + length).contains(when));
    machine.faults.push((at, fault));
    machine.faults.sort_by_key(|(at, _)| *at);
    (machine, !matches!(fault, Fault::CounterJump(_)))
}

fn judge_machine(seed: u64) -> Option<String> {
    let (machine, is_healthy) = machine(seed);
    let (model, truth) = (machine.model(), Truth::new(&machine));
    let report = Report::parse(model.report_json().as_bytes());
    let what = machine
        .faults
        .iter()
        .find(|(_, fault)| !matches!(fault, Fault::Steer { .. }));
    let about = format!("seed {seed}, period {}, {what:?}", machine.period_ns);
    if is_healthy && report["verdict"] != "pass" {
        return Some(format!("{about}: {}", report.digest()));
    }
    for clock in [Clock::Monotonic, Clock::MonotonicRaw, Clock::Realtime] {
        let converter = model.converter(clock, Some(0)).unwrap();
        // A value from before the first sample may have come again after a jump.
        let (first, spacing) = (
            2 * machine.period_ns.max(10 * MILLISECOND),
            machine.duration_ns / 2000,
        );
        let times = (first / spacing..2000).map(|step| (spacing * step) as f64);
        for t in times.filter(|&t| truth.is_running(t)) {
            let Ok(answer) = converter.time(truth.counter(t, 0)) else {
                continue;
            };
            let error = answer.value.0.abs_diff(truth.read(clock, t, 0).0);
            if error > answer.bound_ns && !answer.extrapolated {
                return Some(format!(
                    "{about}: {clock} at {t} is {error} ns off: {answer:?}"
                ));
            }
        }
    }
    None
}

fn assert_machines_are_sound(seeds: Range<u64>) {
    let faults: Vec<String> = seeds.filter_map(judge_machine).collect();
    assert!(
        faults.is_empty(),
        "{} machines:\n{}",
        faults.len(),
        faults.join("\n")
    );
}

#[test]
fn on_logs_bounds_hold_and_stay_tight_and_healthy_clocks_pass() {
    assert_logs_are_sound(0..600);
}

#[test]
fn on_machines_bounds_hold_and_healthy_ones_pass() {
    assert_machines_are_sound(0..100);
}

#[test]
#[ignore = "takes a minute: cargo xtask test soak"]
fn soak_ten_thousand_logs() {
    assert_logs_are_sound(0..10_000);
}

#[test]
#[ignore = "takes a minute: cargo xtask test soak"]
fn soak_two_thousand_machines() {
    assert_machines_are_sound(0..2000);
}
