//! Faults from public bug reports, simulated. Each must get its own finding and no other.

use clockcorr::{
    Clock, Nanos, Ticks,
    internals::{
        CpuSync, GlitchScan, LogLine, Observation, Sample, SampleSource, Span, TimeNamespace,
    },
};
use clockcorr_tests::{
    MILLISECOND, SECOND,
    json::{assert_mentions, float, int, items},
    sim::{Fault, Machine},
};

#[test]
fn a_healthy_machine_passes_every_check_that_has_evidence() {
    let report = Machine {
        ptp_speed: Some(1.0),
        ..Machine::default()
    }
    .report();
    assert!(
        items(&report["checks"])
            .iter()
            .all(|check| check["status"] == "pass"),
        "{}",
        report.digest()
    );
    assert!(items(&report["findings"]).is_empty() && items(&report["events"]).is_empty());
    assert_mentions(
        Machine::default().report().check("rate"),
        &["unavailable", "no clock to compare"],
    );
}

#[test]
fn the_first_cpu_is_named_when_it_is_the_one_behind() {
    let machine = Machine {
        cpus: 4,
        clocksource: "hpet",
        skews: vec![(0, -3_840_000_000, 0.0)],
        ..Machine::default()
    };
    let report = machine.report();
    report.assert_only(&["cpu_sync"], &[]);
    report.finding("CPU 0 is 1.6 s behind all the others");
    assert!(
        (int(&report["cpus"][0]["offset_ticks_min"])..=int(&report["cpus"][0]["offset_ticks_max"]))
            .contains(&3_840_000_000)
    );
    assert_eq!(
        items(&report["models"])
            .iter()
            .filter(|model| model["clock"] == "monotonic")
            .count(),
        4
    );
}

#[test]
fn a_small_warp_fails_although_every_fit_agrees() {
    let report = Machine {
        skews: vec![(1, 220, 0.0)],
        ..Machine::default()
    }
    .report();
    report.assert_only(&["cpu_sync"], &[]);
    assert_mentions(report.finding("CPU 1"), &["steady", "either may be"]);
    assert!(report["models"][0]["cpu"].is_null());
}

#[test]
fn one_odd_cpu_of_many_keeps_true_bounds_at_any_offset() {
    for ticks in [900, 3000, 50_000, -50_000_000] {
        let machine = Machine {
            cpus: 16,
            clocksource: "hpet",
            skews: vec![(2, ticks, 0.0)],
            duration_ns: SECOND,
            ..Machine::default()
        };
        let report = machine.report();
        report.assert_only(&["cpu_sync"], &[]);
        assert_mentions(report.finding("CPU 2"), &["all the others"]);
    }
}

#[test]
fn a_skewed_cpu_keeps_true_bounds_even_with_few_samples_of_its_own() {
    for ticks in [600, 1200, 2000] {
        let machine = Machine {
            cpus: 256,
            duration_ns: SECOND,
            skews: vec![(77, ticks, 0.0)],
            ..Machine::default()
        };
        machine.report().assert_only(&["cpu_sync"], &[]);
    }
}

#[test]
fn an_offset_that_grows_is_said_to() {
    let report = Machine {
        clocksource: "hpet",
        skews: vec![(1, 0, 5000.0)],
        page_error_ns: None,
        ..Machine::default()
    }
    .unchecked_report();
    report.assert_only(&["cpu_sync"], &[]);
    assert_eq!(report["cpus"][0]["growing"], true);
    report.finding("different rates");
}

#[test]
fn an_unreachable_cpu_is_reported_and_not_passed() {
    let report = Machine::default().edited_report(|event| {
        if let Observation::CpuSync(sync) = event {
            *sync = CpuSync {
                offsets: Vec::new(),
                unreachable: [1].into_iter().collect(),
                ..sync.clone()
            };
        }
    });
    assert_mentions(report.check("cpu_sync"), &["unavailable", "CPU 1"]);
}

#[test]
fn a_watchdog_verdict_from_long_ago_is_decoded() {
    let log = [
        "clocksource: timekeeping watchdog on CPU1: Marking clocksource 'tsc' as unstable because \
         the skew is too large:",
        "clocksource: 'acpi_pm' wd_nsec: 495000000 wd_now: 7a3b wd_last: 6a3b mask: ffffff",
        "clocksource: 'tsc' cs_nsec: 496000000 cs_now: 9f00 cs_last: 1f00 mask: ffffffffffffffff",
    ];
    let extra = log
        .map(|text| {
            Observation::KernelLog(LogLine {
                logged: Nanos(2400 * SECOND),
                text: text.to_owned(),
            })
        })
        .into();
    let report = Machine {
        clocksource: "acpi_pm",
        extra,
        ..Machine::default()
    }
    .report();
    report.assert_only(&[], &["continuity"]);
    assert_mentions(
        report.event("clocksource"),
        &["gained 1 ms on acpi_pm in 495 ms"],
    );
    assert_mentions(
        report.finding("watchdog"),
        &["20 min before the run", "in step and free of jumps"],
    );
}

