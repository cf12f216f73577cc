//! The plain sentences that sum up a report, and the glossary of its terms. The text, Markdown and
//! HTML reports share them.

use super::words;
use crate::{
    base::{Span, units},
    diagnosis::report::{
        CheckId, Code, IncidentKind, Publisher, ReferenceKind, Report, ReportedAuthor, Status,
    },
    evidence::fit::LimitSource,
    recording::observation::{Hooks, NUMBERED},
};

/// The tolerance of an ordinary crystal, which is also what a time daemon then has to correct.
const NORMAL_DRIFT_PPB: f64 = 50_000.0;

pub const HOW_TO_ATTACH: &str =
    "To attach this to a bug report: clockcorr report FILE --bundle report.zip";

const NOT_IN_A_LOG: &str = "Not checked, since a log cannot show it: whether the wall clock is right, the \
                            counter's rate, its glitches, and skew between CPUs. For those, run `sudo \
                            clockcorr record -d 10s` on that machine.";

pub const TERMS: [(&str, &str); 10] = [
    (
        "RTC",
        "The hardware clock, from which the wall clock is set at boot. In a guest it runs on the host.",
    ),
    (
        "counter",
        "The CPU's own count of ticks: the TSC, or Arm's generic timer.",
    ),
    (
        "bound",
        "The most that a time converted from the counter can be wrong, within the recording.",
    ),
    (
        "estimate",
        "The likely error of a time that has no bound. It is given as \"about\", and a bound as \"within\".",
    ),
    (
        "drift",
        "How much faster a clock runs than the counter at its declared frequency, in parts per \
         million or billion.",
    ),
    ("per day", "The same as time gained. Up to 4 s is normal."),
    (
        "1 us for",
        "An estimate of how long after the recording the error stays under 1 us, if the rate holds.",
    ),
    (
        "bracket",
        "Two readings of a clock with one of the counter between them. Narrow is good.",
    ),
    (
        "userpage",
        "The page in which the kernel publishes its conversion of the counter to perf's clock.",
    ),
    ("vDSO", "The kernel's code and data behind clock_gettime."),
];

fn status_of(report: &Report, id: CheckId) -> Status {
    let check = report.check(id);
    check.map_or(Status::Unavailable, |check| check.status)
}

/// The sentences that say what the reader can rely on.
pub fn sentences(report: &Report) -> Vec<String> {
    if report.is_of_a_log() {
        return vec![NOT_IN_A_LOG.to_owned()];
    }
    let sentences = [
        wall_clock(report),
        history(report),
        private_names(report),
        authors(report),
        conversion(report),
        rate(report),
        userpage(report),
    ];
    sentences.into_iter().flatten().collect()
}

/// Says how near the wall clock is to its best reference, if it passed. An NTP server is left out,
/// since its offset has a line of its own.
fn wall_clock(report: &Report) -> Option<String> {
    let best = report.references.first()?;
    let is_told = best.kind == ReferenceKind::Server || !best.agrees;
    (!is_told && status_of(report, CheckId::WallClock) == Status::Pass).then(|| {
        let within = units::ns(best.greatest_distance());
        let allowed = match best.timescale_ns {
            Span::ZERO => String::new(),
            lead => format!(
                ", if that is {} from UTC by design",
                units::signed(&units::ns(lead))
            ),
        };
        format!("The wall clock is within {within} of {best}{allowed}.")
    })
}

/// Counts the events that the log shows before the run, unless the report lists an event of each
/// such kind already.
fn history(report: &Report) -> Option<String> {
    let count = |kind| {
        let events = report
            .history
            .iter()
            .filter(|own| own.kind == kind && !own.is_routine);
        events.count() as u64
    };
    let told = [
        (IncidentKind::Suspend, "suspend"),
        (IncidentKind::Step, "net wall clock step"),
        (IncidentKind::VmRestore, "restore"),
        (IncidentKind::Clocksource, "clocksource event"),
    ];
    let told = told.into_iter().filter(|&(kind, _)| count(kind) > 0);
    let has_finding = |kind: IncidentKind| {
        report
            .events
            .iter()
            .any(|own| own.kind == kind && own.is_before_the_run())
    };
    let is_news = told.clone().any(|(kind, _)| !has_finding(kind));
    let told: Vec<String> = told
        .map(|(kind, noun)| units::plural(count(kind), noun))
        .collect();
    is_news.then(|| {
        format!(
            "Before the run, the kernel's log shows {}.",
            told.join(", ")
        )
    })
}

/// Explains a name such as "program 1", which would otherwise read like a pid.
pub fn private_names(report: &Report) -> Option<String> {
    let authors = report.authors.iter();
    let mut names = authors.flat_map(|own| own.parent.iter().chain([&own.name]));
    let numbered = names.find(|name| name.starts_with(NUMBERED))?;
    Some(format!(
        "\"{numbered}\" hides a private name, which `record` prints after its report and `watch` logs."
    ))
}

