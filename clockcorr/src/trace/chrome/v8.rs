//! The times inside V8's CPU profiles, which Chrome's traces hold as JSON in both their formats.
//!
//! An event of phase `P` gives a profile's `startTime`. Later ones give each sample's step from the
//! one before, in `timeDeltas`. All are whole microseconds.

use std::collections::HashMap;

use super::object::{Object, splice};
use crate::base::{Result, error::FormatError};

const MAX_PROFILES: usize = 1 << 16;

/// A process, and its own id for the profile.
pub type ProfileId = (String, String);

/// A profile's latest time, as it was and as it is written.
struct Latest {
    old: i128,
    new: i128,
}

#[derive(Default)]
pub struct Profiles(HashMap<ProfileId, Latest>);

impl Profiles {
    /// A copy of an event's `data`, with each time as `convert` gives it.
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
        let mut edits = Vec::new();
        for key in ["startTime", "endTime"] {
            let Some(place) = object.place(key) else {
                continue;
            };
            let old: i64 = serde_json::from_slice(&data[place.clone()]).map_err(not_whole)?;
            let (old, new) = (old.into(), convert(old.into())?);
            edits.push((place, new.to_string().into_bytes()));
            if key == "startTime" {
                if self.0.len() >= MAX_PROFILES {
                    let (limit, things) = (MAX_PROFILES, "V8 profiles");
                    return Err(FormatError::TooMany { limit, things }.into());
                }
                self.0.insert(id.clone(), Latest { old, new });
            }
        }
        // Without its start, which a ring buffer may have lost, a profile has no times.
        if let Some((place, latest)) = object.place("timeDeltas").zip(self.0.get_mut(id)) {
            let steps: Vec<i64> =
                serde_json::from_slice(&data[place.clone()]).map_err(not_whole)?;
            let mut new_steps = Vec::new();
            for step in steps {
                latest.old += i128::from(step);
                let new = convert(latest.old)?;
                new_steps.push(new - latest.new);
                latest.new = new;
            }
            edits.push((place, serde_json::to_vec(&new_steps).map_err(not_whole)?));
        }
        let mut copy = Vec::new();
        splice(data, edits, &mut copy);
        Ok(copy)
    }
}
