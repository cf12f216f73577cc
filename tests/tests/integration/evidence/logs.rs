//! Bracketed tables of clocks that wander, step, repeat and disagree.

use clockcorr::{Clock, Ticks};
use clockcorr_tests::{
    json::{Report, assert_mentions, float, int, items},
    run::Scratch,
    sim::log::{Log, Stamps, Upset, Wander},
    yardstick,
};

use super::audit::Audit;

const SECOND: f64 = 1e9;

fn log(seconds: f64, rows: usize, wander: &[Wander]) -> Log {
    Log {
        rows,
        period: seconds * SECOND / rows as f64,
        wander: wander.to_vec(),
        ..Log::default()
    }
}

fn thermal(ppb: f64, seconds: f64) -> Wander {
    Wander::Thermal {
        ppb,
        period: seconds * SECOND,
    }
}

#[test]
fn a_step_is_named_and_only_its_gap_is_refused_however_near_an_end() {
    for at_row in [0.5, 1.5, 2.5, 50.5, 96.5, 97.5, 98.5] {
        let log = Log {
            upsets: vec![(at_row * SECOND / 10.0, Upset::Step(SECOND))],
            ..log(10.0, 100, &[])
        };
        let audit = Audit::of(&log.take());
        audit.assert_true();
        let [event] = items(&audit.report["events"]) else {
            panic!("{}", audit.report.digest())
        };
        assert!(
            (float(&event["size_ns"]).abs() - SECOND).abs() < 500.0,
            "{event}"
        );
        // Two rows that a step cuts off show no rate, so their gap has no bound either.
        let most = if [1.5, 97.5].contains(&at_row) { 8 } else { 4 };
        assert!(
            audit.refused <= most && audit.median_bound() < 150,
            "{at_row}: {} refused, {}",
            audit.refused,
            audit.median_bound()
        );
    }
}

#[test]
fn more_steps_than_a_report_lists_lose_no_stretch() {
    let step = |index| {
        (
            (f64::from(index) + 0.51) * SECOND / 20.0,
            Upset::Step(SECOND),
        )
    };
    let log = Log {
        upsets: (0..300).map(step).collect(),
        ..log(15.0, 15_000, &[])
    };
    let audit = Audit::of(&log.take());
    audit.assert_true();
    assert!(audit.refused < audit.bounds.len() / 20 && audit.median_bound() < 150);
    assert!(audit.report.segments("monotonic").len() <= 128);
}

#[test]
fn a_wandering_crystal_that_is_seldom_read_passes_with_a_bound_no_wider_than_the_plain_rules() {
    let walk = Wander::Walk {
        ppb: 1.0,
        every: SECOND,
    };
    for log in [
        log(86_400.0, 1440, &[thermal(500.0, 3600.0)]),
        log(86_400.0, 1440, &[thermal(1000.0, 86_400.0)]),
        log(30_000.0, 1000, &[walk]),
    ] {
        let logged = log.take();
        let audit = Audit::of(&logged);
        audit.assert_true().report.assert_healthy();
        let [ours, plain] = yardstick::median_bounds(&logged);
        assert!(ours <= plain, "{ours} against {plain}");
    }
}

#[test]
fn days_of_steering_leave_no_jump_and_the_last_hour_as_tight_as_the_first() {
    let daemon = Wander::Steered {
        ppb: 500.0,
        every: 64.0 * SECOND,
    };
    let [short, long] =
        [600, 180_000].map(|rows| Audit::of(&log(rows as f64, rows, &[daemon]).take()));
    long.assert_true().report.assert_healthy();
    assert!(long.median_bound() <= short.median_bound() * 5 / 4 && long.median_bound() <= 150);
    assert!(int(&long.report.event("slew")["count"]) > 2500);
    assert!(long.report.segments("monotonic").len() <= 128);
}

#[test]
fn a_wobble_is_followed_at_least_as_well_as_by_one_line() {
    let audit = Audit::of(&log(3600.0, 36_000, &[thermal(1.0, 600.0)]).take());
    audit.assert_true().report.assert_healthy();
    assert!(
        audit.worst_error() < 100 && audit.median_bound() <= 150,
        "{}",
        audit.worst_error()
    );
}

