//! Tests the real reader and writer of a live model's page under every interleaving and reordering
//! that loom can find.

use std::sync::{Arc, atomic::Ordering};

use loom::{
    sync::atomic::{AtomicU64, fence},
    thread,
};

use super::{
    BOUND_AT, Bound, ENTRY_WORDS, HEADER_WORDS, MULT_SHIFT, Memory, PageEntry, PageLine, Reason,
    SystemClock, reader, writer::Writer,
};
use crate::{
    base::{LiveError, Nanos, Ticks},
    conversion::Converted,
};

const CLOCK: SystemClock = SystemClock::Realtime;
const EXPIRES: Ticks = Ticks(10_000);

/// A ring of two entries, so that the third overwrites the first.
#[derive(Debug)]
struct Checked {
    words: Vec<AtomicU64>,
    /// What was last stored in each word, out of loom's sight. A store that changes nothing is left
    /// out: it gives a reader no new value, and would double the cases to try.
    latest: Vec<std::sync::atomic::AtomicU64>,
    counter: AtomicU64,
}

impl Checked {
    /// Each read takes the counter on by 100. The counter is no memory, and orders nothing by
    /// itself, but a read that gives more was made later.
    fn read_counter(&self) -> Ticks {
        Ticks(self.counter.fetch_add(100, Ordering::Relaxed))
    }

    fn time(&self, ticks: Ticks) -> Result<Converted<Nanos>, LiveError> {
        match reader::by_newest(self, CLOCK, ticks) {
            Some(converted) => Ok(converted),
            None => reader::by_history(self, CLOCK, ticks, || Ticks(9000)),
        }
    }
}

impl Memory for Checked {
    const ENTRIES: u64 = 2;

    fn load(&self, word: usize) -> u64 {
        self.words[word].load(Ordering::Relaxed)
    }

    fn store(&self, word: usize, value: u64) {
        if self.latest[word].swap(value, Ordering::Relaxed) != value {
            self.words[word].store(value, Ordering::Relaxed);
        }
    }

    fn fence(order: Ordering) {
        fence(order);
    }
}

/// An entry whose time is `base` at `start`, and goes up by one with each tick.
fn entry(start: u64, base: i64, bound_ns: u32) -> PageEntry {
    let line = PageLine {
        until: EXPIRES,
        base: Nanos(base),
        mult: 1 << MULT_SHIFT,
        bound: Bound {
            ns: bound_ns,
            growth: 1,
        },
    };
    PageEntry {
        start: Ticks(start),
        sampled: Ticks(0),
        expires: EXPIRES,
        run_first: 0,
        oldest: 0,
        reason: Reason::Unmeasured,
        lines: [line; _],
    }
}

/// Runs `write` beside `read`, on a page with one entry that starts at zero. `judge` gets both
/// results, and `is_seen` names outcomes that some interleaving must have.
fn check<W: 'static, R: 'static, const N: usize>(
    write: fn(&mut Writer<Checked>, &Checked) -> W,
    read: fn(&Checked) -> R,
    judge: fn(W, R) -> [bool; N],
) {
    let seen = Arc::new(std::sync::Mutex::new([false; N]));
    let own = Arc::clone(&seen);
    let mut model = loom::model::Builder::new();
    model.max_branches = 10_000;
    model.preemption_bound = Some(2);
    model.check(move || {
        let words = 0..HEADER_WORDS + 2 * ENTRY_WORDS;
        let page = Arc::new(Checked {
            words: words.clone().map(|_| AtomicU64::new(0)).collect(),
            latest: words.map(|_| 0.into()).collect(),
            counter: AtomicU64::new(100),
        });
        let mut writer = Writer::new(Arc::clone(&page));
        writer.append(&entry(0, 0, 1));
        let theirs = Arc::clone(&page);
        // Loom runs this thread first, and tries another order only where an access conflicts with
        // the last one before it. The writer loads some words before it stores them, which would
        // hide an earlier reader, so the writer is the one to go first.
        let reading = thread::spawn(move || read(&theirs));
        let written = write(&mut writer, &page);
        let outcomes = judge(written, reading.join().unwrap());
        for (seen, is_now) in own.lock().unwrap().iter_mut().zip(outcomes) {
            *seen |= is_now;
        }
    });
    assert_eq!(
        *seen.lock().unwrap(),
        [true; N],
        "an outcome never came about"
    );
}

