//! Times from before any recording, placed by the kernel's log and the journal.

use std::fmt::Write;

use clockcorr::{
    Clock, Error, Model, Nanos, TableOptions, Timestamp,
    internals::{LogLine, Observation},
};
use clockcorr_tests::{
    MILLISECOND, SECOND,
    json::{assert_mentions, items},
    run::Scratch,
    seeds,
    sim::{
        Fault, Machine, Truth,
        past::{Happening, Life, Logs},
    },
    timeline::{Event, events_of, merged},
    traces::{readings_at, seconds},
};
use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;

const HOUR: i64 = 3600 * SECOND;
const FORK: &str = "random: crng reseeded due to virtual machine fork";

fn saved(happenings: &[(i64, Happening)]) -> (Scratch, Logs) {
    let in_ns = |&(at, happening): &(i64, Happening)| (at * SECOND, happening);
    let life = Life {
        happenings: happenings.iter().map(in_ns).collect(),
        ..Life::default()
    };
    let (scratch, logs) = (Scratch::default(), life.logs());
    scratch.write("dmesg", &logs.dmesg);
    scratch.write("journal", &logs.journal);
    (scratch, logs)
}

fn truth_of(text: &str) -> Option<i128> {
    text.split_once("MARK ")?.1.parse().ok()
}

fn time_of(line: &str) -> Timestamp {
    Timestamp::parse(line[1..].split(']').next().unwrap().trim(), Clock::Perf).unwrap()
}

/// Each mark with its error.
fn marks(events: &[Event]) -> Vec<(&Event, i128)> {
    let judged = |event: &'_ Event| Some((event.time - truth_of(&event.text)?).abs());
    events
        .iter()
        .filter_map(|own| Some((own, judged(own)?)))
        .collect()
}

/// A machine that is recorded an hour after its boot, and the lines that its kernel had logged by then.
/// `moved_ns` is how far its wall clock has been moved since the boot.
fn recorded_later(slept_ns: i64, moved_ns: i64, lines: &[(i64, &str)]) -> (Scratch, i128) {
    let mut machine = Machine {
        slept_ns,
        ..Machine::default()
    };
    let [wall, logged] =
        [Clock::Realtime, Clock::Perf].map(|own| readings_at(&machine, own, &[0])[0]);
    let early_lead = wall - logged - i128::from(moved_ns);
    let rtc = format!(
        "setting system clock to 2027-01-15T07:00:00 UTC ({})",
        early_lead / i128::from(SECOND) + 1
    );
    let boot = [(1, "clocksource: Switched to clocksource tsc"), (1, &rtc)];
    let mut dmesg = String::new();
    for &(at, text) in boot.iter().chain(lines) {
        writeln!(dmesg, "[{at:5}.000000] {text}").unwrap();
        machine.extra.push(Observation::KernelLog(LogLine {
            logged: Nanos(at * SECOND),
            text: text.to_owned(),
        }));
    }
    let scratch = Scratch::with_recording(&machine);
    scratch.write("dmesg", dmesg);
    (scratch, early_lead)
}

#[test]
fn lines_before_a_suspend_and_a_step_are_placed_by_the_logs_own_anchor() {
    let lines = [
        (5, "early"),
        (8, "PM: suspend entry (deep)"),
        (9, "PM: suspend exit"),
        (3000, "late"),
    ];
    let (scratch, lead) = recorded_later(11 * SECOND, HOUR + 11 * SECOND, &lines);
    let events = merged(&scratch, "dmesg -r x.mcap --to realtime");
    let error = |text: &str, truth: i128| {
        let event = events.iter().find(|own| own.text.ends_with(text)).unwrap();
        let error = (event.time - truth).abs();
        assert!(error <= event.estimate(), "{error}: {event:?}");
        error
    };
    assert!(error("early", lead + i128::from(5 * SECOND)) < (2 * SECOND).into());
    // Nothing tells whether the step came before this line or after it.
    let unstepped = lead + i128::from(3011 * SECOND);
    error("late", unstepped + i128::from(SECOND));
    assert!(error("late", unstepped + i128::from(HOUR)) < SECOND.into());

    let screen = scratch.run("report x.mcap").stdout.replace('\n', " ");
    assert_mentions(
        &screen,
        &["Before the run", "1 suspend", "1 net wall clock step"],
    );
}

