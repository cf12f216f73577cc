//! A long trace that the real `PyTorch` wrote while this machine was recorded.

use clockcorr_tests::{
    json::{int, items},
    run::{Ran, Scratch, repository},
    timeline::{Event, merged},
};
use rustix::process::Signal;
use serde_json::Value;

/// Fails unless each step's slice begins between the job's two readings of a clock around that moment.
#[track_caller]
fn assert_between(events: &[Event], readings: &Value, allowed_ns: impl Fn(&Event) -> i128) {
    let is_step = |event: &&Event| event.text.contains("\"user_annotation\"");
    let steps: Vec<&Event> = events.iter().filter(is_step).collect();
    assert_eq!(steps.len(), items(readings).len());
    for (step, pair) in steps.into_iter().zip(items(readings)) {
        let allowed_ns = allowed_ns(step);
        let between = int(&pair[0]) - allowed_ns..=int(&pair[1]) + allowed_ns;
        assert!(between.contains(&step.time), "{step:?} against {pair}");
    }
}

#[test]
#[ignore = "needs pytorch: cargo xtask test soak"]
fn each_step_of_a_real_job_lands_between_its_own_clock_readings() {
    let python = std::env::var_os("CLOCKCORR_PYTORCH").expect("run this test with `cargo xtask`");
    let scratch = Scratch::default();
    let recorder = scratch.start("record -d 10m -o x.mcap");
    scratch.wait_for_samples("x.mcap", 100);
    let job = Ran::of(
        scratch
            .program(python)
            .arg(repository().join("tests/readers/pytorch_job.py")),
    );
    let readings: Value = serde_json::from_str(job.exits(0)).unwrap();
    recorder.end(Signal::INT);
    assert!(scratch.read("trace.json").len() > 20 << 20);

    let events = merged(&scratch, "trace.json -r x.mcap --to raw");
    assert_between(&events, &readings["raw"], Event::bound);
    let widest_ns = events.iter().map(Event::bound).max().unwrap();

    scratch
        .run("retime trace.json -r x.mcap --to mono -o copy.json.gz")
        .exits(0);
    let copied = merged(&scratch, "copy.json.gz@mono -r x.mcap");
    assert_eq!(copied.len(), events.len());
    assert_between(&copied, &readings["monotonic"], |_| widest_ns);

    let unrecorded = merged(&scratch, "trace.json --to realtime");
    assert_between(&unrecorded, &readings["realtime"], Event::estimate);
}
