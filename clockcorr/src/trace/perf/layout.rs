//! Where the parts of a perf.data file are, for a copy that inserts and removes records.

use crate::base::{
    Result,
    error::{InjectObstacle, PerfDamage},
};

/// perf writes one, and each `perf inject` might add another.
const MAX_CONVERSIONS: usize = 1024;

/// What an edit has to know about a file.
#[derive(Clone, Debug, Default)]
pub struct FileLayout {
    pub insert_at: u64,
    /// The size of the data section, unless it is a pipe.
    pub data_bytes: Option<u64>,
    /// Each place that holds a file offset, and that offset.
    pub offsets: Vec<(u64, u64)>,
    /// Why it cannot be edited.
    pub obstacle: Option<InjectObstacle>,
    /// The place and size of each `TIME_CONV` record.
    pub conversions: Vec<(u64, u64)>,
}

impl FileLayout {
    pub fn conversion(&mut self, at: u64, size: u64) -> Result<()> {
        self.conversions.push((at, size));
        if self.conversions.len() > MAX_CONVERSIONS {
            return Err(PerfDamage::TooManyTimeConvs {
                limit: MAX_CONVERSIONS,
            }
            .into());
        }
        Ok(())
    }
}
