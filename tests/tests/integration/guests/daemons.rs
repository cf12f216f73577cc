//! Real time daemons, following a server on the guest's loopback.

use clockcorr_tests::{
    guest::Guest,
    json::{Report, assert_mentions, float, int, items},
};

/// `chrony PPM` starts from a drift file, and `serve MS [PPM]` is the server. `stop` ends both.
pub const DAEMONS: &str = r#"settle; ip link set lo up
    mkdir -p /etc/systemd /run/systemd /run/chrony /var/lib/systemd/timesync
    printf 'root:x:0:0::/:\nsystemd-timesync:x:100:100::/:\n' >/etc/passwd
    printf '[Time]\nNTP=127.0.0.1\nFallbackNTP=\n' >/etc/systemd/timesyncd.conf
    serve() { time_server "$@" & server=$!; until grep -q ': 0100007F:007B' /proc/net/udp; do sleep 0.05; done; }
    chrony() {
        echo "$1 0.1" >/tmp/drift
        chronyd -d -u root 'server 127.0.0.1 minpoll -1 maxpoll -1' 'driftfile /tmp/drift' 'cmdport 0' \
            'pidfile /tmp/pid' 2>>daemons.log & daemon=$!
    }
    timesyncd() { systemd-timesyncd 2>>daemons.log & daemon=$!; }
    stop() { kill $daemon $server; wait $daemon $server; server=; }"#;

fn monotonic_minus_raw(report: &Report) -> f64 {
    let mut offsets = items(&report["offsets"]).iter();
    let raw = offsets.find(|offset| offset["clock"] == "monotonic_raw");
    -int(&raw.unwrap()["offset_ns"]) as f64
}

#[test]
#[ignore = "needs root, guests, trace-processor, chronyd: cargo xtask test guests"]
fn on_linux_7_daemons_that_work_off_an_offset_raise_no_alarm_and_wrong_ones_do() {
    assert_daemons_are_judged(&[-40, 300]);
}

#[test]
#[ignore = "needs root, guests, trace-processor, chronyd: cargo xtask test soak"]
fn soak_each_daemon_with_small_and_large_offsets() {
    assert_daemons_are_judged(&[1, -40, 300]);
}

/// The kernel's PLL changes the frequency from its second offset on, and the last must raise it.
fn assert_daemons_are_judged(offsets_ms: &[i32]) {
    let listed: Vec<String> = offsets_ms.iter().map(i32::to_string).collect();
    let listed = listed.join(" ");
    let scenario = format!(
        r#"{DAEMONS}
        record plain -d 8s
        clockcorr watch --backend ebpf --log-format json --textfile metrics -o /tmp/watch >log & watch=$!
        for name in chrony timesyncd; do for ms in {listed}; do
            record $name-$ms -F 200 -d 9s & recorder=$!
            sleep 1; serve $ms; $name 0; wait $recorder; stop
        done; done
        cp metrics steered; ls /tmp/watch >kept
        date -s "@$(($(date +%s) + 100))" >/dev/null; adjtimex -q -f 0
        until grep -q '"step"}} 1' metrics; do sleep 1; done; kill $watch; wait $watch
        hwclock -w

        chrony 700; sleep 2; record adrift -F 200 -d 8s; stop
        serve 0 -1500; chrony 1500; sleep 8; record following -F 200 -d 5s --no-rtc; stop"#
    );
    let outputs = Guest::boot("x86-7", "", "", &scenario).finish();
    let mut previous = outputs.report("plain");
    previous.assert_healthy();
    previous.assert_passed(&["userpage", "kernel_conversion", "bpf_clock", "ntp"]);
    previous.finding("TAI offset is unset");
    assert_eq!(previous["capture"]["counter_reader"], "probe_btf");

    for daemon in ["chrony", "timesyncd"] {
        for &ms in offsets_ms {
            let report = outputs.report(&format!("{daemon}-{ms}"));
            report.assert_healthy();
            report.assert_passed(&["ntp"]);
            assert_eq!(
                report["daemon"]["synchronised"],
                true,
                "{}",
                outputs.text("daemons.log")
            );
            // Emulation delays a packet by about a millisecond.
            let gained_ms = (monotonic_minus_raw(&report) - monotonic_minus_raw(&previous)) / 1e6;
            assert!(
                ms == 1 || gained_ms / f64::from(ms) > 0.2,
                "{daemon} made {gained_ms} of {ms} ms"
            );
            previous = report;
        }
    }

    let log = outputs.text("log");
    assert!(!outputs.text("kept").contains("fault"), "{log}");
    assert_mentions(
        &outputs.text("steered"),
        &[
            "clockcorr_daemon_synchronised 1",
            "clockcorr_daemon_correction_ratio 0.000",
        ],
    );
    let lines: Vec<Report> = log
        .lines()
        .map(|line| Report::parse(line.as_bytes()))
        .collect();
    let step = lines.iter().find(|line| line["kind"] == "step").unwrap();
    let metrics = outputs.text("metrics");
    let stepped = metrics
        .lines()
        .find(|line| line.starts_with("clockcorr_stepped_seconds_total"));
    let stepped_s: f64 = stepped
        .unwrap()
        .rsplit(' ')
        .next()
        .unwrap()
        .parse()
        .unwrap();
    assert!(
        (float(&step["size_ns"]) - stepped_s * 1e9).abs() < 1.0 && stepped_s > 90.0,
        "{log}"
    );

    let adrift = outputs.report("adrift");
    adrift.assert_only(&["ntp"], &[]);
    assert_mentions(adrift.finding("-700 ppm"), &["not synchronised"]);
    let following = outputs.report("following");
    following.assert_only(&["rate", "ntp"], &[]);
    following.finding("against the time daemon");
}
