//! `record` as any user can run it: its refusals, its endings, and the care it takes of files.

use std::fs;

use clockcorr_tests::{
    json::{Report, assert_mentions, int},
    run::{Daemon, Ran, Scratch, binary, wait_until},
};
use rustix::process::Signal;

fn recorder(scratch: &Scratch) -> Daemon {
    // The tests themselves may run under nohup.
    let mut command = scratch.program("env");
    command.arg("--default-signal").arg(binary());
    let daemon = Daemon::start(
        command.args("record -d 1h --backend user --format json -o x.mcap".split(' ')),
    );
    scratch.wait_for_samples("x.mcap", 500);
    daemon
}

#[test]
fn a_replay_gives_the_very_report_that_the_run_gave() {
    let scratch = Scratch::default();
    let ran = scratch.run("record -d 1s --backend user --format json");
    let report = ran.report();
    let [name] = &scratch.names()[..] else {
        panic!("{:?}", scratch.names())
    };
    assert!(
        name.starts_with("clockcorr-20") && ran.stderr.contains(name),
        "{ran:?}"
    );
    assert_eq!(scratch.report(name), report);
    assert_eq!(
        (
            &report["capture"]["backend"],
            &report["capture"]["truncated"]
        ),
        (&"user".into(), &false.into())
    );
    for clock in ["monotonic", "monotonic_raw", "boottime", "realtime", "tai"] {
        assert!(!report.segments(clock).is_empty());
    }
}

#[test]
fn bad_arguments_are_refused_before_anything_is_written() {
    let scratch = Scratch::default();
    for (arguments, cause) in [
        ("-d 0", "duration"),
        ("-d soon", "duration"),
        ("-F 0", "rate"),
        ("-F 1000000", "rate"),
        ("-C 8000", "online CPUs are"),
        ("-C 3-1", "backwards"),
        ("-o missing/x.mcap", "cannot write missing/x.mcap"),
        ("-o .", "folder"),
        ("--ptp /dev/null", "not a PTP clock"),
        ("-- ./no-such-program", "cannot run"),
    ] {
        scratch
            .run(&format!("record --backend user {arguments}"))
            .refuses(&[cause]);
        assert_eq!(scratch.names(), [""; 0], "{arguments}");
    }
}

#[test]
fn a_file_is_replaced_only_by_force_and_a_link_is_never_followed() {
    let scratch = Scratch::default();
    scratch.write("precious", "mine");
    std::os::unix::fs::symlink("precious", scratch.path("link")).unwrap();
    for name in ["precious", "link"] {
        scratch
            .run(&format!("record -d 100ms --backend user -o {name}"))
            .refuses(&["--force"]);
    }
    scratch
        .run("record -d 100ms --backend user --format json --force -o link")
        .report();
    assert_eq!(scratch.text("precious"), "mine");
    scratch
        .run("report link -o link")
        .refuses(&["it is an input"]);
}

#[test]
fn without_privileges_it_falls_back_and_says_how_to_get_ebpf() {
    let scratch = Scratch::default();
    let ran = scratch.shell("$NOBODY clockcorr record -d 300ms --format json");
    assert_eq!(ran.report()["capture"]["backend"], "user");
    assert_mentions(&ran.stderr, &["userspace threads", "sudo clockcorr record"]);
    scratch
        .shell("$NOBODY clockcorr record --backend ebpf")
        .refuses(&["sudo clockcorr record"]);
}

#[test]
fn an_interrupt_a_hangup_or_a_termination_ends_it_with_a_full_report() {
    for ending in [Signal::INT, Signal::HUP, Signal::TERM] {
        let scratch = Scratch::default();
        let report = recorder(&scratch).end(ending).report();
        assert_eq!(report["capture"]["truncated"], false);
        assert_eq!(scratch.report("x.mcap"), report);
    }
}

#[test]
fn a_killed_recorder_leaves_what_it_had_written() {
    let scratch = Scratch::default();
    assert_eq!(recorder(&scratch).end(Signal::KILL).code, None);
    let report = scratch.report("x.mcap");
    assert!(report["capture"]["truncated"] == true && int(&report["capture"]["samples"]) >= 500);
    report.finding("incomplete");
}

