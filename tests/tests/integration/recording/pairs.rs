//! Pairs tables as people save them.

use clockcorr::{Clock, Error, Model, ReadError, TableOptions, Ticks};
use clockcorr_tests::{
    json::{Report, assert_mentions, float, int, items, time_at},
    run::Scratch,
    sim::{Fault, Machine},
};

/// A 24 MHz counter on two CPUs, read every 5 ms.
fn rows() -> Vec<[u64; 4]> {
    let row = |index: u64| {
        let time = 1_700_000_000_123_456_789 + index * 5_000_000;
        [
            1_135_430_000_017 + index * 120_000,
            time - 40 - index % 7,
            time + 45 + index % 11,
            index % 2,
        ]
    };
    (0..200).map(row).collect()
}

fn table(header: &str, row: impl Fn([u64; 4]) -> String) -> String {
    [header.to_owned()]
        .into_iter()
        .chain(rows().into_iter().map(row))
        .map(|line| line + "\n")
        .collect()
}

pub fn clean() -> String {
    table(
        "counter,before_ns,after_ns,cpu",
        |[counter, before, after, cpu]| format!("{counter},{before},{after},{cpu}"),
    )
}

fn report(bytes: &[u8]) -> Result<Report, String> {
    let model = Model::read(bytes, &TableOptions::default()).map_err(|error| error.to_string())?;
    Ok(Report::parse(model.report_json().as_bytes()))
}

fn grouped(value: u64, separator: &str) -> String {
    let digits = value.to_string();
    let groups = digits
        .as_bytes()
        .rchunks(3)
        .rev()
        .map(|group| str::from_utf8(group).unwrap());
    groups.collect::<Vec<_>>().join(separator)
}

/// The clean table, in each of the ways that people and programs save it.
pub fn spellings() -> Vec<Vec<u8>> {
    let clean = clean();
    let (header, body) = clean.split_once('\n').unwrap();
    let (even, odd): (Vec<_>, Vec<_>) = body.lines().partition(|line| line.ends_with('0'));
    let utf16 = |mark: &str, order: fn(u16) -> [u8; 2]| {
        format!("{mark}{clean}")
            .encode_utf16()
            .flat_map(order)
            .collect::<Vec<u8>>()
    };
    let texts = [
        clean.replace(',', ";"),
        clean.replace(',', "\t"),
        clean.replace(',', "   "),
        clean.replace(',', " , "),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        clean.replace('\n', ",\n,,,\n\n"),
        clean.trim_end().to_owned(),
        format!("```csv\n{clean}```\n"),
        format!("\u{feff}{clean}"),
        format!("Counter and time_ns of board 7\n\n# made by hand, \"quickly\n{clean}# end\n"),
        format!("sep=;\n{}", clean.replace(',', ";")),
        format!("{}\n{body}", header.to_uppercase()),
        format!(
            "{header}\n{}\n{header}\n{}\n",
            odd.join("\n"),
            even.join("\n")
        ),
        table(
            "CPU,note,After (ns),Before ns,Counter",
            |[counter, before, after, cpu]| {
                format!("{cpu},\"=1+1, \"\"a\"\"\nb\",{after},{before},{counter}")
            },
        ),
        format!(
            "// board 7\n% exported\n{header}\n---,---,---,---\n{body}\"# end, at last\",,,\n\x1a"
        ),
        table(header, |[counter, before, after, cpu]| {
            format!("\"{}\",{before},{after},{cpu}", grouped(counter, ","))
        }),
        table(header, |[counter, before, after, cpu]| {
            format!("=\"{counter}\",=\"{before}\",=\"{after}\",{cpu}")
        }),
        table(&header.replace(',', ";"), |row| {
            row.map(|value| grouped(value, ".")).join(";")
        }),
        table(header, |[counter, before, after, cpu]| {
            format!("{counter:#x},{before:#X},\"{after}\",{cpu}.0")
        }),
    ];
    let latin_1 = table("counter;before_ns;after_ns;cpu;café", |row| {
        row.map(|value| grouped(value, " ")).join(";")
    });
    let encoded = [
        utf16("\u{feff}", u16::to_le_bytes),
        utf16("\u{feff}", u16::to_be_bytes),
        latin_1
            .chars()
            .map(|character| u8::try_from(character).unwrap())
            .collect(),
    ];
    texts
        .map(String::into_bytes)
        .into_iter()
        .chain(encoded)
        .collect()
}

#[test]
fn every_ordinary_spelling_gives_the_report_of_the_clean_table() {
    let expected = report(clean().as_bytes()).unwrap();
    assert!((float(&expected.segments("monotonic")[0]["hz"]) - 24e6).abs() < 0.1);
    for bytes in spellings() {
        assert!(
            report(&bytes).as_ref() == Ok(&expected),
            "{:?} for {}",
            report(&bytes).err(),
            String::from_utf8_lossy(&bytes[..200])
        );
    }
}

