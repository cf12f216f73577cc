//! Threads pinned to one CPU, and what they measure there.

pub mod pinned;
pub mod survey;
pub mod worker;
