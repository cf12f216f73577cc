//! Writes the models as a Perfetto trace. It has clock snapshots, by which Perfetto converts
//! between the clocks, and counter tracks of each model's residuals.
//!
//! Perfetto converts by the offset in the latest snapshot and knows no rates. So snapshots come as
//! often as it takes for the clocks' different rates to add no more than [`TOLERANCE_NS`].

use std::io::{self, Write};

use crate::{
    base::{
        Clock, Nanos, Span, Ticks,
        arithmetic::{round, round_up},
        time::SECOND,
    },
    conversion::{Accuracy, Claim, Converter, Segment, Widest},
    diagnosis::report::ClockPlot,
    trace::perfetto::messages::{
        ClockReading, Packet, SEQUENCE, Snapshot, TYPE_COUNTER, TrackDescriptor, TrackEvent, emit,
    },
};

const TOLERANCE_NS: f64 = 20.0;
/// The number of snapshots that take about 20 MB. If more are needed, they are spread out and the
/// stated bound grows.
const MAX_SNAPSHOTS: f64 = 200_000.0;

/// Writes the trace. The first converter is the main clock's, and `started` is that clock's time at
/// the plots' zero.
///
/// Returns the largest error of converting between two clocks by these snapshots. It does not hold
/// for the counter, whose ticks Perfetto takes for nanoseconds.
pub fn write(
    converters: &[Converter],
    plots: &[ClockPlot],
    started: Nanos,
    sink: &mut dyn Write,
) -> io::Result<Widest> {
    let Some(main) = converters.first() else {
        return Ok(Widest::default());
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

    let mut widest = Widest::default();
    // Count the snapshots in a row that could not be made. Each adds one tolerance to the error.
    let (mut missing, mut most_missing) = (0u32, 0);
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
            let Some((snapshot, accuracy)) = snapshot(converters, piece, counter) else {
                missing = missing.saturating_add(1);
                most_missing = most_missing.max(missing);
                continue;
            };
            missing = 0;
            widest.add(accuracy);
            let packet = Packet {
                clock_snapshot: Some(snapshot),
                ..Packet::default()
            };
            emit(packet, sink)?;
        }
    }
    for plot in plots {
        residuals(plot, main.clock(), started, sink)?;
    }
    Ok(widest.widened(round_up(tolerance_ns * (1.0 + f64::from(most_missing)))))
}

/// Makes the snapshot at a counter value in the piece `main`, with the largest error between two of
/// its clocks. Returns `None` if a clock has no time there, since Perfetto relates two clocks only
/// by snapshots that have the same set of clocks.
fn snapshot(
    converters: &[Converter],
    main: &Segment,
    counter: Ticks,
) -> Option<(Snapshot, Accuracy)> {
    let (mut clocks, mut bounds) = (Vec::new(), Vec::new());
    let mut claim = Claim::Bound;
    for converter in converters {
        let piece = converter.piece_at(counter, main.during)?;
        claim = claim.max(converter.claim_on(piece, piece.covers(counter)));
        bounds.push(piece.bound_at(counter));
        clocks.push(ClockReading {
            clock_id: converter.clock().perfetto_id(),
            timestamp: piece.line.time(counter).try_into().ok()?,
        });
    }
    clocks.push(ClockReading {
        clock_id: Clock::Counter.perfetto_id(),
        timestamp: counter.0,
    });
    bounds.sort_by(|a, b| b.total_cmp(a));
    let accuracy = Accuracy::rounded_up(claim, bounds.iter().take(2).sum());
    Some((Snapshot { clocks }, accuracy))
}

fn residuals(
    plot: &ClockPlot,
    main: Clock,
    started: Nanos,
    sink: &mut dyn Write,
) -> io::Result<()> {
    for (side, end, points) in [(0, "at least", &plot.floor), (1, "at most", &plot.ceiling)] {
        let uuid = u64::from(SEQUENCE) << 32 | u64::from(plot.clock.perfetto_id()) << 1 | side;
        let name = format!("clockcorr: {} residual, {end} (ns)", plot.clock);
        emit(
            Packet {
                track_descriptor: Some(TrackDescriptor {
                    parent_uuid: None,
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
                timestamp_clock_id: Some(main.perfetto_id()),
                track_event: Some(TrackEvent {
                    kind: TYPE_COUNTER,
                    track_uuid: uuid,
                    double_counter_value: Some(residual_ns),
                    ..TrackEvent::default()
                }),
                ..Packet::default()
            };
            emit(packet, sink)?;
        }
    }
    Ok(())
}
