//! One recording among several. Only its first seconds are read when it is opened, which tell its boot
//! and where it begins on each clock. A poll is a reading of the kernel's clock state, of which a
//! recording has several a second.

use std::{
    cell::Cell,
    collections::BTreeMap,
    fs::File,
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, Read},
    path::{Path, PathBuf},
};

use crate::{
    base::{Clock, Nanos, error::FolderError, identity::Boot},
    recording::{
        damage::{self, Damage},
        input::{self, Kind},
        mcap,
        observation::{Batch, Observation, Poll, Sample, SampleSource, Start},
        trail::TrailFinder,
    },
};

/// `watch` names each file with this prefix, a serial number and the time.
pub const WATCH_PREFIX: &str = "clockcorr-watch-";
/// The number of polls to read on opening. They span a sample of every clock, even at one sample a
/// second.
const POLLS_READ: usize = 25;

#[derive(Clone, Debug)]
pub struct FolderFile {
    pub path: PathBuf,
    pub start: Start,
    pub boot: Boot,
    /// REALTIME at its first poll.
    pub wall: Option<Nanos>,
    /// The serial number in its name, if `watch` wrote it. Such a file lasts until the next one begins,
    /// unless `watch` was stopped or a file between them was removed.
    pub serial: Option<u64>,
    /// Each clock's value at the start, to within a fraction of a second.
    pub(super) firsts: BTreeMap<Clock, i128>,
    /// The counter's rough rate, if two samples were read.
    pub(super) ticks_per_ns: Option<f64>,
}

/// The serial number in the name of a file that `watch` wrote.
pub fn serial_in(name: &str) -> Option<u64> {
    name.strip_prefix(WATCH_PREFIX)?
        .split_once('-')?
        .0
        .parse()
        .ok()
}

/// What the first seconds of a recording show.
#[derive(Default)]
struct Head {
    start: Start,
    first_poll: Option<Poll>,
    polls: usize,
    /// The first and the last sample of each clock.
    samples: BTreeMap<Clock, [Sample; 2]>,
}

impl Head {
    fn push(&mut self, observation: Observation) {
        match observation {
            Observation::Start(start) => self.start = *start,
            Observation::Poll(poll) => {
                self.first_poll.get_or_insert(*poll);
                self.polls += 1;
            }
            Observation::Samples(Batch {
                clock,
                source,
                samples,
            }) if source != SampleSource::ProbeClockOnly => {
                for sample in samples {
                    self.samples.entry(clock).or_insert([sample; 2])[1] = sample;
                }
            }
            _ => {}
        }
    }

    fn ticks_per_ns(&self) -> Option<f64> {
        let [first, last] = self.samples.get(&Clock::Monotonic)?;
        let rate = last.counter.ticks_since(first.counter) / last.at.since(first.at).as_f64();
        (rate.is_finite() && rate > 0.0).then_some(rate)
    }

    fn firsts(&self) -> BTreeMap<Clock, i128> {
        let started = self.start.at;
        let mut firsts = BTreeMap::new();
        for (&clock, [first, _]) in &self.samples {
            firsts.insert(clock, first.before.plus(started.since(first.at)).0.into());
        }
        if let Some([first, _]) = self.samples.get(&Clock::Monotonic) {
            firsts.insert(Clock::Counter, first.counter.0.into());
        }
        if let Some(Poll { offsets, .. }) = &self.first_poll {
            for (clock, offset) in [
                (Clock::Boottime, offsets.boottime),
                (Clock::Realtime, offsets.realtime),
                (Clock::Tai, offsets.tai),
            ] {
                firsts.insert(clock, started.plus(offset.middle()).0.into());
            }
        }
        firsts
    }
}

/// Reads a file, and reports its end as soon as the flag is set.
struct Until<'a>(&'a File, &'a Cell<bool>);

impl Read for Until<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        if self.1.get() {
            return Ok(0);
        }
        self.0.read(bytes)
    }
}

