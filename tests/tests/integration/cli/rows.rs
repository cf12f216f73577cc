//! `convert` keeps the rows of a table or a list, and adds their bounds as a column.

use clockcorr_tests::json::{Report, int};

use crate::common::exact;

const CONVERT: &str = "convert x.csv --from counter --to mono";

#[test]
fn bounds_are_a_new_last_column_in_the_tables_own_style() {
    let scratch = exact();
    let json = scratch.run(&format!("{CONVERT} --format json 3000000000"));
    let bound = int(&Report::parse(json.exits(0).as_bytes())["bound_ns"]).to_string();
    // `@` is a time inside the input and `&` its bound, `~` is a time beyond, and `<>` surround what is added.
    for (column, template) in [
        ("ts", "ts,v<,b>\n@,1<,&>\n,2<,>\n~,3<,>\n\n# end\n"),
        (
            "2",
            "\u{feff}Title;;\r\n;;\r\nv;ts;w<;b>\r\n1;;x<;>\r\n2;@;\"a;\r\nb\"<;&>\r\n3;@<;;&>",
        ),
        ("1", "ts\tv<\tb>\n\t3000000000<\t>\n@\t5<\t&>\n\t<\t>\n"),
        ("1", ",v<,b>\n@,a<,&>\n"),
        (
            "ts",
            "\"ts\",\"v\"<,\"b\">\n\"@\",\"1\"<,\"&\">\n\"\",\"2\"<,\"\">\n@,\"x\"<,&>\n",
        ),
        ("ts", "ts<,b>\n@<,&>\n\"\"<,\"\">\n<,>\n@<,&>\n"),
        ("1", "@<,&>\n<,>\n@<,&>\n"),
        ("2", "1,<,>\n2,@<,&>\n"),
        ("1", "# ts,v<,b>\n@,1<,&>\n"),
        ("ts", "id,ts<,b>\n#1,@<,&>\n# 2,3\n#note,here\n#4,~<,>\n"),
        ("ts", "id ts< b>\n#1 @< &>\n#2 0x4005d6 in main\n"),
        ("2", "#1,@<,&>\n#2,@<,&>\n"),
        ("ts", "ts by run\nv,ts<,b>\n1,@<,&>,\nv,ts<,b>\n2,@<,&>\n"),
        ("ts", "| v | ts <|b>|\n|---|---<|--->|\n| 1 | @ <|&>|\n"),
        ("1", "A short log of it\n@ some words< &>\n~ 7< \"\">\n"),
        ("ts", "ts,v<,b>\n"),
    ] {
        let parts = template.split(['<', '>']);
        let input: String = parts.clone().step_by(2).collect();
        let input = input.replace('@', "3000000000").replace('~', "6000000000");
        let expected = parts.collect::<String>().replace('&', &bound);
        let expected = expected
            .replace('@', "1001500000000")
            .replace('~', "1003000000000");
        let ran = scratch.pipe(
            &format!("{CONVERT} --column {column} --bound-column b"),
            input,
        );
        assert_eq!(ran.exits(0), expected);
    }
}

#[test]
fn a_heading_stays_text_and_a_bound_stays_under_it() {
    let scratch = exact();
    let convert = |heading: &str, table: &str| {
        scratch.pipe(
            &format!("{CONVERT} --column ts --bound-column={heading}"),
            table,
        )
    };
    for (heading, written) in [("+-ns", "'+-ns"), ("=1", "'=1"), ("a,\"b", "\"a,\"\"b\"")] {
        assert_eq!(
            convert(heading, "v,ts\n").exits(0),
            format!("v,ts,{written}\n")
        );
    }
    convert("b", "ts,B\n3000000000,1\n").refuses(&["already has a column"]);
    convert("b", "ts,v\n3000000000,x\n3000000000,y,z\n").refuses(&["line 3", "3 cells"]);
}

#[test]
fn a_lost_value_in_the_first_row_is_not_taken_for_the_header() {
    for table in ["ts\nNaN\n3000000000\n", "ts,v\n#DIV/0!,a\n3000000000,b\n"] {
        let ran = exact().pipe(&format!("{CONVERT} --column 1 --bound-column b"), table);
        ran.refuses(&["line 2", "not a timestamp"]);
    }
}

#[test]
fn an_empty_cell_of_a_list_keeps_its_line() {
    let scratch = exact();
    let list = "\n3000000000\n\"\"\n\r\n3000000002\n\n";
    assert_eq!(
        scratch.pipe(CONVERT, list).exits(0),
        "\n1001500000000\n\"\"\n\n1001500000001\n"
    );
    let ran = scratch.pipe(&format!("{CONVERT} --format json"), list);
    let is_missing = |line: &str| Report::parse(line.as_bytes())["output"].is_null();
    let missing: Vec<bool> = ran.exits(0).lines().map(is_missing).collect();
    assert_eq!(missing, [true, false, true, true, false]);
}
