//! Converts the times of a V8 CPU profile in a Perfetto trace. A track event holds a part of the
//! profile as JSON in a debug annotation (see `TokenizeLegacySampleEvent` in Perfetto's
//! `track_event_tokenizer.cc`).

use super::{
    clocks::stamp_on,
    fields::{self, Fields, put_bytes},
    pass::Pass,
};
use crate::{
    base::{Clock, Result},
    trace::{chrome::v8::Profiles, stamp::Stamp},
};

const ANNOTATIONS: u32 = 4;
const LEGACY_EVENT: u32 = 6;
const PHASE: u32 = 2;
const UNSCOPED_ID: u32 = 6;
const JSON_VALUE: u32 = 9;

pub fn is_profile(event: &Fields) -> Result<bool> {
    Ok(event.message(LEGACY_EVENT)?.number(PHASE) == Some(b'P'.into()))
}

/// Returns a copy of a track event of process `pid`, with the times that `pass` gives. The
/// profile's own times are on `clock`.
pub fn retimed(
    event: &Fields,
    pid: u64,
    clock: Clock,
    profiles: &mut Profiles,
    pass: &mut dyn Pass,
) -> Result<Vec<u8>> {
    let id = event.message(LEGACY_EVENT)?.number(UNSCOPED_ID);
    let id = (pid.to_string(), id.unwrap_or(0).to_string());
    let mut convert = |microseconds: i128| {
        pass.sample_microseconds(&Stamp {
            coarseness: 1000,
            ..stamp_on(Some(clock), microseconds * 1000)
        })
    };
    let mut copy = event.without(&[ANNOTATIONS]);
    for annotation in event.all(ANNOTATIONS) {
        let annotation = fields::parse(annotation.bytes)?;
        let mut new = annotation.without(&[JSON_VALUE]);
        for json in annotation.all(JSON_VALUE) {
            let json = profiles.retimed(&id, json.bytes, &mut convert)?;
            put_bytes(JSON_VALUE, &json, &mut new);
        }
        put_bytes(ANNOTATIONS, &new, &mut copy);
    }
    Ok(copy)
}
