//! Logs and tracers' texts as their programs write them, with and without a recording.

use clockcorr::Clock;
use clockcorr_tests::{
    json::assert_mentions,
    run::Scratch,
    timeline::merged,
    traces::{FTRACE, pcap, readings, seconds},
};

use super::{
    layouts::{events, merge_log, times},
    retime::traced_machine,
};

#[test]
fn lines_with_no_time_stay_with_the_event_above() {
    let traceback = "Traceback (most recent call last):\n  File \"a.py\", line 1\nKeyError: 1\n\n\
                     # During handling\n{'a': 1}\nValueError: 2";
    for template in [
        "2027-01-02 09:16:5{},000 ERROR a",
        "179888141{}.000 a",
        r#"{"time":179888141{}000}"#,
    ] {
        let [first, second] = ["7", "8"].map(|digit| template.replace("{}", digit));
        let log = format!("banner\n{first}\n{traceback}\n\0\0\0{second}\n");
        let texts: Vec<String> = events(&log, "")
            .into_iter()
            .map(|event| event.text)
            .collect();
        assert_eq!(texts, [format!("{first}\n{traceback}"), second]);
        assert_mentions(
            &merge_log(&log, "").stderr,
            &[
                "1 other line with no time, in no event",
                "6 other lines with no time, kept",
            ],
        );
    }
}

#[test]
fn an_object_in_a_message_does_not_make_a_log_json() {
    let log = "2027-01-02 09:16:57 sent\n{\"time\":1500000000000}\n2027-01-02 09:16:58 done\n";
    assert_eq!(times(log, ""), [0, 1000]);
}

#[test]
fn colours_are_kept_in_a_copy_and_left_out_of_a_timeline() {
    let log = "\x1b[2m2027-01-02T09:16:57.5Z\x1b[0m \x1b[31mERROR\x1b[0m disk failed\n";
    assert_eq!(
        events(log, "")[0].text,
        "2027-01-02T09:16:57.5Z ERROR disk failed"
    );
    let copy = Scratch::default().pipe("retime - --to realtime --ns", log);
    assert_eq!(
        copy.exits(0),
        log.replace("2027-01-02T09:16:57.5Z", "1798881417.500000000")
    );
    let after_level = "\x1b[36mINFO\x1b[0m \x1b[2m2027-01-02 09:16:57\x1b[0m a\n";
    assert_eq!(times(&after_level.repeat(2), ""), [0, 0]);
}

#[test]
fn traces_on_the_wall_clock_need_no_recording_whatever_their_age() {
    const OLD: i128 = 1_200_000_000_000_000_000;
    let scratch = Scratch::default();
    scratch.write("a", "2008-01-10T21:20:00.3Z third\n");
    scratch.write("b", "{\"time\":1200000000100,\"msg\":\"first\"}\n");
    scratch.write("c", pcap(&[OLD + 200_000_000], 1000, false));
    scratch.write("d", "1200000000.400000 close(3) = 0\n");
    let tenths = merged(&scratch, "a b c d").into_iter().map(|event| {
        assert!(!event.extrapolated && event.bound_ns.is_some());
        (event.time - OLD) / 100_000_000
    });
    assert!(tenths.eq(1..=4));
    let ran = scratch.run("merge a b");
    assert!(ran.exits(0).starts_with("# seconds on realtime"));
    assert_mentions(&ran.stderr, &["by their own wall-clock times"]);

    // These could as well be nanoseconds since a boot.
    scratch
        .pipe(
            "merge -",
            "{\"time\":1792499401500}\n{\"time\":1792499402}\n",
        )
        .refuses(&["far too small"]);
    scratch.write("e", "1200000000500 open\n");
    scratch
        .run("merge a e")
        .refuses(&["milliseconds since 1970", "e@realtime"]);
    assert_eq!(merged(&scratch, "a e@realtime")[1].time, OLD + 500_000_000);
}

#[test]
fn syslog_is_read_by_its_dates_unless_it_is_only_the_kernels_of_the_recorded_boot() {
    let machine = traced_machine();
    let scratch = Scratch::with_recording(&machine);
    let [wall, perf] = [Clock::Realtime, Clock::Perf].map(|clock| readings(&machine, clock)[1]);
    let script = format!(
        "export TZ=UTC0; date=$(date -d @{} '+%b %e %T')
        echo \"$date host kernel: [ {}] eth0: link up\" | tee kernel >syslog
        echo \"$date host cron[7]: job\" >>syslog
        clockcorr merge -r x.mcap kernel syslog",
        seconds(wall, 1),
        seconds(perf, 6)
    );
    let ran = scratch.shell(&script);
    assert_mentions(
        &ran.stderr,
        &[
            "kernel: 1 event of a kernel log, from perf",
            "syslog: 2 events of a log, from realtime",
        ],
    );
    // With no recording, the lines of an earlier boot have only their dates.
    let earlier = "Jan  2 09:16:57 host kernel: [    5.123456] eth0: link up\n";
    assert_eq!(times(earlier, "@year=2001").len(), 1);
}

