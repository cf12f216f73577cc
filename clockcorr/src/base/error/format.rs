//! What is wrong inside a capture, a Chrome or Perfetto trace, or a perf.data file.

use crate::base::Clock;

/// Why a perf.data file cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PerfError {
    #[error("this perf.data file cannot convert {from} to {to}: {lack}")]
    NoRoute {
        from: Clock,
        to: Clock,
        lack: String,
    },
}

/// What is wrong inside a capture, or a Chrome or Perfetto trace.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FormatError {
    #[error("the file is cut off")]
    CutOff,
}
