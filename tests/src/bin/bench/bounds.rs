//! The probe's bounds beside those of threads alone, and the least fault of a page that they show.

use clockcorr::{
    Nanos, Userpage,
    internals::{Observation, model, read_recording},
};
use clockcorr_tests::{
    json::{Report, float, int},
    run::Scratch,
};

use crate::{median, row};

const ROUNDS: usize = 7;
const PAGE_ERROR_NS: i64 = 300;

fn bound_ns(report: &Report, clock: &str) -> f64 {
    float(&report.segments(clock)[0]["bound_ns"])
}

/// What the `userpage` check says of a recording once its pages are replaced by the fitted perf
/// clock plus an error. A guest has no page of its own, and no healthy machine a wrong one.
fn with_page_off_by(error_ns: i64, recording: &[u8], report: &Report) -> String {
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
    edited.check("userpage")["status"].to_string()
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
                    .map(|round| bound_ns(&round[backend].0, clock)),
            )
        })
    };
    let [monotonic, threads_monotonic] = typical("monotonic");
    row(
        "Bound of MONOTONIC",
        &format!("{monotonic:.0} ns"),
        &format!("threads alone: {threads_monotonic:.0} ns"),
        "no wider",
        Some(monotonic <= threads_monotonic),
    );
    let [perf, threads_perf] = typical("perf");
    row(
        "Bound of the perf clock",
        &format!("{perf:.0} ns, {:.1} times MONOTONIC's", perf / monotonic),
        &format!("threads alone: {threads_perf:.0} ns"),
        "within 2 times",
        Some(perf <= 2.0 * monotonic),
    );

    let tells_apart = |(report, recording): &(Report, Vec<u8>)| {
        let statuses = [0, PAGE_ERROR_NS, -PAGE_ERROR_NS]
            .map(|error_ns| with_page_off_by(error_ns, recording, report));
        statuses == [r#""pass""#, r#""fail""#, r#""fail""#]
    };
    let [ours, threads] = [0, 1].map(|backend| {
        rounds
            .iter()
            .filter(|round| tells_apart(&round[backend]))
            .count()
    });
    row(
        &format!(
            "A made-up page fails `userpage` if it is {PAGE_ERROR_NS} ns wrong, and passes if right"
        ),
        &format!("{ours} of {ROUNDS}"),
        &format!("threads alone: {threads}"),
        "all",
        Some(ours == ROUNDS),
    );
}
