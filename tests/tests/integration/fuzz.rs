//! Seeded mutations of every kind of input, through every parser, check and renderer. A panic or an
//! overflow fails. `CLOCKCORR_FUZZ_ROUNDS` makes it run for longer.

use std::{hint::black_box, io::sink, panic, path::Path};

use clockcorr::{
    Clock, Merge, MergeFormat, Model, Nanos, ReportFormat, Retime, Ticks, TraceFile, TraceOptions,
    internals::{
        Action, Author, ClockCall, Interval, LogLine, Observation, Role, Span, Thinning,
        TimeReading, exercise_commands, exercise_injection,
    },
};
use clockcorr_tests::{
    MILLISECOND, SECOND,
    chrome::pytorch,
    perf_data::{PerfFile, SampleTimes},
    perfetto::on_custom_clock,
    run::Scratch,
    sim::{Fault, Machine, Server, Truth, write_observations},
    traces::{
        TEXTS, chrome_profile, pcap, pcapng, perfetto_ftrace, perfetto_profile, perfetto_slices,
        readings,
    },
};
use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;
use serde_json::Value;

/// Fails if an input panics, or if so few are accepted that the code behind the parser goes
/// untried.
fn fuzz(make: impl Fn(&mut ChaCha8Rng) -> Vec<u8> + panic::RefUnwindSafe) {
    fuzz_with(exercise, make);
}

fn fuzz_with(
    exercise: impl Fn(&Path) -> bool + panic::RefUnwindSafe,
    make: impl Fn(&mut ChaCha8Rng) -> Vec<u8> + panic::RefUnwindSafe,
) {
    let rounds =
        std::env::var("CLOCKCORR_FUZZ_ROUNDS").map_or(1500, |rounds| rounds.parse().unwrap());
    let scratch = Scratch::default();
    let path = scratch.path("input");
    let outcomes: Vec<_> = (0..rounds)
        .map(|seed| {
            scratch.write("input", make(&mut ChaCha8Rng::seed_from_u64(seed)));
            panic::catch_unwind(|| exercise(&path)).map_err(|_| seed)
        })
        .collect();
    let failed: Vec<_> = outcomes
        .iter()
        .filter_map(|outcome| outcome.err())
        .take(20)
        .collect();
    assert!(failed.is_empty(), "seeds {failed:?}");
    assert!(
        outcomes
            .iter()
            .filter(|outcome| **outcome == Ok(true))
            .count()
            > outcomes.len() / 20
    );
}

/// Does with an input whatever the commands would. Returns whether it was accepted.
fn exercise(path: &Path) -> bool {
    let Ok(model) = Model::load(path) else {
        return exercise_injection(path);
    };
    let report = model.report();
    let formats = [
        ReportFormat::Text,
        ReportFormat::Markdown,
        ReportFormat::Json,
        ReportFormat::Html,
    ];
    black_box(formats.map(|format| report.render(format)));

    let counters = [exercise_commands(&model), vec![Ticks(0), Ticks(u64::MAX)]].concat();
    let by_any_cpu = |clock| {
        [None, Some(0), Some(1)]
            .into_iter()
            .find_map(|cpu| model.converter(clock, cpu).ok())
    };
    let converters: Vec<_> = model.clocks().into_iter().filter_map(by_any_cpu).collect();
    for converter in &converters {
        let times = counters
            .iter()
            .filter_map(|&counter| Some(converter.time(counter).ok()?.value));
        for time in times.chain([Nanos(i64::MIN), Nanos(i64::MAX)]) {
            let _ = black_box((
                converter.counter(time),
                converter.time_in(&converters[0], time),
            ));
        }
    }
    true
}

/// Does with a trace whatever `retime` and `merge` would. Returns whether it was merged.
fn exercise_trace(path: &Path, recording: &Path) -> bool {
    let mut options = TraceOptions::with_recording(recording);
    let (inferred, named) = (TraceFile::new(path), TraceFile::new(path).on(Clock::Perf));
    let mut attempts = [(&inferred, false), (&inferred, true), (&named, true)].into_iter();
    let accepted = attempts.find_map(|(trace, force)| {
        options.force = force;
        let traces = [trace.clone()];
        Some((
            Merge::prepare(&traces, MergeFormat::Text, &options).ok()?,
            traces,
        ))
    });
    let Some((timeline, traces)) = accepted else {
        return false;
    };
    for (to, dates) in [
        (Clock::Counter, false),
        (Clock::Realtime, false),
        (Clock::Realtime, true),
        (Clock::Perf, false),
    ] {
        let mut options = options.clone();
        (options.to, options.dates, options.nanoseconds) = (Some(to), dates, to == Clock::Perf);
        let _ = Retime::prepare(traces[0].clone(), &options).and_then(|copy| copy.write(sink()));
    }
    let merge = |format| Merge::prepare(&traces, format, &options)?.write(sink());
    timeline.write(sink()).is_ok()
        && merge(MergeFormat::Json).is_ok()
        && merge(MergeFormat::Perfetto).is_ok()
}

