//! Takes one ordered stream of brackets through the stages of the fit.
//!
//! The screen and the bend each look some knots ahead, so there is a queue before each. While a
//! settled run vouches for every sample, both are empty.

mod findings;
mod riders;

use std::collections::VecDeque;

use self::findings::Findings;
pub use self::findings::{Counts, Outlier, Tracked};
use super::{
    Bracket,
    agreement::Fit,
    bend::{Allowance, Bend},
    cutter::Cutter,
    knots::{Knots, Reading, Role},
    link::Link,
    screen::{self, USUAL_STEERING, Verdict, WINDOW},
};
use crate::{
    base::Span,
    evidence::phase::{Middle, Phase},
};

/// Old links are dropped in batches.
const MAX_LINKS: usize = 16 * WINDOW;

/// A knot, and the riders since the one before.
#[derive(Clone, Debug)]
struct Step {
    riders: VecDeque<Reading>,
    knot: Reading,
}

#[derive(Clone, Copy, Debug)]
enum Way {
    First,
    /// From this knot, by the link that has its place among the links.
    From(Bracket),
    /// From this knot, with the usual rate.
    Jump(Bracket, Option<f64>),
}

#[derive(Clone, Debug)]
pub struct Track {
    knots: Knots,
    riders: VecDeque<Reading>,
    unscreened: VecDeque<Step>,
    screened: VecDeque<(Step, Way)>,
    /// The last knot that passed the screen, and the links up to it.
    last_knot: Option<Bracket>,
    links: Vec<Link>,
    /// How many of those belong to steps in `screened`.
    links_ahead: usize,
    bend: Bend,
    cutter: Cutter,
    findings: Findings,
    pub phase: Option<Box<Phase>>,
}

impl Track {
    pub fn new(period: Span, usual_width: f64, most_segments: usize, keeps_pieces: bool) -> Self {
        Self {
            knots: Knots::new(period, usual_width),
            riders: VecDeque::new(),
            unscreened: VecDeque::new(),
            screened: VecDeque::new(),
            last_knot: None,
            links: Vec::new(),
            links_ahead: 0,
            bend: Bend::default(),
            cutter: Cutter::new(period),
            findings: Findings::new(most_segments, keeps_pieces),
            phase: None,
        }
    }

    pub fn set_most_segments(&mut self, most: usize) {
        self.findings.summary.set_most_segments(most);
    }

    pub fn set_period(&mut self, period: Span) {
        self.knots.period = period;
        self.cutter.set_period(period);
    }

    pub fn set_hides_steps(&mut self, hides_steps: bool) {
        self.cutter.hides_steps = hides_steps;
    }

    pub fn counts(&self) -> Counts {
        self.findings.counts
    }

    pub fn rough_ns_per_tick(&self) -> Option<f64> {
        let by_link = || self.links.last().map(|link| link.rate);
        self.cutter.rough_ns_per_tick().or_else(by_link)
    }

    #[inline]
    pub fn push(&mut self, bracket: &Bracket) {
        let (reading, role) = self.knots.sort(bracket);
        let is_idle =
            self.riders.is_empty() && self.unscreened.is_empty() && self.screened.is_empty();
        // A wide one waits for the next, since the last sample must be a knot.
        if !(is_idle && !reading.is_wide && self.take_unscreened(&reading, role == Role::Knot)) {
            self.hold(reading, role);
        }
    }

    #[inline(never)]
    fn hold(&mut self, reading: Reading, role: Role) {
        match role {
            Role::Knot => self.queue(reading),
            Role::Rider => self.riders.push_back(reading),
            Role::Spare => {}
        }
    }

    #[inline(always)]
    #[expect(clippy::inline_always, reason = "nearly every sample takes this way")]
    fn take_unscreened(&mut self, reading: &Reading, is_knot: bool) -> bool {
        if !self.cutter.take_unscreened(reading, is_knot) {
            return false;
        }
        self.observe(reading);
        if is_knot
            && let Some(from) = self.last_knot.replace(reading.bracket)
            && let Some(link) = Link::between(&from, &reading.bracket)
        {
            self.add_link(link);
            self.findings
                .counts
                .handovers
                .add(from.cpu != reading.bracket.cpu, Fit::Smooth);
        }
        true
    }

    #[inline]
    fn observe(&mut self, reading: &Reading) {
        if self.phase.is_some() && !reading.is_wide {
            self.add_to_phase(&reading.bracket);
        }
    }

    #[inline(never)]
    fn add_to_phase(&mut self, bracket: &Bracket) {
        if let Some(phase) = &mut self.phase {
            let Bracket {
                counter, low, at, ..
            } = *bracket;
            let middle = Middle {
                at,
                counter,
                low,
                half_width: bracket.width() / 2.0,
            };
            phase.push(middle, || self.cutter.rough_ns_per_tick());
        }
    }

    #[inline]
    fn add_link(&mut self, link: Link) {
        if self.links.len() == MAX_LINKS {
            self.links.drain(..MAX_LINKS - 3 * WINDOW);
        }
        self.links.push(link);
    }

