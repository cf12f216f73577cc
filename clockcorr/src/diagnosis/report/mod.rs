//! The data of a [`Report`]. Renderers only format it, and serialised it is the JSON report. The
//! doc comments here become the descriptions in docs/report.schema.json.
//!
//! The *counter* is the CPU's raw counter, such as the TSC, and its *declared* frequency is the one
//! that the kernel or the user states. A *sample* is a counter read between two readings of a
//! clock, which are its *bracket*. A clock's *model* is a series of linear *segments* fitted to the
//! samples. A *bound* is a hard limit on an error, and an *estimate* is not. The *main* clock is
//! the first sampled one: MONOTONIC, or a table's own clock.

pub mod authors;
mod code;
pub mod history;
pub mod models;
mod names;
mod plots;
mod queries;
pub mod references;
pub mod servers;
pub mod stability;
#[cfg(feature = "cli")]
mod totals;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[cfg(feature = "cli")]
pub use self::totals::Totals;
pub use self::{
    authors::ReportedAuthor,
    code::Code,
    history::PastEvent,
    names::name_of,
    plots::{ClockPlot, Plots},
    references::{ReferenceKind, ReferenceOffset},
    servers::ReportedServer,
};
use crate::{
    base::{Clock, Nanos, Span, TickSpan, Ticks},
    conversion::Accuracy,
    evidence::Distrust,
    evidence::fit::LimitSource,
    recording::observation::{
        Author, Backend, CounterReader, Declared, Hooks, Host, LogLine, Losses,
    },
};

/// The version of the JSON layout. Only a change that would break a reader raises it.
pub const SCHEMA_VERSION: u32 = 1;

/// What the checks conclude about a machine's clocks, from a recording, a table or a saved log.
///
/// The [`verdict`](Self::verdict) sums up the [`checks`](Self::checks), and the
/// [`findings`](Self::findings) give each problem with its likely cause and the next step.
/// Serialised, this is the JSON report, which also holds the models, the events and the facts about
/// the machine.
///
/// ```
/// use clockcorr::{CheckId, Code, Model, Nanos, Status, TableOptions, Ticks, Verdict};
///
/// // A 25 MHz counter, read once a millisecond, but only ten times.
/// let readings = (0..10_i64).map(|ms| {
///     let time = 5_000_000_000 + ms * 1_000_000;
///     (Nanos(time - 30), Ticks(25_000 * ms.unsigned_abs()), Nanos(time + 30))
/// });
/// let model = Model::fit(readings, &TableOptions::default())?;
/// let report = model.report();
/// assert_eq!(report.verdict, Verdict::Warn);
///
/// let continuity = report.check(CheckId::Continuity).unwrap();
/// assert_eq!(continuity.status, Status::Pass);
///
/// for finding in &report.findings {
///     println!("{}: {}. {}", finding.severity, finding.summary, finding.next_step);
/// }
/// assert_eq!(report.findings[0].code, Code::FewSamples);
/// assert_eq!(report.findings[0].code.to_string(), "few_samples");
/// # Ok::<(), clockcorr::Error>(())
/// ```
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(
    feature = "internals",
    derive(schemars::JsonSchema),
    schemars(
        description = "A clockcorr drift report. 64-bit absolute values are decimal strings; \
                       uncertainties are 95% intervals."
    )
)]
#[non_exhaustive]
pub struct Report {
    /// The version of the JSON layout. New keys do not raise it.
    pub schema_version: u32,
    /// The worst status of any check.
    pub verdict: Verdict,
    /// How the evidence was gathered.
    pub(crate) capture: CaptureSummary,
    /// The keys and values that the user gave with `--label`.
    pub labels: BTreeMap<String, String>,
    /// The recorded machine.
    pub(crate) host: Host,
    /// The clocksource at the end of the recording.
    pub(crate) clocksource: Option<String>,
    /// The counter frequency that drift is measured from.
    pub(crate) declared: Option<Declared>,
    /// Each clock as a function of the counter.
    pub(crate) models: Vec<ReportedModel>,
    /// The kernel's conversion to the perf clock; null where none is published.
    pub(crate) userpage: Option<PublishedPage>,
    /// Published conversions beside the fitted ones.
    pub(crate) comparisons: Vec<Comparison>,
    /// Each clock against the first one, at the end of the recording.
    pub(crate) offsets: Vec<Offset>,
    /// Each CPU's counter against that of the first sampled CPU.
    pub(crate) cpus: Vec<CpuOffset>,
    /// What happened, in order.
    pub(crate) events: Vec<Incident>,
    /// The events that the logs show before the recording, in order. For a saved log, all its
    /// events.
    pub(crate) history: Vec<PastEvent>,
    /// How steady the counter is against each sampled clock.
    pub(crate) stability: Vec<Stability>,
    /// One entry for each check, whether or not it could be made.
    pub checks: Vec<Check>,
    /// One entry for each root cause, the gravest first.
    pub findings: Vec<Finding>,
    /// What the kernel has logged about its clocks, in plain units.
    pub(crate) kernel_log: Vec<String>,
    /// The recorded lines of the kernel's log, as the kernel wrote them.
    pub(crate) kernel_log_lines: Vec<LogLine>,
    /// Each clocksource that was in use, in order.
    pub(crate) clocksource_stretches: Vec<ClocksourceStretch>,
    /// How a time daemon had the kernel steer the clock; null where `adjtimex` was not read.
    pub(crate) daemon: Option<Daemon>,
    /// The NTP servers that were asked.
    pub(crate) servers: Vec<ReportedServer>,
    /// The wall clock against each reference at the end, the most trusted first.
    pub(crate) references: Vec<ReferenceOffset>,
    /// How far the wall clock may be from a reference, beyond that reference's own error.
    pub(crate) max_offset_ns: Span,
    /// The programs that stepped or steered a clock, in the order in which they were first seen.
    pub(crate) authors: Vec<ReportedAuthor>,
    /// What one `clock_gettime` takes on the last clocksource; null for a table.
    pub(crate) read_cost_ns: Option<Span>,
    /// Whether `clock_gettime` makes a system call; null if the recorder did not find out.
    pub(crate) reads_enter_kernel: Option<bool>,
    /// For a saved log, its number of kernel lines and its number of journal entries.
    #[serde(skip)]
    pub(crate) log_size: [u64; 2],
    /// Series for the HTML report.
    #[serde(skip)]
    pub(crate) plots: Plots,
}

