//! Tables of the shapes that an allowance for the bend is most likely to miss.

use std::{f64::consts::TAU, fmt::Write};

use clockcorr::Clock;
use clockcorr_tests::{
    json::{Report, float, int, items},
    run::Scratch,
    sim::log::{End, Log, Stamps, Wander},
};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::audit::Audit;

const SECOND: f64 = 1e9;

fn brackets(reach: f64) -> Stamps {
    Stamps::Brackets {
        reach,
        interrupted: 0.0,
    }
}

#[test]
fn a_bump_about_as_high_as_a_bracket_is_inside_the_bound() {
    for (seed, read_at) in (0..600).zip(
        [None, Some(End::Before), Some(End::After)]
            .into_iter()
            .cycle(),
    ) {
        let bump = Wander::Excursion {
            ppb: 100.0,
            at: (19.5 + seed as f64 / 600.0) * SECOND,
            length: SECOND / 2.0,
            returns: true,
        };
        let log = Log {
            seed,
            rows: 400,
            period: SECOND / 10.0,
            stamps: brackets(45.0),
            read_at,
            wander: vec![bump],
            ..Log::default()
        };
        Audit::of(&log.take()).assert_true().report.assert_healthy();
    }
}

#[test]
fn one_change_of_rate_between_two_bursts_is_inside_the_bound() {
    for seed in 0..100 {
        let log = Log {
            seed,
            rows: 10_010,
            holes: std::iter::once(10..10_000).collect(),
            wander: vec![Wander::Slew {
                ppb: 10_000.0,
                at: seed as f64 * SECOND / 10.0,
            }],
            ..Log::default()
        };
        assert_eq!(Audit::of(&log.take()).assert_true().refused, 0);
    }
}

#[test]
fn a_wander_that_keeps_step_with_bursts_of_rows_is_inside_the_bound() {
    for (seed, seconds) in (0..120).zip([25.0, 30.0, 58.0, 60.0, 63.0, 70.0].into_iter().cycle()) {
        let (mut random, mut rows, mut holes) = (ChaCha8Rng::seed_from_u64(seed), 20, Vec::new());
        for _ in 0..40 {
            let pause = random.random_range(5400..6600);
            holes.push(rows..rows + pause);
            rows += pause + 20;
        }
        let log = Log {
            seed,
            rows,
            holes,
            period: SECOND / 100.0,
            stamps: brackets(2000.0),
            wander: vec![Wander::Thermal {
                ppb: 2000.0,
                period: seconds * SECOND,
            }],
            ..Log::default()
        };
        assert_eq!(Audit::of(&log.take()).assert_true().refused, 0);
    }
}

#[test]
fn on_uneven_rows_a_wander_as_quick_as_the_longest_gaps_is_inside_the_bound() {
    for seed in 0..400 {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let is_missing = |_: &usize| random.random_bool(0.9);
        let holes = (0..1500).filter(is_missing).map(|row| row..row + 1);
        let log = Log {
            seed,
            rows: 1500,
            holes: holes.collect(),
            period: SECOND,
            stamps: brackets(80.0),
            read_at: [None, Some(End::Before)][seed as usize % 2],
            wander: vec![Wander::Thermal {
                ppb: 10f64.powf(random.random_range(0.5..3.0)),
                period: random.random_range(40.0..100.0) * SECOND,
            }],
            ..Log::default()
        };
        Audit::of(&log.take()).assert_true().report.assert_healthy();
    }
}

#[test]
fn a_change_of_rate_just_before_a_hole_is_inside_the_bound() {
    let ramp = |second: f64, from: f64| (second - from).max(0.0) * 7000.0;
    // The mean rate in the hole is halfway back, as if the clock were on a curve.
    let gain = |second: f64| ramp(second, 30.5) - ramp(second, 25.625) - 2.0 * ramp(second, 36.5);
    let seconds = (1..60).filter(|second| !(27..38).contains(second));
    let scratch = table_of(seconds.map(f64::from), gain, 50);
    let [error, bound] = answer_at(&scratch, "", 25.625, gain(25.625));
    assert!(error <= bound, "{error} > {bound}");
}

#[test]
fn two_rows_give_no_bound_and_nor_does_a_value_past_the_last_row() {
    let turning = Wander::Slew {
        ppb: 10_000.0,
        at: 0.9975 * SECOND,
    };
    for (rows, at_rows) in [(2, 0.5), (1000, 1100.0)] {
        let log = Log {
            rows,
            wander: vec![turning],
            ..Log::default()
        };
        let logged = log.take();
        let converter = logged.model().converter(Clock::Monotonic, None).unwrap();
        let answer = converter.time(logged.counter(at_rows * 1e6, 0)).unwrap();
        assert!(
            answer.bound_ns == u64::MAX && answer.estimate_ns.is_some(),
            "{answer:?}"
        );
    }
}

