//! The thread that reads the clocks and keeps a page current.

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
    history::{History, LEAD, Reading, SHORTEST_PERIOD},
    page::{Page, Reason},
    skew::Surveyor,
};
use crate::{
    base::Span,
    capture::{StepAlarm, SystemClocks, current_clocksource, sys::counter},
    evidence::clocksource::{self, Oscillator},
    recording::observation::Sample,
};

/// How long a start waits for the CPUs to be compared while the counter is the clocksource. The
/// comparison goes on after that: each CPU's clocks follow its own counter, so no time is false.
const SURVEY_PATIENCE: Duration = Duration::from_millis(25);
/// How long it waits otherwise, and for a line. Without a line, readers get errors until there is one.
const PATIENCE: Duration = Duration::from_secs(2);
/// Clocks that stand still for this long run on timer interrupts.
const COARSE: Span = Span::MILLISECOND;

/// Dropping it makes the thread close the page and end, within a period. It does not wait for
/// that: in the child of a fork there is no thread.
#[derive(Debug)]
pub struct Refresher {
    is_stopped: Arc<AtomicBool>,
}

impl Refresher {
    /// Returns once the page converts.
    pub fn start(page: Arc<Page>, clocks: SystemClocks) -> io::Result<(Self, JoinHandle<()>)> {
        let started = Instant::now();
        let mut worker = Worker::new(page, clocks)?;
        let runs_on_counter = Oscillator::of(&current_clocksource()) == Oscillator::Counter;
        loop {
            let is_surveyed = worker.surveyor.has_made_round()
                || (runs_on_counter && started.elapsed() >= SURVEY_PATIENCE);
            let is_current = worker.refresh() && worker.history.has_line();
            if (is_current && is_surveyed) || started.elapsed() >= PATIENCE {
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
    /// The clocksource's.
    resolution: Span,
    alarm: StepAlarm,
    was_set: bool,
    surveyor: Surveyor,
}

impl Worker {
    fn new(page: Arc<Page>, clocks: SystemClocks) -> io::Result<Self> {
        Ok(Self {
            history: History::new(page),
            clocks,
            resolution: look_up_resolution(),
            alarm: StepAlarm::new()?,
            was_set: false,
            surveyor: Surveyor::start()?,
        })
    }

    fn run(mut self, is_stopped: &AtomicBool) {
        while !is_stopped.load(Ordering::Relaxed) {
            self.wait(self.history.pause());
            self.refresh();
        }
        self.history.close();
    }

    /// A step or a resume ends it early, so that lines which they made false are soon withdrawn.
    fn wait(&mut self, pause: Span) {
        let began = Instant::now();
        self.was_set |= self.alarm.wait(pause.to_duration());
        if let Some(rest) = SHORTEST_PERIOD.to_duration().checked_sub(began.elapsed()) {
            thread::sleep(rest);
        }
    }

    /// Returns whether the reading was taken in.
    fn refresh(&mut self) -> bool {
        let had_line = self.history.has_line();
        let reading = self.read();
        let is_taken = self.history.refresh(&reading, counter::read);
        if is_taken {
            self.was_set = false;
        }
        // A suspend or a jump may have parted the CPUs, or have come with another clocksource.
        let has_broken = had_line && !self.history.has_line();
        if has_broken {
            self.surveyor.ask_for_round();
        }
        if has_broken || self.resolution >= COARSE {
            self.resolution = look_up_resolution();
        }
        is_taken
    }

    fn read(&mut self) -> Reading {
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
        let unfit = if self.resolution >= COARSE {
            Some(Reason::CoarseClocksource)
        } else {
            self.surveyor
                .are_out_of_step()
                .then_some(Reason::CpusOutOfStep)
        };
        Reading {
            began,
            offsets,
            monotonic,
            raw,
            was_set: self.was_set,
            unfit,
        }
    }
}

fn look_up_resolution() -> Span {
    clocksource::resolution(&current_clocksource())
}
