//! `retime`, on traces of a simulated machine.

use clockcorr::Clock;
use clockcorr_tests::{
    json::assert_mentions,
    run::Scratch,
    sim::{Fault, Machine},
    timeline::merged,
    traces::{FTRACE, TEXTS, TextTrace, pcap, pcapng, perfetto_ftrace, perfetto_slices, readings},
};

/// Every clock has an offset or a rate of its own.
pub fn traced_machine() -> Machine {
    Machine {
        has_tracefs: true,
        slept_ns: 90 * clockcorr_tests::SECOND,
        ..Machine::with(&[(1000, Fault::Steer { ppb: 100_000.0 })])
    }
}

/// The stamps of a copy of `trace`. Fails if anything else in it is not as it was.
#[track_caller]
fn stamps_in<'a>(copy: &'a str, trace: &TextTrace) -> Vec<&'a str> {
    let (before, after) = trace.event.split_once("{}").unwrap();
    let rest = copy
        .strip_prefix(trace.head)
        .and_then(|rest| rest.strip_suffix(trace.tail));
    let (mut rest, mut stamps) = (rest.expect(copy), Vec::new());
    while !rest.is_empty() {
        let parts = rest
            .strip_prefix(before)
            .and_then(|rest| rest.split_once(after));
        let (stamp, next) = parts.expect(copy);
        stamps.push(stamp);
        rest = next;
    }
    stamps
}

#[test]
fn each_kind_of_text_is_recognised_and_only_its_times_change() {
    let machine = traced_machine();
    let scratch = Scratch::with_recording(&machine);
    for trace in TEXTS {
        scratch.write("trace", trace.text(&readings(&machine, trace.clock)));
        let ran = scratch.run(&format!(
            "retime trace{} -r x.mcap --to mono --ns",
            trace.suffix
        ));
        let said = format!("4 events of {}, from {}", trace.format, trace.clock);
        assert_mentions(&ran.stderr, &[&said]);
        let stamps = stamps_in(ran.exits(0), &trace);
        let events = merged(&scratch, &format!("trace{} -r x.mcap", trace.suffix));
        assert_eq!((stamps.len(), events.len()), (4, 4), "{trace:?}");
        let truth = readings(&machine, Clock::Monotonic);
        for ((stamp, event), truth) in stamps.iter().zip(events).zip(truth) {
            assert_eq!(stamp.replace('.', ""), event.time.to_string(), "{trace:?}");
            event.assert_at(truth);
            assert!(event.bound() < 5000 && !event.extrapolated, "{event:?}");
        }
    }
}

#[test]
fn a_copy_has_the_digits_of_the_original_and_on_its_own_clock_its_bytes() {
    let machine = traced_machine();
    let scratch = Scratch::with_recording(&machine);
    for trace in TEXTS {
        let text = trace.text(&readings(&machine, trace.clock));
        scratch.write("trace", &text);
        let retime = |to| scratch.run(&format!("retime trace{} -r x.mcap --to {to}", trace.suffix));
        assert_eq!(retime(trace.clock).exits(0), text);
        if trace.clock != Clock::Counter {
            let decimals = |stamp: &str| stamp.split_once('.').map_or(0, |parts| parts.1.len());
            let ran = retime(Clock::Monotonic);
            assert_eq!(
                decimals(stamps_in(ran.exits(0), &trace)[0]),
                trace.digits.1 as usize
            );
        }
    }
}

#[test]
fn five_stamps_among_awkward_lines_are_converted_and_nothing_else() {
    let lines = |whole: u32| {
        format!(
            "version = 6\nCPU 0 is empty\ncpus=2\n# tracer: nop\n\
             \x20    Web Content-812     [001] d..3.  {whole}.000100: sched_waking: comm=a b 12.5: pid=7\n\
             \x20         worker-412   (  400) [001] d..3  {whole}.000200: sched_waking: pid=8\n\
             \x20 a-1 [0] 9.5: b-77    (-------) [000] d..3  {whole}.000300: print: 3601.000000:\n\
             CPU:1 [LOST 12 EVENTS]\n\
             inst:            bash-90    [001]  {whole}.000400000: sched_waking: pid=7\n"
        )
    };
    let scratch = Scratch::with_recording(&traced_machine());
    let ran = scratch.pipe("retime - --from mono --to boot -r x.mcap", lines(3601));
    let expected = lines(3691)
        .replace("00100:", "00100000:")
        .replace("00200:", "00200000:");
    assert_eq!(ran.exits(0), expected.replace("00300:", "00300000:"));
}

#[test]
fn line_ends_encodings_and_gzip_change_no_time() {
    let machine = traced_machine();
    let scratch = Scratch::with_recording(&machine);
    for trace in TEXTS {
        let text = trace.text(&readings(&machine, trace.clock));
        let times = |name: &str| -> Vec<i128> {
            let events = merged(&scratch, &format!("{name}{} -r x.mcap", trace.suffix));
            events.iter().map(|event| event.time).collect()
        };
        scratch.write("plain", &text);
        scratch.write("windows", format!("\u{feff}{}", text.replace('\n', "\r\n")));
        let wide = format!("\u{feff}{text}");
        scratch.write(
            "wide",
            wide.encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect::<Vec<_>>(),
        );
        scratch.shell("gzip <plain >packed").exits(0);
        for name in ["windows", "wide", "packed"] {
            assert_eq!(times(name), times("plain"), "{name}: {trace:?}");
        }
    }
    scratch.write("trace", FTRACE.text(&readings(&machine, Clock::TraceLocal)));
    let script = "clockcorr retime trace@local -r x.mcap --to mono >plain
        gzip <trace | clockcorr retime - --from local -r x.mcap --to mono -o copy.gz; zcat copy.gz | cmp - plain";
    scratch.shell(script).exits(0);
}

