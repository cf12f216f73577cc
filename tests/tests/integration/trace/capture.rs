//! Real tracers on this machine's kernel.

use clockcorr_tests::{
    run::Scratch,
    timeline::merged,
    workload::{SCRIPT, assert_lines_up},
};

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs root, gcc, tracers, trace-processor: cargo xtask test live"]
fn every_tracers_events_fall_between_the_counter_readings_around_them() {
    let scratch = Scratch::default();
    scratch.write("trace.sh", SCRIPT);
    let script = "export HOME=$PWD
        gcc -O2 -Wall -Wextra -Werror -o workload \"$REPOSITORY\"/tests/readers/workload.c
        clockcorr record -o clocks.mcap -- unshare --mount --net sh -c 'sh trace.sh && touch done'
        test -e done";
    scratch.shell(script).exits(0);
    assert_lines_up(&scratch);

    // With no recording, each event is within its estimate of where the recording has it.
    let traces = "ftrace-local.txt@local ftrace-x86-tsc.txt@tsc perf.data strace.txt --to raw";
    let [recorded, sampled_now] = ["-r clocks.mcap", ""].map(|recording| {
        let mut events = merged(&scratch, &format!("{recording} {traces}"));
        events.sort_by(|one, other| {
            one.text
                .cmp(&other.text)
                .then(one.source.cmp(&other.source))
        });
        events
    });
    assert_eq!(recorded.len(), sampled_now.len());
    for (known, guessed) in recorded.iter().zip(&sampled_now) {
        // A tracer may have events from before the recording began.
        let error_ns = known.bound_ns.unwrap_or_else(|| known.estimate()) + guessed.estimate();
        // A time daemon may have steered the wall clock meanwhile.
        let holds = known.source == "strace.txt" || (known.time - guessed.time).abs() <= error_ns;
        assert!(guessed.extrapolated && holds, "{known:?} and {guessed:?}");
    }
    // Nearly any large number fits the counter since the boot, so that is never guessed.
    let ticks = scratch.run("merge ftrace-x86-tsc.txt");
    ticks.refuses(&["no clock puts", "@CLOCK"]);
    // ftrace's `uptime` clock counts jiffies, which as ticks would be in the boot's first moment.
    let jiffies = scratch.pipe("merge -", "sh-1 [000] .... 86226: a\n");
    jiffies.refuses(&["no clock puts"]);
}

#[test]
#[ignore = "needs root, gcc, tracers, trace-processor: cargo xtask test live"]
fn measuring_ftraces_clock_leaves_no_mount_and_no_instance() {
    let scratch = Scratch::default();
    let script =
        "instances() { unshare --mount sh -c 'mount -t tracefs none /mnt; ls /mnt/instances'; }
        state() { cat /proc/mounts; instances; }
        export -f state instances
        state >before
        clockcorr record -o x.mcap -- bash -c 'sleep 1; state >during'
        state >after; cmp before during; cmp before after";
    scratch.shell(script).exits(0);
    assert!(!scratch.report("x.mcap").segments("trace_local").is_empty());
}

#[test]
#[ignore = "needs root, gcc, tracers, trace-processor: cargo xtask test live"]
fn each_form_of_perf_data_has_the_samples_that_perf_script_prints() {
    let scratch = Scratch::default();
    let script = r#"export HOME=$PWD
        cat >all.sh <<'END'
        sample() { perf record -q -N -e cpu-clock -F 500 -g "$@" timeout 0.2 sh -c 'while :; do :; done'; }
        sample -o plain.data; sample -z -o packed.data; sample -o - >pipe.data
        sample --threads -o folder.data; sample -k mono -o mono.data; true
END
        clockcorr record -o x.mcap -- sh all.sh
        for data in *.data; do perf script --ns -i $data >$data.txt; done
        perf script --ns --header -i mono.data >mono.data.txt"#;
    scratch.shell(script).exits(0);
    for name in ["plain", "packed", "pipe", "folder", "mono"] {
        let clock = if name == "mono" { "" } else { "@perf" };
        let [binary, text] = [String::new(), format!(".txt{clock}")]
            .map(|end| merged(&scratch, &format!("-r x.mcap --to raw {name}.data{end}")));
        assert!(binary.len() > 10 && binary.len() == text.len(), "{name}");
        for (sample, printed) in binary.iter().zip(&text) {
            let task = printed.text.split(' ').next().unwrap();
            assert!(
                sample.time == printed.time && sample.text.contains(&format!(": {task} ")),
                "{sample:?} and {printed:?}"
            );
        }
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs root, gcc, tracers, trace-processor: cargo xtask test live"]
fn the_probe_leaves_no_records_in_a_perf_session_beside_it() {
    let records = |backend: &str| -> u32 {
        let script = format!(
            "export HOME=$PWD
            clockcorr record --backend {backend} -- perf record -q -a -e dummy -- sleep 1 >/dev/null
            perf script --show-task-events | grep -c 'PERF_RECORD_COMM: clockcorr'"
        );
        let count = Scratch::default().shell(&script).stdout;
        count.trim().parse().unwrap()
    };
    // perf itself writes one for each thread that it finds running.
    let threads = u32::try_from(std::thread::available_parallelism().unwrap().get()).unwrap() + 8;
    assert!(records("ebpf") <= threads);
    assert!(records("user") > 2 * threads);
}
