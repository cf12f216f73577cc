//! What time daemons do, and what it says about the machine. Real ones run in `guests::daemons`.

#![expect(
    clippy::cast_possible_truncation,
    clippy::cast_sign_loss,
    reason = "small, positive figures"
)]

use clockcorr::internals::{Observation, Span, Timex};
use clockcorr_tests::{
    MILLISECOND, SECOND,
    json::{Report, assert_mentions, int},
    sim::{Fault, Machine},
};

fn steered(ppm: f64, synchronised: bool) -> Machine {
    Machine {
        synchronised,
        ..Machine::with(&[(0, Fault::Steer { ppb: ppm * 1e3 })])
    }
}

fn with_timex(machine: &Machine, mut edit: impl FnMut(f64, &mut Timex)) -> Report {
    let mut first = None;
    machine.edited_report(|observation| {
        if let Observation::Poll(poll) = observation {
            let elapsed_s = (poll.at.0 - *first.get_or_insert(poll.at.0)) as f64 / 1e9;
            edit(elapsed_s, poll.timex.as_mut().unwrap());
        }
    })
}

/// The kernel's PLL with time constant 1 and `freq` at its limit, handed `offsets` 32 s apart.
fn pll(offsets: &[f64], duration_s: i64) -> Report {
    let left_at =
        |second: i64| offsets[(second / 32) as usize] * 0.875f64.powi((second % 32) as i32);
    let rate = |second: i64| {
        (
            second * SECOND,
            Fault::Unreported {
                ppb: 5e5 + left_at(second) / 8.0,
            },
        )
    };
    let machine = Machine {
        duration_ns: duration_s * SECOND,
        period_ns: 20 * MILLISECOND,
        synchronised: true,
        faults: (0..duration_s).map(rate).collect(),
        ..Machine::default()
    };
    with_timex(&machine, |elapsed_s, timex| {
        let second = (elapsed_s as i64).min(duration_s - 1);
        (timex.freq, timex.constant) = (500 << 16, 1);
        timex.offset_ns = (left_at(second) * 0.875) as i64;
    })
}

#[test]
fn an_offset_in_the_pll_passes_although_freq_is_at_its_limit() {
    for offset_ms in [5.0, 40.0, 300.0] {
        let report = pll(&[offset_ms * 1e6], 30);
        report.assert_healthy();
        assert_mentions(report.check("ntp"), &["pass", "worked off"]);
    }
}

#[test]
fn offsets_that_keep_coming_at_one_rate_are_a_wrong_frequency() {
    // 500 ppm of `freq`, and 32 ms in 32 s.
    let report = pll(&[32e6; 5], 140);
    report.assert_only(&["rate", "ntp"], &[]);
    assert!(pll(&[390e6; 5], 140)["models"][0]["cpu"].is_null());
    assert_mentions(report.check("rate"), &["time daemon"]);
    let summary = report.check("rate")["summary"].as_str().unwrap();
    let ppm: f64 = summary.split(' ').nth(2).unwrap().parse().unwrap();
    assert!((ppm + 1484.0).abs() < 50.0, "{summary}");
    pll(&[1e6, 40e6, 300e6, -16e6, 8e6], 140).assert_healthy();
}

#[test]
fn a_standing_correction_is_the_counters_fault_only_if_the_daemon_is_synchronised() {
    for (ppm, size) in [(700.0, "700 ppm"), (-1500.0, "1500 ppm")] {
        let adrift = steered(ppm, false).report();
        adrift.assert_only(&["ntp"], &[]);
        assert_mentions(
            adrift.finding(size),
            &["not synchronised", "Nothing in the recording shows which"],
        );

        let following = steered(ppm, true).report();
        following.assert_only(&["rate", "ntp"], &[]);
        following.finding("against the time daemon");
    }
    steered(300.0, true).report().assert_only(&[], &["rate"]);
    let ordinary = steered(-45.0, true).report();
    ordinary.assert_healthy();
    assert_eq!(ordinary.check("rate")["status"], "unavailable");
}