/// The outcome of all checks together. Verdicts are ordered from the best to the worst.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[cfg_attr(feature = "internals", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// No check that could be made found anything wrong.
    Pass,
    /// A check warned, and none failed.
    Warn,
    /// A check failed.
    Fail,
}

/// How the evidence was gathered.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(
    feature = "internals",
    derive(schemars::JsonSchema),
    schemars(rename = "Capture")
)]
pub struct CaptureSummary {
    /// Where the samples came from.
    pub backend: Backend,
    /// Who read the counter for the main model.
    pub counter_reader: CounterReader,
    /// Why the eBPF backend was not used, and the remedy.
    pub fallback: Option<String>,
    /// How the calls that move a clock were watched; null for a table and for format 1.
    pub hooks: Option<Hooks>,
    /// The version of clockcorr that recorded.
    pub recorder: String,
    /// The wall time at the start, in RFC 3339.
    pub started: Option<String>,
    /// The CPUs that gave samples, as a list such as 0-3,8.
    pub cpus: String,
    /// The time between samples on one CPU.
    pub period_ns: Span,
    /// Samples of the main clock.
    pub samples: u64,
    /// Samples that the probe took and could not deliver.
    pub lost: u64,
    /// The losses by cause.
    pub losses: Losses,
    /// Samples that were due and never taken: the sampler was throttled or held up, or its CPU was
    /// offline.
    pub missed: u64,
    /// Samples that fitted no segment.
    pub rejected: u64,
    /// The length of the recording on MONOTONIC.
    pub duration_ns: Span,
    /// Whether part of the file is missing or unreadable.
    pub truncated: bool,
    /// What is wrong with the file.
    pub damage: Option<String>,
    /// Whether the input had no brackets, so that its models have estimates and no bounds.
    pub bounds_estimated: bool,
}

/// A period in which the system clocks ran on one clocksource.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "internals", derive(schemars::JsonSchema))]
pub struct ClocksourceStretch {
    /// The name of the clocksource.
    pub clocksource: String,
    /// When it was first seen, since the start of the recording.
    pub start_ns: Span,
    /// When it was last seen, since the start of the recording.
    pub end_ns: Span,
}

