//! Tests of live models that need root.

use clockcorr_tests::{
    SECOND,
    json::{Report, int},
    live::compile,
    run::{Scratch, own_program, wait_until},
};

#[test]
#[ignore = "needs root, gcc: cargo xtask test live"]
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

#[test]
#[ignore = "needs root, gcc: cargo xtask test live"]
fn a_reader_goes_by_its_own_time_namespace_or_refuses_where_that_is_hidden() {
    let scratch = Scratch::default();
    let _watch = super::publisher::publish(&scratch);
    // It gives the children of a process a namespace that the process itself is not in.
    scratch.write(
        "early.c",
        r#"#define _GNU_SOURCE
        #include <sched.h>
        #include <stdio.h>
        __attribute__((constructor)) static void run(void) {
            unshare(CLONE_NEWTIME);
            FILE *offsets = fopen("/proc/self/timens_offsets", "w");
            fputs("monotonic 9000 0", offsets);
            fclose(offsets);
        }"#,
    );
    scratch
        .shell("gcc -shared -fPIC early.c -o early.so")
        .exits(0);
    let c_logger = compile(&scratch, "clockcorr/examples/logger.c", "");
    let foreign_proc =
        r#"unshare -m sh -c 'unshare -p -f mount -t proc proc /proc; exec "$0" page'"#;
    for logger in [c_logger, own_program("example-logger")] {
        for hide in ["env LD_PRELOAD=./early.so", foreign_proc] {
            let script = format!(
                "unshare -T -f --monotonic 300 {hide} '{}' page",
                logger.display()
            );
            scratch.shell(&script).exits(1);
        }
    }

    let reader = compile(&scratch, "tests/readers/live_reader.c", "");
    let script = format!(
        "echo 1 0 | LD_PRELOAD=./early.so '{}' page | tail -n 1",
        reader.display()
    );
    wait_until("it converts", || {
        let ran = scratch.shell(&script);
        let numbers: Vec<i64> = ran.stdout.split_whitespace().flat_map(str::parse).collect();
        let [error, ns, .., before, after] = numbers[..] else {
            panic!("{ran:?}")
        };
        assert!(
            error != 0 || (before - SECOND..after + SECOND).contains(&ns),
            "{ran:?}"
        );
        error == 0
    });
}
