//! Walks the packets of a Perfetto trace, and copies them with each time replaced by what a
//! [`Pass`] returns for it. It leaves out the packets that Perfetto does, and counts them.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    io::{BufRead, Write},
};

use super::{
    clocks::{Builtin, stamp_on},
    fields::{self, Field, put_nested, put_number},
    ftrace,
    kinds::{self, EXTENSIONS, InnerTime, SERVICE_EVENT, TRACE_STATISTICS},
    packet::{
        self, CLOCK_ID, CLOCK_SNAPSHOT, DEFAULTS, FTRACE_EVENTS, MACHINE_ID, PACKET, Packet,
        TIMESTAMP, TRACK_EVENT,
    },
    pass::Pass,
    sequence::Sequence,
    snapshots::{Snapshots, begins_copy},
    v8,
};
use crate::{
    base::{Clock, Result, error::FormatError},
    trace::{
        background::pass_on,
        chrome::v8::Profiles,
        format::{Remainder, put_words},
        stamp::Stamp,
    },
};

const MAX_SEQUENCES: usize = 1 << 16;

/// When a packet happened.
enum Time {
    At(Stamp),
    /// It has no timestamp.
    None,
    /// It has one that cannot be read, for this reason.
    Lost(&'static str),
}

struct Walk<'a, P> {
    pass: &'a mut P,
    snapshots: &'a Snapshots,
    name_bytes: usize,
    profiles: Profiles,
    /// The clock of all the trace's times, if clockcorr wrote the trace as a converted copy.
    retimed_to: Option<Clock>,
    remainder: Remainder,
    /// The tracing service's own statistics say that its buffer was too small.
    has_overflowed: bool,
}

/// Copies the trace to `sink`, with the times that `pass` gives and without compression.
pub fn walk(
    source: impl BufRead,
    snapshots: &Snapshots,
    pass: &mut impl Pass,
    sink: &mut dyn Write,
) -> Result<Remainder> {
    let mut walk = Walk {
        pass,
        snapshots,
        name_bytes: 0,
        profiles: Profiles::default(),
        retimed_to: None,
        remainder: Remainder::default(),
        has_overflowed: false,
    };
    let (mut sequences, mut copy) = (BTreeMap::new(), Vec::new());
    packet::each(source, |packet| {
        if sequences.len() > MAX_SEQUENCES {
            let (limit, things) = (MAX_SEQUENCES, "writers");
            return Err(FormatError::TooMany { limit, things }.into());
        }
        let entry = sequences.entry(packet.sequence_id);
        // A first packet always claims to follow a loss. It does if it builds on earlier ones.
        let is_first = matches!(entry, Entry::Vacant(_));
        if packet.follows_loss && (!is_first || (packet.needs_state && !packet.clears_state)) {
            walk.remainder.losses.note(None);
        }
        walk.packet(packet, entry.or_default(), &mut copy)?;
        pass_on(&mut copy, sink)
    })?;
    sink.write_all(&copy)?;
    if walk.has_overflowed && walk.remainder.losses.uncounted == 0 {
        walk.remainder.losses.note(None);
    }
    Ok(walk.remainder)
}

