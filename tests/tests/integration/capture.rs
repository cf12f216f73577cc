//! The probe on this machine's kernel, as root. Nothing here changes a clock.

use clockcorr_tests::{
    json::{Report, assert_mentions, bound_or_estimate, int, items},
    run::{Scratch, wait_until},
};
use rustix::process::Signal;

const RECORD: &str = "record -d 2s --backend ebpf --format json";

#[test]
#[ignore = "needs root, gcc: cargo xtask test live"]
fn the_probe_finds_this_machine_healthy_with_and_without_btf() {
    for (option, reader) in [("", "probe_btf"), ("--no-btf", "probe_measured_base")] {
        let scratch = Scratch::default();
        let ran = scratch.run(&format!("{RECORD} -v -o x.mcap {option}"));
        let report = ran.report();
        report.assert_healthy();
        report.assert_passed(&["bpf_clock", "counter_glitch", "continuity", "sampling"]);
        assert_eq!(
            report["capture"]["counter_reader"],
            if cfg!(target_arch = "x86_64") {
                reader
            } else {
                "userspace"
            }
        );
        assert!(
            int(&report["capture"]["samples"]) > 500 && !report.segments("perf").is_empty(),
            "{}",
            report.digest()
        );
        if report["capture"]["counter_reader"] == "probe_btf" {
            assert_mentions(&ran.stderr, &["probe: CPU 0: first tick"]);
            let mut models = items(&report["models"]).iter();
            let perf = models.find(|model| model["clock"] == "perf").unwrap();
            assert_eq!(perf["source"], "probe", "{}", ran.stderr);
        }
        assert_eq!(
            scratch
                .shell("$NOBODY clockcorr report x.mcap --format json")
                .report(),
            report
        );
    }
}

#[test]
#[ignore = "needs root, gcc: cargo xtask test live"]
fn a_time_namespace_is_named_and_is_the_only_finding() {
    let report = Scratch::default()
        .shell(&format!(
            "unshare --time --fork --monotonic 259200 clockcorr {RECORD}"
        ))
        .report();
    report.assert_only(&[], &["bpf_clock"]);
    assert_mentions(report.finding("time namespace"), &["+3 days"]);
}

#[test]
#[ignore = "needs root, gcc: cargo xtask test live"]
fn a_time_namespace_is_measured_where_proc_is_hidden() {
    let scratch = Scratch::default();
    let script = format!(
        "unshare --time --mount --fork --monotonic 259200 sh -c 'mount -t tmpfs none /proc; \
         clockcorr {RECORD} -o inside'"
    );
    let inside = scratch.shell(&script).report();
    inside.assert_only(&[], &["bpf_clock"]);
    assert_mentions(inside.finding("time namespace"), &["+3 days", "hidden"]);
    let outside = scratch.run(RECORD).report();
    let wall = |report: &Report| {
        let mut offsets = items(&report["offsets"]).iter();
        let wall = offsets
            .find(|offset| offset["clock"] == "realtime")
            .unwrap();
        [int(&wall["offset_ns"]), bound_or_estimate(wall)]
    };
    let ([ours, our_bound], [theirs, their_bound]) = (wall(&inside), wall(&outside));
    assert!(
        (ours - theirs).abs() <= our_bound + their_bound,
        "{ours} against {theirs}"
    );
}

#[test]
#[ignore = "needs root, gcc: cargo xtask test live"]
fn a_recorder_that_is_held_up_blames_its_ring_buffer() {
    let scratch = Scratch::default();
    // An idle CPU's probe would be throttled before it could fill the ring.
    let script = "clockcorr record --backend ebpf --format json -F 10000 -C 0 -o x.mcap -- \
                  taskset -c 0 sh -c 'kill -STOP $PPID; timeout 4 sh -c \"while :; do :; done\"; \
                  kill -CONT $PPID; sleep 1'";
    let report = scratch.shell(script).report();
    assert_mentions(&report["events"], &["ring buffer was full"]);
}

#[test]
#[ignore = "needs root, gcc: cargo xtask test live"]
fn two_probes_at_once_do_not_disturb_each_other() {
    let scratch = Scratch::default();
    let script = format!(
        "clockcorr {RECORD} --no-btf -o a >/dev/null & sleep 0.7; clockcorr {RECORD} -o b \
         >/dev/null; wait $!"
    );
    scratch.shell(&script).exits(0);
    for name in ["a", "b"] {
        scratch.report(name).assert_healthy();
    }
}

