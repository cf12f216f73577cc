//! The accuracy of `--ntp` against a real chronyd, and the cost of merging many machines.

use std::{fmt::Write as _, time::Instant};

use clockcorr::Clock;
use clockcorr_tests::{
    MILLISECOND, SECOND,
    json::{bound_or_estimate, float, int, items},
    ntp::Lab,
    run::Scratch,
    sim::{Machine, Server},
    traces::{readings_at, seconds},
};
use rustix::process::Signal;

use crate::{largest, median, row};

const RUNS: usize = 20;

struct Run {
    width_ns: f64,
    bound_ns: f64,
    typical_bound_ns: f64,
    rate_bound_ppb: f64,
    is_true: bool,
    /// The median of what a chronyd client gave as its own greatest error, meanwhile.
    chronys_error_ns: f64,
}

fn run_against_chronyd() -> Run {
    let (lab, scratch) = (Lab::start(), Scratch::default());
    let client = lab.start_client();
    let arguments = format!(
        "record -d 10s --format json -o x.mcap --ntp-rate 100 --ntp lab={}",
        Lab::SERVER
    );
    let report = lab.enter(|| scratch.run(&arguments).report());
    client.end(Signal::TERM);
    let log = lab.scratch.text("tracking.log");
    let errors = log
        .lines()
        .filter_map(|line| line.split_whitespace().last()?.parse::<f64>().ok());

    let offset = &report["servers"][0]["wall_offset"];
    let [least, most] = [int(&offset["min_ns"]), int(&offset["max_ns"])];
    let length_ns =
        |segment: &serde_json::Value| int(&segment["end_ns"]) - int(&segment["start_ns"]);
    let [server, wall] = ["lab", "realtime"].map(|clock| {
        let longest = report
            .segments(clock)
            .iter()
            .max_by_key(|own| length_ns(own));
        longest.expect("a model has a segment")
    });
    let bound_ns = float(&server["bound_ns"]);
    let rate_bound_ppb = 2.0 * bound_ns / length_ns(server) as f64 * 1e9;
    let rate_error_ppb = (float(&server["hz"]) / float(&wall["hz"]) - 1.0).abs() * 1e9;
    let [lab_offset, wall_offset] = ["lab", "realtime"].map(|clock| {
        let own = items(&report["offsets"])
            .iter()
            .find(|own| own["clock"] == clock);
        own.expect("it has a model")
    });
    let model_error = int(&lab_offset["offset_ns"]) - int(&wall_offset["offset_ns"]);
    Run {
        width_ns: (most - least) as f64,
        bound_ns,
        typical_bound_ns: crate::bounds::median_bound_ns(&scratch.read("x.mcap"), "lab"),
        rate_bound_ppb,
        is_true: (least..=most).contains(&0)
            && rate_error_ppb <= rate_bound_ppb
            && model_error.abs() <= bound_or_estimate(lab_offset) + bound_or_estimate(wall_offset),
        chronys_error_ns: median(errors) * 1e9,
    }
}

pub fn against_chronyd() {
    let runs: Vec<Run> = (0..RUNS).map(|_| run_against_chronyd()).collect();
    let spread = |figure: fn(&Run) -> f64| {
        let all = || runs.iter().map(figure);
        (median(all()), largest(all()))
    };
    let (width, widest) = spread(|run| run.width_ns / 1e3);
    row(
        "Width of the wall clock's offset from chronyd, 10 s at 100 Hz",
        &format!("{width:.2} us, at worst {widest:.2}"),
        "",
        "under 2 us",
        Some(widest < 2.0),
    );
    let (rate, worst) = spread(|run| run.rate_bound_ppb / 1e3);
    row(
        "Hard bound of the rate against it",
        &format!("{rate:.2} ppm, at worst {worst:.2}"),
        "",
        "0.3 ppm",
        Some(worst <= 0.3),
    );
    let true_runs = runs.iter().filter(|run| run.is_true).count();
    row(
        "Runs whose offset, rate and model contain the truth",
        &format!("{true_runs} of {RUNS}"),
        "",
        "all",
        Some(true_runs == RUNS),
    );
    let (chronys, _) = spread(|run| run.chronys_error_ns / 1e3);
    let (share, worst) = spread(|run| run.width_ns / 2.0 / run.chronys_error_ns);
    row(
        "Half that width, against a chronyd client's maximum error",
        &format!(
            "{:.1} times as narrow, at worst {:.1}",
            1.0 / share,
            1.0 / worst
        ),
        &format!("{chronys:.2} us"),
        "2 times",
        Some(worst <= 0.5),
    );
    let (bound, worst) = spread(|run| run.bound_ns / 1e3);
    let measured = format!("{bound:.2} us, at worst {worst:.2}");
    row(
        "Widest bound of the server's model",
        &measured,
        "",
        "",
        None,
    );
    let (typical, _) = spread(|run| run.typical_bound_ns / 1e3);
    row(
        "Median bound of a conversion to the server's clock",
        &format!("{typical:.2} us, {:.1} times as narrow", chronys / typical),
        &format!("chronyd's maximum error: {chronys:.2} us"),
        "2 times",
        Some(2.0 * typical <= chronys),
    );
}

/// Returns the median cost of three merges, in nanoseconds per event.
fn merge_cost(machines: u16, events_each: i128) -> f64 {
    let scratch = Scratch::default();
    let mut arguments = "merge -o /dev/null".to_owned();
    for number in 0..machines {
        let machine = Machine {
            period_ns: 10 * MILLISECOND,
            ..Machine::numbered(number, &[Server::default()])
        };
        let first = readings_at(&machine, Clock::Monotonic, &[500 + i64::from(number)])[0];
        let mut log = String::new();
        for index in 0..events_each {
            let time = seconds(first + index * i128::from(3 * SECOND) / events_each, 9);
            writeln!(log, "{time} step {index} done").expect("a string takes any text");
        }
        scratch.write(&format!("{number}.mcap"), machine.recording());
        scratch.write(&format!("{number}.log"), log);
        let _ = write!(
            arguments,
            " -r m{number}={number}.mcap {number}.log@m{number}:mono"
        );
    }
    let seconds = median((0..3).map(|_| {
        let started = Instant::now();
        scratch.run(&arguments).exits(0);
        started.elapsed().as_secs_f64()
    }));
    seconds * 1e9 / (f64::from(machines) * events_each as f64)
}

pub fn many_machines() {
    let cost = merge_cost(64, 200_000);
    for (what, baseline) in [
        ("a quarter of the events", merge_cost(64, 50_000)),
        ("16 machines", merge_cost(16, 200_000)),
    ] {
        row(
            &format!("Merging 64 simulated machines, 12.8 million events, against {what}"),
            &format!("{cost:.0} ns an event"),
            &format!("{baseline:.0} ns an event"),
            "within 1.25 times",
            Some(cost <= 1.25 * baseline),
        );
    }
}
