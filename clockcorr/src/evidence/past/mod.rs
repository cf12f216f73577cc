//! What a machine's logs tell of its clocks, for the times that no recording covers.
//!
//! A [`Testimony`] gathers that in bounded memory. With the two ends of a recording, if there is one, it
//! becomes the ladders of a [`Past`](crate::conversion::past::Past).

mod breaks;
mod ladders;
mod receipts;
mod recorded;
mod sieve;
mod testimony;

pub use self::{breaks::END_OF_BOOT, recorded::Recorded, testimony::Testimony};
