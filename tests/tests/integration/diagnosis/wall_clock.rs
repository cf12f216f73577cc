//! The wall clock against its references, and the pauses that they show.

use clockcorr::{
    Clock, Nanos,
    internals::{
        Action, Author, ClockCall, HostClock, Interval, LogLine, Observation, Role, Span,
        TimeReading,
    },
};
use clockcorr_tests::{
    MILLISECOND, SECOND,
    json::{Report, assert_mentions, int},
    run::Scratch,
    sim::{Fault, Machine, Server, Truth},
};

const HOUR: i64 = 3600 * SECOND;
/// True time at the start of every simulated recording.
const FIRST_TIME: i64 = 1_800_000_000 * SECOND;
const HOST: Clock = Clock::Ptp(3);

/// A guest whose wall clock starts this far ahead of true time.
fn guest(wall_error_ns: i64) -> Machine {
    Machine {
        page_error_ns: None,
        wall_error_ns,
        period_ns: 10 * MILLISECOND,
        ..Machine::default()
    }
}

/// Adds a reference that is `lead_ns(t)` ahead of true time, and is read every half second.
fn reading(mut machine: Machine, clock: Clock, lead_ns: impl Fn(i64) -> i64) -> Machine {
    let truth = Truth::new(&machine);
    let times = (150 * MILLISECOND..machine.duration_ns).step_by(500_000_000);
    let read = |t: i64| {
        let at = truth.read(Clock::Monotonic, t as f64, 0);
        let time = Nanos(FIRST_TIME + t + lead_ns(t));
        Observation::TimeReading(TimeReading {
            clock,
            during: Interval { min: at, max: at },
            time: Interval {
                min: time,
                max: time,
            },
        })
    };
    let readings: Vec<_> = times
        .filter(|&t| truth.is_running(t as f64))
        .map(read)
        .collect();
    machine.extra.extend(readings);
    machine
}

fn with_rtc(machine: Machine, lead_ns: i64) -> Machine {
    reading(machine, Clock::Rtc, |_| lead_ns)
}

/// The guest stops for 20 s, two seconds into the run.
fn leap(t: i64) -> i64 {
    if t > 2 * SECOND { 20 * SECOND } else { 0 }
}

fn with_host_clock(machine: &Machine, keeps_utc: bool) -> Report {
    machine.edited_report(|observation| {
        if let Observation::Start(start) = observation {
            start.host_clocks = vec![HostClock {
                clock: HOST,
                keeps_utc,
            }];
        }
    })
}

fn adjusted_by(mut machine: Machine, daemon: &str, clock: Clock) -> Machine {
    let at = Nanos(Truth::new(&machine).started().0 + SECOND);
    let call = ClockCall {
        tick: None,
        freq: None,
        during: Interval { min: at, max: at },
        author: Author {
            name: daemon.to_owned(),
            role: Role::Daemon,
            parent: None,
            in_container: false,
            instance: 1,
        },
        clock,
        action: Action::Adjust,
        count: 1,
    };
    machine.extra.push(Observation::ClockCall(Box::new(call)));
    machine
}

fn logged(mut machine: Machine, seconds_after_boot: i64, text: &str) -> Machine {
    machine.extra.push(Observation::KernelLog(LogLine {
        logged: Nanos(seconds_after_boot * SECOND),
        text: text.to_owned(),
    }));
    machine
}

/// The machine booted an hour before the run, if its clock has since been off by `error_s`.
fn booted(machine: Machine, error_s: i64) -> Machine {
    let second = 1_800_000_000 - 3599 + error_s;
    let text = format!("setting system clock to 2027-01-15T07:00:01 UTC ({second})");
    logged(machine, 1, &text)
}

