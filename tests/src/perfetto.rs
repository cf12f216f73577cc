//! Builds the packets of a Perfetto trace by hand, from the field numbers in Perfetto's protos.

use clockcorr::Clock;

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}

/// An integer field.
pub fn number(field: u64, value: u64) -> Vec<u8> {
    [varint(field << 3), varint(value)].concat()
}

/// A string, or a nested message of these fields.
pub fn message(field: u64, parts: &[Vec<u8>]) -> Vec<u8> {
    let body = parts.concat();
    [varint(field << 3 | 2), varint(body.len() as u64), body].concat()
}

/// A packet of one writer.
pub fn packet(writer: u64, fields: &[Vec<u8>]) -> Vec<u8> {
    message(1, &[number(10, writer), fields.concat()])
}

/// A packet's timestamp.
pub fn timestamp(value: i128) -> Vec<u8> {
    number(8, value as u64)
}

/// The clock of a packet's timestamp.
pub fn on_clock(id: u64) -> Vec<u8> {
    number(58, id)
}

/// The id of a built-in clock.
pub fn clock_id(clock: Clock) -> u64 {
    match clock {
        Clock::Realtime => 1,
        Clock::Monotonic => 3,
        Clock::MonotonicRaw => 5,
        Clock::Boottime => 6,
        _ => panic!("no test needs the id of {clock}"),
    }
}

/// One clock of a snapshot. `more` may give its unit, or make it incremental.
pub fn reading(id: u64, value: i128, more: &[Vec<u8>]) -> Vec<u8> {
    message(1, &[number(1, id), number(2, value as u64), more.concat()])
}

/// A clock snapshot of some [`reading`]s.
pub fn snapshot(fields: &[Vec<u8>]) -> Vec<u8> {
    message(6, fields)
}

/// The descriptor of the track that each [`instant`] is on.
pub fn track() -> Vec<u8> {
    message(60, &[number(1, 7)])
}

/// A track event with no length.
pub fn instant(name: &str) -> Vec<u8> {
    message(
        11,
        &[number(9, 3), number(11, 7), message(23, &[name.into()])],
    )
}

/// One packet that holds `packets`, compressed.
pub fn compressed(packets: &[u8]) -> Vec<u8> {
    let bytes = zstd::bulk::compress(packets, 1).expect("anything compresses");
    message(1, &[message(133, &[bytes])])
}

/// A trace whose custom clock shows `own` at each of the times `boot`, with a snapshot and an event
/// for each.
pub fn on_custom_clock(boot: &[i128], own: &[i128], is_incremental: bool) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (&boot, &own) in boot.iter().zip(own) {
        let more = [number(3, is_incremental.into()), number(4, 1)];
        let clocks = [reading(6, boot, &[]), reading(64, own, &more)];
        bytes.extend(packet(2, &[snapshot(&clocks), number(13, 1)]));
        let time = timestamp(if is_incremental { 5 } else { own + 5 });
        bytes.extend(packet(
            2,
            &[time, on_clock(64), number(13, 2), instant("mark")],
        ));
    }
    bytes
}
