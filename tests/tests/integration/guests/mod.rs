//! Real kernels under QEMU, with real faults. Run them with `cargo xtask vm`.

mod authors;
mod daemons;
mod kernels;
mod live_model;
mod network;
mod past;
mod tracers;
mod unit;
mod wall_clock;

use clockcorr::{
    Clock, Model, TableOptions,
    internals::{Observation, read_recording},
};
use clockcorr_tests::{
    guest::{Guest, Outputs, tsc_khz_option},
    json::{Report, assert_mentions, float, int, items, time_at},
};

use self::live_model::{PUBLISH, STAMP_IN_C, assert_stamps_in_c_hold};

use crate::common::allowed_ns;

const IGB: &str = "-netdev hubport,id=n,hubid=0 -device igb,netdev=n,romfile=";
const LOAD_IGB: &str = "for module in pps_core ptp dca i2c-algo-bit igb; do
    [ ! -e /lib/$module.ko ] || insmod /lib/$module.ko; done";

/// A scenario that every kernel goes through: as it is, self-monitoring, slewed by 100 ppm, and
/// publishing.
fn page_and_slew(image: &str) -> Report {
    let scenario = format!(
        "settle
        record plain -d 3s
        keep page clockcorr userpage --format json
        during slew 'adjtimex -q -f 6553600'
        record slewed -d 3s
        {PUBLISH}; {STAMP_IN_C}"
    );
    let outputs = Guest::boot(image, "", "", &scenario).finish();
    assert_stamps_in_c_hold(&outputs);
    let [plain, slew, slewed] = ["plain", "slew", "slewed"].map(|name| outputs.report(name));
    for report in [&plain, &slew, &slewed] {
        report.assert_healthy();
        report.assert_passed(&[
            "userpage",
            "kernel_conversion",
            "bpf_clock",
            "counter_glitch",
            "ntp",
            "continuity",
        ]);
        assert_eq!(report["capture"]["backend"], "ebpf");
        assert_mentions(report.check("userpage"), &["time_enabled agreed"]);
    }
    let event = slew.event("slew");
    assert!(
        (float(&event["size_ppb"]) / 100_000.0 - 1.0).abs() < 0.01,
        "{event}"
    );
    slew.finding("steered the clock");
    let drift = |clock| float(&slewed.segments(clock)[0]["drift_ppb"]);
    assert!(
        (drift("monotonic") - drift("perf") - 100_000.0).abs() < 1000.0,
        "{}",
        slewed.digest()
    );

    let page = Report::parse(outputs.ran("page").exits(0).as_bytes());
    assert_eq!(page["self_monitoring"]["agrees"], true, "{}", page.0);
    assert_eq!(page["page"]["time_mult"], plain["userpage"]["time_mult"]);
    plain
}

#[test]
#[ignore = "needs root, guests, trace-processor, chronyd: cargo xtask test guests"]
fn linux_6_1_publishes_a_true_page_even_while_slewed() {
    assert_eq!(
        page_and_slew("x86-6.1")["capture"]["counter_reader"],
        "probe_btf"
    );
}

#[test]
#[ignore = "needs root, guests, trace-processor, chronyd: cargo xtask test soak"]
fn soak_every_other_kernel_publishes_a_true_page_and_fails_a_wrong_calibration() {
    for image in ["x86-5.10", "x86-6.12", "x86-7"] {
        println!("{image}");
        let report = page_and_slew(image);
        assert_eq!(report["capture"]["counter_reader"], "probe_btf");
        assert_wrong_calibration_fails(image);
    }
}

#[test]
#[ignore = "needs root, guests, trace-processor, chronyd: cargo xtask test guests"]
fn neoverse_n1_publishes_a_true_short_counter_page() {
    let report = page_and_slew("arm64-6.1");
    assert_eq!(int(&report["userpage"]["time_mask"]), (1 << 57) - 1);
    assert_eq!(report["capture"]["counter_reader"], "userspace");
    assert!((float(&report.segments("perf")[0]["hz"]) / 62.5e6 - 1.0).abs() < 1e-5);
}

