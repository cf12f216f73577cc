//! The fit against simulated truth. `Machine::report` itself fails if any bound misses the truth.

use clockcorr::{Clock, Model, TableOptions, internals::Observation};
use clockcorr_tests::{
    MILLISECOND, SECOND,
    json::{Report, float, int, items},
    sim::{Fault, Machine, Truth},
};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// A daemon that changes the rate every `every_ms`, by up to `wander_ppb`, around `ppb`.
pub fn disciplined(seed: u64, seconds: i64, every_ms: i64, ppb: f64, wander_ppb: f64) -> Machine {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let steer = |index| {
        (
            index * every_ms * MILLISECOND,
            Fault::Steer {
                ppb: ppb + random.random_range(-wander_ppb..wander_ppb),
            },
        )
    };
    Machine {
        seed,
        duration_ns: seconds * SECOND,
        faults: (0..seconds * 1000 / every_ms).map(steer).collect(),
        ..Machine::default()
    }
}

#[test]
fn two_hundred_healthy_machines_pass() {
    for seed in 0..200 {
        let machine = match seed % 10 {
            0 => Machine {
                cpus: 256,
                duration_ns: SECOND / 2,
                ..Machine::default()
            },
            1 => disciplined(seed, 8, 1000, 31_000.0, 300.0),
            2 => disciplined(seed, 8, 2700, -12_000.0, 8000.0),
            3 => disciplined(seed, 8, 1000, 45_000.0, 30.0),
            4 => Machine {
                interrupted: 0.2,
                ..Machine::with(&[(900, Fault::Stall(80 * MILLISECOND))])
            },
            5 => Machine::with(&[
                (700, Fault::Throttle(600 * MILLISECOND)),
                (2000, Fault::Throttle(900 * MILLISECOND)),
            ]),
            6 => Machine::arm([13e6, 19.2e6, 24e6, 62.5e6][(seed / 10 % 4) as usize]),
            7 => Machine {
                page_error_ns: None,
                ptp_speed: Some(1.000_04),
                ..Machine::default()
            },
            8 => Machine {
                clocksource: "hpet",
                cpus: 5,
                cpu_stride: 3,
                ..Machine::default()
            },
            _ => Machine {
                first_counter: u64::MAX - (1 << 40),
                cpus: 1,
                period_ns: 20 * MILLISECOND,
                ..Machine::default()
            },
        };
        let report = Machine { seed, ..machine }.report();
        report.assert_healthy();
        assert!(
            items(&report["models"])
                .iter()
                .all(|model| model["cpu"].is_null()),
            "seed {seed} has a model per CPU"
        );
        assert!(
            report.events("counter_jump").is_empty() && report.events("step").is_empty(),
            "{}",
            report.digest()
        );
    }
}

#[test]
fn the_rate_uncertainty_covers_the_truth_nineteen_times_in_twenty() {
    let covers = |seed: &u64| {
        let machine = Machine {
            seed: *seed,
            duration_ns: SECOND / 2,
            ..Machine::default()
        };
        let report = machine.report();
        let segment = &report.segments("monotonic")[0];
        (float(&segment["hz"]) - machine.declared_hz).abs() <= float(&segment["hz_uncertainty"])
    };
    // 380 are expected, with a standard deviation of 4.4.
    let covered = (0..400).filter(covers).count();
    assert!((367..=393).contains(&covered), "{covered} of 400");
}

#[test]
fn a_steady_clock_is_one_tight_segment_with_its_drift() {
    let report = Machine {
        clocksource: "hpet",
        ..Machine::default()
    }
    .report();
    let [segment] = report.segments("monotonic") else {
        panic!("{}", report.digest())
    };
    // The counter is 5.417 ppm faster than declared, so a true clock loses on it.
    assert!(
        (float(&segment["drift_ppb"]) + 5416.6).abs() < 5.0,
        "{segment}"
    );
    assert!(int(&Machine::default().report().segments("monotonic")[0]["bound_ns"]) < 60);
}

#[test]
fn a_slew_is_sized_and_placed_whatever_its_size() {
    for (ppb, widest_ms) in [(100_000.0, 5), (-2000.0, 150), (250.0, 1500)] {
        for seed in 0..10 {
            let report = Machine {
                seed,
                ..Machine::with(&[(2000, Fault::Steer { ppb })])
            }
            .report();
            let (slew, at) = (report.event("slew"), 2_000_010_833);
            assert!(
                (float(&slew["size_ppb"]) / ppb - 1.0).abs() < 0.01,
                "{slew}"
            );
            let (earliest, latest) = (int(&slew["earliest_ns"]), int(&slew["latest_ns"]));
            assert!(
                (earliest..=latest).contains(&at) && latest - earliest < widest_ms * 1_000_000,
                "{slew}"
            );
            assert_eq!(
                (
                    report.segments("monotonic").len(),
                    report.segments("monotonic_raw").len()
                ),
                (2, 1)
            );
            report.assert_healthy();
        }
    }
}

#[test]
fn one_bad_read_splits_nothing_wherever_it_falls_and_however_small() {
    // The very first read has no neighbour before it, and is a jump for all that can be told.
    for at_us in [500, 1000, 1500, 2500, 4000, 9000, 400_000, 999_000] {
        for ticks in [130, -160, 250, -400, -2048, 1 << 55] {
            let faults = vec![(at_us * 1000, Fault::BadRead(ticks))];
            let report = Machine {
                faults,
                duration_ns: SECOND,
                ..Machine::default()
            }
            .report();
            assert_eq!(
                report.segments("monotonic").len(),
                1,
                "{ticks} at {at_us} us: {}",
                report.digest()
            );
            assert!(
                items(&report["events"]).is_empty(),
                "{ticks} at {at_us} us: {}",
                report.digest()
            );
        }
    }
}

