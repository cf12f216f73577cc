//! Conversion against simulated truth, through the library.

use clockcorr::{
    Clock, Error, Model, Nanos, RouteError, TableOptions, Ticks, Timestamp,
    internals::{self, BootToken, Observation},
};
use clockcorr_tests::{
    MILLISECOND, SECOND,
    json::assert_mentions,
    run::{Ran, Scratch, own_program},
    sim::{Fault, Machine, Truth},
};
use proptest::prelude::*;

use crate::common::allowed_ns;

const CLOCKS: [Clock; 6] = [
    Clock::Monotonic,
    Clock::MonotonicRaw,
    Clock::Perf,
    Clock::Boottime,
    Clock::Realtime,
    Clock::Tai,
];

#[test]
fn every_answer_is_within_its_bound_of_the_truth_and_few_are_refused() {
    let machines = [
        Machine::default(),
        Machine::eventful(),
        Machine::with(&[
            (1500, Fault::Step(-700 * MILLISECOND)),
            (3000, Fault::Step(SECOND)),
        ]),
        Machine {
            clocksource: "hpet",
            ..Machine::with(&[(2000, Fault::CounterJump(-1_200_000_000))])
        },
        Machine {
            clocksource: "hpet",
            cpus: 3,
            skews: vec![(1, 50_000, 0.0)],
            ..Machine::default()
        },
        Machine {
            first_counter: (1 << 56) - 48_000_000,
            ..Machine::arm(24e6)
        },
        Machine {
            first_counter: u64::MAX - (1 << 35),
            ..Machine::default()
        },
    ];
    for (number, machine) in machines.iter().enumerate() {
        let (model, truth) = (machine.model(), Truth::new(machine));
        let converters = CLOCKS.map(|clock| model.converter(clock, Some(1)).unwrap());
        let (mut asked, mut answered) = (0, 0);
        for t in (0..machine.duration_ns)
            .step_by(1_234_567)
            .map(|t| t as f64)
            .filter(|&t| truth.is_running(t))
        {
            let (counter, times) = (
                truth.counter(t, 1),
                CLOCKS.map(|clock| truth.read(clock, t, 1)),
            );
            for (from, converter) in converters.iter().enumerate() {
                let to = (from + 1 + asked % 5) % CLOCKS.len();
                let in_time = |converted: clockcorr::Converted<Nanos>, truth: Nanos| {
                    (
                        converted.value.0.abs_diff(truth.0) as f64,
                        allowed_ns(&converted),
                    )
                };
                let errors = [
                    converter
                        .time(counter)
                        .map(|converted| in_time(converted, times[from])),
                    converter
                        .time_in(&converters[to], times[from])
                        .map(|converted| in_time(converted, times[to])),
                    converter.counter(times[from]).map(|converted| {
                        (
                            converted.value.0.abs_diff(counter.0) as f64 / machine.hz * 1e9,
                            allowed_ns(&converted),
                        )
                    }),
                ];
                for (way, error) in errors.into_iter().enumerate() {
                    asked += 1;
                    let Ok((error_ns, bound_ns)) = error else {
                        continue;
                    };
                    assert!(
                        error_ns <= bound_ns as f64,
                        "machine {number}, {} at {t}, way {way}: {error_ns} > {bound_ns}",
                        CLOCKS[from]
                    );
                    answered += 1;
                }
            }
        }
        assert!(
            answered * 10 > asked * 7,
            "machine {number}: {answered} of {asked}"
        );
    }
}

#[test]
fn a_value_that_occurred_twice_or_during_sleep_is_an_error() {
    let ambiguous = |machine: &Machine, from: Clock, at_ms: f64| {
        let (converter, truth) = (
            machine.model().converter(Clock::Realtime, None).unwrap(),
            Truth::new(machine),
        );
        let result = match from {
            Clock::Counter => converter.time(truth.counter(at_ms * 1e6, 0)).map(drop),
            _ => converter
                .counter(truth.read(from, at_ms * 1e6, 0))
                .map(drop),
        };
        matches!(result, Err(Error::Ambiguous { .. }))
    };
    let restored = Machine {
        clocksource: "hpet",
        ..Machine::with(&[(2000, Fault::CounterJump(-1_200_000_000))])
    };
    assert_eq!(
        [1000.0, 1800.0, 2200.0, 3000.0].map(|ms| ambiguous(&restored, Clock::Counter, ms)),
        [false, true, true, false]
    );
    assert!(!ambiguous(&restored, Clock::Realtime, 1800.0));
    let stepped = Machine::with(&[(2000, Fault::Step(-500 * MILLISECOND))]);
    assert_eq!(
        [1000.0, 1800.0, 2200.0, 3000.0].map(|ms| ambiguous(&stepped, Clock::Realtime, ms)),
        [false, true, true, false]
    );
    let slept = Machine::with(&[(2000, Fault::Suspend(SECOND))]);
    assert_eq!(
        [1500.0, 2500.0, 3500.0].map(|ms| ambiguous(&slept, Clock::Counter, ms)),
        [false, true, false]
    );
}