#[test]
fn a_cpu_that_runs_fast_is_found_though_it_agrees_in_the_middle() {
    let log = Log {
        cpus: 16,
        odd_cpu: Some((5, -5000.0, 100e-9)),
        ..log(100.0, 16_000, &[])
    };
    let audit = Audit::of(&log.take());
    audit.assert_true().report.assert_only(&["cpu_sync"], &[]);
    assert_mentions(audit.report.finding("CPU 5"), &["different rates"]);
    assert_eq!(items(&audit.report["models"]).len(), 16);
}

#[test]
fn a_cpu_that_is_ahead_is_sized_while_the_clock_is_steered() {
    let slew = Wander::Slew {
        ppb: 10_000.0,
        at: 50.0 * SECOND,
    };
    let daemon = Wander::Steered {
        ppb: 300.0,
        every: 2.0 * SECOND,
    };
    for wander in [slew, daemon] {
        let log = Log {
            cpus: 16,
            odd_cpu: Some((5, 300.0, 0.0)),
            ..log(100.0, 16_000, &[wander])
        };
        let audit = Audit::of(&log.take());
        audit.assert_true().report.assert_only(&["cpu_sync"], &[]);
        let summary = audit.report.check("cpu_sync")["summary"].as_str().unwrap();
        let ns = summary
            .strip_prefix("the counter on CPU 5 is ")
            .and_then(|rest| rest.split_once(" ns ahead"));
        assert!(
            (260.0..340.0).contains(&ns.unwrap().0.parse::<f64>().unwrap()),
            "{summary}"
        );
    }
}

#[test]
fn the_bound_includes_the_step_of_a_counter_or_a_clock() {
    let oversampled = Log {
        hz: 1000.0,
        ..log(1.0, 10_000, &[])
    };
    let stepping = Log {
        hz: 1.000_01e9,
        counter_step: 1024,
        ..log(10.0, 5000, &[])
    };
    let coarse = Log {
        clock_step: 10_000,
        ..log(20.0, 2000, &[])
    };
    for (log, step_ns) in [(oversampled, 1_000_000), (stepping, 1024), (coarse, 10_000)] {
        let audit = Audit::of(&log.take());
        audit.assert_true().report.assert_healthy();
        let bound = audit.median_bound();
        assert!(
            (step_ns / 2..2 * step_ns).contains(&bound),
            "{bound} for {step_ns}"
        );
        assert_eq!(audit.refused, 0);
    }
}

#[test]
fn a_hole_is_marked_and_widened_by_what_the_clock_did_around_it() {
    let daemon = Wander::Steered {
        ppb: 3000.0,
        every: SECOND / 5.0,
    };
    for seed in 0..20 {
        let log = Log {
            seed,
            holes: std::iter::once(4000..4700).collect(),
            ..log(10.0, 10_000, &[daemon])
        };
        let logged = log.take();
        let model = logged.model();
        Audit::of_model(&logged, &model)
            .assert_true()
            .report
            .assert_healthy();
        let converter = model.converter(Clock::Monotonic, None).unwrap();
        let at = |seconds: f64| converter.time(logged.counter(seconds * SECOND, 0)).unwrap();
        assert!(at(4.35).interpolated && !at(4.35).extrapolated);
    }
}

#[test]
fn a_glitch_is_left_out_and_a_hard_change_of_rate_is_not() {
    let with = |upsets: Vec<(f64, Upset)>, ppb: f64| {
        let daemon = Wander::Steered { ppb, every: 2e6 };
        let log = Log {
            upsets,
            ..log(1.0, 1000, &[daemon])
        };
        Audit::of(&log.take())
    };
    let glitch = with(vec![(0.5 * SECOND, Upset::BadRead(3000.0))], 0.0);
    glitch
        .assert_true()
        .report
        .assert_only(&["counter_glitch"], &[]);
    assert!(glitch.median_bound() <= with(Vec::new(), 0.0).median_bound() + 1);
    assert!(glitch.worst_error() < 60);
    with(Vec::new(), 400_000.0)
        .assert_true()
        .report
        .assert_healthy();
}

#[test]
fn nothing_is_carried_past_an_end_at_which_the_clock_jumped() {
    let logged = Log {
        upsets: vec![(998.5e6, Upset::Step(SECOND))],
        ..Log::default()
    }
    .take();
    let converter = logged.model().converter(Clock::Monotonic, None).unwrap();
    let error = converter.time(logged.counter(1.1 * SECOND, 0)).unwrap_err();
    assert_mentions(&error, &["beyond the recording", "jumped"]);
    assert!(converter.time(Ticks(1)).unwrap().extrapolated);
}

