//! Cuts the part between two wall-clock times out of a recording, as a recording that stands alone.
//!
//! The cuts are made at polls, the readings of the kernel's clock state that come several times a
//! second and give the wall time. A thinned period is one from which most samples were removed to save
//! room.

use super::overlap::CarriedOver;
use crate::{
    base::{Interval, Nanos},
    recording::{
        damage::{Damage, DamageKind},
        observation::{Observation, Poll, Thinning},
    },
};

enum Stage {
    /// The excerpt has not begun. This holds what its opening must repeat, and the wall time of the
    /// latest poll unless a pause has followed that poll.
    Before(Box<CarriedOver>, Option<Nanos>),
    Inside,
    /// The first poll after the end came at this MONOTONIC time. The samples from before that poll are
    /// still to come.
    Closing(Nanos),
    Over,
}

/// Filters a stream of observations. The excerpt reaches from the last poll before the start to the
/// first poll after the end, so that an event at either time has evidence on both sides.
pub struct Excerpt {
    wall: Interval<Nanos>,
    stage: Stage,
    has_begun: bool,
    /// The MONOTONIC time at which the latest thinned period ends. Such a period's samples follow all
    /// its polls, so it is taken whole or not at all.
    thinned_until: Nanos,
}

impl Excerpt {
    pub fn new(wall: Interval<Nanos>) -> Self {
        Self {
            wall,
            stage: Stage::Before(Box::new(CarriedOver::new(0)), None),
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

    /// Takes the recording's next observation, and passes whatever belongs to the excerpt to `sink`.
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

    /// Begins the excerpt if a thinned period overlaps it. The period's first poll has already come,
    /// and gives its wall time.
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

    /// Begins or ends the excerpt if this poll's wall time calls for that.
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
