//! The layouts of logs' times: each is read with no option, and a file's layout is decided once.

use clockcorr_tests::{
    json::assert_mentions,
    run::{Ran, Scratch},
    timeline::{Event, events_of},
};

/// 2027-01-02 09:16:57 UTC, in milliseconds.
const START_MS: i128 = 1_798_881_417_000;
const HOUR_MS: i128 = 3_600_000;

/// Merges one log with no recording, in the zone UTC. Its file was last written on 2027-01-03.
pub fn merge_log(text: &str, settings: &str) -> Ran {
    let scratch = Scratch::default();
    scratch.write("log", text);
    let file = std::fs::File::open(scratch.path("log")).unwrap();
    let written = std::time::UNIX_EPOCH + std::time::Duration::from_hours(499_704);
    file.set_modified(written).unwrap();
    let mut merge = scratch.command("merge --format json");
    Ran::of(merge.arg(format!("log{settings}")).env("TZ", "UTC0"))
}

pub fn events(text: &str, settings: &str) -> Vec<Event> {
    events_of(merge_log(text, settings).exits(0))
}

/// The milliseconds from [`START_MS`] to each event.
#[track_caller]
pub fn times(text: &str, settings: &str) -> Vec<i128> {
    let events = events(text, settings);
    events
        .iter()
        .map(|event| event.time / 1_000_000 - START_MS)
        .collect()
}

#[test]
fn each_usual_layout_is_read_with_no_option() {
    // A time with `.5` or `500` after its seconds is half a second past the start.
    let lines = r#"Jan  2 09:16:57 host sshd[100]: session opened
Jan 02 09:16:57.500000 host app[100]: started
<34>Jan  2 09:16:57 host su: failed
<34>1 2027-01-02T10:16:57.500+01:00 host su - ID47 - failed
2027-01-02T09:16:57.500000+00:00 host app[100]: started
2027-01-02T10:16:57+0100 host app[100]: started
Sat 2027-01-02 10:16:57 CET host app[100]: started
1798881417.500000 host app[100]: started
192.0.2.1 - - [02/Jan/2027:04:16:57 -0500] "GET / HTTP/1.1" 200 5
2001:db8::11:22:33 - bob [02/Jan/2027:09:16:57 +0000] "GET / HTTP/1.1" 200 5
2027/01/02 09:16:57 [notice] 32118#32118: using the "epoll" event method
2027/01/02 09:16:57.500000 main.go:10: started
2027-01-02 04:16:57.5 -0500 EST m=+0.1 started
I0102 09:16:57.500000   100 main.go:10] started
E20270102 09:16:57.500000 100 main.cc:10] failed
01-02 09:16:57.500  1000  1001 I ActivityManager: started
[1234:5678:0102/091657.500:INFO:main.cc(10)] started
time="2027-01-02T09:16:57Z" level=info msg=started
level=info since=7 ts=2027-01-02T09:16:57.5Z msg=started
level=info ts=1798881417.5 msg=started
2027-01-02 09:16:57,500 - server - INFO - started
2027-01-02 09:16:57,500:INFO:started
2027-01-02 09:16:57,500,INFO,started
2027-01-02 09:16:57,500-app-INFO-started
2027-01-02 09:16:57,500-1000-INFO-started
INFO 2027-01-02 09:16:57,500 started
app.log.2026-05-16_13:53:08 2027-01-02 09:16:57.500 started
20270102-9:16:57:500|started
INFO:root:2027-01-02 09:16:57,500:started
[WARN ] [2027-01-02T09:16:57.500Z] started
[Sat Jan 02 09:16:57.500000 2027] [core:notice] started
[Sat Jan 02 09:16:57 2027] [notice] started
Sat Jan  2 09:16:57 AM UTC 2027 started
Jan 02, 2027 9:16:57 AM org.example.Main main
02-Jan-2027 09:16:57.500 INFO [main] started
1:M 02 Jan 2027 09:16:57.500 * Ready
2027-01-02 09:16:57.500 UTC [100] LOG:  started
2027-01-02 10:16:57.500 GMT+1 started
02.01.2027 09:16:57 started
[02Jan2027 09:16:57.500] [main/INFO] started
2027/01/02 | 09:16:57 | started
2027.01.02_09:16:57 started
2027-01-02	09:16:57	started
2027-01-02, 9:16:57 a.m. started
[2027-01-02] [09:16:57] [INFO] started
2027-01-02 10:16:57 [+0100] started
2027-01-02 10:16:57 +0100-app-INFO-started
2027-01-02 10:16:57 CET.000 INFO started
2027-01-02T14:16:57+0500.000 INFO started
2027-01-02T04:16:57-0500-app-INFO-started
2027-01-02 10:16:57 Europe/Berlin started
2027-01-02T10:16:57.500+01:00[Europe/Paris] started
[1798881417.500000] 64 bytes from 127.0.0.1: icmp_seq=1
09:16:57.500 [main] INFO started
type=LOGIN msg=audit(1798881417.500:24): pid=1
{"level":30,"time":1798881417500,"pid":1,"msg":"done"}
{"event": "start", "timestamp": "2027-01-02T09:16:57.500000Z"}
{"__REALTIME_TIMESTAMP":"1798881417500000","__MONOTONIC_TIMESTAMP":"1193008900","MESSAGE":"a"}
{"level":"info","ts":1798881417.5,"msg":"started"}
{"t":{"$date":"2027-01-02T09:16:57.500+00:00"},"s":"I","msg":"started"}
{"asctime": "2027-01-02 09:16:57,500", "message": "started"}
web-1  | {"expires":"2030-01-01T00:00:00Z","time":"2027-01-02T09:16:57.5Z"}
[pod/web-7/app] {"level":30,"time":1798881417500,"msg":"done"}
db-1   | 2027-01-02 09:16:57.500 UTC [100] LOG:  started
level=info expires=2030-01-01T00:00:00Z time=2027-01-02T09:16:57Z
msg="valid until 2030-01-01 00:00:00" ts=2027-01-02T09:16:57Z
INFO 2027-01-02 09:16:57 got time=2030-01-01T00:00:00Z
{"status":200,"started_at":1798881417500}
{"when":"2027-01-02T09:16:57Z","what":"started"}"#;
    for line in lines.lines() {
        let has_half = ["57.5", "57,500", "57:500", "417.5", "417500"]
            .iter()
            .any(|half| line.contains(half));
        let expected = [if has_half { 500 } else { 0 }; 2];
        for text in [
            format!("{line}\n{line}\n"),
            format!("\x1b[32m{line}\x1b[0m\r\n{line}\r\n"),
        ] {
            assert_eq!(times(&text, ""), expected, "{text}");
        }
    }
}

