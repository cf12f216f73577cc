//! What `clockcorr userpage` says about one perf userpage (`perf_event_mmap_page`): which
//! capabilities it has, why it lacks the others, and whether it agrees with `read()`.

use serde::Serialize;

use super::check::why_no_time;
use crate::{
    base::{Span, Userpage},
    recording::observation::{Host, SelfCheck},
};

#[derive(Serialize)]
pub struct DecodedPage {
    pub page: Userpage,
    pub hz: Option<f64>,
    pub missing: Vec<MissingCapability>,
    pub self_monitoring: Option<SelfMonitoring>,
    /// Each capability's name, and the reason if it is missing.
    #[serde(skip)]
    pub capabilities: [(&'static str, Option<String>); 4],
}

#[derive(Serialize)]
pub struct MissingCapability {
    capability: &'static str,
    reason: String,
}

/// A test of `time_enabled`, as extrapolated from the page, against the value from `read()`.
#[derive(Serialize)]
pub struct SelfMonitoring {
    #[serde(flatten)]
    pub times: SelfCheck,
    /// The extrapolated minus the read `time_enabled`.
    pub difference_ns: Span,
    /// The most by which `difference_ns` can be off.
    pub bound_ns: Span,
    pub agrees: bool,
}

impl DecodedPage {
    pub fn new(page: Userpage, host: &Host, self_check: Option<SelfCheck>) -> Self {
        let no_time = why_no_time(host, false);
        let no_zero = if page.cap_user_time {
            "this kernel does not publish it"
        } else {
            &no_time
        };
        let not_short = if host.architecture == "x86_64" {
            "not needed: the TSC has 64 bits"
        } else {
            &no_time
        };
        let unless = |is_set: bool, reason: &str| (!is_set).then(|| reason.to_owned());
        let capabilities = [
            ("cap_user_time", unless(page.cap_user_time, &no_time)),
            (
                "cap_user_time_zero",
                unless(page.cap_user_time_zero, no_zero),
            ),
            (
                "cap_user_time_short",
                unless(page.cap_user_time_short, not_short),
            ),
            (
                "cap_user_rdpmc",
                unless(page.cap_user_rdpmc, "not needed: this is a software event"),
            ),
        ];
        let missing = capabilities.iter().filter_map(|(capability, reason)| {
            Some(MissingCapability {
                capability,
                reason: reason.clone()?,
            })
        });
        let self_monitoring = self_check.map(|times| {
            let error = times.enabled_error();
            SelfMonitoring {
                times,
                difference_ns: error.middle(),
                bound_ns: Span(error.width().0 / 2 + 1),
                agrees: times.miss(&page) == Span::ZERO,
            }
        });
        Self {
            page,
            hz: page.hz(),
            missing: missing.collect(),
            self_monitoring,
            capabilities,
        }
    }
}
