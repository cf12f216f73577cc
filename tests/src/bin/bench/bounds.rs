//! The probe's bounds beside those of threads alone, and the least fault of a page that they show. The
//! bounds of tables beside those of the plain rule.

use clockcorr::{
    Model, Nanos, TableOptions, Ticks, Userpage,
    internals::{Observation, model, named_clock, read_recording},
};
use clockcorr_tests::{
    json::{Report, int, items},
    run::Scratch,
    sim::log::{End, Log, Wander},
    yardstick,
};

use crate::{median, row};

const ROUNDS: usize = 7;
const PAGE_ERROR_NS: i64 = 300;

/// The median bound of the conversions from the counter to a clock, evenly over a recording.
pub fn median_bound_ns(recording: &[u8], clock: &str) -> f64 {
    const STEPS: u64 = 1000;
    let model = Model::read(recording, &TableOptions::default()).expect("it was just recorded");
    let report = Report::parse(model.report_json().as_bytes());
    let segments = report.segments(clock);
    let ends = [
        &segments[0]["counter_start"],
        &segments[segments.len() - 1]["counter_end"],
    ];
    let [first, last] = ends.map(|end| u64::try_from(int(end)).expect("it is a counter value"));
    let converter = model
        .converter(named_clock(clock), Some(0))
        .expect("it has a model");
    let counters = (0..STEPS).map(|step| Ticks(first + (last - first) / STEPS * step));
    median(counters.map(|counter| {
        converter
            .time(counter)
            .map_or(f64::MAX, |own| own.bound_ns as f64)
    }))
}

/// Whether a recording's pages are found to mispredict once they are replaced by the fitted perf
/// clock plus an error. A guest has no page of its own, and no healthy machine a wrong one.
fn is_page_faulted(error_ns: i64, recording: &[u8], report: &Report) -> bool {
    let fitted = &report.segments("perf")[0];
    let number = |key: &str| i64::try_from(int(&fitted[key])).expect("perf's form fits 64 bits");
    let mut page = Userpage::default();
    page.cap_user_time_zero = true;
    page.time_mult = number("mult").try_into().expect("it fits 32 bits");
    page.time_shift = number("shift").try_into().expect("it is under 32");
    page.time_zero = Nanos(number("offset_ns") + error_ns);

    let mut observations = Vec::new();
    read_recording(recording, |mut observation| {
        if let Observation::Userpage(reading) = &mut observation {
            reading.page = page;
            reading.self_check = None;
        }
        observations.push(observation);
    })
    .expect("it was just recorded");
    let edited = Report::parse(model(observations).report_json().as_bytes());
    // A paravirtual perf clock may differ from RAW in its rate, which no real page would.
    assert_ne!(edited.check("userpage")["status"], "unavailable");
    items(&edited["findings"])
        .iter()
        .any(|finding| finding["code"] == "userpage_wrong")
}

pub fn against_threads() {
    let record = |backend: &str| {
        let scratch = Scratch::default();
        let options = format!("record -d 5s --backend {backend} --format json -o x.mcap");
        (scratch.run(&options).report(), scratch.read("x.mcap"))
    };
    let rounds = [(); ROUNDS].map(|()| ["ebpf", "user"].map(record));
    let typical = |clock: &str| {
        [0, 1].map(|backend| {
            median(
                rounds
                    .iter()
                    .map(|round| median_bound_ns(&round[backend].1, clock)),
            )
        })
    };
    let [monotonic, threads_monotonic] = typical("monotonic");
    row(
        "Median bound of MONOTONIC",
        &format!("{monotonic:.0} ns"),
        &format!("threads alone: {threads_monotonic:.0} ns"),
        "no wider",
        Some(monotonic <= threads_monotonic),
    );
    let [widest, threads_widest] = [0, 1].map(|backend| {
        let widest = |report: &Report| int(&report["models"][0]["widest"]["bound_ns"]) as f64;
        median(rounds.iter().map(|round| widest(&round[backend].0)))
    });
    row(
        "Widest bound of MONOTONIC",
        &format!("{widest:.0} ns"),
        &format!("threads alone: {threads_widest:.0} ns"),
        "no wider",
        Some(widest <= threads_widest),
    );
    let [perf, threads_perf] = typical("perf");
    row(
        "Median bound of the perf clock",
        &format!("{perf:.0} ns, {:.1} times MONOTONIC's", perf / monotonic),
        &format!("threads alone: {threads_perf:.0} ns"),
        "within 2 times",
        Some(perf <= 2.0 * monotonic),
    );

    let tells_apart = |(report, recording): &(Report, Vec<u8>)| {
        let are_faulted = [0, PAGE_ERROR_NS, -PAGE_ERROR_NS]
            .map(|error_ns| is_page_faulted(error_ns, recording, report));
        are_faulted == [false, true, true]
    };
    let [ours, threads] = [0, 1].map(|backend| {
        rounds
            .iter()
            .filter(|round| tells_apart(&round[backend]))
            .count()
    });
    row(
        &format!(
            "A made-up page is found to mispredict if it is {PAGE_ERROR_NS} ns wrong, and not if right"
        ),
        &format!("{ours} of {ROUNDS}"),
        &format!("threads alone: {threads}"),
        "all",
        Some(ours == ROUNDS),
    );
}

pub fn against_the_plain_rule() {
    let thermal = |ppb, period| vec![Wander::Thermal { ppb, period }];
    let steered = |every| vec![Wander::Steered { ppb: 500.0, every }];
    let walk = vec![Wander::Walk {
        ppb: 100.0,
        every: 3e8,
    }];
    for (what, wander, read_at) in [
        ("a calm clock", Vec::new(), None),
        (
            "a calm clock read at one end of its brackets",
            Vec::new(),
            Some(End::After),
        ),
        ("a slight thermal cycle", thermal(100.0, 6e11), None),
        ("a strong thermal cycle", thermal(20_000.0, 1e11), None),
        ("a random walk of the rate", walk, None),
        ("a clock that is steered every 64 rows", steered(64e9), None),
        (
            "a clock that is steered three times between two rows",
            steered(3e8),
            None,
        ),
    ] {
        let log = Log {
            rows: 5000,
            period: 1e9,
            wander,
            read_at,
            ..Log::default()
        };
        compare(what, yardstick::median_bounds(&log.take()));
    }
    for (what, wander) in [
        ("a calm clock", Vec::new()),
        ("a slight thermal cycle", thermal(100.0, 6e11)),
    ] {
        let log = Log {
            rows: 40 * 6000 + 20,
            period: 1e7,
            holes: (0..40).map(|n| n * 6000 + 20..(n + 1) * 6000).collect(),
            wander,
            ..Log::default()
        };
        compare(
            &format!("{what}, between bursts of rows a minute apart"),
            yardstick::median_bounds_in_gaps_over(1e9, &log.take()),
        );
    }
}

fn compare(what: &str, [ours, plain]: [f64; 2]) {
    row(
        &format!("Median bound on a table of {what}"),
        &format!("{ours:.0} ns"),
        &format!("the plain rule: {plain:.0} ns"),
        "no wider",
        Some(ours <= plain),
    );
}
