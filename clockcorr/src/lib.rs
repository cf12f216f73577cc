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
//! # Features
//!
//! With `default-features = false` the crate only reads, fits and converts, and needs neither aya,
//! tokio nor clap. `capture` adds `record`, `UserpageReader` and `LiveModel`, which converts
//! this machine's counter as it runs. They are for Linux on x86-64 and arm64, and need no tokio.
//! `cli`, the default, adds the `clockcorr` command.
// Without the command line, the parts that only it reaches are left for the linker to drop.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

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
#[cfg(feature = "cli")]
mod render;
#[cfg(feature = "cli")]
mod trace;
mod values;

pub use crate::{
    api::model::Model,
    base::{
        Clock, Error, EventTimes, LiveError, Nanos, ReadError, Result, RouteError, ServerName,
        Ticks, Timestamp, TimestampError, Userpage,
    },
    conversion::{Converted, Converter, Route, Routed},
    recording::pairs::TableOptions,
};
#[cfg(feature = "capture")]
pub use crate::{
    capture::{UserpageReader, record},
    live_model::LiveModel,
};

/// What the project's own simulator and benchmark need. It may change in any release.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals;
