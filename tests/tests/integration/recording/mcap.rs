//! Recordings that are old, cut off or damaged.

use clockcorr::{
    Model, TableOptions,
    internals::{DamageKind, Observation, read_recording},
};
use clockcorr_tests::{
    SECOND,
    json::{Report, assert_mentions, float, int},
    run::{Scratch, repository},
    sim::Machine,
};

use crate::common::{assert_snapshot, tiny};

#[test]
fn a_recording_cut_at_any_byte_gives_a_true_start_and_says_so() {
    let (bytes, whole): (Vec<u8>, Vec<Observation>) =
        (tiny().recording(), tiny().observations().collect());
    let mut most = 0;
    for length in 0..bytes.len() {
        let mut events = Vec::new();
        let damage = read_recording(&bytes[..length], |event| events.push(event));
        assert!(
            whole.starts_with(&events) && events.len() >= most,
            "at {length}"
        );
        assert!(
            damage.map_or(events.is_empty(), |damage| damage.is_some()),
            "at {length}"
        );
        most = events.len();
    }
    assert_eq!(most, whole.len());
}

#[test]
fn a_flipped_bit_costs_one_chunk_at_most_and_never_alters_an_event() {
    let (mut bytes, whole): (Vec<u8>, Vec<Observation>) =
        (tiny().recording(), tiny().observations().collect());
    for at in 0..bytes.len() {
        bytes[at] ^= 1 << (at % 8);
        let (mut expected, mut count) = (whole.iter(), 0);
        let damage = read_recording(bytes.as_slice(), |event| {
            assert!(expected.any(|original| *original == event), "at {at}");
            count += 1;
        });
        match damage {
            Ok(damage) => {
                assert!(
                    count == whole.len() || (damage.is_some() && count + 32 >= whole.len()),
                    "at {at}"
                );
            }
            Err(error) => assert_mentions(&error, &["format version"]),
        }
        bytes[at] ^= 1 << (at % 8);
    }
}

#[test]
fn a_recording_that_lost_its_first_chunk_still_has_its_model() {
    let mut bytes = Machine::default().recording();
    bytes[300] ^= 1;
    let model = Model::read(bytes.as_slice(), &TableOptions::default()).unwrap();
    let report = Report::parse(model.report_json().as_bytes());
    assert!(
        model.damage().is_some() && int(&report["capture"]["duration_ns"]) < 5 * i128::from(SECOND)
    );
    assert!(
        int(&report["capture"]["samples"]) > 6000,
        "{}",
        report.digest()
    );
    report.assert_only(&[], &["sampling"]);
}

#[test]
fn a_recording_of_format_version_1_opens_whole() {
    let path = repository().join("tests/fixtures/format-1.mcap");
    let mut kinds = std::collections::BTreeMap::new();
    let count = |event: Observation| {
        *kinds
            .entry(
                format!("{event:?}")
                    .split(['(', ' '])
                    .next()
                    .unwrap()
                    .to_owned(),
            )
            .or_insert(0) += 1;
    };
    assert_eq!(
        read_recording(std::fs::File::open(&path).unwrap(), count).unwrap(),
        None
    );
    let report = Report::parse(Model::load(path).unwrap().report_json().as_bytes());
    let hz = |clock| {
        format!(
            "{clock} {:.0} kHz",
            float(&report.segments(clock)[0]["hz"]) / 1e3
        )
    };
    let facts = [
        &report["host"]["kernel"],
        &report["capture"]["samples"],
        &report["userpage"]["time_mult"],
    ];
    assert_snapshot(
        "report__a_recording_of_format_version_1_opens_whole",
        &format!(
            "{kinds:?}\n{facts:?}\n{:?}",
            ["monotonic", "perf", "realtime", "ptp0"].map(hz)
        ),
    );
}

/// The counts are those that the versions which wrote the files read from them.
#[test]
fn a_thinned_recording_of_format_1_and_one_of_format_2_open_whole() {
    let open = |name: &str| {
        let model = Model::load(repository().join("tests/fixtures").join(name)).unwrap();
        assert_eq!(model.damage(), None);
        Report::parse(model.report_json().as_bytes())
    };
    let thinned = open("format-1-thinned.mcap");
    thinned.assert_healthy();
    assert_mentions(thinned.check("sampling"), &["was thinned"]);
    let samples = |clock| int(&thinned.segments(clock)[0]["samples"]);
    assert_eq!(
        ["monotonic", "perf", "trace_local"].map(samples),
        [42, 42, 42]
    );

    let fight = open("format-2.mcap");
    assert_eq!(fight.authors(), ["chronyd", "date"]);
    fight.coded("clock_fight");
    fight.event("vm_restore");
}

#[test]
fn recordings_that_were_joined_are_refused() {
    let scratch = Scratch::default();
    let first = tiny().recording();
    let other = Machine { cpus: 3, ..tiny() }.recording();
    for head in [&first[..], &first[..first.len() / 2]] {
        for tail in [&first, &other] {
            scratch.write("joined.mcap", [head, tail].concat());
            scratch
                .run("report joined.mcap")
                .refuses(&["several recordings joined"]);
        }
    }
}

#[test]
fn a_file_that_is_cut_off_is_told_from_one_that_is_corrupt() {
    let whole = tiny().recording();
    let kind = |bytes: &[u8]| read_recording(bytes, drop).unwrap().unwrap().kind;
    assert_eq!(kind(&whole[..whole.len() / 2]), DamageKind::CutOff);
    for at in [whole.len() / 2, whole.len() * 9 / 10] {
        let mut changed = whole.clone();
        changed[at] ^= 0x55;
        assert_eq!(kind(&changed), DamageKind::Corrupt);
    }
}
