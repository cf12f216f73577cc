//! Converts a counter value by a live model's page, whose layout is in the parent module. The page
//! may be written meanwhile, and may be damaged in any way.
//!
//! A reader loads the sequence count, then what it needs, then the count again. The writer only
//! fills a slot that the count does not include yet, so there is no state in which readers must
//! wait for it.

use std::sync::atomic::Ordering;

use super::{
    BASE_AT, BOUND_AT, BOUNDS_CHECK_AT, Bound, CHECK_AT, EXPIRES_AT, MAGIC, MAGIC_AT, MULT_AT,
    Memory, NEXT_BOUNDS_CHECK_AT, OLDEST_AT, PageLine, REASON_AT, RUN_FIRST_AT, Reason, SAMPLED_AT,
    SEQUENCE_AT, START_AT, SystemClock, UNCHECKED, UNTIL_AT, bounds_check,
};
use crate::{
    base::{LiveError, Nanos, Ticks},
    conversion::Converted,
};

/// How often a read is tried before the page counts as stale. The sequence count changes ten times a
/// second, so a second attempt is already rare. An entry's checksum of its bounds changes as often, and
/// then at most five times in a row.
const ATTEMPTS: usize = 8;

/// The fast path, for a value that the newest entry converts. On `None`, call [`by_history`].
#[inline]
pub fn by_newest<M: Memory>(
    page: &M,
    clock: SystemClock,
    ticks: Ticks,
) -> Option<Converted<Nanos>> {
    let sequence = begin(page);
    let newest = sequence.wrapping_sub(1);
    let converted = by_entry(page, newest, clock, ticks).ok()??;
    let stated = field(page, newest, BOUNDS_CHECK_AT);
    let is_whole = stated == sum_bounds(page, newest) || stated == UNCHECKED;
    (is_whole && is_unchanged(page, sequence)).then_some(converted)
}

/// The slow path, which searches all entries and says why a value is refused. `counter` reads the
/// counter.
pub fn by_history<M: Memory>(
    page: &M,
    clock: SystemClock,
    ticks: Ticks,
    counter: impl Fn() -> Ticks,
) -> Result<Converted<Nanos>, LiveError> {
    let settled = (0..ATTEMPTS).find_map(|_| attempt(page, clock, ticks, &counter));
    settled.unwrap_or(Err(LiveError::Stale))
}

/// Searches once. Returns `None` if the page changed meanwhile.
pub(super) fn attempt<M: Memory>(
    page: &M,
    clock: SystemClock,
    ticks: Ticks,
    counter: impl Fn() -> Ticks,
) -> Option<Result<Converted<Nanos>, LiveError>> {
    let sequence = begin(page);
    let result = search(page, sequence, clock, ticks, counter()).transpose()?;
    is_unchanged(page, sequence).then_some(result)
}

#[inline]
fn begin<M: Memory>(page: &M) -> u64 {
    let sequence = page.load(SEQUENCE_AT);
    // Pairs with the fence in `Writer::publish`.
    M::fence(Ordering::Acquire);
    sequence
}

#[inline]
fn is_unchanged<M: Memory>(page: &M, sequence: u64) -> bool {
    // Pairs with the fence in `Writer::fill`.
    M::fence(Ordering::Acquire);
    page.load(SEQUENCE_AT) == sequence
}

#[inline]
fn field<M: Memory>(page: &M, number: u64, word: usize) -> u64 {
    page.load(M::entry_at(number) + word)
}

/// Computes the checksum of an entry's bounds as they are now.
#[inline]
fn sum_bounds<M: Memory>(page: &M, number: u64) -> u64 {
    let bounds = SystemClock::ALL.map(|clock| page.load(M::line_at(number, clock) + BOUND_AT));
    bounds_check(Ticks(field(page, number, START_AT)), bounds)
}

/// Returns `true` if an entry's bounds match its checksum, or the checksum that it is about to get, and
/// `false` if the checksum changed meanwhile. Each fence pairs with one in `Writer::set_bound`.
fn confirm_bounds<M: Memory>(page: &M, number: u64) -> Result<bool, LiveError> {
    let stated = field(page, number, BOUNDS_CHECK_AT);
    M::fence(Ordering::Acquire);
    let found = sum_bounds(page, number);
    if stated == found || stated == UNCHECKED {
        return Ok(true);
    }
    M::fence(Ordering::Acquire);
    if page.load(NEXT_BOUNDS_CHECK_AT) == found {
        return Ok(true);
    }
    M::fence(Ordering::Acquire);
    // A change that the header no longer announces has reached the entry's checksum.
    if field(page, number, BOUNDS_CHECK_AT) == stated {
        return Err(LiveError::Damaged);
    }
    Ok(false)
}

