//! What only root can set up.

use clockcorr_tests::{
    json::{Report, int},
    live::compile,
    run::{Scratch, own_program},
};

#[test]
#[ignore = "needs root: cargo xtask test live"]
fn publishers_and_readers_in_other_time_namespaces_agree_with_their_own_clocks() {
    let scratch = Scratch::default();
    let reader = compile(&scratch, "tests/readers/live_reader.c", "");
    let script = format!(
        "unshare --time --monotonic 5000 --boottime 70000 clockcorr watch --backend user -d 2m \
            --publish page >/dev/null & trap 'kill $!' EXIT
        until [ -e page ]; do sleep 0.1; done
        unshare --time --monotonic 300 --boottime 900 --fork '{}' page '{}' 'sleep 1'",
        own_program("witness").display(),
        reader.display()
    );
    let result = Report::parse(scratch.shell(&script).exits(0).as_bytes());
    for name in ["own", "rust", "c"] {
        let own = &result[name];
        assert!(own["faults"] == 0 && int(&own["converted"]) > 0, "{own}");
    }
}
