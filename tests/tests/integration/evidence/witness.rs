//! The probe's brackets and the threads' in one model.

use clockcorr::{
    Clock, Model,
    internals::{Observation, SampleSource, model},
};
use clockcorr_tests::{
    MILLISECOND, SECOND,
    json::{Report, int},
    sim::{Fault, Machine, Truth},
};

use super::machines::disciplined;

/// Its probe's brackets are twice as wide as a thread's.
pub fn with_slow_probe(machine: Machine) -> Machine {
    Machine {
        probe_delay_ns: Some(84.0),
        ..machine
    }
}

fn without_threads(machine: &Machine) -> Model {
    model(machine.observations().filter(|observation| {
        !matches!(observation, Observation::Samples(batch)
            if batch.clock == Clock::Monotonic && batch.source == SampleSource::User)
    }))
}

/// The median bound, after making sure that each holds.
fn median_bound(machine: &Machine, model: &Model) -> u64 {
    let converter = model.converter(Clock::Monotonic, None).unwrap();
    let truth = Truth::new(machine);
    let mut bounds = Vec::new();
    for t in (MILLISECOND..machine.duration_ns - MILLISECOND).step_by(370_000) {
        let answer = converter.time(truth.counter(t as f64, 0)).unwrap();
        let error = answer
            .value
            .0
            .abs_diff(truth.read(Clock::Monotonic, t as f64, 0).0);
        let seed = machine.seed;
        assert!(
            error <= answer.bound_ns && answer.bound_ns != u64::MAX,
            "seed {seed} at {t}: {error}, {answer:?}"
        );
        bounds.push(answer.bound_ns);
    }
    bounds.sort_unstable();
    bounds[bounds.len() / 2]
}

#[test]
fn the_bound_is_that_of_the_narrower_brackets() {
    for seed in 0..10 {
        let quick = Machine {
            seed,
            ..Machine::default()
        };
        let slow = with_slow_probe(quick.clone());
        let both = median_bound(&slow, &slow.model());
        assert!(
            both <= median_bound(&quick, &quick.model()) + 5,
            "seed {seed}: {both}"
        );
        assert!(median_bound(&slow, &without_threads(&slow)) > both + 30);
        let widest = |machine: &Machine| int(&machine.report()["models"][0]["widest"]["bound_ns"]);
        // The probe's brackets alone reach over 90 ns, also before the first sample of a thread.
        assert!(widest(&slow) < 80, "seed {seed}: {}", widest(&slow));
    }
}

#[test]
fn it_holds_on_a_steered_clock() {
    for seed in 0..24 {
        let every_ms = [30, 300, 1700][seed as usize % 3];
        let wander_ppb = [100.0, 3000.0, 50_000.0, 400.0][seed as usize % 4];
        let machine = with_slow_probe(disciplined(seed, 4, every_ms, 9000.0, wander_ppb));
        machine
            .report()
            .assert_passed(&["bpf_clock", "kernel_conversion"]);
        median_bound(&machine, &machine.model());
    }
}

#[test]
fn what_only_the_probe_saw_stays_in_the_bound() {
    // The threads sample at 2,000 and 2,010 ms, and the clock is back on its line by then.
    for peak_ns in [150.0, 300.0, 2000.0] {
        let ppb = peak_ns * 500.0;
        let machine = with_slow_probe(Machine::with(&[
            (2003, Fault::Steer { ppb }),
            (2005, Fault::Steer { ppb: -ppb }),
            (2007, Fault::Steer { ppb: 0.0 }),
        ]));
        median_bound(&machine, &machine.model());
    }
}

#[test]
fn a_probe_that_disagrees_with_the_threads_is_still_found_out() {
    let report = with_slow_probe(Machine::default()).edited_report(|observation| {
        if let Observation::Samples(batch) = observation
            && (batch.clock, batch.source) == (Clock::Monotonic, SampleSource::Probe)
        {
            for sample in &mut batch.samples {
                sample.before.0 += 1500;
                sample.after.0 += 1500;
            }
        }
    });
    assert_eq!(report.check("bpf_clock")["status"], "fail");
}

#[test]
fn the_probes_perf_clock_shows_a_page_that_is_300_ns_wrong() {
    let report = |page_error_ns| -> Report {
        let machine = Machine {
            page_error_ns: Some(page_error_ns),
            duration_ns: SECOND,
            ..Machine::default()
        };
        with_slow_probe(machine).report()
    };
    report(0).assert_healthy();
    report(300).assert_only(&["userpage"], &[]);
    report(-300).assert_only(&["userpage"], &[]);
}
