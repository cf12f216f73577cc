//! The entry points of the library. The command calls these, and adds only arguments and printing.

pub mod bundle;
#[cfg(feature = "traces")]
pub mod convert;
#[cfg(feature = "cli")]
pub mod export;
#[cfg(feature = "cli")]
pub mod inject;
mod input;
#[cfg(feature = "cli")]
pub mod list;
pub mod model;
#[cfg(feature = "traces")]
pub mod perf;
#[cfg(feature = "capture")]
pub mod record;
#[cfg(feature = "traces")]
pub mod this_machine;
#[cfg(feature = "traces")]
pub mod traces;
#[cfg(feature = "traces")]
pub mod watched;
