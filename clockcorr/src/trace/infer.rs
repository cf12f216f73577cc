//! Decides which clock and unit a trace's timestamps (stamps) are in.
//!
//! The clock is the one that the file or the user names, or else the one that puts the events
//! inside the recording. A *reading* is a candidate clock and unit, and it *fits* if the range of
//! the stamps, read that way, overlaps or nearly touches the recorded range of that clock.

use super::{
    Trace,
    format::{BootMatch, FormatInfo},
    group::Group,
    stray,
};
pub use super::{group::Decision, options::Given};
use crate::{
    base::{
        Clock, Error, Nanos, Result, Span, TimeScale, TimeUnit, Timestamp,
        arithmetic::saturate,
        error::{InferenceError, listed},
        time::TAI_MINUS_UTC,
    },
    evidence::Evidence,
    recording::folder::WantedRange,
    values::plausible::Covered,
};

/// A clock is inferred only if it puts the events within this distance of the recording.
const NEAR: Span = Span::SECOND;
/// A named clock may put the events this far from the recording. A longer gap could hide a reboot.
const FARTHEST: Span = Span::from_secs(60);
/// Two clocks that differ by more than this (10 µs) disagree, even if the error bounds are wider.
const SAME_ANSWER: Span = Span(10_000);

/// The evidence that traces are converted with, and the range of each clock that it covers.
pub struct Basis {
    pub evidence: Evidence,
    covered: Vec<Covered>,
    /// The evidence is a short sample taken just now, which stands for the whole boot so far.
    is_sampled_now: bool,
}

impl Basis {
    /// Uses a recording or a log, which covers only the time that it spans.
    pub fn recorded(evidence: Evidence) -> Self {
        Self {
            covered: Covered::by_models(&evidence),
            evidence,
            is_sampled_now: false,
        }
    }

    /// Uses a short sample of this machine, which is taken to cover the time from the boot until
    /// now.
    pub fn sampled_now(evidence: Evidence) -> Self {
        Self {
            covered: Covered::since_boot(&evidence),
            evidence,
            is_sampled_now: true,
        }
    }

    fn name(&self) -> &'static str {
        if self.is_sampled_now {
            "this boot so far"
        } else if self.evidence.is_log() {
            "the log"
        } else {
            "the recording"
        }
    }

    /// Returns how far the stamps lie after the covered range, or before it if negative. Returns
    /// `None` if the clock is not covered.
    fn distance_ns(&self, group: &Group, reading: TimeScale) -> Option<f64> {
        let covered = Covered::find(&self.covered, reading.clock)?;
        let WantedRange { first, last, .. } = wanted(group, reading);
        Some(covered.range_distance_ns(first, last))
    }

    /// Whether the reading fits only the first 1% of the uptime. When the whole boot is covered,
    /// any small number does that, so such a fit is no evidence for the clock.
    fn is_at_boot(&self, group: &Group, reading: TimeScale) -> bool {
        const PARTS_OF_UPTIME: i128 = 100;
        let is_early = |covered: &Covered| {
            covered.clock == reading.clock
                && covered.first == 0
                && wanted(group, reading).last < covered.last / PARTS_OF_UPTIME
        };
        self.is_sampled_now && self.covered.iter().any(is_early)
    }

    fn is_within(&self, group: &Group, reading: TimeScale, reach: Span) -> bool {
        // The trace was read before the sample was taken, so no event can be later than the sample.
        let reach = if self.is_sampled_now { NEAR } else { reach };
        self.distance_ns(group, reading)
            .is_some_and(|ns| ns.abs() <= reach.as_f64())
    }
}

/// Returns the range of a group's stamps in one reading, in nanoseconds or ticks.
fn wanted(group: &Group, reading: TimeScale) -> WantedRange {
    let (clock, (first, last)) = (reading.clock, group.range(reading.unit));
    WantedRange { clock, first, last }
}

/// Lists the units to try for one clock. For the counter, `Nanoseconds` stands for ticks.
fn readings_on(clock: Clock, group: &Group, info: FormatInfo, given: Given) -> Vec<TimeScale> {
    let is_whole = group.decimals == 0;
    let is_counter = clock == Clock::Counter;
    let units = match (given.unit, info.unit) {
        (Some(given), _) => vec![given],
        (None, Some(TimeUnit::Nanoseconds)) => vec![TimeUnit::Nanoseconds],
        (None, Some(TimeUnit::Seconds)) if is_counter && is_whole => vec![TimeUnit::Nanoseconds],
        (None, Some(usual)) if is_counter => vec![TimeUnit::Nanoseconds, usual],
        (None, Some(usual)) => vec![usual],
        (None, None) if is_counter => vec![TimeUnit::Nanoseconds],
        (None, None) => TimeUnit::ALL.to_vec(),
    };
    units
        .into_iter()
        .map(|unit| TimeScale { clock, unit })
        .collect()
}

