//! `report`, its formats and bundles, and `diff`.

use clockcorr::{
    Model, Nanos, TableOptions,
    internals::{Event, LogLine, read_recording, report_schema},
};
use clockcorr_tests::{
    MILLISECOND, SECOND,
    json::{Report, assert_mentions, float, int, items},
    run::{Scratch, repository},
    sim::{Fault, Machine, write_events},
};

fn tiny() -> Machine {
    Machine { duration_ns: 2 * SECOND, period_ns: 50 * MILLISECOND, ..Machine::default() }
}

#[test]
fn text_fits_one_screen_with_the_verdict_first() {
    let machines = [
        ("healthy", Machine::default()),
        ("cloud_guest", Machine { page_error_ns: None, ..Machine::default() }),
        ("skewed", Machine { cpus: 8, skews: vec![(5, 50_000, 0.0)], ..Machine::default() }),
        ("eventful", Machine::eventful()),
    ];
    for (name, machine) in machines {
        let text = Scratch::with_recording(&machine).run("report x.mcap").stdout;
        assert!(text.lines().count() < 24 && text.lines().all(|line| line.len() <= 80), "{text}");
        insta::assert_snapshot!(name, text);
    }
}

#[test]
fn markdown_has_findings_and_facts_first_and_the_rest_folded() {
    insta::assert_snapshot!(
        Scratch::with_recording(&Machine::eventful()).run("report x.mcap --format markdown").exits(0)
    );
}

#[test]
fn markdown_and_html_stay_small_on_the_worst_machine() {
    let steps = (1..300).map(|index| (index * 210 * MILLISECOND, Fault::Step(index * MILLISECOND)));
    let log = |index| {
        Event::KernelLog(LogLine { logged: Nanos(index), text: format!("TSC ADJUST {}", "\"<".repeat(500)) })
    };
    let machine = Machine {
        cpus: 256,
        duration_ns: 64 * SECOND,
        period_ns: 100 * MILLISECOND,
        skews: (1..128).map(|cpu| (2 * cpu, i64::from(cpu) * 9000, 0.0)).collect(),
        page_error_ns: Some(1 << 30),
        ptp_speed: Some(1.01),
        faults: steps.collect(),
        extra: (0..300).map(log).collect(),
        ..Machine::default()
    };
    let scratch = Scratch::with_recording(&machine);
    let markdown = scratch.run("report x.mcap --format markdown");
    assert!(markdown.exits(1).len() < 16_000, "{}", markdown.stdout.len());
    assert_mentions(&markdown.stdout, &["cpu_sync", "Simulated CPU", "the JSON report has them all"]);
    assert_eq!(markdown.stdout.matches("<details>").count(), markdown.stdout.matches("</details>").count());
    assert!(scratch.run("report x.mcap --format html").exits(1).len() < 1_000_000);
}

#[test]
fn text_from_a_host_stays_text_in_every_format() {
    const HOSTILE: &str = "=1+1|`x` <script>alert(1)</script> [a](https://b) */ \"\x1b[2J\r\n# \u{202e}";
    let machine = tiny();
    let events = machine.events().map(|mut event| {
        match &mut event {
            Event::Start(start) => {
                (start.host.kernel, start.host.cpu_model, start.version) =
                    (HOSTILE.into(), HOSTILE.into(), HOSTILE.into());
            }
            Event::Poll(poll) => poll.clocksource = HOSTILE.into(),
            _ => {}
        }
        event
    });
    let scratch = Scratch::with_recording(&tiny());
    write_events(events, std::fs::File::create(scratch.path("bad.mcap")).unwrap());
    let output = |arguments: &str| {
        let text = scratch.run(arguments).exits(0).to_owned();
        assert!(!text.contains(['\x1b', '\r', '\u{202e}']), "{arguments}: {text}");
        text
    };
    assert_mentions(&output("report bad.mcap"), &["<script>", "\\u{1b}"]);
    assert_mentions(&output("diff x.mcap bad.mcap"), &["<script>"]);
    assert_eq!(Report::parse(output("report bad.mcap --format json").as_bytes())["host"]["kernel"], HOSTILE);
    let (html, markdown) =
        (output("report bad.mcap --format html"), output("report bad.mcap --format markdown"));
    assert!(!html.contains("<script") && html.contains("&lt;script&gt;"));
    assert!(!markdown.contains("<script") && !markdown.contains("\n# "));
    assert_mentions(&markdown, &[r"=1+1\|\`x\` &lt;script&gt;", r"\[a\](https\://b)"]);
    assert!(
        ["c", "csv"]
            .iter()
            .all(|format| !output(&format!("export bad.mcap --format {format}")).contains("script"))
    );
}

