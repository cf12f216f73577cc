//! Writes several traces as one zip file, which Perfetto's UI opens as one trace. Every time in it
//! is already converted to one clock, the target.
//!
//! What Perfetto can import goes in under its own format, so that slices and stacks survive. If
//! that covers all of a trace's events, counter tracks show the error of their times: a guaranteed
//! bound, or else an estimate. Otherwise each event also becomes a mark, with its error
//! among its arguments, on a track named for the trace's file.

use std::io::{self, Write};

use super::marks::MarkTracks;
use crate::{
    base::{
        Clock, Result,
        error::{At, FormatError, Place},
        escape::printable,
    },
    trace::{
        Trace,
        archive::Archive,
        perfetto::messages::{
            Packet, SEQUENCE, TYPE_COUNTER, TrackDescriptor, TrackEvent, as_one_clock, emit,
        },
        timing::Timing,
    },
};

/// The clocks that Perfetto assumes for the times of text, JSON and perf.data.
const ASSUMED_CLOCKS: [Clock; 3] = [Clock::Boottime, Clock::Monotonic, Clock::Perf];
/// What the track of bounds shows for an event with no bound, and likewise for estimates. A counter
/// keeps its last value, so leaving the event out would give it the error of another event.
const NO_VALUE: f64 = -1.0;

/// Writes the traces, in the order given.
pub fn write(traces: &mut [(Trace, Timing)], sink: &mut dyn Write) -> Result<()> {
    let mut archive = Archive::new()?;
    for (index, (trace, timing)) in (0..).zip(traces) {
        if timing.target() == Clock::Counter {
            return Err(FormatError::TicksInArchive.into());
        }
        add(&mut archive, index, trace, timing).at(|| Place::Input(trace.name().to_owned()))?;
    }
    archive.finish(sink)
}

/// Adds the trace in a format that Perfetto imports, if there is one, and then a file with its
/// marks or its error tracks.
fn add(archive: &mut Archive, index: u64, trace: &Trace, timing: &mut Timing) -> Result<()> {
    let (mut importing, members) = (timing.clone(), archive.members);
    // An importer takes a whole file, so the events of a selection are all marks.
    let is_imported = timing.selection.is_none()
        && trace
            .format
            .import(&trace.source, &mut importing, archive)?;
    timing.tally.dropped_times = importing.tally.dropped_times;
    let rounding_ns = (archive.members > members).then_some(importing.tally.rounding_ns);
    let uuid = u64::from(SEQUENCE) << 32 | 1 << 31 | index;
    archive.add_unless_empty("marks.pftrace", b"", |sink| {
        emit(as_one_clock(&ASSUMED_CLOCKS), sink)?;
        let file = printable(&timing.label_of(trace));
        let parent_uuid = machine_track(timing, sink)?;
        let descriptor = |uuid, name| TrackDescriptor {
            uuid,
            name,
            parent_uuid,
            counter: is_imported.then_some(()),
        };
        let name = if is_imported {
            format!("{file}: bound (ns)")
        } else {
            file.clone()
        };
        let mut marks = MarkTracks {
            track: descriptor(uuid, name),
            lane_ends: Vec::new(),
        };
        write_track(marks.track.clone(), sink)?;
        // The track of estimates begins with the first event that has one.
        let estimates_uuid = uuid | 1 << 29;
        let (mut bounds, mut estimates) = (ErrorTrack::default(), None);
        trace.format.events(&trace.source, &mut |event| {
            timing.if_wanted(&event.stamp, event.text, |timing, mut routed| {
                let time = timing.as_unsigned(routed)?;
                // The error must also hold for what Perfetto imports: a time that was rounded for the
                // importer, which reads the times of text and JSON as floats.
                if let Some(rounding_ns) = rounding_ns {
                    let float_step_ns = (time >> (f64::MANTISSA_DIGITS - 2)) + 1;
                    let moved_ns = rounding_ns + if trace.is_binary() { 0 } else { float_step_ns };
                    routed.set_accuracy(routed.accuracy().widened(moved_ns));
                    timing.note_rounding(moved_ns.into());
                }
                if !is_imported {
                    let mark = trace.format.mark(&event, timing.unit_of(&event.stamp)?);
                    return Ok(marks.write(&event, &mark, (routed, time), sink)?);
                }
                bounds.show(routed.bound_ns, uuid, time, sink)?;
                if routed.estimate_ns.is_some() && estimates.is_none() {
                    write_track(
                        descriptor(estimates_uuid, format!("{file}: estimate (ns)")),
                        sink,
                    )?;
                    estimates = Some(ErrorTrack::default());
                }
                if let Some(estimates) = &mut estimates {
                    estimates.show(routed.estimate_ns, estimates_uuid, time, sink)?;
                }
                Ok(())
            })
        })?;
        Ok(())
    })
}

/// Writes the track of a trace's machine, if there are several, and returns its id.
fn machine_track(timing: &Timing, sink: &mut dyn Write) -> io::Result<Option<u64>> {
    let Some(machine) = &timing.machine else {
        return Ok(None);
    };
    let uuid = u64::from(SEQUENCE) << 32 | 3 << 30 | u64::from(machine.number);
    let descriptor = TrackDescriptor {
        uuid,
        name: printable(&machine.name),
        ..TrackDescriptor::default()
    };
    write_track(descriptor, sink)?;
    Ok(Some(uuid))
}

pub(super) fn write_track(descriptor: TrackDescriptor, sink: &mut dyn Write) -> io::Result<()> {
    let packet = Packet {
        track_descriptor: Some(descriptor),
        ..Packet::default()
    };
    emit(packet, sink)
}

pub(super) fn write_event(
    event: TrackEvent,
    track_uuid: u64,
    time: u64,
    sink: &mut dyn Write,
) -> io::Result<()> {
    let packet = Packet {
        timestamp: Some(time),
        timestamp_clock_id: Some(Clock::Boottime.perfetto_id()),
        track_event: Some(TrackEvent {
            track_uuid,
            ..event
        }),
        ..Packet::default()
    };
    emit(packet, sink)
}

/// A counter track of bounds or of estimates: its latest time, and its last value in ns.
#[derive(Default)]
struct ErrorTrack(Option<(u64, Option<u64>)>);

impl ErrorTrack {
    /// Writes the error of an event at `time`, unless the track already has that value there.
    fn show(
        &mut self,
        ns: Option<u64>,
        uuid: u64,
        time: u64,
        sink: &mut dyn Write,
    ) -> io::Result<()> {
        let is_unchanged = self
            .0
            .is_some_and(|(since, shown)| since <= time && shown == ns);
        self.0 = Some((self.0.map_or(time, |(latest, _)| latest.max(time)), ns));
        if is_unchanged {
            return Ok(());
        }
        let event = TrackEvent {
            kind: TYPE_COUNTER,
            double_counter_value: Some(ns.map_or(NO_VALUE, |ns| ns as f64)),
            ..TrackEvent::default()
        };
        write_event(event, uuid, time, sink)
    }
}
