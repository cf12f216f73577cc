//! Other projects' programs reading what clockcorr writes. `cargo xtask test readers` puts them on
//! the path.

use std::net::TcpListener;

use clockcorr::{Clock, Ticks};
use clockcorr_tests::{
    SECOND,
    json::{Report, assert_mentions, float, int, items},
    ntp::Mock,
    run::{Daemon, Scratch, keep, wait_until},
    sim::{Fault, Machine, Truth},
};
use rand::{RngExt, SeedableRng};

use crate::common::stated_bound_ns;

fn python(scratch: &Scratch, script: &str) -> String {
    scratch
        .shell(&format!("python \"$REPOSITORY\"/tests/readers/{script}"))
        .exits(0)
        .to_owned()
}

#[test]
#[ignore = "needs python: cargo xtask test readers"]
fn the_mcap_package_and_the_documented_encoding_give_the_same_samples() {
    let scratch = Scratch::with_recording(&Machine::eventful());
    let ours = scratch.run("export x.mcap --format csv");
    assert!(python(&scratch, "recording.py x.mcap") == ours.exits(0).split_once('\n').unwrap().1);
}

#[test]
#[ignore = "needs python: cargo xtask test readers"]
fn pythons_zipfile_finds_every_format_in_a_bundle_and_a_bomb_is_refused() {
    let scratch = Scratch::with_recording(&Machine::default());
    let script = "clockcorr report x.mcap --bundle x.zip >text; python -m zipfile -e x.zip out; \
                  cmp text out/report.txt
        cmp x.mcap out/recording.mcap; python -m zipfile -c repacked.zip out; clockcorr report \
                  repacked.zip | cmp - text; ls out";
    assert_eq!(
        scratch.shell(script).exits(0),
        "recording.mcap\nreport.html\nreport.json\nreport.md\nreport.txt\n"
    );
    let bomb = "truncate -s 300M big.mcap; python -m zipfile -c bomb.zip big.mcap; ulimit -v \
                500000; clockcorr report bomb.zip";
    scratch.shell(bomb).refuses(&["expands to more than"]);
}

#[test]
#[ignore = "needs python: cargo xtask test readers"]
fn perfettos_protos_parse_snapshots_that_keep_the_stated_bound() {
    let machine = Machine::with(&[(1000, Fault::Steer { ppb: 100_000.0 })]);
    let (scratch, truth) = (Scratch::with_recording(&machine), Truth::new(&machine));
    let ran = scratch.run("export x.mcap --format perfetto -o x.pb");
    let stated = stated_bound_ns(&ran.stderr);
    let trace = Report::parse(python(&scratch, "perfetto_trace.py x.pb").as_bytes());
    for t in (2..399).map(|step| f64::from(step) * 1.000_1e7) {
        let read = |clock| i128::from(truth.read(clock, t, 0).0);
        // Perfetto adds the offset in the latest snapshot.
        let snapshot = items(&trace["snapshots"])
            .iter()
            .rfind(|snapshot| int(&snapshot["MONOTONIC"]) <= read(Clock::Monotonic))
            .unwrap();
        for (name, clock) in [
            ("PERF", Clock::Perf),
            ("MONOTONIC_RAW", Clock::MonotonicRaw),
            ("BOOTTIME", Clock::Boottime),
            ("REALTIME", Clock::Realtime),
        ] {
            let error = read(Clock::Monotonic) + int(&snapshot[name])
                - int(&snapshot["MONOTONIC"])
                - read(clock);
            assert!(
                error.abs() <= stated.min(100) && snapshot["TSC"].is_string(),
                "{name} at {t}: {error} of {stated}"
            );
        }
    }
    let ceiling = items(&trace["tracks"]["clockcorr: monotonic residual, at most (ns)"]);
    assert!(ceiling.len() > 100 && ceiling.iter().all(|ns| float(ns) > 0.0));
}

