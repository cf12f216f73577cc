//! What every other folder uses: typed time, clocks, errors, statistics and numbers as text.

pub mod arithmetic;
mod clock;
pub mod cpus;
mod error;
pub mod escape;
pub mod identity;
mod interval;
pub mod limits;
mod live_error;
mod server_name;
pub mod stability;
pub mod stats;
pub mod time;
mod time_unit;
pub mod timestamp;
pub mod trail;
pub mod units;
pub mod userpage;

pub use self::{
    clock::Clock,
    error::Error,
    interval::Interval,
    live_error::LiveError,
    server_name::ServerName,
    time::{Nanos, Span, TickSpan, Ticks},
    time_unit::TimeUnit,
    timestamp::{Timestamp, TimestampError},
    userpage::{EventTimes, Userpage},
};
