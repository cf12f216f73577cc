//! `convert` on `.npy` arrays.

use std::io::Read;

use clockcorr::{Clock, Conversion, ConvertOptions, Error, error::Place};
use clockcorr_tests::{
    MILLISECOND, SECOND,
    json::assert_mentions,
    run::Scratch,
    sim::{Fault, Machine},
    traces::readings_at,
};
use rand::{RngExt, SeedableRng, seq::SliceRandom};
use rand_chacha::ChaCha8Rng;

use crate::common::exact;

const CONVERT: &str = "convert x.csv --from counter --to mono";

fn npy(descr: &str, shape: &str, values: &[i64]) -> Vec<u8> {
    let header = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}, }}\n");
    let length = u16::try_from(header.len()).unwrap().to_le_bytes();
    let mut bytes = [b"\x93NUMPY\x01\x00", &length[..], header.as_bytes()].concat();
    for value in values {
        let is_big = descr.starts_with('>');
        bytes.extend(if is_big {
            value.to_be_bytes()
        } else {
            value.to_le_bytes()
        });
    }
    bytes
}

fn integers(values: &[i64]) -> Vec<u8> {
    npy("<i8", &format!("({},)", values.len()), values)
}

#[track_caller]
fn rows(bytes: &[u8]) -> Vec<[i64; 2]> {
    let (header, body) = bytes.split_at(128);
    let words: Vec<i64> = body
        .as_chunks()
        .0
        .iter()
        .map(|word| i64::from_le_bytes(*word))
        .collect();
    let shape = format!("({}, 2)", words.len() / 2);
    assert_mentions(&String::from_utf8_lossy(header), &["'<i8'", &shape]);
    words.as_chunks().0.to_vec()
}

/// Even counter values inside the table of [`exact`], in no order.
fn ticks(count: usize) -> Vec<i64> {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    (0..count)
        .map(|_| 2 * random.random_range(SECOND..2 * SECOND))
        .collect()
}

#[test]
#[ignore = "needs python: cargo xtask test readers"]
fn numpy_writes_the_input_and_reads_the_output() {
    exact()
        .shell("python \"$REPOSITORY\"/tests/readers/arrays.py")
        .exits(0);
}

#[test]
fn every_way_in_and_out_gives_the_times_and_only_true_bounds() {
    let (scratch, mut values) = (exact(), ticks(200_000));
    (values[5], values[150_000], values[199_999]) = (i64::MIN, 6 * SECOND, 8 * SECOND);
    scratch.write("in.npy", integers(&values));
    let ran = scratch.run(&format!("{CONVERT} -i in.npy -o out.npy"));
    ran.exits(0);
    assert_mentions(&ran.stderr, &["extrapolated 2 values"]);
    let results = rows(&scratch.read("out.npy"));
    assert_eq!(results.len(), values.len());
    for (&value, &[time, bound]) in values.iter().zip(&results) {
        let expected = if value == i64::MIN {
            value
        } else {
            1000 * SECOND + value / 2
        };
        let bounds = if (0..=4 * SECOND).contains(&value) {
            9..100
        } else {
            -1..0
        };
        assert!(
            time == expected && bounds.contains(&bound),
            "{value}: {time}, {bound}"
        );
    }

    let lines = |values: &[i64]| -> String {
        let line = |&value: &i64| {
            if value == i64::MIN {
                "\n".to_owned()
            } else {
                format!("{value}\n")
            }
        };
        values.iter().map(line).collect()
    };
    scratch.write("in.txt", lines(&values));
    scratch.write(
        "in.csv",
        format!("ts,x\n{}", lines(&values).replace('\n', ",a\n")),
    );
    scratch.write("big.npy", npy(">i8", "(200000L,)", &values));
    let script = format!(
        "convert() {{ clockcorr {CONVERT} \"$@\"; }}
        cat in.npy | convert --format npy | cmp - out.npy
        taskset -c \"$(awk '{{ print $39 }}' /proc/self/stat)\" clockcorr {CONVERT} --format npy <big.npy | cmp - out.npy
        convert -i in.txt -o text.npy; cmp text.npy out.npy
        convert -i in.csv --column ts --format npy | cmp - out.npy
        gzip -k in.npy; convert -i in.npy.gz -o out.npy.gz; gunzip <out.npy.gz | cmp - out.npy
        convert -i in.npy -o array.jsonl; convert --format json <in.txt | cmp - array.jsonl
        convert -i in.npy"
    );
    let times: Vec<i64> = results.iter().map(|row| row[0]).collect();
    assert!(scratch.shell(&script).exits(0) == lines(&times));
}

