//! How many days of `watch` recordings fit under the default `--max-disk`.

use clockcorr::internals::{Thinner, Writer, read_recording};
use clockcorr_tests::{
    json::{Report, float},
    run::Scratch,
};

use crate::{baseline, row};

/// The length of the measured recording. Longer files cost less per minute, as each has one header.
const MINUTES: f64 = 3.0;
/// Of the default cap, a quarter is kept free and an eighth is for whole recordings.
const WHOLE_BYTES: f64 = 256.0 * 1024.0 * 1024.0 / 8.0;
const THINNED_BYTES: f64 = 5.0 * WHOLE_BYTES;

pub fn days_of_watch() {
    let scratch = Scratch::default();
    scratch.run(&format!("watch -d {MINUTES}m -o w"));
    scratch.shell("mv w/*.mcap whole.mcap").exits(0);
    let whole = scratch.read("whole.mcap");
    let mut thinner = Thinner::default();
    read_recording(&whole[..], |observation| thinner.push(&observation)).expect("it is intact");
    let what = format!(
        "`watch` under its default cap, on {} CPUs",
        baseline::cpus()
    );
    let Some(observations) = thinner.finish() else {
        return row(&what, "the run was not quiet", "", "30 days", Some(false));
    };
    let mut small = Vec::new();
    let mut writer = Writer::new(&mut small).expect("a vector takes any bytes");
    for observation in &observations {
        writer.write(observation).expect("a vector takes any bytes");
    }
    writer.finish().expect("a vector takes any bytes");
    scratch.write("thinned.mcap", &small);

    let days = |room: f64, bytes: &[u8]| room / bytes.len() as f64 * MINUTES / (24.0 * 60.0);
    let ours = days(WHOLE_BYTES, &whole) + days(THINNED_BYTES, &small);
    let bound_ns = |report: Report| float(&report.segments("monotonic")[0]["bound_ns"]);
    let [whole_ns, thinned_ns] =
        ["whole.mcap", "thinned.mcap"].map(|name| bound_ns(scratch.report(name)));
    let unthinned = days(WHOLE_BYTES + THINNED_BYTES, &whole);
    row(
        &what,
        &format!("room for {ours:.0} days, bound {thinned_ns:.0} ns"),
        &format!("left whole: {unthinned:.1} days, bound {whole_ns:.0} ns"),
        "30 days",
        Some(ours >= 30.0),
    );
}