#[test]
fn a_message_is_never_taken_for_part_of_its_time() {
    let words = [
        "INFO a",
        "PM resume",
        "-1000 balance",
        "UTC is the zone",
        "2001 was a year",
    ];
    let lines = (1..)
        .zip(words)
        .map(|(tenths, words)| format!("2027-01-02 09:16:57,{tenths}00 {words}\n"));
    assert_eq!(
        times(&lines.collect::<String>(), ""),
        [100, 200, 300, 400, 500]
    );
    // No hour of the afternoon has a PM after it.
    assert_eq!(times("2027-01-02 13:16:57 PM resume\n", ""), [4 * HOUR_MS]);
    for always_24 in [
        "2027-01-02 09:16:57,000 PM: suspend entry\n",
        "2027-01-02T09:16:57 PM resume\n",
    ] {
        assert_eq!(times(always_24, ""), [0]);
    }
    let amounts = "2027-01-02 09:16:57 start\n2027-01-02 09:16:58 -1000 debit\n2027-01-02 09:16:59 +0500 credit\n";
    assert_eq!(times(amounts, ""), [0, 1000, 2000]);
    let like_perf = "Jan  2 09:16:57 host kernel[0]: wifi: 620701.011328: power: on\n";
    assert_eq!(times(like_perf, ""), [0]);
    let quoting = "2027-01-02T09:16:57Z since 2020-01-01T00:00:00Z\nuntil 2030-01-01T00:00:00Z\n";
    assert_eq!(times(quoting, ""), [0]);
    let quoting = "a:2027-01-02 09:16:57,100:x\nError: since 2020-01-01 00:00:00\na:2027-01-02 09:16:57,200:y\n";
    assert_eq!(times(quoting, ""), [100, 200]);
    assert_eq!(times("2027-01-02, 9:16:57 p.m. a\n", ""), [12 * HOUR_MS]);
}

