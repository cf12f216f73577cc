//! Pages that are made here, from docs/page.md alone. That layout is stable.

use std::{fs, os::unix::fs::FileExt};

use clockcorr::{Clock, LiveError, LiveModel, Nanos, Ticks};
use clockcorr_tests::{
    live::{CLOCKS, Reader, Time},
    run::Scratch,
};
use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;

use super::Open;

const BYTES: usize = 2_097_408;
/// The ring has wrapped, so the oldest whole entry is 1,809.
const SEQUENCE: u64 = 10_000;
/// The counter went back here, to below all earlier entries.
const SECOND_RUN: u64 = 9000;
/// The ticks of each entry. They are so few that this machine's counter is past them all.
const LENGTH: u64 = 100;

fn start_of(number: u64) -> u64 {
    if number < SECOND_RUN {
        number * LENGTH
    } else {
        (number - SECOND_RUN + 1) * LENGTH
    }
}

fn entry_at(number: u64) -> usize {
    256 + usize::try_from(number % 8192).unwrap() * 256
}

fn put(page: &mut [u8], at: usize, words: &[u64]) {
    let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    page[at..at + bytes.len()].copy_from_slice(&bytes);
}

/// A tick is 2.5 ns. Each line ends half-way, and each odd entry gives a jump as the reason. The
/// newest two have bounds that grow by a nanosecond in two ticks.
fn page() -> Vec<u8> {
    let mut page = vec![0; BYTES];
    page[..8].copy_from_slice(b"clkcpage");
    put(&mut page, 8, &[1]);
    page[16..52].copy_from_slice(&fs::read("/proc/sys/kernel/random/boot_id").unwrap()[..36]);
    put(&mut page, 128, &[SEQUENCE]);
    for number in SEQUENCE - 8192..SEQUENCE {
        let start = start_of(number);
        let expires = if number == SEQUENCE - 1 {
            u64::MAX
        } else {
            start + LENGTH
        };
        let run_first = if number < SECOND_RUN { 0 } else { SECOND_RUN };
        put(
            &mut page,
            entry_at(number),
            &[start, start, expires, run_first, 0, number % 2],
        );
        for place in 0..5 {
            let (base, mult) = (number * 1000 + place as u64, 5 << 31);
            let growth = if number >= SEQUENCE - 2 { 1 << 19 } else { 0 };
            let line = [
                start + LENGTH / 2,
                base,
                mult,
                growth << 32 | 7,
                number + start + base + mult,
            ];
            put(&mut page, entry_at(number) + 56 + 40 * place, &line);
        }
    }
    page
}

fn change(scratch: &Scratch, at: usize, word: u64) {
    let file = fs::File::options().write(true).open(scratch.path("page"));
    file.unwrap()
        .write_all_at(&word.to_le_bytes(), at as u64)
        .unwrap();
}

fn time_in(reader: &mut Reader, number: u64, ticks: u64) -> Result<Time, LiveError> {
    reader.time(Clock::Realtime, Ticks(start_of(number) + ticks))
}

pub fn assert_layout_is_read(open: Open) {
    let scratch = Scratch::default();
    scratch.write("page", page());
    let mut reader = open(&scratch.path("page")).unwrap();
    for number in [9000, 9001, 9500, 9997, 9998, 9999] {
        for (place, clock) in (0..).zip(CLOCKS) {
            let extrapolated = number >= 9998;
            let expected = Time {
                value: Nanos(i64::try_from(number).unwrap() * 1000 + place + 27),
                bound_ns: if extrapolated { 12 } else { 7 },
                extrapolated,
            };
            assert_eq!(
                reader.time(clock, Ticks(start_of(number) + 11)),
                Ok(expected)
            );
        }
    }
    assert_eq!(time_in(&mut reader, 9500, 50), Err(LiveError::OutOfRange));
    assert_eq!(time_in(&mut reader, 9501, 50), Err(LiveError::Jump));
    assert_eq!(
        time_in(&mut reader, 9000, 0).unwrap().value,
        Nanos(9_000_000)
    );
    assert_eq!(
        reader.time(Clock::Realtime, Ticks(99)),
        Err(LiveError::OutOfRange)
    );
    assert_eq!(
        reader.time(Clock::Perf, Ticks(100)),
        Err(LiveError::NoSuchClock)
    );

    // The earlier run lies above all counter values of the present one.
    let now = LiveModel::counter().0;
    let shifted = |number: u64| now + (1 << 50) + start_of(number);
    for number in [1808, 1809, 5000, 8999] {
        let (at, start) = (entry_at(number), shifted(number));
        let line = [start + 50, 0, 1 << 32, 9, number + start + (1 << 32)];
        (0..)
            .zip(line)
            .for_each(|(word, value)| change(&scratch, at + 56 + 8 * word, value));
    }
    for number in 1808..SECOND_RUN {
        change(&scratch, entry_at(number), shifted(number));
    }
    change(&scratch, entry_at(8999) + 16, shifted(8999) + LENGTH);
    let newest = entry_at(SEQUENCE - 1);
    change(&scratch, newest + 16, now + (1 << 49));
    let earlier = |reader: &mut Reader, number| {
        let time = reader.time(Clock::Realtime, Ticks(shifted(number) + 3));
        time.map(|time| (time.value.0, time.bound_ns))
    };
    let found = [1808, 1809, 5000, 8999].map(|number| earlier(&mut reader, number));
    assert_eq!(
        found,
        [
            Err(LiveError::OutOfRange),
            Ok((3, 9)),
            Ok((3, 9)),
            Ok((3, 9))
        ]
    );

    for (at, word, error) in [
        (newest + 32, 5001, LiveError::OutOfRange),
        (newest + 40, 2, LiveError::CpusOutOfStep),
        (newest + 40, 3, LiveError::CoarseClocksource),
        (newest + 16, now, LiveError::Stale),
        (128, 0, LiveError::Stale),
        (0, 0, LiveError::Damaged),
    ] {
        change(&scratch, at, word);
        assert_eq!(earlier(&mut reader, 5000), Err(error));
    }
}

