//! Simulates wander: changes of a clock's rate against a counter, and the time gained by them.

use std::f64::consts::TAU;

use rand::RngExt;
use rand_chacha::ChaCha8Rng;

/// One cause of a changing rate. Times are in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub enum Wander {
    /// The rate follows a sine, as with a thermostat or the time of day.
    Thermal {
        /// Its amplitude.
        ppb: f64,
        /// Its period.
        period: f64,
    },
    /// The rate takes a random walk.
    Walk {
        /// The standard deviation of a step.
        ppb: f64,
        /// The time between steps.
        every: f64,
    },
    /// A daemon sets the rate anew at a steady pace.
    Steered {
        /// The standard deviation of the rates that the daemon sets.
        ppb: f64,
        /// Its polling interval.
        every: f64,
    },
    /// The rate changes once.
    Slew {
        /// The change of rate.
        ppb: f64,
        /// The true time of the change.
        at: f64,
    },
    /// The rate changes for a while. If it `returns`, it then changes the other way for as long.
    Excursion {
        /// The change of rate.
        ppb: f64,
        /// When it begins.
        at: f64,
        /// How long each part lasts.
        length: f64,
        /// Whether the clock gives back what it gained.
        returns: bool,
    },
}

/// A [`Wander`] whose random values have been drawn.
#[derive(Clone, Debug)]
pub(super) struct Course {
    wander: Wander,
    /// The phase at time zero, from 0 to 1.
    start: f64,
    /// The gain at each change of rate.
    gains: Vec<f64>,
}

/// A standard normal number.
pub fn normal(random: &mut ChaCha8Rng) -> f64 {
    let (radius, angle): (f64, f64) = (1.0 - random.random::<f64>(), random.random());
    (-2.0 * radius.ln()).sqrt() * (TAU * angle).cos()
}

impl Course {
    pub fn new(wander: Wander, duration: f64, random: &mut ChaCha8Rng) -> Self {
        let mut gains = vec![0.0];
        if let Wander::Walk { ppb, every } | Wander::Steered { ppb, every } = wander {
            let kept = f64::from(matches!(wander, Wander::Walk { .. }));
            let (mut rate, mut gain) = (0.0, 0.0);
            for _ in 0..(duration / every) as usize + 3 {
                rate = kept * rate + normal(random) * ppb / 1e9;
                gain += rate * every;
                gains.push(gain);
            }
        }
        Self {
            wander,
            start: random.random(),
            gains,
        }
    }

    pub fn gain(&self, t: f64) -> f64 {
        match self.wander {
            Wander::Thermal { ppb, period } => {
                ppb / 1e9 * period / TAU * (TAU * (t / period + self.start)).sin()
            }
            Wander::Walk { every, .. } | Wander::Steered { every, .. } => {
                let steps = (t / every + self.start).max(0.0);
                let index = (steps as usize).min(self.gains.len() - 2);
                let (old, new) = (self.gains[index], self.gains[index + 1]);
                old + (new - old) * (steps - index as f64)
            }
            Wander::Slew { ppb, at } => ppb / 1e9 * (t - at).max(0.0),
            Wander::Excursion {
                ppb,
                at,
                length,
                returns,
            } => {
                let [there, back] = [at, at + length].map(|start| (t - start).clamp(0.0, length));
                ppb / 1e9 * (there - f64::from(returns) * back)
            }
        }
    }
}
