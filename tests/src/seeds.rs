//! Random seeds for the soak tier's simulations.

use std::{
    hash::{BuildHasher, RandomState},
    ops::Range,
};

/// `count` seeds from a random start, which is printed. `CLOCKCORR_SEED` sets the start, to repeat a
/// run, and `CLOCKCORR_SEEDS` the count.
pub fn fresh(count: u64) -> Range<u64> {
    let number = |name: &str| Some(std::env::var(name).ok()?.parse().expect("it is a number"));
    let first = number("CLOCKCORR_SEED").unwrap_or_else(|| RandomState::new().hash_one(0) >> 16);
    let count = number("CLOCKCORR_SEEDS").unwrap_or(count);
    // The test harness shows what `println!` prints only if the test fails.
    let line = format!("CLOCKCORR_SEED={first} CLOCKCORR_SEEDS={count}\n");
    std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes()).expect("it is open");
    first..first + count
}
