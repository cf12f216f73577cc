//! What the tests of several folders share.

use clockcorr_tests::{MILLISECOND, SECOND, run::Scratch, sim::Machine};

/// A table in which MONOTONIC is 1000 s plus half the counter, for a second from counter 2e9.
pub fn exact() -> Scratch {
    let (scratch, mut table) = (
        Scratch::default(),
        "counter,before_ns,after_ns\n".to_owned(),
    );
    table.extend((1000..=2000i64).map(|ms| {
        format!(
            "{},{},{}\n",
            ms * 2_000_000,
            1000 * SECOND + ms * MILLISECOND - 9,
            1000 * SECOND + ms * MILLISECOND + 9
        )
    }));
    scratch.write("x.csv", table);
    scratch
}

/// A healthy machine with a small recording.
pub fn tiny() -> Machine {
    Machine {
        duration_ns: 2 * SECOND,
        period_ns: 50 * MILLISECOND,
        ..Machine::default()
    }
}

/// Compares `text` with the file `NAME.snap` in `tests/tests/snapshots`.
#[track_caller]
pub fn assert_snapshot(name: &str, text: &str) {
    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_path("../snapshots");
    settings.set_prepend_module_to_snapshot(false);
    settings.bind(|| insta::assert_snapshot!(name, text));
}

/// The bound in a message that says "to within 120 ns" or "to within 1.2 us".
#[track_caller]
pub fn stated_bound_ns(message: &str) -> i128 {
    let (_, words) = message.split_once("to within ").expect(message);
    let bound_ns = match words.split_whitespace().collect::<Vec<_>>()[..] {
        [number, "ns", ..] => number.parse::<f64>().unwrap(),
        [number, "us", ..] => number.parse::<f64>().unwrap() * 1e3,
        _ => panic!("{message}"),
    };
    format!("{bound_ns:.0}").parse().unwrap()
}

/// The bound of a value within the recording, which must have one. For any other value it is the
/// estimate, and no bound may be claimed.
#[track_caller]
pub fn allowed_ns<T: std::fmt::Debug>(converted: &clockcorr::Converted<T>) -> u64 {
    assert_eq!(
        converted.bound_ns == u64::MAX,
        converted.extrapolated,
        "{converted:?}"
    );
    assert_eq!(
        converted.estimate_ns.is_some(),
        converted.extrapolated,
        "{converted:?}"
    );
    converted.estimate_ns.unwrap_or(converted.bound_ns)
}
