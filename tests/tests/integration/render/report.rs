//! The report in each of its formats.

use clockcorr::{
    Nanos,
    internals::{LogLine, Observation, report_schema},
};
use clockcorr_tests::{
    MILLISECOND, SECOND,
    json::{Report, assert_mentions, float},
    run::{Scratch, repository},
    sim::{Fault, Machine, write_observations},
};

use crate::common::{assert_snapshot, tiny};

#[test]
fn text_fits_one_screen_with_the_verdict_first() {
    let machines = [
        ("healthy", Machine::default()),
        (
            "cloud_guest",
            Machine {
                page_error_ns: None,
                ..Machine::default()
            },
        ),
        (
            "skewed",
            Machine {
                cpus: 8,
                skews: vec![(5, 50_000, 0.0)],
                ..Machine::default()
            },
        ),
        ("eventful", Machine::eventful()),
    ];
    for (name, machine) in machines {
        let text = Scratch::with_recording(&machine)
            .run("report x.mcap")
            .stdout;
        assert!(
            text.lines().count() < 24 && text.lines().all(|line| line.len() <= 80),
            "{text}"
        );
        assert_snapshot(&format!("report__{name}"), &text);
    }
}

#[test]
fn markdown_has_findings_and_facts_first_and_the_rest_folded() {
    assert_snapshot(
        "report__markdown_has_findings_and_facts_first_and_the_rest_folded",
        Scratch::with_recording(&Machine::eventful())
            .run("report x.mcap --format markdown")
            .exits(0),
    );
}

#[test]
fn markdown_and_html_stay_small_on_the_worst_machine() {
    let steps = (1..300).map(|index| (index * 210 * MILLISECOND, Fault::Step(index * MILLISECOND)));
    let log = |index| {
        Observation::KernelLog(LogLine {
            logged: Nanos(index),
            text: format!("TSC ADJUST {}", "\"<".repeat(500)),
        })
    };
    let machine = Machine {
        cpus: 256,
        duration_ns: 64 * SECOND,
        period_ns: 100 * MILLISECOND,
        skews: (1..128)
            .map(|cpu| (2 * cpu, i64::from(cpu) * 9000, 0.0))
            .collect(),
        page_error_ns: Some(1 << 30),
        ptp_speed: Some(1.01),
        faults: steps.collect(),
        extra: (0..300).map(log).collect(),
        ..Machine::default()
    };
    let scratch = Scratch::with_recording(&machine);
    let markdown = scratch.run("report x.mcap --format markdown");
    assert!(
        markdown.exits(1).len() < 16_000,
        "{}",
        markdown.stdout.len()
    );
    assert_mentions(
        &markdown.stdout,
        &["cpu_sync", "Simulated CPU", "the JSON report has them all"],
    );
    assert_eq!(
        markdown.stdout.matches("<details>").count(),
        markdown.stdout.matches("</details>").count()
    );
    assert!(scratch.run("report x.mcap --format html").exits(1).len() < 1_000_000);
}

#[test]
fn text_from_a_host_stays_text_in_every_format() {
    const HOSTILE: &str =
        "=1+1|`x` <script>alert(1)</script> [a](https://b) */ \"\x1b[2J\r\n# \u{202e}";
    let machine = tiny();
    let events = machine.observations().map(|mut event| {
        match &mut event {
            Observation::Start(start) => {
                (start.host.kernel, start.host.cpu_model, start.version) =
                    (HOSTILE.into(), HOSTILE.into(), HOSTILE.into());
            }
            Observation::Poll(poll) => poll.clocksource = HOSTILE.into(),
            _ => {}
        }
        event
    });
    let scratch = Scratch::with_recording(&tiny());
    write_observations(
        events,
        std::fs::File::create(scratch.path("bad.mcap")).unwrap(),
    );
    let output = |arguments: &str| {
        let text = scratch.run(arguments).exits(0).to_owned();
        assert!(
            !text.contains(['\x1b', '\r', '\u{202e}']),
            "{arguments}: {text}"
        );
        text
    };
    assert_mentions(&output("report bad.mcap"), &["<script>", "\\u{1b}"]);
    assert_mentions(&output("diff x.mcap bad.mcap"), &["<script>"]);
    assert_eq!(
        Report::parse(output("report bad.mcap --format json").as_bytes())["host"]["kernel"],
        HOSTILE
    );
    let (html, markdown) = (
        output("report bad.mcap --format html"),
        output("report bad.mcap --format markdown"),
    );
    assert!(!html.contains("<script") && html.contains("&lt;script&gt;"));
    assert!(!markdown.contains("<script") && !markdown.contains("\n# "));
    assert_mentions(
        &markdown,
        &[r"=1+1\|\`x\` &lt;script&gt;", r"\[a\](https\://b)"],
    );
    assert!(
        ["c", "csv"].iter().all(
            |format| !output(&format!("export bad.mcap --format {format}")).contains("script")
        )
    );
}

