//! The options and exit statuses of the commands that work on files, as in docs/commands.md.

use super::inputs::{folder, table};

const TABLE_OPTIONS: &str = "--clock monotonic --counter-bits 48 --counter-hz 2GHz";

#[test]
fn help_version_and_usage_errors() {
    let scratch = folder();
    let commands = [
        "",
        "record",
        "report",
        "list",
        "retime",
        "merge",
        "convert",
        "identify",
        "diff",
        "export",
        "perf",
        "perf show",
        "perf inject",
        "userpage",
        "watch",
    ];
    for command in commands {
        for arguments in [
            format!("{command} -h"),
            format!("{command} --help"),
            format!("help {command}"),
        ] {
            assert!(scratch.run(&arguments).exits(0).contains("Usage"));
        }
        scratch.run(&format!("{command} --no-such-flag")).exits(2);
    }
    for flag in ["-V", "--version"] {
        assert!(scratch.run(flag).exits(0).starts_with("clockcorr "));
    }
    scratch.run("-v report steady.mcap").exits(0);
    scratch.run("report steady.mcap --verbose").exits(0);
}

#[test]
fn report() {
    let scratch = folder();
    scratch.run("report steady.mcap").exits(0);
    scratch.run("report faulty.mcap").exits(1);
    scratch.run("report missing.mcap").exits(2);
    scratch
        .run(&format!("report table.csv {TABLE_OPTIONS}"))
        .exits(0);
    scratch.pipe("report -", table()).exits(0);
    // A warning is no failure.
    let whole = scratch.read("steady.mcap");
    let cut = scratch.pipe("report - --format json", &whole[..whole.len() / 2]);
    assert!(cut.exits(0).contains(r#""verdict": "warn""#));

    for (format, extension, start) in [
        ("text", "txt", "PASS"),
        ("markdown", "md", "#"),
        ("json", "json", "{"),
        ("html", "html", "<!DOCTYPE"),
    ] {
        let printed = scratch.run(&format!("report steady.mcap --format {format}"));
        assert!(printed.exits(0).starts_with(start), "{format}");
        for flag in ["-o", "--output"] {
            scratch
                .run(&format!("report steady.mcap {flag} out.{extension}"))
                .exits(0);
            assert_eq!(scratch.text(&format!("out.{extension}")), printed.stdout);
        }
    }
    let bundled = scratch.run("report steady.mcap --bundle bundle.zip");
    assert_eq!(scratch.run("report bundle.zip").exits(0), bundled.exits(0));
}

#[test]
fn convert() {
    let scratch = folder();
    let date = "1970-01-01T00:16:41.500000000Z";
    let realtime = "--clock realtime";
    for (arguments, expected) in [
        (
            "--from counter --to monotonic 3000000000 0xb2d05e02",
            "1001500000000\n1001500000001",
        ),
        (
            "--from monotonic --to counter --format text 1001.5",
            "3000000000",
        ),
        (
            "--from tsc --to mono --cpu 0 --seconds 3000000000",
            "1001.500000000",
        ),
        (
            &format!("--from tsc --to mono {TABLE_OPTIONS} 3000000000"),
            "1001500000000",
        ),
        (
            &format!("{realtime} --from tsc --to wall --rfc3339 3000000000"),
            date,
        ),
        (
            &format!("{realtime} --from wall --to tsc {date}"),
            "3000000000",
        ),
    ] {
        let ran = scratch.run(&format!("convert table.csv {arguments}"));
        assert_eq!(ran.exits(0).trim_end(), expected);
    }
    for (options, input, expected) in [
        ("", "3000000000\n\n# note\n", "1001500000000\n"),
        ("--column 2", "a,3000000000\r\n", "a,1001500000000\r\n"),
        (
            "--column t",
            "x;t\n\"a;b\";3000000000\n",
            "x;t\n\"a;b\";1001500000000\n",
        ),
        (
            "--column 2 --delimiter tab",
            "a b\t3000000000\n",
            "a b\t1001500000000\n",
        ),
        (
            "--column 2 --delimiter /",
            "a/3000000000\n",
            "a/1001500000000\n",
        ),
    ] {
        let ran = scratch.pipe(
            &format!("convert table.csv --from tsc --to mono {options}"),
            input,
        );
        assert_eq!(ran.exits(0), expected);
    }
    scratch
        .run("convert table.csv --from tsc --to mono nonsense")
        .exits(2);
    scratch
        .run("convert table.csv --from tsc --to tai 3000000000")
        .exits(2);
    scratch
        .run("convert faulty.mcap --from tsc --to mono 8641000000000")
        .exits(2);
    scratch
        .run("convert faulty.mcap --from tsc --to mono --cpu 1 8641000000000")
        .exits(0);
}

#[test]
fn convert_by_a_perf_file() {
    let scratch = folder();
    let by_itself = "convert without-conversion.perf --from mono --to realtime 3601000005416";
    assert_eq!(scratch.run(by_itself).exits(0), "1800000001000005416\n");

    let value = "--from counter --to realtime 8644800026000";
    let expected = scratch.run(&format!("convert steady.mcap {value}"));
    scratch
        .run(&format!("convert without-conversion.perf {value}"))
        .exits(2);
    for options in ["--recording steady.mcap", "--recording steady.mcap --force"] {
        let ran = scratch.run(&format!(
            "convert without-conversion.perf {options} {value}"
        ));
        assert_eq!(ran.exits(0), expected.exits(0));
    }
}

#[test]
fn identify_and_diff() {
    let scratch = folder();
    let identify = format!("identify 1001.5 --recording table.csv --format text {TABLE_OPTIONS}");
    assert!(scratch.run(&identify).exits(0).contains("monotonic"));
    scratch.run("identify 5").exits(0);
    scratch.run("identify nonsense").exits(2);

    scratch
        .run("diff steady.mcap faulty.mcap --format text")
        .exits(0);
    scratch
        .run(&format!("diff table.csv table.csv {TABLE_OPTIONS}"))
        .exits(0);
    scratch.run("diff steady.mcap missing.mcap").exits(2);
}

#[test]
fn export() {
    let scratch = folder();
    let ran = scratch.run(&format!("export table.csv --format csv {TABLE_OPTIONS}"));
    assert_eq!(ran.exits(0), table());

    scratch
        .run("export faulty.mcap --format c --clock perf --cpu 1 -o out.h")
        .exits(0);
    let signature = "clockcorr_perf(uint64_t counter, int64_t *ns, double *bound_ns)";
    assert!(scratch.text("out.h").contains(signature));

    scratch
        .run("export steady.mcap --format perfetto --output out.pftrace")
        .exits(0);
    // A trace is a series of packets, which are its field 1.
    assert_eq!(scratch.read("out.pftrace")[0], 0x0a);
    scratch.run("export faulty.mcap --format c").exits(2);
}

#[test]
fn perf() {
    let scratch = folder();
    for flags in [
        "-i without-conversion.perf -o out.perf --recording steady.mcap --cpu 0",
        "--input without-conversion.perf --output out.perf --recording steady.mcap",
        &format!(
            "-i without-conversion.perf -o out.perf --recording table.csv --force {TABLE_OPTIONS}"
        ),
    ] {
        scratch.run(&format!("perf inject {flags}")).exits(0);
        let shown = scratch.run("perf show out.perf --format text");
        assert!(shown.exits(0).contains("time_mult"));
        std::fs::remove_file(scratch.path("out.perf")).unwrap();
    }
    scratch
        .run("perf inject -i without-conversion.perf -o out.perf --recording table.csv")
        .exits(2);
    scratch
        .pipe("perf show -", scratch.read("with-conversion.perf"))
        .exits(0);
    scratch.run("perf show table.csv").exits(2);
}
