//! The stable names of findings. docs/findings.md says what each means.

use serde::{Deserialize, Serialize};

/// What a finding is about. A code is never renamed, and never used for something else.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Deserialize, Serialize)]
#[cfg_attr(feature = "internals", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Code {
    WallClockOffset,
    WallClockDrifted,
    DaemonReportsOffset,
    ReferenceOffset,
    RtcLocalTime,
    SlowClockRead,
    UserpageWrong,
    UserpageWithdrawn,
    UserpageRate,
    UserpageTimeEnabled,
    VdsoMismatch,
    PvclockRate,
    TimeNamespace,
    TimeAsleep,
    BpfClockShifted,
    BpfClockWrong,
    BpfClockBackwards,
    CpuSkew,
    CounterBackwards,
    BadRead,
    WrongFrequency,
    ReferenceRate,
    PtpStopped,
    PtpStuck,
    ServerSilent,
    ServerLoss,
    ServerDenied,
    ServerRateLimit,
    ServerUnsynchronised,
    ServerFalseTimes,
    ServerFewTimes,
    ServerOddTimes,
    ServerStrayPackets,
    ServerLeapSecond,
    ServerNotInterleaved,
    ServerUnstamped,
    ServerStep,
    SteeringNotApplied,
    NeededCorrection,
    StandingCorrection,
    FastSlew,
    TaiUnset,
    ClockFight,
    RepeatedSteps,
    UnexplainedJump,
    WatchdogVerdict,
    TscUnstable,
    ClocksourcePolicy,
    ClocksourceChanged,
    Step,
    Slew,
    Suspend,
    VmPause,
    VmRestore,
    Gap,
    CpuHotplug,
    FewSamples,
    UnfitSamples,
    SilentCpus,
    WideBrackets,
    IncompleteRecording,
}

impl Code {
    /// Whether it matters to so few people that the first screen leaves it out.
    pub fn is_minor(self) -> bool {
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
