//! Live models on this machine. `page` and `publisher` hold for either reader: here they are run
//! with the library, and in `readers` with `clockcorr.h`.

mod capture;
mod page;
mod publisher;
mod readers;

use std::{path::Path, thread, time::Duration};

use clockcorr::{Clock, LiveError, LiveModel, Nanos, Ticks};
use clockcorr_tests::{
    SECOND,
    live::{CLOCKS, Reader, Stamp, read_clock},
    run::{Ran, Scratch, own_program, wait_until},
};

/// Opens a page.
type Open<'a> = &'a dyn Fn(&Path) -> Result<Reader, LiveError>;

/// Waits until a new stamp of each clock has got a measured bound, which must hold. A machine that
/// stalls may refuse some.
#[track_caller]
fn assert_follows_the_clocks(reader: &mut Reader) {
    wait_until("a stamp of each clock is measured", || {
        let stamps = CLOCKS.map(Stamp::now);
        thread::sleep(Duration::from_millis(300));
        for stamp in stamps {
            match reader.time(stamp.clock, stamp.ticks) {
                Ok(time) if !time.extrapolated => {
                    assert!(
                        stamp.miss(time.value) <= time.bound_ns,
                        "{stamp:?} {time:?}"
                    );
                }
                _ => return false,
            }
        }
        true
    });
}

/// Runs a logger until it gives each of its five events a time, which must be of that run.
#[track_caller]
fn assert_logs(mut run: impl FnMut() -> Ran) {
    wait_until("the logger converts its stamps", || {
        let (before, ran, after) = (
            read_clock(Clock::Realtime),
            run(),
            read_clock(Clock::Realtime),
        );
        let time = |line: &str| {
            Some(Nanos(
                line.split_once(" +-")?.0.replace('.', "").parse().ok()?,
            ))
        };
        let times: Vec<Nanos> = ran.exits(0).lines().filter_map(time).collect();
        assert!(
            times.is_sorted() && times.iter().all(|time| (before..after).contains(time)),
            "{ran:?}"
        );
        times.len() == 5
    });
}

#[test]
fn a_model_of_the_processs_own_follows_every_clock_and_refuses_the_rest() {
    let before = LiveModel::counter();
    let mut reader = Reader::Rust(LiveModel::start().unwrap());
    assert_follows_the_clocks(&mut reader);
    for ticks in [before, Ticks(1), Ticks(u64::MAX)] {
        wait_until("it is refused", || {
            reader.time(Clock::Monotonic, ticks).unwrap_err() == LiveError::OutOfRange
        });
    }
    assert_eq!(
        reader.time(Clock::Perf, LiveModel::counter()),
        Err(LiveError::NoSuchClock)
    );
}

#[test]
fn threads_that_convert_across_refreshes_never_go_backwards() {
    let model = LiveModel::start().unwrap();
    let convert = || {
        let mut first = None;
        let mut latest = Nanos(0);
        while first.is_none_or(|first: Nanos| latest.0 - first.0 < SECOND / 2) {
            if let Ok(time) = model.time(Clock::Monotonic, LiveModel::counter()) {
                assert!(time.value >= latest, "{time:?} after {latest}");
                latest = time.value;
                first.get_or_insert(latest);
            }
        }
    };
    thread::scope(|scope| {
        scope.spawn(convert);
        scope.spawn(convert);
    });
}

#[test]
fn the_logger_runs_on_a_model_of_its_own_and_on_a_page() {
    let scratch = Scratch::default();
    let logger = || scratch.program(own_program("example-logger"));
    assert_logs(|| Ran::of(&mut logger()));
    let _watch = publisher::publish(&scratch);
    assert_logs(|| Ran::of(logger().arg("page")));
}

#[test]
fn the_library_reads_the_released_layout() {
    page::assert_layout_is_read(&Reader::in_rust);
}

#[test]
fn the_library_refuses_a_file_that_is_no_page_of_this_boot() {
    page::assert_strangers_are_refused(&Reader::in_rust);
}

#[test]
fn the_library_survives_any_damage() {
    page::assert_damage_is_survived(&Reader::in_rust);
}

#[test]
fn the_library_refuses_a_damaged_bound() {
    page::assert_damaged_bounds_are_refused(&Reader::in_rust);
    publisher::assert_bounds_are_checked(&Reader::in_rust);
}

#[test]
fn the_library_follows_a_publisher_through_deaths_and_restarts() {
    publisher::assert_restarts_are_followed(&Reader::in_rust);
}

#[test]
fn the_library_follows_a_page_that_is_destroyed_and_published_again() {
    publisher::assert_repairs_are_followed(&Reader::in_rust);
}