#[test]
fn a_stopped_recorder_reports_a_gap_and_no_jump() {
    let scratch = Scratch::default();
    let mut recorder = recorder(&scratch);
    recorder.signal(Signal::STOP);
    std::thread::sleep(std::time::Duration::from_secs(1));
    let before = int(&scratch.report("x.mcap")["capture"]["samples"]);
    recorder.signal(Signal::CONT);
    scratch.wait_for_samples("x.mcap", before + 2000);
    let report = recorder.end(Signal::TERM).report();
    assert!(
        !report.events("gap").is_empty() && report.events("counter_jump").is_empty(),
        "{}",
        report.digest()
    );
}

#[test]
fn a_full_disk_ends_it_with_a_report_and_a_readable_file() {
    let scratch = Scratch::default();
    let ran = scratch
        .shell("ulimit -f 40; clockcorr record -d 1h --backend user --format json -o x.mcap");
    ran.refuses(&["cannot write x.mcap", "readable"]);
    assert!(int(&Report::parse(ran.stdout.as_bytes())["capture"]["samples"]) > 0);
    assert_eq!(scratch.report("x.mcap")["capture"]["truncated"], true);
    scratch
        .run("record --backend user -o /dev/full")
        .refuses(&["No space left"]);
}

#[test]
fn a_command_sets_the_length_keeps_out_of_the_json_and_has_its_failure_reported() {
    let scratch = Scratch::default();
    let ran = scratch
        .shell("clockcorr record --backend user --format json -- sh -c 'echo chatter; sleep 0.3'");
    assert!(int(&ran.report()["capture"]["duration_ns"]) >= 300_000_000);
    assert_mentions(&ran.stderr, &["chatter"]);

    let failed = scratch.shell("clockcorr record --backend user --format json -- sh -c 'exit 7'");
    failed.refuses(&["sh failed", "7"]);
    assert_eq!(Report::parse(failed.stdout.as_bytes())["schema_version"], 1);

    scratch
        .shell(
            "clockcorr record -d 1s --backend user --format json -- sh -c 'echo $$ >pid; exec \
             sleep 3600'",
        )
        .report();
    let process = format!("/proc/{}", scratch.text("pid").trim());
    wait_until("the command has been ended", || {
        fs::read_to_string(format!("{process}/cmdline"))
            .unwrap_or_default()
            .is_empty()
    });
}

#[test]
fn two_recorders_at_once_get_a_file_each() {
    let scratch = Scratch::default();
    let children = [(); 2].map(|()| {
        scratch
            .command("record -d 500ms --backend user --format json")
            .spawn()
            .unwrap()
    });
    let reports = children.map(|child| Ran::from(child.wait_with_output().unwrap()).report());
    let names = scratch.names();
    assert_eq!(names.len(), 2);
    assert!(
        names
            .iter()
            .all(|name| reports.contains(&scratch.report(name)))
    );
}

#[test]
fn a_low_descriptor_limit_is_raised_or_named() {
    let scratch = Scratch::default();
    scratch
        .shell("ulimit -Sn 16; $NOBODY clockcorr record -d 200ms --backend user --format json")
        .report();
    scratch
        .shell("ulimit -n 16; $NOBODY clockcorr record --backend user")
        .refuses(&["open files", "ulimit -n"]);
}

#[test]
fn a_recording_does_not_name_the_machine() {
    let scratch = Scratch::default();
    scratch
        .run("record -d 200ms --backend user --format json -o x.mcap")
        .report();
    let mut text = String::new();
    clockcorr::internals::read_recording(scratch.read("x.mcap").as_slice(), |event| {
        text.extend([format!("{event:?}")]);
    })
    .unwrap();
    assert_mentions(
        &text,
        &[fs::read_to_string("/proc/sys/kernel/osrelease")
            .unwrap()
            .trim()],
    );
    for file in [
        "/proc/sys/kernel/hostname",
        "/proc/sys/kernel/random/boot_id",
    ] {
        let secret = fs::read_to_string(file).unwrap();
        assert!(!text.contains(&format!("\"{}", secret.trim())), "{file}");
    }
}

