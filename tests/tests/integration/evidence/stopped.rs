//! A recorder that is stopped for a while, as its probe ticks on.

use std::ops::Range;

use clockcorr::{
    Clock, Model, Nanos,
    internals::{Observation, SampleSource, model},
};
use clockcorr_tests::{
    MILLISECOND,
    json::Report,
    sim::{Fault, Machine, Truth},
};

use super::witness::with_slow_probe;

fn stopped(machine: &Machine, during_ms: Range<i64>) -> Model {
    let started = Truth::new(machine).started();
    let is_stopped = |at: Nanos| during_ms.contains(&((at.0 - started.0) / MILLISECOND));
    model(machine.observations().filter_map(|mut observation| {
        match &mut observation {
            Observation::Poll(poll) if is_stopped(poll.at) => return None,
            Observation::Userpage(reading) if is_stopped(reading.at) => return None,
            Observation::Samples(batch) if batch.source == SampleSource::User => {
                batch.samples.retain(|sample| !is_stopped(sample.at));
            }
            _ => {}
        }
        Some(observation)
    }))
}

fn report(model: &Model) -> Report {
    Report::parse(model.report_json().as_bytes())
}

#[test]
fn the_probe_is_not_held_against_a_page_that_no_thread_has_seen_since() {
    let machine = with_slow_probe(Machine::with(&[(1200, Fault::CounterJump(5_000_000))]));
    // The threads come back and find another page, or the recording ends first.
    for until_ms in [3000, 5000] {
        report(&stopped(&machine, 1100..until_ms)).assert_passed(&["userpage"]);
    }
}

#[test]
fn a_wrong_page_fails_in_a_run_that_is_too_short_to_record_it_twice() {
    let machine = with_slow_probe(Machine {
        page_error_ns: Some(1000),
        duration_ns: 400 * MILLISECOND,
        ..Machine::default()
    });
    assert_eq!(machine.report().check("userpage")["status"], "fail");
}

#[test]
fn a_slew_that_only_the_probe_saw_is_no_fault_of_its_clock() {
    for (seed, ppb) in (0..12).zip([20_000.0, -100_000.0, 5000.0].repeat(4)) {
        let machine = with_slow_probe(Machine {
            seed,
            ..Machine::with(&[
                (1600, Fault::Steer { ppb }),
                (2000, Fault::Steer { ppb: -ppb }),
                (2400, Fault::Steer { ppb: 0.0 }),
            ])
        });
        report(&stopped(&machine, 1500..2500)).assert_passed(&["bpf_clock"]);
    }
}

#[test]
fn a_wall_time_from_when_nobody_watched_its_offset_has_no_bound() {
    let machine = with_slow_probe(Machine::default());
    let (model, truth) = (stopped(&machine, 1500..2900), Truth::new(&machine));
    let [monotonic, realtime] =
        [Clock::Monotonic, Clock::Realtime].map(|clock| model.converter(clock, None).unwrap());
    for (ms, is_unpolled) in [(1400, false), (1600, true), (2800, true), (3100, false)] {
        let counter = truth.counter(f64::from(ms) * 1e6, 0);
        let time = monotonic.time(counter).unwrap();
        assert!(!time.interpolated);
        assert_eq!(realtime.time(counter).unwrap().interpolated, is_unpolled);
        let across = monotonic.time_in(&realtime, time.value).unwrap();
        assert_eq!(across.interpolated, is_unpolled, "{ms}");
        assert_eq!(across.bound_ns == u64::MAX, is_unpolled, "{ms}");
    }
}

/// The machine without its polls in each of these times, in milliseconds. The kernel tells each poll whether
/// the clock was set since the one before, if it `can_tell`.
fn unpolled(machine: &Machine, stalls: &[Range<i64>], can_tell: bool) -> Model {
    let (started, mut last_ms) = (Truth::new(machine).started(), 0);
    model(machine.observations().filter_map(|mut observation| {
        if let Observation::Poll(poll) = &mut observation {
            let ms = (poll.at.0 - started.0) / MILLISECOND;
            if stalls.iter().any(|stall| stall.contains(&ms)) {
                return None;
            }
            let since = std::mem::replace(&mut last_ms, ms)..ms;
            let mut faults = machine.faults.iter();
            let was_set = faults.any(|(at, _)| since.contains(&(at / MILLISECOND)));
            poll.was_set = can_tell.then_some(was_set);
        }
        Some(observation)
    }))
}

#[test]
fn a_step_and_a_step_back_between_two_polls_are_refused() {
    let steps = [
        (1800, Fault::Step(5_000_000)),
        (2400, Fault::Step(-5_000_000)),
    ];
    for (machine, is_stepped) in [(Machine::with(&steps), true), (Machine::default(), false)] {
        let model = unpolled(&machine, std::slice::from_ref(&(1500..2900)), true);
        let realtime = model.converter(Clock::Realtime, None).unwrap();
        let at = |ms: f64| realtime.time(Truth::new(&machine).counter(ms * 1e6, 0));
        assert_eq!(at(2000.0).is_err(), is_stepped);
        assert!(is_stepped || at(2000.0).unwrap().bound_ns < 100);
        assert!(
            [1000.0, 3500.0]
                .iter()
                .all(|&ms| at(ms).unwrap().bound_ns < 100)
        );
    }
}

#[test]
fn every_stall_of_the_polls_counts_however_many_there_are() {
    let machine = Machine {
        period_ns: 100 * MILLISECOND,
        duration_ns: 1_200_000 * MILLISECOND,
        ..Machine::default()
    };
    let stalls: Vec<_> = (0..600)
        .map(|index| 2000 * index + 450..2000 * index + 1550)
        .collect();
    let realtime = unpolled(&machine, &stalls, false).converter(Clock::Realtime, None);
    let (realtime, truth) = (realtime.unwrap(), Truth::new(&machine));
    for stall in stalls {
        let has_bound = |ms: i64| {
            realtime
                .time(truth.counter(ms as f64 * 1e6, 0))
                .unwrap()
                .bound_ns
                < u64::MAX
        };
        assert!(
            !has_bound(stall.start + 500) && has_bound(stall.end + 200),
            "{stall:?}"
        );
    }
}