#[test]
fn a_clocksource_switch_is_one_event_with_its_change_of_rate() {
    let report = Machine::with(&[(2050, Fault::Switch("acpi_pm"))]).report();
    report.assert_only(&[], &["continuity"]);
    assert_eq!(items(&report["events"]).len(), 1, "{}", report.digest());
    assert!((float(&report.event("clocksource")["size_ppb"]) + 5417.0).abs() < 50.0);
    report.assert_passed(&["rate"]);
}

#[test]
fn a_cloud_guest_gets_the_cause_the_values_to_use_and_the_pvclock_difference() {
    let report = Machine {
        page_error_ns: None,
        ..Machine::default()
    }
    .report();
    report.assert_healthy();
    assert!(report["userpage"].is_null());
    assert_mentions(
        report.check("userpage"),
        &["unavailable", "paravirtual", "time_mult 89478485"],
    );
    assert_mentions(
        report.check("kernel_conversion"),
        &["pass", "+3", "ppb against pvclock", "ms a day"],
    );
}

#[test]
fn a_page_with_wrong_numbers_fails_by_cpu() {
    let report = Machine {
        page_error_ns: Some(-3 * MILLISECOND),
        ..Machine::default()
    }
    .report();
    report.assert_only(&["userpage"], &[]);
    assert_mentions(
        report.finding("Predicted minus real"),
        &["ms on CPU 0", "ms on CPU 1"],
    );
    assert!((int(&report["comparisons"][0]["difference_ns"]) - 3_000_000).abs() < 100);
}

#[test]
fn a_page_withdrawn_mid_run_warns() {
    let report = Machine::with(&[(2000, Fault::WithdrawPage)]).report();
    report.assert_only(&[], &["userpage"]);
    report.finding("stopped publishing");
}

#[test]
fn a_wrong_time_offset_fails_self_monitoring() {
    let report = Machine::default().edited_report(|event| {
        if let Observation::Userpage(reading) = event {
            reading
                .self_check
                .iter_mut()
                .for_each(|check| check.read.enabled_ns += 40_000);
        }
    });
    report.assert_only(&["userpage"], &[]);
    report.finding("time_enabled");
}

#[test]
fn a_vdso_that_disagrees_with_the_fit_fails() {
    Machine {
        vdso_error_ns: 400,
        ..Machine::default()
    }
    .report()
    .assert_only(&["kernel_conversion"], &[]);
}

#[test]
fn a_bpf_clock_at_double_speed_is_one_finding() {
    let report = Machine {
        bpf_speed: 2.0,
        duration_ns: SECOND / 2,
        ..Machine::default()
    }
    .unchecked_report();
    report.assert_only(&["kernel_conversion", "bpf_clock"], &[]);
    assert_mentions(report.finding("BPF clock"), &["measured 500 ms as 1 s"]);
}

#[test]
fn a_bpf_clock_that_steps_back_fails() {
    let report = Machine::arm(24e6).edited_report(|event| {
        if let Observation::Samples(batch) = event
            && batch.source == SampleSource::ProbeClockOnly
        {
            batch.samples[7].after.0 -= 700 * MILLISECOND;
        }
    });
    report.assert_only(&["bpf_clock"], &[]);
    report.finding("ran backwards by 700 ms");
}

#[test]
fn widened_brackets_that_overlap_are_no_step_back_but_ticks_out_of_order_are() {
    let with = |edit: fn(&mut [Sample])| {
        let machine = Machine {
            cpus: 1,
            ..Machine::default()
        };
        machine.edited_report(|event| {
            if let Observation::Samples(batch) = event
                && (batch.clock, batch.source) == (Clock::Monotonic, SampleSource::Probe)
            {
                edit(&mut batch.samples[7..9]);
            }
        })
    };
    let widened = with(|two| {
        for sample in two {
            sample.before.0 -= MILLISECOND * 2 / 3;
            sample.after.0 += MILLISECOND * 2 / 3;
        }
    });
    widened.assert_healthy();
    with(<[Sample]>::reverse).coded("bpf_clock_backwards");
}

#[test]
fn the_offsets_between_all_clocks_are_stated() {
    let report = Machine {
        slept_ns: 7200 * SECOND,
        ..Machine::default()
    }
    .report();
    report.assert_healthy();
    let offset = |clock: &str| {
        int(&items(&report["offsets"])
            .iter()
            .find(|offset| offset["clock"] == clock)
            .unwrap()["offset_ns"])
    };
    assert!((offset("monotonic_raw") + 20_500_000_000).abs() < 50);
    assert_eq!(
        (offset("boottime"), offset("tai") - offset("realtime")),
        (7_200_000_000_000, 37_000_000_000)
    );
    assert_mentions(
        report.finding("BOOTTIME is 2 h ahead"),
        &["bpf_ktime_get_boot_ns"],
    );
}

