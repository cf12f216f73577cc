//! A guest that is paused and restored, and whose clock is fought over.

use std::time::{Duration, Instant};

use clockcorr_tests::{
    guest::Guest,
    json::{Report, assert_mentions, int},
    run::Scratch,
};

use super::daemons::DAEMONS;

/// Fails unless the event lost at least the time for which the guest was meant to stop, and at most
/// what stopping it took by the host's clock. Both may be off by `slack`.
#[track_caller]
fn assert_lost(report: &Report, kind: &str, [least, most]: [Duration; 2], slack: Duration) {
    let lost = Duration::from_nanos(int(&report.event(kind)["size_ns"]).try_into().unwrap());
    assert!(
        lost + slack >= least && lost <= most + slack,
        "{least:?} to {most:?}: {}",
        report.digest()
    );
}

#[test]
#[ignore = "needs root, guests, trace-processor, chronyd: cargo xtask test guests"]
fn a_pause_a_restore_a_fight_and_a_wrong_hour_each_reach_the_first_screen() {
    const PAUSE: Duration = Duration::from_secs(6);
    // The script below steps the clock forward by up to 8 s. That must not make up for what the restore loses.
    const RESTORE: Duration = Duration::from_secs(14);
    // The server starts from the wall clock, and stands still with the guest.
    let scenario = format!(
        r#"{DAEMONS}
        stopped() {{ echo "echo @$1 >/dev/console; head -n 1 /dev/console >/dev/null"; }}
        during paused "$(stopped pause)" -F 100
        record after-pause -F 100 -d 3s
        hwclock -s; record set-back -F 100 -d 1s
        during restored "$(stopped restore)" -F 100

        cat >/bin/fix-time <<'END'
#!/bin/sh
while :; do sleep 4; /bin/date -s "@$(($(date +%s) + 2))" >/dev/null; done
END
        chmod +x /bin/fix-time; serve 0; chrony 0; fix-time & script=$!; sleep 5
        keep fight clockcorr record -F 100 -d 10s -o fight.mcap --bundle /tmp/report.zip
        kill $script; stop; adjtimex -q -f 0 -t 10000

        hwclock -w; serve 0; date -s "@$(($(date +%s) + 3600))" >/dev/null; chrony 0
        until [ "$(adjtimex | sed -n 's/.*tick: *\([0-9]*\).*/\1/p')" -lt 9200 ]; do sleep 0.5; done
        record hour -F 100 -d 4s
        record served -F 100 -d 2s --no-rtc --ntp 127.0.0.1 --ntp-rate 10"#
    );
    let mut guest = Guest::boot(
        "x86-6.12-daemons",
        "",
        "-device vmgenid,guid=auto",
        &scenario,
    );
    let mut stop = |marker, length, stop: fn(&mut Guest, Duration)| {
        guest.wait_for(marker);
        let began = Instant::now();
        stop(&mut guest, length);
        let took = began.elapsed();
        guest.press_enter();
        [length, took]
    };
    let pause = stop("@pause", PAUSE, Guest::pause);
    let restore = stop("@restore", RESTORE, Guest::restore_after);
    let outputs = guest.finish();

    let paused = outputs.report("paused");
    paused.assert_only(&[], &["wall_clock"]);
    assert_lost(&paused, "vm_pause", pause, Duration::from_millis(500));
    assert_mentions(
        paused.coded("wall_clock_offset"),
        &["behind the RTC", "was paused", "No time daemon"],
    );
    // Before the run, the loss is known only against the RTC's whole second at boot.
    let after_pause = outputs.report("after-pause");
    after_pause.assert_only(&[], &["wall_clock"]);
    assert_lost(&after_pause, "vm_pause", pause, Duration::from_secs(2));
    outputs.report("set-back").assert_healthy();

    let restored = outputs.report("restored");
    restored.assert_only(&[], &["wall_clock"]);
    assert_lost(&restored, "vm_restore", restore, Duration::from_millis(500));
    assert!(restored.events("vm_pause").is_empty());

    let screen = outputs.ran("fight");
    let words = screen.exits(0).split_whitespace();
    assert_mentions(
        &words.collect::<Vec<_>>().join(" "),
        &[
            "date (run by program 1) and chronyd are fighting over the wall clock",
            "Stop program 1 from running date",
            "restored from a snapshot",
        ],
    );
    assert!(screen.stdout.lines().count() < 24);
    assert_mentions(&screen.stderr, &["program 1 is `/bin/sh /bin/fix-time`"]);
    let scratch = Scratch::default();
    scratch.write("fight.mcap", &outputs.0["fight.mcap"]);
    assert_eq!(
        scratch.report("fight.mcap").events("step")[0]["author"],
        "date"
    );

    let hour = outputs.report("hour");
    hour.assert_only(&[], &["wall_clock"]);
    assert_mentions(
        hour.coded("wall_clock_offset"),
        &[
            "60 min ahead of the RTC",
            "is why chronyd runs the clock 8.33% slow",
        ],
    );
    let served = outputs.report("served");
    served.assert_only(&["wall_clock"], &[]);
    assert_mentions(served.check("wall_clock"), &["ahead of the server ntp0"]);
}
