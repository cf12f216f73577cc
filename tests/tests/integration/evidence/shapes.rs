//! Tables of the shapes that an allowance for the bend is most likely to miss.

use std::fmt::Write;

use clockcorr::Clock;
use clockcorr_tests::{
    json::{float, items},
    run::Scratch,
    sim::log::{End, Log, Stamps, Wander},
};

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
