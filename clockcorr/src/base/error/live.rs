//! Why a live model gives no time. Its *page* is the memory or file that holds its conversions.

/// Why a live model gives no time.
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum LiveError {
    /// The model is not being kept up to date. The same call may work a moment later.
    #[error("the live model is stale: what refreshes it has stopped, or is held up")]
    Stale,
    /// The value is older than the history, lies in the future, or is from a time when nothing was
    /// measured.
    #[error("the counter value is outside the history that the live model has measured")]
    OutOfRange,
    /// The value lies at a step, a suspend or a jump of the counter, or the counter has had it twice.
    #[error(
        "the counter value lies at a step, a suspend or a jump of the counter, and could stand for \
         more than one time"
    )]
    Jump,
    /// A value means different times on different CPUs.
    #[error("the counters of the CPUs are out of step, so a value stands for no one time")]
    CpusOutOfStep,
    /// The system clocks run on timer interrupts, which can be any amount late.
    #[error("the clocksource is jiffies, whose clocks keep to no bound")]
    CoarseClocksource,
    /// The clock is none of the five system clocks.
    #[error("a live model has only realtime, monotonic, monotonic_raw, boottime and tai")]
    NoSuchClock,
    /// The page was published before the last boot, or on another machine.
    #[error("the page is of another boot or another machine")]
    OtherBoot,
    /// The page has a layout that this release does not know.
    #[error("the page has a layout that this release of clockcorr does not know")]
    OtherVersion,
    /// The file is not a page, or has been overwritten or cut short.
    #[error("the file is not a page of clockcorr's, or it is damaged")]
    Damaged,
}