pub fn assert_strangers_are_refused(open: Open) {
    let scratch = Scratch::default();
    let changed = |at: usize| {
        let mut page = page();
        page[at] ^= 2;
        page
    };
    for (bytes, error) in [
        (Vec::new(), LiveError::Damaged),
        (b"some text\n".to_vec(), LiveError::Damaged),
        (page()[..BYTES - 1].to_vec(), LiveError::Damaged),
        (changed(0), LiveError::Damaged),
        (changed(8), LiveError::OtherVersion),
        (changed(51), LiveError::OtherBoot),
    ] {
        scratch.write("page", bytes);
        assert_eq!(open(&scratch.path("page")).err(), Some(error));
    }
    scratch.shell("mkfifo pipe; mkdir folder").exits(0);
    for name in ["pipe", "folder"] {
        assert_eq!(open(&scratch.path(name)).err(), Some(LiveError::Damaged));
    }
}

/// One wrong word never gives a wrong time, and no number of them does harm.
pub fn assert_damage_is_survived(open: Open) {
    let (scratch, whole) = (Scratch::default(), page());
    let mut random = ChaCha8Rng::seed_from_u64(0);
    scratch.write("page", &whole);
    let mut reader = open(&scratch.path("page")).unwrap();
    let odd_word = |random: &mut ChaCha8Rng| {
        let words = [
            0,
            1,
            8191,
            8192,
            SEQUENCE,
            1 << 63,
            u64::MAX,
            random.random(),
        ];
        words
            .choose(random)
            .unwrap()
            .wrapping_add(random.random_range(0..2))
    };
    for number in [9500, 9999] {
        let right = time_in(&mut reader, number, 11).unwrap().value;
        for at in (entry_at(number)..entry_at(number) + 96)
            .step_by(8)
            .chain([128])
        {
            for _ in 0..20 {
                change(&scratch, at, odd_word(&mut random));
                let time = time_in(&mut reader, number, 11);
                assert!(
                    time.is_err() || time.is_ok_and(|time| time.value == right),
                    "{at}"
                );
            }
            change(
                &scratch,
                at,
                u64::from_le_bytes(*whole[at..].first_chunk().unwrap()),
            );
        }
    }
    for _ in 0..2000 {
        let number = SEQUENCE - 1 - random.random_range(0..16);
        let at = entry_at(number) + 8 * random.random_range(0..12);
        change(&scratch, at, odd_word(&mut random));
        let _ = time_in(&mut reader, number, 11);
    }
    for length in [100_000, 0] {
        let file = fs::File::options().write(true).open(scratch.path("page"));
        file.unwrap().set_len(length).unwrap();
        assert_eq!(time_in(&mut reader, 9500, 11), Err(LiveError::Damaged));
    }
}

/// Gives an entry its `bounds_check`, and returns that.
fn add_bounds_check(page: &mut [u8], number: u64) -> u64 {
    let at = entry_at(number);
    let word = |offset: usize| u64::from_le_bytes(*page[at + offset..].first_chunk().unwrap());
    let check = ![0, 80, 120, 160, 200, 240].map(word).iter().sum::<u64>();
    put(page, at + 48, &[check]);
    check
}

pub fn assert_damaged_bounds_are_refused(open: Open) {
    for (number, bound, bound_ns) in [(9500, 7, 7), (9999, 1 << 51 | 7, 12)] {
        let (scratch, mut whole) = (Scratch::default(), page());
        let check = add_bounds_check(&mut whole, number);
        scratch.write("page", &whole);
        let mut reader = open(&scratch.path("page")).unwrap();
        let mut bound_of = |clock| {
            let time = reader.time(clock, Ticks(start_of(number) + 11));
            time.map(|time| time.bound_ns)
        };
        for (place, clock) in CLOCKS.into_iter().enumerate() {
            let at = entry_at(number) + 80 + 40 * place;
            for wrong in (0..64).map(|bit| bound ^ 1 << bit).chain([0, u64::MAX]) {
                change(&scratch, at, wrong);
                assert_eq!(bound_of(clock), Err(LiveError::Damaged), "{wrong:#x}");
            }
            change(&scratch, at, bound);
            assert_eq!(bound_of(clock), Ok(bound_ns));
        }

        // The publisher may be killed after any of the four stores that change a bound.
        let next_check = check.wrapping_add(bound).wrapping_sub(20);
        for (at, word, expected) in [
            (192, next_check, bound_ns),
            (entry_at(number) + 80, 20, 20),
            (entry_at(number) + 48, next_check, 20),
            (192, 0, 20),
        ] {
            change(&scratch, at, word);
            assert_eq!(bound_of(Clock::Realtime), Ok(expected));
            assert_eq!(bound_of(Clock::Tai), Ok(bound_ns));
        }
    }
}
