//! Lets an endless stream of observations be cut into windows, each of which is a recording that stands
//! alone. `watch` and excerpts use this.
//!
//! A window opens with the facts that were observed only once, and with the last seconds of the window
//! before it. So a fault at a boundary has evidence on both sides in one file.

use std::collections::VecDeque;

use crate::{
    base::{Nanos, Span},
    recording::observation::{Answer, LogLine, Observation, Start},
};

const OVERLAP: Span = Span::from_secs(10);

/// The observations that the next window must repeat.
pub struct CarriedOver {
    start: Start,
    /// The kernel's log lines, the clocks' errors and the servers' refusals.
    remarks: Vec<Observation>,
    /// The latest comparison of the CPUs, and the scans that followed it.
    survey: Vec<Observation>,
    /// The other observations of the last [`OVERLAP`], beginning with a poll of the kernel's clock
    /// state.
    recent: VecDeque<Observation>,
    recent_samples: usize,
    max_samples: usize,
}

fn samples(observation: &Observation) -> usize {
    if let Observation::Samples(batch) = observation {
        batch.samples.len()
    } else {
        0
    }
}

impl CarriedOver {
    /// The overlap is shortened where it would hold more than `max_samples` samples.
    pub fn new(max_samples: usize) -> Self {
        Self {
            start: Start::default(),
            remarks: Vec::new(),
            survey: Vec::new(),
            recent: VecDeque::new(),
            recent_samples: 0,
            max_samples,
        }
    }

    pub fn push(&mut self, observation: &Observation) {
        match observation {
            Observation::Start(start) => self.start = (**start).clone(),
            Observation::KernelLog(_)
            | Observation::ClockError(_)
            | Observation::RtcGivenUp { .. } => {
                if self.remarks.len() == LogLine::MOST_REPEATED {
                    let routine = self.remarks.iter().position(
                        |remark| matches!(remark, Observation::KernelLog(line) if line.is_routine()),
                    );
                    self.remarks
                        .remove(routine.unwrap_or(LogLine::MOST_REPEATED / 2));
                }
                self.remarks.push(observation.clone());
            }
            Observation::Exchange(exchange) if exchange.answer == Answer::Denied => {
                self.remarks.truncate(LogLine::MOST_REPEATED - 1);
                self.remarks.push(observation.clone());
            }
            Observation::CpuSync(_) => self.survey = vec![observation.clone()],
            Observation::GlitchScan(scan) => {
                self.survey.retain(
                    |old| !matches!(old, Observation::GlitchScan(old) if old.cpu == scan.cpu),
                );
                self.survey.push(observation.clone());
            }
            Observation::Poll(poll) => {
                self.forget_before(poll.at.plus(-OVERLAP));
                self.recent.push_back(observation.clone());
            }
            _ => {
                self.recent_samples += samples(observation);
                self.recent.push_back(observation.clone());
            }
        }
    }

    fn forget_before(&mut self, oldest: Nanos) {
        let is_kept = |observation: &Observation, held: usize| match observation {
            Observation::Poll(poll) => poll.at >= oldest && held <= self.max_samples,
            _ => false,
        };
        while let Some(observation) = self
            .recent
            .pop_front_if(|observation| !is_kept(observation, self.recent_samples))
        {
            self.recent_samples -= samples(&observation);
        }
    }

    /// Makes the next window begin at `at`, without any overlap.
    pub fn resume_at(&mut self, at: Nanos) {
        self.recent.clear();
        self.recent_samples = 0;
        self.start.at = at;
    }

    /// The first observations of the next window.
    pub fn opening(&self) -> Vec<Observation> {
        let mut start = self.start.clone();
        if let Some(Observation::Poll(poll)) = self.recent.front() {
            start.at = poll.at;
            start.cpus.0.retain(|cpu| poll.online.0.contains(cpu));
        }
        let repeated = self
            .remarks
            .iter()
            .chain(&self.survey)
            .chain(&self.recent)
            .cloned();
        [Observation::Start(Box::new(start))]
            .into_iter()
            .chain(repeated)
            .collect()
    }
}