#[test]
fn lines_before_a_restore_are_placed_by_an_anchor_or_get_no_time() {
    let lines = [(5, "early"), (60, FORK), (3000, "late")];
    let (scratch, lead) = recorded_later(0, 41 * HOUR, &lines);
    let events = merged(&scratch, "dmesg -r x.mcap --to realtime");
    let early = events
        .iter()
        .find(|own| own.text.ends_with("early"))
        .unwrap();
    let error = (early.time - lead - i128::from(5 * SECOND)).abs();
    assert!(
        error <= early.estimate() && error < (2 * SECOND).into(),
        "{early:?}"
    );

    let machine = Machine::default();
    let scratch = Scratch::with_recording(&machine);
    scratch.write(
        "dmesg",
        format!("[    5.000000] early\n[   60.000000] {FORK}\n[ 3601.000000] late\n"),
    );
    let ran = scratch.run("retime dmesg -r x.mcap --rfc3339");
    ran.refuses(&[
        "1 line got no time",
        "before the restore from a snapshot",
        "at 60.000000 s",
    ]);
    let lines: Vec<&str> = ran.stdout.lines().collect();
    assert_eq!(lines[0], "[?] early");
    assert!(
        lines[2].starts_with("[2027-01-15T08:00:00.9") && lines[2].ends_with("Z] late"),
        "{lines:?}"
    );
}

