//! The library does each of the command's jobs, with the same result.

use std::sync::{Arc, Mutex};

use clockcorr::{
    CheckId, Clock, Code, Conversion, ConvertOptions, Error, Input, InputOptions, Merge,
    MergeFormat, Nanos, Note, Notes, Period, ReportFormat, Retime, Status, TraceFile, TraceOptions,
    Verdict,
    error::{InferenceError, LinkError, RequestError},
};
use clockcorr_tests::{
    SECOND,
    run::Scratch,
    sim::{Fault, Machine},
    traces::{FTRACE, pcap, readings, readings_at},
};

/// The recording `x.mcap`, with a text trace, a capture and a log of counter values from the same time.
fn traced(machine: &Machine) -> Scratch {
    let scratch = Scratch::with_recording(machine);
    scratch.write("ftrace", FTRACE.text(&readings(machine, FTRACE.clock)));
    scratch.write(
        "packets",
        pcap(&readings(machine, Clock::Realtime), 1, false),
    );
    let lines = readings(machine, Clock::Counter)
        .into_iter()
        .map(|ticks| format!("{ticks} event\n"));
    scratch.write("log", lines.collect::<Vec<_>>().concat());
    scratch
}

#[test]
fn the_typed_report_names_the_fault_and_renders_as_the_command_prints_it() {
    let scratch = Scratch::with_recording(&Machine::with(&[(2000, Fault::CounterJump(-1 << 28))]));
    let report = Input::open(scratch.path("x.mcap"))
        .unwrap()
        .report()
        .unwrap();
    assert_eq!(report.verdict, Verdict::Fail);
    assert_eq!(
        report.check(CheckId::Continuity).unwrap().status,
        Status::Fail
    );
    assert_eq!(report.findings[0].code, Code::UnexplainedJump);
    for (format, name) in [(ReportFormat::Text, "text"), (ReportFormat::Json, "json")] {
        let printed = scratch.run(&format!("report x.mcap --format {name}"));
        assert_eq!(report.render(format), printed.exits(1));
    }
}

#[test]
fn a_period_leaves_out_the_step_that_came_after_it() {
    let machine = Machine {
        duration_ns: 40 * SECOND,
        period_ns: SECOND / 10,
        ..Machine::with(&[(30_000, Fault::Step(5 * SECOND))])
    };
    let scratch = Scratch::with_recording(&machine);
    let until = Nanos(
        readings_at(&machine, Clock::Realtime, &[20_000])[0]
            .try_into()
            .unwrap(),
    );
    let mentions_the_step = |period| {
        let mut options = InputOptions::default();
        options.period = period;
        let report = Input::open_with(&[scratch.path("x.mcap")], &options)
            .unwrap()
            .report()
            .unwrap();
        report
            .findings
            .iter()
            .any(|finding| finding.summary.contains("stepped"))
    };
    assert!(mentions_the_step(Period::default()));
    assert!(!mentions_the_step(Period::new(None, Some(until))));
}

#[test]
fn a_damaged_recording_gives_a_model_and_a_warning() {
    let (scratch, recording) = (Scratch::default(), Machine::default().recording());
    scratch.write("cut.mcap", &recording[..recording.len() * 3 / 4]);
    let notes = Arc::new(Mutex::new(Vec::new()));
    let (mut options, received) = (InputOptions::default(), Arc::clone(&notes));
    options.notes = Notes::to(move |note| received.lock().unwrap().push(note));
    let model = Input::open_with(&[scratch.path("cut.mcap")], &options)
        .unwrap()
        .model()
        .unwrap();
    assert!(model.damage().is_some());
    assert!(
        matches!(&notes.lock().unwrap()[..], [note @ Note::Incomplete { .. }] if note.is_warning())
    );
}

#[test]
fn a_conversion_gives_the_commands_value_and_refuses_one_on_another_clock() {
    let machine = Machine::default();
    let scratch = Scratch::with_recording(&machine);
    let mut options = ConvertOptions::default();
    options.input = Some(scratch.path("x.mcap"));
    let mut conversion = Conversion::prepare(Clock::Monotonic, Clock::Realtime, &options).unwrap();
    let [monotonic, wall] =
        [Clock::Monotonic, Clock::Realtime].map(|clock| readings(&machine, clock)[1]);

    let routed = conversion.convert(&monotonic.to_string()).unwrap();
    assert!(routed.value.0.abs_diff(wall) <= routed.bound_ns.unwrap().into());
    let printed = scratch.run(&format!(
        "convert x.mcap --from mono --to realtime {monotonic}"
    ));
    assert_eq!(printed.exits(0).trim(), routed.value.0.to_string());

    let refusal = conversion.convert(&wall.to_string()).unwrap_err();
    let Error::Request(RequestError::Implausible { fits, .. }) = refusal.root() else {
        panic!("{refusal}")
    };
    assert_eq!(fits.unwrap().0, Clock::Realtime);
}

