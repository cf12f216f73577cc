//! Converts the times inside V8's CPU profiles to another clock. Chrome stores a profile as JSON,
//! in both its JSON and its Perfetto traces.
//!
//! A profile is spread over events of phase `P`. The first gives its `startTime`. Later events
//! give, in `timeDeltas`, the time from each sample to the next. All are whole microseconds.

use std::collections::HashMap;

use super::{edits::Edits, object::Object};
use crate::base::{Result, error::FormatError};

const MAX_PROFILES: usize = 1 << 16;

/// A process id, and the id of the profile within that process.
pub type ProfileId = (String, String);

/// The time of a profile's latest sample, before and after conversion, in microseconds.
struct Latest {
    old: i128,
    new: i128,
}

/// The profiles that have begun so far in a trace.
#[derive(Default)]
pub struct Profiles(HashMap<ProfileId, Latest>);

impl Profiles {
    /// Returns a copy of an event's JSON `data`, with each time passed through `convert`.
    pub fn retimed(
        &mut self,
        id: &ProfileId,
        data: &[u8],
        convert: &mut dyn FnMut(i128) -> Result<i128>,
    ) -> Result<Vec<u8>> {
        let not_whole = |error: serde_json::Error| FormatError::BadProfileTime {
            cause: error.to_string(),
        };
        let Ok(object) = Object::parse(data) else {
            return Ok(data.to_vec());
        };
        let mut edits = Edits::default();
        for key in ["startTime", "endTime"] {
            let Some(range) = object.range_of(key) else {
                continue;
            };
            let old: i64 = serde_json::from_slice(&data[range.clone()]).map_err(not_whole)?;
            let (old, new) = (old.into(), convert(old.into())?);
            edits.replace(range, new.to_string());
            if key == "startTime" {
                if self.0.len() >= MAX_PROFILES {
                    let (limit, things) = (MAX_PROFILES, "V8 profiles");
                    return Err(FormatError::TooMany { limit, things }.into());
                }
                self.0.insert(id.clone(), Latest { old, new });
            }
        }
        // If a ring buffer has lost a profile's start, its deltas are left as they are.
        if let Some((range, latest)) = object.range_of("timeDeltas").zip(self.0.get_mut(id)) {
            let deltas: Vec<i64> =
                serde_json::from_slice(&data[range.clone()]).map_err(not_whole)?;
            let mut new_deltas = Vec::new();
            for delta in deltas {
                latest.old += i128::from(delta);
                let new = convert(latest.old)?;
                new_deltas.push(new - latest.new);
                latest.new = new;
            }
            edits.replace(range, serde_json::to_vec(&new_deltas).map_err(not_whole)?);
        }
        let mut copy = Vec::new();
        edits.apply(data, &mut copy);
        Ok(copy)
    }
}
