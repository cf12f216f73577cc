//! Does the same work for several traces, a few at a time.

use std::{
    num::NonZero,
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

use crate::base::Result;

/// Each trace that is being read holds a few megabytes.
const MOST_AT_ONCE: usize = 4;

/// Returns the result of `work` for each of the `items`, in their order.
pub fn map<I: Sync, T: Send>(items: &[I], work: impl Fn(&I) -> T + Sync) -> Result<Vec<T>> {
    let next = AtomicUsize::new(0);
    let share = || {
        let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let results = indices.map_while(|index| Some((index, work(items.get(index)?))));
        results.collect::<Vec<_>>()
    };
    let cpus = thread::available_parallelism().map_or(1, NonZero::get);
    thread::scope(|scope| {
        let helpers = (1..cpus.min(MOST_AT_ONCE).min(items.len()))
            .map(|_| thread::Builder::new().spawn_scoped(scope, share));
        let helpers = helpers.collect::<Result<Vec<_>, _>>()?;
        let mut results = share();
        for helper in helpers {
            results.extend(
                helper
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            );
        }
        results.sort_by_key(|(index, _)| *index);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    })
}
