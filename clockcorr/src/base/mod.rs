//! What every other folder uses: typed time, clocks, errors, statistics and numbers as text.

pub mod arithmetic;
mod clock;
pub mod cpus;
pub mod decimal;
pub mod error;
pub mod escape;
pub mod identity;
mod interval;
pub mod limits;
mod note;
pub mod period;
mod server_name;
pub mod stability;
pub mod stats;
pub mod time;
mod time_scale;
mod time_unit;
pub mod timestamp;
pub mod trail;
pub mod units;
pub mod userpage;
#[cfg(feature = "traces")]
pub mod workers;

#[cfg(feature = "cli")]
pub(crate) use self::clock::Keeping;
pub use self::{
    clock::Clock,
    error::{Error, LiveError, ReadError, Result, RouteError, TimestampError},
    interval::Interval,
    note::{Note, Notes},
    period::Period,
    server_name::ServerName,
    time::{Nanos, Span, TickSpan, Ticks},
    time_scale::TimeScale,
    time_unit::TimeUnit,
    timestamp::Timestamp,
    userpage::{EventTimes, Userpage},
};
