//! A cause is named only on evidence, and a check passes only where it could have failed.

use clockcorr::{
    Clock, Nanos, Ticks,
    internals::{
        GlitchScan, LogLine, Observation, SampleSource, Socket, Span, TickSpan, TscAdjust,
    },
};
use clockcorr_tests::{
    MILLISECOND, SECOND,
    json::{Report, assert_mentions, int, items},
    run::Scratch,
    sim::{Fault, Machine, Truth},
};

fn line(logged: Nanos, text: &str) -> Observation {
    Observation::KernelLog(LogLine {
        logged,
        text: text.to_owned(),
    })
}

/// Adds lines that are logged at these milliseconds of true time.
fn logging(machine: Machine, lines: &[(i64, &str)]) -> Machine {
    let truth = Truth::new(&machine);
    let logged =
        |&(ms, text): &(i64, &str)| line(truth.read(Clock::Perf, ms as f64 * 1e6, 0), text);
    Machine {
        extra: lines.iter().map(logged).collect(),
        ..machine
    }
}

#[test]
fn the_kernels_policy_is_a_note_and_only_its_watchdog_is_called_one() {
    let report = |reason: &str| {
        let text = format!("tsc: Marking TSC unstable due to {reason}");
        logging(Machine::default(), &[(-3_000_000, &text)]).report()
    };
    for reason in [
        "running on Hyper-V",
        "TSCs unsynchronized",
        "boot parameter",
    ] {
        let report = report(reason);
        report.assert_healthy();
        assert_mentions(report.finding(reason), &["policy"]);
        assert!(!report["findings"].to_string().contains("watchdog"));
    }
    let failed_test = report("check_tsc_sync_source failed");
    failed_test.assert_only(&[], &["continuity"]);
    failed_test.finding("no watchdog was involved");
    report("clocksource watchdog").finding("the watchdog's verdict");
}

#[test]
fn a_line_is_placed_by_the_logs_clock_however_far_that_is_from_monotonic() {
    const AHEAD: i64 = 35_000 * SECOND;
    const VERDICT: &str = "clocksource: Marking clocksource tsc unstable due to frequency skew";
    for logged_ms in [2000, -60_000] {
        let machine = logging(Machine::default(), &[(logged_ms, VERDICT)]);
        let report = machine.edited_report(|observation| match observation {
            Observation::KernelLog(line) => line.logged.0 += AHEAD,
            Observation::Userpage(reading) => reading.page.time_zero.0 += AHEAD,
            Observation::Samples(batch) if batch.clock == Clock::Perf => {
                for sample in &mut batch.samples {
                    sample.before.0 += AHEAD;
                    sample.after.0 += AHEAD;
                }
            }
            _ => {}
        });
        let event = report.event("clocksource");
        let error = int(&event["latest_ns"]) - i128::from(logged_ms * MILLISECOND);
        assert!(error.abs() < MILLISECOND.into(), "{event}");
        assert_eq!(
            event["log_time_ns"],
            report["kernel_log_lines"][0]["logged"]
        );
    }
}

#[test]
fn a_jump_is_a_suspend_only_inside_one_that_the_log_has() {
    let jump = Machine {
        clocksource: "hpet",
        ..Machine::with(&[(2000, Fault::CounterJump(20_000_000))])
    };
    let around = |ms: i64| {
        let lines = [
            (ms - 30, "PM: suspend entry (s2idle)"),
            (ms + 30, "PM: suspend exit"),
        ];
        logging(jump.clone(), &lines).report()
    };
    let inside = around(2000);
    inside.assert_healthy();
    assert_mentions(inside.event("suspend"), &["8.33 ms"]);
    let outside = around(1000);
    outside.finding("No clock shows that it slept");
    outside.assert_only(&["continuity"], &[]);
    assert_mentions(&outside.finding("counter jumped")["cause"], &["Unknown"]);
    assert!(!outside["findings"].to_string().contains("migration"));
}

#[test]
fn cpus_that_were_compared_only_to_milliseconds_are_not_passed() {
    let report = Machine::default().edited_report(|observation| {
        if let Observation::CpuSync(sync) = observation {
            sync.offsets[0].1.max = TickSpan(19_200_000);
        }
    });
    assert_mentions(report.check("cpu_sync"), &["unavailable", "8 ms"]);
}