#[test]
fn numbers_inside_the_lines_of_known_programs_are_found() {
    let machine = traced_machine();
    let scratch = Scratch::with_recording(&machine);
    let truth = readings(&machine, Clock::Monotonic)[0];
    let perf = readings(&machine, Clock::Perf)[0];
    scratch.write(
        "ptp",
        format!("ptp4l[{}]: master offset -12 s2\n", seconds(truth, 3)),
    );
    scratch.write(
        "kmsg",
        format!("6,400,{},-;eth0: link up\n SUBSYSTEM=net\n", perf / 1000),
    );
    let events = merged(&scratch, "-r x.mcap ptp kmsg");
    assert_eq!(events.len(), 2);
    for event in events {
        event.assert_at(truth);
        assert!(event.bound() < 1_100_000);
    }
}

#[test]
fn the_only_trace_of_a_merge_needs_no_clock_until_one_is_asked_for() {
    // No machine has been up for so long.
    let text = "sh-1 [000] .... 900000000.500000: a\n";
    assert_eq!(events(text, "")[0].time, 900_000_000_500_000_000);
    assert_mentions(&merge_log(text, "").stderr, &["left on its own clock"]);
    assert_eq!(
        events("[0.011s][info][gc] Using G1\n", "")[0].time,
        11_000_000
    );
    let scratch = Scratch::default();
    scratch.write("text", text);
    for arguments in ["text --to mono", "text --rfc3339", "text text"] {
        scratch
            .run(&format!("merge {arguments}"))
            .refuses(&["no clock puts"]);
    }
}

#[test]
fn the_times_of_slow_queries_are_in_comments_and_a_packed_log_keeps_its_age() {
    let slow = "# Time: 270102  9:16:57\n# User@Host: root[root] @ localhost []\nselect 1;\n";
    assert_eq!(times(&slow.repeat(2), ""), [0, 0]);
    let script = "echo 'Jan  2 09:16:57 a' >log; touch -d 2024-03-01 log; gzip -c log >packed; clockcorr merge packed";
    assert_mentions(&Scratch::default().shell(script).stderr, &["begin in 2024"]);
}

#[test]
fn a_second_time_in_an_object_is_told_of() {
    let machine = traced_machine();
    let scratch = Scratch::with_recording(&machine);
    let wall = readings(&machine, Clock::Realtime);
    let line = format!(
        "{{\"start_time\":{},\"end_time\":{},\"size\":7}}\n",
        wall[0], wall[1]
    );
    let ran = scratch.pipe("retime - -r x.mcap --key start_time --to raw", line);
    assert_mentions(&ran.stderr, &["warning", "under \"end_time\" too"]);
    let again = scratch.pipe("retime - -r x.mcap --key end_time --to raw", ran.exits(0));
    assert!(!again.exits(0).contains(&wall[1].to_string()));
}

#[test]
fn one_run_names_every_file_that_it_cannot_read() {
    let scratch = Scratch::default();
    scratch.write("good", "2027-01-02T09:16:57Z a\n");
    scratch.write("words", "nothing here\n");
    scratch.write("swapped", "02/01/2027 09:16:57 a\n");
    scratch.write("numbers", "1200000000500 open\n");
    let ran = scratch.run("merge words good missing swapped numbers");
    ran.refuses(&["words: ", "missing", "swapped: ", "numbers: "]);
    assert!(ran.stdout.is_empty() && !ran.stderr.contains("good"));
}

#[test]
fn an_empty_log_among_others_is_left_out() {
    let scratch = Scratch::default();
    scratch.write("good", "2027-01-02T09:16:57Z a\n");
    scratch.write("empty", "");
    assert_eq!(merged(&scratch, "empty good").len(), 1);
    assert_mentions(
        &scratch.run("merge empty good").stderr,
        &["left out: empty"],
    );
    scratch.run("merge empty").refuses(&["it is empty"]);
}

#[test]
fn a_capture_that_is_37_seconds_ahead_of_its_file_is_asked_about() {
    const WRITTEN_NS: i128 = 1_798_881_417_000_000_000;
    let scratch = Scratch::default();
    scratch.write("nic", pcap(&[WRITTEN_NS + 36_500_000_000], 1000, false));
    scratch.shell("touch -d @1798881417 nic").exits(0);
    scratch
        .run("merge nic")
        .refuses(&["look like TAI", "nic@offset=-37s"]);
    let times = ["nic@offset=-37s", "nic@realtime"].map(|own| merged(&scratch, own)[0].time);
    assert_eq!(
        times.map(|ns| (ns - WRITTEN_NS) / 1_000_000),
        [-500, 36_500]
    );
}

