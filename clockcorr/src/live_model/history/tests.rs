//! Checks every answer of the live model against the true clocks of a simulated machine.

use std::{
    hash::{BuildHasher, RandomState},
    ops::Range,
};

use rand::{RngExt, seq::IndexedRandom};

use super::simulation::{MS, Machine, SECOND, Stamp};
use crate::{
    base::{LiveError, Nanos, Ticks},
    conversion::Converted,
    live_model::page::SystemClock::{self, Boottime, Monotonic, Raw, Realtime, Tai},
};

#[track_caller]
fn assert_true(converted: Converted<Nanos>, stamp: &Stamp, clock: SystemClock) {
    let error = converted.value.0.abs_diff(stamp.truth[clock as usize].0);
    assert!(
        error <= converted.bound_ns,
        "{clock:?} at {} ms is {error} ns from {converted:?}",
        stamp.at / MS
    );
}

/// What became of the stamps, for one clock.
#[derive(Debug, Default)]
struct Audit {
    /// Each run of like refusals, in time awake.
    refused: Vec<(LiveError, Range<f64>)>,
    bounds: Vec<u64>,
}

impl Audit {
    fn median_bound(&mut self) -> u64 {
        self.bounds.sort_unstable();
        self.bounds[self.bounds.len() / 2]
    }

    /// Only values around `at` are refused, and those at it are.
    #[track_caller]
    fn assert_refused_only_at(&self, at: f64) {
        assert!(!self.refused.is_empty());
        for (error, during) in &self.refused {
            assert_eq!(*error, LiveError::Jump, "{:?}", self.refused);
            assert!(
                during.start > at - 110.0 * MS && during.end < at + 130.0 * MS,
                "{at}: {during:?}"
            );
        }
    }
}

/// Lets the last stamps be measured. Then each is true or refused, and has the time that it had at
/// once.
#[track_caller]
fn audit(machine: &mut Machine) -> [Audit; 5] {
    let stamps = std::mem::take(&mut machine.stamps);
    machine.run(250.0 * MS);
    machine.stamps.clear();
    SystemClock::ALL.map(|clock| {
        let mut audit = Audit::default();
        let mut previous = None;
        for stamp in &stamps {
            let result = machine.time(clock, stamp.ticks);
            match result {
                Ok(converted) => {
                    assert!(!converted.extrapolated, "{stamp:?}");
                    assert_true(converted, stamp, clock);
                    if let Ok(at_once) = stamp.at_once[clock as usize] {
                        assert_eq!(at_once.value, converted.value);
                    }
                    audit.bounds.push(converted.bound_ns);
                }
                Err(error) if previous == Some(error) => {
                    audit.refused.last_mut().unwrap().1.end = stamp.at;
                }
                Err(error) => audit.refused.push((error, stamp.at..stamp.at)),
            }
            previous = result.err();
        }
        audit
    })
}

#[track_caller]
fn assert_never_backwards(stamps: &[Stamp]) {
    for clock in [Monotonic, Raw, Boottime] {
        let mut latest = Nanos::MIN;
        for stamp in stamps {
            if let Ok(converted) = stamp.at_once[clock as usize] {
                assert!(
                    converted.value >= latest,
                    "{clock:?} at {} ms",
                    stamp.at / MS
                );
                latest = converted.value;
            }
        }
    }
}

#[track_caller]
fn assert_true_at_once(stamps: &[Stamp]) {
    for stamp in stamps {
        for clock in SystemClock::ALL {
            let converted = stamp.at_once[clock as usize].unwrap();
            assert!(converted.extrapolated);
            assert_true(converted, stamp, clock);
        }
    }
}

#[test]
fn a_calm_machine_is_never_refused_and_its_bounds_are_near_a_bracket() {
    // A TSC, and Arm counters of 62.5 and 1 MHz.
    for (ticks_per_ns, limit_ns) in [(2.445_413, 100), (0.0625, 130), (0.001, 3000)] {
        for seed in 0..8 {
            let mut machine = Machine::new(seed);
            machine.ticks_per_ns = ticks_per_ns;
            machine.counter = 1e5 * SECOND * ticks_per_ns;
            machine.steering = 37e-6;
            let mut machine = machine.started();
            machine.late_share = 0.05;
            machine.run(5.0 * SECOND);
            assert_true_at_once(&machine.stamps);
            assert_never_backwards(&machine.stamps);
            for mut audit in audit(&mut machine) {
                assert!(audit.refused.is_empty(), "{:?}", audit.refused);
                assert!(audit.median_bound() < limit_ns, "{}", audit.median_bound());
            }
        }
    }
}