fn assert_wrong_calibration_fails(image: &str) {
    let options = format!("{} clocksource=hpet", tsc_khz_option(1.02));
    let outputs = Guest::boot(image, &options, "", "settle; record wrong -d 3s").finish();
    outputs.ran("wrong").exits(1);
    let report = outputs.report("wrong");
    report.assert_faults(&["slow_clock_read", "wrong_frequency"]);
    for check in ["userpage", "rate"] {
        assert_eq!(report.check(check)["status"], "fail");
    }
    assert_mentions(report.finding("calibration"), &["-196", "ppm", "hpet"]);
}

#[test]
#[ignore = "needs root, guests, trace-processor, chronyd: cargo xtask test guests"]
fn wrong_calibration_fails_the_page() {
    assert_wrong_calibration_fails("x86-6.1");
}

/// Another process's brackets, taken at other moments, are the truth.
fn assert_steering_is_followed(outputs: &Outputs) {
    outputs.ran("steered").exits(0);
    let model = Model::read(&outputs.0["steered.mcap"][..], &TableOptions::default()).unwrap();
    let report = Report::parse(model.report_json().as_bytes());
    report.assert_passed(&["counter_glitch", "continuity", "sampling"]);
    let slews = report
        .events("slew")
        .into_iter()
        .map(|slew| int(&slew["count"]));
    assert!(slews.sum::<i128>() >= 10, "{}", report.digest());
    // The hooks saw each frequency that was set, so the bounds rest on those calls.
    let limits = &report["models"][0]["rate_limits"];
    assert_eq!(limits[0]["source"], "calls", "{limits}");
    assert!(float(&limits[0]["largest_ppb"]) > 20_000.0, "{limits}");

    let converter = model.converter(Clock::Monotonic, None).unwrap();
    let mut compared = 0;
    let compare = |observation| {
        let Observation::Samples(batch) = observation else {
            return;
        };
        for sample in batch
            .samples
            .iter()
            .filter(|_| batch.clock == Clock::Monotonic)
        {
            let time = converter.time(sample.counter).unwrap();
            let miss = (sample.before.0 - time.value.0).max(time.value.0 - sample.after.0);
            assert!(
                miss <= allowed_ns(&time).cast_signed(),
                "{time:?} misses {sample:?}"
            );
            compared += 1;
        }
    };
    read_recording(&outputs.0["witness.mcap"][..], compare).unwrap();
    assert!(compared > 200, "{compared}");
}

#[test]
#[ignore = "needs root, guests, trace-processor, chronyd: cargo xtask test guests"]
fn a_step_hotplug_steering_and_a_clocksource_switch_are_each_named() {
    let scenario = r#"settle
        during step 'date -s "@$(($(date +%s) + 100))" >/dev/null; hwclock -w'
        CPU=/sys/devices/system/cpu/cpu1/online
        during hotplug "echo 0 >$CPU; sleep 1; echo 1 >$CPU"
        echo 0 >$CPU
        during latecomer "echo 1 >$CPU"
        (while [ ! -e calm ]; do adjtimex -q -f $((RANDOM * 200 - 3276800)); sleep 0.03; done) &
        record steered -- clockcorr record --backend user -F 137 -d 4s -o witness.mcap
        touch calm; wait; adjtimex -q -f 0
        during switch "echo acpi_pm >$CLOCKSOURCE/current_clocksource" --no-rtc
        clockcorr export --format csv hotplug.mcap | grep ',1$' | tail -n 1 >last-of-cpu-1"#;
    let outputs = Guest::boot("x86-6.12", "", "", scenario).finish();

    assert_steering_is_followed(&outputs);

    let step = outputs.report("step");
    step.assert_only(&[], &["wall_clock"]);
    assert_mentions(step.coded("wall_clock_offset"), &["set to match"]);
    assert!(
        (90e9..=100e9).contains(&(int(&step.event("step")["size_ns"]) as f64)),
        "{}",
        step.digest()
    );
    assert_eq!(
        (
            step.segments("monotonic").len(),
            step.segments("realtime").len()
        ),
        (1, 2)
    );
    step.finding("set the clock");

    let hotplug = outputs.report("hotplug");
    hotplug.assert_healthy();
    assert!(hotplug.event("cpu_offline")["cpu"] == 1 && hotplug.event("cpu_online")["cpu"] == 1);
    let last_sample: i128 = outputs
        .text("last-of-cpu-1")
        .split(',')
        .nth(1)
        .unwrap()
        .parse()
        .unwrap();
    let segment = &hotplug.segments("monotonic")[0];
    let started = time_at(segment, int(&segment["counter_start"])) - int(&segment["start_ns"]);
    assert!(
        last_sample - started > int(&hotplug.event("cpu_online")["latest_ns"]),
        "CPU 1 gave no sample after it came back"
    );
    let latecomer = outputs.report("latecomer");
    latecomer.assert_healthy();
    assert_eq!(latecomer["capture"]["cpus"], "0-1");

    let switch = outputs.report("switch");
    switch.assert_faults(&["clocksource_changed", "slow_clock_read"]);
    assert_mentions(switch.event("clocksource"), &["from tsc to acpi_pm"]);
    switch.assert_passed(&["userpage"]);
    assert_mentions(
        switch.check("rate"),
        &["unavailable", "cannot compare with acpi_pm"],
    );
    let stretches = items(&switch["clocksource_stretches"]).iter();
    let names: Vec<_> = stretches.map(|stretch| &stretch["clocksource"]).collect();
    assert_eq!(names, ["tsc", "acpi_pm"]);
}

