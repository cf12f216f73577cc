//! No output replaces an input or a bundle, and an output's extension is honoured or refused.

use clockcorr_tests::run::Scratch;

use crate::common::tiny;

#[test]
fn no_output_replaces_an_input_or_a_bundle() {
    let scratch = Scratch::with_recording(&tiny());
    let set_up = "clockcorr export x.mcap --format csv -o pairs.csv; ln pairs.csv link.txt
        clockcorr report x.mcap --bundle old.zip; cp old.zip renamed; echo 3601.0 a >log; echo 3601.0 >list
        mkdir w p; cp x.mcap w; echo damaged >w/y.mcap; ln w/y.mcap part; echo PERFILE2 | tee p/data >p/data.0";
    scratch.shell(set_up).exits(0);
    let sums = || {
        scratch
            .shell("find -type f | sort | xargs cksum")
            .exits(0)
            .to_owned()
    };
    let before = sums();
    let (input, bundle) = ("it is an input", "it is a bundle");
    for (command, cause) in [
        ("report - -o pairs.csv <pairs.csv", input),
        ("report pairs.csv -o link.txt", input),
        ("report pairs.csv >>pairs.csv", input),
        ("report pairs.csv -o /dev/stdout >>pairs.csv", input),
        ("report w -o part", input),
        ("report x.mcap -o renamed", bundle),
        ("report x.mcap --bundle old.zip", bundle),
        ("report pairs.csv >>x.mcap", "it is a recording"),
        ("export - --format csv -o pairs.csv <pairs.csv", input),
        ("diff x.mcap pairs.csv -o link.txt", input),
        (
            "convert x.mcap --from mono --to wall -i list -o list",
            input,
        ),
        ("convert x.mcap --from mono --to wall -o list <list", input),
        ("convert x.mcap --from mono --to wall <list >>list", input),
        ("perf inject -i p -o p/data.0 --recording x.mcap", input),
        (
            "retime - --from mono --to wall -r x.mcap -o log <log",
            input,
        ),
        ("merge log@mono -r x.mcap >>log", input),
        ("merge log@mono -r x.mcap -o old.zip", bundle),
        ("record -d 100ms --backend user --force -o old.zip", bundle),
    ] {
        scratch
            .shell(&format!("clockcorr {command}"))
            .refuses(&[cause]);
    }
    assert_eq!(sums(), before);
    let again = "for round in 1 2; do
        clockcorr merge log@mono -r x.mcap -o merged.zip; clockcorr report w -o w/report.txt; done";
    scratch.shell(again).exits(0);
}

#[test]
fn an_outputs_extension_is_honoured_or_refused() {
    let scratch = Scratch::with_recording(&tiny());
    let convert = "convert x.mcap --from mono --to wall 3601.0";
    for (command, name, start) in [
        ("report x.mcap", "a.htm", "<!DOCTYPE"),
        ("report x.mcap", "a.json.gz", "{"),
        ("report x.mcap --format json", "out.txt", "{"),
        ("export x.mcap --format csv", "a.csv.GZ", "counter,"),
        ("diff x.mcap x.mcap", "b.json", "{"),
        (convert, "a.jsonl", "{\"input\""),
        (convert, "a.gz", "1800000001000000000"),
    ] {
        let show = if name.to_lowercase().contains(".gz") {
            "gunzip"
        } else {
            "cat"
        };
        let ran = scratch.shell(&format!("clockcorr {command} -o {name}; {show} <{name}"));
        assert!(ran.exits(0).starts_with(start), "{command} -o {name}");
    }
    let names = scratch.names();
    for (command, extension) in [
        ("report x.mcap -o", "pdf"),
        ("report x.mcap -o", "zip"),
        ("report x.mcap --bundle", "tar"),
        ("report x.mcap --bundle", "gz"),
        ("export x.mcap --format csv -o", "json"),
        ("export x.mcap --format perfetto -o", "zst"),
        ("diff x.mcap x.mcap -o", "html"),
        ("perf inject -i perf.data --recording x.mcap -o", "xz"),
        (&format!("{convert} -o"), "npz"),
    ] {
        let ran = scratch.run(&format!("{command} new.{extension}"));
        ran.refuses(&[&format!("cannot end in .{extension}")]);
    }
    assert_eq!(scratch.names(), names);
}
