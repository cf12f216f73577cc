//! Small traces in other tools' formats, laid out by hand from those tools' output and their own
//! descriptions. Each is made from the times of its events, in nanoseconds or ticks.

use clockcorr::Clock;

use crate::{
    MILLISECOND, SECOND,
    perfetto::{message, number},
    sim::{Machine, Truth},
};

/// When the events of a test's trace happen, in milliseconds of true time.
pub const MOMENTS: [i64; 4] = [500, 1211, 2750, 3499];

/// What a clock of a machine shows at each of [`MOMENTS`].
pub fn readings(machine: &Machine, clock: Clock) -> Vec<i128> {
    readings_at(machine, clock, &MOMENTS)
}

/// What a clock shows just after each given millisecond, so that the low digits are not zero.
pub fn readings_at(machine: &Machine, clock: Clock, moments: &[i64]) -> Vec<i128> {
    let truth = Truth::new(machine);
    let read = |&ms: &i64| {
        let t = (ms * MILLISECOND + 123_457) as f64;
        match clock {
            Clock::Counter => truth.counter(t, 0).0.into(),
            _ => truth.read(clock, t, 0).0.into(),
        }
    };
    moments.iter().map(read).collect()
}

/// Nanoseconds as seconds, cut to some decimals.
pub fn seconds(ns: i128, decimals: usize) -> String {
    let fraction = format!("{:09}", ns % i128::from(SECOND));
    format!("{}.{}", ns / i128::from(SECOND), &fraction[..decimals])
}

/// A text whose events are all alike.
#[derive(Clone, Copy, Debug)]
pub struct TextTrace {
    /// What clockcorr calls it.
    pub format: &'static str,
    /// The clock that it is on.
    pub clock: Clock,
    /// What the command line must say of it, after its name.
    pub suffix: &'static str,
    /// Its first lines.
    pub head: &'static str,
    /// The lines of one event, in which `{}` stands for the time.
    pub event: &'static str,
    /// Its last lines.
    pub tail: &'static str,
    /// The digits of a time in nanoseconds that follow its point, and how many of those are shown.
    pub digits: (u32, u32),
}

impl TextTrace {
    const PLAIN: Self = Self {
        format: "a log",
        clock: Clock::Realtime,
        suffix: "",
        head: "",
        event: "",
        tail: "",
        digits: (9, 6),
    };

    /// A time as this trace has it.
    pub fn stamp(&self, value: i128) -> String {
        let (after_point, shown) = self.digits;
        let unit = 10i128.pow(after_point);
        let fraction = value % unit / 10i128.pow(after_point - shown);
        match shown as usize {
            0 => (value / unit).to_string(),
            shown => format!("{}.{fraction:0shown$}", value / unit),
        }
    }

    /// The trace, with an event at each time.
    pub fn text(&self, times: &[i128]) -> String {
        let events = times
            .iter()
            .map(|&time| self.event.replacen("{}", &self.stamp(time), 1));
        [self.head, &events.collect::<String>(), self.tail].concat()
    }
}

/// tracefs's text, on its default clock.
pub const FTRACE: TextTrace = TextTrace {
    format: "ftrace text",
    clock: Clock::TraceLocal,
    suffix: "@local",
    head: "# tracer: nop\n#\n# entries-in-buffer/entries-written: 4/4   #P:2\n",
    event: "     Web Content-812     (    800) [000] d..3.  {}: sched_waking: comm=a 12.500000: pid=7\n",
    ..TextTrace::PLAIN
};

