//! The keys, types and names in the JSON outputs, which docs/formats.md says are never renamed.

use std::{collections::BTreeSet, fs};

use serde_json::{Value, json};

use super::inputs::{fixture, folder};

/// Adds a line such as `.models[].clock string` for each value that is not null.
fn collect_keys(value: &Value, path: &str, keys: &mut BTreeSet<String>) {
    let kind = match value {
        Value::Object(members) => {
            for (key, member) in members {
                collect_keys(member, &format!("{path}.{key}"), keys);
            }
            return;
        }
        Value::Array(items) => {
            for item in items {
                collect_keys(item, &format!("{path}[]"), keys);
            }
            return;
        }
        Value::Null => return,
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
    };
    keys.insert(format!("{path} {kind}"));
}

/// Fails unless the documents between them have every key that the fixture `list` names.
#[track_caller]
pub fn assert_keys(list: &str, documents: &[Value]) {
    let mut found = BTreeSet::new();
    for document in documents {
        collect_keys(document, "", &mut found);
    }
    let promised = fs::read_to_string(fixture(list)).unwrap();
    let missing: Vec<&str> = promised
        .lines()
        .filter(|key| !found.contains(*key))
        .collect();
    assert!(!promised.is_empty() && missing.is_empty(), "{missing:#?}");
}

pub fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|error| panic!("{error}: {text}"))
}

#[track_caller]
fn assert_names(items: &Value, key: &str, promised: &[&str]) {
    for name in promised {
        let is_there = items
            .as_array()
            .unwrap()
            .iter()
            .any(|item| item[key] == *name);
        assert!(is_there, "no {key} is {name}: {items}");
    }
}

#[test]
fn a_report_has_every_key() {
    let scratch = folder();
    let whole = scratch.read("steady.mcap");
    scratch.write("cut.mcap", &whole[..whole.len() / 2]);
    let mut reports = Vec::new();
    for name in ["steady", "faulty", "arm", "format-1", "cut"] {
        reports.push(parse(
            &scratch
                .run(&format!("report {name}.mcap --format json"))
                .stdout,
        ));
    }
    let unprivileged = scratch.shell("$NOBODY clockcorr record -d 300ms --format json");
    reports.push(parse(&unprivileged.stdout));
    assert_keys("report.keys", &reports);
    assert!(reports.iter().all(|report| report["schema_version"] == 1));
}

#[test]
fn checks_events_and_outcomes_keep_their_names() {
    let scratch = folder();
    let report = |input: &str| parse(&scratch.run(&format!("report {input} --format json")).stdout);
    let steady = report("steady.mcap");
    let faulty = report("faulty.mcap");
    let table = report("table.csv");

    let ids = [
        "userpage",
        "kernel_conversion",
        "bpf_clock",
        "cpu_sync",
        "counter_glitch",
        "rate",
        "ntp",
        "continuity",
        "sampling",
    ];
    assert_names(&steady["checks"], "id", &ids);
    assert_names(&steady["checks"], "status", &["pass", "unavailable"]);
    assert_names(&faulty["checks"], "status", &["warn", "fail"]);
    assert_names(&faulty["findings"], "severity", &["info", "warn", "fail"]);
    let kinds = [
        "slew",
        "step",
        "suspend",
        "clocksource",
        "cpu_offline",
        "cpu_online",
        "counter_jump",
        "gap",
    ];
    assert_names(&faulty["events"], "kind", &kinds);
    let clocks = [
        "monotonic",
        "monotonic_raw",
        "perf",
        "boottime",
        "realtime",
        "tai",
    ];
    assert_names(&steady["models"], "clock", &clocks);
    assert_names(
        &steady["models"],
        "source",
        &["probe", "userspace", "derived"],
    );
    assert_names(&table["models"], "source", &["table"]);
    assert_names(&steady["comparisons"], "source", &["userpage", "vdso"]);

    assert_eq!(steady["verdict"], "pass");
    assert_eq!(faulty["verdict"], "fail");
    assert_eq!(steady["capture"]["backend"], "ebpf");
    assert_eq!(steady["capture"]["counter_reader"], "probe_btf");
    assert_eq!(table["capture"]["backend"], "import");
    assert_eq!(table["capture"]["counter_reader"], "table");
    assert_eq!(table.get("userpage"), Some(&Value::Null));
}

#[test]
fn a_diff_has_every_key() {
    let scratch = folder();
    scratch.write("short.csv", "counter,time_ns\n1,1\n2,2\n");
    let diffs = ["faulty.mcap", "short.csv", "table.csv", "steady.mcap"].map(|after| {
        parse(
            scratch
                .run(&format!("diff steady.mcap {after} --format json"))
                .exits(0),
        )
    });
    assert_keys("diff.keys", &diffs);
}

#[test]
fn identify_has_every_key() {
    let ran = folder().run("identify 3602.0 --recording steady.mcap --format json");
    let identified = parse(ran.exits(0));
    assert_names(&identified["candidates"], "unit", &["s"]);
    assert_keys("identify.keys", &[identified]);
}

#[test]
fn perf_show_has_every_key() {
    let shown = parse(
        folder()
            .run("perf show with-conversion.perf --format json")
            .exits(0),
    );
    assert_eq!(shown["form"], "file");
    assert_eq!(shown["trace"], "arm_spe");
    assert_eq!(shown.get("architecture"), Some(&Value::Null));
    assert_keys("perf-show.keys", &[shown]);
}

#[test]
fn convert_has_every_key() {
    let scratch = folder();
    let convert = |arguments: &str| {
        parse(
            scratch
                .run(&format!("convert --format json --from counter {arguments}"))
                .exits(0),
        )
    };
    let measured = convert("table.csv --to monotonic 3000000000");
    assert_eq!(measured["input"], "3000000000");
    assert_eq!(measured["output"], "1001500000000");
    assert_eq!(measured["extrapolated"], false);
    assert!(measured["bound_ns"].is_u64());

    let stated = convert("with-conversion.perf --to perf 12000000000");
    assert_eq!(stated["output"], json!("1000000000"));
    assert_eq!(stated.get("bound_ns"), Some(&Value::Null));
}
