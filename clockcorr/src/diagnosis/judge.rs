//! Builds a [`Report`]: runs the checks on the evidence, and fills in the descriptive sections.

use super::{
    check,
    report::{
        CaptureSummary, ClocksourceStretch, Daemon, Plots, PublishedPage, Report, SCHEMA_VERSION,
        Status, Verdict, authors, history, models, references, servers, stability,
    },
};
use crate::{
    base::{Nanos, time::SECOND, units},
    evidence::Evidence,
    recording::observation::Losses,
};

impl Report {
    pub(crate) fn new(evidence: &Evidence) -> Self {
        let stability = evidence
            .clocks
            .iter()
            .flat_map(|sampled| stability::of(sampled, evidence))
            .collect();
        let brief = Self::brief(evidence);
        Self {
            stability,
            history: history::all(evidence),
            plots: Plots::of(evidence, &brief.references),
            ..brief
        }
    }

    /// A report without the history, the stability statistics and the plots, which no check needs.
    pub(crate) fn brief(evidence: &Evidence) -> Self {
        let diagnosis = check::diagnose(evidence);
        let verdict = match diagnosis.checks.iter().map(|check| check.status).max() {
            Some(Status::Fail) => Verdict::Fail,
            Some(Status::Warn) => Verdict::Warn,
            _ => Verdict::Pass,
        };
        let log = evidence.log.iter().map(|entry| {
            if evidence.boot_logs.logged.is_none() {
                return entry.plain.clone();
            }
            format!(
                "{} after boot: {}",
                units::ns(entry.logged.since(Nanos(0))),
                entry.plain
            )
        });
        Self {
            schema_version: SCHEMA_VERSION,
            verdict,
            capture: capture(evidence),
            labels: evidence.start.labels.clone(),
            host: evidence.start.host.clone(),
            clocksource: evidence.clocksource().map(str::to_owned),
            declared: evidence.declared.clone(),
            models: evidence
                .models
                .iter()
                .map(|model| models::describe(model, evidence))
                .collect(),
            userpage: userpage(evidence),
            comparisons: diagnosis.comparisons,
            offsets: models::offsets(evidence),
            cpus: diagnosis.cpus,
            events: diagnosis.incidents,
            history: Vec::new(),
            stability: Vec::new(),
            checks: diagnosis.checks,
            findings: diagnosis.findings,
            kernel_log: log.collect(),
            kernel_log_lines: evidence.log_lines.clone(),
            clocksource_stretches: clocksource_stretches(evidence),
            daemon: evidence.state.steering.timex.map(|timex| Daemon {
                synchronised: timex.is_synchronised(),
                correction_ppb: timex.steady_ppb(),
                pending_offset_ns: timex.pending_offset(),
                tai_offset_s: evidence.state.tai_offset_s(),
            }),
            servers: servers::all(evidence),
            references: diagnosis.references,
            max_offset_ns: references::max_offset(evidence),
            authors: authors::all(evidence),
            read_cost_ns: evidence.state.read_cost.typical(),
            reads_enter_kernel: evidence.state.read_cost.enters_kernel,
            log_size: [evidence.boot_logs.kernel_lines, evidence.boot_logs.entries],
            plots: Plots::default(),
        }
    }
}

fn capture(evidence: &Evidence) -> CaptureSummary {
    let start = &evidence.start;
    let wall = evidence.wall_time(start.at);
    let started =
        wall.and_then(|wall| jiff::Timestamp::from_second(wall.0.div_euclid(SECOND)).ok());
    CaptureSummary {
        backend: start.backend,
        counter_reader: start.counter_reader,
        fallback: start.fallback.clone(),
        hooks: start.hooks.clone(),
        recorder: start.version.clone(),
        started: started.map(|timestamp| timestamp.to_string()),
        cpus: evidence.sampled_cpus.to_string(),
        period_ns: start.period_ns,
        samples: evidence.main().map_or(0, |main| main.fitted.samples),
        lost: evidence.state.losses.samples(),
        losses: Losses {
            anonymous_calls: (evidence.state.losses.anonymous_calls)
                .saturating_add(evidence.authors.unlisted_calls),
            ..evidence.state.losses
        },
        missed: evidence.missed(),
        rejected: evidence.main().map_or(0, |main| main.fitted.rejected),
        duration_ns: evidence.during.width(),
        truncated: evidence.damage.is_some(),
        damage: evidence.damage.as_ref().map(ToString::to_string),
        bounds_estimated: start.estimated_brackets,
    }
}

fn clocksource_stretches(evidence: &Evidence) -> Vec<ClocksourceStretch> {
    let stretches = evidence
        .state
        .clocksource
        .0
        .iter()
        .map(|held| ClocksourceStretch {
            clocksource: held.value.clone(),
            start_ns: evidence.elapsed(held.seen.min),
            end_ns: evidence.elapsed(held.seen.max.max(held.seen.min)),
        });
    stretches.collect()
}

fn userpage(evidence: &Evidence) -> Option<PublishedPage> {
    let page = evidence.pages.published_at(Nanos::MAX)?.page;
    Some(PublishedPage {
        time_mult: page.time_mult,
        time_shift: page.time_shift,
        time_zero: page.time_zero,
        time_cycles: page.cap_user_time_short.then_some(page.time_cycles),
        time_mask: page.cap_user_time_short.then_some(page.time_mask),
    })
}
