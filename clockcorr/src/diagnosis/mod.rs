//! Draws conclusions from `Evidence`, the analysed form of a recording: the checks, the report, and
//! the answers of the `diff`, `identify`, `userpage` and `watch` commands.

pub mod check;
pub mod diff;
pub mod identify;
mod judge;
pub mod report;
pub mod userpage;
pub mod watch;