/// What is needed to decide the reading of one group of stamps.
struct Inference<'a> {
    group: &'a Group,
    info: FormatInfo,
    given: Given,
    basis: &'a Basis,
    /// The trace is taken to be from the recorded boot, however far it lies from the recording.
    is_trusted: bool,
}

impl Inference<'_> {
    fn readings(&self, clock: Clock) -> Vec<TimeScale> {
        match self.group.reading {
            Some(stated) => vec![stated],
            None => readings_on(clock, self.group, self.info, self.given),
        }
    }

    /// Returns the readings of `clock` that put the stamps within `reach` of the covered range.
    fn fitting(&self, clock: Clock, reach: Span) -> Vec<TimeScale> {
        let mut fitting = self.readings(clock);
        fitting.retain(|&reading| self.basis.is_within(self.group, reading, reach));
        // Any number of seconds is also a time just after the boot, in a finer unit.
        if self.group.decimals > 0
            && fitting
                .iter()
                .any(|reading| reading.unit == TimeUnit::Seconds)
        {
            fitting.retain(|reading| reading.unit == TimeUnit::Seconds);
        }
        fitting
    }

    /// Chooses the unit, where the clock is known.
    fn on_known_clock(&self, clock: Clock) -> Result<TimeScale> {
        let evidence = &self.basis.evidence;
        // A clock that was not sampled may still be in the logs.
        if clock != Clock::Counter && !evidence.is_log() && !evidence.is_known_only_from_logs(clock)
        {
            evidence.route(clock, Clock::Counter, evidence.first_cpu())?;
        }
        for reach in [NEAR, FARTHEST] {
            match &self.fitting(clock, reach)[..] {
                [] => {}
                [only] => return Ok(*only),
                several => {
                    let fitting = several.to_vec();
                    return Err(InferenceError::Unclear { fitting }.into());
                }
            }
        }
        let distance_ns = |reading: TimeScale| {
            self.basis
                .distance_ns(self.group, reading)
                .unwrap_or(f64::MAX)
        };
        let readings = self.readings(clock);
        // No unit fits. Prefer one that gives a date within ten years of the recording. Otherwise a
        // whole number is nanoseconds, and a fraction is seconds.
        let plainest = if self.group.decimals > 0 {
            readings[readings.len() - 1]
        } else {
            readings[0]
        };
        let is_date = |reading: &&TimeScale| {
            let years_ns = Span::from_secs(10 * 365 * 86_400).as_f64();
            clock.can_be_stepped() && distance_ns(**reading).abs() < years_ns
        };
        let reading = *readings.iter().find(is_date).unwrap_or(&plainest);
        if self.is_trusted || Covered::find(&self.basis.covered, clock).is_none() {
            return Ok(reading);
        }
        Err(InferenceError::Far {
            reading,
            distance_ns: distance_ns(reading),
            basis: self.basis.name(),
        }
        .into())
    }

    /// Returns the readings that fit, on any of `clocks`. Fails if none fits, or if they disagree.
    fn among_clocks(&self, clocks: &[Clock]) -> Result<Vec<TimeScale>> {
        let evidence = &self.basis.evidence;
        let devices = evidence.start.devices.iter().map(|device| device.clock);
        let devices = devices.filter(|_| self.info.unit.is_none());
        let mut fitting = Vec::new();
        // Nearly any large number is a value that the counter has had since the boot.
        let can_be_guessed = |clock: &Clock| *clock != Clock::Counter || !self.basis.is_sampled_now;
        for clock in clocks.iter().copied().chain(devices).filter(can_be_guessed) {
            fitting.extend(self.fitting(clock, NEAR));
        }
        // A date in seconds is also a time just after the boot, in a finer unit.
        if self.group.decimals > 0 && fitting.contains(&TimeScale::WALL_SECONDS) {
            fitting.retain(|reading| reading.unit == TimeUnit::Seconds);
        }
        let is_at_boot = |&reading: &TimeScale| self.basis.is_at_boot(self.group, reading);
        if fitting.iter().all(is_at_boot) {
            fitting.clear();
        }
        // ftrace's default clock is close to the other clocks that start at boot. If it was not
        // measured and one of them fits, it remains a candidate.
        let is_unmeasured = evidence.model(Clock::TraceLocal).is_none();
        let is_since_boot = |reading: &TimeScale| {
            reading.clock != Clock::Counter && !reading.clock.can_be_stepped()
        };
        if clocks.contains(&Clock::TraceLocal) && is_unmeasured && fitting.iter().any(is_since_boot)
        {
            fitting.insert(0, self.readings(Clock::TraceLocal)[0]);
        }
        let Some((&first, rivals)) = fitting.split_first() else {
            let basis = self.basis.name();
            return Err(InferenceError::NoFit { basis }.into());
        };
        if !rivals.iter().all(|&rival| self.agree(first, rival)) {
            return Err(InferenceError::Unclear { fitting }.into());
        }
        Ok(fitting)
    }

    /// Whether two readings put the first and the last stamp at the same moments, within
    /// `min(error bound, SAME_ANSWER)`.
    fn agree(&self, one: TimeScale, other: TimeScale) -> bool {
        let evidence = &self.basis.evidence;
        let Ok(route) = evidence.route(other.clock, one.clock, evidence.first_cpu()) else {
            return false;
        };
        let is_same = |value: i128| {
            route.convert(Timestamp(value)).is_ok_and(|routed| {
                let error = i128::from(routed.accuracy().ns().unwrap_or(0));
                (routed.value.0 - value).abs() <= error.min(SAME_ANSWER.0.into())
            })
        };
        let WantedRange { first, last, .. } = wanted(self.group, other);
        one.unit == other.unit && is_same(first) && is_same(last)
    }

    /// Returns the possible readings, the chosen one first, and the reason for the user.
    fn decide(&self) -> Result<(Vec<TimeScale>, String)> {
        if let Some(stated) = self.group.reading {
            return Ok((
                vec![self.on_known_clock(stated.clock)?],
                "as the file says".to_owned(),
            ));
        }
        if let Some(clock) = self.given.clock {
            return Ok((vec![self.on_known_clock(clock)?], "as given".to_owned()));
        }
        let inferred = self.among_clocks(self.info.clocks);
        if let Some((clock, reason)) = self.info.usual {
            let usual = self.on_known_clock(clock);
            let fits_no_other = matches!(
                inferred,
                Err(Error::Inference(InferenceError::NoFit { .. }))
            );
            if usual.is_ok() || fits_no_other {
                return Ok((vec![usual?], reason.to_owned()));
            }
        }
        let readings = inferred?;
        let reason = match &readings[1..] {
            [] => format!("the only clock that puts it inside {}", self.basis.name()),
            rivals => format!(
                "which puts it inside {}; {} would give the same",
                self.basis.name(),
                listed(rivals)
            ),
        };
        Ok((readings, reason))
    }
}