/// The steering of the system clocks, at the end of the recording.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "internals", derive(schemars::JsonSchema))]
pub struct Daemon {
    /// Whether a daemon says that it follows some source.
    pub synchronised: bool,
    /// How much faster than RAW the settings of `tick` and `freq` make MONOTONIC.
    pub correction_ppb: f64,
    /// What the kernel has yet to slew away.
    pub pending_offset_ns: Span,
    /// The kernel's TAI minus REALTIME; zero if it is unset.
    pub tai_offset_s: Option<i64>,
}

/// One clock as a function of the counter.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(
    feature = "internals",
    derive(schemars::JsonSchema),
    schemars(rename = "Model")
)]
pub struct ReportedModel {
    /// The clock.
    pub clock: Clock,
    /// The CPU that the model is for; null if it holds for all CPUs.
    pub cpu: Option<u16>,
    /// Where the readings came from.
    pub source: ModelSource,
    /// The largest error of any counter value within the recording, on any CPU. Null for a derived
    /// clock.
    pub widest: Option<Accuracy>,
    /// The rate limits that the bounds assume, the longest in use first. A derived clock has
    /// MONOTONIC's.
    pub rate_limits: Vec<RateLimit>,
    /// The linear segments, in the order in which they were recorded.
    pub segments: Vec<ReportedSegment>,
}

/// A limit on how far a clock's rate varies between two samples.
#[derive(Clone, Copy, Debug, Serialize)]
#[cfg_attr(feature = "internals", derive(schemars::JsonSchema))]
pub struct RateLimit {
    /// Where it comes from.
    pub source: LimitSource,
    /// The share of the clock's time that it applies to, from 0 to 1.
    pub share: f64,
    /// The limit's largest value between any two samples.
    pub largest_ppb: f64,
}

/// Where a model's readings came from.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[cfg_attr(feature = "internals", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum ModelSource {
    /// The eBPF probe.
    Probe,
    /// Userspace threads.
    Userspace,
    /// A pairs table.
    Table,
    /// The MONOTONIC model plus a measured offset.
    Derived,
}

/// A period in which the clock is one linear function of the counter. The bound or estimate says
/// how close the clock is to that line, except in gaps without samples.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(
    feature = "internals",
    derive(schemars::JsonSchema),
    schemars(rename = "Segment")
)]
pub struct ReportedSegment {
    /// The first counter value sampled.
    pub counter_start: Ticks,
    /// The last counter value sampled.
    pub counter_end: Ticks,
    /// The time of the first sample, since the start of the recording.
    pub start_ns: Span,
    /// The time of the last sample, since the start of the recording.
    pub end_ns: Span,
    /// The clocksource meanwhile; null if it changed, or is not known.
    pub clocksource: Option<String>,
    /// The line passes through this counter value and `ns_ref`.
    pub counter_ref: Ticks,
    /// The clock at `counter_ref`.
    pub ns_ref: Nanos,
    /// The line's slope is `line_mult / 2^line_shift` nanoseconds per tick.
    pub line_mult: String,
    /// See `line_mult`.
    pub line_shift: u32,
    /// Ticks per second of this clock.
    pub hz: f64,
    /// The 95% interval of `hz`.
    pub hz_uncertainty: f64,
    /// How much faster the clock runs than the counter at its declared frequency; null if none is
    /// declared.
    pub drift_ppb: Option<f64>,
    /// The 95% interval of the drift.
    pub drift_uncertainty_ppb: f64,
    /// The time that the drift adds up to in a day.
    pub gain_per_day_ns: Option<f64>,
    /// The error of the line. It is only an estimate for a table without brackets.
    #[serde(flatten)]
    pub accuracy: Accuracy,
    /// An estimate of how long past its end the line stays within 1 us, at 95%, if the rate holds.
    pub good_to_1us_s: f64,
    /// The median distance of a bracket's middle from the line.
    pub residual_ns: f64,
    /// The number of samples that the line was fitted to.
    pub samples: u64,
    /// The line as perf's multiplier, shift and offset.
    #[serde(flatten)]
    pub triple: ReportedTriple,
    /// The error bound when converting with `mult`, `shift` and `offset_ns`; null if `bound_ns` is
    /// null.
    pub triple_bound_ns: Option<u64>,
}