#[test]
fn an_entry_that_is_being_written_or_overwritten_is_never_used() {
    check(
        |writer, _| {
            writer.append(&entry(100, 1_000_000, 2));
            writer.append(&entry(200, 2_000_000, 3));
        },
        |page| reader::by_newest(page, CLOCK, Ticks(500)),
        |(), result| {
            let result = result.map(|time| (time.value.0, time.bound_ns));
            let allowed = [
                None,
                Some((500, 1)),
                Some((1_000_400, 2)),
                Some((2_000_300, 3)),
            ];
            assert!(allowed.contains(&result), "{result:?}");
            allowed.map(|own| own == result)
        },
    );
}

#[test]
fn a_search_never_takes_a_half_written_ring_for_damage_or_for_history() {
    check(
        |writer, _| {
            writer.append(&entry(100, 1_000_000, 2));
            writer.append(&entry(200, 2_000_000, 3));
        },
        |page| reader::attempt(page, CLOCK, Ticks(50), || Ticks(9000)),
        |(), result| {
            let result = result.map(|own| own.map(|time| (time.value.0, time.bound_ns)));
            let allowed = [None, Some(Ok((50, 1))), Some(Err(LiveError::OutOfRange))];
            assert!(allowed.contains(&result), "{result:?}");
            allowed.map(|own| own == result)
        },
    );
}

#[test]
fn no_value_is_converted_by_the_old_line_once_it_belongs_to_the_new() {
    // Whichever of the two reads the counter first gets 100, and the other 200.
    check(
        |writer, page| writer.take_over(&entry(150, 1_000_000, 2), || page.read_counter().0 < 150),
        |page| {
            let ticks = page.read_counter();
            (ticks, page.time(ticks).map(|time| time.value.0))
        },
        |has_taken_over, (ticks, result)| {
            assert_eq!(ticks.0, if has_taken_over { 200 } else { 100 });
            let allowed = if has_taken_over {
                [Ok(1_000_050), Err(LiveError::Stale)]
            } else {
                [Ok(100); 2]
            };
            assert!(allowed.contains(&result), "{result:?}");
            [result == Ok(1_000_050), result == Ok(100), result.is_err()]
        },
    );
}

#[test]
fn a_measured_bound_is_never_given_for_a_value_that_was_refused_before_it() {
    check(
        |writer, _| {
            writer.refuse_from(0, &[CLOCK], Ticks(300), Reason::Jump);
            writer.set_bound(0, CLOCK, Bound { ns: 7, growth: 0 });
        },
        |page| page.time(Ticks(500)).map(|time| time.extrapolated),
        |(), result| {
            let allowed = [Ok(true), Err(LiveError::Jump)];
            assert!(allowed.contains(&result), "{result:?}");
            allowed.map(|own| own == result)
        },
    );
}

/// The reader also runs to its end between any two of the writer's stores, as if that were killed.
#[test]
fn bounds_that_are_being_changed_are_never_taken_for_damage() {
    check(
        |writer, _| {
            writer.set_bound(0, CLOCK, Bound { ns: 7, growth: 0 });
            writer.set_bound(0, SystemClock::Tai, Bound { ns: 9, growth: 0 });
        },
        |page| reader::by_history(page, CLOCK, Ticks(500), || Ticks(9000)),
        |(), result| {
            let result = result.map(|time| time.bound_ns);
            let allowed = [Ok(1), Ok(7)];
            assert!(allowed.contains(&result), "{result:?}");
            allowed.map(|own| own == result)
        },
    );
}

#[test]
fn a_damaged_bound_is_never_given_while_another_is_changed_or_afterwards() {
    check(
        |writer, page| {
            page.store(Checked::line_at(0, CLOCK) + BOUND_AT, 0);
            writer.set_bound(0, SystemClock::Tai, Bound { ns: 9, growth: 0 });
            page.time(Ticks(500)).err()
        },
        |page| page.time(Ticks(500)).map(|time| time.bound_ns),
        |afterwards, result| {
            assert_eq!(afterwards, Some(LiveError::Damaged));
            let allowed = [Ok(1), Err(LiveError::Damaged)];
            assert!(allowed.contains(&result), "{result:?}");
            allowed.map(|own| own == result)
        },
    );
}
