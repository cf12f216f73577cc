//! Joins the files of one boot into the observations of one recording.
//!
//! `watch` repeats the last seconds of each file in the next, and `record` may run at the same time.
//! Where files overlap, only the earlier file's observations are passed on.

use std::collections::{BTreeMap, VecDeque};

use super::{BootFiles, FILES_COMPARED, FolderFile};
use crate::{
    base::{Clock, Interval, Nanos, error::FolderError, trail::Trail},
    recording::{
        damage::{Damage, DamageKind},
        observation::{Backend, CounterReader, Hooks, Observation, SampleSource, Start},
        trail::TrailFinder,
    },
};

/// How many observations without a time (log lines, errors and scans) are remembered, to recognise them
/// when the next file repeats them.
const REMEMBERED: usize = 16_384;

/// A kind of observation that recurs in order of time, so that a repeat is recognised by its time.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
enum Series {
    Samples((Clock, SampleSource)),
    Exchanges(Clock),
    Readings(Clock),
    Calls,
    Polls,
    Pages,
    Syncs,
}

#[derive(Default)]
struct Joiner {
    /// The latest time of each series in the earlier files.
    covered: BTreeMap<Series, Nanos>,
    /// The latest time of each series so far, including the file that is being read.
    reached: BTreeMap<Series, Nanos>,
    /// The latest observations that have no time of their own.
    untimed: VecDeque<Observation>,
    /// Whether to drop the eBPF probe's samples, which are of no use if only some files have them.
    drops_probe: bool,
    end: Option<Nanos>,
}

impl Joiner {
    fn is_new(&mut self, series: Series, at: Nanos) -> bool {
        let reached = self.reached.entry(series).or_insert(at);
        *reached = at.max(*reached);
        self.covered
            .get(&series)
            .is_none_or(|&covered| at > covered)
    }

    /// Returns the part of an observation that no earlier file had, if there is any.
    fn new_part(&mut self, mut observation: Observation) -> Option<Observation> {
        let is_new = match &mut observation {
            Observation::Start(_) => false,
            Observation::Thinned(_) => true,
            Observation::End { at } => {
                self.end = self.end.max(Some(*at));
                false
            }
            Observation::Samples(batch)
                if self.drops_probe && batch.series().1 == SampleSource::Probe =>
            {
                false
            }
            Observation::Samples(batch) => {
                let series = Series::Samples(batch.series());
                batch
                    .samples
                    .retain(|sample| self.is_new(series, sample.at));
                !batch.samples.is_empty()
            }
            Observation::Poll(poll) => {
                self.end = self.end.max(Some(poll.at));
                self.is_new(Series::Polls, poll.at)
            }
            Observation::Exchange(exchange) => {
                self.is_new(Series::Exchanges(exchange.clock), exchange.at)
            }
            Observation::TimeReading(reading) => {
                self.is_new(Series::Readings(reading.clock), reading.during.max)
            }
            // Two recorders that run at once see the same call return a moment apart.
            Observation::ClockCall(call) => {
                let is_new = self.is_new(Series::Calls, call.during.min);
                self.is_new(Series::Calls, call.during.max) && is_new
            }
            Observation::Userpage(reading) => self.is_new(Series::Pages, reading.at),
            Observation::CpuSync(sync) => self.is_new(Series::Syncs, sync.at),
            _ => self.remember(&observation),
        };
        is_new.then_some(observation)
    }

    /// Remembers an observation that has no time, and returns whether it is new.
    fn remember(&mut self, observation: &Observation) -> bool {
        if self.untimed.contains(observation) {
            return false;
        }
        if self.untimed.len() == REMEMBERED {
            self.untimed.pop_front();
        }
        self.untimed.push_back(observation.clone());
        true
    }
}

/// The trails of the latest files, which tell clones of one guest apart. The files were sorted into
/// boots by their first readings alone, and may contradict each other later.
#[derive(Default)]
struct Trails<'a>(VecDeque<(&'a FolderFile, Trail)>);

