//! How fast captures are retimed and merged, against Wireshark's tools.

use std::{
    fs::File,
    io::{BufWriter, Write},
};

use clockcorr::Clock;
use clockcorr_tests::{
    SECOND,
    run::Scratch,
    sim::Machine,
    traces::{pcap, readings_at},
};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::{
    row,
    traces::{MEGABYTES, in_turn},
};

/// The usual mix of sizes on the internet: seven small packets to four middling ones and a full one.
pub const SIZES: [u32; 12] = [64, 64, 64, 64, 64, 64, 64, 576, 576, 576, 576, 1500];

/// Writes about so many bytes of a capture in nanoseconds, spread over a minute from `first`.
fn write_capture(scratch: &Scratch, name: &str, bytes: i128, first: i128, seed: u64) {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut file =
        BufWriter::new(File::create(scratch.path(name)).expect("the folder is writable"));
    let mut put = |bytes: &[u8]| file.write_all(bytes).expect("the folder is writable");
    put(&pcap(&[], 1, false));
    let packets = bytes / 370;
    let (mut time, payload) = (first, [0; 1500]);
    for _ in 0..packets {
        time += random.random_range(0..=i128::from(110 * SECOND) / packets);
        let size = SIZES[random.random_range(0..SIZES.len())];
        let [seconds, fraction] = [time / i128::from(SECOND), time % i128::from(SECOND)]
            .map(|own| u32::try_from(own).expect("it is before 2106"));
        put([seconds, fraction, size, size]
            .map(u32::to_le_bytes)
            .as_flattened());
        put(&payload[..size as usize]);
    }
    file.flush().expect("the folder is writable");
}

pub fn against_wireshark() {
    let machine = Machine {
        duration_ns: 60 * SECOND,
        ..Machine::default()
    };
    let first = readings_at(&machine, Clock::Realtime, &[1000])[0];
    for megabytes in [50, 500] {
        let scratch = Scratch::with_recording(&machine);
        for (seed, name) in (0..).zip(["a.pcap", "b.pcap"]) {
            write_capture(&scratch, name, megabytes * 1_000_000, first, seed);
        }
        let compare = |what: String, ours: &str, theirs: &str| {
            let (program, arguments) = theirs.split_once(' ').expect("it has arguments");
            let mut other = scratch.program(program);
            other.args(arguments.split(' '));
            let [ours, (theirs, _)] = in_turn([scratch.command(ours), other]);
            row(
                &what,
                &format!(
                    "{:.2} s, {:.1} times as fast, {:.0} MB",
                    ours.0,
                    theirs / ours.0,
                    ours.1
                ),
                &format!("{program}: {theirs:.2} s"),
                "twice as fast, 100 MB",
                Some(2.0 * ours.0 <= theirs && ours.1 < MEGABYTES),
            );
        };
        compare(
            format!("`retime` of a capture of {megabytes} MB"),
            "retime a.pcap -r x.mcap --to monotonic",
            "editcap -F nsecpcap -t -1.5 a.pcap -",
        );
        compare(
            format!("`merge` of two of {megabytes} MB, to pcapng"),
            "merge a.pcap b.pcap --format pcapng",
            "mergecap -w - a.pcap b.pcap",
        );
    }
}
