//! What a watch notices, in simulated time.

use clockcorr::{
    Nanos,
    internals::{LogLine, Observation, Pace, Span, Watcher, model},
};
use clockcorr_tests::{
    SECOND,
    json::Report,
    sim::{Fault, Machine},
};

/// The log, and the events of each recording with whether it was kept.
fn watch(machine: &Machine) -> (Vec<String>, Vec<(bool, Vec<Observation>)>) {
    let mut watcher = Watcher::new(Pace {
        window: Span(30 * SECOND),
        judging: Span(SECOND),
        overlap_samples: 10_000,
    });
    let (mut log, mut recordings) = (Vec::new(), vec![(false, Vec::new())]);
    for event in machine.observations() {
        // A recorder's rounds each begin with a poll.
        if matches!(event, Observation::Poll(_)) {
            for notice in watcher.judge(false).unwrap_or_default() {
                recordings.last_mut().unwrap().0 |= notice.is_evidence;
                log.push(notice.text);
            }
            if watcher.is_due() {
                recordings.push((false, watcher.turn().1));
            }
        }
        watcher.push(&event);
        recordings.last_mut().unwrap().1.push(event);
    }
    (log, recordings)
}

fn for_two_minutes(faults: &[(i64, Fault)]) -> Machine {
    Machine {
        duration_ns: 120 * SECOND,
        period_ns: SECOND / 10,
        clocksource: "hpet",
        ..Machine::with(faults)
    }
}

#[test]
fn a_fault_is_told_once_and_kept_whole_wherever_it_falls_among_the_recordings() {
    let faults = [
        (Fault::Steer { ppb: 100_000.0 }, "slew"),
        (Fault::Suspend(3 * SECOND), "suspend"),
        (Fault::Step(-SECOND), "step"),
        (Fault::CounterJump(1 << 33), "counter_jump"),
    ];
    for at_ms in [15_000, 29_250, 29_950, 30_050, 30_450] {
        for (fault, kind) in faults {
            let (log, recordings) = watch(&for_two_minutes(&[(at_ms, fault)]));
            let events: Vec<_> = log
                .iter()
                .filter(|line| !line.starts_with("check") && !line.starts_with("watching"))
                .collect();
            assert!(
                events.len() == 1 && events[0].starts_with(kind),
                "at {at_ms}: {log:#?}"
            );
            assert_eq!(
                log.iter().filter(|line| line.starts_with("check")).count(),
                if kind == "counter_jump" { 2 } else { 0 },
                "{log:#?}"
            );
            let kept: Vec<_> = recordings
                .into_iter()
                .filter(|(is_kept, _)| *is_kept)
                .collect();
            assert_eq!(kept.len(), 1);
            Report::parse(model(kept[0].1.clone()).report_json().as_bytes()).event(kind);
        }
    }
}

#[test]
fn a_time_daemon_is_not_worth_a_line_and_a_lasting_fault_only_one() {
    let steering: Vec<_> = (0..60)
        .map(|index| {
            (
                index * 2000,
                Fault::Steer {
                    ppb: 20_000.0 + 900.0 * (index % 3) as f64,
                },
            )
        })
        .collect();
    assert_eq!(
        watch(&for_two_minutes(&steering)).0,
        ["watching: PASS (9 passed, 0 failed, 2 unchecked)"]
    );
    let (log, recordings) = watch(&Machine {
        skews: vec![(1, 50_000, 0.0)],
        ..for_two_minutes(&[])
    });
    assert!(
        log.len() == 2 && log[1].starts_with("check cpu_sync fail"),
        "{log:#?}"
    );
    assert!(recordings.len() > 2 && recordings[1..].iter().all(|(is_kept, _)| !is_kept));
}

#[test]
fn a_synchronised_daemons_hardest_slew_keeps_no_recording() {
    let slew = [
        (20_000, Fault::Steer { ppb: 5e6 }),
        (21_000, Fault::Steer { ppb: 0.0 }),
    ];
    let (log, recordings) = watch(&Machine {
        synchronised: true,
        ..for_two_minutes(&slew)
    });
    assert!(
        log.len() == 1 && recordings.iter().all(|(is_kept, _)| !is_kept),
        "{log:#?}"
    );
}

#[test]
fn a_verdict_from_before_the_watch_is_told_once_although_the_logs_clock_drifts() {
    let verdict = Observation::KernelLog(LogLine {
        logged: Nanos(SECOND),
        text: "tsc: Marking TSC unstable due to clocksource watchdog".to_owned(),
    });
    let (log, _) = watch(&Machine {
        extra: vec![verdict],
        ..for_two_minutes(&[])
    });
    assert_eq!(
        log.iter()
            .filter(|line| line.starts_with("clocksource"))
            .count(),
        1,
        "{log:#?}"
    );
}
