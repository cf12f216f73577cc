//! Tests of the public interface as the README, `docs/` and the examples show it: commands, options,
//! exit statuses, JSON keys, metrics and the library. They change when those pages do.
//!
//! The inputs are stored in `tests/fixtures/release-1`, so these tests also show that stored files
//! still open. The three recordings there are simulated.

mod commands;
mod inputs;
mod jobs;
mod json_keys;
mod library;
mod live;
mod pages;
