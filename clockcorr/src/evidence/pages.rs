//! Compares each perf timestamp with the time that its CPU's userpage predicted.
//!
//! The *userpage* is `perf_event_mmap_page`, in which the kernel publishes how to convert the
//! counter to the perf clock. A thread of the recorder reads it on each CPU.

use std::collections::{BTreeMap, VecDeque};

use crate::{
    base::{Clock, Interval, Nanos, Span, Userpage, stats::Thinned},
    recording::observation::{Batch, PageReading, Sample, SampleSource},
};

/// The number of page versions that are kept for each CPU. Pages arrive a little ahead of their
/// samples.
const RECENT_PAGES: usize = 4;
/// A cap on the comparisons that wait for the next reading of the page. That comes within 100 ms,
/// unless the recorder is stopped.
const MOST_UNCONFIRMED: usize = 1024;

/// The totals of some comparisons. A miss is a prediction that lies outside the sample's range.
#[derive(Clone, Copy, Debug, Default)]
pub struct Comparisons {
    pub compared: u64,
    pub missed: u64,
    /// Predicted minus real, for the worst miss.
    pub worst_miss: Span,
    pub worst_at: Nanos,
}

impl Comparisons {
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
    /// The latest versions of the page, each with the times of its first and last reading.
    recent: VecDeque<(Interval<Nanos>, Userpage)>,
    pub tally: Comparisons,
    /// Comparisons of the eBPF probe's timestamps that do not count yet. The probe also runs while
    /// no thread can, as after a resume, so a thread must first find the page unchanged.
    unconfirmed: VecDeque<(Nanos, Comparisons)>,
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

    /// Takes a batch of samples. `tick` is the length of one tick of the counter.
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
        let mut one = Comparisons {
            compared: 1,
            ..Comparisons::default()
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

    /// Confirms the waiting comparisons up to a sample of `MONOTONIC_RAW`. A thread reads its page
    /// after each such sample, and records it at once if it has changed.
    fn confirm_by(&mut self, raw: &Sample) {
        if let Some(cpu) = self.cpus.get_mut(&raw.cpu) {
            cpu.confirm_until(raw.at);
        }
    }

    /// The last page up to `at` that published a conversion, or else the first such page.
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