#[test]
fn coarse_readings_pass_no_check_that_rests_on_them() {
    let report = Machine::default().edited_report(|observation| match observation {
        Observation::Samples(batch) => {
            for sample in &mut batch.samples {
                sample.before.0 -= 2 * MILLISECOND;
                sample.after.0 += 2 * MILLISECOND;
            }
        }
        Observation::Poll(poll) => poll.offsets.raw.max.0 += 4 * MILLISECOND,
        _ => {}
    });
    for id in ["userpage", "kernel_conversion", "ntp"] {
        assert_mentions(report.check(id), &["unavailable", "too coarse"]);
    }
}

#[test]
fn a_skew_is_put_down_to_tsc_adjust_or_the_sockets_only_where_they_fit() {
    let machine = Machine {
        cpus: 4,
        skews: vec![(2, 5000, 0.0), (3, 5000, 0.0)],
        duration_ns: SECOND,
        ..Machine::default()
    };
    let cause = |adjust: i64, second_socket: &str, first_socket: &str| {
        let report = machine.edited_report(|observation| {
            if let Observation::Start(start) = observation {
                let socket = |id, cpus: &str| Socket {
                    id,
                    cpus: cpus.parse().unwrap(),
                };
                let adjusted = |ticks, cpus: &str| TscAdjust {
                    ticks: TickSpan(ticks),
                    cpus: cpus.parse().unwrap(),
                };
                start.host.sockets = vec![socket(0, first_socket), socket(1, second_socket)];
                start.host.tsc_adjust = vec![adjusted(0, "0-1"), adjusted(adjust, "2-3")];
            }
        });
        report.finding("Out of step")["cause"].to_string()
    };
    assert_mentions(&cause(5000, "2-3", "0-1"), &["TSC_ADJUST is 5000"]);
    assert_mentions(&cause(0, "2-3", "0-1"), &["sockets"]);
    assert_mentions(&cause(0, "1,3", "0,2"), &["Unknown"]);
}

#[test]
fn a_backward_step_is_an_erratum_only_at_a_rollover() {
    let machine = Machine {
        extra: vec![Observation::GlitchScan(GlitchScan {
            cpu: 1,
            reads: 1000,
            backward_steps: 1,
            examples: vec![[0x1_2345, 0x1_2391, 0x1_1234].map(Ticks).into()],
        })],
        ..Machine::default()
    };
    let report = machine.report();
    report.assert_only(&["counter_glitch"], &[]);
    assert!(!report["findings"].to_string().contains("erratum"));
}

#[test]
fn a_gap_is_put_down_to_the_ring_buffer_if_that_overflowed() {
    let machine = Machine::with(&[(2000, Fault::Stall(SECOND))]);
    let resumed = Truth::new(&machine).read(Clock::Monotonic, 2.5e9, 0);
    let report = machine.edited_report(|observation| {
        if let Observation::Poll(poll) = observation {
            poll.losses.ring_full = if poll.at > resumed { 2000 } else { 0 };
        }
    });
    assert_mentions(report.event("gap"), &["ring buffer was full"]);
    assert!(items(&report["findings"]).is_empty(), "{}", report.digest());
}

#[test]
fn an_old_recording_from_a_hidden_time_namespace_warns_and_gives_no_wall_times() {
    const SHIFT: Span = Span(259_200 * SECOND);
    let report = Machine::default().edited_report(|observation| match observation {
        Observation::Start(start) => start.host.cpu_model.clear(),
        Observation::Poll(poll) => poll.bpf_clock.as_mut().unwrap().bpf.0 -= SHIFT.0,
        Observation::Samples(batch) if batch.source == SampleSource::Probe => {
            for sample in &mut batch.samples {
                for time in [&mut sample.before, &mut sample.after, &mut sample.at] {
                    time.0 -= SHIFT.0;
                }
            }
        }
        _ => {}
    });
    report.assert_only(&[], &["bpf_clock"]);
    assert!(!report["models"].to_string().contains("realtime"));
}

