//! The protobuf messages that clockcorr writes for Perfetto. Each has only the fields that are
//! needed, with the numbers that they have in Perfetto's `protos/perfetto/trace`.

use std::io::{self, Write};

use prost::Message;

use crate::base::Clock;

/// The sequence id (the id of the writer) of clockcorr's packets. It is "corr" in ASCII, which no
/// real writer is likely to have.
pub const SEQUENCE: u32 = 0x636f_7272;

#[derive(Message)]
struct Trace {
    #[prost(message, optional, tag = 1)]
    packet: Option<Packet>,
}

#[derive(Message)]
pub struct Packet {
    #[prost(message, optional, tag = 1)]
    pub ftrace_events: Option<Bundle>,
    #[prost(message, optional, tag = 6)]
    pub clock_snapshot: Option<Snapshot>,
    #[prost(uint64, optional, tag = 8)]
    pub timestamp: Option<u64>,
    #[prost(uint32, tag = 10)]
    pub trusted_sequence_id: u32,
    #[prost(message, optional, tag = 11)]
    pub track_event: Option<TrackEvent>,
    #[prost(message, optional, tag = 45)]
    pub system_info: Option<SystemInfo>,
    #[prost(uint32, optional, tag = 58)]
    pub timestamp_clock_id: Option<u32>,
    #[prost(message, optional, tag = 60)]
    pub track_descriptor: Option<TrackDescriptor>,
    #[prost(uint32, optional, tag = 98)]
    pub machine_id: Option<u32>,
}

#[derive(Message)]
pub struct Snapshot {
    #[prost(message, repeated, tag = 1)]
    pub clocks: Vec<ClockReading>,
}

#[derive(Message)]
pub struct ClockReading {
    #[prost(uint32, required, tag = 1)]
    pub clock_id: u32,
    #[prost(uint64, required, tag = 2)]
    pub timestamp: u64,
}

#[derive(Clone, Message)]
pub struct TrackDescriptor {
    #[prost(uint64, tag = 1)]
    pub uuid: u64,
    #[prost(string, tag = 2)]
    pub name: String,
    #[prost(uint64, optional, tag = 5)]
    pub parent_uuid: Option<u64>,
    /// Present, as an empty message, if the track is a counter.
    #[prost(message, optional, tag = 8)]
    pub counter: Option<()>,
}

#[derive(Message)]
pub struct TrackEvent {
    #[prost(message, repeated, tag = 4)]
    pub annotations: Vec<Annotation>,
    #[prost(int32, tag = 9)]
    pub kind: i32,
    #[prost(uint64, tag = 11)]
    pub track_uuid: u64,
    #[prost(string, optional, tag = 23)]
    pub name: Option<String>,
    #[prost(double, optional, tag = 44)]
    pub double_counter_value: Option<f64>,
}

pub const TYPE_SLICE_BEGIN: i32 = 1;
pub const TYPE_SLICE_END: i32 = 2;
pub const TYPE_INSTANT: i32 = 3;
pub const TYPE_COUNTER: i32 = 4;

#[derive(Message)]
pub struct Annotation {
    #[prost(bool, optional, tag = 2)]
    pub flag: Option<bool>,
    #[prost(uint64, optional, tag = 3)]
    pub number: Option<u64>,
    #[prost(string, optional, tag = 6)]
    pub text: Option<String>,
    #[prost(string, tag = 10)]
    pub name: String,
}

/// An `FtraceEventBundle` of one event.
#[derive(Message)]
pub struct Bundle {
    #[prost(uint32, required, tag = 1)]
    pub cpu: u32,
    #[prost(message, required, tag = 2)]
    pub event: FtraceEvent,
}

#[derive(Message)]
pub struct FtraceEvent {
    #[prost(uint64, required, tag = 1)]
    pub timestamp: u64,
    #[prost(uint32, required, tag = 2)]
    pub pid: u32,
    #[prost(message, optional, tag = 3)]
    pub print: Option<Print>,
    #[prost(message, optional, tag = 4)]
    pub switch: Option<Switch>,
}

#[derive(Message)]
pub struct Print {
    #[prost(string, tag = 2)]
    pub text: String,
}

/// A `sched_switch` event.
#[derive(Message)]
pub struct Switch {
    #[prost(string, tag = 1)]
    pub previous_name: String,
    #[prost(int32, required, tag = 2)]
    pub previous_pid: i32,
    #[prost(int32, required, tag = 3)]
    pub previous_priority: i32,
    #[prost(int64, required, tag = 4)]
    pub previous_state: i64,
    #[prost(string, tag = 5)]
    pub next_name: String,
    #[prost(int32, required, tag = 6)]
    pub next_pid: i32,
    #[prost(int32, required, tag = 7)]
    pub next_priority: i32,
}

#[derive(Message)]
pub struct SystemInfo {
    #[prost(message, required, tag = 1)]
    pub kernel: Kernel,
}

#[derive(Message)]
pub struct Kernel {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(string, tag = 3)]
    pub release: String,
}

/// Returns a snapshot in which all these clocks read zero, so that Perfetto takes them for equal
/// and shifts no time between them.
pub fn as_one_clock(clocks: &[Clock]) -> Packet {
    let mut ids: Vec<u32> = clocks.iter().map(|clock| clock.perfetto_id()).collect();
    ids.sort_unstable();
    ids.dedup();
    let clocks = ids.into_iter().map(|clock_id| ClockReading {
        clock_id,
        timestamp: 0,
    });
    Packet {
        clock_snapshot: Some(Snapshot {
            clocks: clocks.collect(),
        }),
        ..Packet::default()
    }
}

/// Appends a packet to a trace, with clockcorr's sequence id.
pub fn emit(packet: Packet, sink: &mut dyn Write) -> io::Result<()> {
    sink.write_all(
        &Trace {
            packet: Some(Packet {
                trusted_sequence_id: SEQUENCE,
                ..packet
            }),
        }
        .encode_to_vec(),
    )
}
