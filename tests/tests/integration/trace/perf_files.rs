//! Real perf.data files from other projects' test data, which are not copied into this one.
//! CONTRIBUTING.md says where they come from; `CLOCKCORR_PERF_DATA` names their folder.

use clockcorr_tests::{
    json::{Report, assert_mentions, int},
    run::Scratch,
    sim::Machine,
};

const INTEL_PT: &str = "x86-intel_pt-4.14";

fn with_files() -> Scratch {
    let scratch = Scratch::with_recording(&Machine::default());
    std::os::unix::fs::symlink(
        std::env::var_os("CLOCKCORR_PERF_DATA").unwrap(),
        scratch.path("in"),
    )
    .unwrap();

    scratch
}

fn show(scratch: &Scratch, path: &str) -> Report {
    Report::parse(
        scratch
            .run(&format!("perf show {path} --format json"))
            .exits(0)
            .as_bytes(),
    )
}

#[test]
#[ignore = "needs perf-data, perf: cargo xtask test perf-files"]
fn each_file_gives_its_known_conversion() {
    let scratch = with_files();
    for (name, expected, samples) in [
        (INTEL_PT, [32, 31, 1_789_569_706, -32_694_350_959], None),
        (
            "x86-hybrid-5.15",
            [56, 31, 798_915_047, -13_380_347_179],
            Some(7),
        ),
        (
            "x86-pipe-6.8",
            [56, 31, 581_029_282, -2_490_584_662_920_678],
            Some(21),
        ),
        (
            "x86-big-time_zero-5.6",
            [32, 31, 717_509_965, -11_584_944_529_732_812],
            Some(13),
        ),
        (
            "arm64-aws-6.5-zstd",
            [56, 21, 25_165_824, -5_169_872_568_420],
            None,
        ),
        (
            "arm64-aws-6.5-pipe",
            [56, 21, 25_165_824, -5_169_872_568_420],
            None,
        ),
    ] {
        let path = format!("in/{name}.perf.data");
        let shown = show(&scratch, &path);
        assert_eq!(
            ["size", "time_shift", "time_mult", "time_zero"]
                .map(|key| int(&shown["time_conv"][key])),
            expected,
            "{name}"
        );
        assert!(
            samples.is_none_or(|samples| shown["samples"] == samples)
                && int(&shown["first_ns"]) < int(&shown["last_ns"]),
            "{name}"
        );

        scratch
            .run(&format!(
                "perf inject --force -i {path} -o out --recording x.mcap"
            ))
            .exits(0);
        let injected = show(&scratch, "out");
        assert!(
            ["samples", "first_ns", "last_ns", "kernel", "clock_data"]
                .iter()
                .all(|key| injected[key] == shown[key]),
            "{name}"
        );
    }
    let arm = show(&scratch, "in/arm64-aws-6.5-zstd.perf.data");
    assert_eq!(
        [
            &arm["time_conv"]["time_cycles"],
            &arm["time_conv"]["time_mask"]
        ]
        .map(int),
        [430_823_097_799, (1 << 57) - 1]
    );
    assert_mentions(&arm["warnings"], &["another clock", "monotonic"]);
    let converted = scratch.run(&format!(
        "convert in/{INTEL_PT}.perf.data --from counter --to perf 0xbc4cbefc32 0xbc4cd2cfe8"
    ));
    assert_eq!(converted.exits(0), "641256845844\n641257928663\n");
}

#[test]
#[ignore = "needs perf-data, perf: cargo xtask test perf-files"]
fn files_without_a_conversion_say_what_they_lack() {
    let scratch = with_files();
    for name in ["x86-clockid-no-time_conv", "arm64-coresight-no-time_conv"] {
        scratch
            .run(&format!(
                "convert in/{name}.perf.data --from counter --to perf 1"
            ))
            .refuses(&["no TIME_CONV", "clock id"]);
    }
    let pair = &show(&scratch, "in/x86-clockid-no-time_conv.perf.data")["clock_data"];
    assert_eq!(
        [&pair["wall_ns"], &pair["clock_ns"]],
        ["1762604581421437000", "3696140926905"]
    );
}

#[test]
#[ignore = "needs perf-data, perf: cargo xtask test perf-files"]
fn perf_still_reads_an_intel_pt_trace_after_a_forced_injection() {
    let scratch = with_files();
    let inject = format!("perf inject -i in/{INTEL_PT}.perf.data -o out --recording x.mcap");
    scratch.run(&inject).refuses(&["kernel"]);
    assert_mentions(
        &scratch.run(&format!("{inject} --force")).stderr,
        &["Intel PT"],
    );
    let [before, after] = [format!("in/{INTEL_PT}.perf.data"), "out".to_owned()].map(|path| {
        let script = format!(
            "perf report -f -D -i {path} | grep -c ' TSC 0x'; perf script -f --itrace=e --ns -i \
             {path} | cksum"
        );
        scratch.shell(&script).exits(0).to_owned()
    });
    assert!(
        before.starts_with("24\n") && before == after,
        "{before} {after}"
    );
}
