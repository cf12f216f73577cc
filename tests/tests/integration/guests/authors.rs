//! Who moved the clock, on each kernel and by each kind of hook.

use clockcorr::internals::read_recording;
use clockcorr_tests::{
    guest::{Guest, Outputs},
    json::{Report, assert_mentions, int, items},
};
use serde_json::{Value, json};

use super::{IGB, LOAD_IGB, daemons::DAEMONS};

/// A script with a private name. It runs `date`, and then a private program that steps the clock in
/// three ways. It also writes to a PTP clock, and runs two programs that move nothing.
const SCRIPT: &str = r#"cat >/bin/secret-script <<'END'
#!/bin/sh -e
pause() { sleep 0.5; }
pause; /bin/date -s "@$(($(date +%s) + 100))" >/dev/null
pause; meddler step 7000
pause; meddler offset -1250
pause; meddler undo 30000
pause; phc_ctl -q /dev/ptp0 adj 5 freq 100
onlooker read; onlooker denied; phc_ctl -q /dev/ptp0 get; pause
END
    chmod +x /bin/secret-script; cp /bin/meddler /bin/onlooker"#;

/// The script under both kinds of hook, and then three real daemons, one after the other.
fn scenario(more: &str) -> String {
    format!(
        r"{LOAD_IGB}; {DAEMONS}
        {SCRIPT}
        serve 300; record daemons -F 100 -d 1h --no-rtc & recorder=$!
        until [ -s daemons.mcap ]; do sleep 0.2; done; sleep 1
        synchronised() {{ until adjtimex | grep -q 'maxerror: *[0-9]\{{1,6\}}$'; do sleep 0.2; done; sleep 2; }}
        chrony 0; synchronised; kill $daemon; wait $daemon
        timesyncd; sleep 5; kill $daemon; wait $daemon
        unshare -pf chronyd -d -t 5 -u root 'server 127.0.0.1 minpoll -1 maxpoll -1' 'cmdport 0' \
            'pidfile /tmp/pid2' 2>>daemons.log
        kill $(pidof clockcorr) $server; wait $recorder

        for hooks in auto syscalls; do
            record $hooks -F 100 --hooks $hooks --ptp /dev/ptp0 --no-rtc -- secret-script
        done
        {more}"
    )
}

fn author<'a>(report: &'a Report, name: &str) -> &'a Value {
    let mut authors = items(&report["authors"]).iter();
    let author = authors.find(|author| author["name"] == name);
    author.unwrap_or_else(|| panic!("{name} is no author: {}", report.digest()))
}

fn assert_script_is_named(outputs: &Outputs, name: &str, method: &str) {
    let report = outputs.report(name);
    assert_eq!(report["capture"]["hooks"]["method"], method);
    assert_eq!(report.authors(), ["date", "program 2", "phc_ctl"]);
    assert_eq!(author(&report, "date")["parent"], "program 1");
    let [meddler, phc_ctl] = ["program 2", "phc_ctl"].map(|name| author(&report, name));
    assert_eq!([&meddler["steps"], &meddler["adjustments"]], [4, 0]);
    assert_eq!([&phc_ctl["steps"], &phc_ctl["adjustments"]], [1, 1]);
    assert_eq!(phc_ctl["clocks"], json!(["ptp0"]));

    // `date` drops the fraction of the second, and a setting is late by the time that it takes.
    let expected = [
        ("date", "realtime", 98_000..=100_000),
        ("program 2", "realtime", 6800..=7000),
        ("program 2", "realtime", -1250..=-1250),
        ("program 2", "realtime", 29_800..=30_020),
        ("program 2", "realtime", -30_200..=-29_980),
        ("phc_ctl", "ptp0", 4990..=5010),
    ];
    let steps = report.events("step");
    assert_eq!(steps.len(), expected.len(), "{}", report.digest());
    for (step, (author, clock, ms)) in steps.into_iter().zip(expected) {
        let is_right = step["author"] == author && step["clock"] == clock;
        assert!(
            is_right && ms.contains(&(int(&step["size_ns"]) + 500_000).div_euclid(1_000_000)),
            "{step}"
        );
    }

    assert_mentions(
        &outputs.ran(name).stderr,
        &[
            "date is `/bin/date -s @",
            "program 1 is `",
            "secret-script",
            "program 2 is `meddler step 7000`, pid",
        ],
    );
    let mut everything = vec![report.to_string()];
    read_recording(&outputs.0[&format!("{name}.mcap")][..], |observation| {
        everything.push(format!("{observation:?}"));
    })
    .unwrap();
    for private in ["secret", "meddler", "onlooker"] {
        assert!(!everything.concat().contains(private), "{private}");
    }
}