#[test]
#[ignore = "needs root, guests, trace-processor, chronyd: cargo xtask test guests"]
fn a_suspend_is_named_and_every_cpu_resumes() {
    let scenario = "settle
        during asleep 'echo +4 >/sys/class/rtc/rtc0/wakealarm; echo mem >/sys/power/state'
        clockcorr export --format csv asleep.mcap | tail -n 500 | cut -d, -f4 | sort -u >last-cpus";
    let outputs = Guest::boot("x86-6.1", "", "", scenario).finish();
    let report = outputs.report("asleep");
    report.assert_healthy();
    assert!(
        (0.1e9..20e9).contains(&(int(&report.event("suspend")["size_ns"]) as f64)),
        "{}",
        report.digest()
    );
    assert!(
        report.events("step").is_empty() && report.events("counter_jump").is_empty(),
        "{}",
        report.digest()
    );
    assert!(report.segments("monotonic").len() >= 2);
    report.assert_passed(&["userpage"]);
    report.finding("The machine slept");
    assert_eq!(outputs.text("last-cpus"), "0\n1\n");
}

/// Runs `scenario`, in which `$SHIFT` waits while the TSCs of `cpus` are moved.
fn with_shifted_tsc(options: &str, cpus: &[u32], ticks: i64, scenario: &str) -> Outputs {
    let script = format!(
        "settle; SHIFT='echo @shift >/dev/console; head -n 1 /dev/console >/dev/null'\n{scenario}"
    );
    let mut guest = Guest::boot("x86-6.12", options, "", &script);
    guest.wait_for("@shift");
    guest.shift_tsc(cpus, ticks);
    guest.press_enter();
    guest.finish()
}

#[test]
#[ignore = "needs root, guests, trace-processor, chronyd: cargo xtask test guests"]
fn an_offset_on_one_cpu_is_inside_the_reported_interval() {
    let scenario = "sh -c \"$SHIFT\"; hwclock -w; record skewed -d 3s; echo hpet \
                    >$CLOCKSOURCE/current_clocksource; record on-hpet -d 3s";
    let outputs = with_shifted_tsc("", &[1], 50_000, scenario);
    outputs.report("skewed").assert_only(&["cpu_sync"], &[]);
    let on_hpet = outputs.report("on-hpet");
    on_hpet.assert_faults(&["cpu_skew", "slow_clock_read"]);
    assert_mentions(on_hpet.coded("slow_clock_read"), &["Stay on hpet"]);
    for name in ["skewed", "on-hpet"] {
        let report = outputs.report(name);
        assert_eq!(report.check("cpu_sync")["status"], "fail");
        let cpu = &report["cpus"][0];
        assert!(
            (int(&cpu["offset_ticks_min"])..=int(&cpu["offset_ticks_max"])).contains(&50_000),
            "{cpu}"
        );
        report.finding("ahead of CPU 0");
    }
    let models = items(&on_hpet["models"])
        .iter()
        .filter(|model| model["clock"] == "monotonic")
        .count();
    assert_eq!(
        models, 2,
        "on another clocksource, each CPU needs its own line"
    );
}