#[test]
fn an_excursion_of_the_rate_that_lasts_two_gaps_is_no_jump() {
    for seed in 0..200 {
        let excursion = Wander::Excursion {
            ppb: [-100_000.0, 3000.0][seed as usize % 2],
            at: (20.0 + seed as f64 / 200.0) * 1e7,
            length: 2e7,
            returns: false,
        };
        let log = Log {
            seed,
            rows: 100,
            period: 1e7,
            stamps: brackets(16.0),
            wander: vec![excursion],
            ..Log::default()
        };
        let audit = Audit::of(&log.take());
        audit.assert_true().report.assert_healthy();
        assert!(audit.report.events("counter_jump").is_empty());
    }
}

#[test]
fn brackets_far_wider_than_the_gaps_between_them_show_no_jump() {
    for (seed, rows) in (0..60).zip([20, 100, 400].into_iter().cycle()) {
        let log = Log {
            seed,
            rows,
            period: 1e5,
            stamps: brackets(5e5),
            ..Log::default()
        };
        let audit = Audit::of(&log.take());
        let report = &audit.assert_true().report;
        assert_ne!(report["verdict"], "fail", "{}", report.digest());
        assert_eq!(report["capture"]["rejected"], 0);
    }
}

/// The rows at these seconds of a clock that has gained so many nanoseconds by each, on a counter of 1 GHz.
fn table_of(seconds: impl Iterator<Item = f64>, gain: impl Fn(f64) -> f64, reach: i64) -> Scratch {
    let (scratch, mut table) = (
        Scratch::default(),
        "counter,before_ns,after_ns\n".to_owned(),
    );
    for second in seconds {
        let counter = (second * SECOND) as i64 + 1;
        let time = counter + gain(second) as i64;
        writeln!(table, "{counter},{},{}", time - reach, time + reach).unwrap();
    }
    scratch.write("x.csv", table);
    scratch
}

/// The error and the bound at one of those seconds.
fn answer_at(scratch: &Scratch, options: &str, second: f64, gain: f64) -> [i128; 2] {
    let counter = (second * SECOND) as i128 + 1;
    let line = format!("convert x.csv {options} --from counter --to mono --format json {counter}");
    let answer = Report::parse(scratch.run(&line).exits(0).as_bytes());
    let error = int(&answer["output"]) - counter - gain as i128;
    [error.abs(), int(&answer["bound_ns"])]
}

#[test]
fn bursts_of_rows_give_about_the_bounds_that_one_row_of_each_does() {
    for bursts in [3, 8, 40] {
        let [single, burst] = [1, 50].map(|rows| {
            let rows =
                move |burst| (0..rows).map(move |row| f64::from(burst) + f64::from(row) * 25e-8);
            let scratch = table_of((1..=bursts).flat_map(rows), |_| 0.0, 30);
            int(&scratch.report("x.csv")["models"][0]["widest"]["bound_ns"])
        });
        assert!(burst <= 3 * single, "{bursts}: {burst}, and {single} alone");
    }
}

#[test]
fn times_that_were_rounded_to_the_nearest_step_keep_their_bounds() {
    for step in [256, 1000] {
        let (scratch, mut table) = (
            Scratch::default(),
            "counter,before_ns,after_ns\n".to_owned(),
        );
        let mut random = ChaCha8Rng::seed_from_u64(0);
        for row in 1..500i64 {
            let time = row * 10_000_000 + random.random_range(0..100_000);
            let [before, after] = [time - 30, time + 30].map(|ns| (ns + step / 2) / step * step);
            writeln!(table, "{},{before},{after}", time + 1).unwrap();
        }
        scratch.write("x.csv", table);
        for second in [0.5, 2.0, 4.25] {
            let [error, bound] = answer_at(&scratch, "--max-wander 0.001", second, -1.0);
            assert!(error <= bound, "{step}: {error} > {bound}");
        }
    }
}

#[test]
fn a_stated_limit_counts_for_the_rows_of_every_cpu_where_each_has_a_model() {
    // The rate rises by nearly 5 ppm in the middle of every gap, and CPU 1 is 10 ms ahead.
    let gain = |second: f64| {
        (0..64)
            .map(|row| (second - f64::from(row) - 0.5).max(0.0) * 4990.0)
            .sum::<f64>()
    };
    let (scratch, mut table) = (
        Scratch::default(),
        "counter,before_ns,after_ns,cpu\n".to_owned(),
    );
    for row in 0..64i64 {
        let (counter, cpu) = (row * 1_000_000_000 + 1, row % 4);
        let (time, skew) = (
            counter + gain(row as f64) as i64,
            i64::from(cpu == 1) * 10_000_000,
        );
        writeln!(
            table,
            "{},{},{},{cpu}",
            counter + skew,
            time - 20,
            time + 20
        )
        .unwrap();
    }
    scratch.write("x.csv", table);
    for second in [2.0, 30.0, 33.5] {
        let [error, bound] = answer_at(&scratch, "--max-wander 5 --cpu 0", second, gain(second));
        assert!(error <= bound && bound < 25_000, "{error}, {bound}");
    }
}

