//! Converts the times of a V8 CPU profile in a Perfetto trace. A track event holds a part of the
//! profile as JSON in a debug annotation (see `TokenizeLegacySampleEvent` in Perfetto's
//! `track_event_tokenizer.cc`).

use super::{
    clocks::stamp_on,
    fields::{self, put_nested},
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

/// How coarse the times of a profile are.
pub const RESOLUTION_NS: u64 = 1000;

#[inline]
pub fn is_profile(event: &[u8]) -> Result<bool> {
    let legacy = fields::contents(event, LEGACY_EVENT)?;
    Ok(fields::number(legacy, PHASE)? == Some(b'P'.into()))
}

/// Appends a copy of a track event of process `pid`, with the times that `pass` gives. The
/// profile's own times are on `clock`.
pub fn copy(
    event: &[u8],
    pid: u64,
    clock: Clock,
    profiles: &mut Profiles,
    pass: &mut impl Pass,
    copy: &mut Vec<u8>,
) -> Result<()> {
    let id = fields::number(fields::contents(event, LEGACY_EVENT)?, UNSCOPED_ID)?;
    let id = (pid.to_string(), id.unwrap_or(0).to_string());
    let mut convert = |microseconds: i128| {
        pass.sample_microseconds(&Stamp {
            coarseness: RESOLUTION_NS,
            ..stamp_on(Some(clock), microseconds * 1000)
        })
    };
    fields::put_those(event, |tag| tag != ANNOTATIONS, copy)?;
    fields::each_of(event, ANNOTATIONS, |annotation| {
        put_nested(ANNOTATIONS, copy, |copy| {
            fields::put_those(annotation, |tag| tag != JSON_VALUE, copy)?;
            fields::each_of(annotation, JSON_VALUE, |json| {
                put_nested(JSON_VALUE, copy, |copy| {
                    copy.extend(profiles.retimed(&id, json, &mut convert)?);
                    Ok(())
                })
            })
        })
    })
}
