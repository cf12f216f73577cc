//! How fast captures and ranks are lined up by their contents.

use std::{
    fs::File,
    io::{BufWriter, Write},
};

use clockcorr_tests::{
    MILLISECOND,
    run::Scratch,
    sim::{
        job::{self, over_gloo, write_distorted},
        traffic::{Distortion, Message, START_NS, record},
    },
    traces::pcap,
};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::{captures::SIZES, row, traces::in_turn};

/// Writes both ends of a hundred TCP connections, in about so many bytes each. The server is behind, and runs fast.
fn write_captures(scratch: &Scratch, bytes: u32) {
    const WRITABLE: &str = "the folder is writable";
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let mut files = ["client", "server"]
        .map(|name| BufWriter::new(File::create(scratch.path(name)).expect(WRITABLE)));
    for file in &mut files {
        file.write_all(&pcap(&[], 1, false)).expect(WRITABLE);
    }
    let mut connections: Vec<[u32; 2]> = (0..100).map(|_| random.random()).collect();
    let mut time_ns = 0;
    for _ in 0..bytes / 370 {
        let (client, from) = (random.random_range(0..100), random.random_range(0..2));
        let (sent, size) = (
            &mut connections[usize::from(client)],
            SIZES[random.random_range(0..SIZES.len())],
        );
        let message = Message {
            is_reply: from == 1,
            numbers: Some([sent[from], sent[1 - from]]),
            length: size - 54,
            ..Message::default()
        };
        sent[from] = sent[from].wrapping_add(message.length);
        let frame = message.frame(client, false, usize::MAX);
        for side in [from, 1 - from] {
            time_ns += random.random_range(3_000..20_000);
            let error_ns = [0, time_ns / 30_000 - 250 * MILLISECOND][side];
            files[side]
                .write_all(&record(START_NS + time_ns + error_ns, &frame, size))
                .expect(WRITABLE);
        }
    }
    for file in &mut files {
        file.flush().expect(WRITABLE);
    }
}

pub fn captures_and_ranks() {
    for megabytes in [100, 1000] {
        let scratch = Scratch::default();
        write_captures(&scratch, megabytes * 1_000_000);
        let trial = scratch.run("merge client server --grep none");
        assert!(trial.stderr.contains("shifted by +0.2"), "{}", trial.stderr);
        let mut mergecap = scratch.program("mergecap");
        mergecap.args(["-w", "-", "client", "server"]);
        let [(ours, memory), (theirs, _)] = in_turn([
            scratch.command("merge client server --format pcapng"),
            mergecap,
        ]);
        row(
            &format!("Lining up and merging two captures of {megabytes} MB"),
            &format!(
                "{ours:.2} s, {:.2} times as long, {memory:.0} MB",
                ours / theirs
            ),
            &format!("mergecap, which lines nothing up: {theirs:.2} s"),
            "no longer, 200 MB",
            Some(ours <= theirs && memory < 200.0),
        );
    }

    let [(few, _), (many, memory)] = [8_u16, 512].map(|ranks| {
        let (scratch, mut names) = (Scratch::default(), Vec::new());
        for (rank, trace) in (0..).zip(job::traces(ranks.into(), 1000, over_gloo)) {
            let clock = Distortion {
                offset_ns: rank * MILLISECOND,
                ..Distortion::default()
            };
            names.push(format!("rank{rank}.json"));
            write_distorted(&scratch, &names[names.len() - 1], &trace, clock);
        }
        let [(seconds, memory)] = in_turn([scratch.command(&format!("merge {}", names.join(" ")))]);
        (seconds * 1e3 / f64::from(ranks), memory)
    });
    row(
        "Lining up and merging 512 ranks of 1,000 collectives",
        &format!("{many:.1} ms a rank, {memory:.0} MB"),
        &format!("8 ranks: {few:.1} ms a rank"),
        "within 1.25 times",
        Some(many <= 1.25 * few),
    );
}
