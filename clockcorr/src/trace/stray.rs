//! Refuses a trace with a stray timestamp: one that no event of the recorded boot can have, for
//! example because it has lost a digit.

use super::{Trace, group::Decision};
use crate::{
    base::{Clock, Result, Span, error::InferenceError},
    evidence::Evidence,
    values::plausible::{Covered, FARTHEST_NS},
};

/// A timestamp may be this long before the boot, since the clocks start at different moments.
const BEFORE_BOOT: Span = Span::from_secs(60);

/// Fails if the least or the greatest timestamp of the decided group is before the boot, or ten
/// years after the recording. Only then is the trace read again, to give the error a position.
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
        let distance_ns =
            covered.distance_ns(number.value(reading.unit) + i128::from(group.offset.0));
        if (earliest_ns..FARTHEST_NS).contains(&distance_ns) {
            continue;
        }
        trace.format.stamps(&trace.source, &mut |event| {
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
