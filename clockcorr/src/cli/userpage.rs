//! `clockcorr userpage`

use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

use super::{Exit, output, values::TextOrJson};
use crate::{
    UserpageReader,
    base::{Span, Userpage, units},
    capture::describe_host,
    diagnosis::check::why_no_time,
    recording::observation::SelfCheck,
    render::{
        text::labelled,
        {self},
    },
};

/// The page is left to age, so that there is something to extrapolate.
const PAGE_AGE: Duration = Duration::from_millis(20);

#[derive(clap::Args)]
pub struct Arguments {
    /// The format of the output
    #[arg(long, value_enum, default_value_t)]
    format: TextOrJson,
}

#[derive(Serialize)]
struct Decoded {
    page: Userpage,
    hz: Option<f64>,
    missing: Vec<Missing>,
    self_monitoring: Option<SelfMonitoring>,
}

#[derive(Serialize)]
struct Missing {
    capability: &'static str,
    reason: String,
}

#[derive(Serialize)]
struct SelfMonitoring {
    #[serde(flatten)]
    times: SelfCheck,
    /// Extrapolated minus read `time_enabled`, and the most by which that can be off.
    difference_ns: Span,
    bound_ns: Span,
    agrees: bool,
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let reader = UserpageReader::open()?;
    let page = reader.read()?;
    let host = describe_host();
    let no_time = why_no_time(&host, false);
    let capabilities = [
        ("cap_user_time", page.cap_user_time, no_time.as_str()),
        (
            "cap_user_time_zero",
            page.cap_user_time_zero,
            if page.cap_user_time { "this kernel does not publish it" } else { &no_time },
        ),
        (
            "cap_user_time_short",
            page.cap_user_time_short,
            if host.architecture == "x86_64" { "not needed: the TSC has 64 bits" } else { &no_time },
        ),
        ("cap_user_rdpmc", page.cap_user_rdpmc, "not needed: this is a software event"),
    ];
    let self_monitoring = reader.self_check(PAGE_AGE).map(|times| {
        let error = times.enabled_error();
        SelfMonitoring {
            times,
            difference_ns: error.middle(),
            bound_ns: Span(error.width().0 / 2 + 1),
            agrees: times.miss(&page) == Span::ZERO,
        }
    });
    let missing = capabilities
        .iter()
        .filter(|(_, is_set, _)| !is_set)
        .map(|&(capability, _, reason)| Missing { capability, reason: reason.to_owned() });
    let decoded = Decoded { page, hz: page.hz(), missing: missing.collect(), self_monitoring };
    output::print(&match arguments.format {
        TextOrJson::Text => text(&decoded, &capabilities),
        TextOrJson::Json => render::json(&decoded),
    })?;
    Ok(if decoded.self_monitoring.is_some_and(|check| !check.agrees) {
        Exit::CheckFailed
    } else {
        Exit::Done
    })
}

fn text(decoded: &Decoded, capabilities: &[(&str, bool, &str)]) -> String {
    let mut rows = Vec::new();
    let mut row = |name, value: String| rows.push((name, value));
    for (name, is_set, reason) in capabilities {
        row(*name, if *is_set { "1".to_owned() } else { format!("0  {reason}") });
    }
    let page = &decoded.page;
    if let Some(hz) = decoded.hz {
        row("time_mult", format!("{}  ({})", page.time_mult, units::megahertz(hz)));
        row("time_shift", page.time_shift.to_string());
        row("time_offset", page.time_offset.to_string());
    }
    if page.cap_user_time_zero {
        row("time_zero", page.time_zero.to_string());
    }
    if page.cap_user_time_short {
        row("time_cycles", page.time_cycles.to_string());
        row("time_mask", units::mask(page.time_mask.0));
    }
    row("index", page.index.to_string());
    if let Some(check) = &decoded.self_monitoring {
        let SelfCheck { before, read, after } = check.times;
        row(
            "time_enabled",
            format!(
                "{} extrapolated, {} from read()",
                before.enabled_ns.midpoint(after.enabled_ns),
                read.enabled_ns
            ),
        );
        let verdict = if check.agrees { "they agree" } else { "THEY DISAGREE" };
        row("  difference", format!("{:+} ns +-{}: {verdict}", check.difference_ns.0, check.bound_ns.0));
        let how =
            if page.index == 0 { "in the page (not extrapolated while index is 0)" } else { "extrapolated" };
        row(
            "time_running",
            format!(
                "{} {how}, {} from read()",
                before.running_ns.midpoint(after.running_ns),
                read.running_ns
            ),
        );
    } else {
        row("time_enabled", format!("{}; it cannot be extrapolated", page.time_enabled));
        row("time_running", page.time_running.to_string());
        row("next step", "`clockcorr record` measures what this page leaves out".to_owned());
    }
    labelled(&rows)
}
