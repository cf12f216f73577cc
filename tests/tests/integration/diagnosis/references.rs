//! Which oscillators can judge the counter's rate.

use clockcorr::{
    Clock, Nanos,
    internals::{Batch, LogLine, Observation, Sample, SampleSource, Start},
};
use clockcorr_tests::{
    MILLISECOND, SECOND,
    json::{Report, assert_mentions},
    run::Scratch,
    sim::{Fault, Machine, Truth, write_observations},
};

use crate::common::stated_bound_ns;

/// Ten seconds of a counter that is `error` of its declared rate off.
fn counter_off_by(error: f64) -> Machine {
    Machine {
        duration_ns: 10 * SECOND,
        period_ns: 10 * MILLISECOND,
        hz: 2.4e9 * (1.0 + error),
        ..Machine::default()
    }
}

/// Adds an RTC whose nth edge comes at `edge(n)` seconds of true time.
fn with_rtc(machine: Machine, edge: impl Fn(f64) -> f64) -> Machine {
    let truth = Truth::new(&machine);
    let sample = |second: i64| {
        let t = edge(second as f64) * 1e9;
        let time = (1_800_000_000 + second) * SECOND;
        let error_ns = second * 7919 % 300 * 1000 - 150_000;
        Sample {
            cpu: 0,
            counter: truth.counter(t + error_ns as f64, 0),
            before: Nanos(time - 170_000),
            after: Nanos(time + 170_000),
            at: truth.read(Clock::Monotonic, t, 0),
        }
    };
    let batch = Batch {
        clock: Clock::Rtc,
        source: SampleSource::User,
        samples: (1..machine.duration_ns / SECOND).map(sample).collect(),
    };
    Machine {
        extra: vec![Observation::Samples(batch)],
        ..machine
    }
}

fn with_start(machine: &Machine, edit: impl Fn(&mut Start)) -> Report {
    machine.edited_report(|observation| {
        if let Observation::Start(start) = observation {
            edit(start);
        }
    })
}

#[test]
fn the_rtc_passes_a_right_counter_and_fails_a_wrong_one() {
    let right = with_rtc(counter_off_by(30e-6), |n| n).unchecked_report();
    right.assert_healthy();
    assert_mentions(right.check("rate"), &["pass", "against rtc"]);
    for (error, size) in [(-0.015, "-150"), (0.0008, "+")] {
        let wrong = with_rtc(counter_off_by(error), |n| n).unchecked_report();
        wrong.assert_only(&["rate"], &[]);
        assert_mentions(wrong.finding("against rtc"), &[size, "cannot prove"]);
    }
}

#[test]
fn an_rtc_that_is_set_raises_no_alarm_and_hides_no_fault() {
    for set_at in 2..9 {
        for set_by in [0.0005, 0.002, -0.004, 0.03, -0.4] {
            let edge = |n: f64| if n < f64::from(set_at) { n } else { n + set_by };
            let report = with_rtc(counter_off_by(0.0), edge).unchecked_report();
            report.assert_healthy();
            assert!(report.events("step").is_empty(), "{}", report.digest());
            with_rtc(counter_off_by(0.015), edge)
                .unchecked_report()
                .assert_only(&["rate"], &[]);
        }
    }
}

#[test]
fn a_setting_that_looks_like_an_edge_leaves_the_rest_to_judge_by() {
    let edge = |n: f64| match n {
        ..4.5 => n,
        ..5.5 => n - 0.7,
        _ => n - 1.2,
    };
    let report = with_rtc(counter_off_by(0.015), edge).unchecked_report();
    report.assert_only(&["rate"], &[]);
}

#[test]
fn an_rtc_that_is_too_coarse_to_contradict_a_daemon_does_not_outvote_it() {
    let machine = Machine {
        synchronised: true,
        faults: vec![(0, Fault::Steer { ppb: -215_000.0 })],
        ..counter_off_by(215e-6)
    };
    let report = with_rtc(machine, |n| n * (1.0 - 30e-6)).unchecked_report();
    report.assert_only(&[], &["rate"]);
    report.finding("against the time daemon");
}

