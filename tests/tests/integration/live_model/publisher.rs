//! `watch --publish`, and what readers see when the publisher or its page fails.

use std::{
    fs,
    os::unix::fs::{FileExt, PermissionsExt},
};

use clockcorr::{Clock, LiveError, LiveModel};
use clockcorr_tests::{
    json::assert_mentions,
    live::Reader,
    run::{Daemon, Scratch, wait_until},
};
use rustix::process::Signal;

use super::{Open, assert_follows_the_clocks};

const WATCH: &str = "watch --backend user --no-rtc -F 1";

/// Returns once `page` converts.
pub fn publish(scratch: &Scratch) -> Daemon {
    let watch = scratch.start(&format!("{WATCH} -o w --publish page"));
    wait_until("the page converts", || {
        let model = LiveModel::open(scratch.path("page"));
        model.is_ok_and(|model| model.time(Clock::Monotonic, LiveModel::counter()).is_ok())
    });
    watch
}

fn now(reader: &mut Reader) -> Option<LiveError> {
    reader.time(Clock::Monotonic, LiveModel::counter()).err()
}

pub fn assert_restarts_are_followed(open: Open) {
    let scratch = Scratch::default();
    let mut watch = publish(&scratch);
    let mut reader = open(&scratch.path("page")).unwrap();
    let early = LiveModel::counter();
    assert_follows_the_clocks(&mut reader);

    watch.signal(Signal::STOP);
    wait_until("it is stale", || {
        reader.time(Clock::Monotonic, early) == Err(LiveError::Stale)
    });
    watch.signal(Signal::CONT);
    assert_follows_the_clocks(&mut reader);

    watch.end(Signal::KILL);
    wait_until("it is stale", || now(&mut reader) == Some(LiveError::Stale));
    let watch = publish(&scratch);
    assert_follows_the_clocks(&mut reader);

    watch.end(Signal::TERM);
    assert_eq!(now(&mut reader), Some(LiveError::Stale));
    // As systemd does with the unit's folder.
    fs::remove_file(scratch.path("page")).unwrap();
    assert_eq!(now(&mut reader), Some(LiveError::Stale));
    let _watch = publish(&scratch);
    assert_follows_the_clocks(&mut reader);
}

/// The lines' own checks must stay those that the first readers of version 1 compute.
pub fn assert_bounds_are_checked(open: Open) {
    let scratch = Scratch::default();
    let _watch = publish(&scratch);
    let mut reader = open(&scratch.path("page")).unwrap();
    let mut stamp = LiveModel::counter();
    wait_until("a stamp has a measured bound", || {
        let time = reader.time(Clock::Realtime, stamp);
        if time.is_err() {
            stamp = LiveModel::counter();
        }
        time.is_ok_and(|time| !time.extrapolated)
    });

    let page = scratch.read("page");
    let word = |at: u64| {
        let bytes = page[usize::try_from(at).unwrap()..].first_chunk();
        u64::from_ne_bytes(*bytes.unwrap())
    };
    let file = fs::File::options().write(true).open(scratch.path("page"));
    let file = file.unwrap();
    for number in 0..word(128) {
        let entry = 256 + 256 * number;
        for line in [56, 96, 136, 176, 216].map(|offset| entry + offset) {
            let terms = [word(entry), word(line + 8), word(line + 16)];
            let check = terms.into_iter().fold(number, u64::wrapping_add);
            assert_eq!(word(line + 32), check);
        }
        file.write_all_at(&1u64.to_ne_bytes(), entry + 80).unwrap();
    }
    assert_eq!(reader.time(Clock::Realtime, stamp), Err(LiveError::Damaged));
}

pub fn assert_repairs_are_followed(open: Open) {
    let scratch = Scratch::default();
    let watch = publish(&scratch);
    let mut reader = open(&scratch.path("page")).unwrap();
    for harm in [
        ": >page",
        "echo other >page",
        "dd if=/dev/urandom of=page bs=256 count=8193 conv=notrunc",
        "rm page",
    ] {
        scratch.shell(harm).exits(0);
        wait_until("there is a new page", || {
            let _ = now(&mut reader);
            LiveModel::open(scratch.path("page")).is_ok()
        });
        assert_follows_the_clocks(&mut reader);
    }
    assert_mentions(
        &watch.end(Signal::TERM).stdout,
        &["page was removed or damaged"],
    );
}

#[test]
fn a_page_replaces_nothing_but_a_page_that_nobody_keeps() {
    let scratch = Scratch::default();
    let _watch = publish(&scratch);
    scratch
        .shell("printf c >notes; ln -s notes link; mkdir folder")
        .exits(0);
    for (target, cause) in [
        ("page", "another watch"),
        ("notes", "is not a page"),
        ("link", "not a plain file"),
        ("folder", "not a plain file"),
        ("/dev/null", "not a plain file"),
    ] {
        let ran = scratch.run(&format!("{WATCH} -d 1s -o other --publish {target}"));
        ran.refuses(&["cannot publish to", target, cause]);
    }
    assert_eq!(scratch.text("notes"), "c");
    assert_eq!(scratch.names(), ["folder", "link", "notes", "page", "w"]);
    assert_follows_the_clocks(&mut Reader::in_rust(&scratch.path("page")).unwrap());
}

#[test]
fn anyone_may_read_a_page_whatever_the_umask() {
    let scratch = Scratch::default();
    let script =
        format!("umask 077; $NOBODY clockcorr {WATCH} -d 200ms --publish page || [ $? = 1 ]");
    scratch.shell(&script).exits(0);
    let mode = fs::metadata(scratch.path("page"))
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(mode & 0o777, 0o644);
}
