//! Maps between the kernel's clock ids, which `perf record -k` stores, and [`Clock`].

use crate::base::Clock;

/// The clocks that perf events can use, by their ids in `<linux/time.h>`.
const CLOCK_IDS: [(u8, Clock); 5] = [
    (0, Clock::Realtime),
    (1, Clock::Monotonic),
    (4, Clock::MonotonicRaw),
    (7, Clock::Boottime),
    (11, Clock::Tai),
];

pub fn clock_of(id: u32) -> Option<Clock> {
    CLOCK_IDS
        .iter()
        .find(|(known, _)| u32::from(*known) == id)
        .map(|(_, clock)| *clock)
}

pub fn clock_id(clock: Clock) -> Option<u8> {
    CLOCK_IDS
        .iter()
        .find(|(_, known)| *known == clock)
        .map(|(id, _)| *id)
}