#[test]
fn the_allan_deviation_of_a_slew_owes_nothing_to_uneven_sampling() {
    let slew = Wander::Slew {
        ppb: 100_000.0,
        at: 5.0 * SECOND,
    };
    let log = Log {
        jitter: 0.9,
        stamps: Stamps::Noisy(0.0),
        ..log(10.0, 10_000, &[slew])
    };
    let audit = Audit::of(&log.take());
    let is_5_ms = |at: &&serde_json::Value| (float(&at["tau_s"]) / 5e-3 - 1.0).abs() < 0.05;
    let at = items(&audit.report["stability"])
        .iter()
        .find(is_5_ms)
        .unwrap();
    // One change of rate r in a time T gives r sqrt(tau / 3T).
    assert!((float(&at["oadev"]) / 1.29e-6 - 1.0).abs() < 0.35, "{at}");
}

#[test]
fn a_step_between_bursts_of_rows_costs_none_of_them() {
    let log = Log {
        holes: (0..30)
            .map(|burst| 1000 * burst + 20..1000 * (burst + 1))
            .collect(),
        upsets: vec![(7.5 * SECOND, Upset::Step(100.0 * SECOND))],
        ..log(30.0, 30_000, &[thermal(300.0, 60.0)])
    };
    let audit = Audit::of(&log.take());
    assert!(audit.assert_true().refused <= 8, "{}", audit.refused);
}

#[test]
fn cpus_that_take_long_turns_are_compared_where_they_hand_over() {
    let with = |ahead_ns: f64| {
        let log = Log {
            cpus: 4,
            turn: 20,
            odd_cpu: Some((2, ahead_ns, 0.0)),
            ..log(40.0, 4000, &[thermal(100.0, 60.0)])
        };
        Audit::of(&log.take())
    };
    with(0.0).assert_true().report.assert_healthy();
    with(100_000.0)
        .assert_true()
        .report
        .assert_only(&["cpu_sync"], &[]);
    assert_ne!(
        with(400.0).assert_true().report.check("cpu_sync")["status"],
        "pass"
    );
}

#[test]
fn a_daemon_that_corrects_in_short_bursts_makes_no_jumps() {
    let burst = |index: i32| {
        let (at, ppb) = (
            (f64::from(index) * 64.0 + 30.3) * SECOND,
            f64::from(index % 5 - 2) * 1e5,
        );
        [(ppb, at), (-ppb, at + 0.3 * SECOND)].map(|(ppb, at)| Wander::Slew { ppb, at })
    };
    let bursts: Vec<Wander> = (0..15).flat_map(burst).collect();
    let audit = Audit::of(&log(1000.0, 1000, &bursts).take());
    audit.assert_true().report.assert_healthy();
    assert!(audit.refused == 0 && audit.median_bound() < 150);
}

#[test]
fn a_step_or_a_jump_inside_a_burst_is_named_even_in_the_last_gap() {
    for burst in [2, 3, 5, 10] {
        let cycle = burst + 30;
        let rows = 11 * cycle + burst;
        for gap in [5 * cycle + burst - 2, rows - 2] {
            let half = SECOND / 2.0;
            for upset in [
                Upset::Step(half),
                Upset::Step(-half),
                Upset::CounterJump(half),
                Upset::CounterJump(-2.5 * half),
            ] {
                let log = Log {
                    holes: (0..11)
                        .map(|n| n * cycle + burst..(n + 1) * cycle)
                        .collect(),
                    upsets: vec![((gap as f64 + 0.5) * SECOND, upset)],
                    ..log(rows as f64, rows, &[])
                };
                let audit = Audit::of(&log.take());
                let case = format!("{upset:?} in gap {gap}, with bursts of {burst}");
                assert_eq!(audit.complaints.first(), None, "{case}");
                assert_eq!(audit.report["verdict"], "fail", "{case}");
            }
        }
    }
}

#[test]
fn a_counter_that_changes_its_frequency_fails_and_the_hardest_steering_does_not() {
    for (share, verdict) in [(1.0, "fail"), (-0.5, "fail"), (0.1, "pass"), (-0.2, "pass")] {
        let change = Wander::Slew {
            ppb: share * 1e9,
            at: 5.0 * SECOND,
        };
        let audit = Audit::of(&log(10.0, 500, &[change]).take());
        assert_eq!(audit.complaints.first(), None);
        assert_eq!(audit.report["verdict"], verdict, "{share}");
        assert_eq!(items(&audit.report["findings"]).len(), 1);
    }
}