fn assert_every_author_is_named(image: &str, more: &str) -> Outputs {
    let outputs = Guest::boot(image, "", IGB, &scenario(more)).finish();
    assert_script_is_named(&outputs, "auto", "kernel_functions");
    assert_script_is_named(&outputs, "syscalls", "system_calls");

    let (report, log) = (outputs.report("daemons"), outputs.text("daemons.log"));
    assert_eq!(
        report.authors(),
        ["chronyd", "systemd-timesyncd", "chronyd"],
        "{log}"
    );
    let authors = items(&report["authors"]);
    let in_container: Vec<_> = authors.iter().map(|own| &own["in_container"]).collect();
    assert_eq!(in_container, [false, false, true]);
    assert_eq!(report.events("slew")[0]["author"], "chronyd");
    report.assert_healthy();
    outputs
}

#[test]
#[ignore = "needs root, guests, trace-processor, chronyd: cargo xtask test guests"]
fn on_linux_6_12_every_author_is_named_even_in_a_flood_or_from_a_container() {
    let more = r#"record flood -F 100 --no-rtc -- sh -ec \
            'meddler flood 20000 & date -s "@$(($(date +%s) + 5))" >/dev/null; wait; sleep 0.5'
        record named -F 100 --no-rtc --names -- meddler step 1000
        (until [ -e /tmp/ready ]; do sleep 0.2; done; meddler step 1000; touch /tmp/done) &
        keep contained unshare -pfmnu --mount-proc clockcorr record -F 100 --no-rtc --format json \
            -o contained.mcap -- sh -c 'touch /tmp/ready; until [ -e /tmp/done ]; do sleep 0.2; done'
        clockcorr watch --no-rtc -o /tmp/watch >log & watch=$!
        until grep -q watching log; do sleep 0.5; done; meddler step 1000
        until grep -q 'step: ' log; do sleep 0.5; done; kill $watch; wait $watch

        echo 'KVM virtual PTP' >/tmp/name; mount -o bind /tmp/name /sys/class/ptp/ptp0/clock_name
        phc_ctl -q /dev/ptp0 set; record host -F 100 --no-rtc -d 1s
        record host-ahead -F 100 --no-rtc -- sh -ec 'sleep 1; phc_ctl -q /dev/ptp0 adj 37'"#;
    let outputs = assert_every_author_is_named("x86-6.12-daemons", more);

    let flood = outputs.report("flood");
    let adjustments = items(&flood["authors"]).iter();
    let adjustments: i128 = adjustments.map(|own| int(&own["adjustments"])).sum();
    assert_eq!(adjustments, 20_000, "{}", flood.digest());
    assert_eq!(flood.event("step")["author"], "date");
    assert!(outputs.0["flood.mcap"].len() < 200_000);

    assert_eq!(outputs.report("named").event("step")["author"], "meddler");
    let contained = outputs.report("contained");
    assert_eq!(contained.event("step")["author"], "program 1");
    assert_eq!(contained["authors"][0]["in_container"], false);
    assert_mentions(
        &outputs.text("log"),
        &["author: program 1 is `meddler step 1000`", ", by program 1"],
    );

    // No hypervisor's clock works under emulation, so the network card's goes by that driver's name.
    let [host, ahead] = ["host", "host-ahead"].map(|name| outputs.report(name));
    host.assert_passed(&["wall_clock"]);
    assert_eq!(host["references"][0]["kind"], "hypervisor");
    ahead.assert_only(&[], &["wall_clock"]);
    assert_mentions(ahead.check("wall_clock"), &["37 s behind the host's clock"]);
}

#[test]
#[ignore = "needs root, guests, trace-processor, chronyd: cargo xtask test guests"]
fn on_arm64_every_author_is_named() {
    assert_every_author_is_named("arm64-6.1-daemons", "");
}

#[test]
#[ignore = "needs root, guests, trace-processor, chronyd: cargo xtask test soak"]
fn soak_on_the_oldest_and_the_newest_kernel_every_author_is_named() {
    for image in ["x86-5.10-daemons", "x86-7"] {
        assert_every_author_is_named(image, "");
    }
}

#[test]
#[ignore = "needs root, guests, trace-processor, chronyd: cargo xtask test soak"]
fn soak_under_one_healthy_daemon_nothing_warns_in_twenty_runs() {
    for (image, daemon) in [
        ("x86-5.10-daemons", "chrony 0"),
        ("x86-6.12-daemons", "chrony 0"),
        ("x86-7", "timesyncd"),
        ("arm64-6.1-daemons", "chrony 0"),
    ] {
        let scenario = format!(
            "{DAEMONS}; serve 40; {daemon}
            for run in $(seq 20); do record $run -F 100 -d 4s --ntp 127.0.0.1 --ntp-rate 5; done"
        );
        let outputs = Guest::boot(image, "", "", &scenario).finish();
        for run in 1..=20 {
            let report = outputs.report(&run.to_string());
            report.assert_healthy();
            report.assert_passed(&["wall_clock", "read_cost"]);
        }
    }
}
