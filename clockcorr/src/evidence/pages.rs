//! Each perf timestamp against what the userpage of its CPU predicted.

use std::collections::{BTreeMap, VecDeque};

use crate::{
    base::{Clock, Interval, Nanos, Span, Userpage, stats::Thinned},
    recording::observation::{Batch, PageReading, Sample, SampleSource},
};

/// Pages arrive a little ahead of the samples they go with.
const RECENT_PAGES: usize = 4;
/// A thread looks every 100 ms at least, unless the recorder is stopped.
const MOST_UNCONFIRMED: usize = 1024;

/// How some timestamps compared.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub compared: u64,
    pub missed: u64,
    /// Predicted minus real, for the worst miss.
    pub worst_miss: Span,
    pub worst_at: Nanos,
}

impl Tally {
    fn plus(self, other: Self) -> Self {
        let worse = std::cmp::max_by_key(self, other, |tally| tally.worst_miss.abs());
        Self {
            compared: self.compared + other.compared,
            missed: self.missed + other.missed,
            ..worse
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct CpuPages {
    /// Each with its first and its last reading.
    recent: VecDeque<(Interval<Nanos>, Userpage)>,
    pub tally: Tally,
    /// The probe runs while no thread can, as after a resume. So its timestamps count only once a
    /// thread has found the same page after them.
    unconfirmed: VecDeque<(Nanos, Tally)>,
}

impl CpuPages {
    fn confirm_until(&mut self, until: Nanos) {
        while let Some((_, one)) = self.unconfirmed.pop_front_if(|(at, _)| *at <= until) {
            self.tally = self.tally.plus(one);
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Pages {
    pub cpus: BTreeMap<u16, CpuPages>,
    pub readings: Thinned<PageReading>,
    /// The first time that a page lost `cap_user_time_zero`.
    pub withdrawn: Option<Nanos>,
    /// Whether a page's numbers changed.
    pub changed: bool,
    pub self_checks: u64,
    pub self_check_misses: u64,
    /// Extrapolated minus read `time_enabled`, for the worst miss.
    pub self_check_worst_miss: Span,
}

impl Pages {
    pub fn push(&mut self, reading: &PageReading) {
        let cpu = self.cpus.entry(reading.cpu).or_default();
        let recent = &mut cpu.recent;
        if let Some((seen, old)) = recent.back_mut()
            && old.converts_like(&reading.page)
        {
            seen.max = reading.at;
            cpu.confirm_until(reading.at);
        } else {
            cpu.unconfirmed.clear();
            if recent.back().is_some_and(|(_, old)| old.cap_user_time_zero) {
                self.changed = true;
                if !reading.page.cap_user_time_zero {
                    self.withdrawn.get_or_insert(reading.at);
                }
            }
            if recent.len() == RECENT_PAGES {
                recent.pop_front();
            }
            recent.push_back((Interval::exactly(reading.at), reading.page));
        }
        if let Some(check) = &reading.self_check {
            let miss = check.miss(&reading.page);
            self.self_checks += 1;
            self.self_check_misses += u64::from(miss != Span::ZERO);
            self.self_check_worst_miss =
                std::cmp::max_by_key(self.self_check_worst_miss, miss, |ns| ns.abs());
        }
        self.readings.push(reading.clone());
    }

    /// `tick` is the length of one of the counter's.
    pub fn push_samples(&mut self, batch: &Batch, tick: Span) {
        if batch.clock == Clock::Perf {
            for sample in &batch.samples {
                self.compare(sample, batch.source, tick);
            }
        } else if batch.clock == Clock::MonotonicRaw {
            for sample in &batch.samples {
                self.confirm_by(sample);
            }
        }
    }

    fn compare(&mut self, sample: &Sample, source: SampleSource, tick: Span) -> Option<()> {
        let cpu = self.cpus.get_mut(&sample.cpu)?;
        let index = cpu
            .recent
            .iter()
            .rposition(|(seen, _)| seen.min <= sample.at)?;
        let (seen, page) = cpu.recent[index];
        let predicted = page.perf_time(sample.counter)?;
        let real = Interval {
            min: sample.before,
            max: sample.after,
        };
        let mut one = Tally {
            compared: 1,
            ..Tally::default()
        };
        if !real.widen(Userpage::ROUNDING + tick).contains(predicted) {
            one.missed = 1;
            one.worst_at = sample.at;
            one.worst_miss = predicted.since(real.middle());
        }
        // A thread looks at the page before and after each of its own timestamps.
        if source == SampleSource::User || sample.at <= seen.max {
            cpu.tally = cpu.tally.plus(one);
        } else if index + 1 == cpu.recent.len() && cpu.unconfirmed.len() < MOST_UNCONFIRMED {
            cpu.unconfirmed.push_back((sample.at, one));
        }
        Some(())
    }

    /// A thread looks at its page after each sample of RAW, and records it at once if it has changed.
    fn confirm_by(&mut self, raw: &Sample) {
        if let Some(cpu) = self.cpus.get_mut(&raw.cpu) {
            cpu.confirm_until(raw.at);
        }
    }

    /// A page that published a conversion, as near before `at` as there is one.
    pub fn published_at(&self, at: Nanos) -> Option<&PageReading> {
        let mut published = self
            .readings
            .items()
            .iter()
            .filter(|reading| reading.page.cap_user_time_zero);
        published
            .clone()
            .rfind(|reading| reading.at <= at)
            .or(published.next())
    }
}
