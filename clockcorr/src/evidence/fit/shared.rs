//! The track of all CPUs together. It is half the work of a fit and nothing waits for it until the
//! end, so another thread can keep it. The result is the same either way.

use std::{
    sync::{Arc, Mutex, MutexGuard},
    thread,
};

use super::{
    Bracket, agreement,
    track::{Track, Tracked},
};
use crate::base::Span;

/// Starting a thread takes a few percent of the time that this many brackets do.
const BRACKETS_PER_THREAD: usize = 1 << 15;

/// One batch.
#[derive(Clone, Debug)]
pub struct Step {
    pub brackets: Vec<Bracket>,
    pub period: Span,
    /// The track is given up if it has more than this many before the batch.
    pub most_troubles: u64,
}

#[derive(Clone, Debug)]
struct Work {
    track: Option<Box<Track>>,
    steps: Vec<Step>,
}

impl Work {
    fn catch_up(&mut self) {
        for step in self.steps.drain(..) {
            let is_fragmented =
                |track: &mut Box<Track>| agreement::troubles(track.counts()) > step.most_troubles;
            self.track.take_if(is_fragmented);
            let Some(track) = &mut self.track else {
                return;
            };
            track.set_period(step.period);
            for bracket in &step.brackets {
                track.push(bracket);
            }
        }
    }
}

/// Waits for a thread that is at the work, and does whatever is left of it.
fn caught_up(work: &Mutex<Work>) -> MutexGuard<'_, Work> {
    let mut work = work.lock().expect("a fit does not panic");
    work.catch_up();
    work
}

#[derive(Debug)]
pub struct SharedTrack {
    work: Arc<Mutex<Work>>,
    waiting: Vec<Step>,
    waiting_brackets: usize,
}

impl SharedTrack {
    pub fn new(track: Box<Track>) -> Self {
        let work = Work {
            track: Some(track),
            steps: Vec::new(),
        };
        Self {
            work: Arc::new(Mutex::new(work)),
            waiting: Vec::new(),
            waiting_brackets: 0,
        }
    }

    pub fn push(&mut self, step: Step, uses_threads: bool) {
        self.waiting_brackets += step.brackets.len() + 1;
        self.waiting.push(step);
        if !uses_threads {
            self.hand_over().catch_up();
        } else if self.waiting_brackets >= BRACKETS_PER_THREAD {
            drop(self.hand_over());
            let work = Arc::clone(&self.work);
            // Without a thread, the next call does the work.
            let _ = thread::Builder::new().spawn(move || drop(caught_up(&work)));
        }
    }

    fn hand_over(&mut self) -> MutexGuard<'_, Work> {
        let mut work = caught_up(&self.work);
        work.steps.append(&mut self.waiting);
        self.waiting_brackets = 0;
        work
    }

    /// `None` if it was given up.
    pub fn finish(mut self) -> Option<Tracked> {
        let mut work = self.hand_over();
        work.catch_up();
        Some(work.track.take()?.finish())
    }
}

impl Clone for SharedTrack {
    fn clone(&self) -> Self {
        Self {
            work: Arc::new(Mutex::new(caught_up(&self.work).clone())),
            waiting: self.waiting.clone(),
            waiting_brackets: self.waiting_brackets,
        }
    }
}
