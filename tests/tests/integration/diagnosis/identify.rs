//! `clockcorr identify`, which finds the clock and the unit of a number.

use clockcorr::{
    Clock,
    internals::{Observation, Span, TimeNamespace},
};
use clockcorr_tests::{
    MILLISECOND, SECOND,
    json::{Report, assert_mentions, int, items},
    run::Scratch,
    sim::{Machine, Truth, write_observations},
};

#[test]
fn identify_ranks_clocks_and_units_and_admits_ties() {
    let (scratch, machine) = (
        Scratch::default(),
        Machine {
            slept_ns: 500 * SECOND,
            ..Machine::default()
        },
    );
    scratch.write("x.mcap", machine.recording());
    let truth = Truth::new(&machine);
    let best = |value: String| {
        let found = Report::parse(
            scratch
                .run(&format!(
                    "identify {value} --recording x.mcap --format json"
                ))
                .exits(0)
                .as_bytes(),
        );
        let candidates = items(&found["candidates"]);
        assert!(
            (int(&candidates[0]["wall_ns"]) - i128::from(truth.read(Clock::Realtime, 2e9, 0).0))
                .abs()
                < SECOND.into()
        );
        let count = candidates
            .iter()
            .filter(|candidate| candidate["tied"] == true)
            .count()
            .max(1);
        candidates[..count]
            .iter()
            .map(|candidate| {
                format!("{} {}", candidate["clock"], candidate["unit"]).replace('"', "")
            })
            .collect::<Vec<_>>()
    };
    let read = |clock| truth.read(clock, 2e9, 0).0;
    assert_eq!(
        best(read(Clock::MonotonicRaw).to_string()),
        ["monotonic_raw ns"]
    );
    assert_eq!(
        best((read(Clock::Boottime) / 1000).to_string()),
        ["boottime us"]
    );
    assert_eq!(
        best((read(Clock::Realtime) / MILLISECOND).to_string()),
        ["realtime ms"]
    );
    assert_eq!(best(truth.counter(2e9, 0).to_string()), ["counter ticks"]);
    assert_eq!(
        best("3602.000011".to_owned()),
        ["monotonic s", "perf s", "counter s"]
    );
    assert_mentions(
        scratch.run("identify 3602.0 --recording x.mcap").exits(0),
        &["cannot be told apart", "2027-01-15T"],
    );
    assert_mentions(
        scratch.run("identify -5 --recording x.mcap").exits(0),
        &["no plausible reading"],
    );
}

#[test]
fn identify_knows_this_machines_wall_clock() {
    assert_mentions(
        Scratch::default()
            .shell("clockcorr identify $(date +%s%6N) | head -n 3")
            .exits(0),
        &["realtime in us"],
    );
}

#[test]
fn identify_tries_the_counter_scaled_to_time() {
    let scratch = Scratch::default();
    let row = |index: i64| {
        format!(
            "{},{}\n",
            (50_230 + index) * 3_125_000,
            5000 * SECOND + index * SECOND / 10
        )
    };
    scratch.write(
        "x.csv",
        "counter,time_ns\n".to_owned() + &(0..100).map(row).collect::<String>(),
    );
    assert_mentions(
        scratch
            .run("identify 5028000000000 --recording x.csv")
            .exits(0),
        &["Most likely counter in ns", "scaled"],
    );
}

#[test]
fn identify_knows_tai_where_the_kernels_offset_is_unset() {
    let (scratch, mut recording) = (Scratch::default(), Vec::new());
    let machine = Machine::default();
    let unset = machine.observations().map(|mut observation| {
        if let Observation::Poll(poll) = &mut observation {
            poll.offsets.tai = poll.offsets.realtime;
        }
        observation
    });
    write_observations(unset, &mut recording);
    scratch.write("x.mcap", recording);
    assert_mentions(
        scratch
            .run("identify 1800000039.5 --recording x.mcap")
            .exits(0),
        &["Most likely tai in s", "unset", "2027-01-15T08:00:02.5"],
    );
}

#[test]
fn identify_knows_the_clocks_inside_a_time_namespace() {
    let scratch = Scratch::with_recording(&Machine {
        time_namespace: Some(TimeNamespace {
            boottime_ns: Span(90_000 * SECOND),
            ..TimeNamespace::default()
        }),
        ..Machine::default()
    });
    assert_mentions(
        scratch.run("identify 93602.0 --recording x.mcap").exits(0),
        &["Most likely boottime in s", "inside the time namespace"],
    );
}
