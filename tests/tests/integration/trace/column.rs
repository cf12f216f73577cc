//! `convert --column`

use crate::common::exact;

#[test]
fn a_column_is_rewritten_and_every_other_byte_is_left_alone() {
    let scratch = exact();

    for (column, template) in [
        ("2", &b"\xef\xbb\xbfid,tsc,note\r\n1, \"@\" ,\"a,\r\nb,3000000000\"\r\n2,,caf\xe9\r\n\r\n3,@"[..]),
        ("TSC", b"A title\n\"x;y\";tsc\n\"two\nlines\";@\n# 3000000000;3000000000\n"),
        ("3", b"# tracer\n   bash-12  [001]   @: event: a=3000000000, b\n\tsh [000]\t@:\n"),
        ("1", b"@\tx y\n@\n"),
    ] {
        let with =
            |value: &str| template.split(|&byte| byte == b'@').collect::<Vec<_>>().join(value.as_bytes());
        scratch.write("in", with("3000000000"));
        scratch
            .shell(&format!("clockcorr convert x.csv --from counter --to mono --column {column} <in >out"))
            .exits(0);
        assert_eq!(scratch.read("out"), with("1001500000000"), "{}", scratch.text("out"));
    }
    let refused = |column: &str, text: &str| {
        scratch.pipe(&format!("convert x.csv --from counter --to mono --column {column}"), text)
    };
    refused("2", "a,3000000000\nb\n").refuses(&["line 2", "no column 2"]);
    refused("2", "a 3000000000 b,3000000002\n").refuses(&["--delimiter"]);
    refused("2", "a,1.5E+9\n").refuses(&["line 1", "lost digits"]);
    refused("b", "a,b\r1,2\r").refuses(&["CR alone"]);
    refused("1", "3000000000,a\n#N/A,b\n").refuses(&["line 2", "#N/A"]);
    refused("when", "a,b\n1,2\n").refuses(&["no line has"]);
}
