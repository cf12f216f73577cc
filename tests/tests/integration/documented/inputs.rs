//! The stored fixtures, and a pairs table whose conversion is known exactly.

use std::{fmt::Write, fs, path::PathBuf};

use clockcorr_tests::run::{Scratch, repository};

pub fn fixture(name: &str) -> PathBuf {
    repository().join("tests/fixtures/release-1").join(name)
}

/// A time, a counter value and a later time, once a millisecond. The clock is 1000 s plus half a
/// nanosecond a tick.
pub fn readings() -> impl Iterator<Item = (i64, u64, i64)> {
    (1000..=2000_i64).map(|ms| {
        let time = 1_000_000_000_000 + ms * 1_000_000;
        (time - 9, ms.unsigned_abs() * 2_000_000, time + 9)
    })
}

/// The readings as a pairs table.
pub fn table() -> String {
    let mut table = "counter,before_ns,after_ns,cpu\n".to_owned();
    for (before, counter, after) in readings() {
        writeln!(table, "{counter},{before},{after},0").unwrap();
    }
    table
}

/// A folder with the fixtures, `format-1.mcap` and `table.csv`.
pub fn folder() -> Scratch {
    let scratch = Scratch::default();
    for entry in fs::read_dir(fixture("")).unwrap() {
        let entry = entry.unwrap();
        let name = entry.file_name().into_string().unwrap();
        scratch.write(&name, fs::read(entry.path()).unwrap());
    }
    let recording = fs::read(fixture("../format-1.mcap")).unwrap();
    scratch.write("format-1.mcap", recording);
    scratch.write("table.csv", table());
    scratch
}
