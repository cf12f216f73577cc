//! Other tools' files: what they say about time, and copies of them with other times.

pub mod perf;
pub mod text;
