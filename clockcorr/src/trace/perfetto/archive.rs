//! Several traces as one zip file, which Perfetto opens as one trace.
//!
//! Every time in it is on the target clock already. What Perfetto has an importer for is there in
//! its own format, so that slices and stacks survive. Any other event is a mark on a track named
//! for its file, and so is each line of a tracer's text, with its bound among its arguments.

use std::{
    collections::BTreeSet,
    fs::File,
    io::{self, BufWriter, Seek, Write},
};

use anyhow::{Context, Result, ensure};
use zip::{ZipWriter, write::SimpleFileOptions};

use super::messages::{
    Annotation, Packet, SEQUENCE, TYPE_COUNTER, TYPE_INSTANT, TrackDescriptor, TrackEvent,
    as_one_clock, clock_id, emit,
};
use crate::{
    base::{Clock, escape::printable},
    conversion::Routed,
    trace::{Trace, format::Event, source::temporary, timing::Timing},
};

/// Perfetto labels the times of text, JSON and perf.data with these.
const ASSUMED_CLOCKS: [Clock; 3] = [Clock::Boottime, Clock::Monotonic, Clock::Perf];
const LONGEST_NAME: usize = 48;

pub struct Archive {
    zip: ZipWriter<BufWriter<File>>,
    members: u32,
    /// The machines whose scheduler's events are in one of the members.
    pub(in crate::trace) with_scheduler: BTreeSet<u32>,
}

/// A file that is in the archive once something is written to it.
struct Member<'a> {
    zip: &'a mut ZipWriter<BufWriter<File>>,
    /// Its name and its first bytes, until then.
    pending: Option<(String, &'a [u8])>,
}

impl Write for Member<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Some((name, header)) = self.pending.take() {
            let options = SimpleFileOptions::default().compression_level(Some(1));
            self.zip.start_file(name, options.unix_permissions(0o644))?;
            self.zip.write_all(header)?;
        }
        self.zip.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Archive {
    /// Writes the traces, in the order given.
    pub fn write(traces: &mut [(Trace, Timing)], sink: &mut dyn Write) -> Result<()> {
        // Perfetto needs each member's size before its contents.
        let zip = ZipWriter::new(BufWriter::new(temporary()?));
        let mut archive = Self {
            zip,
            members: 0,
            with_scheduler: BTreeSet::new(),
        };
        for (index, (trace, timing)) in (0..).zip(traces) {
            ensure!(
                timing.target() != Clock::Counter,
                "Perfetto shows times, and cannot show ticks"
            );
            archive
                .add(index, trace, timing)
                .with_context(|| trace.name().to_owned())?;
        }
        let mut file = archive.zip.finish()?.into_inner()?;
        file.rewind()?;
        io::copy(&mut file, sink)?;
        Ok(())
    }

    /// Has `fill` write a member, which begins with `header`.
    pub(in crate::trace) fn add_unless_empty(
        &mut self,
        extension: &str,
        header: &[u8],
        fill: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<()> {
        self.members += 1;
        let pending = Some((format!("{:03}.{extension}", self.members), header));
        let mut member = BufWriter::new(Member {
            zip: &mut self.zip,
            pending,
        });
        fill(&mut member)?;
        Ok(member.flush()?)
    }

    fn add(&mut self, index: u64, trace: &Trace, timing: &mut Timing) -> Result<()> {
        let is_imported = trace
            .format
            .import(&trace.source, &mut timing.clone(), self)?;
        let uuid = u64::from(SEQUENCE) << 32 | 1 << 31 | index;
        self.add_unless_empty("marks.pftrace", b"", |sink| {
            emit(as_one_clock(&ASSUMED_CLOCKS), sink)?;
            for descriptor in tracks(uuid, trace, timing, is_imported) {
                let packet = Packet {
                    track_descriptor: Some(descriptor),
                    ..Packet::default()
                };
                emit(packet, sink)?;
            }
            let mut shown = None;
            trace.format.events(&trace.source, &mut |event| {
                let routed = timing.convert(&event.stamp)?;
                let time = timing.as_unsigned(routed)?;
                let track_event = if is_imported {
                    bound(routed, &mut shown)
                } else {
                    Some(mark(&event, routed))
                };
                let Some(track_event) = track_event else {
                    return Ok(());
                };
                let packet = Packet {
                    timestamp: Some(time),
                    timestamp_clock_id: Some(clock_id(Clock::Boottime)),
                    track_event: Some(TrackEvent {
                        track_uuid: uuid,
                        ..track_event
                    }),
                    ..Packet::default()
                };
                Ok(emit(packet, sink)?)
            })?;
            Ok(())
        })
    }
}

/// The track of a trace's marks or bounds, after that of its machine.
fn tracks(uuid: u64, trace: &Trace, timing: &Timing, is_imported: bool) -> Vec<TrackDescriptor> {
    let machine = timing.machine.as_ref().map(|machine| TrackDescriptor {
        uuid: u64::from(SEQUENCE) << 32 | 3 << 30 | u64::from(machine.number),
        name: printable(&machine.name),
        ..TrackDescriptor::default()
    });
    let file = printable(&timing.label_of(trace));
    let own = TrackDescriptor {
        uuid,
        name: if is_imported {
            format!("{file}: bound (ns)")
        } else {
            file
        },
        parent_uuid: machine.as_ref().map(|machine| machine.uuid),
        counter: is_imported.then_some(()),
    };
    machine.into_iter().chain([own]).collect()
}

/// A value of the track of bounds, unless the one that was `shown` last holds on.
fn bound(routed: Routed, shown: &mut Option<(i128, u64)>) -> Option<TrackEvent> {
    // Perfetto reads the times of JSON as floats.
    let float_step = u64::try_from(routed.value.0 >> (f64::MANTISSA_DIGITS - 2)).unwrap_or(0) + 1;
    let bound_ns = routed.bound_ns?.saturating_add(float_step);
    let holds_on = shown.is_some_and(|(since, shown)| since <= routed.value.0 && shown == bound_ns);
    *shown = Some((
        shown.map_or(routed.value.0, |(latest, _)| latest.max(routed.value.0)),
        bound_ns,
    ));
    (!holds_on).then(|| TrackEvent {
        kind: TYPE_COUNTER,
        double_counter_value: Some(bound_ns as f64),
        ..TrackEvent::default()
    })
}

fn mark(event: &Event, routed: Routed) -> TrackEvent {
    let body = String::from_utf8_lossy(event.body());
    let first_line = body.lines().next().unwrap_or_default();
    let end = [": ", "(", ", "]
        .iter()
        .filter_map(|end| first_line.find(end))
        .filter(|&end| end > 0)
        .min();
    let name: String = first_line[..end.unwrap_or(first_line.len())]
        .chars()
        .take(LONGEST_NAME)
        .collect();
    let named = |name: &str| Annotation {
        name: name.to_owned(),
        ..Annotation::default()
    };
    let mut annotations = vec![
        Annotation {
            text: Some(String::from_utf8_lossy(event.text).trim().to_owned()),
            ..named("text")
        },
        Annotation {
            flag: Some(routed.extrapolated),
            ..named("extrapolated")
        },
    ];
    if routed.bound_ns.is_some() {
        annotations.push(Annotation {
            number: routed.bound_ns,
            ..named("bound_ns")
        });
    }
    TrackEvent {
        kind: TYPE_INSTANT,
        name: Some(printable(&name)),
        annotations,
        ..TrackEvent::default()
    }
}