fn extreme(random: &mut ChaCha8Rng, old: i64) -> i64 {
    let power = 1i64 << random.random_range(0..64);
    *[
        0,
        1,
        -1,
        i64::MAX,
        i64::MIN,
        power,
        power.wrapping_sub(1),
        old.wrapping_add(power),
        old.wrapping_sub(power),
        random.random(),
    ]
    .choose(random)
    .unwrap()
}

fn mutate_bytes(random: &mut ChaCha8Rng, original: &[u8]) -> Vec<u8> {
    const TOKENS: [&str; 12] = [
        ",",
        "\n",
        "\"",
        "-",
        ".",
        "e9",
        "0x",
        " ",
        "#",
        "\u{feff}",
        "9223372036854775807",
        "counter",
    ];
    let mut bytes = original.to_vec();
    for _ in 0..random.random_range(1..4) {
        let at = random.random_range(0..bytes.len());
        let end = bytes.len().min(at + random.random_range(1..20));
        match random.random_range(0..5) {
            0 => bytes[at] ^= 1 << random.random_range(0..8),
            1 => drop(bytes.splice(at..end, TOKENS.choose(random).unwrap().bytes())),
            2 => bytes[at] = b'0' + random.random_range(0..10),
            3 if at > 8 => bytes.truncate(at),
            _ => {
                drop(bytes.splice(
                    at & !7..bytes.len().min((at & !7) + 8),
                    extreme(random, 0).to_le_bytes(),
                ));
            }
        }
    }
    bytes
}

fn mutate_json(random: &mut ChaCha8Rng, value: &mut Value) {
    match value {
        Value::Object(map) => map
            .values_mut()
            .for_each(|value| mutate_json(random, value)),
        Value::Array(values) if random.random_ratio(1, 20) => values.clear(),
        Value::Array(values) => values
            .iter_mut()
            .for_each(|value| mutate_json(random, value)),
        Value::Number(number) if random.random_ratio(1, 12) => {
            *value = extreme(random, number.as_i64().unwrap_or(0)).into();
        }
        Value::String(text) if random.random_ratio(1, 12) => {
            *text = text.parse().map_or(
                String::from_utf8_lossy(&mutate_bytes(random, format!("{text:40}").as_bytes()))
                    .into(),
                |old| extreme(random, old).to_string(),
            );
        }
        _ => {}
    }
}

/// Two programs take turns at the wall clock, and the RTC leaps ahead of it.
fn calls_and_readings(started: Nanos) -> Vec<Observation> {
    let actions = [
        Action::Adjust,
        Action::StepBy(Span(-SECOND)),
        Action::SetTo(Nanos(1_800_000_000 * SECOND)),
    ];
    let exactly = |at| Interval { min: at, max: at };
    let observe = |(index, action): (i64, Action)| {
        let during = exactly(Nanos(started.0 + (1 + index) * 350 * MILLISECOND));
        let (name, role) = if index == 1 {
            ("date", Role::Tool)
        } else {
            ("chronyd", Role::Daemon)
        };
        let call = ClockCall {
            tick: None,
            freq: None,
            during,
            author: Author {
                name: name.to_owned(),
                role,
                parent: None,
                in_container: false,
                instance: 0,
            },
            clock: Clock::Realtime,
            action,
            count: 1,
        };
        let reading = TimeReading {
            clock: Clock::Rtc,
            during,
            time: exactly(Nanos((1_800_000_000 + 10 * index) * SECOND)),
        };
        [
            Observation::ClockCall(Box::new(call)),
            Observation::TimeReading(reading),
        ]
    };
    (0..).zip(actions).flat_map(observe).collect()
}