impl FolderFile {
    pub(super) fn open(path: &Path) -> Result<Self, FolderError> {
        let file = File::open(path).map_err(|error| FolderError::unreadable(path, error))?;
        let (kind, start) =
            input::recognise(&mut &file).map_err(|error| FolderError::unreadable(path, error))?;
        if kind != Kind::Recording {
            return Err(FolderError::NotARecording(path.to_owned()));
        }
        let is_enough = Cell::new(false);
        let (mut head, mut trail) = (Head::default(), TrailFinder::default());
        let damage = mcap::read(start.chain(Until(&file, &is_enough)), |observation| {
            if !is_enough.get() {
                trail.push(&observation);
                head.push(observation);
                is_enough.set(head.polls >= POLLS_READ);
            }
        })
        .map_err(|error| FolderError::unreadable(path, error))?;

        let poll = head.first_poll.as_ref();
        // A file whose start is lost begins at its first poll.
        if head.start == Start::default() {
            head.start.at = poll.map_or(Nanos(0), |poll| poll.at);
        }
        let mut digest = DefaultHasher::new();
        path.hash(&mut digest);
        let wall_offset = poll.map(|poll| poll.offsets.realtime);
        let trail = trail.finish(damage.as_ref());
        Ok(Self {
            path: path.to_owned(),
            boot: Boot::new(head.start.boot.clone(), wall_offset, digest.finish(), trail),
            wall: poll.map(Poll::wall_time),
            serial: path.file_name().and_then(|name| serial_in(name.to_str()?)),
            firsts: head.firsts(),
            ticks_per_ns: head.ticks_per_ns(),
            start: head.start,
        })
    }

    /// Passes on all its observations, and returns what is wrong with it.
    pub fn read(&self, sink: impl FnMut(Observation)) -> Result<Option<Damage>, FolderError> {
        let path = &self.path;
        let file = File::open(path).map_err(|error| FolderError::unreadable(path, error))?;
        let is_being_written = damage::is_being_written(&file);
        let damage =
            mcap::read(file, sink).map_err(|error| FolderError::unreadable(path, error))?;
        if is_being_written {
            return Ok(damage.map(Damage::while_being_written));
        }
        Ok(damage)
    }

    /// Reads the whole file, and returns its last poll.
    pub(super) fn last_poll(&self) -> Result<Option<Poll>, FolderError> {
        let mut last = None;
        self.read(|observation| {
            if let Observation::Poll(poll) = observation {
                last = Some(*poll);
            }
        })?;
        Ok(last)
    }

    /// Reads the whole file, and returns the least value that each clock showed.
    #[cfg(feature = "traces")]
    pub(super) fn least_values(&self) -> Result<BTreeMap<Clock, i128>, FolderError> {
        let mut all = BTreeMap::new();
        let mut lower = |clock: Clock, value: Option<i128>| {
            if let Some(value) = value {
                let least = all.entry(clock).or_insert(value);
                *least = value.min(*least);
            }
        };
        self.read(|observation| match observation {
            Observation::Samples(batch) if batch.source != SampleSource::ProbeClockOnly => {
                let times = batch.samples.iter().map(|sample| sample.before.0);
                lower(batch.clock, times.min().map(i128::from));
                let counters = batch.samples.iter().map(|sample| sample.counter.0);
                lower(Clock::Counter, counters.min().map(i128::from));
            }
            Observation::Poll(poll) => {
                let tai = poll.at.plus(poll.offsets.tai.middle());
                lower(Clock::Realtime, Some(poll.wall_time().0.into()));
                lower(Clock::Tai, Some(tai.0.into()));
            }
            _ => {}
        })?;
        Ok(all)
    }

    /// The file's name, without its folder.
    pub fn name(&self) -> String {
        let name = self.path.file_name().unwrap_or_default();
        name.to_string_lossy().into_owned()
    }
}
