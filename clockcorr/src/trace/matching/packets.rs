//! Finds the packets that two captures both saw, and works out which way each went.

use std::{
    cmp::max_by_key,
    collections::{BTreeMap, HashMap},
};

use super::{
    Finding, Identity, Matches, Order,
    sightings::{self, Sighting},
};
use crate::{
    base::{
        Interval, Nanos, Result, Span,
        error::Doubt,
        limits::traces::{FEWEST_UNNUMBERED, SHIFT_IN_A_RUN},
    },
    conversion::Claim,
    evidence::causality::Precedence,
    trace::{Trace, parallel, pcap::PAYLOAD_BYTES},
};

/// The captures share about this many sightings, but each may have the second figure.
const MOST_SIGHTINGS: usize = 1 << 17;
const LEAST_SIGHTINGS: usize = 1 << 14;
/// A packet that many captures saw links each to no more than this many of the earlier ones.
const MOST_PARTNERS: usize = 4;

/// One packet in two captures.
type Pair<'a> = [&'a Sighting; 2];

/// What two captures both saw.
#[derive(Default)]
struct Shared<'a> {
    pairs: Vec<Pair<'a>>,
    /// The number of sightings that both have, at different times, and that cannot be paired since they repeat.
    repeated: usize,
}

pub fn find(traces: &[(usize, &Trace)]) -> Result<Vec<Matches>> {
    let captures: Vec<_> = (traces.iter())
        .filter_map(|&(index, trace)| Some((index, trace, trace.format.as_capture()?)))
        .collect();
    if captures.len() < 2 {
        return Ok(Vec::new());
    }
    let most = (MOST_SIGHTINGS / captures.len()).max(LEAST_SIGHTINGS);
    let read = |bytes| {
        let all = parallel::map(&captures, |&(_, trace, capture)| {
            sightings::of(trace, capture, bytes, most)
        })?;
        all.into_iter().collect::<Result<(Vec<_>, Vec<_>)>>()
    };
    let (mut seen, cuts) = read(PAYLOAD_BYTES)?;
    // Only so much of a payload can be compared as every capture has.
    if let Some(shortest) = cuts
        .into_iter()
        .min()
        .filter(|&bytes| bytes < PAYLOAD_BYTES)
    {
        seen = read(shortest)?.0;
    }
    let all = pair_up(&seen).into_iter().filter_map(|(sides, shared)| {
        let (count, finding) = if shared.pairs.is_empty() {
            // A few repetitions, such as keep-alives, are also in one machine's successive captures.
            let fewest = seen[sides[0]].len().min(seen[sides[1]].len());
            (2 * shared.repeated > fewest).then_some((0, Finding::Unusable(Doubt::Repeated)))?
        } else {
            judge(shared.pairs)
        };
        Some(Matches {
            traces: sides.map(|side| captures[side].0),
            count: count as u64,
            noun: "packet",
            finding,
        })
    });
    Ok(all.collect())
}

/// Returns the packets that each two captures share. `seen` has the sightings of each, sorted by their keys.
fn pair_up(seen: &[Vec<Sighting>]) -> BTreeMap<[usize; 2], Shared<'_>> {
    let mut by_key: Vec<(usize, &[Sighting])> = Vec::new();
    for (capture, own) in seen.iter().enumerate() {
        by_key.extend(
            own.chunk_by(|a, b| a.print.key == b.print.key)
                .map(|alike| (capture, alike)),
        );
    }
    by_key.sort_by_key(|(_, alike)| alike[0].print.key);
    let mut shared = BTreeMap::<_, Shared>::new();
    for all in by_key.chunk_by(|a, b| a.1[0].print.key == b.1[0].print.key) {
        for (index, &(second, later)) in all.iter().enumerate() {
            for &(first, earlier) in &all[..index.min(MOST_PARTNERS)] {
                let Shared { pairs, repeated } = shared.entry([first, second]).or_default();
                if let Some((one, other)) = distinct(earlier).zip(distinct(later))
                    && one.1.is_some() == other.1.is_some()
                {
                    pairs.push([one.0, other.0]);
                    pairs.extend(one.1.zip(other.1).map(Pair::from));
                } else if earlier[0].time != later[0].time {
                    *repeated += earlier.len().min(later.len());
                }
            }
        }
    }
    shared
}

/// Of one capture's sightings with one key, returns the packet and its echo, if it had one. Returns `None` if a flow
/// had that key twice. Any other sighting is of the same packet, after NAT.
fn distinct(alike: &[Sighting]) -> Option<(&Sighting, Option<&Sighting>)> {
    const MOST_COPIES: usize = 8;
    let is_repeated = |index: usize| {
        alike[..index]
            .iter()
            .any(|own| own.print.flow == alike[index].print.flow)
    };
    if alike.len() > MOST_COPIES || (0..alike.len()).any(is_repeated) {
        return None;
    }
    let back = alike[0].print.flow.reversed();
    Some((&alike[0], alike.iter().find(|own| own.print.flow == back)))
}