#[test]
fn a_duration_changes_only_with_its_unit() {
    let machine = traced_machine();
    let scratch = Scratch::with_recording(&machine);
    let start = readings(&machine, Clock::Counter)[0];
    let slice = format!(r#"[{{"ph":"X","name":"a","ts":{start},"dur":24000130}}]"#);
    let ran = scratch.pipe("retime - -r x.mcap --to raw", slice);
    let copy: serde_json::Value = serde_json::from_str(ran.exits(0)).unwrap();
    let microseconds = |key: &str| copy[0][key].as_f64().unwrap();
    let truth = readings(&machine, Clock::MonotonicRaw)[0];
    assert!(
        (microseconds("ts") - truth as f64 / 1e3).abs() < 0.2,
        "{copy}"
    );
    assert!(
        (microseconds("dur") - 24_000_130.0 / machine.declared_hz * 1e6).abs() < 0.2,
        "{copy}"
    );
}

#[test]
fn a_binary_trace_reads_back_on_its_new_clock() {
    let machine = traced_machine();
    let (scratch, at) = (Scratch::with_recording(&machine), |clock| {
        readings(&machine, clock)
    });
    let traces = [
        (pcap(&at(Clock::Realtime), 1000, false), "@raw", 1700),
        (pcap(&at(Clock::Realtime), 1, true), "@raw", 200),
        (pcapng(&at(Clock::Realtime)), "@raw", 1700),
        (perfetto_slices(&at(Clock::Counter), 9), "", 200),
        (perfetto_slices(&at(Clock::Monotonic), 3), "", 200),
        (perfetto_ftrace(&at(Clock::Boottime)), "", 200),
    ];
    for (bytes, suffix, bound_ns) in traces {
        scratch.write("trace", bytes);
        scratch
            .run("retime trace -r x.mcap --to raw -o copy")
            .exits(0);
        let original = merged(&scratch, "trace -r x.mcap --to raw");
        let copy = merged(&scratch, &format!("copy{suffix} -r x.mcap --to raw"));
        assert_eq!((original.len(), copy.len()), (4, 4));
        for ((original, copy), truth) in original.iter().zip(copy).zip(at(Clock::MonotonicRaw)) {
            original.assert_at(truth);
            assert!(
                copy.text == original.text && (copy.time - truth).abs() <= bound_ns,
                "{copy:?}"
            );
        }
    }
}

#[test]
fn a_damaged_trace_gives_its_position_and_leaves_no_output() {
    let machine = traced_machine();
    let (scratch, at) = (Scratch::with_recording(&machine), |clock| {
        readings(&machine, clock)
    });
    let cut = |mut bytes: Vec<u8>, by: usize| {
        bytes.truncate(bytes.len() - by);
        bytes
    };
    let text_of = |format: &str| {
        let trace = TEXTS.iter().find(|trace| trace.format == format).unwrap();
        trace.text(&at(trace.clock))
    };
    let ftrace = text_of("ftrace text");
    scratch.write("long", ftrace.repeat(2000));
    scratch.shell("gzip long").exits(0);
    let damaged: [(Vec<u8>, &[&str]); 13] = [
        (cut(ftrace.clone().into(), 55), &["line 7", "cut off"]),
        (
            format!("{ftrace}  sh-1 [001] d..3. 3601,500000: a\n").into(),
            &["line 8", "looks like an event"],
        ),
        (
            format!("{ftrace}sh-1\u{a0}[001]\u{a0}d..3.\u{a0}3601.500000:\u{a0}a\n").into(),
            &["line 8", "looks like an event"],
        ),
        (format!("{ftrace}\0\0\0\0\n").into(), &["line 8", "binary"]),
        (
            format!("{ftrace}{}\n", "x".repeat(2 << 20)).into(),
            &["line 8", "longer than"],
        ),
        (cut(scratch.read("long.gz"), 100), &["line "]),
        (
            cut(text_of("Chrome trace JSON").into(), 40),
            &["byte ", "cut off"],
        ),
        (
            cut(text_of("JSON lines").into(), 5),
            &["line 4", "no JSON object"],
        ),
        (
            cut(pcap(&at(Clock::Realtime), 1, false), 9),
            &["packet 4, at byte 204", "cut off"],
        ),
        (
            cut(pcapng(&at(Clock::Realtime)), 9),
            &["byte 308", "cut off"],
        ),
        (
            cut(perfetto_slices(&at(Clock::Boottime), 6), 3),
            &["packet 5", "cut off"],
        ),
        (Vec::new(), &["empty"]),
        (b"\x17\x08\x44tracing6".into(), &["trace-cmd report"]),
    ];
    for (bytes, parts) in damaged {
        scratch.write("trace", bytes);
        scratch.write("kept", "as it was");
        for command in ["retime", "merge"] {
            let arguments = format!("{command} trace -r x.mcap --to mono");
            let ran = scratch.run(&arguments);
            ran.refuses(parts);
            assert_eq!(ran.stdout, "");
            scratch.run(&format!("{arguments} -o kept")).refuses(parts);
        }
        assert_eq!(scratch.text("kept"), "as it was");
        assert_eq!(scratch.names(), ["kept", "long.gz", "trace", "x.mcap"]);
    }
}

#[test]
fn no_input_is_written_over() {
    let machine = traced_machine();
    let scratch = Scratch::with_recording(&machine);
    let text = FTRACE.text(&readings(&machine, Clock::TraceLocal));
    scratch.write("trace", &text);
    for output in ["trace", "x.mcap"] {
        scratch
            .run(&format!(
                "retime trace@local -r x.mcap --to mono -o {output}"
            ))
            .exits(2);
    }
    assert_eq!(scratch.text("trace"), text);
}