    fn queue(&mut self, knot: Reading) {
        let riders = std::mem::take(&mut self.riders);
        self.unscreened.push_back(Step { riders, knot });
        self.drain(WINDOW);
    }

    /// Moves steps on until each queue holds no more than `lookahead`.
    fn drain(&mut self, lookahead: usize) {
        loop {
            if self.skip_ahead() {
                continue;
            }
            if self.screened.len() > lookahead
                && (self.screened.len() > WINDOW || self.unscreened.is_empty())
            {
                self.cut_next();
            } else if self.unscreened.len() > lookahead {
                self.screen_next();
            } else {
                return;
            }
        }
    }

    /// Passes the oldest step without a look ahead, if a settled run vouches for all of it.
    fn skip_ahead(&mut self) -> bool {
        if let Some((mut step, way)) = self.screened.pop_front() {
            let is_taken = matches!(way, Way::From(_))
                && self.skip_riders(&mut step)
                && self.cutter.take_unscreened(&step.knot, true);
            if is_taken {
                self.observe(&step.knot);
                self.links_ahead -= 1;
            } else {
                self.screened.push_front((step, way));
            }
            return is_taken;
        }
        let Some(mut step) = self.unscreened.pop_front() else {
            return false;
        };
        let is_taken = self.skip_riders(&mut step) && self.take_unscreened(&step.knot, true);
        if !is_taken {
            self.unscreened.push_front(step);
        }
        is_taken
    }

    fn skip_riders(&mut self, step: &mut Step) -> bool {
        while let Some(rider) = step
            .riders
            .pop_front_if(|rider| self.cutter.take_unscreened(rider, false))
        {
            self.observe(&rider);
        }
        step.riders.is_empty()
    }

    fn screen_next(&mut self) {
        let Some(mut step) = self.unscreened.pop_front() else {
            return;
        };
        let knot = step.knot.bracket;
        let Some(from) = self.last_knot else {
            self.last_knot = Some(knot);
            return self.screened.push_back((step, Way::First));
        };
        let later = self.unscreened.iter().map(|step| &step.knot.bracket);
        let verdict = screen::judge(&self.links, &from, &knot, later);
        let fit = match (verdict, self.links.last()) {
            (Verdict::Joined(link), Some(last)) if link.apart(last) > 0.0 => Fit::Bent,
            (Verdict::Joined(_), _) => Fit::Smooth,
            (Verdict::Glitch { .. }, _) => Fit::Bent,
            (Verdict::Jump { .. }, _) => Fit::Jump,
        };
        self.findings
            .counts
            .handovers
            .add(from.cpu != knot.cpu, fit);
        let way = match verdict {
            Verdict::Glitch { miss_ns } => {
                self.findings.add_glitch(&knot, miss_ns);
                if let Some(next) = self.unscreened.front_mut() {
                    step.riders.append(&mut next.riders);
                    next.riders = step.riders;
                }
                return;
            }
            Verdict::Joined(link) => {
                let change = self.links.last().map_or(0.0, |last| last.apart(&link));
                self.findings.counts.erratic += u64::from(change > USUAL_STEERING * link.rate);
                self.add_link(link);
                self.links_ahead += 1;
                Way::From(from)
            }
            Verdict::Jump { rate } => Way::Jump(from, rate),
        };
        self.last_knot = Some(knot);
        self.screened.push_back((step, way));
    }

    fn cut_next(&mut self) {
        let Some((step, way)) = self.screened.pop_front() else {
            return;
        };
        match way {
            Way::First => self.anchor(&step.knot, true, Allowance::default()),
            Way::From(from) => {
                let index = self.links.len() - self.links_ahead;
                self.links_ahead -= 1;
                let allowance = self.bend.allowance(&self.links, index);
                self.knots.bend_ns = allowance.lasting_ns;
                self.cutter.rate = Some(self.links[index].rate).filter(|&rate| rate > 0.0);
                self.cut_joined(&step, &from, allowance);
            }
            Way::Jump(from, rate) => self.cut_at_jump(&step, &from, rate),
        }
        self.collect_runs();
    }

    fn end_stretch(&mut self) {
        self.cutter.end_stretch();
        if let Some(phase) = &mut self.phase {
            phase.end_stretch();
        }
    }

    fn collect_runs(&mut self) {
        self.findings.counts.strays = self.cutter.strays;
        for cut in self.cutter.cuts.drain(..) {
            self.findings.add_run(cut);
        }
    }

    pub fn finish(mut self) -> Tracked {
        let is_knot = |rider: &Reading| !self.knots.repeats(&rider.bracket);
        if let Some(last) = self.riders.iter().rposition(is_knot) {
            let knot = self.riders[last];
            self.riders.truncate(last);
            self.queue(knot);
        }
        self.drain(0);
        self.end_stretch();
        self.collect_runs();
        self.findings.finish(self.phase)
    }
}
