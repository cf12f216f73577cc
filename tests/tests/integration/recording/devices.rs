//! The logs of lidars, cameras and pulse inputs, through the command.

use std::fmt::Write;

use clockcorr_tests::{
    SECOND,
    json::{Report, assert_mentions, estimate, float, int, items},
    run::Scratch,
    sim::log::{Log, Stamps, normal},
};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const WALL: i64 = 1_800_000_000 * SECOND;

fn saved(header: &str, rows: impl Iterator<Item = (i64, impl std::fmt::Display)>) -> Scratch {
    let mut table = format!("{header}\n");
    for (counter, time) in rows {
        writeln!(table, "{counter},{time}").unwrap();
    }
    let scratch = Scratch::default();
    scratch.write("x.csv", table);
    scratch
}

fn convert(scratch: &Scratch, options: &str, counter: i64) -> Report {
    let line = format!("convert x.csv --from counter --to mono --format json {options} {counter}");
    Report::parse(scratch.run(&line).exits(0).as_bytes())
}

/// A true 1 MHz sensor sends every 200 us, and the host stamps about `batch` packets at a time.
fn batched(seed: u64, batch: i64) -> impl Iterator<Item = (i64, i64)> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let period = batch * 45_000 + random.random_range(10_000..25_000);
    let mut late = 0;
    (0..2000).map(move |index| {
        late = (late + 45_000) % period;
        let is_stalled = index % 500 < 3 || random.random_bool(0.004);
        let stall = i64::from(is_stalled) * random.random_range(100_000..650_000);
        let delay = late + stall + random.random_range(0..3000);
        (5_000_000 + 200 * index, WALL + 200_000 * index + delay)
    })
}

fn least_squares_ppm(rows: &[(i64, i64)]) -> f64 {
    let middle = (rows.len() - 1) as f64 / 2.0;
    let (mut products, mut squares) = (0.0, 0.0);
    for (index, (_, time)) in rows.iter().enumerate() {
        products += (index as f64 - middle) * (time - WALL) as f64;
        squares += (index as f64 - middle).powi(2);
    }
    (products / squares / 200_000.0 - 1.0) * 1e6
}

#[test]
fn batched_stamps_pass_and_give_the_rate_no_worse_than_least_squares() {
    let (mut ours, mut plain) = (0.0, 0.0);
    for (seed, batch) in (0..12).zip([5, 5, 20].into_iter().cycle()) {
        let rows: Vec<_> = batched(seed, batch).collect();
        let scratch = saved("counter,time_ns", rows.iter().copied());
        let report = scratch.report("x.csv --clock realtime --counter-hz 1e6");
        report.assert_healthy();
        let [segment] = report.segments("realtime") else {
            panic!("{}", report.digest())
        };
        let ppm = float(&segment["drift_ppb"]) / 1e3;
        assert!(batch > 5 || ppm.abs() < 25.0, "seed {seed}: {ppm}");
        ours += ppm.powi(2);
        plain += least_squares_ppm(&rows).powi(2);
    }
    assert!(ours <= 1.1 * plain, "{ours} against {plain}");
}

#[test]
fn arrival_times_are_followed_at_their_earliest() {
    let scratch = saved("counter,after_ns", batched(1, 5));
    scratch.report("x.csv").assert_healthy();
    let answer = convert(&scratch, "", 5_200_000);
    let late = int(&answer["output"]) - i128::from(WALL + 200_000_000);
    // The mean delay is over 120 us.
    assert!(
        (0..20_000).contains(&late) && late <= estimate(&answer),
        "{}",
        answer.0
    );
}

#[test]
fn a_queue_that_is_stamped_in_a_rush_is_no_jump() {
    let mut logged = Log {
        rows: 3000,
        stamps: Stamps::Noisy(2000.0),
        ..Log::default()
    }
    .take();
    let released = logged.rows[1400].before.0;
    for (index, row) in (0..).zip(&mut logged.rows[1000..1400]) {
        row.before.0 = released - 400_000 + 1000 * index;
    }
    let scratch = Scratch::default();
    scratch.write("x.csv", logged.table());
    scratch.report("x.csv").assert_healthy();
    let answer = convert(&scratch, "", logged.rows[1100].counter.0.cast_signed());
    let error = int(&answer["output"]) - i128::from(logged.time(logged.rows[1100].t).0);
    assert!(error.abs() <= estimate(&answer).min(5000), "{}", answer.0);
}

