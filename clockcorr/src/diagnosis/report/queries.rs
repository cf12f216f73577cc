//! Methods on the report's types, shared by the checks, the renderers, `diff` and `watch`.

use super::{
    Check, CheckId, Comparison, CpuOffset, Explanation, Incident, IncidentKind, Offset, Report,
    ReportedModel, ReportedSegment, Status,
};
#[cfg(feature = "cli")]
use crate::{base::Clock, evidence::Distrust, recording::observation::Hooks};
use crate::{
    base::{
        Interval, Span, TickSpan,
        limits::SMALL_SLEW,
        units::{self, signed},
    },
    evidence::{Skew, Skews},
    recording::observation::Backend,
};

impl Report {
    /// The verdict with the counts of checks, such as "PASS (7 passed, 0 failed, 2 unchecked)".
    pub(crate) fn headline(&self) -> String {
        let count = |status| self.checks_with(status).len();
        let warned = match count(Status::Warn) {
            0 => String::new(),
            warned => format!(" {warned} warned,"),
        };
        format!(
            "{} ({} passed,{warned} {} failed, {} unchecked)",
            self.verdict.to_string().to_uppercase(),
            count(Status::Pass),
            count(Status::Fail),
            count(Status::Unavailable)
        )
    }

    /// The result of one check. A report has an entry for every [`CheckId`].
    #[must_use]
    pub fn check(&self, id: CheckId) -> Option<&Check> {
        self.checks.iter().find(|check| check.id == id)
    }

    pub(crate) fn checks_with(&self, status: Status) -> Vec<CheckId> {
        self.checks
            .iter()
            .filter(|check| check.status == status)
            .map(|check| check.id)
            .collect()
    }

    pub(crate) fn is_of_a_log(&self) -> bool {
        self.capture.backend == Backend::Log
    }

    /// Whether the recorder could see which programs moved a clock.
    #[cfg(feature = "cli")]
    pub(crate) fn has_watched_authors(&self) -> bool {
        matches!(
            self.capture.hooks,
            Some(Hooks::KernelFunctions | Hooks::SystemCalls)
        )
    }

    /// The first model of each clock.
    pub(crate) fn first_models(&self) -> impl Iterator<Item = &ReportedModel> {
        self.models
            .chunk_by(|a, b| a.clock == b.clock)
            .map(|models| &models[0])
    }

