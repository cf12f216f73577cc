//! Turns the caller's [`EventFilter`] into ranges on the timeline's clock.

use super::EventFilter;
use crate::{
    base::{
        Clock, Error, Interval, Nanos, Result, Timestamp,
        arithmetic::saturate,
        error::{At, Place, RequestError},
    },
    evidence::Evidence,
    trace::{infer::Decision, selection::Selection},
    values::plausible::Covered,
};

/// The wall times that the job covers, in which a time of day is looked for.
fn wall_span(evidence: &Evidence, decisions: &[&Decision]) -> Result<Interval<Nanos>> {
    let mut covered = Covered::by_models(evidence);
    if covered.is_empty() {
        for decision in decisions {
            let (first, last) = decision.group.range(decision.readings[0].unit);
            for value in [first, last] {
                Covered::include(&mut covered, decision.readings[0].clock, value, 1.0);
            }
        }
    }
    let name = "the recording".to_owned();
    let wall =
        Covered::find(&covered, Clock::Realtime).ok_or(RequestError::NoWallTimes { name })?;
    Ok(Interval::between(
        Nanos(saturate(wall.first)),
        Nanos(saturate(wall.last)),
    ))
}

/// Returns `None` if every event is wanted. `evidence` and `decisions` are of the machine whose clock, `target`, the
/// timeline is on.
pub fn selection(
    filter: &EventFilter,
    target: Clock,
    evidence: &Evidence,
    decisions: &[&Decision],
) -> Result<Option<Selection>> {
    let [since, until] = [filter.since, filter.until].map(|end| end.map(|time| time.0));
    if !filter.period.is_limited() && since.is_none() && until.is_none() && filter.pattern.is_none()
    {
        return Ok(None);
    }
    let wall = filter.period.resolve(|| wall_span(evidence, decisions))?;
    let on_timeline = |date: Nanos, open: i128| match date {
        Nanos::MIN | Nanos::MAX => Ok(open),
        _ if target.has_dates() => Ok(date.0.into()),
        _ => {
            let route = evidence.route(Clock::Realtime, target, evidence.first_cpu())?;
            let routed = route.convert(Timestamp(date.0.into()));
            Ok::<_, Error>(routed.at(|| Place::Part("the period"))?.value.0)
        }
    };
    if since.zip(until).is_some_and(|(since, until)| since > until) {
        let (name, expected) = ("since", "no later than until");
        return Err(RequestError::BadOption { name, expected }.into());
    }
    let first = on_timeline(wall.min, i128::MIN)?.max(since.unwrap_or(i128::MIN));
    let last = on_timeline(wall.max, i128::MAX)?.min(until.unwrap_or(i128::MAX));
    // A server's dates are not this machine's.
    let is_on_own_clock =
        filter.period.is_limited() && (target == Clock::Realtime || !target.has_dates());
    Ok(Some(Selection {
        on_timeline: first..=last,
        on_wall_clock: is_on_own_clock.then(|| wall.min.0.into()..=wall.max.0.into()),
        pattern: filter.pattern.clone(),
    }))
}
