//! Stamps that no event of this boot can have, such as one that has lost a digit.

use super::{Trace, group::Decision};
use crate::{
    base::{Clock, Result, Span, error::InferenceError},
    evidence::Evidence,
    values::plausible::{Covered, FARTHEST_NS},
};

/// The clocks start at different moments of a boot.
const BEFORE_BOOT: Span = Span::from_secs(60);

/// Fails at the first such stamp. The trace is read again only if its survey shows that it has one.
pub fn refuse(trace: &Trace, decision: &Decision, evidence: &Evidence) -> Result<()> {
    let Decision {
        group, readings, ..
    } = decision;
    let reading = readings[0];
    let covered = Covered::since_boot(evidence);
    let Some(covered) = Covered::find(&covered, reading.clock) else {
        return Ok(());
    };
    // A table of wall times does not show when its machine started.
    let earliest_ns = match evidence.model(Clock::Monotonic) {
        Some(_) => -BEFORE_BOOT.as_f64(),
        None => -FARTHEST_NS,
    };
    for number in [group.least, group.greatest] {
        let distance_ns = covered.distance_ns(number.value(reading.unit));
        if (earliest_ns..FARTHEST_NS).contains(&distance_ns) {
            continue;
        }
        trace.format.events(&trace.source, &mut |event| {
            if event.stamp.reading == group.reading && event.stamp.number == number {
                return Err(InferenceError::Stray {
                    reading,
                    distance_ns,
                }
                .into());
            }
            Ok(())
        })?;
    }
    Ok(())
}
