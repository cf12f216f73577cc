//! Waits until every clock has been sampled after a given moment. `record` does so before it starts the
//! user's command and after the command ends, so that all the command's timestamps lie between samples.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    task::Poll,
    time::{Duration, Instant},
};

use crate::{
    base::{Clock, Nanos, Span},
    evidence::spacing,
    recording::observation::{Observation, SampleSource},
};

/// A clock that gives no samples is waited for `PATIENCE + 3 * slow_period`.
const PATIENCE: Duration = Duration::from_millis(500);

/// The times of the latest samples of each clock.
#[derive(Default)]
pub struct Coverage(RefCell<Seen>);

#[derive(Default)]
struct Seen {
    /// The time between samples of the clocks that are sampled less often.
    slow_period: Duration,
    /// The least time to wait. Of frequent exchanges with an NTP server only a few are fitted, and a
    /// span this long is sure to hold a fitted one.
    least_wait: Duration,
    /// When the last poll was, by MONOTONIC as the samples have it and by this process's clock.
    poll: Option<(Nanos, Instant)>,
    /// The times of the last two samples of each series, older first. Two are waited for, because one
    /// alone may have been delayed while it was taken.
    latest: BTreeMap<(Clock, SampleSource), [Nanos; 2]>,
}

impl Coverage {
    pub fn note(&self, observations: &[Observation]) {
        let mut seen = self.0.borrow_mut();
        for observation in observations {
            match observation {
                Observation::Start(start) => {
                    seen.slow_period = start.slow_period_ns.to_duration();
                    let waits = start.servers.iter().filter_map(|server| {
                        let spacing = spacing(server.period_ns);
                        (spacing > server.period_ns).then(|| 2 * spacing.to_duration())
                    });
                    seen.least_wait = waits.max().unwrap_or_default();
                    for source in [SampleSource::User, SampleSource::Probe] {
                        if start.is_main(Clock::Monotonic, source) {
                            seen.latest
                                .insert((Clock::Monotonic, source), [Nanos::MIN; 2]);
                        }
                    }
                }
                Observation::Poll(poll) => seen.poll = Some((poll.at, Instant::now())),
                // No command's events are stamped by the RTC, and two of its samples take seconds.
                Observation::Samples(batch) if batch.clock != Clock::Rtc => {
                    let latest = seen.latest.entry((batch.clock, batch.source));
                    let latest = latest.or_insert([Nanos::MIN; 2]);
                    for sample in &batch.samples[batch.samples.len().saturating_sub(2)..] {
                        *latest = [latest[1], sample.at];
                    }
                }
                _ => {}
            }
        }
    }

    /// Resolves once every clock has two samples from after now. The future registers no waker: it
    /// relies on the sampling loop, which polls it again after each batch of observations.
    pub async fn sampled_again(&self) {
        let (now, deadline) = {
            let seen = self.0.borrow();
            let since = |(at, then): (Nanos, Instant)| {
                at.plus(Span(
                    then.elapsed().as_nanos().try_into().unwrap_or(i64::MAX),
                ))
            };
            let deadline = Instant::now() + PATIENCE + 3 * seen.slow_period;
            (seen.poll.map_or(Nanos::MIN, since), deadline)
        };
        let earliest = Instant::now() + self.0.borrow().least_wait;
        let check = |_: &mut std::task::Context| {
            let is_covered = self
                .0
                .borrow()
                .latest
                .values()
                .all(|latest| latest[0] > now);
            if Instant::now() >= earliest && (is_covered || Instant::now() > deadline) {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        };
        std::future::poll_fn(check).await;
    }
}