#[test]
fn days_of_pulses_keep_their_short_taus_and_one_line() {
    let mut random = ChaCha8Rng::seed_from_u64(2);
    let (mut slow, mut fast) = (0.0, 0.0);
    let mut next_late = || {
        slow = 0.9995 * slow + 0.2 * normal(&mut random);
        fast = 0.95 * fast + 1.5 * normal(&mut random);
        format!(
            "{:.0}",
            270.0 + slow + fast + random.random_range(-5.0..5.0)
        )
        .parse()
        .unwrap()
    };
    let late: Vec<i64> = (0..240_000).map(|_| next_late()).collect();
    let rows = (1..)
        .zip(&late)
        .map(|(second, late)| (second * SECOND, second * SECOND + late));
    let scratch = saved("counter,time_ns", rows);
    let end = 240_000 * SECOND;
    let error = int(&convert(&scratch, "", end)["output"]) - i128::from(end + late[239_999]);
    assert!(error.abs() <= 30, "{error}");

    let report = scratch.report("x.csv");
    report.assert_healthy();
    let stability = items(&report["stability"]);
    let second_differences = late
        .array_windows()
        .map(|[a, b, c]| ((a - 2 * b + c) as f64).powi(2));
    let expected = (second_differences.sum::<f64>() / 2.0 / 239_998.0).sqrt() / 1e9;
    assert_eq!(stability[0]["tau_s"], 1.0);
    assert!(
        (float(&stability[0]["oadev"]) / expected - 1.0).abs() < 0.01,
        "{}",
        stability[0]
    );
    let range = (late.iter().max().unwrap() - late.iter().min().unwrap()) as f64;
    assert!(
        stability
            .iter()
            .all(|at| float(&at["mtie_ns"]) <= 1.1 * range)
    );
    assert!(float(&stability[stability.len() - 1]["tau_s"]) >= 1e5);
}

#[test]
fn a_pulse_is_stamped_at_its_edge() {
    let late = |index: i64| 300_000 + 12_000 * index + index * 7919 % 900;
    let rows = (0..30).map(|index| (70 + index, WALL + index * SECOND + late(index)));
    let scratch = saved("counter,time_ns", rows);
    let report = scratch.report("x.csv --counter-hz 1");
    let segment = &report.segments("monotonic")[0];
    assert!(
        (float(&segment["drift_ppb"]) - 12_000.0).abs() < 30.0,
        "{segment}"
    );
    assert!((300..3000).contains(&estimate(segment)), "{segment}");
}

#[test]
fn a_value_just_before_a_counter_that_restarted_is_extrapolated() {
    let run = |counter: i64, time: i64, rows: i64| {
        (0..rows).map(move |i| {
            (
                (counter + 5 * i) * SECOND,
                (time + 5 * i) * SECOND + i * 71_993 % 200_000,
            )
        })
    };
    let scratch = saved(
        "counter,time_ns",
        run(500_000, 1000, 60).chain(run(100, 1500, 30)),
    );
    let answer = convert(&scratch, "", 499_998 * SECOND);
    assert!(
        (int(&answer["output"]) - 998_000_100_000).abs() < 50_000,
        "{}",
        answer.0
    );
    assert_eq!(answer["extrapolated"], true);
    scratch
        .run("convert x.csv --from counter --to mono 250000000000000")
        .refuses(&["twice"]);
}

#[test]
fn a_wrap_that_is_no_power_of_two_is_recognised_and_undone() {
    let microseconds = (-30_000_000_i64..30_000_000).step_by(200_000);
    let late = |us: i64| (us / 200_000 * 31_337).rem_euclid(50_000);
    let rows = microseconds.map(|us| (us.rem_euclid(3_600_000_000), WALL + us * 1000 + late(us)));
    let scratch = saved("counter,time_ns", rows);
    assert_mentions(
        scratch.report("x.csv").finding("counter jumped"),
        &["wrapped", "--counter-wrap 3600000000"],
    );
    scratch
        .report("x.csv --counter-wrap 3600000000")
        .assert_healthy();
    let time = int(&convert(&scratch, "--counter-wrap 3.6e9", 3_599_900_000)["output"]);
    assert!(
        (time - i128::from(WALL - 99_975_000)).abs() < 5000,
        "{time}"
    );
    let back = format!(
        "convert x.csv --counter-wrap 3.6e9 --from mono --to counter {}",
        WALL + SECOND + 25_000
    );
    assert!(
        scratch
            .run(&back)
            .exits(0)
            .trim()
            .parse::<i64>()
            .unwrap()
            .abs_diff(1_000_000)
            < 5
    );
    scratch
        .run("report x.csv --counter-wrap 1000")
        .refuses(&["not below 1000"]);
}

