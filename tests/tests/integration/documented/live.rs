//! The commands that sample a machine: their flags and exit statuses, and the names of the metrics.

use clockcorr_tests::{
    guest::Guest,
    run::{Ran, Scratch},
};

use super::json_keys::{assert_keys, parse};

/// Each metric's name after `clockcorr_`, its type and its labels.
const METRICS: [(&str, &str, &[&str]); 11] = [
    ("check_status", "gauge", &["check", "status"]),
    ("events_total", "counter", &["kind"]),
    ("samples_total", "counter", &[]),
    ("lost_samples_total", "counter", &[]),
    ("frequency_hertz", "gauge", &["clock"]),
    ("drift_ratio", "gauge", &["clock"]),
    ("bound_seconds", "gauge", &["clock"]),
    ("cpu_skew_ticks", "gauge", &[]),
    ("recording_ok", "gauge", &[]),
    ("last_update_timestamp_seconds", "gauge", &[]),
    ("info", "gauge", &["version", "backend", "clocksource"]),
];

/// Whether this machine passes is not the point.
#[track_caller]
fn assert_did_its_job(ran: &Ran) {
    assert!(matches!(ran.code, Some(0 | 1)), "{ran:?}");
}

#[test]
fn record() {
    let scratch = Scratch::default();
    let ran = scratch.run("record -d 300ms -F 500 -C 0 -o a.mcap --backend user --format json");
    let capture = &parse(&ran.stdout)["capture"];
    assert_eq!(capture["backend"], "user");
    assert_eq!(capture["counter_reader"], "userspace");
    assert_eq!(capture["period_ns"], 2_000_000);

    let again = "record --duration 300ms --frequency 500 --cpus 0 --output a.mcap --backend auto";
    scratch.run(again).exits(2);
    for format in ["text", "markdown", "html"] {
        assert_did_its_job(&scratch.run(&format!("{again} --force --no-btf --format {format}")));
    }
    assert_did_its_job(&scratch.run("record -o b.mcap --command-as-root -- touch ran"));
    assert_eq!(scratch.names(), ["a.mcap", "b.mcap", "ran"]);
    scratch.run("record -o c.mcap -- false").exits(2);
    scratch.run("record --ptp /dev/null").refuses(&["PTP"]);
}

#[test]
fn watch() {
    let scratch = Scratch::default();
    let short = "watch -d 300ms -F 100 -C 0 -o a --backend user --listen 127.0.0.1:0";
    assert_did_its_job(&scratch.run(short));
    let long = "watch --duration 300ms --frequency 100 --cpus 0 --output b --backend auto \
                --no-btf --max-disk 1M --rotate 1m --textfile metrics.prom";
    assert_did_its_job(&scratch.run(long));
    assert_eq!(scratch.names(), ["a", "b", "metrics.prom"]);
    assert_did_its_job(&scratch.shell("clockcorr report b/clockcorr-watch-*.mcap"));
    scratch.run("watch -d 1s --ptp /dev/null").refuses(&["PTP"]);
}

/// Only a guest is sure to have eBPF, two CPUs, a userpage with a time, and a clock that may be
/// broken.
#[test]
#[ignore = "needs root, guests, trace-processor, chronyd: cargo xtask test guests"]
fn the_userpage_the_metrics_and_failed_checks_in_a_guest() {
    let scenario = "settle
        keep page clockcorr userpage --format json
        keep text clockcorr userpage --format text
        keep base clockcorr record -d 2s --backend ebpf --no-btf -o /tmp/base --format json
        adjtimex -q -t 10500
        keep record clockcorr record -d 4s -o /tmp/fast
        keep watch clockcorr watch -d 6s --backend ebpf -o /tmp/watch --textfile metrics.prom";
    let outputs = Guest::boot("x86-6.1", "", "", scenario).finish();

    assert_keys("userpage.keys", &[parse(outputs.ran("page").exits(0))]);
    assert!(outputs.ran("text").exits(0).contains("time_mult"));
    let capture = &parse(&outputs.ran("base").stdout)["capture"];
    assert_eq!(capture["counter_reader"], "probe_measured_base");
    outputs.ran("record").exits(1);
    outputs.ran("watch").exits(1);

    let metrics = outputs.text("metrics.prom");
    for (name, kind, labels) in METRICS {
        let name = format!("clockcorr_{name}");
        assert!(
            metrics.contains(&format!("# TYPE {name} {kind}\n")),
            "{name}: {metrics}"
        );
        let sample = metrics
            .lines()
            .find(|line| line.starts_with(&name))
            .unwrap();
        for label in labels {
            assert!(sample.contains(&format!("{label}=\"")), "{sample}");
        }
    }
}
