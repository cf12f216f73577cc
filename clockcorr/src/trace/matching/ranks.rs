//! Matches the collectives of a `PyTorch` job's ranks. No rank leaves one before every rank of its group has entered it.
//!
//! Collectives can overlap, and then their order may differ from rank to rank. But by the time that one rank has left
//! any `k` of them, the other has entered those `k`. So the one's `k`th departure follows the other's `k`th entry, and it
//! is enough to know that both traces have the same collectives.

use std::collections::{BTreeMap, BTreeSet};

use super::{Finding, Identity, Matches, Order};
use crate::{
    base::{Nanos, arithmetic::saturate, error::Doubt},
    conversion::Claim,
    evidence::causality::Precedence,
    trace::{
        Trace,
        chrome::{Collective, Rank},
    },
};

/// One rank's part in a process group.
#[derive(Clone, Copy)]
struct Member<'a> {
    trace: usize,
    rank: &'a Rank,
    base_ns: i128,
    collectives: &'a [Collective],
}

/// Matches each rank of a group with one other: the first of its host, or else the first of the group.
pub fn find(traces: &[(usize, &Trace)]) -> Vec<Matches> {
    let (mut all, mut firsts) = (Vec::new(), BTreeMap::new());
    for &(trace, own) in traces {
        let Some((rank, base_ns)) = own.format.as_rank() else {
            continue;
        };
        for (group, collectives) in &rank.groups {
            let member = Member {
                trace,
                rank,
                base_ns,
                collectives,
            };
            let mut first_on = |host| *firsts.entry((group, host)).or_insert(member);
            let candidates = [first_on(rank.host.as_ref()), first_on(None)];
            if let Some(partner) = candidates.into_iter().find(|own| own.trace != trace) {
                let (count, finding) = judge([partner, member], !group.is_empty());
                all.push(Matches {
                    traces: [partner.trace, trace],
                    count: count as u64,
                    noun: "collective",
                    finding,
                });
            }
        }
    }
    all
}

/// Returns how many collectives two members share, and what those show. `is_named` says that each names its group.
fn judge(members: [Member; 2], is_named: bool) -> (usize, Finding) {
    let [one, other] = members.map(|own| own.rank);
    let unusable = |doubt| (0, Finding::Unusable(doubt));
    if one
        .place
        .zip(other.place)
        .is_none_or(|(one, other)| one.0 == other.0 || one.1 != other.1)
    {
        return unusable(Doubt::OtherJob);
    }
    let is_pair = one.place.is_some_and(|(_, ranks)| ranks == 2);
    let claim = match one.has_only_whole_groups.zip(other.has_only_whole_groups) {
        _ if is_named => Claim::Bound,
        Some((true, true)) => Claim::Bound,
        Some(_) => return unusable(Doubt::UnknownGroup),
        None if is_pair => Claim::Bound,
        None => Claim::Estimate,
    };
    let numbers = |member: Member| {
        let numbers: Option<BTreeSet<u64>> =
            member.collectives.iter().map(|own| own.number).collect();
        numbers.filter(|numbers| is_named && numbers.len() == member.collectives.len())
    };
    let shared = numbers(members[0])
        .zip(numbers(members[1]))
        .map(|(one, other)| &one & &other);
    let is_shared = |own: &&Collective| {
        shared
            .as_ref()
            .zip(own.number)
            .is_none_or(|(all, own)| all.contains(&own))
    };
    let chosen = members.map(|member| {
        member
            .collectives
            .iter()
            .filter(is_shared)
            .collect::<Vec<_>>()
    });
    let kinds = chosen.each_ref().map(|all| {
        let mut kinds: Vec<_> = all.iter().map(|own| own.kind).collect();
        kinds.sort_unstable();
        kinds
    });
    if kinds[0] != kinds[1] || kinds[0].is_empty() || (shared.is_none() && one.steps != other.steps)
    {
        return unusable(Doubt::OtherCollectives);
    }

    let moments = [0, 1].map(|side| entries_and_departures(members[side], &chosen[side]));
    let resolutions = chosen
        .iter()
        .map(|all| all.iter().map(|own| own.resolution_ns).max().unwrap_or(0));
    let resolution_ns = resolutions.sum::<u64>().try_into().unwrap_or(u32::MAX);
    let mut precedences = Vec::new();
    for (own_end, other_end) in [(0, 1), (1, 0)] {
        for (own, other) in moments[0][own_end].iter().zip(&moments[1][other_end]) {
            precedences.push(Precedence {
                times: [own.0, other.0],
                places: [own.1, other.1],
                resolution_ns,
                is_first_earlier: own_end == 0,
            });
        }
    }
    let identity = if shared.is_some() || !one.steps.is_empty() {
        Identity::Certain
    } else {
        Identity::ByOrder
    };
    (
        chosen[0].len(),
        Finding::Order(Order {
            precedences,
            claim,
            identity,
        }),
    )
}

/// Returns the times at which a member entered the `collectives`, and those at which it left them. Each list is in order,
/// and each time comes with its place among those of both.
fn entries_and_departures(member: Member, collectives: &[&Collective]) -> [Vec<(Nanos, u32)>; 2] {
    // If the times of every thread go back equally often, it was the clock that did.
    let mut totals = member.rank.threads.values().map(|&(_, setbacks)| setbacks);
    let first = totals.next();
    let went_back = totals.all(|own| Some(own) == first);
    let mut all = Vec::new();
    for own in collectives {
        let era = if went_back { own.setbacks } else { 0 };
        all.extend([0, 1].map(|end| (era, own.times[end], end)));
    }
    all.sort_unstable();
    let mut lists = [Vec::new(), Vec::new()];
    for (place, (_, ns, end)) in (0..).zip(all) {
        lists[end].push((Nanos(saturate(ns + member.base_ns)), place));
    }
    lists
}