#[test]
fn rows_more_than_a_wrap_apart_are_unwrapped_by_the_declared_rate() {
    let times = (0..100).map(|index| 2 * SECOND * index + index * index % 17 * 1_000_000);
    let scratch = saved(
        "counter,time_ns",
        times.map(|ns| (ns * 5 / 2 % (1 << 32), ns)),
    );
    let report = scratch.report("x.csv --counter-bits 32 --counter-hz 2.50001G");
    assert!((float(&report.segments("monotonic")[0]["hz"]) - 2.5e9).abs() < 1.0);
}

#[test]
fn too_few_bare_rows_claim_no_bound() {
    let scratch = saved(
        "counter,time_ns",
        [(1000, 700), (2_500_001_000, SECOND - 600)].into_iter(),
    );
    let report = scratch.report("x.csv");
    for object in [
        &convert(&scratch, "", 1_000_000).0,
        &report.segments("monotonic")[0],
    ] {
        let figures = ["bound_ns", "estimate_ns"].map(|key| object.get(key));
        assert_eq!(figures, [Some(&serde_json::Value::Null); 2], "{object}");
    }
}

#[test]
fn times_in_another_unit_are_refused_until_it_is_given() {
    let rows = |decimals: &'static str| {
        (0..100).map(move |i| {
            (
                SECOND + 2 * SECOND * i,
                format!("{}{decimals}", 1_700_000_000 + i),
            )
        })
    };
    for (decimals, ns) in [("", 0), (".123", 123_000_000), (".123456789", 123_456_789)] {
        let scratch = saved("counter,time_ns", rows(decimals));
        scratch
            .run("report x.csv")
            .refuses(&["seconds", "--time-unit"]);
        let answer = convert(&scratch, "--time-unit s", 3 * SECOND);
        let error = int(&answer["output"]) - i128::from(1_700_000_001 * SECOND + ns);
        assert!(error.abs() <= estimate(&answer), "{}", answer.0);
        assert!(error == 0, "{}", answer.0);
    }
    let slow = saved("counter,time_ns", (0..100).map(|i| (1000 * i, 1000 * i)));
    slow.run("report x.csv --counter-hz 1M")
        .refuses(&["microseconds"]);
}

#[test]
fn a_device_log_needs_no_editing() {
    let rows = (0..50).map(|i| (900 * i, format!("{}.{:03},ok", 5000 + 10 * i, 7 * i % 3)));
    let scratch = saved("Camera 2\nPTS (90 kHz),Host time [ms],status", rows);
    scratch.run("report x.csv").refuses(&[
        "\"PTS (90 kHz)\", \"Host time [ms]\", \"status\"",
        "--counter-column",
    ]);
    scratch
        .run("report x.csv --counter-column pts_90_khz --time-column when")
        .refuses(&["the column \"when\"", "\"status\""]);
    let answer = convert(
        &scratch,
        "--counter-column pts90khz --time-column host_time_ms",
        9000,
    );
    assert!(
        (int(&answer["output"]) - 5_100_001_000).abs() < 1000,
        "{}",
        answer.0
    );
}

#[test]
fn a_few_batches_give_the_counter_s_rate_and_not_that_of_reading_them() {
    for (column, rows) in [("time_ns", 60), ("time_ns", 100), ("after_ns", 400)] {
        let stamp =
            |index: i64| (index / 16 * 16 + 15).min(rows - 1) * 10_000_000 + index % 16 * 1000;
        let rows = (0..rows).map(|index| (100_000 + 480_000 * index, WALL + stamp(index)));
        let scratch = saved(&format!("counter,{column}"), rows);
        let report = scratch.report("x.csv");
        report.assert_healthy();
        assert!((float(&report.segments("monotonic")[0]["hz"]) / 48e6 - 1.0).abs() < 0.15);
        let answer = convert(&scratch, "", 100_000 + 480_000 * 32);
        let error = int(&answer["output"]) - i128::from(WALL + 320_000_000);
        assert!(error.abs() <= estimate(&answer).max(20_000), "{}", answer.0);
    }
}

#[test]
fn a_counter_of_minutes_is_a_counter_too() {
    let scratch = saved(
        "counter,time_ns",
        (0..100).map(|i| (i, WALL + 60 * SECOND * i + i * 7919 % 900)),
    );
    scratch.report("x.csv").assert_healthy();
    let error = int(&convert(&scratch, "", 50)["output"]) - i128::from(WALL + 3000 * SECOND);
    assert!(error.abs() < 1000, "{error}");
}
