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
    history::{History, Knot, LEAD, Reading, SHORTEST_PERIOD},
    page::Page,
    surveyor::Surveyor,
};
use crate::{
    base::{Interval, Span},
    capture::{StepAlarm, SystemClocks, current_clocksource, sys::counter},
    evidence::clocksource::{self, Oscillator},
};

/// How long a start waits for the CPUs to be compared while the counter is the clocksource. The
/// comparison goes on after that: each CPU's clocks follow its own counter, so no time is false.
const SURVEY_PATIENCE: Duration = Duration::from_millis(25);
/// How long it waits otherwise, and for a line. Without a line, readers get errors until there is one.
const PATIENCE: Duration = Duration::from_secs(2);
/// How often the clocksource is looked up.
const LOOK_UP_INTERVAL: Duration = Duration::from_secs(5);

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
    /// The clocksource's, and when that was looked up.
    resolution: (Span, Instant),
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
        let is_taken = self.history.refresh(&self.read(), counter::read);
        if is_taken {
            self.was_set = false;
        }
        // A suspend or a jump may have parted the CPUs, and a coarse clocksource begins with one.
        let has_broken = had_line && !self.history.has_line();
        if has_broken {
            self.surveyor.ask_for_round();
        }
        if has_broken || self.resolution.1.elapsed() >= LOOK_UP_INTERVAL {
            self.resolution = look_up_resolution();
        }
        is_taken
    }

    fn read(&self) -> Reading {
        let knot = |clock| {
            let bracketed = self.clocks.bracket(clock);
            Knot {
                counter: bracketed.counter,
                time: Interval::between(bracketed.before, bracketed.after).widen(self.resolution.0),
            }
        };
        Reading {
            began: counter::read(),
            offsets: self.clocks.offsets_once(),
            monotonic: knot(libc::CLOCK_MONOTONIC),
            raw: knot(libc::CLOCK_MONOTONIC_RAW),
            was_set: self.was_set,
            are_cpus_out_of_step: self.surveyor.are_out_of_step(),
        }
    }
}

fn look_up_resolution() -> (Span, Instant) {
    (
        clocksource::resolution(&current_clocksource()),
        Instant::now(),
    )
}
