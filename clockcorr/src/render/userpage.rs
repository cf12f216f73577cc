//! Writes the time fields of perf's userpage (`perf_event_mmap_page`) as text, for `clockcorr
//! userpage`.

use super::text::labelled;
use crate::{base::units, diagnosis::userpage::DecodedPage, recording::observation::SelfCheck};

pub fn text(decoded: &DecodedPage) -> String {
    let mut rows = Vec::new();
    let mut row = |name, value: String| rows.push((name, value));
    for (name, reason) in &decoded.capabilities {
        row(
            *name,
            reason
                .as_ref()
                .map_or("1".to_owned(), |reason| format!("0  {reason}")),
        );
    }
    let page = &decoded.page;
    if let Some(hz) = decoded.hz {
        row(
            "time_mult",
            format!("{}  ({})", page.time_mult, units::megahertz(hz)),
        );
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
        let SelfCheck {
            before,
            read,
            after,
        } = check.times;
        row(
            "time_enabled",
            format!(
                "{} extrapolated, {} from read()",
                before.enabled_ns.midpoint(after.enabled_ns),
                read.enabled_ns
            ),
        );
        let verdict = if check.agrees {
            "they agree"
        } else {
            "THEY DISAGREE"
        };
        row(
            "  difference",
            format!(
                "{:+} ns +-{}: {verdict}",
                check.difference_ns.0, check.bound_ns.0
            ),
        );
        let how = if page.index == 0 {
            "in the page (not extrapolated while index is 0)"
        } else {
            "extrapolated"
        };
        row(
            "time_running",
            format!(
                "{} {how}, {} from read()",
                before.running_ns.midpoint(after.running_ns),
                read.running_ns
            ),
        );
    } else {
        row(
            "time_enabled",
            format!("{}; it cannot be extrapolated", page.time_enabled),
        );
        row("time_running", page.time_running.to_string());
        row(
            "next step",
            "`clockcorr record` measures what this page leaves out".to_owned(),
        );
    }
    labelled(&rows)
}
