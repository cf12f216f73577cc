use std::{
    borrow::Cow,
    hint::black_box,
    io::{Cursor, Seek, Write, sink},
    sync::Arc,
};

use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings, json_schema};

use crate::{
    base::{Clock, Nanos, Ticks},
    conversion::{Segment, Triple},
    diagnosis::{diff::Diff, identify, report::Report},
    evidence::{Analyzer, network::Network},
    recording::{
        bundle,
        file::temporary,
        input::{self, Kind},
        pairs::TableOptions,
    },
    render::{
        Format, c_header, perfetto, render,
        timeline::{self, Style},
    },
    trace::{
        Options, Trace,
        infer::{Basis, Given},
        perf::{self, fit},
        perfetto::Archive,
        source::Source,
        timing::{Target, Timing},
    },
};
pub use crate::{
    base::{Interval, Span, TickSpan, cpus::CpuList, identity::BootToken},
    capture::sys::counter::read as read_counter,
    diagnosis::watch::{Notice, Pace, Watcher},
    recorder::thin::Thinner,
    recording::{
        damage::{Damage, DamageKind},
        mcap::{Writer, read as read_recording},
        observation::*,
    },
};

/// The model of some observations.
pub fn model(observations: impl IntoIterator<Item = Observation>) -> crate::api::model::Model {
    let mut analyzer = Analyzer::default();
    observations
        .into_iter()
        .for_each(|observation| analyzer.push(&observation));
    crate::api::model::Model {
        evidence: analyzer.finish(None),
    }
}

/// A clock by its name, which may be a server's.
///
/// # Panics
/// If it is no name.
#[must_use]
pub fn named_clock(name: &str) -> Clock {
    Clock::named(name).expect("it is a name")
}

/// The JSON Schema of the report.
#[must_use]
pub fn report_schema() -> String {
    let generator = SchemaSettings::draft2020_12()
        .for_serialize()
        .into_generator();
    crate::render::json(&generator.into_root_schema_for::<Report>())
}

/// Does with an input whatever the commands would. Returns whether it was accepted.
#[must_use]
pub fn exercise(bytes: &[u8]) -> bool {
    let mut unpacked = Vec::new();
    match input::recognise(&mut &bytes[..]) {
        Ok((Kind::PerfData, _)) => {
            perf::read(Cursor::new(bytes), None, &mut |_| Ok(())).is_ok_and(|data| {
                let _ = data.time_conv.map(|conversion| {
                    (
                        conversion.line().time(Ticks(u64::MAX)),
                        conversion.line().counter(Nanos::MAX.into()),
                    )
                });
                perf::inject(
                    Cursor::new(bytes),
                    &data,
                    Triple {
                        mult: 1,
                        shift: 0,
                        offset_ns: 0,
                    },
                    &mut sink(),
                )
                .is_ok()
            })
        }
        Ok((Kind::Bundle, _)) => {
            bundle::extract(Cursor::new(bytes), &mut unpacked).is_ok() && exercise(&unpacked)
        }
        _ => crate::api::model::Model::read(bytes, &TableOptions::default())
            .inspect(exercise_model)
            .is_ok(),
    }
}

/// Does with a trace whatever `retime` and `merge` would. Returns whether it was converted.
#[must_use]
pub fn exercise_trace(bytes: &[u8], model: &crate::api::model::Model) -> bool {
    let evidence = &model.evidence;
    let job = || -> crate::base::Result<()> {
        let mut file = temporary()?;
        file.write_all(bytes)?;
        file.rewind()?;
        let source = Source::new(String::new(), None, file, Arc::new(|_| {}))?;
        let wall = evidence.wall_time(evidence.start.at);
        let options = Options {
            locator: None,
            boot: None,
            day: wall.map(|wall| Interval::between(wall, wall)),
        };
        let trace = Trace::open(&source, &options)?;
        let basis = Basis::recorded(evidence.clone());
        let given = Given {
            clock: Some(Clock::Perf),
            unit: None,
        };
        let inferred = trace.decide(Given::default(), &basis, false);
        let forced = inferred.or_else(|_| trace.decide(Given::default(), &basis, true));
        let decisions = forced.or_else(|_| trace.decide(given, &basis, true))?;
        let timing = |clock, is_fine| {
            let target = Target {
                clock,
                cpu: None,
                is_fine,
                has_dates: clock == Clock::Realtime && trace.can_hold_dates(),
            };
            Timing::new(
                &trace,
                &decisions,
                Network::of_one(evidence).origin(0),
                target,
            )
        };
        for (clock, is_fine) in [
            (Clock::Counter, false),
            (Clock::Realtime, false),
            (Clock::Perf, true),
        ] {
            let _ = trace.rewrite(&mut timing(clock, is_fine)?, &mut sink());
        }
        let timing = timing(Clock::Monotonic, true)?;
        let mut traces = [(trace, timing)];
        for style in [Style::Text, Style::JsonLines] {
            timeline::write(&mut traces, style, &mut sink())?;
        }
        Archive::write(&mut traces, &mut sink())
    };
    job().is_ok()
}

fn exercise_model(model: &crate::api::model::Model) {
    let report = Report::new(&model.evidence);
    black_box(Format::ALL.map(|format| render(&report, format)));
    black_box((
        Diff::of(&model.evidence, &model.evidence),
        identify::candidates(&model.evidence, 1 << 70),
    ));
    let converters = model.evidence.first_converters();
    for converter in &converters {
        let counters: Vec<Ticks> = converter
            .pieces()
            .flat_map(Segment::ends)
            .chain([Ticks(0), Ticks(u64::MAX)])
            .collect();
        let mut times = vec![Nanos(i64::MIN), Nanos(i64::MAX)];
        let _ = converter.times(&counters, &mut times);
        for [first, last] in times.array_windows() {
            let _ = (
                converter.counter(*first),
                converter.time_in(&converters[0], *last),
            );
            black_box(fit::one_line(
                converter,
                Interval {
                    min: *first,
                    max: *last,
                },
            ));
        }
    }
    let _ = c_header::write(&converters, &mut sink());
    let _ = perfetto::write(
        &converters,
        &report.plots.clocks,
        model.evidence.start.at,
        &mut sink(),
    );
}

macro_rules! string_schema {
    ($($type:ident: $pattern:literal,)*) => {$(
        impl JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({ "type": "string", "pattern": $pattern })
            }
        }
    )*};
}

string_schema! {
    Clock: "^[a-z][-a-z_0-9]*$",
    CpuList: "^[-,0-9]*$",
    Nanos: "^-?[0-9]+$",
    Ticks: "^[0-9]+$",
}

macro_rules! integer_schema {
    ($($type:ident),*) => {$(
        impl JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                i64::schema_name()
            }

            fn json_schema(generator: &mut SchemaGenerator) -> Schema {
                i64::json_schema(generator)
            }
        }
    )*};
}

integer_schema!(Span, TickSpan);