#[test]
#[ignore = "needs gcc: cargo xtask test readers"]
fn the_c_header_compiles_cleanly_and_agrees_to_the_nanosecond() {
    let mut machine = Machine {
        clocksource: "hpet",
        ..Machine::eventful()
    };
    machine
        .faults
        .push((5 * SECOND, Fault::CounterJump(-1_000_000_000)));
    let (scratch, converter) = (
        Scratch::with_recording(&machine),
        machine.model().converter(Clock::Realtime, None).unwrap(),
    );
    let near = (0..2000).map(|step| machine.first_counter - 1_000_000_000 + step * 7_777_777);
    let counters: Vec<u64> = near.chain([0, 1 << 62, u64::MAX]).collect();
    scratch.write(
        "counters",
        counters
            .iter()
            .map(u64::to_string)
            .collect::<Vec<_>>()
            .join("\n"),
    );
    let script = "clockcorr export x.mcap --format c -o model.h; flags='-Wall -Wextra -Werror \
                  -pedantic -I.'
        g++ $flags -fsyntax-only -x c++ model.h
        gcc $flags -std=c99 -fsanitize=undefined -fno-sanitize-recover \
                  \"$REPOSITORY\"/tests/readers/use_header.c; ./a.out <counters";
    let (ran, mut outcomes) = (scratch.shell(script), [0; 3]);
    for (line, &counter) in ran.exits(0).lines().zip(&counters) {
        let [outcome, ns, bound] = line.split(' ').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let bound = match bound.parse::<f64>().unwrap() {
            f64::MAX => u64::MAX.to_string(),
            bound => bound.ceil().to_string(),
        };
        let expected = converter
            .time(Ticks(counter))
            .map_or("-1 0 0".to_owned(), |time| {
                format!(
                    "{} {} {}",
                    u8::from(time.extrapolated),
                    time.value,
                    time.bound_ns
                )
            });
        assert_eq!(format!("{outcome} {ns} {bound}"), expected, "{counter}");
        outcomes[["-1", "0", "1"]
            .iter()
            .position(|known| *known == outcome)
            .unwrap()] += 1;
    }
    assert!(
        outcomes.iter().all(|&count| count > 100)
            && outcomes.iter().sum::<usize>() == counters.len(),
        "{outcomes:?}"
    );
}

#[test]
#[ignore = "needs python: cargo xtask test readers"]
fn allan_deviation_and_mtie_match_allantools() {
    let (scratch, mut random) = (
        Scratch::default(),
        rand_chacha::ChaCha8Rng::seed_from_u64(1),
    );
    let mut wander = 0;
    let row = |second: i64| {
        wander += random.random_range(-40..=40);
        format!(
            "{},{}\n",
            10_000 + second * 2 * SECOND + wander + random.random_range(-900..900),
            second * SECOND
        )
    };
    scratch.write(
        "x.csv",
        ["counter,time_ns\n".to_owned()]
            .into_iter()
            .chain((0..3000).map(row))
            .collect::<String>(),
    );
    let report = scratch.report("x.csv -o /dev/stdout");
    scratch.write("x.json", report.to_string());
    let theirs = Report::parse(python(&scratch, "stability.py x.csv x.json").as_bytes());
    assert_eq!(
        (
            items(&report["stability"]).len(),
            items(&theirs["mtie"]).len()
        ),
        (10, 10)
    );
    for (index, ours) in items(&report["stability"]).iter().enumerate() {
        let ratios = [
            float(&ours["oadev"]) / float(&theirs["oadev"][index]),
            float(&ours["mtie_ns"]) / 1e9 / float(&theirs["mtie"][index]),
        ];
        assert!(
            ratios.iter().all(|ratio| (ratio - 1.0).abs() < 1e-5),
            "{ours}: {ratios:?}"
        );
    }
}

#[test]
#[ignore = "needs python: cargo xtask test readers"]
fn real_reports_follow_the_schema() {
    let scratch = Scratch::with_recording(&Machine {
        skews: vec![(1, 9000, 0.0)],
        ..Machine::eventful()
    });
    let script = "clockcorr record -d 1s --format json >live.json; clockcorr report x.mcap \
                  --format json >faults.json || :
        clockcorr report \"$REPOSITORY\"/tests/fixtures/format-1.mcap --format json >guest.json
        clockcorr export x.mcap --format csv | clockcorr report - --format json >table.json || :";
    scratch.shell(script).exits(0);
    python(
        &scratch,
        "schema.py \"$REPOSITORY\"/docs/report.schema.json live.json faults.json guest.json \
         table.json",
    );
}

