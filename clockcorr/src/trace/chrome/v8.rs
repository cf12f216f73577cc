//! The times inside V8's CPU profiles, which Chrome's traces hold as JSON in both their formats.
//!
//! An event of phase `P` gives a profile's `startTime`. Later ones give each sample's step from the
//! one before, in `timeDeltas`. All are whole microseconds.

use std::collections::HashMap;

use super::object::{Object, splice};
use crate::base::{
    Result,
    error::untyped::{Context, ensure},
};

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
        const FAULT: &str = "the times of a V8 profile are no whole numbers";
        let Ok(object) = Object::parse(data) else {
            return Ok(data.to_vec());
        };
        let mut edits = Vec::new();
        for key in ["startTime", "endTime"] {
            let Some(place) = object.place(key) else {
                continue;
            };
            let old: i64 = serde_json::from_slice(&data[place.clone()]).context(FAULT)?;
            let (old, new) = (old.into(), convert(old.into())?);
            edits.push((place, new.to_string().into_bytes()));
            if key == "startTime" {
                ensure!(
                    self.0.len() < MAX_PROFILES,
                    "it has more than {MAX_PROFILES} V8 profiles"
                );
                self.0.insert(id.clone(), Latest { old, new });
            }
        }
        // Without its start, which a ring buffer may have lost, a profile has no times.
        if let Some((place, latest)) = object.place("timeDeltas").zip(self.0.get_mut(id)) {
            let steps: Vec<i64> = serde_json::from_slice(&data[place.clone()]).context(FAULT)?;
            let mut new_steps = Vec::new();
            for step in steps {
                latest.old += i128::from(step);
                let new = convert(latest.old)?;
                new_steps.push(new - latest.new);
                latest.new = new;
            }
            edits.push((place, serde_json::to_vec(&new_steps)?));
        }
        let mut copy = Vec::new();
        splice(data, edits, &mut copy);
        Ok(copy)
    }
}