#[test]
fn a_refusal_names_the_first_index_and_leaves_no_output() {
    let (scratch, mut values) = (exact(), ticks(100_000));
    (values[70_000], values[90_000]) = (-1, -2);
    scratch.write("in.npy", integers(&values));
    for output in ["out.npy", "out.txt"] {
        let ran = scratch.run(&format!("{CONVERT} -i in.npy -o {output}"));
        ran.refuses(&["index 70000: -1 is out of range"]);
    }
    scratch.write("in.npy", integers(&[1_001_500]));
    let convert = "convert x.csv --from mono --to counter -i in.npy";
    let ran = scratch.run(&format!("{convert} -o out.npy"));
    ran.refuses(&["index 0", "--unit ms"]);
    assert_eq!(scratch.names(), ["in.npy", "x.csv"]);
    scratch
        .run(&format!("{convert} -o out.npy --unit ms"))
        .exits(0);
    assert_eq!(rows(&scratch.read("out.npy"))[0][0], 3 * SECOND);
}

#[test]
fn what_is_no_plain_array_of_integers_is_refused_with_its_cause() {
    let (scratch, one) = (exact(), [3 * SECOND]);
    for (bytes, cause) in [
        (npy("<f8", "(1,)", &one), "floats"),
        (npy("<i4", "(2,)", &one), "astype('int64')"),
        (npy("<M8[D]", "(1,)", &one), "datetime64[ns]"),
        (npy("<M8[ns]", "(1,)", &one), "--from realtime"),
        (npy("<i8", "(1, 1)", &one), "ravel"),
        (npy("<i8", "()", &one), "ravel"),
        (npy("<i8", "(-1,)", &one), "header"),
        (npy("<i8", "(18446744073709551615,)", &one), "cut off"),
        (npy("<i8", "(0,)", &one), "more follows"),
        (integers(&one)[..20].to_vec(), "header"),
        (b"\x93NUMPY\x02\0\xff\xff\xff\xff".to_vec(), "longer than"),
        (b"\x93NUMPY\x04\0\0\0".to_vec(), "version 4"),
        (b"PK\x03\x04".to_vec(), "np.savez"),
    ] {
        scratch.write("in", bytes);
        let ran = scratch.shell(&format!(
            "ulimit -v 500000; clockcorr {CONVERT} -i in -o out.npy"
        ));
        ran.refuses(&[cause]);
    }
    scratch.write("in", integers(&one));
    for (options, cause) in [
        ("--column 1", "no columns"),
        ("--seconds -o out.npy", "--seconds"),
        ("--format json -o out.npy", "cannot end in .npy"),
    ] {
        scratch
            .run(&format!("{CONVERT} -i in {options}"))
            .refuses(&[cause]);
    }
}

fn prepare(scratch: &Scratch, name: &str, from: Clock, to: Clock) -> Conversion {
    let mut options = ConvertOptions::default();
    options.input = Some(scratch.path(name));
    Conversion::prepare(from, to, &options).unwrap()
}