#[test]
#[ignore = "needs root, guests, trace-processor, chronyd: cargo xtask test guests"]
fn a_counter_jump_is_named_on_hpet_and_is_an_honest_gap_on_tsc() {
    const TICKS: i64 = 5_000_000_000;
    // The debugger pauses the guest for as long as it needs, which the RTC would show.
    let scenario = "during jump \"$SHIFT\" --no-rtc";
    let on_hpet = with_shifted_tsc("clocksource=hpet", &[0, 1], TICKS, scenario).report("jump");
    on_hpet.assert_faults(&["unexplained_jump", "slow_clock_read"]);
    assert_eq!(on_hpet["verdict"], "fail");
    let jump_ns = TICKS as f64 / float(&on_hpet.segments("monotonic")[0]["hz"]) * 1e9;
    assert!(
        (int(&on_hpet.event("counter_jump")["size_ns"]) as f64 / jump_ns - 1.0).abs() < 0.01,
        "{}",
        on_hpet.digest()
    );

    let on_tsc = with_shifted_tsc("", &[0, 1], TICKS, scenario).report("jump");
    on_tsc.assert_healthy();
    assert!(
        on_tsc
            .events("gap")
            .iter()
            .any(|gap| int(&gap["size_ns"]) as f64 > 0.99 * jump_ns
                && gap.to_string().contains("unknown"))
    );
    on_tsc.finding("took every clock with it");
}

#[test]
#[ignore = "needs root, guests, trace-processor, chronyd: cargo xtask test guests"]
fn a_ptp_clock_is_modelled_and_agrees_with_linuxptp() {
    let scenario = format!(
        "{LOAD_IGB}; settle
        during ptp 'for i in 1 2 3 4 5; do phc_ctl -q /dev/ptp0 cmp; done >/out/phc_ctl' --ptp \
         /dev/ptp0
        during stepped 'phc_ctl -q /dev/ptp0 adj 5' --ptp /dev/ptp0
        phc_ctl -q /dev/ptp0 -- adj -70000000; keep far clockcorr record -d 1s --ptp /dev/ptp0 -o /tmp/far
        during vanished 'rmmod igb || basename /sys/bus/pci/drivers/igb/0000:* \
         >/sys/bus/pci/drivers/igb/unbind' --ptp /dev/ptp0"
    );
    let outputs = Guest::boot("x86-6.1", "", IGB, &scenario).finish();
    let report = outputs.report("ptp");
    report.assert_healthy();
    report.assert_passed(&["rate"]);
    let monotonic = &report.segments("monotonic")[0];
    // Each line is "phc_ctl[MONOTONIC seconds]: offset from CLOCK_REALTIME is Nns".
    let disagreement = |line: &str| {
        let seconds: f64 = line.split(['[', ']']).nth(1)?.parse().ok()?;
        let theirs: i128 = line.rsplit(' ').next()?.strip_suffix("ns")?.parse().ok()?;
        #[expect(clippy::cast_possible_truncation, reason = "a few seconds' ticks")]
        let ticks =
            ((seconds - int(&monotonic["ns_ref"]) as f64 / 1e9) * float(&monotonic["hz"])) as i128;
        let [realtime, ptp] = ["realtime", "ptp0"].map(|clock| {
            time_at(
                &report.segments(clock)[0],
                int(&monotonic["counter_ref"]) + ticks,
            )
        });
        Some((realtime - ptp - theirs).abs())
    };
    let best = outputs
        .text("phc_ctl")
        .lines()
        .filter_map(disagreement)
        .min();
    assert!(
        best.is_some_and(|ns| ns < 100_000),
        "{best:?} ns from {}",
        outputs.text("phc_ctl")
    );

    // A sample takes three reads.
    let samples: i128 = report
        .segments("ptp0")
        .iter()
        .map(|s| int(&s["samples"]))
        .sum();
    assert!(3 * samples * 1_000_000_000 < 100 * int(&report["capture"]["duration_ns"]));
    assert_mentions(
        outputs.ran("far").exits(0),
        &["(69,999,995 s) ahead of ptp0"],
    );

    let stepped = outputs.report("stepped");
    stepped.assert_healthy();
    assert_mentions(stepped.event("step"), &["ptp0 stepped by +5 s"]);
    let vanished = outputs.report("vanished");
    vanished.assert_only(&[], &["rate"]);
    vanished.finding("ptp0 stopped answering");
}