/// Says which programs stepped or steered a clock.
fn authors(report: &Report) -> Option<String> {
    const NAMED: usize = 3;
    if let Hooks::None { reason } = report.capture.hooks.as_ref()? {
        return Some(format!("Who moves the clock was not watched: {reason}."));
    }
    let deeds = |author: &ReportedAuthor| {
        let counts = [(author.steps, "step"), (author.adjustments, "adjustment")];
        let counts = counts.into_iter().filter(|(count, _)| *count > 0);
        let counts: Vec<String> = counts
            .map(|(count, noun)| units::plural(count, noun))
            .collect();
        format!("{} made {}", author.description, counts.join(" and "))
    };
    let mut named: Vec<String> = report.authors.iter().take(NAMED).map(deeds).collect();
    if let Some(rest @ 1..) = report.authors.len().checked_sub(NAMED) {
        named.push(format!("the JSON report has {rest} more"));
    }
    if let calls @ 1.. = report.capture.losses.anonymous_calls {
        named.push(format!(
            "{} came too fast to be traced",
            units::plural(calls, "more call")
        ));
    }
    Some(if named.is_empty() {
        "No program set or steered a clock during the run.".to_owned()
    } else {
        format!("During the run, {}.", named.join("; "))
    })
}

/// Says how well the userpage predicted perf's timestamps. It was compared with the fitted model,
/// so that model's own error is given too.
fn userpage(report: &Report) -> Option<String> {
    let page = (report.comparisons.iter()).find(|own| own.source == Publisher::Userpage)?;
    let fit = words::sampled_models(report).find(|model| model.clock == page.clock)?;
    (status_of(report, CheckId::Userpage) == Status::Pass).then(|| {
        format!(
            "The kernel's userpage predicted perf's timestamps to {}, measured {}.",
            units::ns(page.difference_ns.abs()),
            fit.longest().accuracy
        )
    })
}

fn conversion(report: &Report) -> Option<String> {
    if status_of(report, CheckId::CounterGlitch) == Status::Fail {
        return Some("Do not rely on a single value of this counter.".to_owned());
    }
    if status_of(report, CheckId::CpuSync) == Status::Fail {
        return Some("Do not compare counter values from different CPUs.".to_owned());
    }
    let model = words::sampled_models(report).next()?;
    let (clock, widest) = (model.clock, model.widest?);
    let per_cpu = if model.cpu.is_some() {
        ", CPU by CPU"
    } else {
        ""
    };
    let is_broken = report.events.iter().any(|event| match event.kind {
        IncidentKind::Suspend | IncidentKind::CounterJump => true,
        IncidentKind::Step => event.clock == Some(clock),
        _ => false,
    });
    let except = if is_broken { ", except at a jump" } else { "" };
    let sources = model.rate_limits.iter().map(|limit| limit.source);
    let assumed = match sources.max().filter(|_| widest.bound_ns().is_some()) {
        Some(LimitSource::Samples) => ", if it bends between samples no more than they suggest",
        Some(LimitSource::User) => ", if it keeps to --max-wander",
        _ => "",
    };
    Some(format!(
        "In this recording the counter converts to {clock} {widest}{per_cpu}{except}{assumed}."
    ))
}

fn rate(report: &Report) -> Option<String> {
    let status = status_of(report, CheckId::Rate);
    if status == Status::Fail {
        return Some("Do not rely on its declared frequency.".to_owned());
    }
    let mut drifts = words::sampled_models(report).filter_map(|model| {
        let segment = model.longest();
        Some((segment.drift_ppb?.abs(), segment.drift_uncertainty_ppb))
    });
    // The main clock's drift must be proved small. Another clock may be too coarse for that, so its
    // drift must only not be proved large.
    let (main_ppb, main_uncertainty_ppb) = drifts.next()?;
    let is_small = main_ppb + main_uncertainty_ppb < NORMAL_DRIFT_PPB
        && drifts.all(|(ppb, uncertainty_ppb)| ppb - uncertainty_ppb < NORMAL_DRIFT_PPB);
    let is_doubted = [status, status_of(report, CheckId::Ntp)]
        .iter()
        .any(|status| matches!(status, Status::Warn | Status::Fail))
        || report.findings.iter().any(|own| own.code == Code::FastSlew);
    let sentence = match (is_small && !is_doubted, status) {
        (true, Status::Pass) => {
            "The rate agrees with its reference, and the drift below is normal."
        }
        (true, _) => "The drift below is normal, but its true rate is unchecked.",
        (false, Status::Unavailable) => "Its true rate is unchecked.",
        (false, _) => return None,
    };
    Some(sentence.to_owned())
}
