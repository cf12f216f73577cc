//! What can go wrong with a packet capture, a Chrome or Perfetto trace, or a perf.data file.
//!
//! A `limit` field holds one of the caps that keep a malformed file from using up memory. A `cause`
//! field holds the message of the crate that found the fault.

use std::{io, num::TryFromIntError};

use super::Error;
use crate::base::{Clock, escape::quoted};

/// Why a perf.data file cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PerfError {
    #[error("this is not a perf.data file")]
    NotPerfData,
    #[error("big-endian perf.data files are not supported")]
    BigEndian,
    #[error("this perf.data file is damaged: {0}")]
    Damaged(PerfDamage),
    #[error(
        "this is the head of a folder that perf wrote, and its samples are in the files data.0, \
         data.1... that belong beside it"
    )]
    MissingParts,
    #[error("its samples are on clock id {0}, which clockcorr does not model")]
    UnknownClockId(u32),
    #[error("it has more than {limit} kinds of event")]
    TooManyEvents { limit: usize },
    #[error("the attributes of an event cannot be parsed: {cause}")]
    BadAttribute { cause: io::Error },
    #[error("a sample is too short for its contents")]
    ShortSample,
    #[error("a sample has no time: give `perf record` -T")]
    SampleWithoutTime,
    #[error(
        "a perf.data file cannot be retimed: retime what `perf script --ns` prints of it, or merge it"
    )]
    CannotRetime,
    #[error("this file cannot be rewritten: {0}")]
    CannotInject(InjectObstacle),
    #[error("this perf.data file cannot convert {from} to {to}: {lack}")]
    NoRoute {
        from: Clock,
        to: Clock,
        lack: String,
    },
}

/// How a perf.data file breaks its format.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PerfDamage {
    #[error("its header is cut off, or of no known size")]
    BadHeader,
    #[error("its data size is zero, as when perf is killed before it finishes")]
    ZeroDataSize,
    #[error("it is cut off, or {section} lies outside it")]
    SectionOutside { section: &'static str },
    #[error("{section} is larger than {limit} bytes")]
    SectionTooLarge { section: &'static str, limit: u64 },
    #[error("its sections overlap")]
    SectionsOverlap,
    #[error("it describes no event")]
    NoAttribute,
    #[error("its events have no size")]
    BadAttributeSize(u64),
    #[error("an event is cut off")]
    ShortAttribute,
    #[error("it has more than {limit} event ids")]
    TooManyIds { limit: usize },
    #[error("the record at byte {at} is cut off, or its size is wrong")]
    BadRecordSize { at: u64 },
    #[error("a record of type {kind} is too short for its contents")]
    ShortRecord { kind: u32 },
    #[error("its TIME_CONV record makes no sense")]
    BadTimeConv,
    #[error("it has more than {limit} TIME_CONV records")]
    TooManyTimeConvs { limit: usize },
    #[error("zstd: {0}")]
    Zstd(io::Error),
    #[error("a record expands to more than {limit} bytes")]
    ExpandsTooFar { limit: usize },
    #[error("a compressed record makes no sense")]
    BadCompressedRecord,
}

impl From<PerfDamage> for Error {
    fn from(damage: PerfDamage) -> Self {
        PerfError::Damaged(damage).into()
    }
}

/// Why a `TIME_CONV` record cannot be put into a perf.data file that is otherwise readable.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InjectObstacle {
    #[error("it is one of the files of a folder")]
    Folder,
    #[error("its trace index is not in perf's format; simpleperf's is not")]
    ForeignTraceIndex,
    #[error("its TIME_CONV record is inside compressed data")]
    CompressedTimeConv,
}

/// Why a packet capture, or a Chrome or Perfetto trace, cannot be read, rewritten or merged.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FormatError {
    #[error("the file is cut off")]
    CutOff,
    #[error("it has more than {limit} {things}")]
    TooMany { limit: usize, things: &'static str },
    /// A thread cannot deliver the events of its trace, because the merge has failed for another
    /// reason. The caller of the merge gets that other error.
    #[error("the merge has ended")]
    MergeEnded,

    // Chrome's JSON.
    #[error("the file is cut off in this value")]
    CutOffInValue,
    #[error("one value is longer than {limit} bytes")]
    ValueTooLong { limit: usize },
    #[error("this is no JSON: {0} should come here")]
    ExpectedCharacter(char),
    #[error("this is no JSON: a key should come here")]
    ExpectedKey,
    #[error("this is no JSON: {cause} of the value")]
    BadJsonValue { cause: String },
    #[error("more follows the end of the trace")]
    TrailingText,
    #[error("an event is no JSON object: {cause}")]
    EventNotObject { cause: String },
    #[error("{} is no time", quoted(.0))]
    NotATime(String),
    #[error(
        "{key} holds another trace, whose times would stay as they are: put it in a file of its own"
    )]
    EmbeddedTrace { key: String },
    #[error("the times of a V8 profile are no whole numbers: {cause}")]
    BadProfileTime { cause: String },

    // pcap and pcapng.
    #[error("the file is cut off")]
    CaptureCutOff,
    #[error("no block begins here: its two lengths are impossible, or differ")]
    BlockLengths,
    #[error("its time is {ns} ns from 1970, which no packet can have")]
    CaptureTime { ns: i128 },
    #[error("its time has more than a second as its fraction")]
    FractionTooLarge { ns: i64 },
    #[error("its time is past the year 2106: {cause}")]
    PastYear2106 {
        seconds: u64,
        cause: TryFromIntError,
    },
    #[error("a capture holds times, and cannot hold ticks")]
    TicksInCapture,
    #[error("this packet has no time")]
    PacketWithoutTime,
    #[error("the block is too short for its contents")]
    ShortBlock,
    #[error("the block is too short for its packet")]
    PacketOutsideBlock { length: usize },
    #[error("there is no interface {0}")]
    UnknownInterface(u32),

    // Perfetto's protobuf.
    #[error("{cause}")]
    InvalidProtobuf { cause: String },
    #[error("no packet begins here")]
    ExpectedPacket,
    #[error("it is longer than {limit} bytes")]
    PacketTooLong { length: u64, limit: usize },
    #[error("compressed packets are compressed again")]
    NestedCompression,
    #[error("field {tag} is of no kind that Perfetto writes")]
    GroupField { tag: u32 },
    #[error("field {tag} is longer than its message")]
    FieldTooLong { tag: u32 },
    #[error("it holds {data}, whose times cannot be converted: trace without that data source")]
    UnsupportedData { data: &'static str },
    #[error("it is on clock {0}, and nothing shows which of the machine's clocks that is")]
    UnknownClockId(u64),
    #[error("its ftrace events are on a clock that the trace does not name")]
    UnknownFtraceClock(u64),
    #[error("a clock's unit is too large: {cause}")]
    UnitTooLarge { ns: u64, cause: TryFromIntError },
    #[error("its time does not fit 64 bits: {cause}")]
    TimeOutOfRange { cause: TryFromIntError },
    #[error("Perfetto shows times, and cannot show ticks")]
    TicksInArchive,
}