#[test]
fn a_word_that_every_line_has_is_asked_about_if_it_could_begin_the_messages() {
    let log = "2027-01-02 09:16:57 PM: suspend entry\n2027-01-02 09:16:58 PM: suspend exit\n";
    let [twelve, twenty_four] = ["%I", "%H"].map(|hour| format!("@format=%Y-%m-%d {hour}:%M:%S"));
    merge_log(log, "").refuses(&["begin its message", &twelve, &twenty_four]);
    assert_eq!(times(log, &twelve), [12 * HOUR_MS, 12 * HOUR_MS + 1000]);
    assert_eq!(times(log, &twenty_four), [0, 1000]);
    for shown in [
        "PM - app - INFO - a",
        "PM.100 INFO a",
        "PM-app-INFO-a",
        "PM INFO a",
        "PM] a",
        "PM UTC a",
    ] {
        let line = format!("2027-01-02 09:16:57 {shown}\n");
        assert_eq!(times(&line, ""), [12 * HOUR_MS], "{shown}");
    }
    for unclear in ["PM - a", "PM | a", "PM, a", "PM [a]", "PM"] {
        merge_log(&format!("2027-01-02 09:16:57 {unclear}\n"), "").refuses(&["begin its message"]);
    }
    let both = "2027-01-02 09:16:57 AM up\n2027-01-02 09:16:57 PM down\n";
    assert_eq!(times(both, ""), [0, 12 * HOUR_MS]);
    merge_log("2027-01-02 09:16:57 a\n", &twelve).refuses(&["AM or PM"]);

    let named = "2027-01-02 10:16:57 UTC is the zone\n";
    assert_mentions(
        &merge_log(named, "@tz=+01:00").stderr,
        &["in place of the one given"],
    );
    assert_eq!(times(named, &format!("{twenty_four},tz=+01:00")), [0]);

    let log = "2027-01-02 09:16:57 -1000 debit\n".repeat(30);
    merge_log(&log, "").refuses(&["could be its zone", "log@tz=-10:00"]);
    assert_eq!(times(&log, "@tz=-10:00"), [10 * HOUR_MS; 30]);
    assert_eq!(times(&log, "@tz=UTC"), [0; 30]);
    assert_eq!(times("[2027-01-02 09:16:57 -1000] a\n", ""), [10 * HOUR_MS]);
}

#[test]
fn a_log_of_twelve_hours_with_no_am_or_pm_is_refused_wherever_it_turns() {
    let log = |day: &str, times: &[&str]| -> String {
        (times.iter().flat_map(|time| [day, time, ":57,000 a\n"])).collect()
    };
    for day in ["2027-01-02 ", "2027-01-02T", "Jan  2 ", ""] {
        for turning in [
            &["12:58", "12:59", "01:00"][..],
            &["09:16", "11:16", "02:16"],
            &["11:16", "02:16", "04:16"],
            &["01:01", "01:00", "12:59"],
        ] {
            merge_log(&log(day, turning), "").refuses(&["AM and PM", "%H:%M:%S"]);
        }
    }
    let day = "2027-01-02 ";
    let stated = times(&log(day, &["12:16", "01:16"]), "@format=%F %H:%M:%S");
    assert_eq!(stated, [-8 * HOUR_MS, 3 * HOUR_MS]);
    for whole_days in [["12:16", "01:16", "13:16"], ["12:16", "02:16", "01:16"]] {
        assert_eq!(times(&log(day, &whole_days), "").len(), 3);
    }
    // A long log is read in parts, and this one turns just where one of them ends.
    let lines = (2 << 20) / log(day, &["12:59"]).len() + 1;
    let in_parts = log(day, &["12:59"]).repeat(lines) + &log(day, &["01:00"]).repeat(lines + 9);
    merge_log(&in_parts, "").refuses(&["from 12:59:57 to 01:00:57"]);
}

