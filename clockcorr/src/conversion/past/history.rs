//! The history of the offset between two clocks, for converting times that no recording covers.
//!
//! The *lead* is the second clock minus the first. It is known at [`Anchor`]s, and may change by
//! any amount at a [`LoggedBreak`], such as a suspend. Between two anchors the lead is assumed to move
//! one way only, so it lies between their leads. If the second clock is steered, the lead may also
//! bend away by `SMALL_SLEW * since * until / (since + until)`, where `since` and `until` are the
//! times to the two anchors. docs/past.md lists the assumptions.

use super::{
    Anchor, AnchorSource, AnchorSupport, BreakKind, LoggedBreak, Placed, UncertainJump,
    inverse::AnchorIndex,
};
use crate::{
    base::{
        Error, Interval, Nanos, Span,
        limits::{
            CRYSTAL_WANDER, FREQUENCY_STEERING, HARDEST_STEERING, NEARLY_AT_ANCHOR, SMALL_SLEW,
            SMALLEST_LOGGED_STEP,
        },
    },
    conversion::Claim,
};

/// How a lead can change where there is no break.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum OffsetMotion {
    /// Only by steps, as REALTIME minus MONOTONIC does.
    Stepped,
    /// Only gradually, as MONOTONIC minus the clock of the kernel's log does.
    Steered,
    /// In both ways, as REALTIME minus the clock of the kernel's log does.
    Both,
}

/// What is known of one clock's lead over another during a boot.
#[derive(Debug)]
pub struct OffsetHistory {
    motion: OffsetMotion,
    /// The anchors are in order and disjoint, and there is at least one.
    pub(super) anchors: Vec<Anchor>,
    /// The breaks are in order and disjoint.
    breaks: Vec<LoggedBreak>,
    /// Suspends and steps that other clocks reveal, each with the interval in which it happened.
    unplaced: Vec<(Interval<Nanos>, UncertainJump<'static>)>,
    pub(super) index: AnchorIndex,
}

/// The anchors and breaks on either side of a value.
struct AnchorGap<'a> {
    value: Nanos,
    before: Option<&'a Anchor>,
    after: Option<&'a Anchor>,
    /// The breaks between those two that came before the value, that hold it, and that followed it.
    passed: &'a [LoggedBreak],
    at: Option<&'a LoggedBreak>,
    coming: &'a [LoggedBreak],
}

impl Anchor {
    fn distance(&self, value: Nanos) -> Span {
        self.during.miss(value).abs()
    }

    /// The lead at the time `value`, if it changes by no more than `rate` nanoseconds per
    /// nanosecond.
    fn carried(&self, value: Nanos, rate: f64) -> Interval<Span> {
        (self.lead).widen(Span::rounded(rate * self.distance(value).as_f64()))
    }

    /// One anchor that holds wherever either does.
    pub fn joined(self, other: Self) -> Self {
        Self {
            during: self.during.hull(other.during),
            lead: self.lead.hull(other.lead),
            likely: self.likely.max(other.likely),
            source: self.source,
        }
    }
}

impl OffsetHistory {
    /// Sorts the anchors and the breaks, and merges any that overlap. `None` if there is no anchor.
    pub fn new(
        motion: OffsetMotion,
        mut anchors: Vec<Anchor>,
        mut breaks: Vec<LoggedBreak>,
    ) -> Option<Self> {
        anchors.sort_by_key(|anchor| anchor.during.min);
        anchors.dedup_by(|next, kept| {
            let overlaps = next.during.min <= kept.during.max;
            if overlaps {
                *kept = kept.joined(*next);
            }
            overlaps
        });
        breaks.sort_by_key(|own| own.during.min);
        breaks.dedup_by(|next, kept| {
            let overlaps = next.during.min <= kept.during.max;
            if overlaps {
                kept.during = kept.during.hull(next.during);
                kept.kind = BreakKind::Several;
            }
            overlaps
        });
        (!anchors.is_empty()).then(|| Self {
            motion,
            index: AnchorIndex::of(&anchors),
            anchors,
            breaks,
            unplaced: Vec::new(),
        })
    }