#[test]
#[ignore = "needs root, guests, trace-processor, chronyd: cargo xtask test guests"]
fn only_another_oscillator_shows_wrong_calibration_on_clocksource_tsc() {
    let scenario = format!(
        "{LOAD_IGB}; settle; record alone -d 2s --no-rtc; record default -d 10s
        record with-ptp -d 3s --ptp /dev/ptp0 --no-rtc"
    );
    let outputs = Guest::boot("x86-6.1", &tsc_khz_option(1.015), IGB, &scenario).finish();
    let alone = outputs.report("alone");
    alone.assert_healthy();
    assert_mentions(
        alone.check("rate"),
        &["unavailable", "no clock to compare", "--ptp /dev/ptp0"],
    );
    for (name, reference) in [("default", "rtc"), ("with-ptp", "ptp0")] {
        let report = outputs.report(name);
        report.assert_only(&["rate"], &[]);
        let summary = report.check("rate")["summary"].as_str().unwrap();
        let ppm: f64 = summary.split(' ').nth(2).unwrap().parse().unwrap();
        assert!(
            (ppm / -14_778.0 - 1.0).abs() < 0.1 && summary.ends_with(reference),
            "{summary}"
        );
        report.finding("The boot option tsc_early_khz=");
    }
}

#[test]
#[ignore = "needs root, guests, trace-processor, chronyd: cargo xtask test guests"]
fn under_lockdown_or_without_btf_the_base_is_measured() {
    let scenario = "settle
        mount -t tmpfs none /sys/kernel/btf; record no-btf -d 3s; umount /sys/kernel/btf
        mount -t securityfs none /sys/kernel/security; echo confidentiality \
                    >/sys/kernel/security/lockdown
        during locked 'clockcorr record -d 300ms -o /dev/null >/dev/null'";
    let outputs = Guest::boot("x86-6.1", "", "", scenario).finish();
    for name in ["no-btf", "locked"] {
        let report = outputs.report(name);
        report.assert_healthy();
        report.assert_passed(&["kernel_conversion", "userpage", "bpf_clock"]);
        assert_eq!(report["capture"]["counter_reader"], "probe_measured_base");
        assert_eq!(
            report.segments("monotonic").len(),
            1,
            "ticks lost by the msr event are no jump: {}",
            report.digest()
        );
    }
}

#[test]
#[ignore = "needs root, guests, trace-processor, chronyd: cargo xtask test guests"]
fn an_isolated_cpu_is_spared_and_a_hogged_one_is_not_waited_for() {
    // No perf event can be opened while RCU is stalled. So the hog must not starve ksoftirqd, to which
    // this kernel leaves RCU's work once it is awake, nor start while the kernel clears up after a run.
    let scenario = "settle
        chrt -f -p 60 $(grep -lx ksoftirqd/1 /proc/[0-9]*/comm | cut -d/ -f3) >/dev/null || exit
        record spared -d 1s
        record named -d 1s -C 0-1
        while pidof clockcorr >/dev/null; do sleep 0.2; done; sleep 8
        echo -1 >/proc/sys/kernel/sched_rt_runtime_us
        taskset 2 chrt -f 50 sh -c 'while :; do :; done' &
        sleep 1; record hogged -d 2s -C 0-1; kill -9 $!";
    let outputs = Guest::boot("x86-6.1", "isolcpus=1 tsc=unstable", "", scenario).finish();
    let [spared, named, hogged] = ["spared", "named", "hogged"].map(|name| outputs.report(name));
    assert_eq!(
        [
            &spared["capture"]["cpus"],
            &named["capture"]["cpus"],
            &hogged["capture"]["cpus"]
        ],
        ["0", "0-1", "0-1"]
    );
    assert_mentions(spared.check("cpu_sync"), &["left alone"]);
    assert_mentions(hogged.check("cpu_sync"), &["unavailable", "CPU 1"]);
    // The kernel was also told to distrust its TSC.
    named.assert_faults(&["slow_clock_read"]);
    assert_mentions(
        named.coded("slow_clock_read"),
        &["boot option tsc=unstable"],
    );
    assert_mentions(named.check("userpage"), &["unavailable", "unstable"]);
    assert_mentions(named.finding("marked the TSC unstable"), &["policy"]);
}

