//! What real texts have besides plain events: other output, zones, and damage.

use clockcorr::Clock;
use clockcorr_tests::{
    json::assert_mentions,
    run::Scratch,
    timeline::merged,
    traces::{readings, seconds},
};

use super::retime::traced_machine;

/// A day of wall times around 2027-01-15 08:00 UTC, which is 1,800,000,000 s.
fn with_a_day() -> Scratch {
    let scratch = Scratch::default();
    let rows = (0..=24i64).map(|hour| {
        let ns = (hour - 12) * 3_600_000_000_000;
        format!(
            "{},{}\n",
            ns + 50_000_000_000_000,
            ns + 1_800_000_000_000_000_000
        )
    });
    scratch.write(
        "day.csv",
        format!("counter,ns\n{}", rows.collect::<String>()),
    );
    scratch
}

#[test]
fn lines_that_begin_with_other_numbers_are_kept_as_they_are() {
    let machine = traced_machine();
    let scratch = Scratch::with_recording(&machine);
    let cases = [
        (
            Clock::Realtime,
            "{} close(3) = 0\n",
            "12.5 done\n% time     seconds  usecs/call     calls    errors syscall\n \
             40.42    0.001322          26        50           sendto\n",
            "; 3 other lines",
        ),
        (
            Clock::Realtime,
            "{} IP 10.0.0.1.1 > 10.0.0.2.2: UDP, length 38\n",
            "E..B..@.@...\n03:00:01.000001 IP log line\n",
            "; 2 other lines",
        ),
        (
            Clock::Realtime,
            "{} tick\n",
            "@h:\n[0]    2 |@@  |\n[1K, 2K)    3 |@@@ |\n[100000, 200000)  1 |@   |\n3 in all\n",
            "; 5 other lines",
        ),
        (
            Clock::Perf,
            "  {}: \n",
            "\t    7f1865ef2ad7 [unknown]\n\t          401136 main\n  12.5 ms\n",
            "1 event of a log",
        ),
        (
            Clock::Perf,
            "sh-1 [000] .... {}: a\n",
            "CPU:1 [LOST 12 EVENTS]\n",
            "its tracer lost 12 events",
        ),
        (
            Clock::Perf,
            "sh-1 [000] .... {}: a\n",
            " => do_id",
            "may be cut off",
        ),
    ];
    for (clock, event, rest, said) in cases {
        let stamp = seconds(readings(&machine, clock)[0], 6);
        let text = event.replace("{}", &stamp) + rest;
        let ran = scratch.pipe(&format!("retime - -r x.mcap --from {clock} --to raw"), text);
        assert!(ran.exits(0).ends_with(rest) && !ran.stdout.contains(&stamp));
        assert_mentions(&ran.stderr, &["1 event of", said]);
    }
}

#[test]
fn an_event_whose_time_is_damaged_is_refused_with_its_line() {
    let machine = traced_machine();
    let scratch = Scratch::with_recording(&machine);
    let [wall, perf] =
        [Clock::Realtime, Clock::Perf].map(|clock| seconds(readings(&machine, clock)[0], 6));
    for (text, cause) in [
        (
            format!("{wall} close(3) = 0\n{} close(4) = 0\n", &wall[2..]),
            "before the boot",
        ),
        (
            format!("{wall} close(3) = 0\n9{wall} close(4) = 0\n"),
            "after the recording",
        ),
        (
            format!("{wall} close(3) = 0\n08:00:01.000000 close(4) = 0\n"),
            "unlike the others",
        ),
        (format!("{perf} start\n12.5 done\n"), "unlike the others"),
    ] {
        let ran = scratch.pipe("merge - -r x.mcap", text);
        ran.refuses(&["line 2", cause]);
        assert_eq!(ran.stdout, "");
    }
}

#[test]
fn a_date_is_in_the_zone_that_follows_it() {
    let scratch = with_a_day();
    let retime = |zone: &str, time: &str| {
        scratch.shell(&format!(
            "echo '{time} x' | TZ={zone} clockcorr retime - -r day.csv --clock realtime --to realtime --ns"
        ))
    };
    for (zone, time) in [
        ("UTC0", "2027-01-15 13:30:00.250 +0530"),
        ("UTC0", "2027-01-15 03:00:00.250 -0500 EST"),
        ("UTC0", "2027-01-15 11:00:00.250 +03"),
        ("CET-1", "2027-01-15 08:00:00.250 UTC"),
        ("CET-1", "2027-01-15 08:00:00,250 +00:00"),
        ("CET-1", "2027-01-15 09:00:00.250 CET"),
        ("JST-9", "2027-01-15 5:00:00.250 PM"),
        ("CET-1", "09:00:00.250 CET"),
        ("UTC0", "2027-01-15 09:00:00.250 CET"),
        ("UTC0", "09:00:00.250 +0100"),
        ("UTC0", "2027-01-15 09:00:00.250 GMT+1"),
        ("CST-8", "2027-01-15 16:00:00.250 CST"),
    ] {
        assert_eq!(
            retime(zone, time).exits(0),
            "1800000000.250000000 x\n",
            "{time}"
        );
    }
    for time in ["2027-01-15 16:00:00.250 CST", "13:30:00.250 IST"] {
        retime("UTC0", time).refuses(&["set TZ"]);
    }
}

#[test]
fn the_cell_after_a_date_is_no_fraction_of_it() {
    let scratch = with_a_day();
    scratch.write("log", "time,size\n2027-01-15T08:00:00Z,345\n");
    let arguments = "log -r day.csv --clock realtime --to realtime";
    assert_eq!(
        merged(&scratch, arguments)[0].time,
        1_800_000_000_000_000_000
    );
    scratch.write("log", "time,size\n2027-01-15 08:00:00,345\n");
    let ran = scratch.shell(&format!("TZ=UTC0 clockcorr retime {arguments} --ns"));
    assert_eq!(ran.exits(0), "time,size\n1800000000.000000000,345\n");
}

#[test]
fn the_clock_that_is_offered_for_standard_input_can_be_given() {
    let machine = traced_machine();
    let scratch = Scratch::with_recording(&machine);
    let stamp = seconds(readings(&machine, Clock::Perf)[0], 6);
    let text = format!("sh-1 [000] .... {stamp}: a\n");
    let unclear = scratch.pipe("merge - -r x.mcap", &text);
    unclear.refuses(&["/dev/stdin@perf"]);
    let given = scratch.pipe("merge /dev/stdin@perf -r x.mcap", &text);
    assert!(given.exits(0).ends_with(&text));
}