#[test]
fn what_is_ambiguous_or_has_lost_digits_is_refused_with_its_line() {
    let third = |row: &str| format!("counter,time_ns\n100,100\n{row}\n900,900\n");
    let rounded = table("counter,time_ns", |[counter, before, ..]| {
        format!("{counter},{}", before / 10_000 * 10_000)
    });
    for (text, parts) in [
        (third("1.13543E+12,500"), ["line 3", "lost digits"]),
        (third("500,1.234"), ["line 3", "thousands separator"]),
        (third("500,12.000000500"), ["line 3", "seconds"]),
        (third("1f4,500"), ["line 3", "0x"]),
        (third("#REF!,500"), ["line 3", "#REF!"]),
        (third("500"), ["line 3", "missing"]),
        (third("1,500,500"), ["line 3", "3 cells"]),
        (third("-5,500"), ["line 3", "out of range"]),
        (
            "counter,before_ns,after_ns\n1,9,8\n".to_owned(),
            ["line 2", "earlier than"],
        ),
        (
            "counter,time_ns,Counter\n".to_owned(),
            ["line 1", "two columns"],
        ),
        (
            "counter,time_ns,note\n1,1,\"a\n2,2,b\n3,3,\"c\"\n".to_owned(),
            ["line 2", "never closed"],
        ),
        (rounded, ["line 2", "spreadsheet"]),
    ] {
        assert_mentions(&report(text.as_bytes()).unwrap_err(), &parts);
    }
}

#[test]
fn a_program_can_tell_the_causes_of_a_refusal_apart() {
    let refusal = |text: &str| Model::read(text.as_bytes(), &TableOptions::default()).unwrap_err();
    assert!(matches!(
        refusal("# nothing\n").root(),
        Error::Read(ReadError::Empty)
    ));
    assert!(matches!(
        refusal("a,b\n").root(),
        Error::Read(ReadError::NoHeader { first_line, .. }) if first_line == "a,b"
    ));
    assert!(matches!(
        refusal("PERFILE2").root(),
        Error::Read(ReadError::PerfData)
    ));
    assert!(matches!(
        refusal("counter,time_ns\n").root(),
        Error::Read(ReadError::TooFewRows { rows: 0, .. })
    ));
    assert!(matches!(
        refusal("counter,time_ns\n1,1\n1,2\n").root(),
        Error::Read(ReadError::NoAdvance)
    ));
    let unclosed = refusal("counter,time_ns\n1,1\n2,\"2\n3,3\n");
    assert!(unclosed.to_string().starts_with("line 3: "), "{unclosed}");
}

#[test]
fn without_brackets_the_bound_is_called_an_estimate() {
    let scratch = Scratch::default();
    scratch.write(
        "x.csv",
        table("counter,time_ns", |[counter, before, ..]| {
            format!("{counter},{before}")
        }),
    );
    let report = scratch.report("x.csv --clock realtime");
    assert!(
        report["capture"]["bounds_estimated"] == true && report.segments("realtime").len() == 1
    );
    assert_mentions(scratch.run("report x.csv").exits(0), &["estimate"]);
    assert_mentions(
        &scratch
            .run("convert x.csv --from counter --to mono 1135430120017")
            .stderr,
        &["estimates"],
    );
}

#[test]
fn a_short_counter_is_unwrapped_only_when_its_width_is_given() {
    let scratch = Scratch::default();
    let wrapped = |bits: u32| {
        table(
            "counter,before_ns,after_ns",
            move |[counter, before, after, _]| {
                format!("{},{before},{after}", counter % (1 << bits))
            },
        )
    };
    scratch.write("x.csv", wrapped(22));
    assert_mentions(
        scratch.report("x.csv").finding("counter jumped"),
        &["--counter-bits"],
    );
    let report = scratch.report("x.csv --counter-bits 22");
    report.assert_healthy();
    assert!((float(&report.segments("monotonic")[0]["hz"]) - 24e6).abs() < 0.1);
    scratch
        .run("convert x.csv --counter-bits 22 --from counter --to mono 5")
        .refuses(&["ambiguous", "wrapped"]);
    scratch
        .run("report x.csv --counter-bits 16")
        .refuses(&["does not fit in 16 bits"]);

    // At 25 bits it wraps once, so each value still stands for one moment.
    let mut options = TableOptions::default();
    options.counter_bits = Some(25);
    let converter = Model::read(wrapped(25).as_bytes(), &options)
        .unwrap()
        .converter(Clock::Monotonic, None)
        .unwrap();
    assert!(rows()[199][0] % (1 << 25) < rows()[0][0] % (1 << 25));
    for [counter, before, after, _] in rows() {
        let time = converter.time(Ticks(counter % (1 << 25))).unwrap().value;
        assert!((before..=after).contains(&time.0.unsigned_abs()));
        assert_eq!(
            converter.counter(time).unwrap().value.0,
            counter % (1 << 25)
        );
    }
}

