//! Which clock a trace is on: the one that it or the user names, or else the one that puts its
//! events inside the recording.

use super::{
    Trace,
    format::{BootMatch, FormatInfo},
    group::Group,
    stray,
};
pub use super::{group::Decision, options::Given};
use crate::{
    base::{
        Clock, Error, Result, Span, TimeScale, TimeUnit, Timestamp,
        error::{InferenceError, listed},
    },
    evidence::Evidence,
    recording::folder::Wanted,
    values::plausible::Covered,
};

/// A clock is inferred only if it puts the events this near to the recording.
const NEAR: Span = Span::SECOND;
/// One that is known may put them this far. Beyond, a reboot may well lie between the two.
const FARTHEST: Span = Span::from_secs(60);
/// Two clocks that differ by more give different answers, even where the bounds are wider.
const SAME_ANSWER: Span = Span(10_000);

/// What traces are converted by.
pub struct Basis {
    pub evidence: Evidence,
    covered: Vec<Covered>,
    /// It was sampled just now, and stands for all of this boot so far.
    is_sampled_now: bool,
}

impl Basis {
    pub fn recorded(evidence: Evidence) -> Self {
        Self {
            covered: Covered::by_models(&evidence),
            evidence,
            is_sampled_now: false,
        }
    }

    pub fn glanced(evidence: Evidence) -> Self {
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

    /// How far the stamps are after what is covered, or before it if negative.
    fn distance_ns(&self, group: &Group, reading: TimeScale) -> Option<f64> {
        let covered = Covered::find(&self.covered, reading.clock)?;
        let Wanted { first, last, .. } = wanted(group, reading);
        Some(covered.range_distance_ns(first, last))
    }

    /// Any small number is a time just after the boot, so in a glance that is no sign of a clock.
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
        // Nothing that has been read can have happened after a glance.
        let reach = if self.is_sampled_now { NEAR } else { reach };
        self.distance_ns(group, reading)
            .is_some_and(|ns| ns.abs() <= reach.as_f64())
    }
}

fn wanted(group: &Group, reading: TimeScale) -> Wanted {
    Wanted {
        clock: reading.clock,
        first: group.least.value(reading.unit),
        last: group.greatest.value(reading.unit),
    }
}

/// The ways in which the numbers could be times of one clock.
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

/// The judgement of one group of stamps.
struct Inference<'a> {
    group: &'a Group,
    info: FormatInfo,
    given: Given,
    basis: &'a Basis,
    /// The trace is to be taken for one of this boot, however far from the recording.
    is_trusted: bool,
}

impl Inference<'_> {
    fn readings(&self, clock: Clock) -> Vec<TimeScale> {
        match self.group.reading {
            Some(stated) => vec![stated],
            None => readings_on(clock, self.group, self.info, self.given),
        }
    }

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

    /// The reading of a clock that is known. Only its unit is open.
    fn on_known_clock(&self, clock: Clock) -> Result<TimeScale> {
        let evidence = &self.basis.evidence;
        // A clock that was not sampled may still be in the logs.
        if clock != Clock::Counter && !evidence.is_log() && !evidence.logs_tell_of(clock) {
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
        // A whole number is nanoseconds and a fraction is seconds, unless something speaks against it.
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

    fn among_clocks(&self, clocks: &[Clock]) -> Result<Vec<TimeScale>> {
        let evidence = &self.basis.evidence;
        let devices = evidence.start.devices.iter().map(|device| device.clock);
        let devices = devices.filter(|_| self.info.unit.is_none());
        let mut fitting = Vec::new();
        for clock in clocks.iter().copied().chain(devices) {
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
        // ftrace's default clock is near the others, so a fit does not show that it is not meant.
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

    /// Whether two readings put both ends of the trace at the same moments, as far as can be told.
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
        let Wanted { first, last, .. } = wanted(self.group, other);
        one.unit == other.unit && is_same(first) && is_same(last)
    }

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
    /// For each group of its stamps, their range in every reading that they may have.
    pub fn wanted(&self, given: Given) -> Vec<Vec<Wanted>> {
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

    /// With `force`, no sign of another boot counts.
    pub fn decide(&self, given: Given, basis: &Basis, force: bool) -> Result<Vec<Decision>> {
        let (groups, info) = (&self.survey.groups, self.format.info());
        let rival = self.format.rival_clock();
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
        // What a trace shows of its boot is in times of its own clock.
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
        let mut decisions = Vec::new();
        for group in groups {
            // Where a file's word is in doubt, the user either confirms it or overrules it.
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
            if !force {
                stray::refuse(self, &decision, &basis.evidence)?;
            }
            decisions.push(decision);
        }
        Ok(decisions)
    }
}