#[test]
fn drift_is_given_in_plain_terms() {
    let scratch = Scratch::with_recording(&Machine {
        clocksource: "hpet",
        ..Machine::default()
    });
    for format in ["text", "markdown", "html"] {
        assert_mentions(
            scratch
                .run(&format!("report x.mcap --format {format}"))
                .exits(0),
            &["-5.42 ppm", "-468 ms", "1 us for"],
        );
    }
    let report = scratch.report("x.mcap");
    assert!(
        (float(&report.segments("monotonic")[0]["gain_per_day_ns"]) / -468e6 - 1.0).abs() < 0.01
    );
}

#[test]
fn a_long_recording_is_decimated_for_its_long_taus_and_says_so() {
    let scratch = Scratch::with_recording(&Machine {
        cpus: 1,
        duration_ns: 30 * SECOND,
        ..Machine::default()
    });
    let report = scratch.report("x.mcap");
    let taus = [0, 3].map(|index| &report["stability"][index]);
    assert_eq!(
        taus.map(|at| (at["tau_s"].as_f64(), at["decimation"].as_i64())),
        [(Some(0.001), Some(1)), (Some(0.01), Some(10))]
    );
    assert_mentions(
        scratch.run("report x.mcap --format html").exits(0),
        &["decimated"],
    );
}

#[test]
fn the_committed_schema_is_the_generated_one() {
    let path = repository().join("docs/report.schema.json");
    if std::env::var_os("CLOCKCORR_UPDATE").is_some() {
        std::fs::write(&path, report_schema()).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == report_schema(),
        "run this test with CLOCKCORR_UPDATE=1"
    );
}

#[test]
fn the_docs_explain_every_code() {
    let schema: serde_json::Value = serde_json::from_str(&report_schema()).unwrap();
    let docs = std::fs::read_to_string(repository().join("docs/findings.md")).unwrap();
    for code in schema["$defs"]["Code"]["oneOf"].as_array().unwrap() {
        let code = code["const"].as_str().unwrap();
        assert!(docs.contains(&format!("`{code}`")), "{code}");
    }
}

#[test]
fn what_can_be_relied_on_follows_the_checks() {
    let reliance = |machine: &Machine| {
        let markdown = Scratch::with_recording(machine).run("report x.mcap --format markdown");
        markdown.stdout.lines().nth(2).unwrap().to_owned()
    };
    let with_ptp = |speed| Machine {
        ptp_speed: Some(speed),
        ..Machine::default()
    };
    assert_mentions(
        &reliance(&with_ptp(1.0)),
        &["to within", "agrees", "normal"],
    );
    let slewed = reliance(&Machine::eventful());
    assert_mentions(&slewed, &["except at a jump"]);
    let wrong_rate = reliance(&with_ptp(1.01));
    assert!(
        wrong_rate.contains("Do not rely on its declared frequency")
            && !wrong_rate.contains("normal")
    );
}

#[test]
fn html_has_no_offsets_in_years_no_cpu_past_the_last_and_a_label_for_each_marker() {
    let machine = Machine::with(&[
        (300, Fault::Step(SECOND)),
        (600, Fault::Step(SECOND)),
        (1700, Fault::Step(SECOND)),
        (2000, Fault::Suspend(SECOND)),
    ]);
    let ran = Scratch::with_recording(&machine).run("report x.mcap --format html");
    assert_mentions(
        &ran.stdout,
        &["2 x step", "2 events: step, suspend", "other\u{a0}origin"],
    );
    assert!(!ran.stdout.contains("years"));
    let (_, chart) = ran.stdout.split_once("Offsets between CPUs").unwrap();
    let (chart, _) = chart.split_once("</figure>").unwrap();
    let labels = chart.split(r#"text-anchor="middle">"#).skip(1);
    let labels: Vec<&str> = labels.filter_map(|rest| rest.split('<').next()).collect();
    assert_eq!(labels, ["0", "1"]);
}