#[test]
fn a_route_between_any_two_clocks_keeps_its_bound() {
    let machine = Machine::eventful();
    let (model, truth) = (machine.model(), Truth::new(&machine));
    let read = |clock| match clock {
        Clock::Counter => Timestamp::from(truth.counter(2e9, 0)),
        _ => truth.read(clock, 2e9, 0).into(),
    };
    for from in CLOCKS.into_iter().chain([Clock::Counter]) {
        for to in CLOCKS.into_iter().chain([Clock::Counter]) {
            let routed = model
                .route(from, to, None)
                .unwrap()
                .convert(read(from))
                .unwrap();
            let unit_ns = if to == Clock::Counter {
                1e9 / machine.hz
            } else {
                1.0
            };
            let error_ns = routed.value.0.abs_diff(read(to).0) as f64 * unit_ns;
            let bound_ns = routed.bound_ns.unwrap();
            assert!(
                error_ns <= bound_ns as f64 && bound_ns < 1000,
                "{from} to {to}: {routed:?}"
            );
        }
    }
}

#[test]
fn a_refused_route_says_why_in_its_variant_and_names_no_flag() {
    let model = Machine {
        clocksource: "hpet",
        skews: vec![(1, 50_000, 0.0)],
        ..Machine::default()
    }
    .model();
    let missing = model
        .route(Clock::Counter, Clock::Ptp(0), Some(0))
        .unwrap_err();
    assert!(
        matches!(missing, Error::Route(RouteError::NoModel { available, .. }) if available == CLOCKS)
    );
    let skewed = model.route(Clock::Counter, Clock::Tai, None).unwrap_err();
    assert!(!skewed.to_string().contains("--"), "{skewed}");
    assert!(
        matches!(skewed, Error::Route(RouteError::CpusOutOfStep { cpus, .. }) if cpus == [0, 1])
    );
}

/// The model of a recording that has this token, and whose MONOTONIC is later by some seconds.
fn model_of_boot(seed: u64, token: Option<&str>, seconds: i64) -> Model {
    let machine = Machine {
        seed,
        ..Machine::default()
    };
    let observations = machine.observations().filter_map(|mut observation| {
        match &mut observation {
            Observation::Start(start) => {
                start.boot = token.map(|token| BootToken(token.to_owned()));
            }
            Observation::Samples(batch) => {
                for sample in &mut batch.samples {
                    for time in [&mut sample.before, &mut sample.after, &mut sample.at] {
                        time.0 += seconds * SECOND;
                    }
                }
            }
            _ => return None,
        }
        Some(observation)
    });
    internals::model(observations)
}

#[test]
fn converters_of_two_models_combine_only_within_one_boot() {
    let across = |from: &Model, to: &Model, clock| {
        let monotonic = from.converter(Clock::Monotonic, None).unwrap();
        monotonic.time_in(&to.converter(clock, None).unwrap(), Nanos(3602 * SECOND))
    };
    let first = model_of_boot(1, Some("a"), 0);
    let own = across(&first, &first, Clock::Perf).unwrap();
    let same_boot = across(&first, &model_of_boot(2, Some("a"), 0), Clock::Perf).unwrap();
    assert!(same_boot.value.0.abs_diff(own.value.0) <= allowed_ns(&same_boot) + allowed_ns(&own));
    assert_eq!(
        across(&first, &model_of_boot(1, None, 0), Clock::Perf).unwrap(),
        own
    );

    for other in [model_of_boot(2, Some("b"), 0), model_of_boot(2, None, 0)] {
        for clock in [Clock::Monotonic, Clock::Perf] {
            assert!(matches!(
                across(&first, &other, clock),
                Err(Error::Unlinked { .. })
            ));
        }
    }
    let after_reset = model_of_boot(2, Some("a"), 100);
    assert!(matches!(
        across(&first, &after_reset, Clock::Perf),
        Err(Error::Ambiguous { .. })
    ));
}