#[test]
fn a_reference_says_whether_the_counter_or_the_daemon_is_wrong() {
    for synchronised in [false, true] {
        let machine = Machine {
            ptp_speed: Some(1.0),
            ..steered(700.0, synchronised)
        };
        let report = machine.report();
        report.assert_only(&["ntp"], &[]);
        report.finding("so it does not need that correction");

        let slow = Machine {
            hz: machine.declared_hz * (1.0 - 700e-6),
            ..machine
        };
        let report = slow.report();
        report.assert_only(&["rate", "ntp"], &[]);
        report.finding("-700 ppm");
    }
}

#[test]
fn chronys_slews_pass_for_as_long_as_its_stated_error_can_account_for_them() {
    let stating = |error_us| {
        with_timex(&steered(1000.0, false), |_, timex| {
            timex.estimated_error_us = Some(error_us);
        })
    };
    stating(40_000).assert_healthy();
    stating(100).assert_only(&["rate", "ntp"], &[]);
    steered(-83_333.3, true).report().assert_healthy();
    let unstated = steered(-83_333.3, false).report();
    unstated.assert_only(&[], &["ntp"]);
    unstated.finding("an offset of over 16 s");
}

#[test]
fn an_unset_tai_offset_is_noted() {
    let report = Machine::default().edited_report(|observation| {
        if let Observation::Poll(poll) = observation {
            poll.offsets.tai = poll.offsets.realtime;
        }
    });
    report.assert_healthy();
    report.finding("TAI offset is unset");
    assert_eq!(int(&report["daemon"]["tai_offset_s"]), 0);
}

#[test]
fn a_wall_clock_that_keeps_being_set_warns() {
    let steps = [550, 1550, 2550].map(|ms| (ms, Fault::Step(-300 * MILLISECOND)));
    Machine::with(&steps[..2]).report().assert_healthy();
    let report = Machine::with(&steps).report();
    report.assert_only(&[], &["continuity"]);
    assert_mentions(report.finding("keeps setting"), &["3 times", "-900 ms"]);
}

#[test]
fn only_one_second_at_midnight_is_a_leap_second() {
    // The simulated wall clock starts at 08:00.
    let says_leap = |step_ns, hours_later: i64| {
        let report = Machine::with(&[(2000, Fault::Step(step_ns))]).edited_report(|observation| {
            if let Observation::Poll(poll) = observation {
                for offset in [&mut poll.offsets.realtime, &mut poll.offsets.tai] {
                    offset.min = Span(offset.min.0 + (hours_later * 3600 - 2) * SECOND);
                    offset.max = offset.min;
                }
            }
        });
        report
            .finding("realtime stepped")
            .to_string()
            .contains("leap")
    };
    assert!(says_leap(-SECOND, 16));
    assert!(!says_leap(-SECOND, 3) && !says_leap(-3840 * MILLISECOND, 16));
}

/// As chrony does it: at its top rate, and then by half as much at each poll.
#[test]
fn a_slowly_sampled_slew_passes_wherever_the_recording_ends() {
    let steer = |index: i32| {
        let ppb = 8.3333e7 * 0.5f64.powi(index);
        (
            1_230_000_000 + i64::from(index) * 507 * MILLISECOND,
            Fault::Steer { ppb },
        )
    };
    for polls in 12..80 {
        let machine = Machine {
            duration_ns: polls * 100 * MILLISECOND,
            period_ns: 100 * MILLISECOND,
            faults: (0..12).map(steer).collect(),
            ..Machine::default()
        };
        with_timex(&machine, |_, timex| {
            timex.estimated_error_us = Some((timex.tick - 10_000) * 100 + timex.freq / 65_536);
        })
        .assert_healthy();
        // Older recordings lack the error, and the slew is told by not holding its rate.
        if polls > 60 {
            machine.unchecked_report().assert_healthy();
        }
    }
}