/// A conversion in perf's form: `ns = offset_ns + ((counter * mult) >> shift)`.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(
    feature = "internals",
    derive(schemars::JsonSchema),
    schemars(rename = "Triple")
)]
pub struct ReportedTriple {
    /// The multiplier.
    pub mult: u32,
    /// The shift.
    pub shift: u32,
    /// The clock at counter zero.
    pub offset_ns: String,
}

/// The conversion in the perf userpage.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "internals", derive(schemars::JsonSchema))]
#[expect(clippy::struct_field_names, reason = "they are the kernel's names")]
pub struct PublishedPage {
    /// The multiplier.
    pub time_mult: u32,
    /// The shift.
    pub time_shift: u16,
    /// The perf clock at counter zero.
    pub time_zero: Nanos,
    /// A recent counter value, if the counter has fewer than 64 bits.
    pub time_cycles: Option<Ticks>,
    /// The counter's valid bits, if it has fewer than 64.
    pub time_mask: Option<Ticks>,
}

/// A conversion that the kernel publishes, beside the fitted one.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "internals", derive(schemars::JsonSchema))]
pub struct Comparison {
    /// `userpage` or `vdso`.
    #[cfg_attr(feature = "internals", schemars(with = "String"))]
    pub source: Publisher,
    /// The clock that both convert to.
    pub clock: Clock,
    /// The kernel's conversion.
    pub published: ReportedTriple,
    /// The fitted conversion.
    pub fitted: ReportedTriple,
    /// Fitted minus published time, within the segment.
    pub difference_ns: Span,
    /// How much faster the fitted clock runs than the published one.
    pub difference_ppb: f64,
}

/// Where the kernel publishes a conversion.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Publisher {
    Userpage,
    Vdso,
}

/// One clock against the report's first. The bound or estimate is that of its own model.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "internals", derive(schemars::JsonSchema))]
#[expect(clippy::struct_field_names, reason = "they are JSON keys")]
pub struct Offset {
    /// The clock.
    pub clock: Clock,
    /// Its time minus the first clock's.
    pub offset_ns: Nanos,
    /// The error of this clock's model. It is only an estimate beyond the model's last segment.
    #[serde(flatten)]
    pub accuracy: Accuracy,
    /// How much faster it runs than the first clock.
    pub rate_ppb: f64,
}

/// An interval that contains a CPU's counter minus that of the first sampled CPU.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "internals", derive(schemars::JsonSchema))]
pub struct CpuOffset {
    /// The CPU.
    pub cpu: u16,
    /// The lower end of the interval.
    pub offset_ticks_min: TickSpan,
    /// The upper end of the interval.
    pub offset_ticks_max: TickSpan,
    /// Whether the offset changed during the recording; the interval is then the latest.
    pub growing: bool,
}

/// Something that happened to a clock.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(
    feature = "internals",
    derive(schemars::JsonSchema),
    schemars(rename = "Event")
)]
pub struct Incident {
    /// What happened.
    pub kind: IncidentKind,
    /// It happened no earlier than this, on MONOTONIC since the start of the recording.
    pub earliest_ns: Span,
    /// It happened no later than this.
    pub latest_ns: Span,
    /// The wall time at `earliest_ns`, in RFC 3339; null for an event before the recording.
    pub wall_time: Option<String>,
    /// `earliest_ns` on the clock of the kernel's log; null if that clock was not sampled.
    pub log_time_ns: Option<Nanos>,
    /// The change of rate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size_ppb: Option<f64>,
    /// The size of a jump, the length of a suspend or a gap, or the time that a guest lost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size_ns: Option<Span>,
    /// The clock, if it concerns only one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clock: Option<Clock>,
    /// The CPU, if it concerns only one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu: Option<u16>,
    /// For a step or a slew, the name of the program that caused it, as in `authors`.
    #[serde(
        skip_serializing_if = "Option::is_none",
        serialize_with = "authors::name_alone"
    )]
    #[cfg_attr(feature = "internals", schemars(with = "Option<String>"))]
    pub author: Option<Author>,
    /// How many changes are merged into it. The size is then the largest slew's, or the steps' sum.
    pub count: u64,
    /// The event in words.
    pub summary: String,
    /// What else is known about its cause.
    #[serde(skip)]
    pub explanation: Explanation,
}

