//! Measures the CPU's raw counter against Linux's clocks, and converts timestamps between them.
//!
//! A [`Model`] is fitted to a recording, to a pairs table, or to readings of your own. Its
//! [`Converter`]s work in exact integers, and each answer is bounded, estimated or refused. A
//! [`Route`] does the same between any two clocks that are chosen at run time.
//!
//! ```
//! use clockcorr::{Clock, Model, Nanos, TableOptions, Ticks};
//!
//! // A 25 MHz counter, read once a millisecond between two readings of the clock.
//! let readings = (0..100_i64).map(|ms| {
//!     let time = 5_000_000_000 + ms * 1_000_000;
//!     (Nanos(time - 30), Ticks(25_000 * ms.unsigned_abs()), Nanos(time + 30))
//! });
//! let model = Model::fit(readings, &TableOptions::default())?;
//! let monotonic = model.converter(Clock::Monotonic, None)?;
//!
//! let converted = monotonic.time(Ticks(1_250_001))?;
//! assert_eq!(converted.value, Nanos(5_050_000_040));
//! assert!(converted.bound_ns < 100 && !converted.extrapolated);
//!
//! // Beyond the readings there is no bound, only an estimate.
//! let later = monotonic.time(Ticks(25_000_000))?;
//! assert!(later.bound_ns == u64::MAX && later.estimate_ns.is_some());
//! # Ok::<(), clockcorr::Error>(())
//! ```
//!
//! # Where to start
//!
//! | to | use |
//! |---|---|
//! | Open a recording, a folder, a bundle, a table or a saved log | [`Input`], or [`Model::load`] |
//! | Check a machine's clocks | [`Input::report`], and the [`Report`] that it gives |
//! | Convert numbers | [`Model::converter`] or [`Model::route`] |
//! | Convert text, with the command's safeguards | `Conversion` |
//! | Sample this machine | `record_with` |
//! | Put traces on one clock | `Retime` and `Merge` |
//! | Convert this machine's counter as it runs | `LiveModel` |
//!
//! Every call that can fail returns [`Error`], except the conversions of a `LiveModel`, whose [`LiveError`] is
//! one byte. The library prints nothing: what else it has to say goes to the caller's [`Notes`].
//!
//! # Features
//!
//! With `default-features = false` the crate reads, fits, checks and converts. Only `cli` needs clap or tokio.
//!
//! | feature | adds |
//! |---|---|
//! | `capture` | `record`, `record_with`, `UserpageReader` and `LiveModel`, for Linux on x86-64 and arm64. It needs aya |
//! | `traces` | `Retime`, `Merge` and `Conversion`, and `capture` |
//! | `cli`, the default | The `clockcorr` command, and all of the above |

mod api;
mod base;
#[cfg(feature = "capture")]
mod capture;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod conversion;
mod diagnosis;
mod evidence;
#[cfg(feature = "capture")]
mod live_model;
#[cfg(feature = "cli")]
mod recorder;
mod recording;
mod render;
#[cfg(feature = "traces")]
mod trace;
#[cfg(feature = "traces")]
mod values;

pub use crate::{
    api::model::Model,
    base::{
        Clock, Error, EventTimes, LiveError, Nanos, Note, Notes, Period, ReadError, Result,
        RouteError, ServerName, Ticks, TimeUnit, Timestamp, TimestampError, Userpage,
    },
    conversion::{Converted, Converter, Route, Routed},
    diagnosis::report::{Check, CheckId, Code, Finding, Report, Severity, Status, Verdict},
    recording::{
        open::{Input, InputOptions},
        pairs::TableOptions,
    },
    render::Format as ReportFormat,
};
#[cfg(feature = "capture")]
pub use crate::{
    api::record::{record, record_with},
    base::cpus::CpuList,
    capture::{HookChoice, RecordOptions, ServerAddress, UserpageReader},
    live_model::LiveModel,
    recording::observation::Backend,
};
#[cfg(feature = "traces")]
pub use crate::{
    api::{
        convert::{Conversion, ConvertOptions},
        traces::{
            EventFilter, MachineInput, Merge, MergeFormat, ReadProgress, Retime, Shift, TraceFile,
            TraceOptions, TraceSummary,
        },
    },
    trace::Locator,
    values::text::Column,
};

/// The regular expression of a [`Locator::Pattern`]. It matches bytes, since a log need not be UTF-8.
#[cfg(feature = "traces")]
pub type LogPattern = regex::bytes::Regex;

/// The enums that the variants of [`Error`] hold, and the values in those.
pub mod error {
    pub use crate::base::{Span, TimeScale, error::*};
}

/// What the project's own simulator and benchmark need. It may change in any release.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals;