#[test]
fn a_number_that_keeps_step_with_the_dates_gives_their_year_and_checks_their_zone() {
    const YEAR_MS: i128 = 365 * 24 * HOUR_MS;
    for date in ["Jan  2 ", "2026-01-02-", ""] {
        let log = |hour: i128| -> String {
            let line = |second| {
                let number = (START_MS - YEAR_MS) / 1000 - 57 + second;
                format!("{date}{hour:02}:16:{second} node7 at={number} a\n")
            };
            [57, 59].map(line).concat()
        };
        let expected = [-YEAR_MS, 2000 - YEAR_MS];
        assert_eq!(times(&log(9), ""), expected, "{date}");
        merge_log(&log(1), "").refuses(&["1767345417", "log@tz=-08:00"]);
        for settings in ["@tz=-08:00", r"@realtime,pattern=\b\d{10,19}\b"] {
            assert_eq!(times(&log(1), settings), expected, "{date}");
        }
    }
    let unrelated = "Jan  2 09:16:57 a 1767345417\nJan  2 09:17:57 b 1767345417\n";
    assert_eq!(times(unrelated, ""), [0, 60_000]);
    let far = "Jan  2 09:16:57 valid until 1801473417\n";
    assert_eq!(times(far, ""), [0]);
}

#[test]
fn a_rare_offset_is_refused_if_its_line_fits_the_log_better_with_it() {
    let plain = "2027-01-02 09:16:57 a\n2027-01-02 09:17:57 b\n";
    for zoned in [
        "2027-01-02 11:17:58 +0200 c\n",
        "2027-01-02 04:17:58 -0500 c\n",
        "2027-01-02 10:17:58 CET c\n",
        "2027-01-02 01:17:58 PM INFO c\n",
    ] {
        for log in [format!("{plain}{zoned}"), format!("{zoned}{plain}")] {
            merge_log(&log, "").refuses(&["seems to have a zone", "format="]);
        }
    }
    let amounts = "2027-01-02 09:00:01 -1000 rent\n2027-01-02 10:00:02 -1200 car\n";
    merge_log(amounts, "").refuses(&["could be its zone"]);
    let sparse = format!("{plain}2027-01-02 15:16:57 -1000 debit\n");
    assert_eq!(times(&sparse, "")[2], 6 * HOUR_MS);
}

#[test]
fn a_cell_after_the_seconds_is_no_fraction() {
    for table in [
        "2027-01-02 09:16:57,200,GET\n2027-01-02 09:16:58,404,GET\n",
        "time,status,path\n2027-01-02 09:16:57,200,/a\n",
        "2027-01-02 09:16:57,404,/a\n2027-01-02 09:16:57,200,/b\n",
        "2027-01-02 09:16:57,200,/a\n2027-01-02 09:16:58,200,/b\n",
    ] {
        assert!(times(table, "").iter().all(|ms| ms % 1000 == 0), "{table}");
    }
}

#[test]
fn a_line_in_another_layout_is_refused_and_not_given_the_time_above() {
    let zoned = "2027-01-02 09:16:57 +0100 a\n".repeat(3);
    let (unzoned, format) = (
        zoned.clone() + "2027-01-02 09:16:58 b\n",
        "@format=%Y-%m-%d %H:%M:%S",
    );
    merge_log(&unzoned, "").refuses(&["line 4", "not in the layout", format]);
    assert_eq!(times(&unzoned, format), [0, 0, 0, 1000]);
    for other in [
        "Jan  2 09:16:58 b\n",
        "2027-01-02 09h16 b\n",
        "[09:16:58] b\n",
    ] {
        merge_log(&format!("{zoned}{other}"), "").refuses(&[
            "line 4",
            "not in the layout",
            "format=%Y-%m-%d %T",
        ]);
    }
    let json = "{\"time\":1798881417000}\nJan  2 09:16:58 b\n";
    let services = "a | 2027-01-02 09:16:57 x\n".repeat(3) + "b | Jan  2 09:16:58 y\n";
    let prefixed = zoned.repeat(30) + &"web | 2027-01-02 09:16:58 +0100 b\n".repeat(30);
    merge_log(json, "").refuses(&["line 2", "key=time"]);
    let gains_zone =
        "2027-01-02 09:16:57 a\n".repeat(200) + &"2027-01-02 09:17:00 +0200 b\n".repeat(30);
    let lacks_pm = "2027-01-02 09:16:57 PM INFO a\n".repeat(20) + "2027-01-02 09:16:58 b\n";
    for mixed in [services, prefixed, gains_zone, lacks_pm] {
        merge_log(&mixed, "").refuses(&["not in the layout"]);
    }
    let both = format!("{zoned}Jan  2 09:16:58 b\n");
    assert_eq!(times(&both, "@format=%Y-%m-%d %T"), [-HOUR_MS; 3]);
}

