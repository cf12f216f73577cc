//! Live models through real slews, steps, suspends and jumps of the counter.

use clockcorr_tests::{
    guest::{Guest, Outputs},
    json::{Report, assert_mentions, int},
    run::own_program,
};

/// Starts a publisher, and defines `now`, which prints the errno of a conversion.
pub const PUBLISH: &str = r#"clockcorr watch --backend user -o /tmp/watch --publish /tmp/page >/dev/null &
    now() { echo 1 0 | live_reader /tmp/page | sed -n '2s/ .*//p'; }
    until [ "$(now)" = 0 ]; do sleep 0.2; done"#;

#[track_caller]
fn witnessed(outputs: &Outputs, name: &str) -> Report {
    let result = Report::parse(outputs.ran(name).exits(0).as_bytes());
    println!("{name}: {}", result.0);
    for reader in ["own", "rust", "c"] {
        let own = &result[reader];
        assert_eq!(own["faults"], 0, "{reader}: {own}");
        assert!(int(&own["converted"]) > 500, "{reader}: {own}");
        assert!(
            int(&own["converted_after_last_jump"]) > 0,
            "{reader}: {own}"
        );
        assert!(int(&own["median_bound_ns"]) < 50_000, "{reader}: {own}");
    }
    result
}

#[test]
#[ignore = "needs root, guests, trace-processor, chronyd: cargo xtask test guests"]
fn every_value_is_within_its_bound_or_refused_at_a_jump() {
    let scenario = format!(
        r#"settle; {PUBLISH}
        keep faults witness /tmp/page live_reader 'sleep 3; adjtimex -q -f 6553600; sleep 5
            date -s "@$(($(date +%s) + 100))" >/dev/null; sleep 3
            echo +4 >/sys/class/rtc/rtc0/wakealarm; echo mem >/sys/power/state; sleep 4'
        echo hpet >$CLOCKSOURCE/current_clocksource; sleep 1
        keep jump witness /tmp/page live_reader 'sleep 3; echo @jump >/dev/console; head -n 1 /dev/console >/dev/null; sleep 3'
        echo @skew; head -n 1 /dev/console >/dev/null
        until [ "$(now)" = 18 ]; do sleep 1; done
        keep skewed example-logger"#
    );
    // quanta reads the TSC only if the CPU calls it invariant, which QEMU must be forced to do.
    let cpu = "-cpu max,invtsc=on,x-force-features=on";
    let programs = ["witness", "example-logger"].map(own_program);
    let mut guest = Guest::boot_with("x86-6.12", "", cpu, &programs, &scenario);
    guest.wait_for("@jump");
    guest.shift_tsc(&[0, 1], -3_000_000_000);
    guest.press_enter();
    guest.wait_for("@skew");
    guest.shift_tsc(&[1], 100_000);
    guest.press_enter();
    let outputs = guest.finish();

    let faults = witnessed(&outputs, "faults");
    assert!(int(&faults["jumps"]) >= 2 && int(&faults["own"]["refused"]) > 0);
    // The slew alone takes quanta 500 us off.
    assert!(int(&faults["quanta_error_at_end_ns"]).abs() > 100_000);
    let jump = witnessed(&outputs, "jump");
    assert!(jump["has_counter_gone_back"] == true && int(&jump["own"]["refused"]) > 0);
    assert_mentions(outputs.ran("skewed").exits(0), &["out of step"]);
}

/// A scenario's part that stamps each clock, and converts the stamps a second later.
pub const STAMP_IN_C: &str = r"for clock in 0 1 4 7 11; do echo $clock 0; done | live_reader /tmp/page | tail -n 5 >stamps
    sleep 1; printf '0\n1\n4\n7\n11\n' | paste -d ' ' - stamps | cut -d ' ' -f 1,6 | live_reader /tmp/page | tail -n 5 >times";

#[track_caller]
pub fn assert_stamps_in_c_hold(outputs: &Outputs) {
    let numbers =
        |line: &str| -> Vec<i64> { line.split(' ').map(|own| own.parse().unwrap()).collect() };
    let (stamps, times) = (outputs.text("stamps"), outputs.text("times"));
    assert_eq!(times.lines().count(), 5);
    for (stamp, time) in stamps.lines().map(numbers).zip(times.lines().map(numbers)) {
        let (&[.., before, after], &[0, ns, bound_ns, 0]) = (&stamp[..], &time[..]) else {
            panic!("{stamps}{times}");
        };
        assert!(
            before - bound_ns <= ns && ns <= after + bound_ns,
            "{stamps}{times}"
        );
    }
}

#[test]
#[ignore = "needs root, guests, trace-processor, chronyd: cargo xtask test guests"]
fn clocks_that_run_on_timer_interrupts_are_refused_for_as_long_as_they_do() {
    let scenario = format!(
        r#"settle; {PUBLISH}
        echo jiffies >$CLOCKSOURCE/current_clocksource; until [ "$(now)" = 19 ]; do sleep 0.2; done
        echo tsc >$CLOCKSOURCE/current_clocksource; until [ "$(now)" = 0 ]; do sleep 0.2; done
        sleep 1; {STAMP_IN_C}"#
    );
    let outputs = Guest::boot("x86-6.12", "nohz=off highres=off", "", &scenario).finish();
    assert_stamps_in_c_hold(&outputs);
    let times = outputs.text("times");
    let mut bounds = times.lines().filter_map(|line| line.split(' ').nth(2));
    assert!(
        bounds.all(|ns| ns.parse::<u64>().unwrap() < 1_000_000),
        "{times}"
    );
}