impl<P: Pass> Walk<'_, P> {
    #[inline]
    fn packet(
        &mut self,
        packet: &Packet,
        sequence: &mut Sequence,
        copy: &mut Vec<u8>,
    ) -> Result<()> {
        if begins_copy(packet) {
            self.retimed_to = Clock::from_perfetto_id(packet.clock_id);
            return Ok(());
        }
        kinds::refuse_unsupported(packet)?;
        sequence.learn(packet, self.snapshots, &mut self.name_bytes)?;
        self.has_overflowed |= tells_of_overflow(packet.payload_of(TRACE_STATISTICS))?;
        let is_event = kinds::is_event(packet.kind());
        let time = self.time_of(packet, sequence)?;
        let new_time = match time {
            Time::At(stamp) if is_event => {
                let describe = |text: &mut Vec<u8>| describe(packet, sequence, text);
                Some(self.pass.event(&stamp, describe)?)
            }
            Time::At(stamp) if stamp.number.digits == 0 => Some(0),
            Time::At(stamp) => Some(self.pass.other_time(&stamp)?),
            Time::None if is_event => {
                self.remainder.leave_out("packet", "with no time");
                None
            }
            Time::None => None,
            Time::Lost(why) => {
                self.remainder.leave_out("packet", why);
                None
            }
        };
        let is_lost = matches!(time, Time::Lost(_));
        if !P::COPIES {
            if packet.kind() == FTRACE_EVENTS && !is_lost {
                self.bundle(packet.payload_of(FTRACE_EVENTS), copy)?;
            }
            return Ok(());
        }
        put_nested(PACKET, copy, |copy| {
            fields::each(packet.bytes, |field| {
                if is_lost && !packet::is_state(field.tag) {
                    return Ok(());
                }
                self.copy_field(field, sequence.pid, copy)
            })?;
            if let Some(time) = new_time {
                put_number(TIMESTAMP, time, copy);
                put_number(CLOCK_ID, self.pass.clock_id().into(), copy);
            }
            if let Some(id) = self.pass.machine_id() {
                put_number(MACHINE_ID, id.into(), copy);
            }
            Ok(())
        })
    }

    #[inline]
    fn time_of(&self, packet: &Packet, sequence: &mut Sequence) -> Result<Time> {
        const STATE_LOST: &str = "left out, since earlier packets of the same writer were lost";
        const NO_SNAPSHOT: &str = "left out, on a clock that no snapshot has";
        let kind = packet.kind();
        // Perfetto reads nothing more of such a packet, so its timestamp moves no incremental clock.
        if packet.snapshot.is_some() && kind == 0 || kind == EXTENSIONS {
            return Ok(Time::None);
        }
        if packet.needs_state && !sequence.is_valid {
            sequence.losses += 1;
            return Ok(Time::Lost(STATE_LOST));
        }
        let Some(timestamp) = packet.timestamp else {
            return Ok(Time::None);
        };
        let id = match packet.clock_id {
            0 if kind != SERVICE_EVENT => sequence.default_clock,
            id => id,
        };
        if id == 0 || self.retimed_to.is_some() {
            return Ok(Time::At(self.stamp(kinds::own_clock(kind), timestamp)));
        }
        if let Some(builtin) = Builtin::of(id) {
            return Ok(Time::At(builtin.stamp(timestamp)));
        }
        let Some(clock) = self.snapshots.custom(packet.sequence_id, id) else {
            return Ok(Time::Lost(NO_SNAPSHOT));
        };
        let stamp = sequence.stamp(id, clock, timestamp)?;
        Ok(stamp.map_or(Time::Lost(STATE_LOST), Time::At))
    }

    /// Makes the stamp of a time whose clock the packet does not name. It is on `clock`, or else on
    /// the trace's default.
    #[inline]
    fn stamp(&self, clock: Option<Clock>, ns: u64) -> Stamp {
        match (self.retimed_to.or(clock), self.snapshots.primary) {
            // The tracing service names BOOTTIME unless told otherwise, so the user may overrule it.
            (None, Some(primary)) if primary.clock != Clock::Boottime => primary.stamp(ns),
            (clock, _) => stamp_on(clock, ns),
        }
    }

    fn bundle(&mut self, bundle: &[u8], copy: &mut Vec<u8>) -> Result<()> {
        let losses = &mut self.remainder.losses;
        ftrace::walk(bundle, self.retimed_to, self.pass, losses, copy)
    }

    /// Copies one field of a packet that process `pid` wrote, unless it gives the packet's time.
    #[inline]
    fn copy_field(&mut self, field: Field, pid: u64, copy: &mut Vec<u8>) -> Result<()> {
        let Field { tag, bytes, .. } = field;
        match tag {
            CLOCK_SNAPSHOT | TIMESTAMP | CLOCK_ID => Ok(()),
            DEFAULTS => put_nested(tag, copy, |copy| {
                fields::put_those(bytes, |tag| tag != CLOCK_ID, copy)
            }),
            FTRACE_EVENTS => put_nested(tag, copy, |copy| self.bundle(bytes, copy)),
            TRACK_EVENT if v8::is_profile(bytes)? => put_nested(tag, copy, |copy| {
                let clock = self.retimed_to.unwrap_or(Clock::Monotonic);
                v8::copy(bytes, pid, clock, &mut self.profiles, self.pass, copy)
            }),
            _ => self.copy_with_times(field, kinds::inner_times(tag), &[], copy),
        }
    }

    /// Copies a field that `path` leads to from the payload, with any of `times` in it converted.
    fn copy_with_times(
        &mut self,
        field: Field,
        times: &[InnerTime],
        path: &[u32],
        copy: &mut Vec<u8>,
    ) -> Result<()> {
        let Some(time) = times.iter().find(|time| time.path.starts_with(path)) else {
            copy.extend_from_slice(field.raw);
            return Ok(());
        };
        if time.path != path {
            return put_nested(field.tag, copy, |copy| {
                fields::each(field.bytes, |inner| {
                    self.copy_with_times(inner, times, &[path, &[inner.tag]].concat(), copy)
                })
            });
        }
        // A process may be older than anything that can be converted. It then has no start in the
        // copy, as in most traces.
        let stamp = self.stamp(time.clock, field.number.saturating_mul(time.unit_ns));
        if let Ok(ns) = self.pass.other_time(&stamp) {
            put_number(field.tag, ns / time.unit_ns, copy);
        }
        Ok(())
    }
}

