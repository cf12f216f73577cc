use std::{borrow::Cow, hint::black_box, io::sink, path::Path};

use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings, json_schema};

use crate::{
    api::{export, model::Model},
    base::{Clock, Nanos, Ticks},
    conversion::{Segment, Triple},
    diagnosis::{diff::Diff, identify, report::Report},
    evidence::Analyzer,
    recording::open::Input,
    trace::perf,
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
pub fn model(observations: impl IntoIterator<Item = Observation>) -> Model {
    let mut analyzer = Analyzer::default();
    observations
        .into_iter()
        .for_each(|observation| analyzer.push(&observation));
    Model {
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

/// For the fuzzer: does with a model what `diff`, `identify`, `export` and `perf inject` do, which the public API
/// does not offer. Returns the counter values at which its pieces meet.
#[must_use]
pub fn exercise_commands(model: &Model) -> Vec<Ticks> {
    let evidence = &model.evidence;
    black_box((
        Diff::of(evidence, evidence),
        identify::candidates(evidence, 1 << 70),
    ));
    let _ = export::header(evidence, None, evidence.first_cpu(), &mut sink());
    let _ = export::snapshots(evidence, evidence.first_cpu(), &mut sink());
    let mut edges = Vec::new();
    for converter in evidence.first_converters() {
        let counters: Vec<Ticks> = converter.pieces().flat_map(Segment::ends).collect();
        let mut times = vec![Nanos::MIN, Nanos::MAX];
        let _ = converter.times(&counters, &mut times);
        for &[min, max] in times.array_windows() {
            black_box(perf::one_line(&converter, Interval { min, max }));
        }
        edges.extend(counters);
    }
    edges
}

/// For the fuzzer: reads a perf.data file, and copies it as `perf inject` does. Returns whether that worked.
#[must_use]
pub fn exercise_injection(path: &Path) -> bool {
    let Ok((data, file)) = Input::open(path).and_then(Input::perf_data) else {
        return false;
    };
    if let Some(line) = data.time_conv.map(|conversion| conversion.line()) {
        let _ = black_box((line.time(Ticks(u64::MAX)), line.counter(Nanos::MAX.into())));
    }
    let identity = Triple {
        mult: 1,
        shift: 0,
        offset_ns: 0,
    };
    perf::inject(&file, &data, identity, &mut sink()).is_ok()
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