#[test]
fn a_new_value_has_a_bound_that_grows_with_its_age() {
    let mut machine = Machine::new(0).started();
    machine.run(SECOND);
    machine.is_refreshed = false;
    machine.stamps.clear();
    machine.run(500.0 * MS);
    let growth_ppm = |clock: SystemClock| {
        let [first, last] = [10, machine.stamps.len() - 1].map(|index| machine.stamps[index]);
        let bound = |stamp: Stamp| stamp.at_once[clock as usize].unwrap().bound_ns as f64;
        (bound(last) - bound(first)) / (last.at - first.at) * 1e6
    };
    // `tick`, the frequency, `adjtime` and the PLL together.
    assert!((226_000.0..226_100.0).contains(&growth_ppm(Monotonic)));
    assert!((15.0..25.0).contains(&growth_ppm(Raw)));
}

#[test]
fn usual_slews_are_inside_every_bound() {
    for seed in 0..40 {
        let mut machine = Machine::new(seed).started();
        machine.late_share = 0.05;
        for _ in 0..6 {
            let ppm = *[0.3, 5.0, 100.0, 490.0]
                .choose(&mut machine.random)
                .unwrap();
            machine.steering = ppm * machine.random.random_range(-1e-6..1e-6);
            let length = machine.random.random_range(0.25..2.0);
            machine.run(length * SECOND);
        }
        assert_true_at_once(&machine.stamps);
        assert_never_backwards(&machine.stamps);
        assert!(audit(&mut machine).iter().all(|own| own.refused.is_empty()));
    }
}

#[test]
fn a_slew_widens_only_the_bounds_around_its_start() {
    let mut machine = Machine::new(0).started();
    machine.run(5.03 * SECOND);
    machine.steering = 100e-6;
    machine.run(5.0 * SECOND);
    let [_, monotonic, raw, ..] = audit(&mut machine);
    let wide = |audit: &Audit| audit.bounds.iter().filter(|&&bound| bound > 3000).count();
    assert!((100..500).contains(&wide(&monotonic)) && wide(&raw) == 0);
}

#[test]
fn the_fastest_slews_and_the_briefest_are_inside_every_bound() {
    for seed in 0..60 {
        let mut machine = Machine::new(seed).started();
        for _ in 0..4 {
            machine.run(SECOND);
            // chrony's fastest, `adjtime`, the PLL with 300 ms, and all that the kernel allows.
            machine.steering =
                [1.0 / 12.0, 500e-6, 0.075, 0.226][seed % 4] * [1.0, -1.0][seed / 4 % 2];
            let length = *[MS, 30.0 * MS, SECOND].choose(&mut machine.random).unwrap();
            machine.run(length);
            machine.steering = 0.0;
        }
        assert_true_at_once(&machine.stamps);
        assert_never_backwards(&machine.stamps);
        assert!(audit(&mut machine).iter().all(|own| own.refused.is_empty()));
    }
}

#[test]
fn a_clock_that_is_steered_several_times_in_each_gap_is_inside_the_measured_bound() {
    for seed in 0..60 {
        let mut machine = Machine::new(seed).started();
        machine.run(2.0 * SECOND);
        for _ in 0..200 {
            machine.steering = machine.random.random_range(-50e-6..50e-6);
            machine.run([30.0 * MS, 10.0 * MS][seed % 2]);
        }
        assert_true_at_once(&machine.stamps);
        assert_never_backwards(&machine.stamps);
        audit(&mut machine);
    }
}

#[test]
fn a_step_refuses_its_gap_on_the_clocks_that_it_moved() {
    for (seed, step_ns) in (0..60).zip([1, -1, 100_000_000_000, -3_000_000].into_iter().cycle()) {
        let mut machine = Machine::new(seed).started();
        machine.stamp_period = 0.3 * MS;
        machine.run(SECOND + seed as f64 * 1.7 * MS);
        let at = machine.now;
        machine.realtime += step_ns;
        machine.run(SECOND);
        assert_never_backwards(&machine.stamps);
        let audits = audit(&mut machine);
        for clock in [Realtime, Tai] {
            audits[clock as usize].assert_refused_only_at(at);
        }
        for clock in [Monotonic, Raw, Boottime] {
            assert!(audits[clock as usize].refused.is_empty());
        }
    }
}

