//! `convert --column`, which rewrites one column of a table or a log.

use clockcorr_tests::{json::float, run::Scratch};

use crate::{common::exact, recording::pairs};

#[test]
fn a_column_is_rewritten_and_every_other_byte_is_left_alone() {
    let scratch = exact();

    for (column, template) in [
        (
            "2",
            &b"\xef\xbb\xbfid,tsc,note\r\n1, \"@\" ,\"a,\r\nb,3000000000\"\r\n\
               2,,caf\xe9\r\n\r\n3,@"[..],
        ),
        (
            "TSC",
            b"A title\n\"x;y\";tsc\n\"two\nlines\";@\n# 3000000000;3000000000\n",
        ),
        (
            "3",
            b"# tracer\n   bash-12  [001]   @: event: a=3000000000, b\n\tsh [000]\t@:\n",
        ),
        ("1", b"@\tx y\n@\n"),
        ("b", b"a,b\r\"x\ny\",@\r2,@\r"),
        (
            "2",
            b"id,tsc\n--,---\n// no \"row\n%CPU,@\n//share,=\"@\"\nid,tsc\n3,@\n",
        ),
        ("tsc", b"id,tsc\n1,@\ntsc,id\n@,3000000000\n"),
        ("tsc", b"name tsc text\n\"a b\" @ \"open\nc @ x\n"),
        ("3", b"\"a b\" @ 3000000000\n"),
        ("1", b"@ start\n@ copied 10%\r3000000000 bytes\r\n@ end\n"),
        ("1", b"@,x\n@,y\r@,z\r"),
        ("2", b"a,@\nb\rc,@\n"),
        ("ts", b"# exported\nts,x\r@,a\r@,b\r"),
        ("2", b"Host 192.168.100.200\nRun 2024_001\na @\n"),
        ("2", b"Samples,\"1,000,000\"\nev,ts\na,@\n"),
        ("2", b"CPUs,\"0,1\"\nev,ts\na,@\n"),
        ("2", b"\"id\";\"ts\";\"v\"\n\"a\";@;\"3,14\"\n"),
        ("3", b"id,msg,ts\n1,\"a\nb\",@\n2,c,@\n"),
    ] {
        let with = |value: &str| {
            template
                .split(|&byte| byte == b'@')
                .collect::<Vec<_>>()
                .join(value.as_bytes())
        };
        scratch.write("in", with("3000000000"));
        scratch
            .shell(&format!(
                "clockcorr convert x.csv --from counter --to mono \
                 --column {column} <in >out"
            ))
            .exits(0);
        assert_eq!(
            scratch.read("out"),
            with("1001500000000"),
            "{}",
            scratch.text("out")
        );
    }
    let convert = |column: &str, text: &str| {
        scratch.pipe(
            &format!("convert x.csv --from counter --to mono --column {column}"),
            text,
        )
    };
    for (header, row) in [("", "a;3.000.000.000"), ("id;ts\n", "a;300 000 000")] {
        let ran = convert("2", &format!("{header}{row}\n"));
        assert!(
            ran.exits(0).starts_with(&format!("{header}a;100")),
            "{ran:?}"
        );
    }
    convert("2", "a,3000000000\nb\n").refuses(&["line 2", "no column 2"]);
    convert("2", "a 3000000000 b,3000000002\n").refuses(&["--delimiter"]);
    convert("2", "a,1.5E+9\n").refuses(&["line 1", "lost digits"]);
    convert("b", "a,b\n\"x,3000000000\ny,3000000000\n").refuses(&["line 2", "never closed"]);
    convert("a", "a,b\n3000000000,\"x\n3000000000,\"y\"\n").refuses(&["line 2", "never closed"]);
    convert("b", "a;b\nx;3000000000,5\n").refuses(&["line 2", "decimal mark"]);
    convert("b", "a;b\nx;3.000.000.000\ny;300.000\n").refuses(&["line 3", "points"]);
    convert("b", "a,b\nx,2027-01-01T00:00:00Z\n").refuses(&["line 2", "--from realtime"]);
    convert("1", "3000000000,a\n#N/A,b\n").refuses(&["line 2", "#N/A"]);
    convert("when", "a,b\n1,2\n").refuses(&["no line has"]);
}

/// The converted counter is as good a counter: it is the clock, at 1 GHz.
#[test]
fn whatever_is_read_as_a_table_has_its_column_rewritten() {
    let scratch = Scratch::default();
    scratch.write("clean.csv", pairs::clean());
    let rewritten = |bytes: &[u8]| {
        scratch.write("in", bytes);
        let convert =
            "clockcorr convert clean.csv --from counter --to mono --column counter <in >out";
        let ran = scratch.shell(convert);
        assert_eq!(
            ran.code,
            Some(0),
            "{} for {}",
            ran.stderr,
            String::from_utf8_lossy(&bytes[..200])
        );
        scratch.report("out")
    };
    let expected = rewritten(pairs::clean().as_bytes());
    assert!((float(&expected.segments("monotonic")[0]["hz"]) - 1e9).abs() < 100.0);
    for bytes in pairs::spellings() {
        assert!(
            rewritten(&bytes) == expected,
            "{}",
            String::from_utf8_lossy(&bytes[..200])
        );
    }
}

#[test]
fn a_quote_that_is_never_closed_is_refused_at_the_limit() {
    let script = r#"ulimit -v 500000; { echo '3000000000,"'; yes '""' || :; } |
        clockcorr convert x.csv --from counter --to mono --column 1"#;
    exact().shell(script).refuses(&["line 1", "never closed"]);
}