#[test]
fn retime_and_merge_write_what_the_commands_write() {
    let scratch = traced(&Machine {
        has_tracefs: true,
        ..Machine::default()
    });
    let mut options = TraceOptions::with_recording(scratch.path("x.mcap"));
    options.to = Some(Clock::Boottime);

    let mut copy = Vec::new();
    let retime = Retime::prepare(TraceFile::new(scratch.path("packets")), &options).unwrap();
    assert!(retime.is_binary());
    let summary = retime.write(&mut copy).unwrap();
    assert_eq!(
        (summary.events, &summary.from[..]),
        (4, &[Clock::Realtime][..])
    );
    scratch
        .run("retime packets -r x.mcap --to boottime -o copy")
        .exits(0);
    assert_eq!(copy, scratch.read("copy"));

    let [ftrace, packets, log] = ["ftrace", "packets", "log"].map(|name| scratch.path(name));
    let command = format!(
        "merge -r x.mcap --to boottime --format json {}@{} {} {}",
        ftrace.display(),
        FTRACE.clock,
        packets.display(),
        log.display()
    );
    let traces = [
        TraceFile::new(ftrace).on(FTRACE.clock),
        TraceFile::new(packets),
        TraceFile::new(log),
    ];
    let mut timeline = Vec::new();
    let merge = Merge::prepare(&traces, MergeFormat::Json, &options).unwrap();
    assert_eq!(merge.write(&mut timeline).unwrap().len(), 3);
    let timeline = String::from_utf8(timeline).unwrap();
    assert_eq!(timeline.lines().count(), 12);
    assert_eq!(timeline, scratch.run(&command).exits(0));
}

#[test]
fn one_error_names_every_trace_whose_clock_is_not_found_and_no_flag() {
    let scratch = traced(&Machine::default());
    for name in ["one", "other"] {
        scratch.write(name, "77.000001 event\n");
    }
    let traces = ["one", "log", "other"].map(|name| TraceFile::new(scratch.path(name)));
    let options = TraceOptions::with_recording(scratch.path("x.mcap"));
    let Err(Error::Several(errors)) = Merge::prepare(&traces, MergeFormat::Text, &options) else {
        panic!("two traces fit no clock")
    };
    assert_eq!(errors.len(), 2);
    for (error, name) in errors.iter().zip(["one: ", "other: "]) {
        assert!(
            matches!(error.root(), Error::Inference(InferenceError::NoFit { .. })),
            "{error}"
        );
        assert!(
            error.to_string().contains(name) && !error.to_string().contains("--"),
            "{error}"
        );
    }
}

#[test]
fn options_that_would_give_wrong_values_are_refused() {
    let scratch = Scratch::with_recording(&Machine::default());
    let refusal = |from, edit: fn(&mut ConvertOptions)| {
        let mut options = ConvertOptions::default();
        options.input = Some(scratch.path("x.mcap"));
        edit(&mut options);
        Conversion::prepare(from, Clock::Realtime, &options)
            .err()
            .unwrap()
    };
    let edits: [fn(&mut ConvertOptions); 4] = [
        |options| options.unit = Some(clockcorr::TimeUnit::Microseconds),
        |options| options.reading.table.max_wander_ppm = Some(f64::NAN),
        |options| options.reading.table.counter_bits = Some(65),
        |options| options.same_clock = vec![Clock::Ptp(0)],
    ];
    for edit in edits {
        let error = refusal(Clock::Counter, edit);
        assert!(
            matches!(error.root(), Error::Request(RequestError::BadOption { .. })),
            "{error}"
        );
    }
    let error = refusal(Clock::Monotonic, |options| {
        options.onto.clone_from(&options.input);
        options.same_clock = vec![Clock::Realtime];
    });
    assert!(
        matches!(error.root(), Error::Link(LinkError::NotShareable { .. })),
        "{error}"
    );
}

#[test]
fn a_sink_that_fails_is_not_blamed_on_the_trace() {
    let scratch = traced(&Machine::default());
    let options = TraceOptions::with_recording(scratch.path("x.mcap"));
    let retime = Retime::prepare(TraceFile::new(scratch.path("log")), &options).unwrap();
    let error = retime.write(&mut [0_u8; 8][..]).unwrap_err();
    assert!(matches!(error, Error::Io(_)), "{error}");
}