impl<'a> Trails<'a> {
    fn add(&mut self, part: &'a FolderFile, trail: Trail) -> Result<(), FolderError> {
        if let Some((other, _)) = self.0.iter().find(|(_, own)| own.contradicts(&trail)) {
            return Err(FolderError::Clones(other.path.clone(), part.path.clone()));
        }
        if self.0.len() == FILES_COMPARED {
            self.0.pop_front();
        }
        self.0.push_back((part, trail));
        Ok(())
    }
}

impl BootFiles {
    /// Merges the files' [`Start`]s, so that the result claims only what holds for every file, such as
    /// the longest sampling period.
    fn joint_start(&self) -> Start {
        let mut known = self
            .0
            .iter()
            .map(|part| &part.start)
            .filter(|start| !start.version.is_empty());
        let mut joint = known.next().unwrap_or(&self.0[0].start).clone();
        joint.at = self.0[0].start.at;
        for start in known {
            joint.period_ns = joint.period_ns.max(start.period_ns);
            joint.slow_period_ns = joint.slow_period_ns.max(start.slow_period_ns);
            joint.trace_period_ns = joint.trace_period_ns.max(start.trace_period_ns);
            joint.cpus.0.extend(start.cpus.iter());
            joint.rtc = joint.rtc.or(start.rtc.clone());
            joint.rtc_keeps_utc = joint.rtc_keeps_utc.or(start.rtc_keeps_utc);
            joint.labels.extend(start.labels.clone());
            joint.max_offset_ns = start.max_offset_ns;
            if joint.host_clocks.is_empty() {
                joint.host_clocks.clone_from(&start.host_clocks);
            }
            if start.hooks.is_none() || matches!(start.hooks, Some(Hooks::None { .. })) {
                joint.hooks.clone_from(&start.hooks);
            }
            for device in &start.devices {
                match joint
                    .devices
                    .iter_mut()
                    .find(|known| known.clock == device.clock)
                {
                    Some(known) => known.period_ns = known.period_ns.max(device.period_ns),
                    None => joint.devices.push(device.clone()),
                }
            }
            for server in &start.servers {
                let mut known = joint.servers.iter_mut();
                match known.find(|known| known.clock == server.clock) {
                    Some(known) => known.period_ns = known.period_ns.min(server.period_ns),
                    None => joint.servers.push(server.clone()),
                }
            }
            let readers = [joint.counter_reader, start.counter_reader];
            if readers[0] != readers[1] && readers.contains(&CounterReader::Userspace) {
                joint.counter_reader = CounterReader::Userspace;
                joint.backend = Backend::User;
                joint.period_ns = joint.slow_period_ns;
            }
        }
        joint
    }

    /// Passes on the observations, and returns what is wrong with the worst of the files.
    pub fn read(&self, mut sink: impl FnMut(Observation)) -> Result<Option<Damage>, FolderError> {
        if let [only] = &self.0[..] {
            return only.read(sink);
        }
        let start = self.joint_start();
        let mut joiner = Joiner {
            drops_probe: start.counter_reader == CounterReader::Userspace,
            ..Joiner::default()
        };
        sink(Observation::Start(Box::new(start)));
        let mut worst: Option<Damage> = None;
        let mut trails = Trails::default();
        for part in &self.0 {
            if let Some(end) = joiner.end.filter(|&end| end < part.start.at) {
                let during = Interval::between(end, part.start.at);
                sink(Observation::Pause { during });
            }
            let mut trail = TrailFinder::default();
            let damage = part.read(|observation| {
                trail.push(&observation);
                if let Some(new_part) = joiner.new_part(observation) {
                    sink(new_part);
                }
            })?;
            trails.add(part, trail.finish(damage.as_ref()))?;
            joiner.covered = joiner.reached.clone();
            if let Some(damage) = damage
                && worst
                    .as_ref()
                    .is_none_or(|worst| severity(worst.kind) < severity(damage.kind))
            {
                let file = Some(part.name());
                worst = Some(Damage { file, ..damage });
            }
        }
        if let Some(at) = joiner.end {
            sink(Observation::End { at });
        }
        Ok(worst)
    }
}

fn severity(kind: DamageKind) -> u8 {
    match kind {
        DamageKind::InProgress => 0,
        DamageKind::CutOff | DamageKind::Unwritten => 1,
        DamageKind::Corrupt => 2,
    }
}