    /// Adds suspends and steps whose time is known only to lie in an interval.
    pub fn with_uncertain_jumps(
        mut self,
        doubts: &[Option<(Interval<Nanos>, UncertainJump<'static>)>],
    ) -> Self {
        self.unplaced.extend(doubts.iter().flatten());
        self
    }

    /// Whether the second clock was ever set back.
    pub fn goes_back(&self) -> bool {
        let mut pairs = self.anchors.array_windows();
        pairs.any(|[old, new]| new.lead.max + SMALLEST_LOGGED_STEP < old.lead.min)
    }

    /// For each anchor, the times on the second clock of its part within `range`.
    pub(super) fn images_within(
        &self,
        range: Interval<Nanos>,
    ) -> impl Iterator<Item = Interval<Nanos>> {
        let first = (self.anchors).partition_point(|anchor| anchor.during.max < range.min);
        self.anchors[first..].iter().map_while(move |anchor| {
            let during = anchor.during.intersect(range)?;
            Some(Interval::between(
                during.min.plus(anchor.lead.min),
                during.max.plus(anchor.lead.max),
            ))
        })
    }

    /// The steps of the clock: each two neighbouring anchors that disagree, with no known break
    /// between them.
    pub fn steps(&self) -> impl Iterator<Item = [&Anchor; 2]> {
        let pairs = self.anchors.array_windows().map(<[Anchor; 2]>::each_ref);
        pairs.filter(|[old, new]| {
            let gap = self.gap(new.during.min);
            let may_have_slept = matches!(self.unplaced(&gap), Some(UncertainJump::Asleep(_)));
            !self.agree(old, new) && !gap.has_break() && !may_have_slept
        })
    }

    /// Finds what lies around `value`. An anchor's first moment counts as part of the gap before
    /// it, so that an anchor of a single moment is never trusted alone.
    fn gap(&self, value: Nanos) -> AnchorGap<'_> {
        let index = (self.anchors).partition_point(|anchor| anchor.during.max < value);
        let before = self.anchors[..index].last();
        let after = self.anchors.get(index);
        let ended_by = |time: Nanos| self.breaks.partition_point(|own| own.during.max < time);
        let begun_by = |time: Nanos| self.breaks.partition_point(|own| own.during.min <= time);
        let (ended, begun) = (ended_by(value), begun_by(value));
        let first = before.map_or(0, |own| ended_by(own.during.max));
        let end = after.map_or(self.breaks.len(), |own| begun_by(own.during.min));
        AnchorGap {
            value,
            before,
            after,
            passed: &self.breaks[first..ended],
            at: self.breaks[ended..begun].first(),
            coming: &self.breaks[begun..end.max(begun)],
        }
    }

    /// Converts a time of the first clock to the second.
    pub fn place(&self, value: Nanos) -> Result<Placed<'_>, Error> {
        let gap = self.gap(value);
        if let Some(around) = gap.after.filter(|own| own.during.min < value) {
            let is_sure = around.source != AnchorSource::Inferred;
            let claim = if is_sure {
                Claim::Bound
            } else {
                Claim::Estimate
            };
            return Ok(gap.placed(around.likely, around.lead, claim, AnchorSupport::Steady));
        }
        if let Some((old, new)) = gap.before.zip(gap.after)
            && self.moves_one_way(&gap, old, new)
        {
            return Ok(self.place_one_way(&gap, old, new));
        }
        let is_lost = gap.at.is_some_and(|at| at.kind == BreakKind::Several);
        let before = gap.before.filter(|_| gap.passed.is_empty() && !is_lost);
        let after = gap.after.filter(|_| gap.coming.is_empty() && !is_lost);
        let uncertain_jump = gap.at.map(UncertainJump::At).or(self.unplaced(&gap));
        match (before, after) {
            (Some(old), Some(new)) => {
                Ok(self.place_far_from_anchors(&gap, old, new, uncertain_jump))
            }
            (Some(only), None) | (None, Some(only)) => {
                Ok(self.place_by_one_anchor(&gap, only, uncertain_jump))
            }
            (None, None) => Err(gap.cut_off()),
        }
    }