/// Converts by one entry. Returns `None` if the value is outside the entry's line.
#[inline]
fn by_entry<M: Memory>(
    page: &M,
    number: u64,
    clock: SystemClock,
    ticks: Ticks,
) -> Result<Option<Converted<Nanos>>, LiveError> {
    let at = M::line_at(number, clock);
    let start = Ticks(page.load(M::entry_at(number) + START_AT));
    let bound = Bound::from_word(page.load(at + BOUND_AT));
    // Pairs with the fence in `Writer::set_bound`.
    M::fence(Ordering::Acquire);
    let line = PageLine {
        until: Ticks(page.load(at + UNTIL_AT)),
        base: Nanos(page.load(at + BASE_AT).cast_signed()),
        mult: page.load(at + MULT_AT),
        bound,
    };
    if page.load(at + CHECK_AT) != line.check(number, start) {
        return Err(LiveError::Damaged);
    }
    if ticks < start || ticks >= line.until {
        return Ok(None);
    }
    let passed = ticks.0 - start.0;
    Ok(Some(Converted {
        value: line.after(passed),
        bound_ns: bound.after(passed),
        estimate_ns: None,
        extrapolated: bound.growth != 0,
        interpolated: false,
    }))
}

/// Checks that the page is current at the counter value `now`, finds the entry for `ticks`, and
/// converts. Returns `None` if a bound of that entry changed meanwhile.
fn search<M: Memory>(
    page: &M,
    sequence: u64,
    clock: SystemClock,
    ticks: Ticks,
    now: Ticks,
) -> Result<Option<Converted<Nanos>>, LiveError> {
    if page.load(MAGIC_AT) != MAGIC {
        return Err(LiveError::Damaged);
    }
    let newest = sequence.checked_sub(1).ok_or(LiveError::Stale)?;
    // With nobody to notice a reset of the counter, a new value could pass for an old one.
    if now.0 < field(page, newest, SAMPLED_AT) || now.0 >= field(page, newest, EXPIRES_AT) {
        return Err(LiveError::Stale);
    }
    match field(page, newest, REASON_AT) {
        reason if reason == Reason::CpusOutOfStep as u64 => return Err(LiveError::CpusOutOfStep),
        reason if reason == Reason::CoarseClocksource as u64 => {
            return Err(LiveError::CoarseClocksource);
        }
        _ => {}
    }
    let number = find_entry(page, sequence, ticks)?;
    if let Some(converted) = by_entry(page, number, clock, ticks)? {
        return Ok(confirm_bounds(page, number)?.then_some(converted));
    }
    // Pairs with the fence in `Writer::refuse_from`.
    M::fence(Ordering::Acquire);
    Err(match field(page, number, REASON_AT) {
        reason if reason == Reason::Jump as u64 => LiveError::Jump,
        _ if number == newest => LiveError::Stale,
        _ => LiveError::OutOfRange,
    })
}

/// The last entry that starts at or before the value, in the latest run that covers the value. A run
/// is the entries between two jumps of the counter.
fn find_entry<M: Memory>(page: &M, sequence: u64, ticks: Ticks) -> Result<u64, LiveError> {
    let mut last = sequence - 1;
    let oldest = field(page, last, OLDEST_AT).max(M::oldest_whole(sequence));
    let mut first = loop {
        let first = field(page, last, RUN_FIRST_AT).max(oldest);
        if first > last {
            return Err(LiveError::Damaged);
        }
        if field(page, first, START_AT) <= ticks.0 && ticks.0 < field(page, last, EXPIRES_AT) {
            break first;
        }
        if first == oldest {
            return Err(LiveError::OutOfRange);
        }
        last = first - 1;
    };
    while first < last {
        let middle = last - (last - first) / 2;
        if field(page, middle, START_AT) <= ticks.0 {
            first = middle;
        } else {
            last = middle - 1;
        }
    }
    Ok(first)
}
