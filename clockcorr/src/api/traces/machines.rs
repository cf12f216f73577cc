//! Decides which machine each trace is from, where there is no recording and the user has not said.
//!
//! Traces are taken to be of one machine unless their contents show otherwise. Ranks are of the hosts that they name,
//! and two captures that saw one packet at different times are of two machines.

use super::{
    plan::Decided,
    relations::{Relation, Verdict},
};

/// Gives the traces that name no machine one each, and returns the names of all machines, in the order of their first
/// traces.
pub fn separate(traces: &mut [Decided], relations: &[Relation]) -> Vec<String> {
    let first_alike = first_of_same_machine(traces, relations);
    let mut stands_out = vec![false; traces.len()];
    for relation in relations {
        let [one, other] = relation.matches.traces.map(|index| first_alike[index]);
        if one != other {
            (stands_out[one], stands_out[other]) = (true, true);
        }
    }
    for (index, own) in traces.iter().enumerate() {
        stands_out[first_alike[index]] |=
            own.trace.host().is_some() && own.file.offset_ns.is_none();
    }
    let is_unnamed =
        |index: &usize| first_alike[*index] == *index && traces[*index].file.machine.is_none();
    let found: Vec<usize> = (0..traces.len())
        .filter(|&index| stands_out[index])
        .collect();
    // The other traces join the only such machine, or are one machine. Beside several, named or not, nothing says whose they are.
    let common = found
        .iter()
        .copied()
        .find(is_unnamed)
        .or((0..traces.len()).find(is_unnamed));
    let leader = |index: usize| {
        let first = first_alike[index];
        let may_join = found.len() < 2 || traces[first].file.offset_ns.is_some();
        match common {
            Some(common) if is_unnamed(&first) && !stands_out[first] && may_join => common,
            _ => first,
        }
    };
    let leaders: Vec<usize> = (0..traces.len()).map(leader).collect();

    let (mut names, mut numbers) = (Vec::new(), vec![None; traces.len()]);
    for (index, leader) in leaders.into_iter().enumerate() {
        let number = *numbers[leader].get_or_insert_with(|| {
            let Decided { file, trace, .. } = &traces[leader];
            let host = trace
                .host()
                .filter(|host| names.iter().all(|name| name != host));
            names.push(
                file.machine
                    .as_deref()
                    .or(host)
                    .unwrap_or(trace.name())
                    .to_owned(),
            );
            names.len() - 1
        });
        traces[index].machine = number;
    }
    names
}

/// Returns, for each trace, the index of the first that is known to be of its machine. One that the user named comes
/// before any other.
fn first_of_same_machine(traces: &[Decided], relations: &[Relation]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..traces.len()).collect();
    order.sort_by_key(|&index| traces[index].file.machine.is_none());
    let mut own_relations = vec![Vec::new(); traces.len()];
    for relation in relations {
        let [one, other] = relation.matches.traces;
        own_relations[one].push((other, relation));
        own_relations[other].push((one, relation));
    }
    let mut firsts: Vec<usize> = (0..traces.len()).collect();
    for (place, &index) in order.iter().enumerate() {
        let own = &traces[index];
        let earlier = || order[..place].iter().copied();
        let relations = || own_relations[index].iter();
        let alike = if own.file.machine.is_some() {
            earlier().find(|&other| traces[other].file.machine == own.file.machine)
        } else {
            let is_shown = |other: &usize| {
                relations().any(|own| own.0 == *other && matches!(own.1.verdict, Verdict::OneClock))
            };
            // Containers on several machines may have one host name.
            let is_unrefuted = |&other: &usize| {
                let refutes = |own: &Relation| {
                    own.clocks_differ || matches!(own.verdict, Verdict::Aligned(_))
                };
                !relations().any(|own| refutes(own.1) && firsts[own.0] == firsts[other])
            };
            let host = own.trace.host();
            let is_of_host = |&other: &usize| {
                let Decided { file, trace, .. } = &traces[other];
                host.is_some() && [trace.host(), file.machine.as_deref()].contains(&host)
            };
            let of_host = earlier().find(is_of_host);
            earlier().find(is_shown).or(of_host.filter(is_unrefuted))
        };
        firsts[index] = alike.map_or(index, |earlier| firsts[earlier]);
    }
    firsts
}
