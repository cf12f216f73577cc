//! How close the fit comes to the vDSO's exact conversion, and to a fit made another way.

use std::time::{Duration, Instant};

use clockcorr_tests::{
    json::{Report, float, int, items, time_at},
    run::Scratch,
};
use serde_json::Value;

use crate::{baseline, largest, median, row};

fn record(options: &str) -> Report {
    Scratch::default()
        .run(&format!("record --backend ebpf --format json {options}"))
        .report()
}

fn vdso(report: &Report) -> &Value {
    let found = items(&report["comparisons"])
        .iter()
        .find(|found| found["source"] == "vdso" && found["clock"] == "monotonic");
    found.expect("the benchmark needs the counter as clocksource, and no time daemon")
}

pub fn exact_hz(report: &Report) -> f64 {
    let published = &vdso(report)["published"];
    1e9 * float(&published["shift"]).exp2() / float(&published["mult"])
}

pub fn rate_error_ppb(report: &Report) -> f64 {
    float(&vdso(report)["difference_ppb"]).abs()
}

pub fn short_runs() {
    let trial = |_| {
        let report = record("-d 200ms");
        let error_ppb = |hz: f64| (hz / exact_hz(&report) - 1.0).abs() * 1e9;
        [
            rate_error_ppb(&report),
            error_ppb(baseline::two_reads_hz(Duration::from_millis(200))),
            error_ppb(baseline::quanta_hz()),
        ]
    };
    let trials: Vec<[f64; 3]> = (0..31).map(trial).collect();
    let [ours, two_reads, quanta] =
        [0, 1, 2].map(|peer| median(trials.iter().map(|trial| trial[peer])));
    let measured = format!("{ours:.1} ppb, {:.0} times smaller", two_reads / ours);
    let peers = format!("two reads {two_reads:.0} ppb; quanta {quanta:.0} ppb");
    row(
        "Rate error in 0.2 s",
        &measured,
        &peers,
        "20 times smaller",
        Some(two_reads >= 20.0 * ours),
    );

    let ours = median((0..21).map(|_| rate_error_ppb(&record("-d 1s"))));
    row(
        "Rate error in 1 s",
        &format!("{ours:.2} ppb"),
        "the vDSO's exact rate",
        "1 ppb",
        Some(ours <= 1.0),
    );
}

struct Run {
    report: Report,
    reference: baseline::Reference,
    extra_s: f64,
    ping_pong_ticks: f64,
}

impl Run {
    fn new(busy_cpus: usize) -> Self {
        let timed = || {
            let started = Instant::now();
            (record("-d 10s"), started.elapsed().as_secs_f64() - 10.0)
        };
        let (((report, extra_s), mut references), _) =
            baseline::beside(busy_cpus, baseline::busy_loop, || {
                baseline::beside(1, baseline::reference, timed)
            });
        Self {
            report,
            reference: references.remove(0),
            extra_s,
            ping_pong_ticks: baseline::ping_pong_ticks(),
        }
    }

    fn segment(&self) -> &Value {
        &self.report.segments("monotonic")[0]
    }

    fn offset_ns(&self) -> f64 {
        (time_at(self.segment(), self.reference.counter.into()) - i128::from(self.reference.ns))
            .abs() as f64
    }

    fn bound_ns(&self) -> f64 {
        float(&self.segment()["bound_ns"])
    }

    /// Returns the larger of the offset errors at the two ends of the run.
    fn error_ns(&self) -> f64 {
        float(&vdso(&self.report)["difference_ns"]).abs() + 5.0 * rate_error_ppb(&self.report)
    }
}

pub fn long_runs() {
    let (idle, busy): (Vec<Run>, Vec<Run>) = (0..10)
        .map(|_| (Run::new(0), Run::new(baseline::cpus())))
        .unzip();
    let typical = |of: fn(&Run) -> f64| [&idle, &busy].map(|runs| median(runs.iter().map(of)));
    let (rate, offset, bound) = (
        typical(|run| rate_error_ppb(&run.report)),
        typical(Run::offset_ns),
        typical(Run::bound_ns),
    );

    row(
        "Rate error in 10 s",
        &format!("{:.3} ppb", rate[0]),
        "the vDSO's exact rate",
        "0.05 ppb",
        Some(rate[0] <= 0.05),
    );
    let [apart, _] =
        typical(|run| (float(&run.segment()["hz"]) / run.reference.hz - 1.0).abs() * 1e9);
    row(
        "Rate against another fit",
        &format!("{apart:.2} ppb"),
        "an independent userspace fit",
        "0.3 ppb",
        Some(apart <= 0.3),
    );
    let [exact, _] = typical(|run| float(&vdso(&run.report)["difference_ns"]).abs());
    row(
        "Offset from the vDSO's exact conversion",
        &format!("{exact:.0} ns"),
        &format!("from an independent userspace fit: {:.0} ns", offset[0]),
        "5 ns",
        Some(exact <= 5.0),
    );
    for (what, [idle, busy], unit) in [
        ("rate error", rate, "ppb"),
        ("offset error", offset, "ns"),
        ("hard bound", bound, "ns"),
    ] {
        let decimals = if unit == "ns" { 0 } else { 3 };
        let [measured, baseline] = [busy, idle].map(|value| format!("{value:.decimals$} {unit}"));
        row(
            &format!("Saturated: {what}"),
            &measured,
            &format!("idle: {baseline}"),
            "within 2 times",
            Some(busy <= 2.0 * idle),
        );
    }
    rows_of_all_runs(&idle, &busy);
    let [ours, _] = typical(|run| {
        (int(&run.report["cpus"][0]["offset_ticks_max"])
            - int(&run.report["cpus"][0]["offset_ticks_min"])) as f64
    });
    let [bare, _] = typical(|run| run.ping_pong_ticks);
    row(
        "Cross-CPU interval",
        &format!("{ours:.0} ticks wide"),
        &format!("bare ping-pong: {bare:.0}"),
        "within 1.25 times",
        Some(ours <= 1.25 * bare),
    );
}

fn rows_of_all_runs(idle: &[Run], busy: &[Run]) {
    let all = || idle.iter().chain(busy);
    let every_run = |what: &str, holds: fn(&Run) -> bool| {
        let count = all().filter(|run| holds(run)).count();
        row(
            what,
            &format!("{count} of {}", all().count()),
            "half idle, half saturated",
            "all",
            Some(count == all().count()),
        );
    };
    every_run("Bound contains the truth", |run| {
        run.error_ns().max(run.offset_ns()) <= run.bound_ns()
    });
    every_run("Verdict is `pass`", |run| run.report["verdict"] == "pass");
    let covered = all()
        .filter(|run| rate_error_ppb(&run.report) <= float(&run.segment()["drift_uncertainty_ppb"]))
        .count();
    row(
        "95% interval contains the rate",
        &format!("{covered} of {}", all().count()),
        "the vDSO's exact rate",
        "",
        None,
    );
    let extra = largest(all().map(|run| run.extra_s));
    row(
        "Time beyond `-d`, at worst",
        &format!("{extra:.2} s"),
        "",
        "1 s",
        Some(extra < 1.0),
    );
}
