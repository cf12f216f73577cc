//! Thins a recording: drops most of its samples, and widens its error bounds so that they still hold.
//! `watch` does this to old recordings that are *quiet*, with no notable event, glitch or jump.
//!
//! A [`selection`] keeps a sample of each clock every few seconds. The models of the whole recording
//! say how far each clock strayed between the kept samples, and that [`margin`] is stored beside them.
//! The result is used only if its checks give the same warnings and failures as the whole recording's.

mod margin;
mod selection;

use self::selection::Selection;
use crate::{
    base::Span,
    diagnosis::report::{Report, Status},
    evidence::{
        Analyzer, Evidence, Sampled,
        fit::{Break, Detail},
    },
    recording::observation::{Observation, Thinning},
};

/// The times between kept samples, in the order in which they are tried. At 5 s, a month of two CPUs
/// fits under the default disk cap. 1 s is for a clock whose rate a daemon changes too quickly for 5
/// s.
const SPACINGS: [Span; 2] = [Span::from_secs(5), Span::SECOND];

/// Takes the observations of one finished recording, and gives those of the thinned one.
pub struct Thinner {
    analyzer: Analyzer,
    selections: [Selection; SPACINGS.len()],
}

impl Default for Thinner {
    fn default() -> Self {
        Self {
            analyzer: Analyzer::new(Detail::Pieces),
            selections: SPACINGS.map(Selection::new),
        }
    }
}

impl Thinner {
    /// Takes the next observation.
    pub fn push(&mut self, observation: &Observation) {
        self.analyzer.push(observation);
        for selection in &mut self.selections {
            selection.push(observation);
        }
    }

    /// Returns the thinned recording, or `None` if the recording is not quiet, has a pause or is
    /// already thin, or if thinning would change a check's result.
    #[must_use]
    pub fn finish(self) -> Option<Vec<Observation>> {
        let whole = self.analyzer.finish(None);
        let report = Report::brief(&whole);
        let is_unbroken = whole.pauses.is_empty() && whole.state.unpolled.is_empty();
        if whole.thinned > Span::ZERO || !is_unbroken || !is_quiet(&whole, &report) {
            return None;
        }
        let sparse_enough = |selection: &Selection| selection.spacing > whole.start.period_ns * 2;
        let mut selections = self.selections.into_iter().filter(sparse_enough);
        selections.find_map(|selection| {
            let observations = selection.finish(&whole)?;
            let mut analyzer = Analyzer::new(Detail::Summary);
            analyzer.extend(&observations);
            let thinned = analyzer.finish(None);
            let thinned_report = Report::brief(&thinned);
            let is_alike = concerns(&thinned_report).eq(concerns(&report));
            (is_alike && is_quiet(&thinned, &thinned_report)).then_some(observations)
        })
    }
}

fn is_quiet(evidence: &Evidence, report: &Report) -> bool {
    // Every recording repeats what the kernel has logged since it booted.
    let mut events = report.events.iter();
    let has_event = events.any(|event| event.is_notable() && event.latest_ns >= Span::ZERO);
    let clocks = evidence.clocks.iter();
    let mut fits = clocks.filter(|sampled| Thinning::applies_to(sampled.clock));
    let has_break = fits.any(|Sampled { fitted, .. }| {
        fitted.glitches > 0 || fitted.breaks.iter().any(Break::is_jump)
    });
    !has_event && !has_break
}

/// Each check's status, with anything milder than a warning counted as a pass.
fn concerns(report: &Report) -> impl Iterator<Item = Status> {
    let checks = report.checks.iter();
    checks.map(|check| check.status.max(Status::Pass))
}