    /// A suspend or step of unknown time that may be on either side of the value. All of those
    /// happened before the recording.
    fn unplaced(&self, gap: &AnchorGap) -> Option<UncertainJump<'_>> {
        let is_earlier = !gap
            .before
            .is_some_and(|own| own.source == AnchorSource::Recording);
        let mut doubts = self.unplaced.iter().filter(|_| is_earlier);
        doubts.find_map(|(during, uncertain_jump)| {
            during.contains(gap.value).then_some(*uncertain_jump)
        })
    }

    /// Whether the lead can be assumed to have moved one way only between two anchors. That takes
    /// sources that give anchors often. A suspend adds to the wall clock's lead, so if that lead
    /// fell across a break, it went both ways.
    fn moves_one_way(&self, gap: &AnchorGap, old: &Anchor, new: &Anchor) -> bool {
        let went_both_ways =
            self.motion != OffsetMotion::Steered && gap.has_break() && new.lead.max < old.lead.min;
        let is_regular =
            |own: &Anchor| matches!(own.source, AnchorSource::Journal | AnchorSource::Recording);
        is_regular(old) && is_regular(new) && !went_both_ways
    }

    /// `rate` if the lead can change gradually, and otherwise zero.
    fn if_steered(&self, rate: f64) -> f64 {
        if self.motion == OffsetMotion::Stepped {
            0.0
        } else {
            rate
        }
    }

    /// Whether steering alone can explain the difference between two anchors' leads.
    fn agree(&self, old: &Anchor, new: &Anchor) -> bool {
        let drifted = old.carried(new.during.min, self.if_steered(FREQUENCY_STEERING));
        drifted.overlaps(new.lead)
    }

    /// The likely lead at `value` and its range, if there is no break between the two anchors.
    fn between(&self, value: Nanos, old: &Anchor, new: &Anchor) -> (Span, Interval<Span>) {
        let [since, until] = [old, new].map(|anchor| anchor.distance(value).as_f64());
        let along = since / (since + until);
        let bend = Span::rounded(self.if_steered(SMALL_SLEW) * along * until);
        let likely = if self.motion != OffsetMotion::Stepped {
            old.likely + Span::rounded((new.likely - old.likely).as_f64() * along)
        } else if old.lead.width() < new.lead.width() {
            old.likely
        } else {
            new.likely
        };
        (likely, old.lead.hull(new.lead).widen(bend))
    }

    /// Converts, with a bound, between two anchors for which [`Self::moves_one_way`] holds.
    fn place_one_way<'a>(
        &self,
        gap: &AnchorGap<'a>,
        old: &'a Anchor,
        new: &'a Anchor,
    ) -> Placed<'a> {
        let value = gap.value;
        let (likely, mut lead) = self.between(value, old, new);
        let side = gap.likely_side(old, new);
        if self.motion != OffsetMotion::Steered {
            return if self.agree(old, new) {
                gap.placed(likely, lead, Claim::Bound, AnchorSupport::Steady)
            } else {
                gap.placed(side.likely, lead, Claim::Bound, AnchorSupport::BothSides)
            };
        }
        // Whatever happens, MONOTONIC does not go back.
        let in_order = Interval::between(
            old.lead.min - old.distance(value),
            new.lead.max + new.distance(value),
        );
        let unbroken = [(old, gap.passed), (new, gap.coming)].into_iter();
        let limits = unbroken
            .filter(|(_, breaks)| breaks.is_empty() && gap.at.is_none())
            .map(|(anchor, _)| anchor.carried(value, HARDEST_STEERING));
        if gap.has_break() {
            lead = in_order;
        }
        for limit in limits.chain([in_order]) {
            lead = lead.intersect(limit).unwrap_or(lead);
        }
        match (gap.has_break(), gap.at) {
            (false, _) => gap.placed(likely, lead, Claim::Bound, AnchorSupport::Steady),
            (true, None) => gap.placed(side.likely, lead, Claim::Bound, AnchorSupport::OneSide),
            (true, Some(_)) => {
                gap.placed(side.likely, lead, Claim::Bound, AnchorSupport::BothSides)
            }
        }
    }

    /// Converts between two anchors that may be far apart, where no break is known to lie between
    /// the value and either of them.
    fn place_far_from_anchors<'a>(
        &self,
        gap: &AnchorGap<'a>,
        old: &'a Anchor,
        new: &'a Anchor,
        uncertain_jump: Option<UncertainJump<'a>>,
    ) -> Placed<'a> {
        let (likely, lead) = self.between(gap.value, old, new);
        let is_logged =
            |own: &Anchor| matches!(own.source, AnchorSource::Log | AnchorSource::Journal);
        if gap.at.is_none() && self.agree(old, new) && is_logged(old) && is_logged(new) {
            return gap.placed(likely, lead, Claim::Bound, AnchorSupport::Steady);
        }
        if gap.at.is_none() && (self.agree(old, new) || self.motion == OffsetMotion::Steered) {
            // The clock could have been stepped and stepped back unseen, so this is an estimate.
            let rate = self.if_steered(FREQUENCY_STEERING);
            let near = [old, new].map(|anchor| anchor.carried(gap.value, rate));
            let lead = (near.into_iter()).fold(lead, |all, own| all.intersect(own).unwrap_or(all));
            return gap.placed(likely, lead, Claim::Estimate, AnchorSupport::Steady);
        }
        let side = gap.likely_side(old, new);
        let whole = new.during.min.since(old.during.max).as_f64();
        let is_nearly_at_side = side.distance(gap.value).as_f64() < NEARLY_AT_ANCHOR * whole;
        let uncertain_jump = uncertain_jump.unwrap_or(UncertainJump::Step(new.likely - old.likely));
        Placed {
            uncertain_jump: Some(uncertain_jump).filter(|_| gap.at.is_some() || !is_nearly_at_side),
            ..gap.placed(side.likely, lead, Claim::Estimate, AnchorSupport::BothSides)
        }
    }

    /// Converts by an anchor on one side only. A step would not show, so there is no bound.
    fn place_by_one_anchor<'a>(
        &self,
        gap: &AnchorGap<'a>,
        only: &Anchor,
        uncertain_jump: Option<UncertainJump<'a>>,
    ) -> Placed<'a> {
        let lead = only.carried(gap.value, self.if_steered(CRYSTAL_WANDER));
        let placed = |lead, claim, support| gap.placed(only.likely, lead, claim, support);
        match uncertain_jump {
            None if only.source == AnchorSource::Recording => {
                placed(lead, Claim::Estimate, AnchorSupport::Recording)
            }
            None => placed(lead, Claim::Estimate, AnchorSupport::OneSide),
            Some(UncertainJump::Asleep(length) | UncertainJump::Step(length)) => {
                let since_boot = only.during.min.since(Nanos(0)).as_f64();
                let is_nearly_at =
                    only.distance(gap.value).as_f64() < NEARLY_AT_ANCHOR * since_boot;
                Placed {
                    uncertain_jump: uncertain_jump.filter(|_| !is_nearly_at),
                    ..placed(
                        lead.widen(length.abs()),
                        Claim::Estimate,
                        AnchorSupport::BothSides,
                    )
                }
            }
            Some(_) => Placed {
                uncertain_jump,
                ..placed(lead, Claim::Nothing, AnchorSupport::BothSides)
            },
        }
    }
}