#[test]
fn it_makes_no_difference_where_a_read_ends() {
    struct Trickle<'a>(&'a [u8], ChaCha8Rng);
    impl Read for Trickle<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
            let most = buffer.len().min(self.1.random_range(1..20));
            self.0.read(&mut buffer[..most])
        }
    }
    let mut conversion = prepare(&exact(), "x.csv", Clock::Counter, Clock::Monotonic);
    let (values, mut output, mut expected) = (ticks(40_000), Vec::new(), Vec::new());
    let input = integers(&values);
    let input = Trickle(&input, ChaCha8Rng::seed_from_u64(2));
    conversion.convert_npy(input, &mut output).unwrap();
    conversion.convert_slice(&values, &mut expected).unwrap();
    assert!(rows(&output) == expected && expected.len() == values.len());
}

/// Adds the values on both sides of every place between `low` and `high` where the `answer` changes.
fn add_edges<T: PartialEq>(
    (low, high): (i128, i128),
    answer: &mut impl FnMut(i128) -> T,
    values: &mut Vec<i128>,
) {
    if answer(low) == answer(high) {
        return;
    }
    if high - low == 1 {
        values.extend(low - 2..=high + 2);
        return;
    }
    add_edges((low, low.midpoint(high)), answer, values);
    add_edges((low.midpoint(high), high), answer, values);
}

#[test]
fn an_array_gets_the_values_bounds_and_refusals_of_text_around_every_event() {
    let faults = Machine::with(&[
        (500, Fault::Steer { ppb: 100_000.0 }),
        (1200, Fault::Step(-300 * MILLISECOND)),
        (2000, Fault::Stall(200 * MILLISECOND)),
        (2600, Fault::Step(SECOND)),
        (3300, Fault::CounterJump(-240_000_000)),
    ]);
    let slow = Machine {
        hz: 24e6,
        declared_hz: 24e6,
        arm_bits: Some(56),
        ..Machine::with(&[(2000, Fault::Suspend(SECOND))])
    };
    let mut random = ChaCha8Rng::seed_from_u64(3);
    for machine in [faults, slow] {
        let scratch = Scratch::with_recording(&machine);
        for (from, to) in [
            (Clock::Counter, Clock::Realtime),
            (Clock::Counter, Clock::Monotonic),
            (Clock::Monotonic, Clock::Realtime),
            (Clock::Realtime, Clock::Boottime),
            (Clock::Realtime, Clock::Counter),
            (Clock::MonotonicRaw, Clock::Realtime),
            (Clock::Realtime, Clock::Perf),
        ] {
            let mut conversion = prepare(&scratch, "x.mcap", from, to);
            let ends = readings_at(&machine, from, &[100, 3900]);
            let step = (ends[1] - ends[0]) / 2000;
            let grid: Vec<i128> = (-200..2200).map(|index| ends[0] + index * step).collect();
            let mut values = grid.clone();
            let mut bound =
                |value: i128| Some(conversion.convert(&value.to_string()).ok()?.bound_ns);
            for &[low, high] in grid.array_windows() {
                add_edges((low, high), &mut bound, &mut values);
            }
            values.shuffle(&mut random);
            let mut bounded = 0;
            for value in values {
                let mut rows = Vec::new();
                let in_bulk = conversion.convert_slice(&[value], &mut rows);
                match (conversion.convert(&value.to_string()), in_bulk) {
                    (Ok(routed), Ok(())) => {
                        let expected = [routed.value.0, routed.bound_ns.map_or(-1, i128::from)];
                        assert_eq!(rows[0].map(i128::from), expected, "{from} to {to}: {value}");
                        bounded += usize::from(routed.bound_ns.is_some());
                    }
                    (Err(refusal), Err(Error::At { place, cause })) => {
                        assert_eq!(
                            (place, cause.to_string()),
                            (Place::Index(0), refusal.to_string())
                        );
                    }
                    other => panic!("{from} to {to}: {value}: {other:?}"),
                }
            }
            assert!(bounded > 1000, "{from} to {to}: {bounded}");
        }
    }
}
