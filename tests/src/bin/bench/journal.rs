//! How fast a journal is read, against how fast `journalctl` prints it.

use std::{
    fs::File,
    io::{BufWriter, Write},
};

use clockcorr_tests::run::{Ran, Scratch, binary};

use crate::{row, traces::in_turn};

/// Has systemd's own program make a journal, in which one entry in ten is the kernel's.
fn write_journal(scratch: &Scratch, entries: u64) {
    let file = File::create(scratch.path("export")).expect("the folder is writable");
    let mut export = BufWriter::new(file);
    for entry in 0..entries {
        let monotonic = 1_000_000 + entry * 250_000;
        let origin = if entry % 10 == 0 {
            let logged = monotonic - 300 - entry % 700;
            format!("_TRANSPORT=kernel\nSYSLOG_FACILITY=0\n_SOURCE_MONOTONIC_TIMESTAMP={logged}")
        } else {
            format!(
                "_TRANSPORT=stdout\n_PID={}\n_COMM=worker\n_SYSTEMD_UNIT=worker.service",
                entry % 97
            )
        };
        writeln!(
            export,
            "__REALTIME_TIMESTAMP={}\n__MONOTONIC_TIMESTAMP={monotonic}\n\
             _BOOT_ID=0123456789abcdef0123456789abcdef\nPRIORITY=6\n{origin}\n\
             MESSAGE=request {entry} was served in {} ms\n",
            1_798_881_000_000_000 + monotonic,
            entry % 313
        )
        .expect("the folder is writable");
    }
    export.flush().expect("the folder is writable");
    let folder = std::env::var("CLOCKCORR_JOURNAL_REMOTE").expect("`cargo xtask bench` sets it");
    let mut import = scratch.program(format!("{folder}/systemd-journal-remote"));
    import.env("LD_LIBRARY_PATH", folder);
    std::fs::create_dir(scratch.path("journal")).expect("the folder is writable");
    Ran::of(import.args(["-o", "journal/made.journal", "export"])).exits(0);
}

pub fn against_journalctl() {
    const PRINT: &str = "journalctl -D journal -o json";
    const CONVERT: &str = "--from perf --to realtime 100.0";
    for (size, entries) in [("100,000", 100_000), ("a million", 1_000_000)] {
        let scratch = Scratch::default();
        write_journal(&scratch, entries);
        let shell = |script: &str| {
            let mut command = scratch.program("sh");
            command.args(["-c", script]).arg(binary());
            command
        };
        Ran::of(&mut shell(&format!("{PRINT} >saved"))).exits(0);
        let [piped, saved, printed] = in_turn([
            shell(&format!("{PRINT} | \"$0\" convert - {CONVERT}")),
            scratch.command(&format!("convert saved {CONVERT}")),
            shell(PRINT),
        ]);
        row(
            &format!("A journal of {size} entries"),
            &format!(
                "{:.2} times as long from a pipe; {:.2} s and {:.0} MB from a file",
                piped.0 / printed.0,
                saved.0,
                saved.1
            ),
            &format!("`journalctl -o json`: {:.1} s", printed.0),
            "1.5 times as long, constant memory",
            Some(piped.0 <= 1.5 * printed.0 && saved.1 < 100.0),
        );
    }
}
