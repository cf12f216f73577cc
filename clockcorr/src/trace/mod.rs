//! Other tools' files: what they say about time, and copies of them with other times.

pub mod column;
pub mod perf;
