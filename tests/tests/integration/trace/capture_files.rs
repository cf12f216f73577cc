//! The forms that a capture can have, captures on TAI, and the merge of captures into one.

use clockcorr::Clock;
use clockcorr_tests::{
    SECOND,
    json::assert_mentions,
    run::Scratch,
    timeline::merged,
    traces::{pcap, pcapng, readings},
};

use super::retime::traced_machine;

/// Builds a pcapng file in either byte order.
struct Blocks {
    bytes: Vec<u8>,
    is_big_endian: bool,
}

impl Blocks {
    fn number(&self, value: impl Into<i128>, size: usize) -> Vec<u8> {
        let mut bytes = value.into().to_le_bytes()[..size].to_vec();
        if self.is_big_endian {
            bytes.reverse();
        }
        bytes
    }

    fn time(&self, ticks: i128) -> Vec<u8> {
        [self.number(ticks >> 32, 4), self.number(ticks, 4)].concat()
    }

    fn push(&mut self, kind: u32, head: &[Vec<u8>], options: &[(u16, &[u8])]) {
        let mut body = head.concat();
        for (code, value) in options.iter().chain([&(0, &[][..])]) {
            body.extend(
                [
                    self.number(*code, 2),
                    self.number(value.len() as u64, 2),
                    value.to_vec(),
                ]
                .concat(),
            );
            body.resize(body.len().next_multiple_of(4), 0);
        }
        let length = self.number(body.len() as u64 + 12, 4);
        self.bytes
            .extend([self.number(kind, 4), length.clone(), body, length].concat());
    }

    /// One interface with a name in Latin-1, a packet with a comment at each time, and statistics as Wireshark
    /// writes them.
    fn of(times: &[i128], resolution: u8, offset_s: i128, is_big_endian: bool) -> Vec<u8> {
        let mut file = Self {
            bytes: Vec::new(),
            is_big_endian,
        };
        let version = [
            file.number(0x1a2b_3c4d, 4),
            file.number(1, 2),
            file.number(0, 2),
            file.number(-1, 8),
        ];
        file.push(0x0a0d_0d0a, &version, &[]);
        let (link, offset) = ([file.number(1, 2), vec![0; 6]], file.number(offset_s, 8));
        file.push(
            1,
            &link,
            &[(2, b"caf\xe9"), (9, &[resolution]), (14, &offset)],
        );
        let per_second = if resolution < 0x80 {
            10i128.pow(resolution.into())
        } else {
            1 << (resolution - 0x80)
        };
        for time in times {
            let ticks = (time - offset_s * i128::from(SECOND)) * per_second / i128::from(SECOND);
            let packet = [
                vec![0; 4],
                file.time(ticks),
                file.number(4, 4),
                file.number(60, 4),
                vec![7; 4],
            ];
            file.push(6, &packet, &[(1, b"remark")]);
        }
        let (start, dropped) = (file.time(times[0] / 1000), file.number(3, 8));
        file.push(
            5,
            &[vec![0; 4], file.time(times[3] / 1000)],
            &[(2, &start), (5, &dropped)],
        );
        file.bytes
    }
}

#[test]
fn every_unit_origin_and_byte_order_of_pcapng_is_retimed() {
    let machine = traced_machine();
    let scratch = Scratch::with_recording(&machine);
    let [wall, raw] = [Clock::Realtime, Clock::MonotonicRaw].map(|clock| readings(&machine, clock));
    let origin_s = wall[0] / i128::from(SECOND) - 100;
    for (resolution, offset_s, is_big_endian) in [
        (9, 0, false),
        (9, origin_s, true),
        (12, origin_s, false),
        (0xa0, 0, true),
    ] {
        let bytes = Blocks::of(&wall, resolution, offset_s, is_big_endian);
        scratch.write("in", &bytes);
        scratch.run("retime in --to realtime -o same").exits(0);
        assert_eq!(scratch.read("same"), bytes);
        let ran = scratch.run("retime in -r x.mcap --to raw -o copy");
        assert_mentions(&ran.stderr, &["4 events", "lost 3 events"]);
        let copy = merged(&scratch, "copy@raw -r x.mcap --to raw");
        assert_eq!(copy.len(), raw.len());
        assert!(
            copy.iter()
                .zip(&raw)
                .all(|(event, truth)| (event.time - truth).abs() < 200),
            "{copy:?}"
        );

        // The start of the statistics is in microseconds still, and is the last option but two.
        let copy = scratch.read("copy");
        let halves = copy[copy.len() - 28..][..8].as_chunks().0;
        let half = if is_big_endian {
            u32::from_be_bytes
        } else {
            u32::from_le_bytes
        };
        let start_us = i128::from(half(halves[0])) << 32 | i128::from(half(halves[1]));
        assert!((start_us - raw[0] / 1000).abs() <= 2, "{start_us}");
    }
}

#[test]
fn a_capture_that_looks_like_tai_is_asked_about() {
    let machine = traced_machine();
    let scratch = Scratch::with_recording(&machine);
    let wall = readings(&machine, Clock::Realtime);
    let tai: Vec<i128> = wall
        .iter()
        .map(|time| time + i128::from(37 * SECOND))
        .collect();
    scratch.write("card", pcap(&tai, 1, false));
    scratch
        .run("merge -r x.mcap card")
        .refuses(&["look like TAI", "card@offset=-37s"]);
    for (event, truth) in merged(&scratch, "-r x.mcap card@offset=-37s")
        .iter()
        .zip(readings(&machine, Clock::Monotonic))
    {
        event.assert_at(truth);
    }
    scratch.write(
        "half",
        pcap(
            &[wall[0], tai[0] + 50_000, wall[1], tai[1] + 50_000],
            1,
            false,
        ),
    );
    for recording in ["", "-r x.mcap"] {
        scratch
            .run(&format!("merge {recording} half"))
            .refuses(&["some of its packets", "TAI"]);
    }
    assert_eq!(merged(&scratch, "half@realtime").len(), 4);
}

#[test]
fn captures_are_merged_into_a_capture() {
    let scratch = Scratch::default();
    let times =
        |first: i128| [0, 3, 6, 9].map(|step| 1_700_000_000_000_000_000 + (first + step) * 1000);
    scratch.write("a", pcap(&times(0), 1000, true));
    scratch.write("b", pcapng(&times(1)));
    scratch.write("c", Blocks::of(&times(2), 12, 1_700_000_000, true));
    let listing = |arguments: &str| -> Vec<(i128, String)> {
        merged(&scratch, arguments)
            .into_iter()
            .map(|event| (event.time, event.text))
            .collect()
    };
    for (traces, output, count) in [
        ("a b c", "m.pcapng", 12),
        ("a b", "m.pcap.gz", 8),
        ("a b c --grep UDP", "u.pcapng", 8),
    ] {
        scratch.run(&format!("merge {traces} -o {output}")).exits(0);
        assert_eq!(listing(output).len(), count);
        assert_eq!(listing(output), listing(traces));
    }
    assert_eq!(scratch.text("m.pcapng").matches("remark").count(), 4);
    assert_mentions(
        &scratch.run("merge c -o n.pcapng").stderr,
        &["1 block of statistics"],
    );
    scratch
        .run("merge a c -o n.pcap")
        .refuses(&["comments on packets", "pcapng can hold"]);
}