#[test]
fn a_few_slow_rows_from_several_cpus_show_neither_skew_nor_a_jump_in_a_thermal_cycle() {
    for seed in 0..2000 {
        let log = Log {
            seed,
            cpus: 4,
            rows: 16,
            period: 100.0 * SECOND,
            jitter: 0.9,
            wander: vec![Wander::Thermal {
                ppb: 500.0,
                period: (200.0 + seed as f64 * 2.0) * SECOND,
            }],
            ..Log::default()
        };
        let report = Report::parse(log.take().model().report_json().as_bytes());
        assert_ne!(report["verdict"], "fail", "{seed}: {}", report.digest());
    }
}

#[test]
fn a_table_of_two_rows_calls_its_figure_an_estimate() {
    let scratch = table_of([1.0, 9.0].into_iter(), |_| 0.0, 30);
    let screen = scratch.run("report x.csv").exits(0).to_lowercase();
    assert!(
        screen.contains(" estimate ") && !screen.contains("bound:"),
        "{screen}"
    );
    scratch.write("x.csv", "counter,time_ns,cpu\n1000,1000,0\n9000,9000,1\n");
    scratch
        .run("report x.csv")
        .refuses(&["two rows from one CPU"]);
}

#[test]
fn a_wander_that_fits_into_one_long_gap_is_inside_the_bound() {
    for phase in 0..12 {
        let gain = |second: f64| 5000.0 * (TAU * (second / 6.0 + f64::from(phase) / 12.0)).sin();
        let seconds = (1..120).filter(|second| !(61..66).contains(second));
        let scratch = table_of(seconds.map(f64::from), gain, 50);
        for second in [61.5, 63.0, 64.5] {
            let [error, bound] = answer_at(&scratch, "", second, gain(second));
            assert!(error <= bound, "{phase}: {error} > {bound} at {second}");
        }
    }
}

#[test]
fn under_a_stated_limit_bursts_get_the_rules_bound_and_the_first_screen_has_the_widest() {
    let gain = |second: f64| 1.2e6 * (TAU * second / 3600.0).sin();
    let seconds = (20..820).map(|row| f64::from(row / 20) * 60.0 + f64::from(row % 20) / 100.0);
    let scratch = table_of(seconds, gain, 1000);
    for minute in 1..40 {
        let second = f64::from(minute) * 60.0 + 30.0;
        let [error, bound] = answer_at(&scratch, "--max-wander 4", second, gain(second));
        // A quarter of 4 ppm of a minute, and a bracket.
        assert!(
            error <= bound && (59_000..63_000).contains(&bound),
            "{bound} at {second}"
        );
    }
    let screen = scratch.run("report x.csv --max-wander 4");
    let words: Vec<&str> = screen.exits(0).split_whitespace().collect();
    let after = |word, by| words[words.iter().position(|own| *own == word).unwrap() + by];
    assert_eq!(
        after("within", 1),
        after("Hz", 2),
        "the sentence and the table"
    );
}

#[test]
fn a_rate_that_climbs_into_a_hole_within_the_stated_limit_is_no_jump() {
    // It gains 450 ppm in each gap before the hole, and loses that again after it.
    let seconds = (0..40).map(|row| f64::from(row) + if row > 20 { 100.0 } else { 0.0 });
    let ramp = |second: f64, from: f64| (second - from).max(0.0) * 450_000.0;
    let gain = |second: f64| {
        let [up, down] = [[17.5, 18.5, 19.5], [121.5, 122.5, 123.5]]
            .map(|turns| turns.iter().map(|&turn| ramp(second, turn)).sum::<f64>());
        up - down
    };
    let report = table_of(seconds, gain, 10).report("x.csv --max-wander 500");
    assert!(
        report.events("counter_jump").is_empty(),
        "{}",
        report.digest()
    );
}

/// The set of 1,000 frequencies in section 12.4 of NIST SP 1065, and the deviations of its table 31.
#[test]
fn the_command_gives_nists_allan_deviations() {
    const SCALE: f64 = 1e-4;
    let (mut number, mut gained_s) = (1_234_567_890_u64, 0.0);
    let mut table = "counter,time_ns\n".to_owned();
    for second in 1000..=2000_u64 {
        let time_ns = second * 1_000_000_000;
        writeln!(
            table,
            "{},{time_ns}",
            time_ns + (gained_s * SECOND).round() as u64
        )
        .unwrap();
        gained_s += SCALE * number as f64 / 2_147_483_647.0;
        number = 16_807 * number % 2_147_483_647;
    }
    let scratch = Scratch::default();
    scratch.write("x.csv", table);
    let report = scratch.report("x.csv");
    for (tau_s, expected) in [
        (1.0, 2.922_319e-1),
        (10.0, 9.159_953e-2),
        (100.0, 3.241_343e-2),
    ] {
        let is_it = |at: &&serde_json::Value| (float(&at["tau_s"]) - tau_s).abs() < 1e-9;
        let at = items(&report["stability"]).iter().find(is_it).unwrap();
        // The deviation is a share of the counter's own rate, which is up to the scale from 1 GHz.
        assert!(
            (float(&at["oadev"]) / (SCALE * expected) - 1.0).abs() < SCALE,
            "{at}"
        );
    }
}
