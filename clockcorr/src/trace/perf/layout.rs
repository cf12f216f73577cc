//! Where the parts of a perf.data file are, for a copy that inserts and removes records.

use crate::base::{
    Result,
    error::{InjectObstacle, PerfDamage},
};

/// The most `TIME_CONV` records in a file. perf writes one, and each `perf inject` might add
/// another.
const MAX_TIME_CONVS: usize = 1024;

/// The offsets that `inject` needs, in bytes from the start of the file.
#[derive(Clone, Debug, Default)]
pub struct FileLayout {
    /// Where a new `TIME_CONV` record goes: before the first record, but after the records that
    /// serve a pipe as its header.
    pub insert_at: u64,
    /// The size of the data section. A pipe has no sections.
    pub data_bytes: Option<u64>,
    /// Each field that holds a file offset, as (offset of the field, its value).
    pub offsets: Vec<(u64, u64)>,
    /// Why the file cannot be edited, if it cannot.
    pub obstacle: Option<InjectObstacle>,
    /// The offset and size of each `TIME_CONV` record.
    pub time_convs: Vec<(u64, u64)>,
}

impl FileLayout {
    pub fn add_time_conv(&mut self, at: u64, size: u64) -> Result<()> {
        self.time_convs.push((at, size));
        if self.time_convs.len() > MAX_TIME_CONVS {
            return Err(PerfDamage::TooManyTimeConvs {
                limit: MAX_TIME_CONVS,
            }
            .into());
        }
        Ok(())
    }
}
