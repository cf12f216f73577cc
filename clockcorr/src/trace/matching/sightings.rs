//! Lists when a capture saw its packets, by their fingerprints. A long capture gives a sample of them.
//!
//! The sample has the smallest keys of each short stretch of the file. So two captures mostly choose the same packets,
//! and a quiet hour keeps its own beside a busy second.

use crate::{
    base::{
        Nanos, Result,
        arithmetic::saturate,
        error::{At, Place},
    },
    trace::{
        Trace,
        pcap::{Capture, Fingerprint, Fingerprinter},
    },
};

/// A stretch ends after this share of the capture's packets, or of its duration.
const STRETCHES: u32 = 1024;

#[derive(Clone, Copy)]
pub struct Sighting {
    pub print: Fingerprint,
    pub time: Nanos,
    /// The number of the packet in its file.
    pub place: u32,
    pub resolution_ns: u32,
}

/// Returns about `most` sightings at most, sorted by their keys, and the least that was captured of a longer payload.
/// `payload_bytes` of a datagram's payload count.
pub fn of(
    trace: &Trace,
    capture: &Capture,
    payload_bytes: usize,
    most: usize,
) -> Result<(Vec<Sighting>, usize)> {
    let group = &trace.survey.groups[0];
    let most_ns = (group.greatest.digits - group.least.digits) / i128::from(STRETCHES);
    let packets = usize::try_from(trace.events()).unwrap_or(usize::MAX);
    // A packet has up to two fingerprints.
    let quota = if packets <= most / 2 {
        usize::MAX
    } else {
        most / STRETCHES as usize
    };
    let mut fingerprinter = Fingerprinter::new(payload_bytes);
    let (mut all, mut start, mut end_ns) = (Vec::<Sighting>::new(), 0, i128::MIN);
    let thin = |all: &mut Vec<Sighting>, start: usize| {
        // Its first and its last stay, so that the evidence reaches the ends of the traffic.
        if let [_, inner @ .., last] = &mut all[start..]
            && inner.len() > quota
        {
            inner.select_nth_unstable_by_key(quota, |own| own.print.key);
            inner[quota] = *last;
            all.truncate(start + quota + 2);
        }
        all.len()
    };
    let read = capture.packets(&trace.source, |packet| {
        let ns = packet.stamp.number.digits;
        if ns > end_ns || all.len() - start > packets / STRETCHES as usize {
            start = thin(&mut all, start);
            end_ns = end_ns.max(ns + most_ns);
        }
        fingerprinter.push(packet, |print| {
            all.push(Sighting {
                print,
                time: Nanos(saturate(ns)),
                place: packet.stamp.place,
                resolution_ns: packet.stamp.coarseness.try_into().unwrap_or(u32::MAX),
            });
        });
        Ok(())
    });
    read.at(|| Place::Input(trace.name().to_owned()))?;
    thin(&mut all, start);
    all.sort_unstable_by_key(|own| (own.print.key, own.place));
    Ok((all, fingerprinter.shortest_cut))
}