#[test]
#[ignore = "needs root, gcc: cargo xtask test live"]
fn under_sudo_files_and_the_command_belong_to_the_caller() {
    let scratch = Scratch::default();
    let script = "export SUDO_UID=1234 SUDO_GID=1235
        clockcorr record -o a -- sh -c 'id -u >ids; id -G >>ids' >/dev/null
        clockcorr record -o b --command-as-root -- sh -c 'id -u >>ids' >/dev/null
        clockcorr report a -o c --bundle d; clockcorr watch -d 100ms -o e >/dev/null
        stat -c %u:%g a c d e e/* | sort -u; cat ids";
    assert_eq!(scratch.shell(script).exits(0), "1234:1235\n1234\n1235\n0\n");
}

#[test]
#[ignore = "needs root, gcc: cargo xtask test live"]
fn root_writes_through_no_link_that_another_user_planted() {
    let scratch = Scratch::default();
    scratch
        .shell(
            "mkdir secret; echo mine >secret/file; $NOBODY ln -s secret folder; $NOBODY ln -s \
             secret/file link",
        )
        .exits(0);
    scratch
        .run("record -d 100ms --force -o folder/file")
        .refuses(&["symbolic link"]);
    scratch
        .run("watch -d 100ms -o folder")
        .refuses(&["symbolic link"]);
    scratch.run("watch -d 100ms --textfile link").exits(0);
    assert_eq!(
        scratch.shell("ls secret; cat secret/file").exits(0),
        "file\nmine\n"
    );
}

#[test]
#[ignore = "needs root, gcc: cargo xtask test live"]
fn the_documented_capabilities_are_enough_and_each_is_needed() {
    let scratch = Scratch::default();
    let with = |capabilities: &str| {
        scratch.shell(&format!(
            "$NOBODY --inh-caps {capabilities} --ambient-caps {capabilities} clockcorr {RECORD}"
        ))
    };
    let paranoid: i32 = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid")
        .unwrap()
        .trim()
        .parse()
        .unwrap();
    with(if paranoid > 2 {
        "+sys_admin"
    } else {
        "+bpf,+perfmon"
    })
    .report()
    .assert_passed(&["bpf_clock"]);
    for too_few in ["+bpf", "+perfmon"] {
        with(too_few).refuses(&["CAP_BPF and CAP_PERFMON"]);
    }
}

#[test]
#[ignore = "needs root, gcc: cargo xtask test live"]
fn nothing_stays_loaded_after_any_exit() {
    for signal in [Signal::TERM, Signal::KILL] {
        let scratch = Scratch::default();
        let mut recorder = scratch.start("record -d 1h --backend ebpf -o x.mcap");
        scratch.wait_for_samples("x.mcap", 1);
        let held = scratch
            .shell(&format!(
                "cat /proc/{}/fdinfo/* 2>/dev/null | grep -E '^(prog|map)_id' || :",
                recorder.id()
            ))
            .stdout;
        let loaded = || {
            let programs = aya::programs::loaded_programs()
                .flatten()
                .map(|program| format!("prog_id:\t{}", program.id()));
            let maps = aya::maps::loaded_maps()
                .flatten()
                .map(|map| format!("map_id:\t{}", map.id()));
            programs
                .chain(maps)
                .filter(|line| held.lines().any(|own| own == line))
                .count()
        };
        assert!(loaded() >= 5, "{held}");
        recorder.end(signal);
        wait_until("the kernel has freed the probe", || loaded() == 0);
    }
}

#[test]
#[ignore = "needs root, gcc: cargo xtask test live"]
fn the_userpage_command_gives_a_reason_for_each_missing_capability() {
    let decoded = Report::parse(
        Scratch::default()
            .run("userpage --format json")
            .exits(0)
            .as_bytes(),
    );
    for capability in ["cap_user_time", "cap_user_time_zero", "cap_user_time_short"] {
        let is_explained = decoded["missing"]
            .to_string()
            .contains(&format!("\"{capability}\""));
        assert_eq!(decoded["page"][capability], !is_explained);
    }
    assert_eq!(
        decoded["self_monitoring"].is_object(),
        decoded["page"]["cap_user_time"] == true
    );
}

#[test]
#[ignore = "needs root, gcc: cargo xtask test live"]
fn a_container_needs_the_capabilities_that_the_docs_name_and_no_others() {
    let paranoia = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap();
    let more = if paranoia.trim().parse::<i32>().unwrap() >= 3 {
        ",+sys_admin"
    } else {
        ""
    };
    let contained = |capabilities: &str| {
        let script = format!(
            "unshare --pid --fork --mount-proc --net --uts --ipc --cgroup \
             setpriv --inh-caps -all --bounding-set -all{capabilities} \
             clockcorr record -d 1s --format json -o x.mcap"
        );
        Scratch::default().shell(&script).report()
    };
    let able = contained(&format!(",+bpf,+perfmon,+syslog{more}"));
    able.assert_healthy();
    able.assert_passed(&["bpf_clock", "read_cost"]);
    assert_ne!(able["capture"]["hooks"]["method"], "none");
    assert_eq!(able["reads_enter_kernel"], false);
    assert!(!items(&able["kernel_log_lines"]).is_empty());

    let bare = contained("");
    bare.assert_healthy();
    bare.assert_passed(&["read_cost", "continuity"]);
    assert_mentions(&bare["capture"]["hooks"], &["none", "eBPF backend"]);
}