    /// The facts about the machine, by name. An unknown value is empty.
    pub(crate) fn facts(&self) -> [(&'static str, String); 13] {
        let host = &self.host;
        let namespace = host
            .time_namespace
            .map(|shift| format!("monotonic {}", signed(&units::ns(shift.monotonic_ns))));
        [
            ("kernel", host.kernel.clone()),
            ("architecture", host.architecture.clone()),
            ("CPU", host.cpu_model.clone()),
            ("microcode", host.microcode.clone()),
            ("CPU flags", host.cpu_flags.join(" ")),
            ("hypervisor", host.hypervisor.clone()),
            ("BIOS", host.bios.clone()),
            ("clocksource", self.clocksource.clone().unwrap_or_default()),
            ("clocksources", host.clocksources.join(" ")),
            ("boot options", host.boot_options.join(" ")),
            (
                "declared rate",
                self.declared
                    .as_ref()
                    .map(|declared| units::megahertz(declared.hz))
                    .unwrap_or_default(),
            ),
            ("isolated CPUs", host.spared_cpus.to_string()),
            ("time namespace", namespace.unwrap_or_default()),
        ]
    }

    /// The facts that some recordings lack, so that an empty value says nothing about the machine.
    pub(crate) fn further_facts(&self) -> [(&'static str, String); 4] {
        let host = &self.host;
        let cpuid = host.cpuid.map(|cpuid| {
            format!(
                "crystal {} Hz, TSC ratio {}/{}, base {} MHz",
                cpuid.crystal_hz, cpuid.tsc_numerator, cpuid.tsc_denominator, cpuid.base_mhz
            )
        });
        let sockets: Vec<String> = (host.sockets.iter())
            .map(|socket| format!("{}: {}", socket.id, socket.cpus.named()))
            .collect();
        let tsc_adjust: Vec<String> = (host.tsc_adjust.iter())
            .map(|group| format!("{} on {}", group.ticks.0, group.cpus.named()))
            .collect();
        [
            ("CPUID", cpuid.unwrap_or_default()),
            ("sockets", sockets.join("; ")),
            ("TSC_ADJUST", tsc_adjust.join("; ")),
            (
                "PTP clocks",
                host.ptp_clocks.clone().unwrap_or_default().join(" "),
            ),
        ]
    }
}

impl ReportedModel {
    /// The segment that covers the most time.
    pub fn longest(&self) -> &ReportedSegment {
        let longest = self
            .segments
            .iter()
            .max_by_key(|segment| segment.end_ns - segment.start_ns);
        longest.expect("a model has a segment")
    }
}

impl Comparison {
    /// Fitted minus published, in time and in rate, such as "-2 ns, +0.03 ppb".
    pub fn difference(&self) -> String {
        format!(
            "{}, {}",
            signed(&units::ns(self.difference_ns)),
            signed(&units::rate(self.difference_ppb))
        )
    }
}

impl Offset {
    /// How far ahead of `other` this clock is in nanoseconds, and how much faster in ppb.
    pub fn against(&self, other: &Self) -> (Span, f64) {
        (
            self.offset_ns.since(other.offset_ns),
            (self.rate_ppb - other.rate_ppb) / (1.0 + other.rate_ppb / 1e9),
        )
    }
}

impl CpuOffset {
    pub fn all(skews: &Skews) -> Vec<Self> {
        let offset = |(&cpu, skew): (&u16, &Skew)| Self {
            cpu,
            offset_ticks_min: skew.ticks.min,
            offset_ticks_max: skew.ticks.max,
            growing: skew.has_changed,
        };
        skews.by_cpu.iter().map(offset).collect()
    }

    pub fn ticks(&self) -> Interval<TickSpan> {
        Interval {
            min: self.offset_ticks_min,
            max: self.offset_ticks_max,
        }
    }

    pub fn is_skewed(&self) -> bool {
        Skew {
            ticks: self.ticks(),
            has_changed: self.growing,
        }
        .is_proven()
    }
}

impl Incident {
    /// An incident between two times since the start of the recording, with no details yet.
    pub fn new(kind: IncidentKind, [earliest_ns, latest_ns]: [Span; 2], summary: String) -> Self {
        Self {
            kind,
            earliest_ns,
            latest_ns,
            wall_time: None,
            log_time_ns: None,
            size_ppb: None,
            size_ns: None,
            clock: None,
            cpu: None,
            author: None,
            count: 1,
            summary,
            explanation: Explanation::Plain,
        }
    }

    /// When it happened, since the start of the recording.
    pub fn during(&self) -> Interval<Span> {
        Interval {
            min: self.earliest_ns,
            max: self.latest_ns,
        }
    }

    /// Whether it happened before the recording. That includes a pause or restore that is only
    /// known to lie between the boot and the first reading.
    pub fn is_before_the_run(&self) -> bool {
        self.latest_ns < Span::ZERO || (self.is_vm_stop() && self.earliest_ns < -Span::SECOND)
    }

    pub fn is_vm_stop(&self) -> bool {
        matches!(self.kind, IncidentKind::VmPause | IncidentKind::VmRestore)
    }

    /// When it happened, as the start of a sentence. A `latest_ns` of `i64::MAX` marks a line of a
    /// log without timestamps.
    pub fn when(&self) -> String {
        let width = self.during().width();
        if self.latest_ns == Span(i64::MAX) {
            return "In the log".to_owned();
        }
        if self.is_before_the_run() && width > Span::SECOND {
            return "Before the run".to_owned();
        }
        if self.latest_ns < Span::ZERO {
            return format!("{} before the run", units::ns(-self.latest_ns));
        }
        let decimals = if width < Span::from_millis(10) { 3 } else { 2 };
        let [earliest, latest] =
            [self.earliest_ns, self.latest_ns].map(|ns| format!("{:.decimals$}", ns.as_secs_f64()));
        if earliest == latest {
            format!("At {latest} s")
        } else {
            format!("At {earliest}..{latest} s")
        }
    }

    /// Whether it is a change of rate that would show in a duration.
    pub fn is_large_slew(&self) -> bool {
        self.kind == IncidentKind::Slew
            && self
                .size_ppb
                .is_some_and(|ppb| ppb.abs() >= SMALL_SLEW * 1e9)
    }

    /// Whether it is worth reporting, unlike a time daemon's routine work or the kernel's policy.
    #[cfg(feature = "cli")]
    pub fn is_notable(&self) -> bool {
        match self.explanation {
            Explanation::Timekeeping | Explanation::Distrust(Distrust::Policy) => false,
            // Many guests start from a snapshot, and that line stays in their log.
            _ if self.is_vm_stop() => !self.is_before_the_run(),
            // A chronyd server shows each of its own corrections to clients as a small step.
            _ if self.clock.is_some_and(Clock::is_server) => self
                .size_ns
                .is_some_and(|ns| ns.abs() >= Span::from_millis(10)),
            _ => self.kind != IncidentKind::Slew || self.is_large_slew(),
        }
    }
}

impl IncidentKind {
    #[cfg(feature = "cli")]
    pub const ALL: [Self; 10] = [
        Self::Slew,
        Self::Step,
        Self::Suspend,
        Self::Clocksource,
        Self::CpuOffline,
        Self::CpuOnline,
        Self::CounterJump,
        Self::Gap,
        Self::VmPause,
        Self::VmRestore,
    ];
}
