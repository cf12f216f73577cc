//! The codes by which scripts tell findings apart. docs/findings.md lists them by check.

use serde::{Deserialize, Serialize};

/// What a finding is about. A code is never renamed, and never used for something else.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Deserialize, Serialize)]
#[cfg_attr(feature = "internals", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Code {
    /// The wall clock is too far from a reference clock.
    WallClockOffset,
    /// The wall clock drifted from a reference because the counter's frequency is wrong.
    WallClockDrifted,
    /// The time daemon itself reports that the wall clock was too far off.
    DaemonReportsOffset,
    /// A reference clock is off, and the wall clock is not.
    ReferenceOffset,
    /// The RTC is a whole time zone from the wall clock, and may be keeping local time.
    RtcLocalTime,
    /// `clock_gettime` is a slow system call, or advances only at timer interrupts.
    SlowClockRead,
    /// The perf userpage mispredicts perf timestamps.
    UserpageWrong,
    /// The perf userpage stopped publishing a conversion during the recording.
    UserpageWithdrawn,
    /// The perf userpage and `CLOCK_MONOTONIC_RAW` disagree on the counter's frequency.
    UserpageRate,
    /// `time_enabled`, extrapolated from the perf userpage, is not what `read()` returns.
    UserpageTimeEnabled,
    /// The fitted model disagrees with the vDSO's conversion.
    VdsoMismatch,
    /// `CLOCK_MONOTONIC_RAW` runs at another rate than the hypervisor's pvclock.
    PvclockRate,
    /// The recorder ran in a time namespace, which BPF and perf timestamps ignore.
    TimeNamespace,
    /// The machine has been suspended since boot, so BOOTTIME is ahead of MONOTONIC.
    TimeAsleep,
    /// The BPF clock is a constant amount from MONOTONIC, as in an undetected time namespace.
    BpfClockShifted,
    /// The BPF clock, `bpf_ktime_get_ns`, does not follow MONOTONIC.
    BpfClockWrong,
    /// The BPF clock ran backwards.
    BpfClockBackwards,
    /// The counters of the CPUs are out of step.
    CpuSkew,
    /// The counter ran backwards between two reads on one CPU.
    CounterBackwards,
    /// A single sample is far from the line that its neighbours follow.
    BadRead,
    /// The counter does not run at its declared frequency.
    WrongFrequency,
    /// A reference clock runs at the wrong rate, by the counter and another reference.
    ReferenceRate,
    /// A PTP device stopped answering.
    PtpStopped,
    /// A PTP device's clock does not advance.
    PtpStuck,
    /// An NTP server did not answer, or stopped answering.
    ServerSilent,
    /// An NTP server left at least one request in twenty unanswered.
    ServerLoss,
    /// An NTP server denied access.
    ServerDenied,
    /// An NTP server asked for fewer requests.
    ServerRateLimit,
    /// An NTP server said that it is unsynchronised.
    ServerUnsynchronised,
    /// An NTP server's timestamps are impossible, contradictory or missing.
    ServerFalseTimes,
    /// An NTP server gave too few timestamps for a model.
    ServerFewTimes,
    /// A few of an NTP server's timestamps are impossible, and were left out.
    ServerOddTimes,
    /// Packets from an NTP server matched no request, and were dropped.
    ServerStrayPackets,
    /// An NTP server announces a leap second.
    ServerLeapSecond,
    /// An NTP server has no interleaved mode, so its error bound is wider.
    ServerNotInterleaved,
    /// The kernel did not timestamp an NTP server's packets, so its error bound is wider.
    ServerUnstamped,
    /// An NTP server's clock stepped.
    ServerStep,
    /// MONOTONIC does not run at the rate that `adjtimex` reports.
    SteeringNotApplied,
    /// The clock has a large, lasting frequency correction, which the counter needs.
    NeededCorrection,
    /// The clock has a large, lasting frequency correction, which the counter is not known to need.
    StandingCorrection,
    /// The clock ran over 1,000 ppm fast or slow for a time.
    FastSlew,
    /// The kernel's TAI offset is zero, so `CLOCK_TAI` shows UTC.
    TaiUnset,
    /// Two programs move one clock, and undo each other's work.
    ClockFight,
    /// The wall clock keeps being set.
    RepeatedSteps,
    /// The counter or a clock that cannot be set jumped, or a table's rate changed by more than
    /// steering can change it.
    UnexplainedJump,
    /// The kernel's clocksource watchdog marked a clocksource unstable.
    WatchdogVerdict,
    /// The kernel marked the TSC unstable for a reason other than its watchdog.
    TscUnstable,
    /// The kernel dropped a clocksource by policy, without measuring a fault.
    ClocksourcePolicy,
    /// The clocksource changed, and the kernel's log gives no reason.
    ClocksourceChanged,
    /// A clock was stepped.
    Step,
    /// A clock changed its rate.
    Slew,
    /// The machine suspended, or tried to.
    Suspend,
    /// The guest was paused, and its clocks did not count that time.
    VmPause,
    /// The guest was restored from a snapshot.
    VmRestore,
    /// No CPU gave a sample for a time, and the cause is unknown.
    Gap,
    /// A CPU went offline or came online.
    CpuHotplug,
    /// The input has too few samples for reliable error bounds.
    FewSamples,
    /// Over a tenth of the samples fit no line.
    UnfitSamples,
    /// Some of the chosen CPUs gave no samples.
    SilentCpus,
    /// The two clock readings around each counter read are typically over 200 us apart.
    WideBrackets,
    /// The recording is cut off, damaged, or still being written.
    IncompleteRecording,
}

impl Code {
    /// Whether the finding matters to so few people that the report's first screen leaves it out.
    pub(crate) fn is_minor(self) -> bool {
        matches!(
            self,
            Self::TimeAsleep
                | Self::ServerStrayPackets
                | Self::ServerNotInterleaved
                | Self::ServerUnstamped
                | Self::TaiUnset
        )
    }
}
