//! The part of a recording between two wall times, as a recording that stands alone.

use super::overlap::Carried;
use crate::{
    base::{Interval, Nanos},
    recording::{
        damage::{Damage, DamageKind},
        observation::{Observation, Poll, Thinning},
    },
};

enum Stage {
    /// With the time of the latest poll, unless a pause has followed it.
    Before(Box<Carried>, Option<Nanos>),
    Inside,
    /// The poll after the end has come, and the samples before it follow.
    Closing(Nanos),
    Over,
}

/// It reaches from the last poll before the start to the first after the end, so that what
/// happened at either has evidence on both sides.
pub struct Excerpt {
    wall: Interval<Nanos>,
    stage: Stage,
    has_begun: bool,
    /// The end of the latest thinned stretch. Its samples follow all its polls, so it is taken whole
    /// or not at all.
    thinned_until: Nanos,
}

impl Excerpt {
    pub fn new(wall: Interval<Nanos>) -> Self {
        Self {
            wall,
            stage: Stage::Before(Box::new(Carried::new(0)), None),
            has_begun: false,
            thinned_until: Nanos::MIN,
        }
    }

    /// Whether nothing was recorded between the two times.
    pub fn is_empty(&self) -> bool {
        !self.has_begun
    }

    /// Whether what is wrong with the whole recording may concern this part of it.
    pub fn may_lack_something(&self, damage: &Damage) -> bool {
        damage.kind != DamageKind::InProgress || !matches!(self.stage, Stage::Over)
    }

    pub fn push(&mut self, observation: Observation, sink: &mut dyn FnMut(Observation)) {
        match &observation {
            Observation::Poll(poll) if poll.at >= self.thinned_until => self.advance(poll, sink),
            Observation::Thinned(thinning) => self.enter_thinned(thinning, sink),
            _ => {}
        }
        match (&mut self.stage, observation) {
            (Stage::Before(_, previous), Observation::Pause { .. }) => *previous = None,
            (Stage::Before(..), Observation::Thinned(_)) | (Stage::Over, _) => {}
            (Stage::Before(..), Observation::Samples(batch))
                if (batch.samples.last()).is_some_and(|last| last.at <= self.thinned_until) => {}
            (Stage::Before(carried, _), observation) => carried.push(&observation),
            (Stage::Closing(at), Observation::Pause { .. }) => {
                sink(Observation::End { at: *at });
                self.stage = Stage::Over;
            }
            (Stage::Inside | Stage::Closing(_), observation) => sink(observation),
        }
    }

    /// A stretch begins with a poll, which has come by now.
    fn enter_thinned(&mut self, thinning: &Thinning, sink: &mut dyn FnMut(Observation)) {
        self.thinned_until = thinning.during.max;
        if let Stage::Before(carried, Some(wall)) = &self.stage
            && self
                .wall
                .overlaps(Interval::between(*wall, wall.plus(thinning.during.width())))
        {
            carried.opening().into_iter().for_each(sink);
            self.stage = Stage::Inside;
            self.has_begun = true;
        }
    }

    fn advance(&mut self, poll: &Poll, sink: &mut dyn FnMut(Observation)) {
        let wall = poll.wall_time();
        if let Stage::Before(carried, previous) = &mut self.stage {
            let is_passing = previous.is_some_and(|previous| previous < self.wall.min);
            if wall < self.wall.min || (wall > self.wall.max && !is_passing) {
                *previous = Some(wall);
                return;
            }
            if previous.is_none() {
                carried.resume_at(poll.at);
            }
            carried.opening().into_iter().for_each(&mut *sink);
            self.stage = Stage::Inside;
            self.has_begun = true;
        }
        match self.stage {
            Stage::Inside if wall > self.wall.max => self.stage = Stage::Closing(poll.at),
            Stage::Closing(at) => {
                sink(Observation::End { at });
                self.stage = Stage::Over;
            }
            _ => {}
        }
    }
}