#[test]
fn a_value_that_may_be_from_before_a_step_is_refused_or_forced_to_an_estimate_that_covers_it() {
    let (scratch, _) = recorded_later(0, 30 * SECOND, &[]);
    let convert = "convert x.mcap --from mono --to realtime 1800.0 --format json";
    scratch.run(convert).refuses(&["stepped by +", "--force"]);
    let forced = scratch.run(&format!("{convert} --force"));
    let forced: serde_json::Value = serde_json::from_str(forced.exits(0)).unwrap();
    assert!(
        forced["bound_ns"].is_null() && forced["estimate_ns"].as_i64() > Some(29 * SECOND),
        "{forced}"
    );

    let (unstepped, _) = recorded_later(0, 0, &[]);
    assert_mentions(unstepped.run(convert).exits(0), &[r#""bound_ns":null"#]);
}

#[test]
fn events_at_a_suspend_a_step_or_a_jump_get_bounds_that_cover_both_sides() {
    for fault in [
        Fault::Suspend(900 * MILLISECOND),
        Fault::Step(HOUR),
        Fault::Step(-HOUR),
        Fault::CounterJump(5_000_000_000),
    ] {
        let machine = Machine::with(&[(1550, fault)]);
        let scratch = Scratch::with_recording(&machine);
        let mut moments: Vec<i64> = (1300..2800).step_by(7).chain(1548..1552).collect();
        let truth = Truth::new(&machine);
        moments.retain(|&ms| truth.is_running((ms * MILLISECOND) as f64));
        let truths = readings_at(&machine, Clock::Realtime, &moments);
        let line = |(time, truth)| format!("[{:>12}] MARK {truth}\n", seconds(time, 6));
        let times = readings_at(&machine, Clock::Perf, &moments).into_iter();
        scratch.write("dmesg", times.zip(truths).map(line).collect::<String>());
        let ran = scratch.run("merge dmesg -r x.mcap --to realtime --format json");
        assert_mentions(&ran.stderr, &["on either side of a jump"]);
        let events = events_of(ran.exits(0));
        assert_eq!(events.len(), moments.len());
        for event in &events {
            event.assert_at(truth_of(&event.text).unwrap());
        }
        let narrow = events.iter().filter(|own| own.bound() < 2000).count();
        assert!(narrow > 50, "{fault:?}: {narrow}");
    }
}

#[test]
fn events_between_two_steps_that_undo_each_other_have_no_bound() {
    let machine = Machine::with(&[(1550, Fault::Step(HOUR)), (1650, Fault::Step(-HOUR))]);
    let scratch = Scratch::with_recording(&machine);
    let time = readings_at(&machine, Clock::Perf, &[1620])[0];
    scratch.write("dmesg", format!("[{:>12}] between\n", seconds(time, 6)));
    let event = &merged(&scratch, "dmesg -r x.mcap --to realtime")[0];
    let error = (event.time - readings_at(&machine, Clock::Realtime, &[1620])[0]).abs();
    assert!(
        event.bound_ns.is_none_or(|bound| error <= bound),
        "{event:?}"
    );
}

#[test]
fn a_wall_time_beside_a_suspend_is_converted_or_said_to_be_at_it() {
    let machine = Machine::with(&[(1550, Fault::Suspend(900 * MILLISECOND))]);
    let route = machine
        .model()
        .route(Clock::Realtime, Clock::Monotonic, None)
        .unwrap();
    let moments: Vec<i64> = (1000..3000).step_by(10).collect();
    let times = readings_at(&machine, Clock::Realtime, &moments).into_iter();
    let refusals: Vec<Error> = times
        .filter_map(|time| route.convert(Timestamp(time)).err())
        .collect();
    assert!((80..120).contains(&refusals.len()), "{}", refusals.len());
    for refusal in &refusals {
        assert_mentions(refusal, &["at a suspend"]);
    }
}

#[test]
fn a_saved_log_is_reported_on_in_any_of_its_usual_forms() {
    let verdict = [
        (0.1, "tsc: Detected 2000.000 MHz processor"),
        (1.2, "clocksource: Switched to clocksource tsc"),
        (8.0, "PM: suspend entry (s2idle)"),
        (19.0, "PM: suspend exit"),
        (25.5, "usb 1-1: new device <b>"),
        (
            70.0,
            "clocksource: timekeeping watchdog on CPU3: Marking clocksource 'tsc' as unstable because the skew is too large:",
        ),
        (
            70.0,
            "clocksource:     'hpet' wd_nsec: 500000000 wd_now: 7a3b wd_last: 6a3b mask: ffffffff",
        ),
        (
            70.0,
            "clocksource:     'tsc' cs_nsec: 501250000 cs_now: 9f00 cs_last: 1f00 mask: ffffffffffffffff",
        ),
        (70.1, "clocksource: Switched to clocksource hpet"),
    ];
    let forms: [fn(f64) -> String; 5] = [
        |at| format!("[{at:12.6}] "),
        |at| format!("6,1,{:.0},-;", at * 1e6),
        |at| format!("Jan  2 09:16:57 host kernel: [{at:12.6}] "),
        |_| "Jan 02 09:16:57 host kernel: ".to_owned(),
        |_| "[Sat Jan  2 09:16:57 2027] ".to_owned(),
    ];
    let scratch = Scratch::default();
    for form in forms {
        scratch.write(
            "log",
            verdict.map(|(at, text)| form(at) + text + "\r\n").concat(),
        );
        let report = scratch.report("log");
        report.assert_only(&[], &["continuity"]);
        report.assert_faults(&["watchdog_verdict"]);
        assert_eq!(report["clocksource"], "hpet");
        let kinds: Vec<_> = items(&report["history"])
            .iter()
            .map(|own| &own["kind"])
            .collect();
        assert_eq!(
            kinds,
            ["clocksource", "suspend", "clocksource", "clocksource"]
        );
        let screen = scratch
            .run("report log")
            .stdout
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        assert_mentions(
            &screen,
            &[
                "gained 1.25 ms on hpet",
                "suspended, or tried to",
                "Not checked",
            ],
        );
    }
    scratch
        .run("report log --bundle x.zip")
        .refuses(&["saved log"]);
    scratch.run("report log --require rate").exits(1);
    let table = "[    0.100000] booting\ncounter,time_ns\n0x1000,500\n0x2000,1500\n0x3000,2500\n";
    scratch.write("table", table);
    assert_eq!(scratch.report("table")["capture"]["samples"], 3);
}

#[test]
fn dates_that_dmesg_worked_out_have_no_bound() {
    let scratch = Scratch::with_recording(&Machine::default());
    for line in [
        "[Fri Jan 15 08:00:01 2027] usb",
        "2027-01-15T08:00:01,000000+00:00 usb",
        "2027-01-15T03:00:01,000000-0500 usb",
    ] {
        scratch.write("log", format!("{line}\n"));
        let ran = scratch.shell("TZ=UTC clockcorr merge log -r x.mcap --to realtime --format json");
        let event = &events_of(ran.exits(0))[0];
        assert_eq!(
            (event.time, event.bound_ns),
            ((1_800_000_001 * SECOND).into(), None)
        );
    }
}

#[test]
fn in_a_journals_text_the_kernels_lines_are_on_the_clock_of_its_log() {
    let (scratch, logs) = saved(&[(30, Happening::Idle(HOUR))]);
    scratch.write("text", &logs.short_monotonic);
    for given in ["", "@perf"] {
        let events = merged(
            &scratch,
            &format!("text{given} -r journal --to realtime --force"),
        );
        let marks = marks(&events);
        assert!(marks.len() > 150, "{}", marks.len());
        for (event, error) in marks {
            assert!(
                error <= event.bound_ns.or(event.estimate_ns).unwrap() && error < SECOND.into(),
                "{event:?}"
            );
            assert!(
                given.is_empty() || event.bound() < SECOND.into() || event.text.contains("app"),
                "{event:?}"
            );
        }
    }
}

#[test]
fn a_journal_dates_every_line_and_tells_the_history() {
    let (scratch, logs) = saved(&[
        (10, Happening::Suspend(11 * SECOND)),
        (30, Happening::Idle(HOUR)),
        (40, Happening::Step(-2 * HOUR)),
        (60, Happening::Restore(41 * HOUR)),
    ]);
    let events = merged(&scratch, "dmesg -r journal --to realtime");
    let mut bounds = Vec::new();
    for (event, _) in marks(&events) {
        event.assert_at(truth_of(&event.text).unwrap());
        bounds.push(event.bound());
    }
    bounds.sort_unstable();
    assert_eq!(bounds.len(), logs.dmesg.matches("MARK").count());
    assert!(
        bounds[bounds.len() / 2] < (10 * MILLISECOND).into(),
        "{bounds:?}"
    );

    let report = scratch.report("journal");
    let told: Vec<String> = items(&report["history"])
        .iter()
        .map(|own| own["summary"].to_string())
        .collect();
    assert_mentions(
        &told.concat(),
        &[
            "for about 11.1 s",
            "for about 60 min",
            "stepped by about -2 h",
            "restored",
        ],
    );
}

#[test]
fn an_entry_that_was_held_up_between_its_two_clocks_costs_no_line_its_bound() {
    let (_, logs) = saved(&[
        (10, Happening::Suspend(11 * SECOND)),
        (30, Happening::Restore(0)),
        (50, Happening::Step(HOUR)),
    ]);
    let entries: Vec<&str> = logs.journal.lines().collect();
    for held_up in &entries[5..entries.len() - 1] {
        let mut entry: serde_json::Value = serde_json::from_str(held_up).unwrap();
        let date = &mut entry["__REALTIME_TIMESTAMP"];
        *date = (date.as_str().unwrap().parse::<i64>().unwrap() - 390_000)
            .to_string()
            .into();
        let journal = logs.journal.replace(held_up, &entry.to_string());
        let model = Model::read(journal.as_bytes(), &TableOptions::default()).unwrap();
        let route = model.route(Clock::Perf, Clock::Realtime, None).unwrap();
        let lines: Vec<&str> = logs.dmesg.lines().collect();
        for line in &lines[4..lines.len() - 1] {
            let routed = route.convert(time_of(line)).unwrap();
            let error = truth_of(line).map_or(0, |truth| routed.value.0.abs_diff(truth));
            assert!(
                Some(error) <= routed.bound_ns.map(u128::from),
                "{line}: {routed:?} with {entry}"
            );
        }
    }
}

#[test]
fn audit_records_bound_the_lines_between_them_and_two_suspends_cut_off_the_rest() {
    let (scratch, _) = saved(&[
        (10, Happening::Suspend(HOUR)),
        (20, Happening::Audit),
        (40, Happening::Audit),
        (50, Happening::Suspend(HOUR)),
        (70, Happening::Suspend(HOUR)),
        (80, Happening::Audit),
    ]);
    let ran = scratch.run("merge dmesg -r dmesg --to realtime --format json");
    ran.refuses(&[
        "got no time",
        "between the suspend at 5",
        "and the suspend at 7",
        "journalctl -o json",
    ]);
    let events = events_of(&ran.stdout);
    let marks = marks(&events);
    for (event, error) in &marks {
        assert!(
            *error <= event.bound_ns.or(event.estimate_ns).unwrap(),
            "{event:?}"
        );
    }
    let bounded = marks
        .iter()
        .filter(|(own, _)| own.bound_ns.is_some())
        .count();
    assert!(
        (15..25).contains(&bounded) && (70..90).contains(&marks.len()),
        "{bounded} of {}",
        marks.len()
    );
    scratch
        .run("convert dmesg --from perf --to realtime 60.0")
        .refuses(&["cannot be placed"]);
    scratch
        .run("convert dmesg --from tai --to realtime 60.0")
        .refuses(&["nothing in this log relates"]);
}

#[test]
fn of_several_boots_the_last_is_taken_unless_another_is_named() {
    let (scratch, logs) = saved(&[]);
    let later = logs
        .journal
        .replace("0123456789abcdef0", "f123456789abcdef0");
    scratch.write(
        "both",
        logs.journal.clone() + &later.replace("STAMP\":\"17988", "STAMP\":\"17989"),
    );
    let convert = |boot: &str| {
        scratch.run(&format!(
            "convert both --from mono --to realtime --seconds 50.0 {boot}"
        ))
    };
    assert!(convert("--boot 1").exits(0).starts_with("1798881050."));
    assert!(convert("").exits(0).starts_with("1798981050."));
    assert_mentions(&convert("").stderr, &["of 2 boots"]);
    convert("--boot 3").refuses(&["no boot 3"]);
    let two = logs.dmesg.clone() + &logs.dmesg.replace("17988", "17989");
    let in_syslog = two
        .lines()
        .map(|line| ["Jan  2 09:16:57 host kernel: ", line, "\n"].concat());
    scratch.write("kern.log", in_syslog.collect::<String>());
    for (boot, first_digits) in [("--boot 1", 17988), ("", 17989)] {
        let events = merged(
            &scratch,
            &format!("kern.log -r kern.log --to realtime {boot}"),
        );
        assert_eq!(events.len(), logs.dmesg.lines().count());
        assert!(
            marks(&events)
                .iter()
                .all(|(own, error)| *error <= own.estimate())
        );
        assert_eq!(events[0].time / i128::from(100_000 * SECOND), first_digits);
    }
    let whole = scratch.text("kern.log");
    let (first, last) = whole.split_at(
        whole
            .rfind("Jan  2 09:16:57 host kernel: [    0.000000]")
            .unwrap(),
    );
    scratch.write("crashed", [first, &"\0".repeat(3000), last].concat());
    let [clean, crashed] = ["kern.log", "crashed"]
        .map(|name| scratch.run(&format!("retime {name} -r {name} --rfc3339")));
    assert_eq!(crashed.exits(0).replace('\0', ""), clean.exits(0));
    assert_eq!(crashed.stdout.len(), clean.stdout.len() + 3000);
    scratch.write(
        "pasted",
        format!("$ journalctl -o json\n```\n{}```\n", logs.journal),
    );
    assert_eq!(
        scratch.report("pasted")["history"],
        scratch.report("journal")["history"]
    );
    scratch.write("damaged", logs.journal.replacen("}\n", "\n", 5));
    scratch
        .run("report damaged")
        .refuses(&["line 1", "journalctl -o json"]);
}

#[test]
fn dates_are_written_where_a_format_can_hold_them() {
    let machine = Machine::default();
    let scratch = Scratch::with_recording(&machine);
    let time = readings_at(&machine, Clock::Monotonic, &[1500])[0];
    scratch.write(
        "lines",
        format!("{{\"ts\":{},\"a\":1}}\n", time / 1_000_000),
    );
    let ran = scratch.run("retime lines -r x.mcap --from mono --rfc3339");
    assert_eq!(
        ran.exits(0),
        "{\"ts\":\"2027-01-15T08:00:01.500Z\",\"a\":1}\n"
    );
    let ran = scratch.run("merge lines@mono -r x.mcap --rfc3339");
    assert_mentions(
        ran.exits(0),
        &["# dates on realtime", "\n2027-01-15T08:00:01.500000000Z "],
    );
    scratch
        .run("merge lines@mono -r x.mcap --rfc3339 --to mono")
        .refuses(&["--to realtime"]);
    scratch.write(
        "chrome",
        format!(r#"[{{"ph":"i","name":"a","ts":{}}}]"#, time / 1000),
    );
    scratch
        .run("retime chrome -r x.mcap --from mono --rfc3339")
        .refuses(&["cannot hold dates"]);
}

fn life(seed: u64, prompt_run: u32) -> Life {
    let random = &mut ChaCha8Rng::seed_from_u64(seed);
    let period_ns = *[SECOND / 20, SECOND, 60 * SECOND, HOUR]
        .choose(random)
        .unwrap();
    let mut happenings = Vec::new();
    let mut at = 2 * SECOND;
    // Something is logged between any two of them.
    for _ in 0..random.random_range(0..8) {
        at += random.random_range(3..20) * period_ns.max(SECOND / 2);
        let size = *[SECOND / 3, 11 * SECOND, 41 * HOUR].choose(random).unwrap();
        let all = [
            Happening::Suspend(size),
            Happening::Idle(size),
            Happening::Step(size),
            Happening::Step(-size),
            Happening::Restore(size),
            Happening::Audit,
        ];
        happenings.push((at, *all.choose(random).unwrap()));
    }
    Life {
        seed,
        length_ns: at + 20 * period_ns,
        period_ns,
        steering: random.random_range(-100e-6..100e-6),
        late: *[0.0, 0.02].choose(random).unwrap(),
        prompt_run,
        happenings,
    }
}

fn assert_lives_are_sound(seeds: std::ops::Range<u64>, prompt_run: u32) {
    let (mut marks, mut bounded) = (0, 0);
    for seed in seeds {
        let (life, options) = (life(seed, prompt_run), TableOptions::default());
        let logs = life.logs();
        let model = Model::read(logs.journal.as_bytes(), &options).unwrap();
        let route = model.route(Clock::Perf, Clock::Realtime, None).unwrap();
        let back = model.route(Clock::Realtime, Clock::Perf, None).unwrap();
        for line in logs.dmesg.lines() {
            let Some(truth) = truth_of(line) else {
                continue;
            };
            let logged = time_of(line);
            let routed = route.convert(logged).unwrap();
            let is_true = |value: Timestamp, truth: i128, bound_ns: Option<u64>| {
                bound_ns.is_none_or(|ns| value.0.abs_diff(truth) <= u128::from(ns) + 1000)
            };
            assert!(
                is_true(routed.value, truth, routed.bound_ns),
                "{line}: {routed:?} in {life:?}"
            );
            if let Ok(routed) = back.convert(Timestamp(truth)) {
                assert!(
                    is_true(routed.value, logged.0, routed.bound_ns),
                    "back, {line}: {routed:?} in {life:?}"
                );
            }
            marks += 1;
            bounded += u64::from(routed.bound_ns.is_some());
        }
    }
    assert!(100 * bounded >= 95 * marks, "{bounded} of {marks}");
}

#[test]
fn on_simulated_machines_a_journals_bounds_hold_both_ways() {
    assert_lives_are_sound(0..300, 0);
    assert_lives_are_sound(65_236_678_301_490..65_236_678_301_491, 0);
}

#[test]
#[ignore = "takes minutes: cargo xtask test soak"]
fn soak_lives() {
    // Chance would otherwise break the assumption that two of five lines are taken in promptly.
    assert_lives_are_sound(seeds::fresh(10_000), 16);
}
