//! Many reports at once, and the labels that tell them apart.

use clockcorr_tests::{
    SECOND,
    json::{Report, assert_mentions, items},
    run::Scratch,
    sim::{Machine, Server},
};
use serde_json::json;

use crate::common::tiny;

/// A healthy recording, and a guest that is 48 s behind as a bundle and as a JSON report.
fn reports() -> Scratch {
    let scratch = Scratch::with_recording(&Machine {
        page_error_ns: None,
        wall_error_ns: -48 * SECOND,
        servers: vec![Server::default()],
        ..tiny()
    });
    std::fs::create_dir(scratch.path("in")).unwrap();
    scratch.write("in/a.mcap", tiny().recording());
    let command = "report x.mcap --bundle in/b.zip -o in/c.json";
    scratch.run(command).exits(1);
    scratch
}

fn json_of(scratch: &Scratch, arguments: &str) -> Report {
    let ran = scratch.run(&format!("list --format json {arguments}"));
    Report::parse(ran.exits(0).as_bytes())
}

#[test]
fn recordings_bundles_and_reports_are_listed_alike_and_grouped() {
    let scratch = reports();
    let listed = json_of(&scratch, "in");
    for key in [
        "verdict",
        "summary",
        "findings",
        "kernel",
        "cpu",
        "hypervisor",
    ] {
        assert_eq!(listed[1][key], listed[2][key], "{key}");
    }
    assert_eq!(listed[2]["findings"][0], "wall_clock_offset");

    let groups = json_of(&scratch, "--groups in/a.mcap in/b.zip in/c.json");
    let group = |by: &str, value: &str| {
        let mut groups = items(&groups).iter();
        let group = groups.find(|own| own["by"] == by && own["value"] == value);
        group.unwrap()["files"].clone()
    };
    assert_eq!(
        group("finding", "wall_clock_offset"),
        json!(["in/b.zip", "in/c.json"])
    );
    assert_eq!(group("hypervisor", ""), json!(["in/a.mcap"]));
    assert_eq!(items(&group("kernel", "6.12.0-simulated")).len(), 3);
    assert_eq!(items(&group("cpu", "Simulated CPU")).len(), 3);
    assert_mentions(
        scratch.run("list in").exits(0),
        &[
            "48 s behind the server lab",
            "KVM in 2 files, 2 not passing",
        ],
    );
}

#[test]
fn folders_within_a_folder_are_listed_and_minor_notes_make_no_group() {
    let scratch = reports();
    std::fs::create_dir(scratch.path("in/more")).unwrap();
    let json = scratch.text("in/c.json");
    scratch.write(
        "in/more/d.json",
        json.replace("wall_clock_offset", "tai_unset"),
    );
    let listed = json_of(&scratch, "in");
    assert_eq!(listed[3]["file"], "in/more/d.json");
    assert_eq!(listed[3]["findings"][0], "tai_unset");
    assert!(
        !json_of(&scratch, "--groups in")
            .to_string()
            .contains("tai_unset")
    );
    scratch
        .run("report in/c.json")
        .refuses(&["JSON report holds no samples"]);
}

#[test]
fn a_report_is_read_however_it_was_saved_and_one_without_codes_too() {
    let scratch = reports();
    let text = scratch.text("in/c.json");
    let utf16 = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16: Vec<u8> = utf16.encode_utf16().flat_map(u16::to_le_bytes).collect();
    scratch.write("utf16", utf16);
    scratch.write("bom", format!("\u{feff}{text}"));
    scratch.write("old", text.replace("\"code\"", "\"other\""));
    let listed = json_of(&scratch, "in/c.json utf16 bom old");
    assert_eq!(
        [&listed[1]["findings"], &listed[2]["findings"]],
        [&listed[0]["findings"]; 2]
    );
    assert_eq!(listed[3]["findings"][0], "(fail in wall_clock)");
}

#[test]
fn a_path_that_cannot_be_read_is_named_and_the_rest_are_listed() {
    let scratch = reports();
    scratch.write("in/other.json", "{}");
    let in_folder = scratch.run("list in");
    assert_mentions(in_folder.exits(0), &["c.json"]);
    assert_mentions(&in_folder.stderr, &["left out", "other.json"]);
    let named = scratch.run("list in/other.json missing.zip in/b.zip");
    named.refuses(&["is no recording, bundle or JSON report", "missing.zip"]);
    assert_mentions(&named.stdout, &["b.zip"]);
}

#[test]
fn labels_go_from_the_recorder_to_the_list_as_text() {
    let scratch = Scratch::default();
    let record = "record -d 300ms --backend user --no-rtc -o x.mcap";
    scratch.run(&format!(
        "{record} --label host=<b>web\x1b1 --label rack=a=b"
    ));
    let labels = json!({"host": "<b>web\x1b1", "rack": "a=b"});
    assert_eq!(scratch.report("x.mcap")["labels"], labels);
    assert_eq!(json_of(&scratch, "x.mcap")[0]["labels"], labels);
    for (command, shown) in [
        ("report x.mcap", "host=<b>web\\u{1b}1"),
        ("report x.mcap --format html", "host=&lt;b&gt;web"),
        ("report x.mcap --format markdown", "host=&lt;b&gt;web"),
        ("list --groups x.mcap", "host=<b>web\\u{1b}1 in 1 file"),
    ] {
        assert_mentions(&scratch.run(command).stdout, &[shown]);
    }
    for (labels, problem) in [("a=1 --label a=2", "given twice"), ("a", "KEY=VALUE")] {
        let ran = scratch.run(&format!("{record} --force --label {labels}"));
        ran.refuses(&[problem]);
    }
}