#[test]
fn a_few_rows_give_no_false_bound_and_no_false_alarm() {
    let scratch = Scratch::default();
    let write = |rows: &str| {
        let rows = rows.split_whitespace().collect::<Vec<_>>().join("\n");
        scratch.write("t", format!("counter,before_ns,after_ns,cpu\n{rows}\n"));
    };
    let convert = |value: &str| format!("convert t --from counter --to mono --format json {value}");

    // The counter moves by 32, and the clock is 31 ns later at the end of a step than at its start.
    write("0,1000,1000,0 140608,141617,141618,1 280512,281533,281534,0");
    let answer = serde_json::from_str::<serde_json::Value>(scratch.run(&convert("2784")).exits(0));
    let answer = answer.unwrap();
    assert!((int(&answer["output"]) - 3815).abs() <= int(&answer["bound_ns"]));

    // The counter moves by 1,000, and the value was read 563 ns after it had moved.
    write(
        "582000,153318,153436,0 995890000,995424418,995424539,3 2000564000,2000060970,2000061089,8
         3018822000,3018281143,3018281257,15 4062626000,4062046286,4062050269,3",
    );
    let exact = "--max-wander 0.000001 2867602000";
    let answer = serde_json::from_str::<serde_json::Value>(scratch.run(&convert(exact)).exits(0));
    let answer = answer.unwrap();
    assert!((int(&answer["output"]) - 2_867_066_256).abs() <= int(&answer["bound_ns"]));

    // The same counter, where two advances are equal by chance, and where the only CPU that has two
    // rows has a jump between them.
    let equal_by_chance =
        "627000,999845,999987,0 1599000,1971656,1971886,1 2590000,2962680,2962834,2
        3581000,3953930,3954131,3 4626000,4998936,4999081,0";
    let with_a_jump =
        "627000,999757,999933,0 10591000,10963493,10963655,2 20613000,20986200,20986379,3
        30843000,31216366,31216527,5 240613000,40990451,40990703,3 250711000,51089057,51089312,4";
    for (rows, value, truth) in [
        (equal_by_chance, "641000", 1_013_191),
        (with_a_jump, "--max-wander 0.07 20367000", 20_739_424),
    ] {
        write(rows);
        let answer =
            serde_json::from_str::<serde_json::Value>(scratch.run(&convert(value)).exits(0));
        let answer = answer.unwrap();
        assert!(
            (int(&answer["output"]) - truth).abs() <= int(&answer["bound_ns"]),
            "{answer}"
        );
    }

    // The clock may have been set back within the microsecond of the fourth row.
    write(
        "0,917,1000,0 579,580174,580272,1 766,766847,766949,2 1093,1093295,1093384,3
         1795,533457,533566,0 3038,1776543,1776626,1",
    );
    scratch.run(&convert("1092")).exits(0);
    scratch.run(&convert("1093")).refuses(&["jumped"]);

    // The four CPUs share a counter, and the clock keeps to the limit.
    write(
        "0,997,1099,0 240043022,10004291484,10004291587,1 480244626,20015044335,20015044448,2
         720370458,30024214380,30024214479,3 960532528,40033466427,40033466532,0
         1200627569,50039924940,50039925031,1 1440785761,60049015455,60049015550,2
         1680863157,70054738561,70054738644,3 1920981386,80063131170,80063131282,0",
    );
    scratch.run("report t --max-wander 500").exits(0);
}

#[test]
fn cpus_that_share_a_wandering_counter_and_are_read_in_a_few_bursts_are_in_step() {
    for seed in 0..300 {
        let walk = Wander::Walk {
            ppb: 1000.0,
            every: 10.0 * SECOND,
        };
        let bursts = Log {
            seed,
            cpus: 7,
            turn: 2,
            holes: (0..19)
                .map(|burst| 401 * burst + 5..401 * (burst + 1))
                .collect(),
            ..log(3812.0, 7624, &[walk])
        };
        let report = Report::parse(bursts.take().model().report_json().as_bytes());
        assert_ne!(report.check("cpu_sync")["status"], "fail", "{seed}");
    }
}
