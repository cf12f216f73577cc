//! Decides when the next request to an NTP server is due.
//!
//! A *kiss-o'-death*, or kiss, is a reply in which the server tells the client to slow down (RFC
//! 5905, section 7.4).

use std::time::{Duration, Instant};

use crate::base::arithmetic::round;

/// What public pools allow: a few requests two seconds apart, and then one in 64 seconds.
const BURST_REQUESTS: u32 = 4;
pub const BURST_PERIOD: Duration = Duration::from_secs(2);
const POOL_PERIOD: Duration = Duration::from_secs(64);
/// At this period or a shorter one, requests go in pairs: the second is sent as soon as the first
/// is answered. It finds both machines awake and their caches warm, so its delay is far shorter.
const PAIRING_PERIOD: Duration = Duration::from_millis(50);
/// A kiss-o'-death may be forged or mistaken, so the wait that it asks for is capped (RFC 8633, 5.4).
/// The cap is 2^10 s, or 17 minutes, which is the longest that time daemons wait by default.
const LONGEST_POLL: i8 = 10;
/// After a kiss, so many good replies in a row halve the period, down to the one that was wanted.
const REPLIES_TO_RECOVER: u32 = 4;

#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    period: Duration,
    /// The period before any kiss-o'-death.
    wanted: Duration,
    /// Counts down with each request. Until it is zero, no pause exceeds [`BURST_PERIOD`].
    burst: u32,
    /// When the last request was sent, or the first of the last pair.
    last: Option<Instant>,
    /// Whether the first request of a pair has been sent, and the second has not.
    is_pair_open: bool,
    good_replies: u32,
}

impl Schedule {
    pub fn new(period: Option<Duration>) -> Self {
        Self {
            period: period.unwrap_or(POOL_PERIOD),
            wanted: period.unwrap_or(POOL_PERIOD),
            burst: BURST_REQUESTS,
            last: None,
            is_pair_open: false,
            good_replies: 0,
        }
    }

    /// The time from the last request to the next, apart from pairing.
    pub fn pause(&self) -> Duration {
        if self.burst > 0 {
            self.period.min(BURST_PERIOD)
        } else {
            self.period
        }
    }

    /// The period as NTP's `poll` field: log2 of the seconds.
    pub fn poll(&self) -> i8 {
        let exponent = round(self.period.as_secs_f64().log2());
        exponent.try_into().unwrap_or(LONGEST_POLL)
    }

    fn has_pairs(&self) -> bool {
        self.period <= PAIRING_PERIOD
    }

    /// How long it is until the next request is due. `is_answered` says that no request is pending.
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

    /// When an extra request may be sent because the recording ends. `None` while a kiss is in
    /// force.
    pub fn closing_turn(&self) -> Option<Instant> {
        let last = self.last.filter(|_| self.period == self.wanted)?;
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
        self.period = self.period.max(self.wanted);
        self.burst = 0;
        self.is_pair_open = false;
        self.good_replies = 0;
    }

    /// Notes that the server has answered with its time.
    pub fn note_time(&mut self) {
        self.good_replies += 1;
        if self.good_replies == REPLIES_TO_RECOVER {
            self.good_replies = 0;
            self.period = self.wanted.max(self.period / 2);
        }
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

    #[test]
    fn the_longest_kiss_gives_a_capped_wait_and_then_the_old_pace() {
        let mut schedule = Schedule::new(None);
        schedule.slow_down(17);
        let pauses = [(); 21].map(|()| {
            let pause = schedule.pause().as_secs();
            schedule.note_time();
            pause
        });
        let every_fourth: Vec<u64> = pauses.into_iter().step_by(4).collect();
        assert_eq!(every_fourth, [1024, 512, 256, 128, 64, 64]);
    }
}