#[test]
#[ignore = "needs chromium: cargo xtask test readers"]
fn chromium_renders_every_plot_from_one_file() {
    let many = Machine {
        cpus: 256,
        duration_ns: SECOND,
        skews: vec![(77, 2000, 0.0)],
        ..Machine::default()
    };
    for (name, machine, size, scheme) in [
        ("healthy", Machine::default(), "500,4400", 1),
        ("eventful", Machine::eventful(), "1000,2600", 0),
        ("many", many, "1000,2000", 1),
    ] {
        let scratch = Scratch::with_recording(&machine);
        scratch.run("report x.mcap --format html -o x.html");
        assert!(
            !["http", "src=", "href=", "url(", "<script"]
                .iter()
                .any(|fetch| scratch
                    .text("x.html")
                    .replace("http-equiv", "")
                    .contains(fetch))
        );
        let sandbox = if rustix::process::geteuid().is_root() {
            "--no-sandbox"
        } else {
            ""
        };
        let script = format!(
            "chromium --headless --disable-gpu --disable-quic --no-first-run \
             --disable-background-networking --disable-component-update --disable-sync {sandbox} \
             --user-data-dir=profile --window-size={size} \
             --blink-settings=preferredColorScheme={scheme} --screenshot=x.png --dump-dom x.html"
        );
        let ran = scratch.shell(&script);
        assert_eq!(ran.exits(0).matches("<figcaption>").count(), 9, "{name}");
        // A blank page of this size compresses to a few kilobytes.
        assert!(scratch.read("x.png").len() > 100_000);
        keep(&format!("{name}.png"), &scratch.read("x.png"));
    }
}

#[test]
#[ignore = "needs prometheus: cargo xtask test readers"]
fn prometheus_scrapes_watch_and_promtool_accepts_metrics_and_alerts() {
    // The wall clock has an offset only if there is a reference.
    let (scratch, server) = (Scratch::default(), Mock::start(|_| {}));
    let mut watch = scratch.start(&format!(
        "watch --listen 127.0.0.1:0 --textfile m.prom --ntp {} --ntp-rate 10",
        server.address
    ));
    let target = watch.address();
    scratch.write(
        "p.yml",
        format!(
            "scrape_configs: [{{job_name: c, scrape_interval: 1s, static_configs: [{{targets: \
             ['{target}']}}]}}]"
        ),
    );
    let address = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let _prometheus = Daemon::start(
        scratch
            .program("prometheus")
            .args([
                "--config.file=p.yml",
                "--storage.tsdb.path=db",
                "--log.level=error",
            ])
            .arg(format!("--web.listen-address={address}")),
    );
    let query =
        format!("promtool query instant http://{address} 'count(clockcorr_check_status == 1)'");
    wait_until("Prometheus has a status for each check", || {
        scratch.shell(&query).stdout.contains("=> 11 @")
    });
    scratch
        .shell(
            "promtool check metrics <m.prom; promtool test rules \
             \"$REPOSITORY\"/tests/readers/alerts.yml",
        )
        .exits(0);
    let used =
        scratch.shell("grep -o 'clockcorr_[a-z_]*' \"$REPOSITORY\"/packaging/clockcorr-alerts.yml");
    assert_mentions(
        &scratch.text("m.prom"),
        &used.exits(0).lines().collect::<Vec<_>>(),
    );
}

#[test]
#[ignore = "needs systemd: cargo xtask test readers"]
fn systemd_accepts_the_unit() {
    let script = "sed \"s|/usr/bin/clockcorr|$(command -v clockcorr)|\" \
                  \"$REPOSITORY\"/packaging/clockcorr-watch.service >c.service
        systemd-analyze verify --man=no ./c.service 2>&1";
    assert_eq!(Scratch::default().shell(script).exits(0), "");
}