impl Trace {
    /// Returns, for each group of stamps, its range in every reading that it may have. The caller
    /// uses these to pick the recordings that cover the trace.
    pub fn wanted(&self, given: Given) -> Vec<Vec<WantedRange>> {
        let info = self.format.info();
        let usual = info.usual.map(|(clock, _)| clock);
        let clocks: Vec<Clock> = match given.clock {
            Some(clock) => vec![clock],
            None => usual
                .into_iter()
                .chain(info.clocks.iter().copied())
                .collect(),
        };
        let ranges = |group: &Group| {
            let readings = match group.reading {
                Some(stated) => vec![stated],
                None => clocks
                    .iter()
                    .flat_map(|&clock| readings_on(clock, group, info, given))
                    .collect(),
            };
            readings
                .into_iter()
                .map(|reading| wanted(group, reading))
                .collect()
        };
        self.survey.groups.iter().map(ranges).collect()
    }

    /// Fails if this is a kernel log, and most of its lines are not among `logged`: the sorted times of the lines that
    /// this machine's kernel still has. Lines from before the first of those show nothing.
    pub fn ensure_among(
        &self,
        decisions: &[Decision],
        logged: impl FnOnce() -> Vec<Nanos>,
    ) -> Result<()> {
        let reading = decisions[0].readings[0];
        let is_journal = self.format.alternative_clock().is_some();
        if !self.format.is_kernel_log() || is_journal || reading.clock != Clock::Perf {
            return Ok(());
        }
        let (logged, mut found, mut missing) = (logged(), 0_u64, 0_u64);
        self.format.stamps(&self.source, &mut |event| {
            let time = Nanos(saturate(event.stamp.number.value(reading.unit)));
            match logged.binary_search(&time) {
                // The first lines of every boot are at zero.
                Ok(_) => found += u64::from(time > Nanos(0)),
                Err(place) => missing += u64::from(place > 0),
            }
            Ok(())
        })?;
        if missing > found {
            let sign = "its lines are not in this machine's kernel log".to_owned();
            return Err(InferenceError::OtherBoot(sign).into());
        }
        Ok(())
    }