#[test]
fn a_gzipped_input_gives_the_report_of_what_it_holds() {
    let scratch = Scratch::with_recording(&Machine::default());
    let script =
        "clockcorr export x.mcap --format csv -o x.csv.gz; gunzip -k x.csv.gz; gzip -k x.mcap
        head -c 3000 x.csv.gz > cut.gz";
    scratch.shell(script).exits(0);
    for name in ["x.csv", "x.mcap"] {
        assert_eq!(
            scratch.report(&format!("{name}.gz")).0,
            scratch.report(name).0
        );
    }
    scratch
        .run("report cut.gz")
        .refuses(&["cannot unpack cut.gz"]);
}

#[test]
fn an_exported_table_reads_back_to_the_same_lines() {
    let scratch = Scratch::default();
    scratch.write(
        "x.mcap",
        Machine::with(&[(2000, Fault::Steer { ppb: 100_000.0 })]).recording(),
    );
    let recorded = scratch.report("x.mcap");
    for clock in ["monotonic", "perf"] {
        scratch
            .run(&format!(
                "export x.mcap --format csv --clock {clock} -o x.csv"
            ))
            .exits(0);
        let table = scratch.report(&format!("x.csv --clock {clock}"));
        // A table says nothing of the kernel, so its bounds are wider, and its lines lie within both.
        assert_eq!(table.segments(clock).len(), recorded.segments(clock).len());
        for (own, original) in table.segments(clock).iter().zip(recorded.segments(clock)) {
            for key in ["counter_start", "counter_end"] {
                let counter = int(&original[key]);
                let apart = (time_at(own, counter) - time_at(original, counter)).abs();
                assert!(2 * apart <= int(&original["bound_ns"]), "{own} {original}");
                // That is 50 ms.
                assert!(
                    (int(&own[key]) - counter).abs() < 120_000_000,
                    "{own} {original}"
                );
            }
        }
        assert_eq!(
            items(&table["events"]).len(),
            usize::from(clock == "monotonic")
        );
    }
    scratch
        .run("export x.mcap --format csv --clock tai")
        .refuses(&["no samples of tai"]);
}

#[test]
fn end_brackets_that_span_a_whole_short_table_are_no_jump() {
    let scratch = Scratch::default();
    let (narrow, early, late) = ([20, 20], [170_000, 20], [20, 120_000]);
    for count in [3, 5, 6, 8] {
        for ends in [[early, late], [late, early], [late, narrow]] {
            let row = |index: u64| {
                let time = 1_000_000_000_000 + index * 7_500;
                let [before, after] = match index {
                    0 => ends[0],
                    _ if index == count - 1 => ends[1],
                    _ => narrow,
                };
                format!("{},{},{}\n", time * 5 / 2, time - before, time + after)
            };
            let rows: String = (0..count).map(row).collect();
            scratch.write("x.csv", format!("counter,before_ns,after_ns\n{rows}"));
            let report = scratch.report("x.csv");
            assert!(items(&report["events"]).is_empty(), "{rows}");
        }
    }
}

#[test]
fn text_in_an_encoding_that_is_not_read_is_refused_with_that_cause() {
    let scratch = Scratch::default();
    scratch.write("clean.csv", clean());
    let unmarked =
        |bytes_of: fn(u16) -> [u8; 2]| clean().encode_utf16().flat_map(bytes_of).collect();
    let no_break_spaces =
        b"counter;time_ns\n3\xa0000\xa0000\xa0000;1000\n3\xa0000\xa0001\xa0000;2000\n";
    for (bytes, cause) in [
        (
            unmarked(u16::to_le_bytes),
            "UTF-16 without a byte order mark",
        ),
        (
            unmarked(u16::to_be_bytes),
            "UTF-16 without a byte order mark",
        ),
        (no_break_spaces.to_vec(), "not UTF-8"),
    ] {
        scratch.write("in", &bytes);
        scratch.run("report in").refuses(&[cause, "as UTF-8"]);
        for column in ["counter", "1"] {
            let convert = format!("convert clean.csv --from counter --to mono --column {column}");
            let ran = scratch.pipe(&convert, &bytes);
            assert!(
                ran.code == Some(2) && ran.stderr.contains(cause),
                "{column}: {}",
                ran.stderr
            );
        }
    }
}