#[test]
fn a_line_that_has_its_time_where_the_others_do_is_read_or_refused_however_long_its_first_word() {
    let usual = "[task 2027-01-02T09:16:58Z] b\n".repeat(5);
    let spaced =
        format!("[taskcluster 2027-01-02 09:16:57Z] a\n{usual}until about 2030-01-01 00:00:00Z\n");
    assert_eq!(times(&spaced, ""), [0, 1000, 1000, 1000, 1000, 1000]);
    let other = format!("[taskcluster 2027/01/02 09:16:57Z] a\n{usual}");
    merge_log(&other, "").refuses(&["line 1", "not in the layout"]);
}

#[test]
fn a_time_is_found_however_far_into_its_line_it_is() {
    for line in [
        r#"web-1 | {"msg":"TEXT","time":"2027-01-02T09:16:5NZ"}"#,
        r#"level=info msg="TEXT" time=2027-01-02T09:16:5NZ"#,
        "GET /TEXT [02/Jan/2027:09:16:5N +0000]",
    ] {
        for words in [[1, 100, 1], [100, 100, 100], [1, 1, 100_000]] {
            let lines = ["7", "8", "9"].iter().zip(words);
            let lines = lines.map(|(second, words)| {
                (line.replace('N', second)).replace("TEXT", &"some ".repeat(words)) + "\n"
            });
            let log: String = lines.collect();
            assert_eq!(times(&log, ""), [0, 1000, 2000], "{line} {words:?}");
        }
    }
}

#[test]
fn containers_whose_layouts_differ_are_refused() {
    let layouts = [
        r#"web-1   | {"time":1798881417000,"msg":"a"}"#,
        "db-1    | 2027-01-02 09:16:57 UTC [100] LOG: a",
        r#"proxy-1 | 192.0.2.1 - - [02/Jan/2027:09:16:57 +0000] "GET /""#,
    ];
    for usual in layouts {
        let many = format!("{usual}\n").repeat(9);
        assert_eq!(
            times(&format!("{many}{usual}\nweb-1   | ready\n"), "").len(),
            10
        );
        for other in layouts.into_iter().filter(|&own| own != usual) {
            merge_log(&format!("{many}{other}\n"), "").refuses(&["line 10"]);
            merge_log(&format!("{other}\n{many}"), "").refuses(&["line"]);
        }
    }
    for name in ["\x1b[36mweb-1  | \x1b[0m", "\x1b[36mweb_1  |\x1b[0m "] {
        assert_eq!(
            times(&format!("{name}{{\"time\":1798881417000}}\n"), ""),
            [0]
        );
    }
    let named = "web-1 | {\"a\":1798881417000,\"time\":1}\n";
    assert_eq!(times(named, "@key=a"), [0]);
}