/// One trace of each text format.
pub const TEXTS: [TextTrace; 13] = [
    FTRACE,
    TextTrace {
        clock: Clock::Counter,
        suffix: "",
        event: "          <idle>-0       [000] d..3. {}: cpu_idle: state=1 cpu_id=0\n => do_idle\n",
        digits: (0, 0),
        ..FTRACE
    },
    // `trace-cmd report -t` prints ticks as if they were nanoseconds.
    TextTrace {
        clock: Clock::Counter,
        suffix: "",
        head: "version = 6\nCPU 1 is empty\ncpus=2\n",
        event: "inst:            bash-90    [000]  {}: sched_waking:         comm=sh pid=7\n",
        digits: (9, 9),
        ..FTRACE
    },
    TextTrace {
        format: "perf script text",
        clock: Clock::Perf,
        suffix: "@perf",
        event: "kworker/u4:1 1.5  7451/7452 [000]  {}:     500000 cpu-clock: \n\
                \tffffffff8169004e clear_page+0xe ([kernel.kallsyms])\n\
                \t            1234 main+0x10 (/bin/app)\n\n",
        ..TextTrace::PLAIN
    },
    TextTrace {
        format: "a kernel log",
        clock: Clock::Perf,
        event: "[ {}] usb 1-1: took 1.250000 s\n               and went on\n",
        ..TextTrace::PLAIN
    },
    TextTrace {
        format: "strace text",
        event: "[pid  4120] {} write(1, \"1800000000.000001\", 17) = 17 <0.000021>\n",
        tail: "strace: Process 4120 detached\n",
        ..TextTrace::PLAIN
    },
    TextTrace {
        format: "tcpdump text",
        event: "{} IP (tos 0x0, ttl 64, id 1, offset 0, flags [DF], proto UDP (17), length 128)\n    \
                127.0.0.1.35357 > 127.0.0.1.45871: UDP, length 100\n\t0x0000:  4500 0080\n",
        tail: "4 packets captured\n",
        ..TextTrace::PLAIN
    },
    TextTrace {
        format: "Chrome trace JSON",
        clock: Clock::MonotonicRaw,
        head: "{\"traceEvents\": [\n{\"ph\":\"M\",\"name\":\"thread_name\",\"pid\":1,\"tid\":1,\"ts\":0,\"args\":{\"name\":\"main\"}}",
        event: ",\n {\"args\":{\"ts\":5},\"name\":\"work\",\"ph\":\"X\",\"pid\":1,\"tid\":1,\"ts\": {},\"dur\":20.5}",
        tail: "\n], \"displayTimeUnit\": \"ns\"}\n",
        digits: (3, 3),
        ..TextTrace::PLAIN
    },
    TextTrace {
        format: "JSON lines",
        event: "{\"message\":\"\\\"ts\\\":1\",\"ts\":{},\"n\":1.50}\n",
        digits: (3, 0),
        ..TextTrace::PLAIN
    },
    TextTrace {
        format: "JSON lines",
        clock: Clock::Counter,
        suffix: "@key=at.ticks",
        event: "{\"at\": {\"ticks\": \"{}\"}, \"ticks\": 7}\n",
        digits: (0, 0),
        ..TextTrace::PLAIN
    },
    TextTrace {
        clock: Clock::Boottime,
        suffix: "@boot",
        head: "Attaching 1 probe...\n",
        event: "{} open /etc/passwd\n",
        digits: (0, 0),
        ..TextTrace::PLAIN
    },
    TextTrace {
        format: "a table",
        clock: Clock::Counter,
        suffix: "@column=tsc",
        head: "what,tsc,size\n",
        event: "\"read, at last\",{},4096\n",
        digits: (0, 0),
        ..TextTrace::PLAIN
    },
    TextTrace {
        clock: Clock::Tai,
        suffix: "@pattern=at=(\\S+)",
        head: "started in 1.250000 s\n",
        event: "INFO 17 at={} done\n",
        digits: (6, 3),
        ..TextTrace::PLAIN
    },
];

/// Ethernet, IPv4 and UDP, from 10.0.0.1:1000 to 10.0.0.2:53, with two bytes of payload.
const PACKET: &[u8; 44] = b"\0\0\0\0\0\0\0\0\0\0\0\0\x08\0\
    \x45\0\0\x1e\0\0\0\0\x40\x11\0\0\x0a\0\0\x01\x0a\0\0\x02\
    \x03\xe8\0\x35\0\x0a\0\0hi";

fn words(words: &[u32], is_big_endian: bool) -> Vec<u8> {
    let order = if is_big_endian {
        u32::to_be_bytes
    } else {
        u32::to_le_bytes
    };
    words.iter().copied().flat_map(order).collect()
}

/// A classic capture, whose times have a step of 1 or 1,000 ns.
pub fn pcap(times: &[i128], step_ns: i128, is_big_endian: bool) -> Vec<u8> {
    let magic = if step_ns == 1 {
        0xa1b2_3c4d
    } else {
        0xa1b2_c3d4
    };
    let version = if is_big_endian { 0x2_0004 } else { 0x4_0002 };
    let mut bytes = words(&[magic, version, 0, 0, 65_535, 1], is_big_endian);
    for time in times {
        let (whole, fraction) = (
            time / i128::from(SECOND),
            time % i128::from(SECOND) / step_ns,
        );
        bytes.extend(words(
            &[whole as u32, fraction as u32, 44, 44],
            is_big_endian,
        ));
        bytes.extend(PACKET);
    }
    bytes
}

