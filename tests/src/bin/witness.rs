//! `witness PAGE C_READER SCRIPT`: stamps events while a shell script runs, and then compares
//! three live models' conversions with its own readings of the clocks. It prints JSON.
#![expect(
    clippy::cast_possible_truncation,
    clippy::cast_sign_loss,
    reason = "rough lengths are rounded"
)]

use std::{ops::Range, path::Path, process::Command, thread, time::Duration};

use clockcorr::{Clock, LiveError, LiveModel, Ticks};
use clockcorr_tests::{
    SECOND,
    live::{CLOCKS, Reader, Stamp, Time, read_clock},
};
use serde_json::{Value, json};

const PAUSE: Duration = Duration::from_millis(4);
/// A value may be refused within this many nanoseconds of a jump or a stall.
const NEAR: i64 = SECOND;

/// One stamp of each clock, and each reader's immediate conversion of them.
struct Round {
    /// The round's time on `MONOTONIC_RAW`, in nanoseconds.
    at: i64,
    stamps: [Stamp; 5],
    at_once: Vec<[Result<Time, LiveError>; 5]>,
    /// How far quanta has gone, less how far MONOTONIC has.
    quanta_error_ns: i64,
}

impl Round {
    /// Roughly how far the wall clock was ahead of MONOTONIC.
    fn wall_offset(&self) -> i64 {
        let [realtime, monotonic, ..] = self.stamps;
        realtime.after.0 - monotonic.before.0
    }

    fn ticks(&self) -> Ticks {
        self.stamps[0].ticks
    }
}

fn stamp_during(script: &str, readers: &mut [(&str, Reader)]) -> Vec<Round> {
    let quanta = quanta::Clock::new();
    let quanta_minus_monotonic = |origin| {
        let attempts = [0; 4].map(|_| {
            let before = read_clock(Clock::Monotonic).0;
            let passed = quanta.now().saturating_duration_since(origin).as_nanos();
            let after = read_clock(Clock::Monotonic).0;
            (
                after - before,
                i64::try_from(passed).unwrap_or(i64::MAX) - before,
            )
        });
        attempts.into_iter().min().expect("there are four").1
    };
    let origin = quanta.now();
    let first_difference = quanta_minus_monotonic(origin);

    let mut child = Command::new("sh")
        .args(["-ec", script])
        .spawn()
        .expect("sh starts");
    let mut rounds = Vec::new();
    while child.try_wait().expect("it is a child").is_none() {
        let stamps = CLOCKS.map(Stamp::now);
        let convert =
            |(_, reader): &mut (&str, Reader)| stamps.map(|own| reader.time(own.clock, own.ticks));
        rounds.push(Round {
            at: stamps[2].after.0,
            stamps,
            at_once: readers.iter_mut().map(convert).collect(),
            quanta_error_ns: quanta_minus_monotonic(origin) - first_difference,
        });
        thread::sleep(PAUSE);
    }
    assert!(child.wait().expect("it is a child").success());
    rounds
}

/// The times of the rounds on either side of each step, suspend, jump of the counter or stall.
fn find_jumps(rounds: &[Round]) -> Vec<Range<i64>> {
    let ticks_per_ns = |pair: &[Round]| {
        (pair[1].stamps[2].ticks.0 as f64 - pair[0].stamps[2].ticks.0 as f64)
            / (pair[1].at - pair[0].at) as f64
    };
    let mut rates: Vec<f64> = rounds.windows(2).map(ticks_per_ns).collect();
    rates.sort_by(f64::total_cmp);
    let usual = rates[rates.len() / 2];
    let is_jump = |pair: &&[Round]| {
        let passed = pair[1].at - pair[0].at;
        let wall = pair[1].wall_offset() - pair[0].wall_offset();
        let counter = (ticks_per_ns(pair) / usual - 1.0) * passed as f64;
        wall.abs().max(passed).max(counter.abs() as i64) > NEAR / 2
    };
    let jumps = rounds.windows(2).filter(is_jump);
    jumps.map(|pair| pair[0].at..pair[1].at).collect()
}