#[test]
fn what_a_log_shows_of_its_year_or_its_zone_is_used() {
    const YEAR_MS: i128 = 365 * 24 * HOUR_MS;
    assert_eq!(times("Fri Jan  2 09:16:57 a\n", ""), [-YEAR_MS]);
    let proxy =
        "Jan  2 09:16:57 h p[1]: up\nJan  2 09:16:58 h p[7]: [02/Jan/2026:09:16:58.2] GET\n";
    assert_eq!(times(proxy, ""), [-YEAR_MS, 1000 - YEAR_MS]);
    let plain = "Jan  2 09:16:57 h p[1]: up\n".repeat(1000);
    for (log, source) in [
        (proxy, "going by a whole date in it"),
        (&plain, "going by the file's age"),
        ("Jan  2 09:16:57 ts=1798881417\n", "going by the seconds"),
    ] {
        assert_mentions(&merge_log(log, "").stderr, &[source]);
    }
    assert_eq!(times(&format!("{plain}{proxy}{plain}"), "")[0], -YEAR_MS);
    assert_eq!(
        times("Jan  2 09:16:57 since 2020-01-02 08:00:00\n", ""),
        [0]
    );

    let scratch = Scratch::default();
    scratch.write(
        "log",
        "#Version: 1.0\n#Fields: date time cs-method\n2027-01-02 09:16:57 GET\n",
    );
    let in_berlin = Ran::of(
        scratch
            .command("merge --format json log")
            .env("TZ", "CET-1"),
    );
    assert_eq!(events_of(in_berlin.exits(0))[0].time, START_MS * 1_000_000);
}

#[test]
fn a_day_and_a_month_that_could_be_swapped_are_asked_about() {
    let log = "02/01/2027 09:16:57.500 a\n";
    merge_log(log, "").refuses(&["'log@format=%m/%d/%Y %T'", "'log@format=%d/%m/%Y %T'"]);
    assert_eq!(times(log, "@format=%d/%m/%Y %T"), [500]);
    // One line settles it, however late in the head it comes.
    let settled = format!(
        "{}13/01/2027 09:16:57.500 b\n{}",
        log.repeat(777),
        log.repeat(777)
    );
    assert_eq!(times(&settled, "")[0], 500);
    assert_eq!(
        times("1/2/2027 9:16:57 PM a\n1/13/2027 1:00:00 AM b\n", "")[0],
        12 * HOUR_MS
    );
}

#[test]
fn a_format_and_a_zone_can_be_given() {
    for (line, settings, ms, bound_ms) in [
        (
            "[02|01|2027] [09:16:57] a",
            "@format=[%d|%m|%Y] [%T]",
            0,
            1000,
        ),
        (
            "2027-01-02 10:16:57 in Europe/Berlin a",
            "@format=%F %T in %Q",
            0,
            1000,
        ),
        ("2027-01-02 14:46:57 a", "@tz=+05:30", 0, 1000),
        ("2027-01-02 10:16:57 a", "@tz=CET-1,offset=250ms", 250, 1000),
        (
            "at 2027|002|09|16|57,120 a",
            "@format=%Y|%j|%H|%M|%S,%f,tz=UTC",
            120,
            1,
        ),
        (
            "January 2, 2027 09:16 a",
            "@format=%B %d, %Y %H:%M",
            -57_000,
            60_000,
        ),
    ] {
        let [event] = &events(&format!("{line}\n"), settings)[..] else {
            panic!("{line}");
        };
        let expected = [START_MS + ms, bound_ms].map(|ms| ms * 1_000_000);
        assert_eq!([event.time, event.bound()], expected, "{line}");
    }
    merge_log("2027-01-02 09:16:57 a\n", "@tz=Mars").refuses(&["\"Mars\" is no time zone"]);
    merge_log("2027-01-02 09:16:57 a\n", "@format=%d.%m.%Y")
        .refuses(&["no line has a time in the format"]);
    merge_log("1798881417.5 a\n", "@tz=UTC").refuses(&["no format, zone or year applies"]);
}

