//! What a watch adds up over all its recordings.

use std::collections::BTreeMap;

use super::IncidentKind;

/// Counts since the watch began.
#[derive(Clone, Debug, Default)]
pub struct Totals {
    pub samples: u64,
    pub lost: u64,
    pub events: BTreeMap<IncidentKind, u64>,
    pub has_failed: bool,
}