#[test]
fn drift_is_given_in_plain_terms() {
    let scratch = Scratch::with_recording(&Machine { clocksource: "hpet", ..Machine::default() });
    for format in ["text", "markdown", "html"] {
        assert_mentions(
            scratch.run(&format!("report x.mcap --format {format}")).exits(0),
            &["-5.42 ppm", "-468 ms", "1 us for"],
        );
    }
    let report = scratch.report("x.mcap");
    assert!((float(&report.segments("monotonic")[0]["gain_per_day_ns"]) / -468e6 - 1.0).abs() < 0.01);
}

#[test]
fn the_outputs_extension_chooses_the_format_unless_one_is_given() {
    let scratch = Scratch::with_recording(&tiny());
    for (options, start) in
        [("x.HTML", "<!DOCTYPE"), ("x.md", "## "), ("x.log", "PASS"), ("x.html --format json", "{")]
    {
        scratch.run(&format!("report x.mcap -o {options}")).exits(0);
        assert!(scratch.text(options.split(' ').next().unwrap()).starts_with(start), "{options}");
    }
}

#[test]
fn a_long_recording_is_decimated_and_says_so() {
    let scratch =
        Scratch::with_recording(&Machine { cpus: 1, duration_ns: 30 * SECOND, ..Machine::default() });
    let first = &scratch.report("x.mcap")["stability"][0].clone();
    assert_eq!((&first["tau_s"], &first["decimation"]), (&0.01.into(), &10.into()));
    assert_mentions(scratch.run("report x.mcap --format html").exits(0), &["decimated"]);
}

#[test]
fn a_recording_cut_at_any_byte_gives_a_true_start_and_says_so() {
    let (bytes, whole): (Vec<u8>, Vec<Event>) = (tiny().recording(), tiny().events().collect());
    let mut most = 0;
    for length in 0..bytes.len() {
        let mut events = Vec::new();
        let damage = read_recording(&bytes[..length], |event| events.push(event));
        assert!(whole.starts_with(&events) && events.len() >= most, "at {length}");
        assert!(damage.map_or(events.is_empty(), |damage| damage.is_some()), "at {length}");
        most = events.len();
    }
    assert_eq!(most, whole.len());
}

#[test]
fn a_flipped_bit_costs_one_chunk_at_most_and_never_alters_an_event() {
    let (mut bytes, whole): (Vec<u8>, Vec<Event>) = (tiny().recording(), tiny().events().collect());
    for at in 0..bytes.len() {
        bytes[at] ^= 1 << (at % 8);
        let (mut expected, mut count) = (whole.iter(), 0);
        let damage = read_recording(bytes.as_slice(), |event| {
            assert!(expected.any(|original| *original == event), "at {at}");
            count += 1;
        });
        match damage {
            Ok(damage) => {
                assert!(count == whole.len() || (damage.is_some() && count + 32 >= whole.len()), "at {at}");
            }
            Err(error) => assert_mentions(&error, &["format version"]),
        }
        bytes[at] ^= 1 << (at % 8);
    }
}

#[test]
fn a_recording_that_lost_its_first_chunk_still_has_its_model() {
    let mut bytes = Machine::default().recording();
    bytes[300] ^= 1;
    let model = Model::read(bytes.as_slice(), &TableOptions::default()).unwrap();
    let report = Report::parse(model.report_json().as_bytes());
    assert!(model.damage().is_some() && int(&report["capture"]["duration_ns"]) < 5 * i128::from(SECOND));
    assert!(int(&report["capture"]["samples"]) > 6000, "{}", report.digest());
    report.assert_only(&[], &["sampling"]);
}

#[test]
fn inputs_that_are_something_else_are_named() {
    let scratch = Scratch::default();
    let mut future = tiny().recording();
    future[31] = b'7';
    for (bytes, cause) in [
        (&b""[..], "empty"),
        (b"hello\n", "neither"),
        (b"PERFILE2", "perf show"),
        (b"PK\x03\x04", "zip"),
        (&future, "version 7"),
    ] {
        scratch.write("x", bytes);
        scratch.run("report x").refuses(&["x: ", cause]);
    }
    scratch.run("report missing").refuses(&["cannot open missing"]);
    scratch.run("report .").refuses(&["directory"]);
}

#[test]
fn input_past_a_limit_is_refused_under_a_memory_cap() {
    let scratch = Scratch::default();
    let bomb = zstd::bulk::compress(&vec![0; 64 << 20], 1).unwrap().repeat(16);
    let chunk = |length: u64, expanded: u64| {
        let header = [length, 0, 0, expanded].map(u64::to_le_bytes).concat();
        [b"\x89MCAP0\r\n\x06", &header[..], b"\0\0\0\0\x04\0\0\0zstd", &bomb.len().to_le_bytes(), &bomb]
            .concat()
    };
    let length = 44 + bomb.len() as u64;
    for (bytes, cause) in [
        (chunk(1 << 60, 100), "not a clockcorr recording"),
        (chunk(length, 1 << 30), "not a clockcorr recording"),
        (chunk(length, 100), "not a clockcorr recording"),
        (b"counter,time_ns,cpu\n1,1,8192\n".to_vec(), "below 8192"),
    ] {
        scratch.write("x", bytes);
        scratch.shell("ulimit -v 500000; clockcorr report x").refuses(&[cause]);
    }
    scratch.shell("ulimit -v 500000; clockcorr report /dev/zero").refuses(&["longer than"]);
}