#[test]
#[ignore = "needs root, guests, trace-processor, chronyd: cargo xtask test guests"]
fn record_ends_even_if_the_kernel_cannot_remove_its_kprobes() {
    // With that option RCU needs a thread on each CPU, which the hog starves.
    let scenario = "settle; echo -1 >/proc/sys/kernel/sched_rt_runtime_us
        record stalled -F 100 -d 4s & recorder=$!
        until [ -s stalled.mcap ]; do sleep 0.2; done; sleep 1
        taskset 2 chrt -f 50 sh -c 'while :; do :; done' & hog=$!
        wait $recorder; sleep 1; pidof clockcorr >waiting; kill -9 $hog
        while pidof clockcorr >/dev/null; do sleep 0.2; done";
    let options = "isolcpus=1 rcutree.use_softirq=0";
    let outputs = Guest::boot("x86-6.1", options, "", scenario).finish();
    let report = outputs.report("stalled");
    assert_eq!(report["capture"]["hooks"]["method"], "kernel_functions");
    assert!(!outputs.text("waiting").is_empty(), "RCU was not stalled");
}

/// Waits until `$1` is in the metrics.
const UNTIL_SERVED: &str = r#"served() {
    for try in $(seq 150); do timeout 20 wget -qO metrics http://127.0.0.1:9797/metrics && grep -q "$1" metrics && return; sleep 1; done
    echo "never served: $1"; grep ' 1$' metrics; exit
}"#;

#[test]
#[ignore = "needs root, guests, trace-processor, chronyd: cargo xtask test guests"]
fn a_slew_and_a_suspend_reach_the_log_the_metrics_and_the_evidence_of_a_watch() {
    let scenario = format!(
        r#"settle; ip link set lo up; {UNTIL_SERVED}
        clockcorr watch --backend ebpf --listen 127.0.0.1:9797 -o /tmp/watch >log &
        served check_status; adjtimex -q -f 6553600; served '"slew"}} 1'
        echo +4 >/sys/class/rtc/rtc0/wakealarm; echo mem >/sys/power/state; served '"suspend"}} 1'
        kill $!; wait; cp /tmp/watch/*-fault.mcap evidence.mcap; keep evidence clockcorr report --format json evidence.mcap"#
    );
    let outputs = Guest::boot("x86-6.1", "", "", &scenario).finish();
    assert_mentions(
        &outputs.text("log"),
        &[
            "slew: monotonic changed its rate by +",
            "suspend: suspended for",
            "-fault.mcap",
        ],
    );
    assert!(
        !outputs.text("log").contains(" fail: "),
        "{}",
        outputs.text("log")
    );
    assert_mentions(
        &outputs.text("metrics"),
        &[
            r#"kind="slew"} 1"#,
            r#"kind="suspend"} 1"#,
            r#"kind="counter_jump"} 0"#,
        ],
    );
    let evidence = outputs.report("evidence");
    evidence.event("suspend");
    assert!(
        (float(&evidence.events("slew")[0]["size_ppb"]) / 100_000.0 - 1.0).abs() < 0.1,
        "{}",
        evidence.digest()
    );
}

#[test]
#[ignore = "needs root, guests, trace-processor, chronyd: cargo xtask test guests"]
fn eight_sparse_cpus_are_all_sampled_under_a_low_descriptor_limit() {
    let scenario = "for cpu in 1 2 5; do echo 0 >/sys/devices/system/cpu/cpu$cpu/online; done
        settle; ulimit -n 20; record sparse -d 3s -F 100; record offline -C 2";
    let outputs = Guest::boot("x86-6.1", "", "-smp 11", scenario).finish();
    let report = outputs.report("sparse");
    report.assert_healthy();
    assert_eq!(report["capture"]["cpus"], "0,3-4,6-10");
    outputs.ran("offline").refuses(&["CPU 2", "0,3-4,6-10"]);
}
