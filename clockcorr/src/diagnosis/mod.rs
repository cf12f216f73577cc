//! Evidence to conclusions: the checks, the report, and the answers of `diff`, `identify` and
//! `watch`.

pub mod check;
pub mod diff;
pub mod identify;
mod judge;
pub mod report;
pub mod userpage;
pub mod watch;