impl<'a> AnchorGap<'a> {
    fn has_break(&self) -> bool {
        self.at.is_some() || !self.passed.is_empty() || !self.coming.is_empty()
    }

    /// The anchor that is more likely on the value's side of a step. Clocks are mostly set soon
    /// after the boot, so unless a break decides, the divide is the geometric mean of the two
    /// uptimes.
    fn likely_side(&self, old: &'a Anchor, new: &'a Anchor) -> &'a Anchor {
        let is_early = |start: Nanos, end: Nanos| {
            let [start, value, end] = [start, self.value, end].map(|at| at.0.max(0) as f64);
            value * value < start * end
        };
        let is_old = match (self.at, self.passed, self.coming) {
            (Some(at), ..) => is_early(at.during.min, at.during.max),
            (None, [], [_, ..]) => true,
            (None, [_, ..], []) => false,
            _ => is_early(old.during.max, new.during.min),
        };
        if is_old { old } else { new }
    }

    fn placed(
        &self,
        likely: Span,
        lead: Interval<Span>,
        claim: Claim,
        support: AnchorSupport,
    ) -> Placed<'a> {
        Placed {
            value: self.value.plus(likely.clamp(lead.min, lead.max)),
            range: Interval::between(self.value.plus(lead.min), self.value.plus(lead.max)),
            claim,
            support,
            uncertain_jump: None,
        }
    }

    #[cold]
    fn cut_off(&self) -> Error {
        let cause = match (self.passed.last(), self.at, self.coming.first()) {
            (Some(old), _, Some(new)) => format!("between {} and {}", old.name, new.name),
            (_, Some(at), _) if at.kind == BreakKind::Several => {
                format!("between {} and a later break", at.name)
            }
            (Some(old), ..) => format!("after {}", old.name),
            (.., Some(new)) => format!("before {}", new.name),
            _ => unreachable!("there is an anchor, so only a break can leave a value without one"),
        };
        Error::CutOff {
            value: self.value.0.into(),
            cause: format!("it lies {cause}, and nothing tells the time there"),
        }
    }
}
