//! How fast values are converted.

use std::{
    fs::{self, File},
    hint::black_box,
    io::{BufWriter, Write},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use clockcorr::{Clock, Nanos, Ticks};
use clockcorr_tests::{json::int, run::Scratch, sim::Machine};

use crate::{median, row};

/// The seconds that a command takes, and its peak resident megabytes.
pub fn measure(command: &mut Command) -> (f64, f64) {
    let (started, mut peak_kb) = (Instant::now(), 0.0);
    // Nobody reads its messages, and a pipe that is full would stop it.
    let mut child = command
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .expect("it starts");
    loop {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let high_water = status.lines().find_map(|line| {
            line.strip_prefix("VmHWM:")?
                .trim()
                .strip_suffix(" kB")?
                .parse()
                .ok()
        });
        peak_kb = high_water.unwrap_or(peak_kb);
        if let Some(status) = child.try_wait().expect("it can be waited for") {
            // A check that fails is a job done too.
            assert!(matches!(status.code(), Some(0 | 1)), "{command:?}");
            return (started.elapsed().as_secs_f64(), peak_kb * 1024.0 / 1e6);
        }
        std::thread::sleep(Duration::from_millis(2));
    }
}

pub fn convert() {
    let (scratch, machine) = (
        Scratch::with_recording(&Machine::default()),
        Machine::default(),
    );
    let counters: Vec<Ticks> = (0..10_000_000)
        .map(|index| Ticks(machine.first_counter + 9_000_000 + index * 900))
        .collect();
    for (name, count) in [("few", 100_000), ("many", counters.len())] {
        let mut file =
            BufWriter::new(File::create(scratch.path(name)).expect("the folder is writable"));
        counters[..count]
            .iter()
            .try_for_each(|counter| writeln!(file, "{counter}"))
            .and_then(|()| file.flush())
            .expect("the folder is writable");
    }
    let segment = machine.report().segments("monotonic")[0].clone();
    let [mult, shift, offset] = ["mult", "shift", "offset_ns"].map(|key| int(&segment[key]));
    let from = |name: &str| File::open(scratch.path(name)).expect("it was just written");
    let ours = |name: &str| {
        measure(
            scratch
                .command("convert x.mcap --from counter --to monotonic")
                .stdin(from(name)),
        )
    };
    let program = format!(
        "{{ printf \"%.0f\\n\", $1 * {} + {offset} }}",
        mult as f64 / (shift as f64).exp2()
    );
    let runs = [(); 3].map(|()| {
        (
            ours("many"),
            measure(scratch.program("awk").arg(&program).stdin(from("many"))).0,
        )
    });
    let (seconds, awk_seconds) = (
        median(runs.map(|run| run.0.0)),
        median(runs.map(|run| run.1)),
    );
    let measured = format!(
        "{:.0} ns a line, {:.1} times faster; {:.0} MB for 10 million lines, {:.0} MB for 100,000",
        seconds * 100.0,
        awk_seconds / seconds,
        runs[0].0.1,
        ours("few").1
    );
    row(
        "`convert` on standard input",
        &measured,
        &format!("awk: {:.0} ns a line", awk_seconds * 100.0),
        "5 times faster",
        Some(awk_seconds >= 5.0 * seconds),
    );

    // A slice that fits the cache, so that the arithmetic is what is timed.
    let (slice, converter) = (
        &counters[..16_384],
        machine
            .model()
            .converter(Clock::Monotonic, None)
            .expect("it has a model"),
    );
    let mut times = Vec::with_capacity(slice.len());
    let mut each_ns = |convert: &dyn Fn(&mut Vec<Nanos>)| {
        let started = Instant::now();
        for _ in 0..200 {
            times.clear();
            convert(black_box(&mut times));
        }
        started.elapsed().as_secs_f64() * 1e9 / (200 * slice.len()) as f64
    };
    #[expect(
        clippy::cast_possible_truncation,
        clippy::cast_sign_loss,
        reason = "bare is the point"
    )]
    let bare = |times: &mut Vec<Nanos>| {
        let (mult, shift, offset) = black_box((mult as u64, shift as u32, offset as i64));
        times.extend(slice.iter().map(|counter| {
            Nanos(offset + ((u128::from(counter.0) * u128::from(mult)) >> shift) as i64)
        }));
    };
    let runs = [(); 21].map(|()| {
        (
            each_ns(&|times| converter.times(slice, times).expect("all are in range")),
            each_ns(&bare),
        )
    });
    let (ours, bare) = (median(runs.map(|run| run.0)), median(runs.map(|run| run.1)));
    row(
        "`Converter::times`",
        &format!("{ours:.2} ns a value, {:.2} times as long", ours / bare),
        &format!("multiply and shift: {bare:.2} ns"),
        "within 1.5 times",
        Some(ours <= 1.5 * bare),
    );
}
