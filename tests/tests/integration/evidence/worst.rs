//! The worst clocks that a stated limit allows. None may leave its bound, and some must come close to it.

use clockcorr::{Clock, Model, Nanos, TableOptions, Ticks};
use clockcorr_tests::{
    MILLISECOND,
    json::{Report, float, int, items},
    run::Scratch,
    sim::{Fault, Machine, Truth},
};
use proptest::prelude::*;

/// One gap: its length in microseconds, whether the clock first runs at the highest rate allowed, after
/// which sixteenth of the gap it turns to the other extreme, and how far the next bracket reaches each way.
type Gap = (u32, bool, u32, [i64; 2]);

type Reading = (Nanos, Ticks, Nanos);

/// The clock's corners and the readings, for a counter of 1 GHz.
fn worst_clock(gaps: &[Gap], ppm: f64) -> (Vec<(u64, f64)>, Vec<Reading>) {
    let (mut corners, mut readings) = (vec![(0, 0.0)], vec![(Nanos(-1), Ticks(0), Nanos(0))]);
    let (mut counter, mut time) = (0, 0.0);
    for &(micros, is_fast_first, turn, [below, above]) in gaps {
        let (ticks, first) = (
            u64::from(micros) * 1000,
            if is_fast_first { ppm } else { 0.0 },
        );
        let before_turn = ticks * u64::from(turn) / 16;
        for (ticks, gain) in [(before_turn, first), (ticks - before_turn, ppm - first)] {
            (counter, time) = (counter + ticks, time + ticks as f64 * (1.0 + gain / 1e6));
            corners.push((counter, time));
        }
        let shown = time.floor() as i64;
        readings.push((Nanos(shown - below), Ticks(counter), Nanos(shown + above)));
    }
    (corners, readings)
}

/// The greatest share of its bound that any corner of the clock uses.
fn closest_call(gaps: &[Gap], ppm: f64, stated_ppm: f64) -> f64 {
    let (corners, readings) = worst_clock(gaps, ppm);
    let mut options = TableOptions::default();
    options.max_wander_ppm = Some(stated_ppm);
    let converter = Model::fit(readings, &options)
        .unwrap()
        .converter(Clock::Monotonic, None);
    let converter = converter.unwrap();
    let share = |&(counter, time): &(u64, f64)| {
        let answer = converter.time(Ticks(counter)).unwrap();
        assert_ne!(answer.bound_ns, u64::MAX, "{answer:?}");
        answer.value.0.abs_diff(time.floor() as i64) as f64 / answer.bound_ns as f64
    };
    corners.iter().map(share).fold(0.0, f64::max)
}

fn any_gap() -> impl Strategy<Value = Gap> {
    let micros = prop_oneof![Just(1000_u32), 1..3000_u32, 1..1_000_000_u32];
    let side = || prop_oneof![Just(0_i64), 0..50_i64, 0..5000_i64];
    let turn = prop_oneof![Just(8_u32), 0..=16_u32];
    let bracket =
        [side(), side()].prop_map(|[below, above]| [below, above.max(i64::from(below == 0))]);
    (micros, any::<bool>(), turn, bracket)
}

proptest! {
    #[test]
    fn no_clock_within_the_users_limit_leaves_its_bound(
        gaps in prop::collection::vec(any_gap(), 1..120),
        decades in -2.0..3.0f64,
    ) {
        let ppm = 10f64.powf(decades);
        prop_assert!(closest_call(&gaps, ppm, ppm) <= 1.0);
    }

    #[test]
    fn no_steering_that_the_hooks_see_leaves_its_bound(
        seed: u64,
        period_ms in prop::sample::select(vec![1_i64, 10, 100]),
        bursts in prop::collection::vec((50..1900_i64, 1..60_000_i64, 1.0..8.0f64), 1..12),
    ) {
        // Each burst goes out and comes back, so that samples on either side show nothing of it.
        let (mut faults, mut free_from) = (Vec::new(), 0);
        let mut bursts = bursts;
        bursts.sort_by_key(|burst| burst.0);
        for (ms, micros, decades) in bursts {
            let (start, ppb) = ((ms * MILLISECOND).max(free_from), 10f64.powf(decades).min(9e7));
            for (index, ppb) in (0..).zip([ppb, -ppb, 0.0]) {
                faults.push((start + index * micros * 1000, Fault::Steer { ppb }));
            }
            free_from = start + 2 * micros * 1000 + 1000;
        }
        let machine = Machine {
            seed,
            period_ns: period_ms * MILLISECOND,
            has_hooks: true,
            faults,
            ..Machine::default()
        };
        let (model, truth) = (machine.model(), Truth::new(&machine));
        let report = Report::parse(model.report_json().as_bytes());
        report.assert_passed(&["counter_glitch", "continuity"]);
        let converter = model.converter(Clock::Monotonic, None).unwrap();
        for &(t, _) in &machine.faults {
            let answer = converter.time(truth.counter(t as f64, 0)).unwrap();
            let error = answer.value.0.abs_diff(truth.read(Clock::Monotonic, t as f64, 0).0);
            prop_assert!(error <= answer.bound_ns && answer.bound_ns < u64::MAX, "{t}: {answer:?}");
        }
    }
}

