//! What follows the options in each command's `--help`.

use clap::Command;

use crate::render::{summary::TERMS, text::labelled};

/// By the command's name. The first is clockcorr's own.
const EXAMPLES: [(&str, &[&str]); 15] = [
    (
        "clockcorr",
        &[
            "sudo clockcorr record -d 10s --bundle report.zip",
            "clockcorr convert clocks.mcap --from counter --to realtime 4283124376894",
            "clockcorr merge -r clocks.mcap perf.data packets.pcap",
        ],
    ),
    (
        "record",
        &[
            "sudo clockcorr record -d 10s --bundle report.zip",
            "sudo clockcorr record -o clocks.mcap -- ./my-benchmark",
            "clockcorr record --ntp ntp.example.org --require rate",
        ],
    ),
    (
        "report",
        &[
            "clockcorr report clocks.mcap -o report.html",
            "clockcorr report dmesg.txt",
            "clockcorr report /var/lib/clockcorr --since 03:10 --until 03:15",
        ],
    ),
    (
        "list",
        &[
            "clockcorr list /var/lib/clockcorr",
            "clockcorr list --groups web1.zip web2.zip db.json",
        ],
    ),
    (
        "convert",
        &[
            "clockcorr convert clocks.mcap --from counter --to realtime 4283124376894",
            "clockcorr convert clocks.mcap --from perf --to monotonic --unit s <times.txt",
            "clockcorr convert clocks.mcap --from counter --to realtime -i ticks.npy -o times.npy",
            "clockcorr convert clocks.mcap --from mono --to wall --column ts --bound-column ns <a.csv",
        ],
    ),
    (
        "retime",
        &[
            "clockcorr retime trace.json -r clocks.mcap --to boottime -o moved.json",
            "clockcorr retime dmesg.txt -r journal.json --rfc3339",
            "clockcorr retime server.pcap --onto client.pcap -o moved.pcap",
        ],
    ),
    (
        "merge",
        &[
            "clockcorr merge -r clocks.mcap perf.data ftrace.txt@local packets.pcap",
            "clockcorr merge client.pcap server.pcap -o both.pcapng",
            "clockcorr merge rank*.json -o for-perfetto.zip",
            "clockcorr merge -r web=web.mcap -r db=db.mcap web.pcap@web: db.pcap@db:",
        ],
    ),
    ("identify", &["clockcorr identify 4283124376894"]),
    ("diff", &["clockcorr diff before.mcap after.mcap"]),
    (
        "export",
        &["clockcorr export clocks.mcap --format csv -o pairs.csv"],
    ),
    ("perf", &["clockcorr perf show perf.data"]),
    ("show", &["clockcorr perf show perf.data"]),
    (
        "inject",
        &["clockcorr perf inject -i perf.data -o out.data --recording clocks.mcap"],
    ),
    ("userpage", &["clockcorr userpage --format json"]),
    (
        "watch",
        &[
            "sudo clockcorr watch --listen 127.0.0.1:9797",
            "clockcorr watch --publish /dev/shm/clockcorr.page",
        ],
    ),
];

const CLOCKS: [(&str, &str); 8] = [
    ("counter", "The raw counter, in ticks; also tsc"),
    ("monotonic", "CLOCK_MONOTONIC, and bpf_ktime_get_ns"),
    ("monotonic_raw", "The same, never steered"),
    ("boottime", "The same, with the time asleep"),
    ("realtime, tai", "The wall clock, in UTC and in TAI"),
    ("perf", "The default of perf, and of the kernel's log"),
    ("trace_local", "The default of ftrace; also local"),
    (
        "rtc, ptp0, ntp0",
        "The real-time clock, a PTP device, an NTP server",
    ),
];

const EXIT_CODES: [(&str, &str); 3] = [
    ("0", "Done, and no check failed"),
    ("1", "A check failed, or --fail-on or --require was not met"),
    ("2", "The job could not be done"),
];

/// Those that print a report.
const USERS_OF_TERMS: [&str; 4] = ["record", "report", "diff", "watch"];

/// Adds the text to a command and to all below it.
pub fn complete(command: Command) -> Command {
    let shared = Shared {
        clocks: section("Clocks", &CLOCKS),
        terms: section("Terms", &TERMS),
        exit_codes: section("Exit status", &EXIT_CODES),
    };
    complete_with(command, &shared)
}

/// The sections that several commands have. Every start of the program lays them out.
struct Shared {
    clocks: String,
    terms: String,
    exit_codes: String,
}

fn complete_with(command: Command, shared: &Shared) -> Command {
    let name = command.get_name();
    let mut text = String::from("Examples:\n");
    for (_, examples) in EXAMPLES.iter().filter(|(own, _)| *own == name) {
        text.extend(examples.iter().flat_map(|example| ["  ", example, "\n"]));
    }
    text += &shared.clocks;
    if USERS_OF_TERMS.contains(&name) {
        text += &shared.terms;
    }
    text += &shared.exit_codes;
    command
        .after_long_help(text)
        .mut_subcommands(|below| complete_with(below, shared))
}

fn section(title: &str, rows: &[(&str, &str)]) -> String {
    let rows: Vec<_> = rows
        .iter()
        .map(|&(name, text)| (name, text.to_owned()))
        .collect();
    format!("\n{title}:\n{}", textwrap::indent(&labelled(&rows), "  "))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{base::Clock, cli::definition};

    fn assert_has_examples(command: &Command) {
        let name = command.get_name();
        assert!(EXAMPLES.iter().any(|(own, _)| *own == name), "{name}");
        command.get_subcommands().for_each(assert_has_examples);
    }

    #[test]
    fn every_command_has_examples_and_they_and_the_clocks_parse() {
        assert_has_examples(&definition());
        for example in EXAMPLES.iter().flat_map(|(_, examples)| *examples) {
            let words = example
                .split(' ')
                .filter(|word| *word != "sudo" && !word.starts_with('<'));
            definition().try_get_matches_from(words).expect(example);
        }
        for name in CLOCKS.iter().flat_map(|(names, _)| names.split(", ")) {
            name.parse::<Clock>().unwrap();
        }
    }
}
