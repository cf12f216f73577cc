//! Writes the events that Perfetto cannot import as marks: instants, or slices if they lasted.

use std::io::{self, Write};

use crate::{
    base::escape::printable,
    conversion::Routed,
    trace::{
        format::Event,
        lines::colour::uncoloured,
        mark::{Lasting, Mark},
        perfetto::messages::{
            Annotation, TYPE_INSTANT, TYPE_SLICE_BEGIN, TYPE_SLICE_END, TrackDescriptor, TrackEvent,
        },
    },
};

use super::perfetto::{write_event, write_track};

/// The most slices of one trace that may overlap. Any further one is drawn as an instant.
const MOST_LANES: usize = 1000;
/// A lane's number goes above the trace's index in the id of its track.
const LANE_SHIFT: u32 = 10;

/// The tracks of one trace's marks. Slices on one track must nest, so those that overlap go on *lanes*, which are
/// further tracks of the same name.
pub struct MarkTracks {
    /// The track of the instants.
    pub track: TrackDescriptor,
    /// For each lane, the end of its last slice.
    pub lane_ends: Vec<u64>,
}

impl MarkTracks {
    /// Writes an event at `time`. Its arguments are its whole text and the error of that time.
    pub fn write(
        &mut self,
        event: &Event,
        mark: &Mark,
        (routed, time): (Routed, u64),
        sink: &mut dyn Write,
    ) -> io::Result<()> {
        let described = |kind| TrackEvent {
            kind,
            name: Some(printable(&mark.name)),
            annotations: annotations(event, routed),
            ..TrackEvent::default()
        };
        let span = match mark.lasting {
            Some(Lasting::From(ns)) => time.checked_add(ns).map(|end| (time, end)),
            Some(Lasting::Until(ns)) => time.checked_sub(ns).map(|start| (start, time)),
            None => None,
        };
        if let Some((start, end)) = span.filter(|&(_, end)| i64::try_from(end).is_ok())
            && let Some(uuid) = self.lane_for(start, end, sink)?
        {
            write_event(described(TYPE_SLICE_BEGIN), uuid, start, sink)?;
            let ending = TrackEvent {
                kind: TYPE_SLICE_END,
                ..TrackEvent::default()
            };
            return write_event(ending, uuid, end, sink);
        }
        write_event(described(TYPE_INSTANT), self.track.uuid, time, sink)
    }

    /// Returns the id of the first lane that is free from `start` on, and describes the lane if it is new.
    fn lane_for(&mut self, start: u64, end: u64, sink: &mut dyn Write) -> io::Result<Option<u64>> {
        let free = self.lane_ends.iter().position(|&taken| taken < start);
        let lane = free.unwrap_or(self.lane_ends.len());
        let uuid = self.track.uuid | (lane as u64 + 1) << LANE_SHIFT;
        if free.is_some() {
            self.lane_ends[lane] = end;
        } else if lane < MOST_LANES {
            self.lane_ends.push(end);
            write_track(
                TrackDescriptor {
                    uuid,
                    ..self.track.clone()
                },
                sink,
            )?;
        } else {
            return Ok(None);
        }
        Ok(Some(uuid))
    }
}

fn annotations(event: &Event, routed: Routed) -> Vec<Annotation> {
    let named = |name: &str| Annotation {
        name: name.to_owned(),
        ..Annotation::default()
    };
    let mut annotations = vec![
        Annotation {
            text: Some(
                String::from_utf8_lossy(&uncoloured(event.text))
                    .trim()
                    .to_owned(),
            ),
            ..named("text")
        },
        Annotation {
            flag: Some(routed.extrapolated),
            ..named("extrapolated")
        },
    ];
    for (name, number) in [
        ("bound_ns", routed.bound_ns),
        ("estimate_ns", routed.estimate_ns),
    ] {
        if number.is_some() {
            annotations.push(Annotation {
                number,
                ..named(name)
            });
        }
    }
    annotations
}