#[test]
fn a_time_namespace_is_named_with_its_offset() {
    let time_namespace = Some(TimeNamespace {
        monotonic_ns: Span(3 * 86_400 * SECOND),
        ..TimeNamespace::default()
    });
    let report = Machine {
        time_namespace,
        ..Machine::default()
    }
    .report();
    report.assert_only(&[], &["bpf_clock"]);
    assert_mentions(report.finding("time namespace"), &["+3 days"]);
}

#[test]
fn a_wrong_arm64_frequency_saturates_ntp_and_shows_against_a_reference() {
    let machine = Machine {
        hz: 12_986_200.0,
        faults: vec![(0, Fault::Steer { ppb: 500_000.0 })],
        ..Machine::arm(13e6)
    };
    let alone = machine.report();
    alone.assert_only(&["ntp"], &[]);
    alone.finding("saturated");
    assert_mentions(alone.check("rate"), &["unavailable", "no clock to compare"]);
    let with_reference = Machine {
        ptp_speed: Some(1.0),
        ..machine
    }
    .report();
    with_reference.assert_only(&["rate", "ntp"], &[]);
    assert_mentions(with_reference.finding("-1062 ppm"), &["cannot prove"]);
}

#[test]
fn wrong_calibration_shows_against_a_device_or_another_clocksource() {
    let machine = Machine {
        hz: 2_400_000_000.0,
        declared_hz: 2_406_000_000.0,
        ..Machine::default()
    };
    machine.report().assert_healthy();
    Machine {
        ptp_speed: Some(1.0),
        ..machine.clone()
    }
    .report()
    .assert_only(&["rate"], &[]);
    let on_hpet = Machine {
        clocksource: "hpet",
        ..machine
    }
    .report();
    on_hpet.assert_only(&["userpage", "rate"], &[]);
    on_hpet.finding("-2494 ppm");
}

#[test]
fn a_reference_that_is_outvoted_is_the_one_blamed() {
    let report = Machine {
        clocksource: "hpet",
        ptp_speed: Some(2.5),
        ..Machine::default()
    }
    .report();
    report.assert_only(&[], &["rate"]);
    report.finding("ptp0 is the likely one");
}

#[test]
fn steering_that_adjtimex_does_not_show_fails() {
    let report = Machine::with(&[(0, Fault::Unreported { ppb: 30_000.0 })]).report();
    report.assert_only(&["ntp"], &[]);
    report.finding("+30 ppm");
}

#[test]
fn unstable_counter_bits_fail_with_raw_readings_and_leave_the_fit_alone() {
    let readings = [0x1_07fe, 0x1_07ff, 0x1_0000, 0x1_0801].map(Ticks).into();
    let extra = vec![Observation::GlitchScan(GlitchScan {
        cpu: 1,
        reads: 1000,
        backward_steps: 3,
        examples: vec![readings],
    })];
    let faults = Machine::with(&[
        (1000, Fault::BadRead(-2048)),
        (2500, Fault::BadRead(1 << 52)),
    ])
    .faults;
    let report = Machine {
        extra,
        faults: faults.clone(),
        ..Machine::arm(24e6)
    }
    .report();
    report.assert_only(&["counter_glitch"], &[]);
    assert_mentions(
        report.check("counter_glitch"),
        &[
            "0x107fe 0x107ff 0x10000 0x10801",
            "2047 ticks",
            "years off the line",
        ],
    );
    assert_eq!(
        (
            report.segments("monotonic").len(),
            int(&report["capture"]["rejected"])
        ),
        (1, 2)
    );
    // Too rare for the scan to catch, they still show among the samples.
    Machine {
        faults,
        ..Machine::default()
    }
    .report()
    .assert_only(&["counter_glitch"], &[]);
}

#[test]
fn a_lone_sample_is_no_glitch_at_a_switch_of_clocksource_but_is_one_elsewhere() {
    let report = |bad_read_ms| {
        let mut faults = [
            (2050, Fault::Switch("acpi_pm")),
            (bad_read_ms, Fault::BadRead(24_000)),
        ];
        faults.sort_by_key(|(ms, _)| *ms);
        Machine::with(&faults).report()
    };
    let at_switch = report(2048);
    at_switch.assert_only(&[], &["continuity"]);
    assert_mentions(
        at_switch.check("counter_glitch"),
        &["as the clocksource changed"],
    );
    assert_eq!(report(1500).check("counter_glitch")["status"], "fail");
}

