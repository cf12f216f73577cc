//! Each perf timestamp against what the userpage of its CPU predicted.

use std::collections::{BTreeMap, VecDeque};

use crate::{
    base::{Interval, Nanos, Span, Userpage, stats::Thinned},
    recording::observation::{PageReading, Sample},
};

/// Pages arrive a little ahead of the samples they go with.
const RECENT_PAGES: usize = 4;

#[derive(Clone, Debug, Default)]
pub struct CpuPages {
    recent: VecDeque<(Nanos, Userpage)>,
    pub compared: u64,
    pub missed: u64,
    /// Predicted minus real, for the worst miss.
    pub worst_miss: Span,
    pub worst_at: Nanos,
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
        let recent = &mut self.cpus.entry(reading.cpu).or_default().recent;
        let old = recent.back().map(|(_, old)| *old);
        if old.is_none_or(|old| !old.converts_like(&reading.page)) {
            if old.is_some_and(|old| old.cap_user_time_zero) {
                self.changed = true;
                if !reading.page.cap_user_time_zero {
                    self.withdrawn.get_or_insert(reading.at);
                }
            }
            if recent.len() == RECENT_PAGES {
                recent.pop_front();
            }
            recent.push_back((reading.at, reading.page));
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

    pub fn compare(&mut self, sample: &Sample, tick: Span) {
        let Some(cpu) = self.cpus.get_mut(&sample.cpu) else {
            return;
        };
        let page = cpu.recent.iter().rfind(|(at, _)| *at <= sample.at);
        let Some(predicted) = page.and_then(|(_, page)| page.perf_time(sample.counter)) else {
            return;
        };
        let real = Interval {
            min: sample.before,
            max: sample.after,
        };
        cpu.compared += 1;
        if !real.widen(Userpage::ROUNDING + tick).contains(predicted) {
            cpu.missed += 1;
            let error = predicted.since(real.middle());
            if error.abs() >= cpu.worst_miss.abs() {
                (cpu.worst_miss, cpu.worst_at) = (error, sample.at);
            }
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
