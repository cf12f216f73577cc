//! The simulators, guest harness and helpers that the end-to-end tests and the benchmark share.
#![expect(
    clippy::missing_panics_doc,
    clippy::must_use_candidate,
    reason = "test helpers: a panic is a failed test"
)]
#![expect(
    clippy::cast_possible_truncation,
    clippy::cast_sign_loss,
    reason = "the simulator rounds real-valued clocks to integers, as hardware does"
)]

pub mod chrome;
pub mod guest;
pub mod json;
pub mod live;
pub mod ntp;
pub mod perf_data;
pub mod perfetto;
pub mod run;
pub mod seeds;
pub mod sim;
pub mod timeline;
pub mod traces;
pub mod workload;
pub mod yardstick;

/// In nanoseconds.
pub const MILLISECOND: i64 = 1_000_000;
/// In nanoseconds.
pub const SECOND: i64 = 1_000_000_000;