#[test]
fn a_thread_that_is_held_up_after_reading_a_side_clock_splits_nothing() {
    for delay_ms in [8, 18, 28, 48] {
        let mut batches = 0;
        let report = Machine::default().edited_report(|observation| {
            if let Observation::Samples(batch) = observation
                && batch.clock == Clock::Perf
            {
                batches += 1;
                if batches % 7 == 3 {
                    // Its thread takes no other sample while it waits.
                    let mut late = batch.samples.remove(1);
                    late.at.0 += delay_ms * MILLISECOND;
                    batch
                        .samples
                        .retain(|other| other.cpu != late.cpu || other.at > late.at);
                    batch.samples.push(late);
                    batch.samples.sort_by_key(|sample| sample.at);
                }
            }
        });
        report.assert_healthy();
        assert_eq!(report.segments("perf").len(), 1, "{}", report.digest());
        assert!(items(&report["events"]).is_empty(), "{}", report.digest());
    }
}

#[test]
fn a_cpu_whose_samples_come_polls_late_makes_no_jump_and_hides_none() {
    let machines = [Machine::default(), Machine::arm(62.5e6)];
    for (machine, late_ms) in machines
        .iter()
        .flat_map(|own| [100, 700, 2500].map(|ms| (own, ms)))
    {
        for from_ms in (150..2500).step_by(200) {
            let with = |fault| {
                let mut faults = vec![
                    (
                        from_ms * MILLISECOND,
                        Fault::HeldBack(1, late_ms * MILLISECOND),
                    ),
                    ((from_ms - 30) * MILLISECOND, fault),
                ];
                faults.sort_by_key(|fault| fault.0);
                Machine {
                    faults,
                    duration_ns: 6 * SECOND,
                    ..machine.clone()
                }
                .report()
            };
            let slewed = with(Fault::Steer { ppb: 100_000.0 });
            slewed.assert_healthy();
            assert_eq!(items(&slewed["events"]).len(), 1, "{}", slewed.digest());
            let jumped = with(Fault::CounterJump(1 << 20));
            assert_eq!(
                jumped.events("counter_jump").len(),
                1,
                "{}",
                jumped.digest()
            );
        }
    }
}

#[test]
fn a_kernel_pll_gives_one_event_and_boundedly_many_segments() {
    let machine = Machine {
        period_ns: 10 * MILLISECOND,
        ..disciplined(7, 900, 1000, 11_574.0, 900.0)
    };
    let report = machine.report();
    report.assert_healthy();
    assert!(
        int(&report.event("slew")["count"]) > 200,
        "{}",
        report.digest()
    );
    assert!(report.segments("monotonic").len() <= 128);
}

#[test]
fn a_short_counter_is_followed_across_its_wrap() {
    let machine = Machine {
        first_counter: (1 << 56) - 48_000_000,
        ..Machine::arm(24e6)
    };
    let report = machine.report();
    report.assert_healthy();
    report.assert_passed(&["userpage", "kernel_conversion", "bpf_clock"]);
    assert_eq!(report.segments("perf").len(), 1);
    assert_eq!(report["models"][0]["source"], "userspace");
}

#[test]
fn a_daemon_that_steers_between_any_two_samples_raises_no_alarm() {
    for (seed, (every_ms, period_ms)) in (0..12).zip([(50, 1), (50, 100), (500, 1000)].repeat(4)) {
        let machine = Machine {
            period_ns: period_ms * MILLISECOND,
            ..disciplined(seed, 4 + period_ms / 10, every_ms, 0.0, 50_000.0)
        };
        machine
            .report()
            .assert_passed(&["counter_glitch", "continuity", "sampling"]);
    }
}

#[test]
fn a_setting_that_every_poll_happens_to_see_is_no_standing_correction() {
    // A window of the check ends at every tenth poll, and the mean rate is zero.
    let steer = |index: i64| {
        let ppb = if index % 2 == 0 { 500e3 } else { -500e3 };
        (index * 100 + 50, Fault::Steer { ppb })
    };
    let faults: Vec<_> = (0..39).map(steer).collect();
    Machine::with(&faults).report().assert_passed(&["ntp"]);
}

#[test]
fn values_in_a_lost_chunk_of_a_steered_recording_are_marked_and_true() {
    for seed in 0..8 {
        let machine = disciplined(seed, 8, 200, 0.0, 5000.0);
        let mut bytes = machine.recording();
        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
        let model = Model::read(bytes.as_slice(), &TableOptions::default()).unwrap();
        let report = Report::parse(model.report_json().as_bytes());
        report.assert_only(&[], &["sampling"]);

        let (converter, truth) = (
            model.converter(Clock::Monotonic, None).unwrap(),
            Truth::new(&machine),
        );
        let mut marked = 0;
        for t in (1..7999).map(|ms| f64::from(ms) * 1e6) {
            let answer = converter.time(truth.counter(t, 0)).unwrap();
            let error = answer
                .value
                .0
                .abs_diff(truth.read(Clock::Monotonic, t, 0).0);
            assert!(
                error <= answer.bound_ns && answer.bound_ns != u64::MAX,
                "seed {seed} at {t}: {error}, {answer:?}"
            );
            marked += i32::from(answer.interpolated);
        }
        assert!((300..1000).contains(&marked), "{marked}");
    }
}