#[test]
fn an_old_recording_is_replaced_only_once_the_command_runs() {
    let scratch = Scratch::default();
    scratch.write("old.mcap", "precious");
    scratch
        .run("record --backend user --force -o old.mcap -- ./typo")
        .refuses(&["cannot run ./typo"]);
    assert_eq!(
        (scratch.names(), scratch.text("old.mcap")),
        (vec!["old.mcap".to_owned()], "precious".to_owned())
    );
    let report = scratch
        .run("record --backend user --format json --force -o old.mcap -- true")
        .report();
    assert_eq!(
        (scratch.names().len(), scratch.report("old.mcap")),
        (1, report)
    );
}

#[test]
fn a_recording_into_a_pipe_that_closes_is_a_failure() {
    let script = "mkfifo p; head -c 100 p >/dev/null & clockcorr record -d 1h --backend user -o p";
    Scratch::default()
        .shell(script)
        .refuses(&["cannot write p"]);
}

#[test]
fn a_command_s_first_and_last_moments_are_inside_the_recording() {
    let scratch = Scratch::default();
    scratch
        .shell("clockcorr record -F 10 --backend user --format json -o x.mcap -- sh -c 'date +%s%N >at; sleep 0.25; date +%s%N >>at'")
        .report();
    let ran = scratch.shell("clockcorr convert x.mcap --from realtime --to raw --format json <at");
    assert_eq!(
        ran.exits(0).matches(r#""extrapolated":false"#).count(),
        2,
        "{ran:?}"
    );
}

#[test]
fn having_no_thread_or_memory_to_spare_is_an_error_with_its_cause() {
    let scratch = Scratch::default();
    for command in ["record -d 1s", "watch -d 1s", "watch --listen 127.0.0.1:0"] {
        scratch
            .shell(&format!(
                "$NOBODY prlimit --nproc=1 clockcorr {command} --backend user"
            ))
            .refuses(&["thread"]);
    }
    assert!(!scratch.names().iter().any(|name| name.contains(".mcap")));
    scratch
        .shell("ulimit -v 200000; { echo counter,time_ns; seq -f %.0f,1 9000000 || :; } | clockcorr report -")
        .refuses(&["out of memory"]);
}

#[test]
fn a_recording_that_is_removed_meanwhile_is_no_success() {
    Scratch::default()
        .run("record --backend user -o x.mcap -- rm x.mcap")
        .refuses(&["x.mcap was removed"]);
}

#[test]
fn one_command_makes_the_attachment_and_a_bad_place_for_it_is_found_first() {
    let scratch = Scratch::default();
    let record = |more: &str| scratch.run(&format!("record --backend user --format json {more}"));
    let recorded = record("-d 300ms -o x.mcap --bundle x.zip").report();
    assert_eq!(scratch.report("x.zip")["checks"], recorded["checks"]);

    for (more, cause) in [
        ("-o y.mcap --bundle y.mcap", "it is an input"),
        ("-o y.mcap --bundle x.mcap", "it is a recording"),
        ("-o y.mcap --bundle nowhere/y.zip", "its folder is missing"),
        ("-o /dev/null --bundle y.zip", "a plain file"),
    ] {
        record(&format!("-d 1h {more}")).refuses(&[cause]);
    }
    assert_eq!(scratch.names(), ["x.mcap", "x.zip"]);

    let screen = scratch.run("record --backend user -d 300ms -o y.mcap --bundle y.zip");
    assert!(screen.stderr.contains("attach y.zip"), "{}", screen.stderr);
    assert!(!screen.stdout.contains("--bundle"), "{}", screen.stdout);
}

#[test]
fn a_recording_with_the_name_of_a_report_gets_a_warning() {
    let scratch = Scratch::default();
    for (name, is_warned) in [("r.html", true), ("r.ZIP", true), ("r.mcap", false)] {
        let ran = scratch.run(&format!("record --backend user -d 100ms -o {name}"));
        assert_eq!(
            ran.stderr.contains("names the recording, not the report"),
            is_warned
        );
    }
}
