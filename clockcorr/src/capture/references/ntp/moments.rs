//! Turns the timestamps of an NTP request and its reply into values of the CPU's counter.
//!
//! The kernel stamps packets on REALTIME, and a network card stamps them on its own clock. Both
//! clocks are read against the counter before the request and after the reply, and each timestamp
//! is interpolated between those two readings. Every error is taken to make the departure earlier
//! and the arrival later, so the true round trip always lies inside the result.

use super::{card::Card, socket::Stamps};
use crate::{
    base::{Interval, Nanos, Span, Ticks, arithmetic::round, limits::FREQUENCY_STEERING},
    capture::{SystemClocks, kernel::clocks::Bracketed, sys},
    recording::observation::Stamper,
};

/// How much a clock's rate may change during an exchange, as a fraction, while `adjtimex` shows the
/// same `tick` and `freq`. The kernel's PLL and `adjtime` can each start or stop a slew of 500 ppm.
const UNSEEN_CHANGE: f64 = 2.0 * FREQUENCY_STEERING;

/// The local clocks, just before a request or just after its reply.
#[derive(Clone, Copy, Debug)]
pub struct LocalClocks {
    wall: Bracketed,
    card: Option<Bracketed>,
    /// REALTIME minus MONOTONIC, which shows a step or a suspend.
    offset: Interval<Span>,
    steering_ppb: f64,
}

fn steering_ppb() -> f64 {
    sys::clocks::timex().map_or(0.0, |timex| timex.steady_ppb())
}

impl LocalClocks {
    pub fn before(clocks: SystemClocks, card: Option<&Card>) -> Self {
        Self {
            steering_ppb: steering_ppb(),
            offset: clocks.offset(libc::CLOCK_REALTIME),
            card: card.and_then(Card::bracket),
            wall: clocks.bracket(libc::CLOCK_REALTIME),
        }
    }

    /// Reads the clocks in the opposite order, so that the wall clock is again read nearest to the
    /// packet.
    pub fn after(clocks: SystemClocks, card: Option<&Card>) -> Self {
        Self {
            wall: clocks.bracket(libc::CLOCK_REALTIME),
            card: card.and_then(Card::bracket),
            offset: clocks.offset(libc::CLOCK_REALTIME),
            steering_ppb: steering_ppb(),
        }
    }
}

/// The straight line between two readings of one clock against the counter.
struct Chord {
    ends: [Bracketed; 2],
    /// The most that the clock's rate changed between the ends, as a fraction.
    change: f64,
    /// The most that the clock was stepped between the ends.
    step: Span,
}

impl Chord {
    fn ticks(&self) -> f64 {
        self.ends[1].counter.ticks_since(self.ends[0].counter)
    }

    /// The time from the start of the first reading to the end of the last.
    fn length(&self) -> Span {
        self.ends[1].after.since(self.ends[0].before)
    }

    /// How far the clock can be from the chord at the fraction `along` of its length:
    /// `change * (time to the nearer end) + step`, and 1 ns for rounding.
    fn slack_ns(&self, along: f64) -> f64 {
        let from_an_end = along.min(1.0 - along).abs() * self.length().as_f64();
        self.change * from_an_end + self.step.as_f64() + 1.0
    }

    /// The least and the greatest counter value at which the clock can have shown `time`.
    fn counters(&self, time: Nanos) -> Option<[Ticks; 2]> {
        let [first, last] = self.ends;
        if time < first.after || last.before < time || last.before <= first.after {
            return None;
        }
        let share = |from: Nanos, to: Nanos| time.since(from).as_f64() / to.since(from).as_f64();
        let earliest = share(first.after, last.after);
        let latest = share(first.before, last.before);
        let slack = self.slack_ns(earliest) / last.before.since(first.after).as_f64();
        let counter = |along: f64| first.counter.plus(round(along * self.ticks()));
        Some([
            counter(earliest - slack).plus(-1),
            counter(latest + slack).plus(1),
        ])
    }

    /// The latest time that the clock can have shown at a counter value.
    fn latest(&self, counter: Ticks) -> Nanos {
        let [first, last] = self.ends;
        let along = (counter.ticks_since(first.counter) + 1.0) / self.ticks();
        let ns = along * last.after.since(first.after).as_f64() + self.slack_ns(along);
        first.after.plus(Span::rounded(ns))
    }
}

/// When a request left and its reply arrived. The fields are those of a
/// [`Reply`](crate::recording::observation::Reply).
#[derive(Clone, Copy, Debug)]
pub struct Moments {
    pub sent: Ticks,
    pub received: Ticks,
    pub wall: Nanos,
    pub stampers: [Stamper; 2],
}

