//! What a real kernel logs, and what it lets a process see.

use clockcorr_tests::{
    guest::{Guest, tsc_khz_option},
    json::{assert_mentions, int, items},
};

#[test]
#[ignore = "needs root, guests, trace-processor, chronyd: cargo xtask test guests"]
fn a_real_verdict_of_the_watchdog_is_decoded_and_placed() {
    const SHIFT_MS: i64 = 300;
    let khz: i64 = tsc_khz_option(1.0)
        .rsplit('=')
        .next()
        .unwrap()
        .parse()
        .unwrap();
    // A busy host can bring a verdict about before its time, and the guest is then booted again.
    let scenario = "while grep -q tsc-early $CLOCKSOURCE/current_clocksource; do sleep 1; done
        sleep 2; grep -qx tsc $CLOCKSOURCE/current_clocksource || poweroff -f; settle
        record verdict -F 100 -- sh -c 'echo @shift >/dev/console; head -n 1 /dev/console >/dev/null
            while grep -qx tsc $CLOCKSOURCE/current_clocksource; do sleep 0.2; done; sleep 1'";
    let mut guest = Guest::boot(
        "x86-6.12",
        "tsc=noirqtime",
        "-cpu max,vendor=GenuineIntel",
        scenario,
    );
    guest.wait_for("@shift");
    guest.shift_tsc(&[1], khz * SHIFT_MS);
    guest.press_enter();
    let report = guest.finish().report("verdict");

    let event = report.event("clocksource");
    let summary = event["summary"].as_str().unwrap();
    assert_mentions(
        summary,
        &["from tsc to hpet", "the watchdog dropped clocksource tsc"],
    );
    let (_, skew) = (summary
        .split_once("gained ")
        .or(summary.split_once("lost ")))
    .unwrap();
    let ms: i64 = skew.split_once(" ms").unwrap().0.parse().unwrap();
    assert!((ms - SHIFT_MS).abs() <= 5, "{summary}");
    let mut lines = items(&report["kernel_log_lines"]).iter();
    let line = lines.find(|line| {
        line.to_string()
            .contains("Marking clocksource 'tsc' as unstable")
    });
    let apart = int(&line.unwrap()["logged"]) - int(&event["log_time_ns"]);
    assert!(apart.abs() < 2_000_000_000, "{event}");
}

#[test]
#[ignore = "needs root, guests, trace-processor, chronyd: cargo xtask test guests"]
fn short_suspends_a_cpuset_a_meddler_and_a_troubled_rtc() {
    let scenario = r#"settle
        RTC=/sys/class/rtc/rtc0/since_epoch
        record rtc-set -F 100 -- sh -ec 'sleep 4; hwclock -w; sleep 4'
        echo 5 >/tmp/stuck; mount -o bind /tmp/stuck $RTC; record rtc-stuck -F 100 -d 6s; umount $RTC
        mount -t tmpfs none /sys/class/rtc; record rtc-absent -d 1s; umount /sys/class/rtc

        mount -t cgroup2 none /sys/fs/cgroup; GROUP=/sys/fs/cgroup/one; mkdir $GROUP
        echo +cpuset >/sys/fs/cgroup/cgroup.subtree_control; echo 1 >$GROUP/cpuset.cpus
        keep confined sh -c "echo 0 >$GROUP/cgroup.procs; exec clockcorr record -d 1s --backend user --format json -o confined.mcap"

        keep blind unshare -m sh -c 'umount -l /proc; exec clockcorr record -d 1s --format json -o blind.mcap'

        record meddled -F 100 -- sh -ec 'for i in 1 2 3; do sleep 1; date -s "@$(($(date +%s) - 2))" >/dev/null; done'
        hwclock -s

        echo 0 >/sys/module/suspend/parameters/pm_test_delay; echo core >/sys/power/pm_test
        record naps -F 200 -- sh -ec 'for i in 1 2 3; do sleep 1; echo mem >/sys/power/state; done; sleep 1'"#;
    let outputs = Guest::boot("x86-6.1", "", "", scenario).finish();

    let [set, stuck, absent, confined, meddled, naps] = [
        "rtc-set",
        "rtc-stuck",
        "rtc-absent",
        "confined",
        "meddled",
        "naps",
    ]
    .map(|name| outputs.report(name));
    for report in [&set, &stuck, &absent, &confined, &naps] {
        report.assert_healthy();
    }
    outputs.report("blind").assert_healthy();
    outputs.ran("rtc-set").exits(0);
    assert!(
        !set.segments("rtc").is_empty() && set.events("step").is_empty(),
        "{}",
        set.digest()
    );
    assert_mentions(stuck.check("rate"), &["unavailable", "does not advance"]);
    assert!(!absent.check("rate").to_string().contains("rtc"));
    assert_eq!(confined["capture"]["cpus"], "1");
    assert_eq!(confined["host"]["sockets"][0]["cpus"], "0-1");
    meddled.assert_faults(&["repeated_steps", "wall_clock_offset"]);
    assert_mentions(meddled.check("continuity"), &["date", "keeps setting"]);
    assert!(naps.events("suspend").len() >= 3, "{}", naps.digest());
}
