//! Bundles: zip files of a recording and its reports.

use clockcorr_tests::{json::assert_mentions, run::Scratch, sim::Machine};

#[test]
fn a_bundle_reads_back_as_its_input_did() {
    let scratch = Scratch::with_recording(&Machine::eventful());
    scratch.run("export x.mcap --format csv -o x.csv").exits(0);
    for input in ["x.csv --clock tai --counter-hz 2.4G", "x.mcap"] {
        scratch.shell("rm -f x.zip").exits(0);
        let report = scratch.report(&format!("{input} --bundle x.zip"));
        assert_eq!(scratch.report(input), report);
        assert_eq!(scratch.report("x.zip"), report);
        assert_eq!(
            scratch
                .pipe("report - --format json", scratch.read("x.zip"))
                .report(),
            report
        );
    }
    let limited = scratch.report("x.csv --max-wander 300");
    assert_eq!(
        scratch.report("x.csv --max-wander 300 --bundle y.zip"),
        limited
    );
    assert_eq!(scratch.report("y.zip --max-wander 300"), limited);
    assert_mentions(
        scratch.run("diff x.zip x.mcap").exits(0),
        &["No differences"],
    );
    scratch
        .run("report x.mcap --bundle x.mcap")
        .refuses(&["it is an input"]);
}
