//! Finds the events that two traces have in common, from which their clocks can be related: the packets that two
//! captures both saw, and the collectives of a `PyTorch` job's ranks.

mod packets;
mod ranks;
mod sightings;

use super::Trace;
use crate::{
    base::{Result, error::Doubt},
    conversion::Claim,
    evidence::causality::Precedence,
};

/// What two traces have in common.
pub struct Matches {
    /// The indices of the traces, the lower first.
    pub traces: [usize; 2],
    /// How many things they share, and what one is called.
    pub count: u64,
    pub noun: &'static str,
    pub finding: Finding,
}

pub enum Finding {
    /// They have the same times for the same packets, and so are of one machine.
    SameTimes,
    Order(Order),
    Unusable(Doubt),
}

/// Events of which some came first in the one trace, and some in the other.
pub struct Order {
    pub precedences: Vec<Precedence>,
    /// It is weaker than a bound if the traces do not show which ranks took part.
    pub claim: Claim,
    pub identity: Identity,
}

/// What shows that the matched events are the same in both traces. If their times agree as they are, those show it.
pub enum Identity {
    /// They have numbers, or are many, of one flow and at nearly the same times.
    Certain,
    TooFew,
    /// Only their order does, or payloads that may just count them. That counts unless they could fit as well by chance.
    ByOrder,
}

/// Matches the `traces`, each of which comes with its index. Their times must be on the wall clock.
pub fn find(traces: &[(usize, &Trace)]) -> Result<Vec<Matches>> {
    let mut all = packets::find(traces)?;
    all.extend(ranks::find(traces));
    Ok(all)
}
