//! Which program stepped or slewed a clock, and which programs fight. Real ones run in `guests::authors`.

use clockcorr::{
    Clock, Nanos,
    internals::{Action, Author, ClockCall, Hooks, Interval, Observation, Role, Span},
};
use clockcorr_tests::{
    MILLISECOND, SECOND,
    json::{Report, assert_mentions, int, items},
    run::Scratch,
    sim::{Fault, Machine, Truth},
};

const TOP_RATE: Fault = Fault::Steer { ppb: -1e9 / 12.0 };
const AT_REST: Fault = Fault::Steer { ppb: 0.0 };

fn author(name: &str, role: Role) -> Author {
    Author {
        name: name.to_owned(),
        role,
        parent: (role == Role::Tool).then(|| "program 1".to_owned()),
        in_container: false,
        instance: 0,
    }
}

fn date() -> Author {
    author("date", Role::Tool)
}

fn chronyd() -> Author {
    author("chronyd", Role::Daemon)
}

/// A machine on which each fault, at its millisecond, is the work of an author.
fn moved_by(deeds: &[(i64, Fault, Author)]) -> Machine {
    let faults: Vec<_> = deeds.iter().map(|(ms, fault, _)| (*ms, *fault)).collect();
    let mut machine = Machine {
        duration_ns: 10 * SECOND,
        period_ns: 10 * MILLISECOND,
        synchronised: true,
        ..Machine::with(&faults)
    };
    let truth = Truth::new(&machine);
    let call = |(ms, fault, author): &(i64, Fault, Author)| {
        let read = |clock| truth.read(clock, (ms * MILLISECOND) as f64, 0);
        let at = read(Clock::Monotonic);
        Observation::ClockCall(Box::new(ClockCall {
            tick: None,
            freq: None,
            during: Interval {
                min: Nanos(at.0 - 1000),
                max: Nanos(at.0 + 1000),
            },
            author: author.clone(),
            clock: Clock::Realtime,
            action: match fault {
                Fault::Step(_) => Action::SetTo(read(Clock::Realtime)),
                _ => Action::Adjust,
            },
            count: 1,
        }))
    };
    machine.extra = deeds.iter().map(call).collect();
    machine
}

#[test]
fn a_step_that_a_daemon_slews_back_is_a_fight() {
    let step = (3050, Fault::Step(2 * SECOND), date());
    // The daemon answers the step, or is still at work on the one before.
    let answered = [(1050, step.1, date()), (1500, TOP_RATE, chronyd())];
    let still_slewing = [(50, TOP_RATE, chronyd()), (8950, step.1, date())];
    let steady = [(1000, AT_REST, chronyd()), step, (5000, AT_REST, chronyd())];
    for deeds in [&answered[..], &still_slewing, &steady] {
        let report = moved_by(deeds).report();
        report.assert_faults(&["clock_fight"]);
        assert_mentions(
            report.coded("clock_fight"),
            &[
                "date (run by program 1) stepped it by +2 s, and chronyd steered it",
                "Stop program 1 from running date. Leave the clock to chronyd.",
            ],
        );
        assert_eq!(report.event("step")["author"], "date");
        assert!(
            report
                .events("slew")
                .iter()
                .all(|slew| slew["author"] == "chronyd")
        );
    }
}

#[test]
fn two_steps_between_two_polls_are_two_events() {
    let timesyncd = author("systemd-timesyncd", Role::Daemon);
    let report = moved_by(&[
        (3020, Fault::Step(5 * SECOND), date()),
        (3040, Fault::Step(-5 * SECOND + 300), timesyncd),
    ])
    .report();
    let steps = report.events("step").into_iter();
    let steps: Vec<_> = steps
        .map(|own| (own["author"].as_str(), int(&own["size_ns"])))
        .collect();
    assert_eq!(
        steps,
        [
            (Some("date"), 5_000_000_000),
            (Some("systemd-timesyncd"), -4_999_999_700)
        ]
    );
    report.assert_faults(&["clock_fight"]);
}

#[test]
fn of_two_daemons_that_take_turns_the_lesser_is_to_be_stopped() {
    let contained = Author {
        in_container: true,
        instance: 2,
        ..chronyd()
    };
    let second = Author {
        instance: 2,
        ..chronyd()
    };
    for (other, advice) in [
        (
            author("systemd-timesyncd", Role::Daemon),
            "Stop systemd-timesyncd.",
        ),
        (contained, "take CAP_SYS_TIME from that container"),
        (second, "a second chronyd"),
    ] {
        let turn = |index: i64| {
            let author = if index % 2 == 0 {
                chronyd()
            } else {
                other.clone()
            };
            (1000 + 2000 * index, AT_REST, author)
        };
        let report = moved_by(&[0, 1, 2].map(turn)).report();
        report.assert_faults(&["clock_fight"]);
        assert_mentions(report.coded("clock_fight"), &[advice]);
    }
}

