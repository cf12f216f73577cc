//! What a program written against release 1 (commit 5c66045) relies on. These tests may be moved,
//! and are never edited: one that fails means that a promise is broken.
//!
//! Their inputs are frozen in `tests/fixtures/release-1`, so that the simulator is free to change.
//! The three recordings there are simulated.

mod commands;
mod inputs;
mod json_keys;
mod library;
mod live;
