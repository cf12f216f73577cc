//! Seeded scenarios that mix all that the simulator can do.

use std::ops::Range;

use clockcorr::{Clock, Converted, Nanos};
use clockcorr_tests::{
    MILLISECOND,
    json::Report,
    seeds,
    sim::{
        Fault, Machine, Truth,
        log::{End, Log, Stamps, Upset, Wander},
    },
    yardstick,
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
    match random.random_range(0..5) {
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
        // One that fits into a gap looks like a step, or leaves no trace at all.
        3 => Wander::Excursion {
            ppb: signed(random, 10.0..100_000.0),
            at: anywhere(random, log),
            length: period * (2.0 + log.jitter) * sized(random, 1.0..10.0),
            returns: random.random(),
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
    scenario_of(seed, 30.0..1500.0)
}

/// A short log whose step or jump comes right beside a row, which chance seldom arranges.
fn upset_beside_a_row(seed: u64) -> Log {
    upset_among(30.0..150.0, seed)
}

/// The same in a log so short that the rows say little of what is usual.
fn upset_among_few_rows(seed: u64) -> Log {
    upset_among(4.0..30.0, seed)
}

fn upset_among(rows: Range<f64>, seed: u64) -> Log {
    let random = &mut ChaCha8Rng::seed_from_u64(!seed);
    let mut logs = (0..).map(|_| scenario_of(random.random(), rows.clone()));
    let has_brackets = |log: &Log| matches!(log.stamps, Stamps::Brackets { .. });
    let advances = |log: &Log| log.duration() * log.hz > 7e9;
    let mut log = logs.find(|log| has_brackets(log) && advances(log)).unwrap();
    // No bound is promised for a clock that is steered as often as it is sampled.
    let turn = log.period * f64::from(log.cpus);
    log.wander
        .retain(|own| !matches!(own, Wander::Steered { every, .. } if *every < 2.0 * turn));
    let rows = log.clone().take().rows;
    let ns = signed(random, 300.0..30.0 * log.period);
    let reach = *[ns.abs().min(log.period), 1e9 / log.hz]
        .choose(random)
        .unwrap();
    let at = rows[1..rows.len() - 1].choose(random).unwrap().t + random.random_range(-reach..reach);
    // The simulated counter would stick at zero, which it left 400 s before the first row or more.
    let upset = *[Upset::Step(ns), Upset::CounterJump(ns.max(-at - 3e11))]
        .choose(random)
        .unwrap();
    log.upsets = vec![(at, upset)];
    log
}

fn scenario_of(seed: u64, rows: Range<f64>) -> Log {
    let random = &mut ChaCha8Rng::seed_from_u64(seed);
    let cpus = *[1, 1, 1, 2, 4].choose(random).unwrap();
    let mut log = Log {
        seed,
        cpus,
        rows: usize::from(cpus) * sized(random, rows) as usize,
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
    if matches!(log.stamps, Stamps::Brackets { .. }) {
        log.read_at = *[None, None, Some(End::Before), Some(End::After)]
            .choose(random)
            .unwrap();
    }
    // Only one in many arrivals is a sample, and so a whole excursion could fit between two.
    if matches!(
        log.stamps,
        Stamps::Late {
            as_arrivals: true,
            ..
        }
    ) {
        log.wander
            .retain(|own| !matches!(own, Wander::Excursion { .. }));
    }
    // So it could in a hole.
    let has_excursion = (log.wander.iter()).any(|own| matches!(own, Wander::Excursion { .. }));
    let may_have_holes = log.rows > 100 * usize::from(cpus) && !has_excursion;
    if may_have_holes && random.random_bool(0.1) {
        let (burst, cycle) = (random.random_range(4..12) * usize::from(cpus), log.rows / 3);
        log.holes = (0..3)
            .map(|index| index * cycle + burst..(index + 1) * cycle)
            .collect();
        log.rows = 3 * cycle + burst;
    } else if may_have_holes && random.random_bool(0.3) {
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

/// What no rule can avoid altogether, and so is only capped. Each is a number of logs.
#[derive(Debug, Default)]
struct Rarities {
    /// The clock did more between two rows than they show, and left its bound.
    beyond_the_limit: u64,
    /// Values that are far from its fault were refused.
    refused_too_much: u64,
    /// Late rows, or times without brackets, made a healthy clock look as if it had stepped.
    taken_for_a_step: u64,
}

/// What is wrong with the model of a log.
fn judge_log(log: Log, rarities: &mut Rarities) -> Option<String> {
    let logged = log.take();
    let (log, audit) = (&logged.log, Audit::of(&logged));
    let (is_healthy, has_brackets) = (log.upsets.is_empty(), logged.has_brackets());
    rarities.beyond_the_limit += u64::from(has_brackets && audit.beyond_the_limit > 0);
    rarities.refused_too_much += u64::from(!audit.needless_refusals.is_empty());
    let is_refused = !audit.needless_refusals.is_empty();
    let fault = if has_brackets && !audit.complaints.is_empty() {
        audit.complaints[0].clone()
    } else if is_healthy && (audit.report["verdict"] != "pass" || is_refused) {
        let is_brief = |own: &Wander| match own {
            Wander::Excursion { length, .. } => *length < 4.0 * log.period,
            _ => false,
        };
        let is_late =
            matches!(log.stamps, Stamps::Brackets { interrupted, .. } if interrupted > 0.0);
        let is_excused = !has_brackets || (is_late && log.wander.iter().any(is_brief));
        if is_excused && audit.report["findings"][0]["code"] == "unexplained_jump" {
            rarities.taken_for_a_step += 1;
            return None;
        }
        format!("{} refused, {}", audit.refused, audit.report["findings"])
    } else {
        return None;
    };
    Some(format!("{fault}\n{log:?}"))
}

#[track_caller]
fn assert_sound(seeds: Range<u64>, judge: impl FnMut(u64) -> Option<String>) {
    let faults: Vec<String> = seeds.filter_map(judge).collect();
    assert!(
        faults.is_empty(),
        "{} scenarios:\n{}",
        faults.len(),
        faults.join("\n")
    );
}

#[track_caller]
fn assert_upsets_are_covered(scenario: fn(u64) -> Log, seeds: Range<u64>) {
    let (count, mut rarities) = (seeds.end - seeds.start, Rarities::default());
    assert_sound(seeds, |seed| {
        let fault = judge_log(scenario(seed), &mut rarities)?;
        Some(format!("seed {seed}: {fault}"))
    });
    println!("Of {count} logs: {rarities:?}");
    // Each of these logs has a step, and only one in five of the others.
    assert!(rarities.beyond_the_limit * 200 <= count && rarities.refused_too_much * 400 <= count);
}

fn assert_logs_are_sound(seeds: Range<u64>) {
    let (count, mut rarities) = (seeds.end - seeds.start, Rarities::default());
    assert_sound(seeds, |seed| judge_log(scenario(seed), &mut rarities));
    println!("Of {count} logs: {rarities:?}");
    assert!(rarities.beyond_the_limit * 1000 <= count && rarities.refused_too_much * 2000 <= count);
    assert!(rarities.taken_for_a_step * 10_000 <= count);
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
        has_hooks: random.random(),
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
        let mut unbounded_ns = 0;
        let times = (first / spacing..2000).map(|step| (spacing * step) as f64);
        for t in times.filter(|&t| truth.is_running(t)) {
            let answer = converter.time(truth.counter(t, 0));
            let Some(answer) = answer.ok().filter(|own| own.bound_ns != u64::MAX) else {
                unbounded_ns += spacing;
                continue;
            };
            let error = answer.value.0.abs_diff(truth.read(clock, t, 0).0);
            if error > answer.bound_ns {
                return Some(format!(
                    "{about}: {clock} at {t} is {error} ns off: {answer:?}"
                ));
            }
        }
        // A fault lasts up to 300 ms, and may repeat that many values. Each end costs two samples.
        if unbounded_ns > 600 * MILLISECOND + 4 * first {
            return Some(format!(
                "{about}: {clock} has no bound for {unbounded_ns} ns"
            ));
        }
    }
    None
}

#[test]
fn on_logs_bounds_hold_and_healthy_clocks_pass() {
    assert_logs_are_sound(0..600);
}

#[test]
fn slow_counters_and_steps_at_an_end_or_beside_a_late_row_keep_their_bounds() {
    for last_digits in [
        742_960, 748_807, 753_755, 757_661, 767_645, 767_727, 802_233, 833_757, 838_405,
    ] {
        let seed = 72_352_717_000_000 + last_digits;
        assert_logs_are_sound(seed..seed + 1);
    }
    assert_logs_are_sound(259_457_537_686_895..259_457_537_686_896);
}

#[test]
fn a_steered_hole_a_counter_stuck_after_its_first_row_and_a_step_of_1024_keep_their_bounds() {
    for seed in [
        198_406_071_479_265,
        105_637_780_934_003,
        105_637_780_929_991,
    ] {
        assert_logs_are_sound(seed..seed + 1);
    }
}

#[test]
fn late_rows_keep_their_places_around_a_counter_that_jumps_back() {
    for seed in [
        178_126_833_357_930,
        178_126_833_361_970,
        178_126_833_364_737,
        178_126_833_389_310,
        150_943_348_216_207,
        209_593_166_245_909,
        166_078_354_187_879,
        92_956_817_329_039,
    ] {
        assert_logs_are_sound(seed..seed + 1);
    }
}

#[test]
fn a_late_row_or_a_daemons_correction_in_a_short_burst_is_no_step() {
    for seed in [
        248_965_856_289_350,
        248_965_856_371_876,
        251_984_164_277_210,
        251_984_164_285_512,
        251_984_164_333_686,
        251_984_164_353_018,
    ] {
        assert_logs_are_sound(seed..seed + 1);
    }
}

#[test]
fn a_slow_counter_that_goes_back_by_a_few_ticks_has_jumped() {
    let logs = [178_126_833_389_310, 900_003_095].map(scenario);
    for log in logs.into_iter().chain([upset_beside_a_row(43_304)]) {
        let audit = Audit::of(&log.take());
        assert_eq!(
            (audit.complaints.first(), audit.beyond_the_limit),
            (None, 0)
        );
        assert_eq!(audit.report["verdict"], "fail");
        assert!(audit.refused < audit.bounds.len());
    }
}

#[test]
fn a_counter_that_jumps_back_within_a_microsecond_of_a_row_has_no_bound_for_what_it_repeats() {
    assert_logs_are_sound(214_893_097_576_941..214_893_097_576_942);
    for after_ns in [1.0, 30.0, 400.0, 900.0] {
        for jump_ns in [-700.0, -200_000.0, -2_500_000.0] {
            let calm = Log::default().take();
            let at = calm.rows[500].t + after_ns;
            let upsets = vec![(at, Upset::CounterJump(jump_ns))];
            let logged = Log { upsets, ..calm.log }.take();
            let converter = logged.model().converter(Clock::Monotonic, None).unwrap();
            let answer = converter.time(logged.counter(at, 0));
            let is_true =
                |own: &Converted<Nanos>| own.value.0.abs_diff(logged.time(at).0) <= own.bound_ns;
            assert!(
                answer.as_ref().map_or(true, is_true),
                "{jump_ns} ns, {after_ns} ns after a row: {answer:?}"
            );
        }
    }
}

#[test]
fn a_gap_that_ends_in_a_bracket_wider_than_itself_has_a_bound_of_its_own() {
    assert_logs_are_sound(43_250_324_807_923..43_250_324_807_924);
}

#[test]
fn a_counter_that_goes_back_unseen_widens_the_bound_of_the_gap_before() {
    assert_logs_are_sound(147_403_414_378_990..147_403_414_378_991);
}

#[test]
fn a_counter_that_goes_back_before_a_hole_or_between_wide_brackets_has_jumped() {
    for seed in [214_897_440_828_850, 214_897_440_849_791] {
        assert_logs_are_sound(seed..seed + 1);
    }
}

#[test]
fn a_step_within_the_tick_of_a_slow_counter_counts_in_the_gaps_on_both_sides() {
    assert_logs_are_sound(199_307_413_087_349..199_307_413_087_350);
}

#[test]
fn a_step_right_beside_a_row_is_covered_on_both_sides_of_that_row() {
    assert_upsets_are_covered(upset_beside_a_row, 0..2000);
    let unnamed = [
        2131, 2508, 2931, 4177, 9053, 10_464, 16_102, 16_538, 66_960, 1_030_183, 3_029_365,
    ];
    let bridged = [14_697, 29_961, 75_451, 6_016_686];
    let named = [
        12_015, 15_124, 17_574, 28_439, 32_370, 73_509, 123_504, 163_293, 2_009_555, 3_015_141,
        4_009_143, 4_047_538,
    ];
    for seed in [&unnamed[..], &bridged, &named].concat() {
        assert_upsets_are_covered(upset_beside_a_row, seed..seed + 1);
    }
}

#[test]
fn a_step_among_rows_that_are_passed_over_is_covered_in_the_gaps_after_it() {
    let audit = Audit::of(&upset_beside_a_row(15_184).take());
    assert_eq!(audit.complaints.first(), None);
}

#[test]
fn a_step_among_few_rows_is_covered() {
    assert_upsets_are_covered(upset_among_few_rows, 0..4000);
    for seed in [23_250, 25_192, 56_071, 63_039, 73_260] {
        assert_upsets_are_covered(|seed| upset_among(3.0..30.0, seed), seed..seed + 1);
    }
    let on_a_counter_of_one_hertz = |seed| scenario_of(seed, 4.0..30.0);
    assert_upsets_are_covered(on_a_counter_of_one_hertz, 86_206..86_207);
}

#[test]
fn on_logs_the_median_bound_is_no_wider_than_by_the_plain_rule() {
    let is_plain = |log: &Log| {
        let is_fine = log.hz > 1e9 && (log.counter_step, log.clock_step) == (1, 1);
        is_fine
            && log.cpus == 1
            && log.upsets.is_empty()
            && matches!(log.stamps, Stamps::Brackets { .. })
    };
    let logs = (0..1500).map(scenario).filter(is_plain);
    let ratio = |log: Log| {
        let [ours, plain] = yardstick::median_bounds(&log.take());
        ours / plain
    };
    let mut ratios: Vec<f64> = logs.map(ratio).collect();
    ratios.sort_by(f64::total_cmp);
    // A clock that is steered more often than it is sampled gets twice the margin, and is true more often.
    let wider = ratios.iter().filter(|&&ratio| ratio > 1.02).count();
    let (median, worst) = (ratios[ratios.len() / 2], ratios[ratios.len() - 1]);
    assert!(ratios.len() > 100 && median < 0.95, "{ratios:.2?}");
    assert!(20 * wider < ratios.len() && worst <= 2.0, "{ratios:.2?}");
}

#[test]
fn on_machines_bounds_hold_and_healthy_ones_pass() {
    assert_sound(0..100, judge_machine);
}

#[test]
#[ignore = "takes minutes: cargo xtask test soak"]
fn soak_logs() {
    assert_logs_are_sound(seeds::fresh(100_000));
}

#[test]
#[ignore = "takes minutes: cargo xtask test soak"]
fn soak_steps_beside_rows() {
    assert_upsets_are_covered(upset_beside_a_row, seeds::fresh(100_000));
}

#[test]
#[ignore = "takes minutes: cargo xtask test soak"]
fn soak_machines() {
    assert_sound(seeds::fresh(2000), judge_machine);
}
