//! `clockcorr.h`, compiled.

use clockcorr_tests::{
    live::{Reader, compile},
    run::{Ran, Scratch},
};

use super::{assert_logs, page, publisher};

const SANITIZED: &str = "-std=c99 -fsanitize=undefined -fno-sanitize-recover";

#[test]
#[ignore = "needs gcc: cargo xtask test readers"]
fn the_header_does_all_that_the_library_does_with_a_page() {
    let scratch = Scratch::default();
    let program = compile(&scratch, "tests/readers/live_reader.c", SANITIZED);
    let open = |page: &_| Reader::in_c(&program, page);
    page::assert_layout_is_read(&open);
    page::assert_strangers_are_refused(&open);
    page::assert_damage_is_survived(&open);
    page::assert_damaged_bounds_are_refused(&open);
    publisher::assert_bounds_are_checked(&open);
    publisher::assert_restarts_are_followed(&open);
    publisher::assert_repairs_are_followed(&open);
}

#[test]
#[ignore = "needs gcc: cargo xtask test readers"]
fn the_logger_runs_as_c_and_as_cpp_and_beside_an_exported_model() {
    let scratch = Scratch::with_recording(&clockcorr_tests::sim::Machine::default());
    scratch.run("export x.mcap --format c -o model.h").exits(0);
    let _watch = publisher::publish(&scratch);
    for flags in [
        "-std=c11 -D_POSIX_C_SOURCE=200809L",
        "-x c++ -std=c++11",
        "-include model.h -Wno-conversion",
    ] {
        let logger = compile(&scratch, "clockcorr/examples/logger.c", flags);
        assert_logs(|| Ran::of(scratch.program(&logger).arg("page")));
    }
}

#[test]
#[ignore = "needs gcc: cargo xtask test readers"]
fn a_bus_error_that_is_not_about_a_page_is_passed_on() {
    let scratch = Scratch::default();
    let _watch = publisher::publish(&scratch);
    let program = compile(&scratch, "tests/readers/bus_error.c", "");
    assert_eq!(Ran::of(scratch.program(&program).arg("page")).code, None);
    Ran::of(scratch.program(&program).args(["page", "handled"])).exits(7);
    let once = Ran::of(scratch.program(&program).args(["page", "once"]));
    assert_eq!((once.code, once.stdout.as_str()), (None, "reported\n"));
}