fn machine(random: &mut ChaCha8Rng) -> Machine {
    let faults = [
        Fault::Steer { ppb: 2e5 },
        Fault::Step(-SECOND),
        Fault::Suspend(SECOND / 5),
        Fault::CounterJump(-1 << 28),
        Fault::Offline(1),
    ];
    let log = [
        "clocksource: timekeeping watchdog on CPU3: Marking clocksource 'tsc' as unstable because \
         the skew is too large:",
        "clocksource: 'acpi_pm' wd_nsec: 500000000 wd_now: 7a3b wd_last: 6a3b mask: ffffff",
        "clocksource: 'tsc' cs_now: 9f00 cs_last: 1f00 mask: ffffffffffffffff",
        "tsc: Detected 2400.000 MHz processor",
        "rtc_cmos 00:01: setting system clock to 2027-01-15T08:00:00 UTC (1800000000)",
        "random: crng reseeded due to virtual machine fork",
    ];
    let logged = |text: &str| {
        Observation::KernelLog(LogLine {
            logged: Nanos(SECOND),
            text: text.to_owned(),
        })
    };
    let base = [
        Machine::default(),
        Machine::arm(24e6),
        Machine {
            probe_delay_ns: Some(84.0),
            ..Machine::default()
        },
        Machine {
            servers: vec![Server {
                period_ns: Some(50 * MILLISECOND),
                loss: 0.1,
                ..Server::default()
            }],
            ..Machine::default()
        },
        Machine {
            page_error_ns: None,
            ptp_speed: Some(1.0),
            clocksource: "hpet",
            ..Machine::default()
        },
    ];
    let mut extra: Vec<Observation> = log.map(logged).into();
    let started = Truth::new(&Machine::default()).started();
    extra.extend(calls_and_readings(started));
    if random.random_ratio(1, 4) {
        extra.push(Observation::Thinned(Thinning {
            during: Interval {
                min: started,
                max: Nanos(started.0 + SECOND),
            },
            spacing_ns: Span(100 * MILLISECOND),
            margins_ns: vec![(Clock::Monotonic, Span(300)), (Clock::Perf, Span(900))],
        }));
    }
    Machine {
        duration_ns: 3 * SECOND / 2,
        period_ns: 50 * MILLISECOND,
        faults: vec![(700 * MILLISECOND, *faults.choose(random).unwrap())],
        extra,
        ..base.choose(random).unwrap().clone()
    }
}

/// The container's checksums would stop a mutation of the file's bytes, so the events are mutated.
#[test]
fn recordings_and_kernel_logs() {
    fuzz(|random| {
        let (machine, mut bytes) = (machine(random), Vec::new());
        let (one_in, shift) = (
            random.random_range(2..30),
            (random.random_ratio(1, 4)).then(|| [(); 3].map(|()| extreme(random, 0))),
        );
        let events = machine.observations().filter_map(|mut event| {
            if let Observation::Samples(batch) = &mut event {
                for sample in &mut batch.samples {
                    let [ticks, ns, at] = if random.random_ratio(1, 20 * one_in) {
                        [(); 3].map(|()| extreme(random, 0))
                    } else {
                        shift.unwrap_or_default()
                    };
                    sample.counter = Ticks(sample.counter.0.wrapping_add_signed(ticks));
                    [sample.before, sample.after, sample.at] =
                        [(sample.before, ns), (sample.after, ns), (sample.at, at)]
                            .map(|(old, by)| Nanos(old.0.wrapping_add(by)));
                }
            } else if random.random_ratio(1, one_in) {
                let mut json = serde_json::to_value(&event).unwrap();
                mutate_json(random, &mut json);
                return serde_json::from_value(json).ok();
            }
            Some(event)
        });
        write_observations(events, &mut bytes);
        bytes
    });
}

#[test]
fn pairs_tables() {
    fuzz(|random| {
        let [first, step, start, period] = [1 << 40, 24_000, 1 << 50, MILLISECOND].map(|old| {
            if random.random_ratio(1, 4) {
                extreme(random, old)
            } else {
                old
            }
        });
        let header = *[
            "counter,time_ns,x,cpu\n",
            "counter;before_ns;after_ns;cpu\n",
        ]
        .choose(random)
        .unwrap();
        let row = |index: i64| {
            let (counter, time) = (
                first.wrapping_add(step.wrapping_mul(index)).cast_unsigned(),
                start.wrapping_add(period.wrapping_mul(index)),
            );
            format!(
                "{counter},{time},{},{}\n",
                time.saturating_add(50),
                index % 2
            )
            .replace(',', &header[7..8])
        };
        let table: String = [header.to_owned()]
            .into_iter()
            .chain((0..random.random_range(2..40)).map(row))
            .collect();
        if random.random_ratio(1, 4) {
            table.into()
        } else {
            mutate_bytes(random, table.as_bytes())
        }
    });
}

