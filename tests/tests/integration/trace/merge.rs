//! `merge`, on traces of a simulated machine.

use std::fmt::Write as _;

use clockcorr::Clock;
use clockcorr_tests::{
    run::Scratch,
    timeline::merged,
    traces::{MOMENTS, TEXTS, pcap, readings, readings_at, seconds},
};
use rand::{SeedableRng, seq::SliceRandom};
use rand_chacha::ChaCha8Rng;

use super::retime::traced_machine;
use crate::common::{assert_snapshot, exact};

#[test]
fn every_kind_of_trace_together_is_one_ordered_timeline() {
    let machine = traced_machine();
    let scratch = Scratch::with_recording(&machine);
    let mut arguments = "-r x.mcap --to realtime capture".to_owned();
    scratch.write(
        "capture",
        pcap(&readings(&machine, Clock::Realtime), 1, false),
    );
    for (index, trace) in TEXTS.iter().enumerate() {
        scratch.write(
            &format!("t{index}"),
            trace.text(&readings(&machine, trace.clock)),
        );
        write!(arguments, " t{index}{}", trace.suffix).unwrap();
    }
    let events = merged(&scratch, &arguments);
    assert_eq!(events.len(), MOMENTS.len() * (TEXTS.len() + 1));
    for (together, truth) in events
        .chunks(TEXTS.len() + 1)
        .zip(readings(&machine, Clock::Realtime))
    {
        for event in together {
            event.assert_at(truth);
        }
    }
}

#[test]
fn text_marks_what_overlaps_or_is_extrapolated_and_no_event_can_forge_a_line() {
    let scratch = exact();
    scratch.write(
        "coarse.log",
        "1001.500 a millisecond wide\n1001.700 alone\n",
    );
    scratch.write(
        "fine.log",
        "3000800000 inside it\n3001600000 inside it still\n3002400000 past it \x1b[2J\n  1001.6 more\n4600000000 beyond the table\n",
    );
    assert_snapshot(
        "merge",
        scratch
            .run("merge -r x.csv coarse.log@mono fine.log@pattern=^\\d+")
            .exits(0),
    );
}

#[test]
fn a_trace_out_of_order_is_sorted_whatever_its_size() {
    const EVENTS: i128 = 250_000;
    let machine = traced_machine();
    let scratch = Scratch::with_recording(&machine);
    let first = readings_at(&machine, Clock::Boottime, &[100])[0];
    let mut order: Vec<i128> = (0..EVENTS).collect();
    order.shuffle(&mut ChaCha8Rng::seed_from_u64(1));
    let mut text = String::new();
    for index in order {
        writeln!(text, "{} {index:080}", seconds(first + index * 10_000, 9)).unwrap();
    }
    scratch.write("log", text);
    let ran = scratch.run("merge -r x.mcap log");
    let events = ran.exits(0).lines().filter(|line| !line.starts_with('#'));
    let indices = events.map(|line| line.rsplit(' ').next().unwrap().parse::<i128>().unwrap());
    assert!(indices.eq(0..EVENTS));
}

#[test]
fn the_name_of_the_output_chooses_its_format() {
    let scratch = exact();
    scratch.write("log", "3000800000 event\n");
    for (name, start) in [
        ("a.txt", "# seconds"),
        ("a.jsonl", "{\"time\":\"1001500400000\","),
        ("a.zip", "PK"),
    ] {
        scratch
            .run(&format!("merge -r here=x.csv log@here:tsc -o {name}"))
            .exits(0);
        assert!(scratch.text(name).starts_with(start), "{name}");
    }
    scratch
        .run("merge -r a=x.csv -r b=x.csv log")
        .refuses(&["log@MACHINE:"]);
    scratch
        .run("merge -r x.csv log --to tsc -o b.zip")
        .refuses(&["ticks"]);
}
