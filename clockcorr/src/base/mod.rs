//! What every other folder uses: typed time, clocks, errors, statistics and numbers as text.

mod clock;
pub mod cpus;
mod error;
pub mod stability;
pub mod stats;
pub mod time;
pub mod timestamp;
pub mod units;
pub mod userpage;

pub use self::{
    clock::Clock,
    error::Error,
    time::{Nanos, Ticks},
    userpage::{EventTimes, Userpage},
};