#[test]
fn a_bad_rtc_is_outvoted_by_a_daemon_that_has_settled() {
    let machine = Machine {
        synchronised: true,
        faults: vec![(0, Fault::Steer { ppb: 12_000.0 })],
        ..counter_off_by(-12e-6)
    };
    let report = with_rtc(machine, |n| n * 1.03).unchecked_report();
    report.assert_healthy();
    report.finding("rtc is the likely one");
}

#[test]
fn the_rtc_is_a_clock_to_convert_to_and_stays_out_of_perfetto() {
    let (scratch, machine) = (Scratch::default(), with_rtc(counter_off_by(0.0), |n| n));
    let mut recording = Vec::new();
    let (rtc, rest): (Vec<_>, Vec<_>) =
        machine.observations().partition(|o| *o == machine.extra[0]);
    let (end, rest) = rest.split_last().unwrap();
    write_observations(
        [rest, &rtc, std::slice::from_ref(end)].concat().into_iter(),
        &mut recording,
    );
    scratch.write("x.mcap", recording);
    let counter = Truth::new(&machine).counter(4.5e9, 0);
    let ran = scratch.run(&format!(
        "convert x.mcap --from tsc --to rtc --format json {counter}"
    ));
    let converted = Report::parse(ran.exits(0).as_bytes());
    let [time, bound] =
        ["output", "bound_ns"].map(|key| clockcorr_tests::json::int(&converted[key]));
    assert!(
        (time - 1_800_000_004_500_000_000).abs() <= bound && bound < 2_000_000,
        "{converted:?}"
    );

    let exported = scratch.run("export x.mcap --format perfetto -o x.pftrace");
    assert!(stated_bound_ns(&exported.stderr) < 2000, "{exported:?}");
}

#[test]
fn the_timer_that_the_counter_was_calibrated_against_cannot_pass_it() {
    let on_hpet = Machine {
        clocksource: "hpet",
        ..Machine::default()
    };
    on_hpet.report().assert_passed(&["rate"]);
    let unstated = with_start(&on_hpet, |start| start.host.declared = None);
    let refined = Machine {
        extra: vec![Observation::KernelLog(LogLine {
            logged: Nanos(SECOND),
            text: "tsc: Refined TSC clocksource calibration: 2400.000 MHz".to_owned(),
        })],
        ..on_hpet
    };
    for report in [unstated, refined.report()] {
        assert_mentions(
            report.check("rate"),
            &["unavailable", "cannot compare with hpet"],
        );
    }
}

#[test]
fn a_boot_option_is_the_cause_only_of_the_frequency_that_it_gave() {
    let machine = with_rtc(counter_off_by(0.015), |n| n);
    let blames_option = |option: &str| {
        let report = with_start(&machine, |start| {
            start.host.boot_options = vec![option.to_owned()];
        });
        report
            .finding("against rtc")
            .to_string()
            .contains("tsc_early_khz")
    };
    assert!(blames_option("tsc_early_khz=2400000"));
    assert!(!blames_option("tsc_early_khz=2410000") && !blames_option("nohpet"));
}

#[test]
fn advice_names_a_ptp_clock_only_where_there_is_one() {
    let rate = |clocks: &[&str]| {
        let names = clocks.iter().map(|&name| name.to_owned());
        let report = with_start(&Machine::default(), |start| {
            start.host.ptp_clocks = Some(names.clone().collect());
        });
        report.check("rate").to_string()
    };
    assert_mentions(&rate(&["ptp3"]), &["--ptp /dev/ptp3"]);
    assert!(!rate(&[]).contains("ptp"));
}

#[test]
fn a_ptp_clock_far_from_the_wall_clock_is_on_the_first_screen() {
    let scratch = Scratch::with_recording(&Machine {
        ptp_speed: Some(1.0),
        ..Machine::with(&[
            (0, Fault::PtpStep(-70_000_037 * SECOND)),
            (550, Fault::Offline(1)),
            (1450, Fault::Step(MILLISECOND)),
            (2050, Fault::Suspend(SECOND)),
        ])
    });
    let ran = scratch.run("report x.mcap");
    assert_mentions(ran.exits(0), &["(70,000,000 s) ahead of ptp0"]);
    assert!(ran.stdout.lines().count() < 24, "{}", ran.stdout);
}
