//! The recipes of docs/recipes.md, run as they are written, with the real tools.

use std::time::SystemTime;

use clockcorr::UserpageReader;
use clockcorr_tests::{
    json::assert_mentions,
    ntp::Lab,
    run::{Ran, Scratch, repository},
};

/// The shell blocks under a heading.
fn blocks_under(heading: &str) -> Vec<String> {
    let recipes = std::fs::read_to_string(repository().join("docs/recipes.md")).unwrap();
    let section = recipes
        .split("\n## ")
        .find(|section| section.starts_with(heading))
        .unwrap();
    let blocks = section
        .split("```sh\n")
        .skip(1)
        .map(|block| block.split("```").next().unwrap().to_owned());
    blocks.collect()
}

fn recipe(scratch: &Scratch, heading: &str, preamble: &str) -> Ran {
    scratch.shell(&format!("{preamble}\n{}", blocks_under(heading).concat()))
}

/// Fails unless `date` lies between `started` and now.
fn assert_recent(scratch: &Scratch, date: &str, started: SystemTime) {
    let seconds: f64 = scratch
        .shell(&format!("date -d '{date}' +%s.%N"))
        .exits(0)
        .trim()
        .parse()
        .unwrap();
    let [first, last] = [started, SystemTime::now()].map(|time| {
        time.duration_since(SystemTime::UNIX_EPOCH)
            .unwrap()
            .as_secs_f64()
    });
    assert!((first..=last).contains(&seconds), "{date}");
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs root, gcc, tracers, trace-processor, chronyd: cargo xtask test live"]
fn several_tracers_share_a_timeline_in_which_each_packet_follows_its_call() {
    use clockcorr_tests::{
        json::int,
        timeline::{PERFETTO_ERRORS, perfetto_answers},
    };

    let scratch = Scratch::default();
    scratch.write("recipe.sh", blocks_under("Several tracers").concat());
    let script = r#"export HOME=$PWD
        gcc -O2 -o workload "$REPOSITORY"/tests/readers/workload.c
        printf '#!/bin/sh\nexec ./workload counter.log' >app; chmod +x app
        unshare --mount --net sh -ec 'ip link set lo up; . ./recipe.sh'"#;
    let ran = scratch.shell(script);
    let packets = ran.exits(0).matches(": UDP, length").count();

    let timeline = String::from_utf8(scratch.read("timeline.txt")).unwrap();
    assert_mentions(&timeline, &["sched_switch", "cpu-clock"]);
    let sources: Vec<bool> = timeline
        .lines()
        .filter(|line| line.contains(" sendto(") || line.contains(" packets.pcap "))
        .map(|line| line.contains(" strace.txt "))
        .collect();
    assert!(packets > 10, "{packets}");
    assert_eq!(sources, [true, false].repeat(packets), "{timeline}");
    let counts = "select (select count(*) from sched) as runs, count(*) as stacks from perf_sample";
    let answers = perfetto_answers(&scratch, "timeline.zip", &[counts, PERFETTO_ERRORS]);
    assert!(int(&answers[0][0][0]) > 0 && int(&answers[0][0][1]) > 0);
    // Some kernels leave switches out of their trace, and Perfetto counts each as an error.
    let of_original = perfetto_answers(&scratch, "ftrace.txt", &[PERFETTO_ERRORS]);
    assert_eq!(answers[1], of_original[0]);
}

/// Both recordings are of one boot here, so the counter checks the link through the server.
#[test]
#[ignore = "needs root, gcc, tracers, trace-processor, chronyd: cargo xtask test live"]
fn several_machines_share_a_timeline_in_which_both_saw_a_packet_at_once() {
    let (lab, scratch) = (Lab::start(), Scratch::default());
    let [record, merge] = blocks_under("Several machines").try_into().unwrap();
    let script = format!(
        r#"SERVER={}
        cat >app <<'END'
#!/bin/bash
touch ready.$PPID; until [ "$(ls ready.* | wc -l)" = 2 ]; do sleep 0.1; done
for _ in $(seq 20); do echo >/dev/udp/127.0.0.1/9; sleep 0.1; done
END
        chmod +x app
        each() {{ {record} }}
        NAME=web each >web.txt & until [ -e web.mcap ]; do sleep 0.1; done
        NAME=db each >db.txt; wait $!
        {merge}"#,
        Lab::SERVER.ip()
    );
    lab.enter(|| scratch.shell(&script)).exits(0);
    let timeline = scratch.text("timeline.txt");
    let lines = timeline.lines().filter(|line| line.contains(":9, length"));
    let (unordered, ordered): (Vec<_>, Vec<_>) = lines.partition(|line| line.contains(" ~ "));
    assert!(unordered.len() >= 10 && ordered.len() >= 10, "{timeline}");
    assert_mentions(&timeline, &["web:web.pcap", "db:db.pcap"]);
}

#[test]
#[ignore = "needs root, gcc, tracers, trace-processor, chronyd: cargo xtask test live"]
fn ebpf_event_times_become_wall_time() {
    let (scratch, started) = (Scratch::default(), SystemTime::now());
    let ran = recipe(&scratch, "eBPF", "");
    assert_recent(
        &scratch,
        ran.exits(0)
            .lines()
            .rfind(|line| line.ends_with(" tick"))
            .unwrap()
            .trim_end_matches(" tick"),
        started,
    );
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs root, gcc, tracers, trace-processor, chronyd: cargo xtask test live"]
fn a_jit_profile_that_perf_refuses_is_attributed_after_injection() {
    let scratch = Scratch::default();
    let ran = recipe(
        &scratch,
        "A JIT",
        "export HOME=$PWD; gcc -Wall -Wextra -Werror -o app \"$REPOSITORY\"/tests/readers/jit.c",
    );
    assert_mentions(
        ran.exits(0),
        &[
            "Added TIME_CONV, counter to monotonic",
            "first_function",
            "second_function",
        ],
    );
    let refused = scratch.shell("HOME=$PWD perf inject --jit -i perf.data -o unaided.data");
    assert_mentions(&refused.stderr, &["no timestamp conversion"]);

    let between: f64 = ran
        .stdout
        .lines()
        .find_map(|line| line.strip_prefix("between "))
        .unwrap()
        .parse()
        .unwrap();
    let samples =
        scratch.shell("HOME=$PWD perf script --ns -F time,ip,sym -i jitted.data | grep _function");
    let mut counts = [0, 0];
    for line in samples.exits(0).lines() {
        let is_later = line
            .split(':')
            .next()
            .unwrap()
            .trim()
            .parse::<f64>()
            .unwrap()
            > between;
        assert_eq!(
            line.ends_with("second_function"),
            is_later,
            "{line} against {between}"
        );
        counts[usize::from(is_later)] += 1;
    }
    assert!(counts.iter().all(|&count| count > 20), "{counts:?}");
}

#[test]
#[ignore = "needs root, gcc, tracers, trace-processor, chronyd: cargo xtask test live"]
fn a_traces_counter_value_becomes_perf_and_wall_time() {
    let (scratch, started) = (Scratch::default(), SystemTime::now());
    std::thread::sleep(std::time::Duration::from_millis(10));
    let counter = UserpageReader::open()
        .unwrap()
        .read_with_counter()
        .unwrap()
        .1;
    // Few test machines have trace hardware. To clockcorr, any event's file is the same.
    let ran = recipe(
        &scratch,
        "Arm SPE",
        &format!(
            "export HOME=$PWD; EVENT=cpu-clock; VALUE={counter}; printf '#!/bin/sh\\nsleep 1' \
             >app; chmod +x app"
        ),
    );
    let [date, perf_time] = ran.exits(0).lines().rev().take(2).collect::<Vec<_>>()[..] else {
        panic!("{ran:?}")
    };
    assert_recent(&scratch, date, started);
    let first = scratch
        .shell("clockcorr perf show perf.data | awk '/time span/ { print $3 }'")
        .exits(0)
        .trim()
        .parse::<f64>()
        .unwrap();
    assert!(
        (0.0..started.elapsed().unwrap().as_secs_f64())
            .contains(&(first - perf_time.parse::<f64>().unwrap()))
    );
}