#[test]
fn a_maintainers_facts_are_in_every_full_format() {
    const HOSTILE: &str = "clocksource: 'hpet'   wd_now: 7a3b <b>```";
    let machine = logging(
        Machine::with(&[(2050, Fault::Switch("acpi_pm"))]),
        &[(-500, HOSTILE)],
    );
    let scratch = Scratch::with_recording(&machine);
    let report: Report = scratch.report("x.mcap");
    assert_eq!(report["kernel_log_lines"][0]["text"], HOSTILE);
    let clocksources = report
        .segments("monotonic")
        .iter()
        .map(|segment| &segment["clocksource"]);
    assert_eq!(clocksources.collect::<Vec<_>>(), ["tsc", "acpi_pm"]);
    let event = report.event("clocksource");
    assert_mentions(&event["wall_time"], &["2027-01-15T08:00:02.0"]);
    let logged = Truth::new(&machine)
        .read(Clock::Perf, int(&event["earliest_ns"]) as f64, 0)
        .0;
    assert!(
        (int(&event["log_time_ns"]) - i128::from(logged)).abs() < 50_000,
        "{event}"
    );

    let shown = [
        "2027-01-15T08:00:02.0",
        "3602.012",
        "Clocksource of each stretch",
    ];
    for (format, line) in [
        ("markdown", format!("\n    [ 3599.512342] {HOSTILE}\n")),
        ("html", HOSTILE.replace("<b>", "&lt;b&gt;")),
    ] {
        let ran = scratch.run(&format!("report x.mcap --format {format}"));
        assert_mentions(ran.exits(0), &[&line, shown[0], shown[1], shown[2]]);
    }
}

#[test]
fn gates_fail_on_a_warning_or_on_a_check_that_could_not_be_made() {
    let scratch = Scratch::with_recording(&Machine::with(&[(2000, Fault::WithdrawPage)]));
    for (options, code) in [
        ("", 0),
        ("--fail-on fail --require ntp,cpu_sync", 0),
        ("--fail-on warn", 1),
        ("--require ntp --require rate", 1),
        ("--require nonsense", 2),
    ] {
        scratch.run(&format!("report x.mcap {options}")).exits(code);
    }
    let ran = scratch.run("record -d 200ms --backend user --require bpf_clock");
    assert_mentions(&ran.stderr, &["bpf_clock is required"]);
    ran.exits(1);
}

#[test]
fn a_verdict_that_its_own_figures_refute_does_not_blame_the_tsc() {
    const VERDICT: &str = "clocksource: timekeeping watchdog on CPU1: Marking clocksource 'tsc' as \
                           unstable because the skew is too large:";
    // At 2.4 GHz the TSC made 5.5 s, which is one turn of the PM timer and its 0x2c6868 ticks.
    let tsc = "clocksource: 'tsc' cs_now: 312c80400 cs_last: 0 mask: ffffffffffffffff";
    for (watchdog, phrases) in [
        (
            "'acpi_pm' wd_now: 3c6868 wd_last: 100000 mask: ffffff",
            ["tsc gained nothing", "The verdict was false"],
        ),
        (
            "'acpi_pm' wd_now: 2c6868 wd_last: 100000 mask: ffffff",
            ["and so gained 4.98 s", "That is the watchdog's verdict"],
        ),
        (
            "'refined-jiffies' wd_now: fffb805f wd_last: fffb8000 mask: ffffffff",
            ["refined-jiffies made 95 ticks", "jiffies is the suspect"],
        ),
    ] {
        let watchdog = format!("clocksource: {watchdog}");
        let lines = [VERDICT, &watchdog, tsc].map(|text| (-60_000, text));
        let report = logging(Machine::default(), &lines).report();
        assert_mentions(report.coded("watchdog_verdict"), &phrases);
    }
}

/// The recorder reads the log some time after each poll, and can be frozen in between. The lines of
/// the suspend then follow a poll from before it.
#[test]
fn a_suspend_that_woke_at_once_is_no_jump_of_the_counter_whenever_its_lines_were_read() {
    let machine = Machine {
        page_error_ns: None,
        ..Machine::with(&[
            (2000, Fault::Stall(800 * MILLISECOND)),
            (2400, Fault::CounterJump(8_544_000)),
        ])
    };
    let truth = Truth::new(&machine);
    let mut lines = [
        (2200, "PM: suspend entry (deep)"),
        (2700, "PM: suspend exit"),
    ]
    .map(|(ms, text)| line(truth.read(Clock::Perf, f64::from(ms) * 1e6, 0), text))
    .to_vec();
    let frozen = truth.read(Clock::Monotonic, 2e9, 0);
    let mut observations = Vec::new();
    for observation in machine.observations() {
        if matches!(&observation, Observation::Poll(poll) if poll.at > frozen) {
            observations.append(&mut lines);
        }
        observations.push(observation);
    }
    let report = clockcorr::internals::model(observations).report_json();
    let report = Report::parse(report.as_bytes());
    report.assert_healthy();
    assert_mentions(report.event("suspend"), &["suspended for 3.56 ms"]);
}
