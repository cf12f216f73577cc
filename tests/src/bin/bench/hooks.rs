//! What watching for the calls that move a clock costs every other system call.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use clockcorr_tests::{guest::Guest, run::Scratch};
use rustix::process::Signal;

use crate::{median, row};

const ROUNDS: usize = 15;

/// The nanoseconds of one `getppid`, in the quickest of some loops.
fn system_call_ns() -> f64 {
    const CALLS: u32 = 200_000;
    let attempt = |_| {
        let began = Instant::now();
        for _ in 0..CALLS {
            std::hint::black_box(rustix::process::getppid());
        }
        began.elapsed().as_secs_f64() * 1e9 / f64::from(CALLS)
    };
    (0..10).map(attempt).fold(f64::MAX, f64::min)
}

/// The medians of each way's cost, and of its ratio to the first way's in the same round.
fn summarise<const WAYS: usize>(rounds: &[[f64; WAYS]]) -> [(f64, f64); WAYS] {
    std::array::from_fn(|way| {
        (
            median(rounds.iter().map(|round| round[way])),
            median(rounds.iter().map(|round| round[way] / round[0])),
        )
    })
}

pub fn on_system_calls() {
    on_this_machine();
    in_a_guest();
}

fn on_this_machine() {
    let cost = |hooks: &str| {
        let scratch = Scratch::default();
        let recorder = scratch.start(&format!("record -d 1h -F 10 --format json --hooks {hooks}"));
        sleep(Duration::from_millis(700));
        let ns = system_call_ns();
        recorder.end(Signal::INT).report();
        ns
    };
    let rounds: Vec<[f64; 2]> = (0..ROUNDS).map(|_| ["off", "syscalls"].map(cost)).collect();
    let [(off_ns, _), (ns, ratio)] = summarise(&rounds);
    row(
        "A system call beside the tracepoints",
        &format!("{ns:.0} ns, {ratio:.2} times as long"),
        &format!("no hooks: {off_ns:.0} ns"),
        "",
        None,
    );
}

/// Measures in a guest, because the host may lack kprobes and must not get auditd's rules. A process
/// keeps its audit context, so each loop is a new process.
fn in_a_guest() {
    let scenario = format!(
        r"settle; mkdir -p /etc/audit /run /var/run
        printf 'log_file = /tmp/audit.log\nspace_left = 2\nadmin_space_left = 1\n' >/etc/audit/auditd.conf
        echo 'for i in 1 2 3 4 5 6; do meddler loop 100000; done | sort -n | head -n 1 >>/out/costs' >/tmp/loops
        beside() {{ clockcorr record -F 10 --no-rtc --hooks $1 --force -o /tmp/x --format json -- sh /tmp/loops 2>/dev/null >$1.json; }}
        for round in $(seq {ROUNDS}); do beside off; beside auto; beside syscalls; done
        auditd -n & until auditctl -s | grep -q '^pid [1-9]'; do sleep 0.5; done
        auditctl -a always,exit -F arch=b64 -S adjtimex,settimeofday,clock_settime,clock_adjtime
        mv costs hooked; for round in $(seq {ROUNDS}); do beside off; done; mv costs audited
        meddler step 1; sleep 1; cp /tmp/audit.log ."
    );
    let outputs = Guest::boot("x86-audit", "", "", &scenario).finish();
    assert!(outputs.text("auto.json").contains("kernel_functions"));
    assert!(outputs.text("audit.log").contains("meddler"));
    let costs = |name| -> Vec<f64> {
        let text = outputs.text(name);
        let costs = text.lines().map(|line| line.parse().expect("a number"));
        costs.collect()
    };
    let [
        (off_ns, _),
        (functions_ns, functions),
        (tracepoints_ns, tracepoints),
    ] = summarise(costs("hooked").as_chunks::<3>().0);
    let audited_ns = median(costs("audited"));
    let baseline = format!(
        "no hooks: {off_ns:.0} ns; auditd: {audited_ns:.0} ns, {:.2} times as long",
        audited_ns / off_ns
    );
    row(
        "A system call beside the kernel hooks, under emulation",
        &format!("{functions_ns:.0} ns, {functions:.2} times as long"),
        &baseline,
        "within 1.03 times",
        Some(functions <= 1.03),
    );
    row(
        "A system call beside the tracepoints, under emulation",
        &format!("{tracepoints_ns:.0} ns, {tracepoints:.2} times as long"),
        &baseline,
        "",
        None,
    );
}
