//! No result depends on where a read of a trace ends.

use clockcorr::Clock;
use clockcorr_tests::{
    chrome::pytorch,
    perf_data::{PerfFile, SampleTimes},
    perfetto::compressed,
    run::{Ran, Scratch},
    sim::Machine,
    timeline::merged,
    traces::{TEXTS, chrome_profile, pcap, pcapng, perfetto_ftrace, perfetto_slices, readings_at},
};

use super::retime::traced_machine;

/// A trace of each format, with what must follow its name.
fn traces(machine: &Machine) -> Vec<(Vec<u8>, &'static str)> {
    let moments: Vec<i64> = (500..3500).step_by(50).collect();
    let at = |clock| readings_at(machine, clock, &moments);
    let mut traces = Vec::new();
    for trace in TEXTS {
        let text = trace.text(&at(trace.clock));
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        traces.extend([text, windows].map(|text| (text.into(), trace.suffix)));
    }
    let (wall, boot) = (at(Clock::Realtime), at(Clock::Boottime));
    let wide = format!("\u{feff}{}", pytorch(&wall));
    let others = [
        pytorch(&wall).into(),
        "\x1b[31mINFO\x1b[0m 2027-01-15 08:00:01,250 +0000 a\r\nTraceback\r\n"
            .repeat(60)
            .into(),
        format!(
            "<!DOCTYPE html>\n<script class=\"trace-data\">\n{}</script>\n",
            TEXTS[1].text(&at(Clock::Counter))
        )
        .into(),
        wide.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        chrome_profile(&at(Clock::Monotonic)).into(),
        pcap(&wall, 1000, false),
        pcapng(&wall),
        perfetto_slices(&boot, 6),
        perfetto_ftrace(&boot),
        compressed(&perfetto_slices(&boot, 6)),
    ];
    traces.extend(others.map(|bytes| (bytes, "")));
    traces
}

/// Runs a command with whole reads and with short ones, which must write and say the same.
#[track_caller]
fn assert_same_with_short_reads(scratch: &Scratch, arguments: &str, seeds: u32) {
    let outcome = |seed: Option<u32>| {
        let mut command = scratch.command(&format!("{arguments} -r x.mcap -o out"));
        command.envs(seed.map(|seed| ("CLOCKCORR_READ_SEED", format!("{seed} {arguments}"))));
        let ran = Ran::of(&mut command);
        ran.exits(0);
        (ran.stderr, scratch.read("out"))
    };
    let whole = outcome(None);
    assert!(whole.1.len() > 100, "{arguments}");
    for seed in 0..seeds {
        assert!(outcome(Some(seed)) == whole, "seed {seed}: {arguments}");
    }
}

#[test]
fn every_format_gives_the_same_with_reads_of_random_sizes() {
    let machine = traced_machine();
    let scratch = Scratch::with_recording(&machine);
    let mut names = Vec::new();
    let mut add = |bytes: Vec<u8>, suffix: &str| {
        let name = format!("t{}", names.len());
        scratch.write(&name, bytes);
        Ran::of(scratch.program("gzip").args(["-k", &name])).exits(0);
        let both = [format!("{name}{suffix}"), format!("{name}.gz{suffix}")];
        names.extend(both.clone());
        both
    };
    for (bytes, suffix) in traces(&machine) {
        for name in add(bytes, suffix) {
            assert_same_with_short_reads(&scratch, &format!("retime {name} --to mono --ns"), 1);
        }
    }
    let times = readings_at(&machine, Clock::Perf, &[500, 3000]);
    let [min, max] = [times[0], times[1]].map(|time| time.try_into().unwrap());
    for (is_pipe, is_compressed) in [(false, false), (true, false), (false, true)] {
        let file = PerfFile {
            is_pipe,
            is_compressed,
            kernel: "",
            span: SampleTimes { min, max },
            ..PerfFile::default()
        };
        add(file.bytes(), "");
    }
    let merge = format!("merge --force --format json {}", names.join(" "));
    assert_same_with_short_reads(&scratch, &merge, 4);
}

#[test]
fn a_json_number_may_be_cut_anywhere_by_the_end_of_a_block() {
    const EVENT: &str = r#"{"ph":"i","args":{"x":-1.5e+3},"ts":3601000000.125}"#;
    let scratch = Scratch::with_recording(&Machine::default());
    let mut names = Vec::new();
    for cut in 0..=EVENT.len() {
        let blanks = " ".repeat((1 << 16) - "[".len() - EVENT.len() - ",".len() - cut);
        scratch.write(&format!("{cut}.json"), format!("[{EVENT},{blanks}{EVENT}]"));
        names.push(format!("{cut}.json@mono"));
    }
    let events = merged(&scratch, &format!("-r x.mcap {}", names.join(" ")));
    assert_eq!(events.len(), 2 * names.len());
    assert!(events.iter().all(|event| event.time == 3_601_000_000_125));
}