/// Returns the values that the counter may have had twice because it jumped back.
fn find_repeats(rounds: &[Round]) -> Range<u64> {
    let Some(last) = rounds
        .windows(2)
        .position(|pair| pair[1].ticks() < pair[0].ticks())
    else {
        return 0..0;
    };
    // The models were running a little before the first round, and look a second ahead.
    let (first, middle) = (&rounds[0], &rounds[last / 2]);
    let per_ns = (middle.ticks().0 - first.ticks().0) as f64 / (middle.at - first.at) as f64;
    let slack = (per_ns * 2.0 * NEAR as f64) as u64;
    let from = first.ticks().max(rounds[last + 1].ticks()).0;
    let to = rounds[last].ticks().min(rounds[rounds.len() - 1].ticks()).0;
    from.saturating_sub(slack)..to + slack
}

#[derive(Default)]
struct Tally {
    bounds: Vec<u64>,
    largest_miss_ns: u64,
    converted_after_last_jump: u64,
    refused: u64,
    faults: Vec<String>,
}

fn judge(rounds: &[Round], index: usize, reader: &mut Reader) -> Value {
    let (jumps, repeats) = (find_jumps(rounds), find_repeats(rounds));
    let mut tally = Tally::default();
    let mut latest = [i64::MIN; 5];
    for round in rounds {
        let is_at_jump =
            |jump: &Range<i64>| (jump.start - NEAR..jump.end + NEAR).contains(&round.at);
        let is_at_jump = jumps.iter().any(is_at_jump);
        for (place, stamp) in round.stamps.iter().enumerate() {
            let (at_once, later) = (
                round.at_once[index][place],
                reader.time(stamp.clock, stamp.ticks),
            );
            let mut fault = |what| {
                tally
                    .faults
                    .push(format!("{what}: {stamp:?} {at_once:?} {later:?}"));
            };
            if let Ok(time) = at_once {
                if stamp.miss(time.value) > time.bound_ns && !is_at_jump {
                    fault("outside its first bound");
                }
                let is_monotonic = ![Clock::Realtime, Clock::Tai].contains(&stamp.clock);
                if is_monotonic && time.value.0 < latest[place] && repeats.is_empty() {
                    fault("backwards");
                }
                latest[place] = time.value.0;
            }
            let Ok(time) = later else {
                if !is_at_jump && !repeats.contains(&stamp.ticks.0) {
                    fault("refused");
                }
                tally.refused += 1;
                continue;
            };
            if stamp.miss(time.value) > time.bound_ns {
                fault("outside its measured bound");
            }
            if time.extrapolated || at_once.is_ok_and(|first| first.value != time.value) {
                fault("unmeasured, or changed");
            }
            tally.bounds.push(time.bound_ns);
            tally.largest_miss_ns = tally.largest_miss_ns.max(stamp.miss(time.value));
            let is_after = jumps.last().is_some_and(|jump| round.at >= jump.end);
            tally.converted_after_last_jump += u64::from(is_after);
        }
    }
    tally.bounds.sort_unstable();
    json!({
        "converted": tally.bounds.len(),
        "converted_after_last_jump": tally.converted_after_last_jump,
        "refused": tally.refused,
        "median_bound_ns": tally.bounds.get(tally.bounds.len() / 2),
        "largest_bound_ns": tally.bounds.last(),
        "largest_miss_ns": tally.largest_miss_ns,
        "faults": tally.faults.len(),
        "first_faults": tally.faults[..tally.faults.len().min(3)],
    })
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [page, c_reader, script] = &arguments[..] else {
        panic!("usage: witness PAGE C_READER SCRIPT");
    };
    let page = Path::new(page);
    let mut readers = [
        ("own", Reader::Rust(LiveModel::start().expect("it starts"))),
        ("rust", Reader::in_rust(page).expect("the page opens")),
        ("c", Reader::in_c(c_reader, page).expect("the page opens")),
    ];
    let rounds = stamp_during(script, &mut readers);
    thread::sleep(Duration::from_secs(1));

    let jumps = find_jumps(&rounds);
    let before_jumps = |round: &&Round| jumps.first().is_none_or(|jump| round.at <= jump.start);
    let quanta_error = |round: Option<&Round>| round.map(|round| round.quanta_error_ns);
    let mut result = json!({
        "jumps": jumps.len(),
        "has_counter_gone_back": rounds.windows(2).any(|pair| pair[1].ticks() < pair[0].ticks()),
        "quanta_error_before_jumps_ns": quanta_error(rounds.iter().rfind(before_jumps)),
        "quanta_error_at_end_ns": quanta_error(rounds.last()),
    });
    for (index, (name, reader)) in readers.iter_mut().enumerate() {
        result[*name] = judge(&rounds, index, reader);
    }
    println!("{result}");
}