fn asking(machine: Machine, leads: &[(&'static str, i64)]) -> Machine {
    let server = |&(name, lead_ns)| Server {
        name,
        lead_ns,
        ..Server::default()
    };
    Machine {
        servers: leads.iter().map(server).collect(),
        ..machine
    }
}

#[test]
fn an_offset_warns_against_the_rtc_and_fails_against_a_server() {
    let behind = with_rtc(guest(-48 * SECOND), 0);
    let screen = Scratch::with_recording(&behind).run("report x.mcap");
    let words: Vec<&str> = screen.exits(0).split_whitespace().collect();
    assert_mentions(
        &words.join(" "),
        &["): the wall clock is 48 s behind the RTC", "No time daemon"],
    );
    behind.report().assert_only(&[], &["wall_clock"]);

    let report = asking(behind, &[("lab", 0)]).report();
    report.assert_only(&["wall_clock"], &[]);
    assert_mentions(
        report.coded("wall_clock_offset"),
        &["48 s behind the server lab, and 48 s behind the RTC"],
    );
    let offset = &report["references"][0];
    let interval = int(&offset["min_ns"])..=int(&offset["max_ns"]);
    // The counter is 5.4 ppm fast, and the offset is from some time in the four seconds.
    let truth = i128::from(-48 * SECOND)..=i128::from(-48 * SECOND + 22_000);
    assert!(
        interval.start() <= truth.end() && truth.start() <= interval.end(),
        "{offset}"
    );
    assert_eq!(
        guest(0).report().check("wall_clock")["status"],
        "unavailable"
    );
}

#[test]
fn each_reference_has_its_own_error_on_top_of_the_limit() {
    for (error_ms, verdict) in [(2400, "pass"), (-2400, "pass"), (2600, "warn")] {
        let report = with_rtc(guest(error_ms * MILLISECOND), 0).report();
        assert_eq!(report["verdict"], verdict, "{error_ms}");
    }
    for (error_ms, distance_ms, limit_ms, verdict) in [
        (450, 0, None, "pass"),
        (550, 0, None, "fail"),
        (550, 95, None, "pass"),
        (550, 0, Some(600), "pass"),
        (20, 0, Some(10), "fail"),
    ] {
        let mut machine = asking(guest(error_ms * MILLISECOND), &[("lab", 0)]);
        machine.servers[0].state.root_distance_ns = Span(distance_ms * MILLISECOND);
        let report = machine.edited_report(|observation| {
            if let Observation::Start(start) = observation {
                start.max_offset_ns = limit_ms.map(|ms| Span(ms * MILLISECOND));
            }
        });
        assert_eq!(report["verdict"], verdict, "{}", report.digest());
    }
}

#[test]
fn an_rtc_may_keep_local_time_but_a_step_of_an_hour_is_no_time_zone() {
    for minutes in [60, -300, 330, 345, 840] {
        let machine = with_rtc(guest(0), minutes * 60 * SECOND);
        let declared = machine.edited_report(|observation| {
            if let Observation::Start(start) = observation {
                start.rtc_keeps_utc = Some(false);
            }
        });
        declared.assert_passed(&["wall_clock"]);
        let report = machine.report();
        report.assert_healthy();
        assert_eq!(report.check("wall_clock")["status"], "unavailable");
        report.coded("rtc_local_time");
    }
    for minutes in [15, 75, 900] {
        let report = with_rtc(guest(0), minutes * 60 * SECOND).report();
        report.assert_only(&[], &["wall_clock"]);
    }
    let stepped = Machine {
        faults: vec![(SECOND, Fault::Step(HOUR))],
        ..guest(0)
    };
    let report = with_rtc(stepped, 0).report();
    report.assert_only(&[], &["wall_clock"]);
    assert_mentions(report.coded("wall_clock_offset"), &["stepped by +60 min"]);
}

#[test]
fn an_offset_explains_chronys_top_rate() {
    let slewing = Machine {
        faults: vec![(0, Fault::Steer { ppb: -1e9 / 12.0 })],
        ..guest(HOUR)
    };
    let report = with_rtc(slewing.clone(), 0).report();
    report.assert_only(&[], &["wall_clock"]);
    assert_mentions(
        report.coded("wall_clock_offset"),
        &[
            "60 min ahead of the RTC",
            "8.33% slow, which takes 12 h more",
        ],
    );
    // The same slew away from the RTC is not explained by it.
    let report = with_rtc(slewing, HOUR + 100 * SECOND).report();
    report.assert_faults(&["standing_correction", "wall_clock_offset"]);
}

#[test]
fn steering_is_a_cause_and_a_daemon_that_steers_away_is_not_told_to_step() {
    // In its first hour, every simulated machine was steered 20.5 s ahead.
    let steered = with_rtc(guest(21 * SECOND), 0).report();
    assert_mentions(steered.coded("wall_clock_offset"), &["steered by +20.5 s"]);

    let slewing = Machine {
        faults: vec![(0, Fault::Steer { ppb: -1e9 / 12.0 })],
        ..guest(-100 * SECOND)
    };
    let report = adjusted_by(with_rtc(slewing, 0), "chronyd", Clock::Realtime).report();
    let finding = report.coded("wall_clock_offset");
    assert_mentions(finding, &["its source disagrees with the RTC"]);
    assert!(!finding.to_string().contains("makestep"), "{finding}");
}

#[test]
fn a_ptp_clock_may_keep_tai_but_the_clock_of_a_kvm_host_may_not() {
    let device = Machine {
        ptp_speed: Some(1.0),
        ..Machine::default()
    };
    device.report().assert_passed(&["wall_clock"]);
    let ahead = reading(guest(0), HOST, |_| 37 * SECOND);
    with_host_clock(&ahead, false).assert_passed(&["wall_clock"]);
    let report = with_host_clock(&ahead, true);
    report.assert_only(&[], &["wall_clock"]);
    assert_mentions(
        report.check("wall_clock"),
        &["37 s behind the host's clock"],
    );
}

#[test]
fn the_rtc_outvotes_a_ptp_clock_that_runs_free_but_not_one_that_a_daemon_steers() {
    let device = Machine {
        ptp_speed: Some(1.0),
        faults: vec![(0, Fault::PtpStep(500 * SECOND))],
        ..guest(0)
    };
    device.report().assert_faults(&["wall_clock_offset"]);
    let machine = with_rtc(device, 0);
    let free = machine.report();
    free.assert_healthy();
    assert_mentions(free.coded("reference_offset"), &["agrees with the RTC"]);

    let steered = adjusted_by(machine, "ptp4l", Clock::Ptp(0)).report();
    steered.assert_faults(&["wall_clock_offset"]);
    assert_mentions(steered.coded("wall_clock_offset"), &["phc2sys"]);
}

#[test]
fn a_stale_rtc_is_outvoted_unless_the_daemon_was_stopped_with_the_guest() {
    let kept = Machine {
        synchronised: true,
        ..guest(0)
    };
    for machine in [kept.clone(), asking(guest(0), &[("lab", 0)])] {
        let report = with_rtc(machine, 500 * SECOND).report();
        report.assert_healthy();
        report.assert_passed(&["wall_clock"]);
        assert_mentions(report.coded("reference_offset"), &["hwclock --systohc"]);
        assert!(report.events("vm_pause").is_empty(), "{}", report.digest());
    }
    let paused = reading(kept.clone(), Clock::Rtc, leap).report();
    paused.assert_only(&[], &["wall_clock"]);

    let restored = logged(
        with_rtc(kept, 500 * SECOND),
        3590,
        "random: crng reseeded due to virtual machine fork",
    );
    for (age_s, verdict) in [(5, "pass"), (60, "warn")] {
        let report = restored.edited_report(|observation| {
            if let Observation::Poll(poll) = observation {
                poll.timex.as_mut().unwrap().statement_age_s = Some(age_s);
            }
        });
        assert_eq!(report["verdict"], verdict, "{}", report.digest());
    }
}

#[test]
fn a_silent_daemon_does_not_outvote_an_rtc_that_has_leapt_since_the_boot() {
    const STA_UNSYNC: i32 = 0x40;
    let behind = with_rtc(guest(-12 * SECOND), 0);
    let [paused, stale_at_boot] = [-12, 0].map(|error_s| booted(behind.clone(), error_s));
    for (machine, status, age_s, verdict) in [
        (&paused, STA_UNSYNC, 60, "warn"),
        (&paused, 0, 60, "warn"),
        // The kernel keeps the RTC set, so it cannot be stale.
        (&behind, 0, 60, "warn"),
        (&behind, STA_UNSYNC, 60, "pass"),
        (&stale_at_boot, STA_UNSYNC, 60, "pass"),
        (&stale_at_boot, 0, 60, "pass"),
        (&paused, 0, 1, "pass"),
    ] {
        let report = machine.edited_report(|observation| {
            if let Observation::Poll(poll) = observation {
                let timex = poll.timex.as_mut().unwrap();
                (timex.status, timex.statement_age_s) = (status, Some(age_s));
                timex.estimated_error_us = Some(10);
            }
        });
        let digest = report.digest();
        assert_eq!(report["verdict"], verdict, "{status} {age_s}: {digest}");
        assert_eq!(report.events("vm_pause").is_empty(), verdict == "pass");
    }
}

#[test]
fn an_rtc_that_is_set_to_match_a_step_does_not_vouch_for_it() {
    let stepped = Machine {
        faults: vec![(SECOND, Fault::Step(20 * SECOND))],
        ..guest(0)
    };
    let report = reading(stepped.clone(), Clock::Rtc, leap).report();
    report.assert_faults(&["wall_clock_offset"]);
    assert_mentions(
        report.coded("wall_clock_offset"),
        &["20 s ahead of the RTC", "set to match"],
    );
    let by_a_daemon = Machine {
        synchronised: true,
        ..stepped
    };
    (reading(by_a_daemon, Clock::Rtc, leap).report()).assert_healthy();
}

#[test]
fn a_short_pause_does_not_hide_in_the_rtcs_own_error() {
    let short_leap = |t| leap(t) / 20 * 3 / 2;
    let report = reading(guest(0), Clock::Rtc, short_leap).report();
    report.assert_faults(&["wall_clock_offset"]);
    assert_mentions(report.event("vm_pause"), &["lost 1.5 s"]);
}

#[test]
fn the_system_says_whether_the_rtc_keeps_local_time_or_else_the_screen_shows_the_doubt() {
    let machine = with_rtc(guest(HOUR), 0);
    let told = |keeps_utc| {
        machine.edited_report(|observation| {
            if let Observation::Start(start) = observation {
                start.rtc_keeps_utc = Some(keeps_utc);
            }
        })
    };
    told(true).assert_faults(&["wall_clock_offset"]);
    told(false).assert_passed(&["wall_clock"]);
    assert!(!told(false).to_string().contains("rtc_local_time"));
    let screen = Scratch::with_recording(&machine).run("report x.mcap");
    let words: Vec<&str> = screen.exits(0).split_whitespace().collect();
    assert_mentions(
        &words.join(" "),
        &["or the wall clock is wrong by that much"],
    );

    let local_at_boot = with_rtc(asking(guest(2 * HOUR), &[("lab", 0)]), 2 * HOUR).report();
    assert_mentions(
        local_at_boot.coded("wall_clock_offset"),
        &["fail", "most likely keeps local time", "--systohc --utc"],
    );
}

#[test]
fn servers_outvote_each_other() {
    let (right, wrong) = (0, 100 * SECOND);
    let one_odd = asking(guest(0), &[("a", right), ("b", wrong)]).report();
    one_odd.assert_faults(&["reference_offset"]);
    assert_eq!(one_odd["verdict"], "warn");
    let two_against = asking(guest(0), &[("a", right), ("b", wrong), ("c", wrong)]);
    two_against.report().assert_only(&["wall_clock"], &[]);
}

#[test]
fn a_daemon_that_states_a_large_offset_is_believed() {
    for (error_us, verdict) in [(400_000, "pass"), (1_900_000, "warn")] {
        let report = guest(0).edited_report(|observation| {
            if let Observation::Poll(poll) = observation {
                poll.timex.as_mut().unwrap().estimated_error_us = Some(error_us);
            }
        });
        assert_eq!(report["verdict"], verdict, "{}", report.digest());
    }
}

#[test]
fn a_pause_is_named_with_its_length_only_on_evidence() {
    let by_rtc = reading(guest(0), Clock::Rtc, leap);
    let by_host = reading(guest(0), HOST, leap);
    let mut stepping = asking(guest(0), &[("a", 0), ("b", 0)]);
    for server in &mut stepping.servers {
        server.steps = vec![(2 * SECOND, 20 * SECOND)];
    }
    for report in [
        by_rtc.report(),
        with_host_clock(&by_host, true),
        stepping.report(),
    ] {
        let pause = report.event("vm_pause");
        assert!((int(&pause["size_ns"]) - i128::from(20 * SECOND)).abs() < MILLISECOND.into());
        let during = int(&pause["earliest_ns"])..=int(&pause["latest_ns"]);
        assert!(during.contains(&(2 * SECOND).into()), "{pause}");
        assert!(report.events("step").is_empty(), "{}", report.digest());
        report.assert_faults(&["wall_clock_offset"]);
    }

    stepping.servers.pop();
    let lone_server = stepping.report();
    lone_server.assert_only(&[], &["wall_clock"]);
    let not_a_guest = reading(Machine::default(), Clock::Rtc, leap).report();
    not_a_guest.assert_only(&[], &["wall_clock"]);
    let rtc_was_set = reading(guest(20 * SECOND), Clock::Rtc, leap).report();
    rtc_was_set.assert_healthy();
    let asleep = Machine {
        faults: vec![(2 * SECOND, Fault::Suspend(SECOND))],
        ..guest(0)
    };
    let asleep = with_rtc(asleep, 0).report();
    asleep.assert_healthy();
    for report in [lone_server, not_a_guest, rtc_was_set, asleep] {
        assert!(report.events("vm_pause").is_empty(), "{}", report.digest());
    }
}

#[test]
fn the_kernels_log_tells_a_pause_before_the_run_from_a_setting() {
    let behind = with_rtc(guest(-20 * SECOND), 0);
    let unknown = behind.report();
    assert_mentions(unknown.event("vm_pause"), &["most likely", "lost 20 s"]);
    let paused = booted(behind.clone(), -20).report();
    assert_mentions(paused.event("vm_pause"), &["most likely", "lost 20 s"]);
    let set = booted(behind, 0).report();
    assert!(set.events("vm_pause").is_empty(), "{}", set.digest());
    assert_mentions(set.coded("wall_clock_offset"), &["was set by -20"]);
}

#[test]
fn a_restore_is_a_note_unless_the_clock_is_now_wrong() {
    const FORK: &str = "random: crng reseeded due to virtual machine fork";
    for machine in [guest(0), with_rtc(guest(0), 0)] {
        let report = logged(machine, 3000, FORK).report();
        report.assert_healthy();
        assert_mentions(
            report.coded("vm_restore"),
            &["info", "10 min before the run"],
        );
    }
    let wrong = logged(with_rtc(guest(-48 * SECOND), 0), 3000, FORK).report();
    wrong.assert_only(&[], &["wall_clock"]);
    assert_mentions(wrong.coded("wall_clock_offset"), &["restored", "lost 48 s"]);
    let in_the_run = logged(reading(guest(0), Clock::Rtc, leap), 3602, FORK).report();
    assert_mentions(in_the_run.event("vm_restore"), &["lost 20 s"]);
    assert!(in_the_run.events("vm_pause").is_empty());
}

#[test]
fn a_diff_tells_by_how_much_the_offset_grew() {
    let scratch = Scratch::default();
    for (name, error_s) in [
        ("before", -20),
        ("after", -48),
        ("right", 0),
        ("hour", 3600),
    ] {
        scratch.write(name, with_rtc(guest(error_s * SECOND), 0).recording());
    }
    let diff = |after| {
        let ran = scratch.run(&format!("diff before {after} --format json"));
        Report::parse(ran.exits(0).as_bytes())["differences"].to_string()
    };
    assert_mentions(&diff("after"), &["the wall clock minus the RTC", "\"-28 s"]);
    assert_eq!(diff("before"), "[]");
    assert_mentions(scratch.run("diff right hour").exits(0), &["+60 min"]);
}

#[test]
fn html_has_the_checks_first_and_then_the_wall_clock() {
    let machine = reading(guest(0), Clock::Rtc, leap);
    let ran = Scratch::with_recording(&machine).run("report x.mcap --format html");
    let (before, after) = ran.exits(0).split_once("<figure>").unwrap();
    let (first_plot, _) = after.split_once("</figure>").unwrap();
    assert_mentions(before, &["<h2>Checks</h2>"]);
    assert_mentions(first_plot, &["against its references", "vm_pause", "rtc"]);
}
