//! Draws conclusions from `Evidence`, the analysed form of a recording: the checks, the report, and
//! the answers of the `diff`, `identify`, `userpage` and `watch` commands.

pub mod check;
#[cfg(feature = "cli")]
pub mod diff;
#[cfg(feature = "cli")]
pub mod identify;
mod judge;
pub mod report;
#[cfg(feature = "cli")]
pub mod userpage;
#[cfg(feature = "cli")]
pub mod watch;
