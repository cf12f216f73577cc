//! Whether every clock has been sampled since some moment, so that a recording can reach from
//! before a command's first event to after its last.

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

/// A clock that gives no samples is waited for this long, and three of its periods.
const PATIENCE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Coverage(RefCell<Seen>);

#[derive(Default)]
struct Seen {
    slow_period: Duration,
    /// Only some of a server's frequent exchanges are fitted. This long a time surely has one.
    server_lead: Duration,
    /// When the last poll was, by MONOTONIC as the samples have it and by this process's clock.
    poll: Option<(Nanos, Instant)>,
    /// The last sample but one of each series, and the last. The last may have been held up.
    latest: BTreeMap<(Clock, SampleSource), [Nanos; 2]>,
}

impl Coverage {
    pub fn note(&self, observations: &[Observation]) {
        let mut seen = self.0.borrow_mut();
        for observation in observations {
            match observation {
                Observation::Start(start) => {
                    seen.slow_period = start.slow_period_ns.to_duration();
                    let leads = start.servers.iter().filter_map(|server| {
                        let spacing = spacing(server.period_ns);
                        (spacing > server.period_ns).then(|| 2 * spacing.to_duration())
                    });
                    seen.server_lead = leads.max().unwrap_or_default();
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

    /// Resolves once every clock has two samples from after now. It wakes nobody: the sampler asks
    /// again after each of its polls.
    pub async fn renewed(&self) {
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
        let earliest = Instant::now() + self.0.borrow().server_lead;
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
