//! Real tracers on a kernel whose trace clock is seconds from its perf clock.

use clockcorr_tests::{
    guest::Guest,
    run::Scratch,
    timeline::merged,
    workload::{SCRIPT, assert_between_readings, assert_lines_up},
};

#[test]
#[ignore = "needs root, guests, trace-processor, chronyd: cargo xtask test guests"]
fn every_tracers_events_fall_between_the_counter_readings_around_them() {
    let scenario = format!(
        r#"cat >/trace.sh <<'SCRIPT'
{SCRIPT}
SCRIPT
        cat >/all.sh <<'SCRIPT'
        for clock in local x86-tsc; do
            trace-cmd start -B $clock -C $clock -e raw_syscalls:sys_enter -f 'id == 44 && comm == "workload"'
        done
        sh /trace.sh || exit
        for clock in local x86-tsc; do
            trace-cmd extract -B $clock -o /tmp/trace.dat
            trace-cmd report -t -i /tmp/trace.dat >report-$clock.txt
        done
        echo here >/dev/kmsg
SCRIPT
        mkdir /etc; echo root:x:0:0::/:/bin/sh >/etc/passwd
        ln -s /bin/workload .
        settle
        record clocks -F 100 -- sh -c 'sh /all.sh >&2'
        dmesg | tail -n 20 >dmesg.txt
        rm workload"#
    );
    let outputs = Guest::boot("x86-tracers", "", "-m 1500", &scenario).finish();
    eprintln!("{}", outputs.ran("clocks").stderr);
    let scratch = Scratch::default();
    for (name, bytes) in &outputs.0 {
        scratch.write(name, bytes);
    }
    assert_lines_up(&scratch);
    assert_between_readings(
        &scratch,
        &["report-local.txt@local", "report-x86-tsc.txt"],
        2_000_000,
    );

    let events = merged(&scratch, "-r clocks.mcap dmesg.txt counter.log");
    let written = events
        .iter()
        .position(|event| event.text.ends_with("] here"))
        .unwrap();
    assert!(!events[written].extrapolated);
    assert!(
        events[written..]
            .iter()
            .all(|event| event.source == "dmesg.txt")
    );
}
