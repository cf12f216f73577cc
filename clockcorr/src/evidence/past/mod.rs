//! Works out from a boot's logs how its clocks were related at times that no recording covers.
//!
//! [`BootLogs`] gathers what the kernel's log and the journal say, in bounded memory. Together
//! with the two ends of a recording, if there is one, that becomes a
//! [`Past`](crate::conversion::past::Past).

mod boot_logs;
mod breaks;
mod histories;
mod minima;
mod receipts;
mod recorded;

pub use self::{
    boot_logs::BootLogs,
    breaks::END_OF_BOOT,
    recorded::{Recorded, RecordingEnd},
};