impl Moments {
    /// Starts from the readings in userspace, and narrows them by each timestamp that is plausible.
    pub fn of(before: &LocalClocks, request: Stamps, reply: Stamps, after: &LocalClocks) -> Self {
        let mut moments = Self {
            sent: before.wall.counter,
            received: after.wall.counter,
            wall: after.wall.before,
            stampers: [Stamper::User; 2],
        };
        if !before.offset.overlaps(after.offset) {
            return moments;
        }
        let wall = Chord {
            ends: [before.wall, after.wall],
            change: UNSEEN_CHANGE + (after.steering_ppb - before.steering_ppb).abs() / 1e9,
            step: Span::ZERO,
        };
        if let Some([sent, _]) = request.kernel.and_then(|time| wall.counters(time)) {
            moments.leave_at(sent, Stamper::Kernel);
        }
        if let Some(time) = reply.kernel {
            moments.arrive_at(time, &wall, Stamper::Kernel);
        }
        if let Some(ends) = before.card.zip(after.card) {
            let card = card_chord(ends.into(), &wall);
            if let Some([sent, _]) = request.hardware.and_then(|time| card.counters(time)) {
                moments.leave_at(sent, Stamper::Hardware);
            }
            if let Some([_, received]) = reply.hardware.and_then(|time| card.counters(time)) {
                moments.arrive_at(wall.latest(received), &wall, Stamper::Hardware);
            }
        }
        moments
    }

    fn leave_at(&mut self, sent: Ticks, stamper: Stamper) {
        if self.sent < sent && sent < self.received {
            self.sent = sent;
            self.stampers[0] = stamper;
        }
    }

    fn arrive_at(&mut self, time: Nanos, wall: &Chord, stamper: Stamper) {
        if let Some([_, received]) = wall.counters(time)
            && self.sent < received
            && received < self.received
        {
            self.received = received;
            self.wall = time;
            self.stampers[1] = stamper;
        }
    }
}

/// The chord of the card's clock. Whatever that clock gained on the wall clock may have been a
/// step.
fn card_chord(ends: [Bracketed; 2], wall: &Chord) -> Chord {
    let [first, last] = ends;
    let ticks = last.counter.ticks_since(first.counter);
    let expected = Span::rounded(ticks / wall.ticks() * wall.length().as_f64());
    let lengths = Interval::between(
        last.before.since(first.after),
        last.after.since(first.before),
    );
    Chord {
        ends,
        change: UNSEEN_CHANGE,
        step: lengths.miss(expected).abs(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const CARD_LEAD: i64 = 37_000_000_000;

    /// The counter runs at 3 GHz.
    fn bracketed(true_ns: i64, shown: i64, [early, late]: [i64; 2]) -> Bracketed {
        Bracketed {
            before: Nanos(shown - early),
            counter: Ticks(0).plus(3 * true_ns),
            after: Nanos(shown + late),
        }
    }

    proptest! {
        /// The wall clock changes its rate by 900 ppm at `kink`. The card stamps 3 us after the
        /// kernel on the way out, and 3 us before it on the way in.
        #[test]
        fn departure_and_arrival_are_never_inside_the_truth(
            slack in prop::array::uniform4(prop::array::uniform2(0..200i64)),
            left in 1_010_000..1_100_000i64,
            arrived in 1_200_000..1_990_000i64,
            kink in 1_000_000..2_000_000i64,
            ppm in prop::sample::select(&[-900, 900]),
            has_card: bool,
        ) {
            let wall = |t: i64| t + (t - kink).max(0) * ppm / 1_000_000;
            let readings = |t: i64, slack: &[[i64; 2]]| LocalClocks {
                wall: bracketed(t, wall(t), slack[0]),
                card: has_card.then(|| bracketed(t, t + CARD_LEAD, slack[1])),
                offset: Interval::default(),
                steering_ppb: 0.0,
            };
            let stamps = |on_wire: i64, in_kernel: i64| Stamps {
                kernel: Some(Nanos(wall(in_kernel))),
                hardware: Some(Nanos(on_wire + CARD_LEAD)),
            };
            let moments = Moments::of(
                &readings(1_000_000, &slack[..2]),
                stamps(left, left - 3000),
                stamps(arrived, arrived + 3000),
                &readings(2_000_000, &slack[2..]),
            );
            let (stamper, loss) = if has_card { (Stamper::Hardware, 0) } else { (Stamper::Kernel, 3000) };
            let early = 3 * (left - loss) - moments.sent.0.cast_signed();
            let late = moments.received.0.cast_signed() - 3 * (arrived + loss);
            prop_assert!((0..9000).contains(&early) && (0..9000).contains(&late), "{early} {late}");
            prop_assert!(moments.wall.0 >= wall(arrived));
            prop_assert_eq!(moments.stampers[0], stamper);
        }
    }

    #[test]
    fn stamps_are_not_used_across_a_step_of_the_wall_clock() {
        let readings = |t: i64, step: i64| LocalClocks {
            wall: bracketed(t, t + step, [20, 20]),
            card: None,
            offset: Interval::exactly(Span(step)),
            steering_ppb: 0.0,
        };
        let stamps = |t| Stamps {
            kernel: Some(Nanos(t)),
            hardware: None,
        };
        let (before, after) = (readings(1000, 0), readings(9000, 500));
        let moments = Moments::of(&before, stamps(2000), stamps(8000), &after);
        assert_eq!(moments.stampers, [Stamper::User; 2]);
        assert_eq!([moments.sent, moments.received], [3000, 27_000].map(Ticks));
    }
}