    /// Fails if a capture lies outside the recording, and would lie inside it if its times were on TAI.
    fn ensure_not_tai(&self, group: &Group, basis: &Basis) -> Result<()> {
        let Some(unit) = self.unit_if_capture() else {
            return Ok(());
        };
        let clock = Clock::Realtime;
        let fits =
            |offset| basis.is_within(&Group { offset, ..*group }, TimeScale { clock, unit }, NEAR);
        if !fits(group.offset) && fits(group.offset - TAI_MINUS_UTC) {
            let after = "the recording";
            return Err(InferenceError::LooksLikeTai { after }.into());
        }
        Ok(())
    }

    /// Decides the clock and unit of each group of stamps. With `force`, signs that the trace is
    /// from another boot are ignored.
    pub fn decide(&self, given: Given, basis: &Basis, force: bool) -> Result<Vec<Decision>> {
        let (groups, info) = (&self.survey.groups, self.format.info());
        let rival = self.format.alternative_clock();
        if let Some(clock) = given.clock
            && rival.is_none()
            && let Some(stated) = groups[0].reading
            && groups
                .iter()
                .all(|group| group.reading.is_some_and(|own| own.clock != clock))
        {
            let (stated, given) = (stated.clock, clock);
            return Err(InferenceError::OtherClock { stated, given }.into());
        }
        // `boot_match` compares times on the format's usual clock, so it cannot judge a retimed copy.
        let is_on_own_clock = given
            .clock
            .zip(info.usual)
            .is_none_or(|(given, (usual, _))| given == usual);
        let mut is_trusted = force;
        if is_on_own_clock && !force {
            match self.format.boot_match(&self.source, &basis.evidence)? {
                BootMatch::OtherBoot(sign) => return Err(InferenceError::OtherBoot(sign).into()),
                BootMatch::SameBoot => is_trusted = true,
                BootMatch::Unknown => {}
            }
        }
        self.ensure_one_wall_clock(given)?;
        let mut decisions = Vec::new();
        for group in groups {
            if given.clock.is_none() && !force {
                self.ensure_not_tai(group, basis)?;
            }
            // Without a recording, numbers that can be dates are never fitted to another clock.
            let mut info = info;
            if basis.is_sampled_now
                && let Some((_, reason)) = self.wall_reading(group, given)?
            {
                info.usual.get_or_insert((Clock::Realtime, reason));
                info.clocks = &[];
            }
            // If the stated clock depends on the tool's version, the user's clock either confirms it
            // (and then applies to that group alone) or overrules it.
            let (mut believed, mut given) = (*group, given);
            if rival.is_some() && given.clock.is_some() {
                let is_stated = |own: &Group| own.reading.map(|own| own.clock) == given.clock;
                if groups.iter().any(is_stated) {
                    given.clock = given.clock.filter(|_| is_stated(group));
                } else {
                    believed.reading = None;
                }
            }
            let (mut readings, mut reason) = Inference {
                group: &believed,
                info,
                given,
                basis,
                is_trusted,
            }
            .decide()?;
            if let Some(clock) = rival.filter(|_| group.reading.is_some() && given.clock.is_none())
            {
                readings.push(TimeScale {
                    clock,
                    ..readings[0]
                });
                reason = format!(
                    "as the kernel's lines are, unless systemd 256 or later put them on {clock}"
                );
            }
            let decision = Decision {
                group: *group,
                readings,
                reason,
            };
            let is_cut_to_period =
                given.has_period && decision.readings[0].clock == Clock::Realtime;
            if !force && !is_cut_to_period {
                stray::refuse(self, &decision, &basis.evidence)?;
            }
            decisions.push(decision);
        }
        Ok(decisions)
    }
}