#[test]
fn recordings_of_this_boot_are_matched_by_their_token_and_others_are_not() {
    let recordings = [(); 2].map(|()| {
        let mut recording = Vec::new();
        clockcorr::record(std::time::Duration::from_millis(500), &mut recording).unwrap();
        recording
    });
    let tokens = recordings.each_ref().map(|recording| {
        let mut token = None;
        let find = |observation| {
            if let Observation::Start(start) = observation {
                token = start.boot;
            }
        };
        internals::read_recording(recording.as_slice(), find).unwrap();
        token.unwrap().0
    });
    assert_eq!(tokens[0], tokens[1]);
    let boot_id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap();
    assert!(tokens[0].len() == 32 && tokens[0] != boot_id.trim().replace('-', ""));

    let [first, second] = recordings
        .map(|recording| Model::read(recording.as_slice(), &TableOptions::default()).unwrap());
    let elsewhere =
        Model::load(clockcorr_tests::run::repository().join("tests/fixtures/format-1.mcap"))
            .unwrap();
    let [first, second, elsewhere] =
        [first, second, elsewhere].map(|model| model.converter(Clock::Monotonic, Some(0)).unwrap());
    let future = Nanos(i64::MAX / 100);
    assert_eq!(first.time_in(&second, future).unwrap().value, future);
    assert!(matches!(
        first.time_in(&elsewhere, future),
        Err(Error::Unlinked { .. })
    ));
}

proptest! {
    #[test]
    fn round_trips_and_bulk_conversion_hold_at_any_uptime(
        first in prop_oneof![0..1u64 << 40, u64::MAX - (1 << 41)..u64::MAX - (1 << 40)],
        ticks_per_ms in 1000..5_000_000u64,
        start in -1i64 << 60..1 << 62,
        offsets in prop::collection::vec(
            prop_oneof![9 => 0..1u64 << 24, 1 => any::<u64>()],
            1..600,
        ),
    ) {
        let readings = (0..50u32).map(|ms| {
            let time = start + i64::from(ms) * MILLISECOND;
            (
                Nanos(time - 9),
                Ticks(first + u64::from(ms) * ticks_per_ms),
                Nanos(time + 9),
            )
        });
        let converter = Model::fit(readings, &TableOptions::default())
            .unwrap()
            .converter(Clock::Monotonic, None)
            .unwrap();
        let counters: Vec<Ticks> = offsets
            .iter()
            .map(|&offset| Ticks(first.wrapping_add(offset)))
            .collect();
        let singly: Vec<Nanos> = counters
            .iter()
            .map_while(|&counter| Some(converter.time(counter).ok()?.value))
            .collect();
        let mut in_bulk = Vec::new();
        prop_assert_eq!(
            converter.times(&counters, &mut in_bulk).is_ok(),
            singly.len() == counters.len()
        );
        prop_assert_eq!(&in_bulk, &singly);
        for (counter, time) in counters
            .iter()
            .zip(singly)
            .filter(|(counter, _)| (9..u64::MAX - 9).contains(&counter.0))
        {
            prop_assert!(
                converter.counter(time).unwrap().value.0.abs_diff(counter.0)
                    <= (ticks_per_ms / 1_000_000).div_ceil(2) + 1
            );
        }
    }
}

#[test]
fn the_examples_run() {
    let scratch = Scratch::with_recording(&Machine::default());
    let counter = Truth::new(&Machine::default()).counter(2e9, 0).to_string();
    let by_command = scratch.run(&format!(
        "convert x.mcap --from counter --to realtime {counter}"
    ));
    assert_eq!(
        Ran::of(
            scratch
                .program(own_program("example-convert"))
                .args(["x.mcap", &counter])
        )
        .exits(0),
        by_command.exits(0)
    );
    assert_mentions(
        Ran::of(&mut scratch.program(own_program("example-record"))).exits(0),
        &["monotonic_raw", "realtime"],
    );
}

#[test]
fn the_example_that_records_and_merges_puts_each_reply_after_its_request() {
    let ran = Ran::of(&mut Scratch::default().program(own_program("example-timeline")));
    let printed = ran.exits(0);
    assert!(printed.starts_with("verdict: "), "{printed}");
    let events = [
        "request 1",
        "reply 1",
        "request 2",
        "reply 2",
        "request 3",
        "reply 3",
    ];
    let places = events.map(|event| printed.find(event));
    assert!(places[0].is_some() && places.is_sorted(), "{printed}");
}

#[test]
fn a_counter_that_outran_a_suspend_costs_no_wall_time_from_before_it() {
    let machine = Machine::with(&[
        (1550, Fault::Suspend(300 * MILLISECOND)),
        (1551, Fault::CounterJump(1_200_000_000)),
    ]);
    let route = machine
        .model()
        .route(Clock::Realtime, Clock::Monotonic, None);
    let at = |clock| Timestamp(clockcorr_tests::traces::readings_at(&machine, clock, &[1400])[0]);
    let routed = route.unwrap().convert(at(Clock::Realtime)).unwrap();
    assert_eq!(routed.value, at(Clock::Monotonic));
}