#[test]
fn programs_that_do_not_undo_each_other_are_not_fighting() {
    let agent = author("qemu-ga", Role::GuestAgent);
    let adjtimex = author("adjtimex", Role::Tool);
    let small_slew = Fault::Steer { ppb: -2e6 };
    let step = Fault::Step(10 * SECOND);
    for deeds in [
        // One daemon is replaced by another.
        vec![
            (1000, AT_REST, author("ntpd", Role::Daemon)),
            (5000, AT_REST, chronyd()),
        ],
        // The clock is set at boot, and a daemon then removes what little is left.
        vec![
            (1050, step, date()),
            (2000, small_slew, chronyd()),
            (4000, AT_REST, chronyd()),
        ],
        // A guest resumes.
        vec![
            (1000, AT_REST, chronyd()),
            (3050, step, agent),
            (5000, AT_REST, chronyd()),
        ],
        // One script uses two tools.
        vec![
            (1000, AT_REST, adjtimex.clone()),
            (3050, step, date()),
            (5000, AT_REST, adjtimex),
        ],
    ] {
        moved_by(&deeds).report().assert_healthy();
    }
}

#[test]
fn one_step_says_who_made_it_and_how_to_watch_for_more() {
    let machine = moved_by(&[(3050, Fault::Step(SECOND), date())]);
    let ran = Scratch::with_recording(&machine).run("report x.mcap");
    let words: Vec<&str> = ran.exits(0).split_whitespace().collect();
    assert_mentions(
        &words.join(" "),
        &[
            "stepped by +1 s, by date (run by program 1)",
            "clockcorr watch",
        ],
    );
    let html = Scratch::with_recording(&machine).run("report x.mcap --format html");
    assert_mentions(html.exits(0), &["step: date", "Who moved a clock"]);
}

#[test]
fn a_step_without_an_author_says_why_it_has_none() {
    let reason = "that takes eBPF".to_owned();
    for (hooks, cause) in [
        (Hooks::None { reason }, "not watched for: that takes eBPF"),
        (Hooks::SystemCalls, "a driver in the kernel"),
    ] {
        let machine = Machine::with(&[(1050, Fault::Step(SECOND))]);
        let report = machine.edited_report(|observation| {
            if let Observation::Start(start) = observation {
                start.hooks = Some(hooks.clone());
            }
        });
        assert_mentions(report.coded("step"), &[cause]);
    }
}

#[test]
fn a_flood_is_counted_and_does_not_push_out_another_authors_step() {
    let mut machine = moved_by(&[(50, Fault::Step(SECOND), date())]);
    let started = Truth::new(&machine).started();
    let flood = (1..=100_000).map(|index| {
        let at = Nanos(started.0 + 100 * MILLISECOND + index * 90_000);
        Observation::ClockCall(Box::new(ClockCall {
            tick: None,
            freq: None,
            during: Interval { min: at, max: at },
            author: author("program 2", Role::Other),
            clock: Clock::Ptp(0),
            action: Action::StepBy(Span(1)),
            count: 3,
        }))
    });
    machine.extra.extend(flood);
    let report: Report = machine.report();
    assert_eq!(report["authors"][1]["steps"], 300_000);
    assert_eq!(report.events("step")[0]["author"], "date");
    assert!(items(&report["events"]).len() < 3000);
}

#[test]
fn a_fast_slew_for_a_third_of_the_run_is_on_the_first_screen() {
    let machine = moved_by(&[(3000, TOP_RATE, chronyd()), (6000, AT_REST, chronyd())]);
    let ran = Scratch::with_recording(&machine).run("report x.mcap");
    let words: Vec<&str> = ran.exits(0).split_whitespace().collect();
    let screen = words.join(" ");
    assert_mentions(
        &screen,
        &["For about 3 s", "8.33% slow", "how chronyd works off"],
    );
    assert!(!screen.contains("is normal"), "{screen}");
}

#[test]
fn a_slew_is_nobodys_while_an_offset_is_worked_off_and_two_programs_steer() {
    let timesyncd = author("systemd-timesyncd", Role::Daemon);
    let machine = moved_by(&[
        (1000, AT_REST, chronyd()),
        (2000, AT_REST, timesyncd),
        (3000, TOP_RATE, chronyd()),
    ]);
    assert_eq!(machine.report().event("slew")["author"], "chronyd");
    let report = machine.edited_report(|observation| {
        if let Observation::Poll(poll) = observation {
            poll.timex.as_mut().unwrap().offset_ns = 1000;
        }
    });
    assert!(report.event("slew")["author"].is_null());
    let fight = report.coded("clock_fight").to_string();
    assert!(
        fight.contains("chronyd steered it.") && !fight.contains('%'),
        "{fight}"
    );
}
