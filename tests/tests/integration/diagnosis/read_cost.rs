//! A slow clocksource, why it was chosen, and the remedy that the machine has.

use clockcorr::{
    Nanos,
    internals::{LogLine, Observation, Span},
};
use clockcorr_tests::{
    json::{Report, assert_mentions, int},
    sim::Machine,
};

/// A machine on which a read takes 1,600 ns in the kernel.
fn slow(clocksource: &'static str, offered: &[&str], option: &str, logged: &str) -> Report {
    let machine = Machine {
        clocksource,
        ..Machine::default()
    };
    slowed(machine, offered, option, logged)
}

fn slowed(mut machine: Machine, offered: &[&str], option: &str, logged: &str) -> Report {
    let line = LogLine {
        logged: Nanos(1),
        text: logged.to_owned(),
    };
    machine.extra = vec![Observation::KernelLog(line)];
    machine.edited_report(|observation| match observation {
        Observation::Start(start) => {
            start.host.clocksources = offered.iter().map(|&name| name.to_owned()).collect();
            start.host.boot_options = vec![option.to_owned()];
        }
        Observation::Poll(poll) => {
            poll.offsets.raw.max = Span(poll.offsets.raw.min.0 + 3200);
            poll.reads_enter_kernel = Some(true);
        }
        _ => {}
    })
}

#[test]
fn a_slow_clocksource_warns_with_its_reason_and_this_machines_remedy() {
    const UNSYNCHRONISED: &str = "tsc: Marking TSC unstable due to TSCs unsynchronized";
    let cases = [
        (
            slow("hpet", &["tsc", "hpet"], "clocksource=hpet", ""),
            ["boot option clocksource=hpet", "Remove that option"],
        ),
        (
            slow("hpet", &["hpet"], "nohz=off", UNSYNCHRONISED),
            ["fell back to it after", "tsc=reliable"],
        ),
        (
            slow("hpet", &["kvm-clock", "hpet"], "", UNSYNCHRONISED),
            ["TSCs unsynchronized", "clocksource=kvm-clock"],
        ),
        (
            slow("xen", &["xen", "tsc"], "", ""),
            ["Unknown", "clocksource=tsc"],
        ),
    ];
    for (report, phrases) in cases {
        report.assert_only(&[], &["read_cost"]);
        assert_mentions(report.coded("slow_clock_read"), &phrases);
        assert_mentions(report.coded("slow_clock_read"), &["is a system call"]);
        assert!((1550..1650).contains(&int(&report["read_cost_ns"])));
    }
    Machine::default().report().assert_passed(&["read_cost"]);
}

#[test]
fn a_faulty_counter_is_not_recommended() {
    let skewed = Machine {
        clocksource: "hpet",
        skews: vec![(1, 50_000, 0.0)],
        ..Machine::default()
    };
    for option in ["", "clocksource=hpet"] {
        let report = slowed(skewed.clone(), &["tsc", "hpet"], option, "");
        report.assert_faults(&["cpu_skew", "slow_clock_read"]);
        assert_mentions(report.coded("slow_clock_read"), &["Stay on hpet"]);
    }
}