#[test]
fn a_step_that_is_undone_and_a_new_tai_offset_are_refused_too() {
    let mut machine = Machine::new(0).started();
    machine.run(1030.0 * MS);
    let at = machine.now;
    machine.realtime += 5000;
    machine.run(3.0 * MS);
    machine.realtime -= 5000;
    machine.was_set = true;
    machine.run(SECOND);
    audit(&mut machine)[Realtime as usize].assert_refused_only_at(at);

    machine.run(SECOND);
    let at = machine.now;
    machine.tai_minus_realtime += 1_000_000_000;
    machine.run(SECOND);
    let audits = audit(&mut machine);
    audits[Tai as usize].assert_refused_only_at(at);
    assert!(audits[Realtime as usize].refused.is_empty());
}

#[test]
fn the_history_outlasts_a_suspend_whatever_the_counter_does_in_it() {
    for seed in 0..90 {
        let mut machine = Machine::new(seed).started();
        machine.run(SECOND + seed as f64 * 1.13 * MS);
        let at = machine.now;
        let counter = [None, Some(machine.counter), Some(1e9)][seed % 3];
        let length = [3600.0, 4.0, 0.6, 0.02, 1e-5][seed % 5];
        machine.suspend(length * SECOND, counter);
        machine.run(3.0 * SECOND);
        assert_never_backwards(&machine.stamps);
        for audit in audit(&mut machine) {
            audit.assert_refused_only_at(at);
            // After a short suspend, lines that ran on through it first wait for their clocks.
            let mut last_second = audit.bounds.iter().rev().take(1000);
            assert!(last_second.any(|&bound| bound < 100), "{seed}");
        }
    }
}

#[test]
fn between_a_resume_and_the_next_refresh_nothing_converts() {
    for counter in [None, Some(1e9), Some(2e14 + 1e9)] {
        let mut machine = Machine::new(0).started();
        machine.run(2.0 * SECOND);
        machine.suspend(4.0 * SECOND, counter);
        assert_eq!(
            machine.time(Boottime, machine.ticks()),
            Err(LiveError::Stale)
        );
    }
}

#[test]
fn a_jump_of_the_counter_of_any_size_is_refused_or_inside_the_bound() {
    for seed in 0..200 {
        let mut machine = Machine::new(seed).started();
        machine.run(2.0 * SECOND + seed as f64 * 0.53 * MS);
        let size = 10f64.powf(machine.random.random_range(2.0..11.0));
        machine.counter += if seed % 2 == 0 { size } else { -size };
        machine.run(3.0 * SECOND);
        if seed % 2 == 0 {
            assert_never_backwards(&machine.stamps);
        }
        let refused = &audit(&mut machine)[Monotonic as usize].refused;
        assert!(size < 1e5 || !refused.is_empty(), "{size}");
    }
}

#[test]
fn values_that_the_counter_has_had_twice_are_refused_and_the_rest_convert() {
    let mut machine = Machine::new(0).started();
    let first = machine.counter;
    machine.run(5.0 * SECOND);
    // It starts 2 s before the history, and runs for 3 s into it.
    machine.suspend(
        10.0 * SECOND,
        Some(first - 2.0 * SECOND * machine.ticks_per_ns),
    );
    machine.run(4.7 * SECOND);
    let stamps = machine.stamps.clone();
    audit(&mut machine);
    let at = |seconds: f64| {
        let stamp = stamps.iter().find(|stamp| stamp.at > seconds * SECOND);
        machine.time(Monotonic, stamp.unwrap().ticks).err()
    };
    let jump = Some(LiveError::Jump);
    assert_eq!([1.0, 4.5, 6.0, 8.0].map(at), [jump, None, None, jump]);
    machine.run(3.0 * SECOND);
    assert!(machine.time(Monotonic, machine.ticks()).is_ok());
}

#[test]
fn a_counter_that_changes_its_frequency_is_followed() {
    let mut machine = Machine::new(0).started();
    machine.run(1050.0 * MS);
    machine.ticks_per_ns *= 1.25;
    machine.run(2.0 * SECOND);
    let mut audits = audit(&mut machine);
    assert!(
        audits[1]
            .refused
            .iter()
            .all(|(_, during)| during.end < 1.3 * SECOND)
    );
    assert!(audits[1].median_bound() < 100);
}

#[test]
fn a_stalled_refresher_makes_every_value_stale_and_leaves_a_hole() {
    let mut machine = Machine::new(0).started();
    machine.run(SECOND);
    let early = machine.stamps[0].ticks;
    machine.is_refreshed = false;
    machine.run(3.0 * SECOND);
    for ticks in [early, machine.ticks()] {
        assert_eq!(machine.time(Monotonic, ticks), Err(LiveError::Stale));
    }
    machine.is_refreshed = true;
    machine.run(SECOND);
    assert_never_backwards(&machine.stamps);
    let refused = &audit(&mut machine)[Monotonic as usize].refused;
    let [(LiveError::OutOfRange, hole)] = &refused[..] else {
        panic!("{refused:?}");
    };
    assert!(
        hole.start > 0.9 * SECOND && hole.end < 4.1 * SECOND,
        "{hole:?}"
    );
}

