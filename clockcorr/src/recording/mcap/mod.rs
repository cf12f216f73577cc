//! Recordings: MCAP files of [`Observation`](super::observation::Observation)s. docs/formats.md is
//! the specification.

mod codec;
mod reader;
mod writer;

pub use self::{reader::read, writer::Writer};

pub const MAGIC: &[u8] = mcap::MAGIC;

/// The header's profile is this, followed by the format version.
const PROFILE_PREFIX: &str = "clockcorr/";
pub const FORMAT_VERSION: u32 = 2;

/// Channel ids are fixed, so that a chunk can be read even if the one that declared them is lost.
const EVENTS_CHANNEL: u16 = 1;
const SAMPLES_CHANNEL: u16 = 2;
/// Recordings of format version 1 have some of their samples in this channel.
const FORMAT_1_SAMPLES_CHANNEL: u16 = 3;