#[test]
#[ignore = "needs root: cargo xtask test live"]
fn a_kernel_log_is_this_machines_only_if_the_kernel_has_its_lines() {
    let scratch = Scratch::default();
    scratch.shell("dmesg | tail -n 20 >own").exits(0);
    scratch.run("retime own --to mono").exits(0);
    // The same lines, each at another time within its millisecond.
    let script = r"sed -E 's/^(\[ *[0-9]+\.[0-9]{3})[0-9]{3}/\1997/' own >other";
    scratch.shell(script).exits(0);
    let refusal = scratch.run("retime other --to mono");
    refusal.refuses(&["not in this machine's kernel log", "--force"]);
}

#[test]
fn the_options_of_strace_tcpdump_and_perf_do_not_hide_the_clock() {
    let machine = traced_machine();
    let scratch = Scratch::with_recording(&machine);
    let truth = readings(&machine, Clock::Monotonic)[0];
    let [wall, perf] = [Clock::Realtime, Clock::Perf].map(|clock| readings(&machine, clock)[0]);
    let (wall, early, perf) = (
        seconds(wall, 6),
        seconds(perf - 50_000, 6),
        seconds(perf, 6),
    );
    let header = format!("# event : name = cycles, size = 128\n# time of first sample : {perf}\n");
    for (text, said) in [
        (format!("{wall} [00007f12aa] close(3) = 0\n"), "strace text"),
        (
            format!("{wall} (+     0.000123) [   3] close(3) = 0\n"),
            "strace text",
        ),
        (
            format!(
                "{wall} IP 10.0.0.1.1 > 10.0.0.2.2: UDP, length 9\nE..took 0.123456 s\n[001] x\n"
            ),
            "tcpdump text",
        ),
        (
            format!(
                "{wall} IP 10.0.0.1.1 > 10.0.0.2.2: UDP, length 9\n7 packets dropped by kernel\n"
            ),
            "lost 7 events",
        ),
        (
            format!(
                "{header}perf-exec 0 [000] 0.000000: PERF_RECORD_COMM: perf-exec:7/7\n\
                 sh 7 [000] {early}: PERF_RECORD_COMM exec: sh:7/7\nsh 7 [000] {perf}: 1 cycles: \n\
                 sh 7 [000] 18446744069.414584: 9 offcpu-time: \n"
            ),
            "as its header says",
        ),
    ] {
        scratch.write("text", &text);
        merged(&scratch, "-r x.mcap text")
            .last()
            .unwrap()
            .assert_at(truth);
        assert_mentions(&scratch.run("merge -r x.mcap text").stderr, &[said]);
    }
    for first in ["00:00:00.000000", " 00:00:00.000123"] {
        let intervals = format!("{first} IP 10.0.0.1.1 > 10.0.0.2.2: UDP, length 9\n");
        scratch
            .pipe("merge - -r x.mcap", intervals)
            .refuses(&["intervals", "tcpdump -tt"]);
    }
}

#[test]
fn a_systrace_page_is_read_behind_its_viewer() {
    let machine = traced_machine();
    let scratch = Scratch::with_recording(&machine);
    let viewer = format!(
        "<!DOCTYPE html>\n<script>\n{}\n</script>\n",
        "var t='# tracer: 1.000000';".repeat(80_000)
    );
    let page = |text: &str| {
        format!(
            "{viewer}  <script class=\"trace-data\" type=\"application/text\">\n{text}  </script>\n"
        )
    };
    let text = FTRACE.text(&readings(&machine, Clock::TraceLocal));
    scratch.write("text", &text);
    scratch.write("page", page(&text));
    scratch.shell("gzip -1 <page >packed").exits(0);
    let retime = |name| scratch.run(&format!("retime {name}@local -r x.mcap --to raw"));
    for name in ["page", "packed"] {
        assert!(retime(name).exits(0) == page(retime("text").exits(0)));
    }
    scratch.pipe("merge -", viewer).refuses(&["HTML page"]);
}

#[test]
fn a_long_log_is_the_same_in_parts_and_in_one_pass() {
    let scratch = Scratch::default();
    // It begins in the repeated hour, where a part cannot be read without the lines before it.
    let line = |second: usize| {
        let (minute, fraction) = (second / 60 % 60, "x".repeat(second % 1500));
        format!(
            "2026-10-25 02:{minute:02}:{:02},250 é {fraction}\n  more\n",
            second % 60
        )
    };
    scratch.write("plain", (0..7200).map(line).collect::<String>());
    let script = "export TZ=CET-1CEST,M3.5.0,M10.5.0/3; gzip -1 <plain >packed
        for zone in '' @tz=UTC; do
            cmp <(clockcorr retime plain$zone --rfc3339) <(clockcorr retime packed$zone --rfc3339)
        done
        clockcorr retime plain --rfc3339 | tail -n 2 | cut -c -24";
    assert_eq!(
        scratch.shell(script).exits(0),
        "2026-10-25T01:59:59.250Z\n  more\n"
    );
}
