//! Makes a quiet recording far smaller, and no less true.
//!
//! A [`selection`] keeps a sample of each clock every few seconds. The models of the whole recording
//! say how far the clocks strayed between those, and that [`margin`] is stored beside them. The
//! result counts only if it is judged as the whole was.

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

/// The first keeps a month of two CPUs under the default cap. The second is for a clock that is
/// steered too briskly for that.
const SPACINGS: [Span; 2] = [Span::from_secs(5), Span::SECOND];

/// Takes the observations of one finished recording.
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

    /// The smaller recording. `None` if something happened in it, or would be judged otherwise.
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

/// Each check's status, if that is a warning or a failure.
fn concerns(report: &Report) -> impl Iterator<Item = Status> {
    let checks = report.checks.iter();
    checks.map(|check| check.status.max(Status::Pass))
}
