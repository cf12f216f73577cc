//! No command, format or call of the library gives an estimate as a bound.

use std::fmt::Write;

use clockcorr::{Clock, Model, Nanos, Ticks, Timestamp};
use clockcorr_tests::{
    MILLISECOND, SECOND,
    json::{Report, assert_mentions, estimate, int},
    perf_data::{PerfFile, SampleTimes},
    run::Scratch,
    sim::{Machine, Truth},
    timeline::merged,
};

use crate::common::exact;

/// The clock of [`exact`], also as bare times that are up to 90 ns off.
fn tables() -> Scratch {
    let (scratch, mut table) = (exact(), "counter,time_ns\n".to_owned());
    for ms in 1000..=2000 {
        let time = 1000 * SECOND + ms * MILLISECOND + ms * 7919 % 181 - 90;
        writeln!(table, "{},{time}", ms * 2_000_000).unwrap();
    }
    scratch.write("bare.csv", table);
    scratch
}

/// Fails unless `text` has the first of the `words` if `is_bounded`, or else the second, and not both.
#[track_caller]
fn assert_words(text: &str, words: [&str; 2], is_bounded: bool) {
    let found = words.map(|word| text.contains(word));
    assert_eq!(found, [is_bounded, !is_bounded], "{words:?} in {text}");
}

const WORDS: [&str; 2] = ["to within", "to about"];

#[test]
fn every_conversion_tells_a_bound_from_an_estimate() {
    let scratch = tables();
    for (table, counter, is_bounded) in [
        ("x.csv", 3 * SECOND, true),
        ("x.csv", 6 * SECOND, false),
        ("bare.csv", 3 * SECOND, false),
    ] {
        let truth = 1000 * SECOND + counter / 2;
        let model = Model::load(scratch.path(table)).unwrap();
        let converter = model.converter(Clock::Monotonic, None).unwrap();
        let time = converter.time(Ticks(counter.cast_unsigned())).unwrap();
        assert_eq!(time.bound_ns != u64::MAX, is_bounded);
        assert_eq!(time.estimate_ns.is_none(), is_bounded);
        let error_ns = time.estimate_ns.unwrap_or(time.bound_ns);
        assert!(time.value.0.abs_diff(truth) <= error_ns && error_ns < 1000);
        let back = converter.counter(Nanos(truth)).unwrap();
        assert_eq!(back.bound_ns != u64::MAX, is_bounded);
        let same = converter.time_in(&converter, Nanos(truth)).unwrap();
        assert_eq!((same.bound_ns, same.estimate_ns), (0, None));

        let route = model.route(Clock::Counter, Clock::Monotonic, None).unwrap();
        let routed = route.convert(Timestamp(counter.into())).unwrap();
        assert_eq!(routed.bound_ns, is_bounded.then_some(error_ns));
        assert_eq!(routed.estimate_ns, time.estimate_ns);

        let line = format!("convert {table} --from counter --to mono --format json {counter}");
        let answer = Report::parse(scratch.run(&line).exits(0).as_bytes());
        assert_eq!(answer["bound_ns"].as_u64(), routed.bound_ns);
        let estimate_ns = answer.get("estimate_ns").map(int);
        assert_eq!(estimate_ns, routed.estimate_ns.map(i128::from));

        scratch.write("log", format!("{counter} an event\n"));
        let trace = format!("-r {table} log@counter --to mono");
        let event = &merged(&scratch, &trace)[0];
        let figure = if is_bounded {
            event.bound()
        } else {
            event.estimate()
        };
        assert_eq!(figure, i128::from(error_ns));
        let timeline = scratch.run(&format!("merge {trace}"));
        assert_words(
            timeline.exits(0).lines().last().unwrap(),
            ["±", "≈"],
            is_bounded,
        );
        assert_words(&timeline.stderr, WORDS, is_bounded);
        assert_words(
            &scratch.run(&format!("retime {trace}")).stderr,
            WORDS,
            is_bounded,
        );

        let span = SampleTimes {
            min: truth,
            max: truth + MILLISECOND,
        };
        let file = PerfFile {
            clock_id: Some(1),
            span,
            ..PerfFile::default()
        };
        scratch.write("perf.data", file.bytes());
        let line = format!("perf inject -i perf.data -o out.data --recording {table}");
        assert_words(scratch.run(&line).exits(0), WORDS, is_bounded);

        let identify = format!("identify {counter} --recording {table} --clock realtime");
        let identified = scratch.run(&identify);
        let row = identified
            .exits(0)
            .lines()
            .find(|row| row.contains("ticks  "));
        assert_eq!(row.unwrap().contains("about 1970"), !is_bounded);
    }
}

#[test]
fn every_report_and_export_tells_a_bound_from_an_estimate() {
    let scratch = tables();
    for (table, is_bounded) in [("x.csv", true), ("bare.csv", false)] {
        let report = scratch.report(table);
        let segment = &report.segments("monotonic")[0];
        assert_eq!(segment["triple_bound_ns"].is_u64(), is_bounded);
        for object in [segment, &report["offsets"][0]] {
            assert_eq!(object.get("estimate_ns").is_none(), is_bounded);
            let ns = if is_bounded {
                int(&object["bound_ns"])
            } else {
                estimate(object)
            };
            assert!((9..1000).contains(&ns), "{object}");
        }
        for (command, words) in [
            ("report --format text", ["  bound  ", "  estimate  "]),
            (
                "report --format markdown",
                ["| clock | bound", "| clock | estimate"],
            ),
            ("report --format html", ["<th>bound", "<th>estimate"]),
            ("export --format c", ["e1 }", ", 0, DBL_MAX }"]),
        ] {
            assert_words(
                scratch.run(&format!("{command} {table}")).exits(0),
                words,
                is_bounded,
            );
        }
        let exported = scratch.run(&format!("export {table} --format perfetto -o x.pftrace"));
        assert_words(&exported.stderr, WORDS, is_bounded);
        let diff = scratch.run(&format!("diff {table} {table}"));
        assert_words(diff.exits(0), ["+-", "about"], is_bounded);
    }
}

#[test]
fn a_step_may_have_come_since_the_recording_so_an_offset_has_no_bound_there() {
    let machine = Machine::default();
    let (scratch, truth) = (Scratch::with_recording(&machine), Truth::new(&machine));
    let inside = truth.read(Clock::Monotonic, 2e9, 0).0;
    let line = format!(
        "convert x.mcap --from mono --to realtime --format json {inside} {}",
        inside + 60 * SECOND
    );
    let ran = scratch.run(&line);
    let answers = ran
        .exits(0)
        .lines()
        .map(|line| Report::parse(line.as_bytes()));
    let [inside, beyond] = <[Report; 2]>::try_from(answers.collect::<Vec<_>>()).unwrap();
    assert_eq!(int(&inside["bound_ns"]), estimate(&beyond));

    scratch.write(
        "log",
        format!("{} a\n{} b\n", int(&inside["input"]), int(&beyond["input"])),
    );
    let ran = scratch.run("merge -r x.mcap log@mono --to realtime");
    assert_mentions(&ran.stderr, &["to within", "elsewhere to about"]);
}
