//! Puts a recording's samples in order of time.
//!
//! Each CPU's samples arrive in order. But a thread that is held up delivers its own late, after
//! newer ones of the other CPUs. So only a CPU's own samples can show that time went back.

use crate::{base::Nanos, recording::observation::Sample};

/// The time of each CPU's latest sample, from one source.
#[derive(Clone, Debug, Default)]
pub struct Arrivals(Vec<Nanos>);

impl Arrivals {
    /// Moves the `samples` from the index `new` on to their places among the older ones. If time
    /// went back, they stay at the end, and this returns `false`.
    pub fn put_in_order(&mut self, samples: &mut [Sample], new: usize) -> bool {
        let (older, newer) = samples.split_at(new);
        let mut went_back = false;
        for sample in newer {
            let cpu = usize::from(sample.cpu);
            if self.0.len() <= cpu {
                self.0.resize(cpu + 1, Nanos::MIN);
            }
            went_back |= std::mem::replace(&mut self.0[cpu], sample.at) > sample.at;
        }
        if let Some(first) = newer.first().filter(|_| !went_back) {
            let overtaken = older.iter().rev().take_while(|own| own.at > first.at);
            let start = new - overtaken.count();
            if start < new {
                samples[start..].sort_by_key(|sample| sample.at);
            }
        }
        !went_back
    }
}
