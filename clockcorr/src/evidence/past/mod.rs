//! What a machine's logs tell of its clocks, for the times that no recording covers.
//!
//! A [`Testimony`] gathers that in bounded memory. With the two ends of a recording, if there is one, it
//! becomes the ladders of a [`Past`](crate::conversion::past::Past).

mod boot_logs;
mod breaks;
mod ladders;
mod minima;
mod receipts;
mod recorded;

pub use self::{
    boot_logs::Testimony,
    breaks::END_OF_BOOT,
    recorded::{Recorded, RecordingEnd},
};
