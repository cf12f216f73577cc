//! Writes what a perf.data file says about its clocks, for `clockcorr perf show`.

use serde::Serialize;

use super::text::labelled;
use crate::{
    base::{Nanos, timestamp, units},
    diagnosis::report::name_of,
    trace::perf::{ClockData, HardwareTrace, PerfData, TimeConv},
};

/// The facts about the file. This is also the JSON output.
#[derive(Serialize)]
pub struct PerfSummary<'a> {
    form: &'static str,
    compressed: bool,
    kernel: Option<&'a str>,
    architecture: Option<&'a str>,
    sample_clock: String,
    samples: u64,
    first_ns: Option<Nanos>,
    last_ns: Option<Nanos>,
    trace: Option<HardwareTrace>,
    time_conv: Option<TimeConv>,
    clock_data: Option<ClockData>,
    warnings: Vec<String>,
}

impl<'a> PerfSummary<'a> {
    pub fn of(data: &'a PerfData) -> Self {
        let sample_clock = data.clock().map_or(
            format!("clock id {}", data.clock_id.unwrap_or(0)),
            |clock| clock.to_string(),
        );
        Self {
            form: if data.is_pipe { "pipe" } else { "file" },
            compressed: data.is_compressed,
            kernel: data.kernel.as_deref(),
            architecture: data.architecture.as_deref(),
            warnings: warning(data, &sample_clock).into_iter().collect(),
            sample_clock,
            samples: data.samples,
            first_ns: data.span.map(|span| span.min),
            last_ns: data.span.map(|span| span.max),
            trace: data.trace,
            time_conv: data.time_conv,
            clock_data: data.clock_data,
        }
    }
}

fn warning(data: &PerfData, sample_clock: &str) -> Option<String> {
    const REMEDY: &str = "`clockcorr perf inject` writes a measured one.";
    if let Some(lack) = data.lack() {
        return Some(format!(
            "perf cannot convert counter values in this file: {lack}. {REMEDY}"
        ));
    }
    let clock = data.time_conv?.clock;
    (data.clock().ok() != Some(clock)).then(|| {
        format!(
            "TIME_CONV is for another clock than the samples: it gives {clock} time, and they are \
             on {sample_clock}. {REMEDY}"
        )
    })
}

pub fn text(shown: &PerfSummary) -> String {
    let seconds = |time: Nanos| timestamp::seconds(time.0.into());
    let mut rows = vec![(
        "form",
        format!(
            "{}{}",
            shown.form,
            if shown.compressed { ", compressed" } else { "" }
        ),
    )];
    if let Some(kernel) = shown.kernel {
        rows.push((
            "kernel",
            format!("{kernel} {}", shown.architecture.unwrap_or_default()),
        ));
    }
    rows.push((
        "samples",
        format!(
            "{}, on the {} clock",
            units::count(shown.samples),
            shown.sample_clock
        ),
    ));
    if let (Some(first), Some(last)) = (shown.first_ns, shown.last_ns) {
        rows.push((
            "time span",
            format!("{} to {}", seconds(first), seconds(last)),
        ));
    }
    if let Some(trace) = shown.trace {
        rows.push(("hardware trace", name_of(trace)));
    }
    if let Some(conversion) = shown.time_conv {
        rows.extend([
            (
                "TIME_CONV",
                format!(
                    "counter to {}, in the {}-byte form",
                    conversion.clock, conversion.size
                ),
            ),
            (
                "  time_mult",
                format!(
                    "{}  ({})",
                    conversion.time_mult,
                    units::megahertz(conversion.hz())
                ),
            ),
            ("  time_shift", conversion.time_shift.to_string()),
            ("  time_zero", conversion.time_zero.to_string()),
        ]);
        if conversion.cap_user_time_short {
            rows.extend([
                ("  time_cycles", conversion.time_cycles.to_string()),
                ("  time_mask", units::mask(conversion.time_mask.0)),
            ]);
        }
    } else {
        rows.push(("TIME_CONV", "none".to_owned()));
    }
    let pair = |pair: ClockData| {
        let date = timestamp::date(pair.wall_ns.0.into()).unwrap_or_default();
        format!(
            "{} {} = realtime {} ({date})",
            pair.clock, pair.clock_ns, pair.wall_ns
        )
    };
    rows.push((
        "CLOCK_DATA",
        shown.clock_data.map_or("none".to_owned(), pair),
    ));
    rows.extend(
        shown
            .warnings
            .iter()
            .map(|warning| ("warning", warning.clone())),
    );
    labelled(&rows)
}