/// Returns how many packets count, and what they show.
fn judge(mut pairs: Vec<Pair>) -> (usize, Finding) {
    keep_consistent(&mut pairs);
    if 2 * pairs
        .iter()
        .filter(|[one, other]| one.time == other.time)
        .count()
        > pairs.len()
    {
        return (pairs.len(), Finding::SameTimes);
    }
    let mut precedences = by_addresses_in(0, &pairs);
    // A router that does NAT sees the two directions of a flow under different addresses.
    if 2 * precedences.len() < pairs.len() {
        precedences = max_by_key(precedences, by_addresses_in(1, &pairs), Vec::len);
    }
    if precedences.is_empty() {
        return (pairs.len(), Finding::Unusable(Doubt::OneSided));
    }
    let identity = if pairs.iter().any(|[own, _]| own.print.is_numbered()) {
        Identity::Certain
    } else if precedences.len() < FEWEST_UNNUMBERED {
        Identity::TooFew
    } else if is_one_run(&pairs) {
        Identity::Certain
    } else {
        Identity::ByOrder
    };
    (
        precedences.len(),
        Finding::Order(Order {
            precedences,
            claim: Claim::Bound,
            identity,
        }),
    )
}

/// Whether datagrams are of one flow, and at nearly the same times in both captures. A later run of a program can have the
/// same ports and label, but it begins only once the earlier has ended.
fn is_one_run(pairs: &[Pair]) -> bool {
    let mut flows = HashMap::<_, (Interval<Nanos>, Span), foldhash::fast::RandomState>::default();
    for [one, other] in pairs {
        if one.print.has_flow_of(&other.print) {
            let (at, apart) = (
                Interval::exactly(one.time),
                one.time.since(other.time).abs(),
            );
            let own = flows.entry(one.print.flow.0).or_insert((at, apart));
            *own = (own.0.hull(at), own.1.min(apart));
        }
    }
    (flows.values()).any(|(run, apart)| apart.as_f64() < SHIFT_IN_A_RUN * run.width().as_f64())
}

/// Works out which way the packets went, between each two addresses that the capture `side` has for them.
fn by_addresses_in(side: usize, pairs: &[Pair]) -> Vec<Precedence> {
    let mut pairs: Vec<Pair> = pairs
        .iter()
        .map(|pair| [pair[side], pair[1 - side]])
        .collect();
    pairs.sort_unstable_by_key(|[own, _]| (own.print.way.ends(), own.place));
    let mut precedences = Vec::new();
    for both_ways in pairs.chunk_by(|a, b| a[0].print.way.ends() == b[0].print.way.ends()) {
        let Some(is_back_outward) = is_back_outward(both_ways) else {
            continue;
        };
        precedences.extend(both_ways.iter().map(|turned| {
            let pair = [turned[side], turned[1 - side]];
            let is_outward = turned[0].print.way.is_back() == is_back_outward;
            Precedence {
                times: pair.map(|own| own.time),
                places: pair.map(|own| own.place),
                resolution_ns: pair[0].resolution_ns.saturating_add(pair[1].resolution_ns),
                is_first_earlier: is_outward == (side == 0),
            }
        }));
    }
    precedences
}

/// Keeps the pairs in which a flow of the first capture meets the flow of the second that it meets most often. Its
/// payloads count only if none of its headers matched.
fn keep_consistent(pairs: &mut Vec<Pair>) {
    let kind = |[one, other]: &Pair| {
        (
            one.print.flow.0,
            !one.print.is_by_payload(),
            other.print.flow.0,
        )
    };
    let mut counts = HashMap::<_, usize, foldhash::fast::RandomState>::default();
    for pair in &*pairs {
        *counts.entry(kind(pair)).or_default() += 1;
    }
    let mut best = HashMap::<_, _, foldhash::fast::RandomState>::default();
    for ((flow, by_headers, other), count) in counts {
        let own = best.entry(flow).or_insert((by_headers, count, other));
        *own = (by_headers, count, other).max(*own);
    }
    pairs.retain(|pair| {
        let (flow, by_headers, other) = kind(pair);
        let (best_by_headers, _, best_other) = best[&flow];
        (by_headers, other) == (best_by_headers, best_other)
    });
}

/// Tells whether the direction that counts as back is the one from the first capture to the second. The packets are
/// those between two addresses, in the order of the first capture. Returns `None` unless some went each way in turn.
///
/// The second capture's time less the first's is the shift between their clocks, plus the delay for a packet that went
/// that way, and minus the delay for one that came the other way. So it is greater for the former.
fn is_back_outward(pairs: &[Pair]) -> Option<bool> {
    let turns: Vec<&[Pair]> = pairs
        .chunk_by(|a, b| a[0].print.way == b[0].print.way)
        .collect();
    let mut votes = None;
    for [before, turn, after] in turns.array_windows() {
        let origin = before[before.len() - 1];
        let point = |pair: Pair| {
            let [own_ns, other_ns] =
                [0, 1].map(|side| pair[side].time.since(origin[side].time).as_f64());
            (own_ns, other_ns - own_ns)
        };
        // The line through the opposite packets on both sides takes the clocks' rates out.
        let ((time_ns, gain_ns), (end_ns, end_gain_ns)) = (point(turn[0]), point(after[0]));
        let excess_ns = gain_ns - end_gain_ns * time_ns / end_ns.max(1.0);
        let is_outward = excess_ns > 0.0;
        *votes.get_or_insert(0_i64) += if is_outward == turn[0][0].print.way.is_back() {
            1
        } else {
            -1
        };
    }
    votes.map(|votes| votes > 0)
}
