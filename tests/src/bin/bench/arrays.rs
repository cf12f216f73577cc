//! How fast `.npy` arrays are converted, against numpy's own multiplication, which gives no bounds.

use std::{env, fs};

use clockcorr::Clock;
use clockcorr_tests::{
    SECOND,
    run::{Ran, Scratch},
    sim::Machine,
    traces::readings_at,
};

use crate::{largest, median, row, throughput::measure};

const TIMES_NUMPY: f64 = 3.0;
const MEGABYTES: f64 = 100.0;
/// Writes so many values from a first to a last, sorted or shuffled.
const WRITE: &str = "
import sys, numpy as np
count, first, last = map(int, sys.argv[1:4])
values = first + np.arange(count) * ((last - first) // count)
np.save('in.npy', np.random.default_rng(1).permutation(values) if sys.argv[4] == 'shuffled' else values)";
/// Prints the seconds that numpy takes, which leave out the start of Python and the import.
const MULTIPLY: &str = "
import time, numpy as np
started = time.perf_counter()
np.save('out.npy', (np.load('in.npy') * 0.416).astype(np.int64))
print(time.perf_counter() - started)";

fn python(scratch: &Scratch, script: &str, arguments: &str) -> String {
    let program =
        env::var_os("CLOCKCORR_PYTHON").expect("`cargo xtask bench` names a Python with numpy");
    let mut command = scratch.program(program);
    command
        .args(["-c", script])
        .args(arguments.split_whitespace());
    Ran::of(&mut command).exits(0).to_owned()
}

pub fn against_numpy() {
    let machine = Machine {
        duration_ns: 10 * SECOND,
        ..Machine::default()
    };
    let scratch = Scratch::with_recording(&machine);
    let remove_output = || fs::remove_file(scratch.path("out.npy")).expect("it was just written");
    for (size, count, order, from) in [
        ("ten million", 10_000_000, "sorted", Clock::Counter),
        ("ten million", 10_000_000, "shuffled", Clock::Counter),
        ("ten million", 10_000_000, "shuffled", Clock::Monotonic),
        ("ten million", 10_000_000, "shuffled", Clock::Perf),
        ("a million", 1_000_000, "sorted", Clock::Counter),
        ("a million", 1_000_000, "shuffled", Clock::Counter),
    ] {
        let ends = readings_at(&machine, from, &[100, 9900]);
        python(
            &scratch,
            WRITE,
            &format!("{count} {} {} {order}", ends[0], ends[1]),
        );
        let convert = format!("convert x.mcap --from {from} --to realtime -i in.npy -o out.npy");
        let rounds = [(); 5].map(|()| {
            let ours = measure(&mut scratch.command(&convert));
            remove_output();
            let numpy: f64 =
                (python(&scratch, MULTIPLY, "").trim().parse()).expect("it prints seconds");
            remove_output();
            (ours, numpy)
        });
        let seconds = median(rounds.map(|(ours, _)| ours.0));
        let megabytes = largest(rounds.map(|(ours, _)| ours.1));
        let numpy_seconds = median(rounds.map(|(_, numpy)| numpy));
        let ratio = seconds / numpy_seconds;
        row(
            &format!("`convert` of {size} {order} values in `.npy`, from `{from}`, with bounds"),
            &format!(
                "{:.0} ms, {ratio:.1} times as long, {megabytes:.0} MB",
                seconds * 1e3
            ),
            &format!(
                "numpy's load, multiply and save: {:.0} ms",
                numpy_seconds * 1e3
            ),
            "within 3 times, 100 MB",
            Some(ratio <= TIMES_NUMPY && megabytes < MEGABYTES),
        );
    }
}
