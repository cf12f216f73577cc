//! Works on the blocks of a stream in other threads, while the caller's thread reads and writes them in order.

use std::{
    collections::VecDeque,
    num::NonZeroUsize,
    sync::mpsc::{self, Receiver, Sender},
    thread::{self, Scope},
};

use crate::base::Result;

/// One thread cannot read and write fast enough for more.
const MAX_WORKERS: usize = 4;
/// With several blocks in hand, a worker has something to do while the others are written.
const BLOCKS_PER_WORKER: usize = 4;

struct Worker<B> {
    tasks: Sender<B>,
    results: Receiver<B>,
}

impl<B: Send> Worker<B> {
    /// Returns `None` if the system allows no more threads. The thread ends when the worker is dropped.
    fn start<'scope>(
        scope: &'scope Scope<'scope, '_>,
        work: &'scope (impl Fn(&mut B) + Sync),
    ) -> Option<Self>
    where
        B: 'scope,
    {
        let ((tasks, inbox), (outbox, results)) = (mpsc::channel(), mpsc::channel());
        let started = thread::Builder::new().spawn_scoped(scope, move || {
            inbox.into_iter().try_for_each(|mut block| {
                work(&mut block);
                outbox.send(block)
            })
        });
        started.ok().map(|_| Self { tasks, results })
    }
}

/// Passes each block through `read`, `work` and `write`, until `read` returns false. A few blocks are used
/// over and over. `blocks` says how many there will be, so that a short stream starts no threads.
pub fn in_order<B: Default + Send>(
    blocks: u64,
    mut read: impl FnMut(&mut B) -> Result<bool>,
    work: impl Fn(&mut B) + Sync,
    mut write: impl FnMut(&mut B) -> Result<()>,
) -> Result<()> {
    const GONE: &str = "a worker lives until it is dropped";
    let cpus = thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let wanted = if cpus > 1 && blocks > 1 {
        cpus.min(MAX_WORKERS)
    } else {
        0
    };
    thread::scope(|scope| {
        let workers: Vec<_> = (0..wanted)
            .map_while(|_| Worker::start(scope, &work))
            .collect();
        if workers.is_empty() {
            let mut block = B::default();
            while read(&mut block)? {
                work(&mut block);
                write(&mut block)?;
            }
            return Ok(());
        }
        let mut idle = workers
            .iter()
            .cycle()
            .take(BLOCKS_PER_WORKER * workers.len());
        let mut busy: VecDeque<&Worker<B>> = VecDeque::new();
        loop {
            let (worker, mut block) = if let Some(worker) = idle.next() {
                (worker, B::default())
            } else if let Some(worker) = busy.pop_front() {
                let mut block = worker.results.recv().expect(GONE);
                write(&mut block)?;
                (worker, block)
            } else {
                return Ok(());
            };
            if read(&mut block)? {
                worker.tasks.send(block).expect(GONE);
                busy.push_back(worker);
            }
        }
    })
}