/// pcapng with two interfaces, which take turns. The first has microseconds, and the second
/// nanoseconds.
pub fn pcapng(times: &[i128]) -> Vec<u8> {
    let block = |kind: u32, head: &[u32], data: &[u8]| {
        let length = (12 + 4 * head.len() + data.len()) as u32;
        let head = words(&[&[kind, length], head].concat(), false);
        [&head[..], data, &length.to_le_bytes()].concat()
    };
    let mut bytes = block(0x0a0d_0d0a, &[0x1a2b_3c4d, 1, u32::MAX, u32::MAX], &[]);
    bytes.extend(block(1, &[1, 65_535], &[]));
    bytes.extend(block(1, &[1, 65_535, 1 << 16 | 9, 9, 0], &[]));
    for (interface, time) in [0, 1].into_iter().cycle().zip(times) {
        let time = if interface == 0 { time / 1000 } else { *time };
        bytes.extend(block(
            6,
            &[interface, (time >> 32) as u32, time as u32, 44, 44],
            PACKET,
        ));
    }
    bytes
}

/// A Perfetto trace in which slices named `work` begin and end in turn, on one of its clocks.
pub fn perfetto_slices(times: &[i128], clock_id: u64) -> Vec<u8> {
    let track = message(60, &[number(1, 77), message(2, &[b"app".into()])]);
    let mut bytes = message(1, &[track, number(10, 1)]);
    for (kind, &time) in [1, 2].into_iter().cycle().zip(times) {
        let event = [
            number(9, kind),
            number(11, 77),
            message(23, &[b"work".into()]),
        ];
        let packet = [
            number(8, time as u64),
            number(58, clock_id),
            number(10, 1),
            message(11, &event),
        ];
        bytes.extend(message(1, &packet));
    }
    bytes
}

/// The `data` of the two events of a V8 profile. It starts at the first time and has a sample at each
/// of the others.
fn v8_profile(times: &[i128]) -> [String; 2] {
    let steps = times.windows(2).map(|pair| pair[1] / 1000 - pair[0] / 1000);
    let steps: Vec<i128> = steps.collect();
    let nodes = r#"[{"id":1,"callFrame":{"functionName":"spin","scriptId":0}}]"#;
    let samples = vec![1; steps.len()];
    [
        format!(r#"{{"startTime":{}}}"#, times[0] / 1000),
        format!(
            r#"{{"cpuProfile":{{"nodes":{nodes},"samples":{samples:?}}},"timeDeltas":{steps:?}}}"#
        ),
    ]
}

/// Such a profile in Chrome's JSON, on MONOTONIC.
pub fn chrome_profile(times: &[i128]) -> String {
    let events = v8_profile(times).map(|data| {
        let ts = times[0] / 1000;
        format!(r#"{{"ph":"P","name":"Profile","id":"0x1","pid":7,"tid":7,"ts":{ts},"args":{{"data":{data}}}}}"#)
    });
    format!(
        r#"{{"traceEvents":[{}],"metadata":{{"clock-domain":"LINUX_CLOCK_MONOTONIC"}}}}"#,
        events.join(",")
    )
}

/// The same in protobuf, where each event comes from another thread.
pub fn perfetto_profile(times: &[i128]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (writer, data) in (1..).zip(v8_profile(times)) {
        let thread = message(4, &[number(1, 7), number(2, 7 + writer)]);
        let track = message(60, &[number(1, writer), thread]);
        let defaults = message(59, &[message(11, &[number(11, writer)])]);
        bytes.extend(message(
            1,
            &[track, defaults, number(10, writer), number(13, 1)],
        ));
        let annotation = [number(1, 1), message(9, &[data.into()])];
        let event = [
            message(4, &annotation),
            message(6, &[number(2, b'P'.into()), number(6, 1)]),
            message(23, &[b"Profile".into()]),
        ];
        let packet = [
            number(8, times[0] as u64),
            number(58, 3),
            number(10, writer),
            message(
                12,
                &[message(3, &[number(1, 1), message(2, &[b"data".into()])])],
            ),
            message(11, &event),
        ];
        bytes.extend(message(1, &packet));
    }
    bytes
}

/// A Perfetto trace of ftrace's events on BOOTTIME. CPU 0 changes its frequency at each time.
pub fn perfetto_ftrace(times: &[i128]) -> Vec<u8> {
    let mut bundle = vec![number(1, 0)];
    for (step, &time) in (1..).zip(times) {
        let frequency = message(11, &[number(1, step * 1_000_000), number(2, 0)]);
        bundle.push(message(
            2,
            &[number(1, time as u64), number(2, 0), frequency],
        ));
    }
    message(1, &[message(1, &bundle), number(10, 2)])
}
