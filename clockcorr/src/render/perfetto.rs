//! A Perfetto trace of clock snapshots and residuals.
//!
//! Perfetto converts by the offset in the latest snapshot and knows no rates. So snapshots come as
//! often as it takes for the clocks' different rates to add no more than [`TOLERANCE_NS`].

use std::io::{self, Write};

use prost::Message;

use crate::{
    base::{Clock, Nanos, Span, Ticks, arithmetic::round, time::SECOND},
    conversion::{Converter, Segment},
    diagnosis::report::ClockPlot,
};

const TOLERANCE_NS: f64 = 20.0;
/// About 20 MB. Past this, snapshots are spread out and the stated bound grows.
const MAX_SNAPSHOTS: f64 = 200_000.0;
/// Any number that no traced producer is likely to have: "corr".
const SEQUENCE: u32 = 0x636f_7272;

// The messages and field numbers are those of protos/perfetto/trace.

#[derive(Message)]
struct Trace {
    #[prost(message, optional, tag = 1)]
    packet: Option<Packet>,
}

#[derive(Message)]
struct Packet {
    #[prost(message, optional, tag = 6)]
    clock_snapshot: Option<Snapshot>,
    #[prost(uint64, optional, tag = 8)]
    timestamp: Option<u64>,
    #[prost(uint32, tag = 10)]
    trusted_sequence_id: u32,
    #[prost(message, optional, tag = 11)]
    track_event: Option<TrackEvent>,
    #[prost(uint32, optional, tag = 58)]
    timestamp_clock_id: Option<u32>,
    #[prost(message, optional, tag = 60)]
    track_descriptor: Option<TrackDescriptor>,
}

#[derive(Message)]
struct Snapshot {
    #[prost(message, repeated, tag = 1)]
    clocks: Vec<ClockReading>,
}

#[derive(Message)]
struct ClockReading {
    #[prost(uint32, required, tag = 1)]
    clock_id: u32,
    #[prost(uint64, required, tag = 2)]
    timestamp: u64,
}

#[derive(Message)]
struct TrackDescriptor {
    #[prost(uint64, tag = 1)]
    uuid: u64,
    #[prost(string, tag = 2)]
    name: String,
    #[prost(message, optional, tag = 8)]
    counter: Option<()>,
}

#[derive(Message)]
struct TrackEvent {
    #[prost(int32, tag = 9)]
    kind: i32,
    #[prost(uint64, tag = 11)]
    track_uuid: u64,
    #[prost(double, required, tag = 44)]
    double_counter_value: f64,
}

/// `BuiltinClock`, and from 128 up the ids left to users.
fn clock_id(clock: Clock) -> u32 {
    match clock {
        Clock::Realtime => 1,
        Clock::Monotonic => 3,
        Clock::MonotonicRaw => 5,
        Clock::Boottime => 6,
        Clock::Counter => 9,
        Clock::Perf => 10,
        Clock::Tai => 128,
        Clock::Rtc => 1 << 17,
        Clock::TraceLocal => 1 << 18,
        Clock::Ptp(index) => 129 + u32::from(index),
    }
}

fn emit(packet: Packet, sink: &mut dyn Write) -> io::Result<()> {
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

/// The first converter is that of the main clock, which was `started` at the plots' time zero.
/// Returns the bound on converting between any two clocks by these snapshots.
pub fn write(
    converters: &[Converter],
    plots: &[ClockPlot],
    started: Nanos,
    sink: &mut dyn Write,
) -> io::Result<f64> {
    let Some(main) = converters.first() else {
        return Ok(0.0);
    };
    let concurrent = |piece: &Segment| {
        let during = piece.during;
        converters
            .iter()
            .flat_map(move |converter| converter.pieces_during(during))
    };
    // How far the clocks move apart in a piece.
    let divergence_ns = |piece: &Segment| {
        let slopes = || concurrent(piece).map(|other| other.line.ns_per_tick());
        (slopes().fold(0.0, f64::max) - slopes().fold(f64::MAX, f64::min)).max(0.0) * piece.ticks()
    };
    let tolerance_ns =
        TOLERANCE_NS.max(main.pieces().map(divergence_ns).sum::<f64>() / MAX_SNAPSHOTS);
    let total_ns: f64 = main.pieces().map(Segment::duration_ns).sum();
    let longest_ns = (total_ns / MAX_SNAPSHOTS).max(SECOND as f64);

    for piece in main.pieces() {
        let steps = round(
            (divergence_ns(piece) / tolerance_ns)
                .max(piece.duration_ns() / longest_ns)
                .ceil(),
        )
        .max(1);
        let grid = (0..=steps).map(|step| {
            piece
                .counter_start
                .plus(round(piece.ticks() * step as f64 / steps as f64))
        });
        let mut counters: Vec<Ticks> = grid
            .chain(concurrent(piece).flat_map(Segment::ends))
            .filter(|&counter| piece.covers(counter))
            .collect();
        counters.sort_unstable();
        counters.dedup();
        for counter in counters {
            let lines = converters.iter().filter_map(|converter| {
                Some((converter.clock(), converter.line_at(counter, piece.during)?))
            });
            let times = lines
                .map(|(clock, line)| (clock, line.time(counter)))
                .chain([(Clock::Counter, counter.0.into())]);
            let clocks = times.filter_map(|(clock, time)| {
                Some(ClockReading {
                    clock_id: clock_id(clock),
                    timestamp: time.try_into().ok()?,
                })
            });
            emit(
                Packet {
                    clock_snapshot: Some(Snapshot {
                        clocks: clocks.collect(),
                    }),
                    ..Packet::default()
                },
                sink,
            )?;
        }
    }
    for plot in plots {
        residuals(plot, main.clock(), started, sink)?;
    }
    let mut bounds: Vec<f64> = converters
        .iter()
        .map(|converter| {
            converter
                .pieces()
                .map(|piece| piece.bound_ns)
                .fold(0.0, f64::max)
        })
        .collect();
    bounds.sort_by(|a, b| b.total_cmp(a));
    Ok(tolerance_ns + bounds.iter().take(2).sum::<f64>())
}

fn residuals(
    plot: &ClockPlot,
    main: Clock,
    started: Nanos,
    sink: &mut dyn Write,
) -> io::Result<()> {
    const TYPE_COUNTER: i32 = 4;
    for (side, end, points) in [(0, "at least", &plot.floor), (1, "at most", &plot.ceiling)] {
        let uuid = u64::from(SEQUENCE) << 32 | u64::from(clock_id(plot.clock)) << 1 | side;
        let name = format!("clockcorr: {} residual, {end} (ns)", plot.clock);
        emit(
            Packet {
                track_descriptor: Some(TrackDescriptor {
                    uuid,
                    name,
                    counter: Some(()),
                }),
                ..Packet::default()
            },
            sink,
        )?;
        for &(seconds, residual_ns) in points {
            let Ok(timestamp) = started.plus(Span::rounded(seconds * 1e9)).0.try_into() else {
                continue;
            };
            let packet = Packet {
                timestamp: Some(timestamp),
                timestamp_clock_id: Some(clock_id(main)),
                track_event: Some(TrackEvent {
                    kind: TYPE_COUNTER,
                    track_uuid: uuid,
                    double_counter_value: residual_ns,
                }),
                ..Packet::default()
            };
            emit(packet, sink)?;
        }
    }
    Ok(())
}