#[test]
fn cpus_out_of_step_refuse_everything_and_take_the_history_with_them() {
    let mut machine = Machine::new(0).started();
    machine.run(SECOND);
    let early = machine.stamps[0].ticks;
    machine.are_cpus_out_of_step = true;
    machine.run(2.0 * SECOND);
    let during = machine.ticks();
    for ticks in [early, during] {
        assert_eq!(machine.time(Raw, ticks), Err(LiveError::CpusOutOfStep));
    }
    machine.run(SECOND);
    machine.are_cpus_out_of_step = false;
    machine.run(SECOND);
    for ticks in [early, during] {
        assert_eq!(machine.time(Raw, ticks), Err(LiveError::OutOfRange));
    }
    assert!(machine.time(Raw, machine.ticks()).is_ok());
}

#[test]
fn ten_minutes_are_kept_and_older_values_and_future_ones_are_refused() {
    let mut machine = Machine::new(0).started();
    machine.stamp_period = 300.0 * MS;
    for minute in 0..30 {
        machine.steering = f64::from(minute % 3) * 20e-6;
        machine.run(60.0 * SECOND);
    }
    let refused = &audit(&mut machine)[Realtime as usize].refused;
    let [(LiveError::OutOfRange, old)] = &refused[..] else {
        panic!("{refused:?}");
    };
    let kept_minutes = (machine.now - old.end) / SECOND / 60.0;
    assert!((13.0..14.0).contains(&kept_minutes), "{kept_minutes}");
    for ticks in [
        Ticks(0),
        machine.ticks().plus(3_000_000_000),
        Ticks(u64::MAX),
    ] {
        assert_eq!(machine.time(Realtime, ticks), Err(LiveError::OutOfRange));
    }
}

/// Faults of every kind, as close together as chance has it.
fn audit_mixed(seeds: Range<usize>) {
    for seed in seeds {
        println!("seed {seed}");
        let mut machine = Machine::new(seed);
        machine.bracket_ns = [40.0, 2000.0][seed % 2];
        let mut machine = machine.started();
        machine.late_share = 0.1;
        let mut steered = 0.0;
        for _ in 0..12 {
            let pause = 10f64.powf(machine.random.random_range(6.5..9.3));
            machine.run(pause);
            let size = 10f64.powf(machine.random.random_range(6.0..10.0));
            match machine.random.random_range(0..7) {
                // Two changes that undo each other within a gap are beyond any bound.
                0 if machine.now - steered > 0.4 * SECOND => {
                    machine.steering = machine.random.random_range(-500e-6..500e-6);
                    steered = machine.now;
                }
                1 => machine.realtime += machine.random.random_range(-1_000_000..1_000_000),
                2 => machine.suspend(size, None),
                3 => machine.suspend(size, Some(machine.counter)),
                // Two jumps of the counter within a gap are beyond any bound too.
                4 => {
                    machine.run(150.0 * MS);
                    machine.counter += size * machine.random.random_range(-1.0..1.0);
                    machine.run(150.0 * MS);
                }
                5 => {
                    machine.is_refreshed = false;
                    machine.run(size.min(2.0 * SECOND));
                    machine.is_refreshed = true;
                    steered = machine.now;
                }
                _ => {}
            }
        }
        machine.late_share = 0.0;
        audit(&mut machine);
    }
}

#[test]
fn whatever_happens_a_value_is_true_or_refused() {
    audit_mixed(0..100);
    // Two suspends in one gap, and then a jump back to between them.
    audit_mixed(4110..4111);
    // A jump back, and then two suspends in one gap that pass over the values before it.
    audit_mixed(3_398_797_292..3_398_797_293);
}

#[test]
#[ignore = "takes minutes: cargo xtask test soak"]
fn soak_live_models() {
    // A failure shows each seed that was printed, and the last is the one to repeat.
    let number = |name| Some(std::env::var(name).ok()?.parse().expect("it is a number"));
    let fresh = || usize::try_from(RandomState::new().hash_one(0) >> 32).unwrap();
    let first = number("CLOCKCORR_SEED").unwrap_or_else(fresh);
    audit_mixed(first..first + number("CLOCKCORR_SEEDS").unwrap_or(20_000));
}
