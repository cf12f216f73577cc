//! A simulated week of `watch`. It has a process to itself, so that the allocator counts nothing
//! else.

use std::alloc::System;

use cap::Cap;
use clockcorr::internals::{Observation, Pace, Span, Watcher};
use clockcorr_tests::{
    SECOND,
    sim::{Fault, Machine},
};

#[global_allocator]
static ALLOCATOR: Cap<System> = Cap::new(System, usize::MAX);

const HOUR: i64 = 3600 * SECOND;

#[test]
fn a_week_ends_with_the_memory_that_the_first_hour_took() {
    let steps = (0..7 * 24).map(|hour| (hour * HOUR + HOUR / 4, Fault::Step(SECOND)));
    let machine = Machine {
        duration_ns: 7 * 24 * HOUR,
        period_ns: SECOND,
        faults: steps.collect(),
        ..Machine::default()
    };
    let events = machine.observations();
    let baseline = ALLOCATOR.allocated();
    let mut watcher = Watcher::new(Pace {
        window: Span(HOUR / 6),
        judging: Span(HOUR / 12),
        overlap_samples: 10_000,
    });
    let (mut peaks, mut polls, mut steps) = ([0; 7 * 24 + 1], 0, 0);
    for event in events {
        watcher.push(&event);
        if matches!(event, Observation::Poll(_)) {
            steps += watcher
                .judge(false)
                .iter()
                .flatten()
                .filter(|notice| notice.text.starts_with("step"))
                .count();
            peaks[polls / 3600] =
                peaks[polls / 3600].max(ALLOCATOR.allocated().saturating_sub(baseline));
            polls += 1;
            drop(watcher.is_due().then(|| watcher.turn()));
        }
    }
    assert_eq!(steps, 7 * 24);
    println!(
        "peak heap: {} bytes in the first hour, {} in the last",
        peaks[0],
        peaks[7 * 24 - 1]
    );
    assert!(
        peaks.iter().all(|&peak| peak <= peaks[0] + peaks[0] / 20),
        "{peaks:?}"
    );
}
