//! When a server may be asked.

use std::time::{Duration, Instant};

use crate::base::arithmetic::round;

/// What public pools allow: a few requests two seconds apart, and then one in 64 seconds.
const BURST_REQUESTS: u32 = 4;
pub const BURST_PERIOD: Duration = Duration::from_secs(2);
const POOL_PERIOD: Duration = Duration::from_secs(64);
/// At this period or a shorter one, every second request follows the reply to the first at once. It
/// finds both machines awake and their caches warm, and its delay is far shorter.
const PAIRING_PERIOD: Duration = Duration::from_millis(50);
/// The longest that NTP knows, which is a day and a half.
const LONGEST_POLL: i8 = 17;

#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    period: Duration,
    /// The requests that are still to be followed by [`BURST_PERIOD`].
    burst: u32,
    /// When the last request was sent, or the first of the last pair.
    last: Option<Instant>,
    is_pair_open: bool,
    was_slowed: bool,
}

impl Schedule {
    pub fn new(period: Option<Duration>) -> Self {
        Self {
            period: period.unwrap_or(POOL_PERIOD),
            burst: BURST_REQUESTS,
            last: None,
            is_pair_open: false,
            was_slowed: false,
        }
    }

    /// From the last request to the next.
    pub fn pause(&self) -> Duration {
        if self.burst > 0 {
            self.period.min(BURST_PERIOD)
        } else {
            self.period
        }
    }

    /// The period, as a request states it.
    pub fn poll(&self) -> i8 {
        let exponent = round(self.period.as_secs_f64().log2());
        exponent.try_into().unwrap_or(LONGEST_POLL)
    }

    fn has_pairs(&self) -> bool {
        self.period <= PAIRING_PERIOD
    }

    /// How long it is until the next request is due. `is_answered` says whether all so far are.
    pub fn wait(&self, now: Instant, is_answered: bool) -> Duration {
        let pause = if self.is_pair_open && is_answered {
            Duration::ZERO
        } else if self.has_pairs() && !self.is_pair_open {
            2 * self.period
        } else {
            self.pause()
        };
        let due = self.last.map_or(now, |last| last + pause);
        due.saturating_duration_since(now)
    }

    /// When one more may be sent, ahead of its time, because the recording ends.
    pub fn closing_turn(&self) -> Option<Instant> {
        let last = self.last.filter(|_| !self.was_slowed)?;
        Some(last + self.period.min(BURST_PERIOD))
    }

    pub fn note_request(&mut self, now: Instant) {
        if !self.is_pair_open {
            self.last = Some(now);
        }
        self.is_pair_open = self.has_pairs() && !self.is_pair_open;
        self.burst = self.burst.saturating_sub(1);
    }

    /// Obeys a kiss-o'-death, which states the `poll` that the server allows.
    pub fn slow_down(&mut self, poll: i8) {
        let period_of = |poll: i8| Duration::from_secs(1 << poll.clamp(1, LONGEST_POLL));
        self.period = (2 * self.period).clamp(period_of(poll), period_of(LONGEST_POLL));
        self.burst = 0;
        self.is_pair_open = false;
        self.was_slowed = true;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seconds_of_requests(mut schedule: Schedule, count: usize) -> Vec<u64> {
        let start = Instant::now();
        let mut now = start;
        let mut next = || {
            now += schedule.wait(now, true);
            schedule.note_request(now);
            (now - start).as_secs()
        };
        (0..count).map(|_| next()).collect()
    }

    #[test]
    fn the_default_is_what_a_pool_allows() {
        assert_eq!(
            seconds_of_requests(Schedule::new(None), 6),
            [0, 2, 4, 6, 70, 134]
        );
    }

    #[test]
    fn pairs_keep_to_the_rate() {
        let schedule = Schedule::new(Some(Duration::from_millis(10)));
        assert_eq!(seconds_of_requests(schedule, 101)[99..], [0, 1]);
    }

    #[test]
    fn each_kiss_slows_it_further() {
        let mut schedule = Schedule::new(Some(Duration::from_millis(10)));
        schedule.slow_down(3);
        assert_eq!(seconds_of_requests(schedule, 3), [0, 8, 16]);
        schedule.slow_down(i8::MIN);
        assert_eq!(seconds_of_requests(schedule, 2), [0, 16]);
        schedule.slow_down(i8::MAX);
        assert_eq!(schedule.poll(), LONGEST_POLL);
    }
}