#[test]
fn a_counter_moved_by_a_migration_starts_a_new_segment() {
    for ticks in [-4_800_000_000, 2_400_000, 1 << 50] {
        let report = Machine {
            clocksource: "hpet",
            ..Machine::with(&[(2500, Fault::CounterJump(ticks))])
        }
        .report();
        report.assert_only(&["continuity"], &[]);
        assert_eq!(
            (
                items(&report["events"]).len(),
                report.segments("monotonic").len()
            ),
            (1, 2),
            "{}",
            report.digest()
        );
        let jump = report.event("counter_jump");
        assert!(
            (int(&jump["size_ns"]) as f64 / (ticks as f64 / 2.400_013) - 1.0).abs() < 1e-3,
            "{jump}"
        );
        assert!((int(&jump["earliest_ns"])..=int(&jump["latest_ns"])).contains(&2_500_000_000));
        assert!(
            int(&jump["latest_ns"]) - int(&jump["earliest_ns"]) < 1_000_000,
            "{jump}"
        );
    }
}

#[test]
fn a_suspend_a_step_and_hotplug_are_explained_and_pass() {
    let faults = [
        (550, Fault::Offline(1)),
        (950, Fault::Online(1)),
        (1450, Fault::Step(-5 * SECOND)),
        (2050, Fault::Suspend(SECOND)),
    ];
    let report = Machine::with(&faults).report();
    report.assert_healthy();
    let kinds: Vec<_> = items(&report["events"])
        .iter()
        .map(|event| &event["kind"])
        .collect();
    assert_eq!(kinds, ["cpu_offline", "cpu_online", "step", "suspend"]);
    assert_eq!(
        (
            int(&report.event("step")["size_ns"]),
            int(&report.event("suspend")["size_ns"])
        ),
        (-5_000_000_000, 1_000_000_000)
    );
    assert_eq!(
        ["monotonic", "boottime", "realtime"].map(|clock| report.segments(clock).len()),
        [2, 2, 3]
    );
}

#[test]
fn throttling_is_told_from_a_gap_of_unknown_cause() {
    let missed = int(
        &Machine::with(&[(1000, Fault::Throttle(100 * MILLISECOND))]).report()["capture"]["missed"],
    );
    assert!((198..=200).contains(&missed), "{missed}");
    let report = Machine::with(&[
        (500, Fault::Throttle(SECOND / 2)),
        (2000, Fault::Stall(SECOND)),
    ])
    .report();
    report.assert_healthy();
    let [throttled, stalled] = report.events("gap")[..] else {
        panic!("{}", report.digest())
    };
    assert_mentions(throttled, &["throttled"]);
    assert_mentions(stalled, &["unknown"]);
    assert_eq!(report.segments("monotonic").len(), 1);
}

#[test]
fn too_little_evidence_warns() {
    Machine {
        period_ns: SECOND,
        ..Machine::default()
    }
    .unchecked_report()
    .assert_only(&[], &["sampling"]);
}

#[test]
fn a_stuck_stepped_or_vanished_ptp_device_leaves_the_rest_standing() {
    let stuck = Machine {
        ptp_speed: Some(0.0),
        ..Machine::default()
    }
    .report();
    stuck.assert_only(&[], &["rate"]);
    stuck.finding("ptp0 did not advance");

    let stepped = Machine {
        ptp_speed: Some(1.0),
        ..Machine::with(&[(2005, Fault::PtpStep(-SECOND))])
    }
    .report();
    stepped.assert_healthy();
    assert_mentions(stepped.event("step"), &["ptp0 stepped by -1 s"]);

    let vanished = Machine {
        ptp_speed: Some(1.0),
        ..Machine::with(&[(2000, Fault::PtpVanish)])
    }
    .report();
    vanished.assert_only(&[], &["rate"]);
    vanished.finding("No such device");
    // Of 200, the last was interrupted, and a segment leaves out the two gaps that this widens.
    assert!(int(&vanished.segments("ptp0")[0]["samples"]) >= 198);
}

#[test]
fn samples_that_a_held_up_thread_delivers_late_are_no_jump() {
    let (mut held, mut batches) = (None, 0);
    let report = Machine::arm(62.5e6).edited_report(|observation| {
        if let Observation::Samples(batch) = observation
            && batch.source == clockcorr::internals::SampleSource::User
            && batch.clock == clockcorr::Clock::Monotonic
        {
            batches += 1;
            if let Some(late) = held.take() {
                batch.samples.insert(0, late);
            } else if batches % 5 == 1 {
                held = batch.samples.iter().find(|sample| sample.cpu == 1).copied();
                batch.samples.retain(|sample| sample.cpu == 0);
                // On a busy machine the other CPU has holes too, after which no line is settled.
                batch.samples.drain(70..98);
            }
        }
    });
    report.assert_healthy();
    assert!(items(&report["events"]).is_empty(), "{}", report.digest());
    assert!(report["models"][0]["cpu"].is_null());
}