#[test]
fn a_closed_pipe_is_no_error_and_a_full_disk_is() {
    let scratch = Scratch::with_recording(&Machine::default());
    let ran = scratch.shell("clockcorr export --format csv x.mcap | head -n 1");
    assert_eq!((ran.exits(0), ran.stderr.as_str()), ("counter,before_ns,after_ns,cpu\n", ""));
    scratch.shell("clockcorr report x.mcap >/dev/full").refuses(&["No space left"]);
    scratch
        .shell("ulimit -f 1; clockcorr report x.mcap --format html -o x.html")
        .refuses(&["cannot write x.html"]);
    assert_eq!(scratch.names(), ["x.mcap"]);
}

#[test]
fn a_bundle_reads_back_as_its_input_did() {
    let scratch = Scratch::with_recording(&Machine::eventful());
    scratch.run("export x.mcap --format csv -o x.csv").exits(0);
    for input in ["x.csv --clock tai --counter-hz 2.4G", "x.mcap"] {
        let report = scratch.report(&format!("{input} --bundle x.zip"));
        assert_eq!(scratch.report("x.zip"), report);
        assert_eq!(scratch.pipe("report - --format json", scratch.read("x.zip")).report(), report);
    }
    assert_mentions(scratch.run("diff x.zip x.mcap").exits(0), &["No differences"]);
    scratch.run("report x.mcap --bundle x.mcap").refuses(&["it is an input"]);
}

#[test]
fn healthy_runs_of_one_machine_show_no_difference() {
    let scratch = Scratch::default();
    for seed in 0..20 {
        for (name, seed) in [("a", seed), ("b", seed + 100)] {
            scratch.write(
                name,
                Machine { seed, cpus: 4, duration_ns: SECOND, ..Machine::default() }.recording(),
            );
        }
        assert_mentions(scratch.run("diff a b").exits(0), &["No differences", "rate of monotonic"]);
    }
    let live = scratch.shell("for name in c d; do clockcorr record -d 1s --backend user -o $name >/dev/null; done; clockcorr diff c d");
    assert_mentions(live.exits(0), &["No differences"]);
}

#[test]
fn diff_names_what_changed_and_nothing_else() {
    let scratch = Scratch::with_recording(&Machine::default());
    let differences = |machine: Machine| {
        scratch.write("y.mcap", machine.recording());
        let diff = Report::parse(scratch.run("diff x.mcap y.mcap --format json").exits(0).as_bytes());
        items(&diff["differences"])
            .iter()
            .map(|change| format!("{} {}", change["what"], change["size"]))
            .collect::<Vec<_>>()
    };
    let [slept] = &differences(Machine { slept_ns: 90 * SECOND, ..Machine::default() })[..] else { panic!() };
    assert_mentions(slept, &["time asleep", "+90 s"]);
    let steered = differences(Machine::with(&[(0, Fault::Steer { ppb: 30_000.0 })]));
    assert!(
        steered.len() == 1 && steered[0].contains("rate of monotonic ") && steered[0].contains("+30 ppm"),
        "{steered:?}"
    );
    assert_mentions(
        &differences(Machine { page_error_ns: None, ..Machine::default() }).concat(),
        &["hypervisor", "userpage"],
    );
    assert_mentions(
        &differences(Machine { skews: vec![(1, 5000, 0.0)], ..Machine::default() }).concat(),
        &["check cpu_sync", "offset of CPU 1"],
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
fn a_recording_of_format_version_1_opens_whole() {
    let path = repository().join("tests/fixtures/format-1.mcap");
    let mut kinds = std::collections::BTreeMap::new();
    let count = |event: Event| {
        *kinds.entry(format!("{event:?}").split(['(', ' ']).next().unwrap().to_owned()).or_insert(0) += 1;
    };
    assert_eq!(read_recording(std::fs::File::open(&path).unwrap(), count).unwrap(), None);
    let report = Report::parse(Model::load(path).unwrap().report_json().as_bytes());
    let hz = |clock| format!("{clock} {:.0} kHz", float(&report.segments(clock)[0]["hz"]) / 1e3);
    let facts = [&report["host"]["kernel"], &report["capture"]["samples"], &report["userpage"]["time_mult"]];
    insta::assert_snapshot!(format!(
        "{kinds:?}\n{facts:?}\n{:?}",
        ["monotonic", "perf", "realtime", "ptp0"].map(hz)
    ));
}