/// Whether a `TraceStats` has a buffer in which chunks of packets were overwritten or discarded.
#[inline]
fn tells_of_overflow(statistics: &[u8]) -> Result<bool> {
    const BUFFERS: u32 = 1;
    const LOST_CHUNKS: [u32; 2] = [3, 18];
    let mut has_lost = false;
    fields::each_of(statistics, BUFFERS, |buffer| {
        let counts = fields::numbers(buffer, LOST_CHUNKS)?;
        has_lost |= counts.into_iter().flatten().any(|count| count > 0);
        Ok(())
    })?;
    Ok(has_lost)
}

/// Appends a few words on an event: a track event's type, name and track, or else the packet's kind.
#[inline]
fn describe(packet: &Packet, sequence: &Sequence, text: &mut Vec<u8>) -> Result<()> {
    const TYPE: u32 = 9;
    const NAME_ID: u32 = 10;
    const TRACK: u32 = 11;
    const NAME: u32 = 23;
    if packet.kind() != TRACK_EVENT {
        match kinds::name(packet.kind()) {
            Some(name) => text.extend_from_slice(name.as_bytes()),
            None => put_words("packet of kind ", packet.kind(), text),
        }
        return Ok(());
    }
    let (mut kind, mut name, mut name_id, mut track) = (0, None, None, None);
    fields::each(packet.payload_of(TRACK_EVENT), |field| {
        match field.tag {
            TYPE => kind = field.number,
            NAME => name = Some(field.bytes),
            NAME_ID => name_id = Some(field.number),
            TRACK => track = Some(field.number),
            _ => {}
        }
        Ok(())
    })?;
    text.extend_from_slice(match kind {
        1 => b"begin",
        2 => b"end",
        3 => b"instant",
        4 => b"counter",
        _ => b"event",
    });
    if let Some(name) = name.or_else(|| Some(sequence.names.get(&name_id?)?)) {
        text.push(b' ');
        text.extend_from_slice(name);
    } else if let Some(id) = name_id {
        put_words(" #", id, text);
    }
    if let Some(track) = track {
        put_words(" on track ", track, text);
    }
    Ok(())
}
