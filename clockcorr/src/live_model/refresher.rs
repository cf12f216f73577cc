//! The thread that keeps a live model current. It takes a [`Snapshot`] of the system clocks at
//! intervals, and gives it to [`History`], which publishes *lines* (linear conversions from the
//! counter to each clock) in the [`Page`] that readers use.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use super::{
    background,
    history::{History, LEAD, SHORTEST_PERIOD, Snapshot},
    page::{Page, Reason},
    skew::SkewMonitor,
};
use crate::{
    base::Span,
    capture::{StepAlarm, SystemClocks, current_clocksource, sys::counter},
    evidence::clocksource::{self, Oscillator},
    recording::observation::Sample,
};

/// How long a start waits for the CPUs to be compared while the counter is the clocksource. The
/// comparison goes on after that: each CPU's clocks follow its own counter, so no time is false.
const SKEW_PATIENCE: Duration = Duration::from_millis(25);
/// The longest that a start waits, for the first line and for the CPUs to be compared. If it gives up,
/// readers get errors until there is a line.
const PATIENCE: Duration = Duration::from_secs(2);
/// A clocksource whose resolution is this coarse, or coarser, runs on timer interrupts.
const COARSE: Span = Span::MILLISECOND;

/// A handle on the thread. Dropping the handle makes the thread mark the page as stale and end,
/// within one refresh period. The drop does not wait for the thread, because the child of a fork has
/// none.
#[derive(Debug)]
pub struct Refresher {
    is_stopped: Arc<AtomicBool>,
}

impl Refresher {
    /// Starts the thread. Returns once the page can convert, or after [`PATIENCE`].
    pub fn start(page: Arc<Page>, clocks: SystemClocks) -> io::Result<(Self, JoinHandle<()>)> {
        let started = Instant::now();
        let mut worker = Worker::new(page, clocks)?;
        let runs_on_counter = Oscillator::of(&current_clocksource()) == Oscillator::Counter;
        loop {
            let is_compared = worker.skew.has_made_round()
                || (runs_on_counter && started.elapsed() >= SKEW_PATIENCE);
            let is_current = worker.refresh() && worker.history.has_line();
            if (is_current && is_compared) || started.elapsed() >= PATIENCE {
                break;
            }
            worker.wait(SHORTEST_PERIOD);
        }

        let is_stopped = Arc::new(AtomicBool::new(false));
        let own = Arc::clone(&is_stopped);
        let thread = background::spawn("clockcorr-live", move || worker.run(&own))?;
        // The first line starts a moment after it is published.
        thread::sleep(LEAD.to_duration());
        Ok((Self { is_stopped }, thread))
    }
}

impl Drop for Refresher {
    fn drop(&mut self) {
        self.is_stopped.store(true, Ordering::Relaxed);
    }
}

struct Worker {
    history: History,
    clocks: SystemClocks,
    /// The resolution of the current clocksource.
    resolution: Span,
    alarm: StepAlarm,
    /// Whether `alarm` has rung since the last snapshot that the history accepted.
    was_set: bool,
    skew: SkewMonitor,
}

impl Worker {
    fn new(page: Arc<Page>, clocks: SystemClocks) -> io::Result<Self> {
        Ok(Self {
            history: History::new(page),
            clocks,
            resolution: look_up_resolution(),
            alarm: StepAlarm::new()?,
            was_set: false,
            skew: SkewMonitor::start()?,
        })
    }

    fn run(mut self, is_stopped: &AtomicBool) {
        while !is_stopped.load(Ordering::Relaxed) {
            self.wait(self.history.pause());
            self.refresh();
        }
        self.history.close();
    }

    /// Sleeps for `pause`. A step or a resume cuts the sleep short, though not below
    /// [`SHORTEST_PERIOD`], so that the lines which it made false are soon withdrawn.
    fn wait(&mut self, pause: Span) {
        let began = Instant::now();
        self.was_set |= self.alarm.wait(pause.to_duration());
        if let Some(rest) = SHORTEST_PERIOD.to_duration().checked_sub(began.elapsed()) {
            thread::sleep(rest);
        }
    }

    /// Takes a snapshot, and returns whether the history accepted it.
    fn refresh(&mut self) -> bool {
        let had_line = self.history.has_line();
        let snapshot = self.read();
        let is_accepted = self.history.refresh(&snapshot, counter::read);
        if is_accepted {
            self.was_set = false;
        }
        // A suspend or a jump may have put the CPUs' counters out of step, or changed the clocksource.
        let has_broken = had_line && !self.history.has_line();
        if has_broken {
            self.skew.ask_for_round();
        }
        if has_broken || self.resolution >= COARSE {
            self.resolution = look_up_resolution();
        }
        is_accepted
    }

    fn read(&mut self) -> Snapshot {
        let (began, first) = (counter::read(), self.clocks.now());
        let offsets = self.clocks.offsets_once();
        let [monotonic, raw] = [libc::CLOCK_MONOTONIC, libc::CLOCK_MONOTONIC_RAW]
            .map(|clock| self.clocks.bracket(clock));
        // Only a coarse clock stands still for so many reads.
        if monotonic.after == first {
            self.resolution = look_up_resolution();
        }
        let [monotonic, raw] = [monotonic, raw].map(|read| {
            let sample = Sample {
                counter: read.counter,
                before: read.before.min(read.after),
                after: read.before.max(read.after),
                ..Sample::default()
            };
            sample.widened(self.resolution)
        });
        let unusable = if self.resolution >= COARSE {
            Some(Reason::CoarseClocksource)
        } else {
            self.skew.are_out_of_step().then_some(Reason::CpusOutOfStep)
        };
        Snapshot {
            began,
            offsets,
            monotonic,
            raw,
            was_set: self.was_set,
            unusable,
        }
    }
}

fn look_up_resolution() -> Span {
    clocksource::resolution(&current_clocksource())
}