#[test]
fn the_worst_clock_uses_nearly_all_of_its_bound_and_breaks_a_limit_that_is_too_low() {
    let gaps = [(100_000, true, 8, [1, 0]); 40];
    let share = closest_call(&gaps, 10.0, 10.0);
    assert!((0.98..=1.0).contains(&share), "{share}");
    assert!(closest_call(&gaps, 10.0, 9.0) > 1.0);
}

#[test]
fn a_limit_that_the_samples_refute_is_an_error_and_the_report_names_one_that_holds() {
    let gaps: Vec<Gap> = (0..200)
        .map(|index| {
            (
                100_000,
                index > 100,
                if index == 100 { 8 } else { 16 },
                [20, 20],
            )
        })
        .collect();
    let rows = worst_clock(&gaps, 10.0).1.into_iter();
    let rows = rows.map(|(before, counter, after)| format!("{counter},{before},{after}\n"));
    let scratch = Scratch::default();
    scratch.write(
        "x.csv",
        "counter,before_ns,after_ns\n".to_owned() + &rows.collect::<String>(),
    );
    for command in [
        "report x.csv",
        "convert x.csv --from counter --to mono 5000",
    ] {
        let run = scratch.run(&format!("{command} --max-wander 0.001"));
        run.refuses(&["contradict the stated limit", "monotonic", "at least"]);
    }
    let report = scratch.report("x.csv --max-wander 10");
    let [stated] = items(&report["models"][0]["rate_limits"]) else {
        panic!("{}", report["models"][0]["rate_limits"]);
    };
    assert_eq!(stated["source"], "user");
    assert!((float(&stated["largest_ppb"]) - 10_000.0).abs() < 1.0);
    scratch
        .run("report x.csv --max-wander fast")
        .refuses(&["ppm"]);
}

#[test]
fn no_conversion_has_a_wider_bound_than_the_first_screen_says() {
    for (seed, has_hooks) in (0..8).zip([false, true].repeat(4)) {
        let machine = Machine {
            seed,
            has_hooks,
            interrupted: 0.2,
            probe_delay_ns: Some(84.0),
            ..Machine::with(&[(
                2000,
                Fault::Steer {
                    ppb: seed as f64 * 300.0,
                },
            )])
        };
        let (model, truth) = (machine.model(), Truth::new(&machine));
        let converter = model.converter(Clock::Monotonic, None).unwrap();
        let answers =
            (0..80_000).map(|step| converter.time(truth.counter(f64::from(step) * 5e4, 0)));
        let bounds = answers
            .map(|own| own.unwrap().bound_ns)
            .filter(|&ns| ns < u64::MAX);
        let widest = bounds.max().unwrap();

        let scratch = Scratch::with_recording(&machine);
        let reported = &scratch.report("x.mcap")["models"][0];
        assert_eq!(int(&reported["widest"]["bound_ns"]), widest.into());
        let source = if has_hooks { "calls" } else { "polls" };
        assert_eq!(reported["rate_limits"][0]["source"], source);
        let screen = scratch
            .run("report x.mcap")
            .stdout
            .replace(['\n', ','], " ")
            .replace(". ", " ");
        assert!(
            crate::common::stated_bound_ns(&screen) * 101 >= i128::from(widest) * 100,
            "{screen}"
        );
    }
}