#[test]
fn a_missing_year_or_day_is_named_and_followed_into_the_next() {
    const DAY_MS: i128 = 24 * HOUR_MS;
    let log = "Dec 31 09:16:57 a\nJan  1 09:16:57 b\nDec 31 09:16:58 late\nJan  2 09:16:57 c\n";
    assert_eq!(times(log, ""), [-2 * DAY_MS, 1000 - 2 * DAY_MS, -DAY_MS, 0]);
    assert_mentions(
        &merge_log(log, "").stderr,
        &["no year", "begin in 2026", "no zone"],
    );
    assert_eq!(times(log, "@year=2025")[3], -365 * DAY_MS);
    let on_or_back = "Jan  2 09:16:57 a\nDec 20 09:16:57 b\n";
    merge_log(on_or_back, "").refuses(&["line 2", "year="]);
    assert_eq!(
        times(on_or_back, "@year=2026"),
        [-365 * DAY_MS, -13 * DAY_MS]
    );
    let newest_first =
        "Jan  2 09:16:57 a\nJan  1 09:16:57 b\nDec 20 09:16:57 c\nFeb  2 09:16:57 d\n";
    assert_eq!(
        times(newest_first, ""),
        [-334, -13, -1, 0].map(|days| days * DAY_MS)
    );
    assert_eq!(
        times("16:16:57 a\n15:16:57 b\n09:16:57 c\n", ""),
        [0, 6 * HOUR_MS, 7 * HOUR_MS]
    );
    merge_log("Oct 30 09:16:57 a\nJul 26 09:16:57 b\n", "").refuses(&["line 2", "year="]);
    let back_or_on = "Jul  2 09:16:57 a\nJan  2 09:16:57 b\n";
    merge_log(back_or_on, "").refuses(&["line 2", "out of order", "year="]);
    assert_eq!(times(back_or_on, "@year=2026")[1], 0);
    // The last line, and not the first, must have come by the time that the file was written.
    assert_eq!(
        times("Jan  1 09:16:57 a\nJul  2 09:16:57 b\n", "")[0],
        -366 * DAY_MS
    );
    assert_eq!(times("Feb 29 09:16:57 a\n", ""), [-1038 * DAY_MS]);

    assert_eq!(
        times("Feb 28 09:16:57 a\nFeb 29 09:16:57 b\n", "")[1],
        -1038 * DAY_MS
    );
    assert_eq!(
        times("Jan  2 09:16:57 a\nOct  2 09:16:57 b\n", ""),
        [-365 * DAY_MS, -92 * DAY_MS]
    );
    let journal =
        "-- Logs begin at Sun 2024-01-07 01:00:00 UTC, end at Thu 2025-01-02 09:20:00 UTC. --\n";
    assert_eq!(
        times(&format!("{journal}Jan 02 09:16:57 host app[1]: a\n"), ""),
        [-730 * DAY_MS]
    );
    assert_eq!(
        times("00:16:57 a\n22:16:57 b\n", ""),
        [-9 * HOUR_MS, 13 * HOUR_MS]
    );
    let apart = "{\"date\":\"2026-10-20\",\"time\":\"12:30:00\"}\n";
    merge_log(apart, "").refuses(&["has a date too"]);

    let of_day = "09:16:57 a\n22:16:57 b\n09:16:57 c\n";
    assert_eq!(times(of_day, ""), [-DAY_MS, -11 * HOUR_MS, 0]);
    assert_mentions(&merge_log(of_day, "").stderr, &["begin on 2027-01-01"]);
    let two_days = "2027-01-01 09:16:57 a\n2027-01-02 09:16:58 b\n";
    merge_log(two_days, r"@pattern=\d\d:\d\d:\d\d").refuses(&["line 1", "has a date too"]);
}

#[test]
fn the_repeated_hour_is_read_only_where_the_log_shows_it_repeating() {
    let in_berlin = |times: &[&str]| {
        let lines = times.iter().map(|time| format!("2026-10-25 {time}:00 a\n"));
        let scratch = Scratch::default();
        scratch.write("log", lines.collect::<String>());
        Ran::of(
            scratch
                .command("merge --format json log")
                .env("TZ", "CET-1CEST,M3.5.0,M10.5.0/3"),
        )
    };
    let ran = in_berlin(&["01:50", "02:10", "02:50", "02:10", "02:50", "03:10"]);
    let events = events_of(ran.exits(0));
    let minutes = events
        .iter()
        .map(|event| (event.time - events[0].time) / 60_000_000_000);
    assert!(minutes.eq([0, 20, 60, 80, 120, 140]));
    for unclear in [
        &["01:50", "02:10", "03:10"][..],
        &["02:10"],
        &["02:50", "02:10", "01:50"],
        &["02:30", "02:28", "03:10"],
    ] {
        in_berlin(unclear).refuses(&["came twice", "tz="]);
    }
}