#[test]
fn perf_data() {
    fuzz(|random| {
        let file = PerfFile {
            is_pipe: random.random(),
            is_compressed: random.random(),
            clock_id: Some(1),
            span: SampleTimes {
                min: SECOND,
                max: 2 * SECOND,
            },
            time_conv: vec![31, 1 << 30, 5, 9, (1 << 57) - 1, 0x101],
            wall_ns: Some(1 << 60),
            trace: Some(4),
            kernel: "6.1.0",
            more_records: Vec::new(),
        };
        mutate_bytes(random, &file.bytes())
    });
}

#[test]
fn bundles() {
    let scratch = Scratch::default();
    scratch.write("x.csv", "counter,time_ns\n1,1\n2,2\n");
    scratch.report("x.csv --bundle x.zip");
    let bundle = scratch.read("x.zip");
    // Most of a bundle is reports, which are never read; the recording and the directory are at the
    // end.
    let (start, end) = bundle.split_at(bundle.len() - 1600);
    fuzz(|random| [start, &mutate_bytes(random, end)].concat());
}

fn traced_machine() -> Machine {
    Machine {
        has_tracefs: true,
        period_ns: 50 * MILLISECOND,
        ..Machine::with(&[(2000, Fault::Step(SECOND))])
    }
}

/// A machine's readings at four moments, or now and then any numbers at all.
fn stamps(random: &mut ChaCha8Rng, machine: &Machine, clock: Clock) -> Vec<i128> {
    let mut stamps = readings(machine, clock);
    for stamp in &mut stamps {
        if random.random_ratio(1, 12) {
            *stamp = extreme(random, 0).cast_unsigned().into();
        }
    }
    stamps
}

/// Lines of logs whose times are inside the recording.
const DATED: [&str; 9] = [
    "2027-01-15T08:00:01.5+00:00[Europe/London] a\n",
    "[2027-01-15 08:00:02,250] ERROR b duration=5ms\nTraceback\n",
    "2027-01-15 03:00:03 AM -0500 EST c\n",
    "Jan 15 08:00:01 host kernel: [ 3601.500000] d\n",
    "::1 - - [15/Jan/2027:08:00:01 +0000] \"GET /\" 200\n",
    "\x1b[31mI0115 08:00:01.500000 7 main.go:10] e\x1b[0m\n",
    "level=info ts=1800000001.5 msg=\"f \\\" g\"\n",
    "{\"start_time\":\"2027-01-15T08:00:01Z\",\"end_time\":\"2027-01-15T08:00:02Z\",\"msg\":\"h\"}\n",
    "6,400,3601500000,-;i\n KEY=j\n",
];

#[test]
fn text_traces() {
    let machine = traced_machine();
    let scratch = Scratch::default();
    scratch.write("clocks.mcap", machine.recording());
    let recording = scratch.path("clocks.mcap");
    fuzz_with(
        |path| exercise_trace(path, &recording),
        |random| {
            let trace = TEXTS.choose(random).unwrap();
            let text = trace.text(&stamps(random, &machine, trace.clock));
            let dated = DATED.choose(random).unwrap().repeat(3);
            let profile = chrome_profile(&stamps(random, &machine, Clock::Monotonic));
            let profiled = pytorch(&stamps(random, &machine, Clock::Realtime));
            let text = match random.random_range(0..12) {
                0 | 4 | 5 => &dated,
                1 => "08:00:03 UTC a\n08:00:04,250 b\n",
                2 => &profile,
                3 => &profiled,
                _ => &text,
            };
            mutate_bytes(random, text.as_bytes())
        },
    );
}

#[test]
fn binary_traces() {
    let machine = traced_machine();
    let scratch = Scratch::default();
    scratch.write("clocks.mcap", machine.recording());
    let recording = scratch.path("clocks.mcap");
    fuzz_with(
        |path| exercise_trace(path, &recording),
        |random| {
            let [wall, boot, ticks] = [Clock::Realtime, Clock::Boottime, Clock::Counter]
                .map(|clock| stamps(random, &machine, clock));
            let first = i64::try_from(readings(&machine, Clock::Monotonic)[0]).unwrap();
            let perf = PerfFile {
                is_pipe: random.random(),
                is_compressed: random.random(),
                clock_id: Some(1),
                span: SampleTimes {
                    min: first,
                    max: first + SECOND,
                },
                ..PerfFile::default()
            };
            let traces = [
                pcap(&wall, 1000, random.random()),
                pcapng(&wall),
                perfetto_slices(&ticks, 9),
                perfetto_ftrace(&boot),
                perfetto_profile(&boot),
                on_custom_clock(&boot, &ticks, random.random()),
                perf.bytes(),
            ];
            let trace = traces.choose(random).unwrap();
            mutate_bytes(random, trace)
        },
    );
}