/// What is known about why an incident happened, beyond its kind.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Explanation {
    /// Nothing is known beyond its kind.
    Plain,
    /// Every machine goes through it as it boots.
    EveryBoot,
    /// The kernel's log says why it stopped trusting a clocksource.
    Distrust(Distrust),
    /// A time daemon was keeping the wall clock on time.
    Timekeeping,
    /// The wall clock repeated or skipped the last second of a day.
    LeapSecond,
    /// Nothing in the recording accounts for it.
    Unknown,
}

/// The kind of an event.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[cfg_attr(
    feature = "internals",
    derive(schemars::JsonSchema),
    schemars(rename = "EventKind")
)]
#[serde(rename_all = "snake_case")]
pub enum IncidentKind {
    /// A clock changed its rate.
    Slew,
    /// A clock jumped.
    Step,
    /// The machine slept.
    Suspend,
    /// The kernel changed its clocksource.
    Clocksource,
    /// A CPU went offline.
    CpuOffline,
    /// A CPU came online.
    CpuOnline,
    /// The counter jumped.
    CounterJump,
    /// No CPU gave a sample.
    Gap,
    /// A guest was stopped, and its clocks did not count that time.
    VmPause,
    /// A guest was restored from a snapshot, or cloned.
    VmRestore,
}

/// The stability of the counter against a clock, at one averaging time.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "internals", derive(schemars::JsonSchema))]
pub struct Stability {
    /// The clock.
    pub clock: Clock,
    /// The averaging time.
    pub tau_s: f64,
    /// The overlapping Allan deviation.
    pub oadev: f64,
    /// The maximum time interval error, with the mean rate taken out.
    pub mtie_ns: f64,
    /// The number of second differences behind `oadev`.
    pub terms: usize,
    /// One sample in this many was used.
    pub decimation: i64,
}

/// The result of one check.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "internals", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Check {
    /// The check's name.
    #[cfg_attr(feature = "internals", schemars(with = "String"))]
    pub id: CheckId,
    /// Its outcome.
    pub status: Status,
    /// The result in one line; for an unavailable check, the reason. The wording may change.
    pub summary: String,
    /// Further evidence.
    pub details: Vec<String>,
}

/// The name of a check. A report lists the checks in this order.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[cfg_attr(
    feature = "cli",
    derive(clap::ValueEnum),
    value(rename_all = "snake_case")
)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CheckId {
    /// The perf userpage predicts real perf timestamps.
    Userpage,
    /// The fitted model agrees with the vDSO and pvclock.
    KernelConversion,
    /// BPF timestamps follow MONOTONIC.
    BpfClock,
    /// The counters of all CPUs are in step.
    CpuSync,
    /// No single counter read jumps or runs backwards.
    CounterGlitch,
    /// The counter runs at its declared frequency.
    Rate,
    /// The clock is steered as adjtimex says, and not too hard.
    Ntp,
    /// No clock jumped without a known cause.
    Continuity,
    /// The samples are many and precise enough.
    Sampling,
    /// The wall clock shows the right time.
    WallClock,
    /// Reading the clock is fast.
    ReadCost,
}

/// The outcome of a check.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[cfg_attr(feature = "internals", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// There was no evidence either way.
    Unavailable,
    /// Nothing wrong was found.
    Pass,
    /// Something needs a look.
    Warn,
    /// Something is wrong.
    Fail,
}

/// One problem or notable event, with advice. A cause that trips several checks gives one finding.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "internals", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Finding {
    /// What the finding is about. Match on this, since the wording of the texts may change.
    pub code: Code,
    /// How much it matters.
    pub severity: Severity,
    /// The checks that it shows in.
    #[cfg_attr(feature = "internals", schemars(with = "Vec<String>"))]
    pub checks: Vec<CheckId>,
    /// The finding in one line.
    pub summary: String,
    /// The measurement that shows it, in words.
    pub evidence: String,
    /// The likely cause.
    pub cause: String,
    /// What to do.
    pub next_step: String,
    /// The event that the finding is about, if there is one.
    #[serde(skip)]
    pub(crate) event: Option<Incident>,
}

/// How much a finding matters.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[cfg_attr(feature = "internals", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// No fault, but it affects timestamps.
    Info,
    /// It made a check warn.
    Warn,
    /// It made a check fail.
    Fail,
}
