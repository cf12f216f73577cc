//! What may follow the whole seconds of a log's time: a fraction, AM or PM, a zone and a year.
//!
//! A message can begin with the like, as in `PM resume` or `-1000 balance`. So no line decides for itself.
//! [`Suffix::decide`] finds what the file's first lines have in common, and every line is held to that.

use std::cmp::Ordering;

use jiff::tz::{Offset, TimeZone};

use crate::{
    base::decimal,
    trace::lines::{message::is_level, run_of},
};

/// The abbreviations that stand for one offset, which is given in minutes east of UTC.
const PLAIN_NAMES: [(&str, i32); 37] = [
    ("ACDT", 630),
    ("ACST", 570),
    ("AEDT", 660),
    ("AEST", 600),
    ("AKDT", -480),
    ("AKST", -540),
    ("AWST", 480),
    ("CAT", 120),
    ("CEST", 120),
    ("CET", 60),
    ("ChST", 600),
    ("EAT", 180),
    ("EDT", -240),
    ("EEST", 180),
    ("EET", 120),
    ("EST", -300),
    ("HDT", -540),
    ("HKT", 480),
    ("HST", -600),
    ("IDT", 180),
    ("JST", 540),
    ("KST", 540),
    ("MDT", -360),
    ("MEST", 120),
    ("MET", 60),
    ("MST", -420),
    ("NZDT", 780),
    ("NZST", 720),
    ("PDT", -420),
    ("PKT", 300),
    ("SAST", 120),
    ("WAT", 60),
    ("WEST", 60),
    ("WET", 0),
    ("WIB", 420),
    ("WIT", 540),
    ("WITA", 480),
];
/// The abbreviations that have several meanings. CST is that of Chicago, Havana and Shanghai.
const SHARED_NAMES: &str = "ADT AMT AST BRT BST CDT CST IST MSK NDT NST PST SGT SST";

/// A zone as a log gives it.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Zone {
    Fixed(Offset),
    /// An abbreviation, and its offset if it has only one.
    Named(&'static str, Option<Offset>),
    /// A zone of the tz database, such as `Europe/Berlin`.
    Place(TimeZone),
}

/// What the words after one time say.
#[derive(Clone, Debug, Default)]
pub struct Words {
    /// It is `None` for a time of 24 hours.
    pub is_afternoon: Option<bool>,
    pub zone: Option<Zone>,
    pub year: Option<i16>,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
enum Word {
    HalfOfDay,
    Zone,
    /// Go and Java write the zone's name after its offset.
    SecondZone,
    Year,
}

/// What is known of a log's hours before its lines are looked at.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Hours {
    /// The user's format says that there are twelve, or the dates are in an order that often goes with them.
    MayBeTwelve,
    /// The user's format says so. A word after a space is then part of the time only if every line has it.
    TwentyFour,
    Unknown,
}

/// What is known of a log before its lines are looked at.
#[derive(Clone, Copy)]
pub struct Known {
    pub hours: Hours,
    /// The user gave its zone.
    pub has_zone: bool,
    /// Its dates have a day, and no year before the time.
    pub lacks_year: bool,
}

/// What follows the seconds in one file.
#[derive(Clone, Debug, Default)]
pub struct Suffix {
    /// The comma or colon that begins a fraction, if one does, and the number of its digits. A point always begins
    /// one, of any length.
    mark: Option<(u8, usize)>,
    words: Vec<Word>,
    /// The user gave a zone, which is of no use since the lines have their own.
    pub ignores_given_zone: bool,
    /// A word is the same in all lines, and could as well begin each of their messages. It is among `words` unless
    /// the user has said that it is text.
    pub is_in_doubt: bool,
}

/// Where a file's times stand.
#[derive(Clone, Copy)]
pub enum Setting<'a> {
    /// Each is a value of its own, as in JSON.
    Alone,
    /// They are inside lines, above the first of which there may be a heading.
    InLines { heading: Option<&'a [u8]> },
}

/// One of a file's first times, from which its [`Suffix`] is decided.
pub struct Example<'a> {
    /// The time up to its whole seconds.
    pub head: &'a [u8],
    pub hour: i8,
    /// The rest of its line.
    pub rest: &'a [u8],
}

/// Reads an offset such as `+0530`, `-05:00` or `+03`, and returns it with its length. One that no zone
/// has is more likely a number in the message. After `GMT`, the hours may have one digit.
fn offset(text: &[u8], follows_gmt: bool) -> Option<(Offset, usize)> {
    let (&sign, rest) = text
        .split_first()
        .filter(|(sign, _)| b"+-".contains(sign))?;
    let (number, digits) = decimal::leading_integer(rest)?;
    let (hours, minutes, length) = match (digits, &rest[digits..]) {
        (1, _) if !follows_gmt => return None,
        (1 | 2, [b':', minutes @ ..]) if run_of(minutes, u8::is_ascii_digit) == 2 => {
            (number, decimal::leading_integer(minutes)?.0, digits + 3)
        }
        (1 | 2, _) if follows_gmt || sign == b'+' || rest[0] == b'0' => (number, 0, digits),
        (4, _) => (number / 100, number % 100, digits),
        _ => return None,
    };
    if hours > 14 || !matches!(minutes, 0 | 30 | 45) {
        return None;
    }
    let seconds = i32::try_from(hours * 3600 + minutes * 60).ok()?;
    let east = if sign == b'+' { seconds } else { -seconds };
    Some((Offset::from_seconds(east).ok()?, 1 + length))
}

/// Reads the zone at the start of `text`, and returns it with its length.
pub fn zone(text: &[u8]) -> Option<(Zone, usize)> {
    if let Some(inside) = text
        .strip_prefix(b"[")
        .or(text.strip_prefix(b"("))
        .filter(|rest| !rest.starts_with(b"[") && !rest.starts_with(b"("))
    {
        let (zone, length) = zone(inside)?;
        // A process id in brackets has no sign, and a level is no name of a zone.
        return matches!(inside.get(length)?, b']' | b')').then_some((zone, length + 2));
    }
    let letters = run_of(text, u8::is_ascii_alphabetic);
    if letters > 0 && text.get(letters) == Some(&b'/') {
        let length = run_of(text, |byte| {
            byte.is_ascii_alphanumeric() || b"/_-+".contains(byte)
        });
        let place = TimeZone::get(str::from_utf8(&text[..length]).ok()?).ok()?;
        return Some((Zone::Place(place), length));
    }
    let fixed = |(offset, length): (Offset, usize)| (Zone::Fixed(offset), letters + length);
    match str::from_utf8(&text[..letters]).ok()? {
        "" => offset(text, false).map(fixed),
        "Z" | "z" => Some(fixed((Offset::UTC, 0))),
        "UTC" | "GMT" => Some(fixed(
            offset(&text[letters..], true).unwrap_or((Offset::UTC, 0)),
        )),
        word => {
            let plain = PLAIN_NAMES.iter().find(|(name, _)| *name == word);
            let plain = plain.map(|&(name, east)| (name, Offset::from_seconds(east * 60).ok()));
            let shared = || SHARED_NAMES.split(' ').find(|name| *name == word);
            let (name, offset) = plain.or_else(|| Some((shared()?, None)))?;
            Some((Zone::Named(name, offset), letters))
        }
    }
}

impl Word {
    /// Reads this kind of word at the start of `text` into `words`, and returns its length with the space
    /// before it.
    fn read(self, text: &[u8], words: &mut Words) -> Option<usize> {
        // JavaScript and Java put a narrow space before AM and PM.
        let spaces = [&b" "[..], "\u{202f}".as_bytes()];
        let space = spaces.iter().find(|space| text.starts_with(space));
        let start = space.map_or(0, |space| space.len());
        let word = &text[start..];
        let mut found = words.clone();
        let length = match self {
            Self::HalfOfDay => {
                let (half, rest) = word.split_first()?;
                found.is_afternoon = Some(b"aApP".iter().position(|own| own == half)? >= 2);
                let endings = [&b"m"[..], b".m.", b". m.", ".\u{a0}m.".as_bytes()];
                let is_there = |ending: &&[u8]| {
                    rest.get(..ending.len())
                        .is_some_and(|own| own.eq_ignore_ascii_case(ending))
                };
                1 + endings.into_iter().find(is_there)?.len()
            }
            Self::Zone | Self::SecondZone => {
                let (zone, length) = zone(word)?;
                let is_second =
                    !matches!(zone, Zone::Fixed(_)) || found.zone.as_ref() == Some(&zone);
                if self == Self::SecondZone && !is_second {
                    return None;
                }
                found.zone.get_or_insert(zone);
                length
            }
            Self::Year => {
                let (year, digits) = decimal::leading_integer(word)?;
                let year = i16::try_from(year).ok();
                found.year = Some(year.filter(|year| digits == 4 && (1970..2100).contains(year))?);
                digits
            }
        };
        // A word that goes on, as `-1000-INFO` or `2001.5` do, is part of the message.
        // But it may have the log's milliseconds behind it, or a separator unless it began like one.
        let is_of_time = matches!(self, Self::Zone | Self::HalfOfDay);
        let is_set_off = start > 0 || !word.starts_with(b"-1");
        let goes_on = match word[length..] {
            [b'-', ..] if is_of_time && is_set_off => false,
            [b'.', ref digits @ ..]
                if is_of_time && matches!(run_of(digits, u8::is_ascii_digit), 3 | 6) =>
            {
                false
            }
            [b'-' | b'.', next, ..] => next.is_ascii_alphanumeric() && !word.starts_with(b"Z"),
            [next, ..] => next.is_ascii_alphanumeric() || next == b'_',
            [] => false,
        };
        (!goes_on).then(|| {
            *words = found;
            start + length
        })
    }
}

/// Returns the number of digits, if the examples have a fraction after `mark`, as Python's logging has after a comma.
///
/// The next cell of a table looks the same. So where another cell or nothing follows the digits, something must show
/// them to be a fraction: a level in the line, a leading zero, or that they keep rising within a second.
fn fraction_digits(mark: u8, examples: &[Example], setting: Setting) -> Option<usize> {
    const RISES_BY_CHANCE: usize = 5;
    let mut found = Vec::new();
    for example in examples {
        if let Some(rest) = example.rest.strip_prefix(&[mark]) {
            found.push((
                example.head,
                rest.split_at(run_of(rest, u8::is_ascii_digit)),
            ));
        }
    }
    let length = found.first()?.1.0.len();
    // A few lines may be those of a traceback that quotes a time.
    let is_usual = 2 * found.len() > examples.len()
        && found.iter().all(|(_, (digits, _))| digits.len() == length);
    if !is_usual || !matches!(length, 3 | 6 | 7 | 9) {
        return None;
    }
    let may_be_cell = found
        .iter()
        .all(|(_, (_, after))| after.first().is_none_or(|&next| next == mark));
    let (Setting::InLines { heading }, true) = (setting, may_be_cell) else {
        return Some(length);
    };
    let cells = |line: &[u8]| memchr::memchr_iter(mark, line).count();
    if heading.is_some_and(|heading| cells(heading) > cells(found[0].1.1)) {
        return None;
    }
    let has_level = |after: &[u8]| {
        after
            .split(|&byte| byte == mark)
            .any(|cell| is_level(cell.trim_ascii()))
    };
    let has_sign = found
        .iter()
        .any(|(_, (digits, after))| digits[0] == b'0' || has_level(after));
    let in_one_second = found.array_windows().filter(|[a, b]| a.0 == b.0);
    let count = |order| {
        in_one_second
            .clone()
            .filter(|[a, b]| a.1.0.cmp(b.1.0) == order)
            .count()
    };
    let (rises, falls) = (count(Ordering::Less), count(Ordering::Greater));
    (has_sign || rises > RISES_BY_CHANCE + 10 * falls).then_some(length)
}

/// Whether two neighbouring lines of one hour have offsets that are hours apart, which makes those numbers of their
/// messages. Each line is its rest, its words and its hour.
fn has_leaping_offset(lines: &[(&[u8], Words, i8)]) -> bool {
    lines
        .array_windows()
        .any(
            |[(rest, one, hour), (_, other, other_hour)]| match (&one.zone, &other.zone) {
                (Some(Zone::Fixed(one)), Some(Zone::Fixed(other))) => {
                    let are_numbers =
                        ![one, other].contains(&&Offset::UTC) && rest.starts_with(b" ");
                    are_numbers
                        && hour == other_hour
                        && (one.seconds() - other.seconds()).abs() > 3600
                }
                _ => false,
            },
        )
}

/// Whether the `rest` of a line, after some word, shows that word to come before the message: it goes on with the close
/// of a bracket or a quote, or with a fraction, or has a level among its first few words.
fn is_before_message(rest: &[u8]) -> bool {
    const FIELDS: usize = 4;
    let words = rest.split(|byte| !byte.is_ascii_alphanumeric());
    matches!(rest, [b']' | b')' | b'"', ..] | [b'.', b'0'..=b'9', ..])
        || (words.filter(|word| !word.is_empty()).take(FIELDS)).any(is_level)
}

impl Suffix {
    /// Finds what follows the seconds in a file. `examples` is not empty.
    pub fn decide(examples: &[Example], setting: Setting, known: Known) -> Self {
        let mut marks = b",:".iter().copied();
        let mut suffix = Self {
            mark: marks.find_map(|mark| Some((mark, fraction_digits(mark, examples, setting)?))),
            ..Self::default()
        };
        let mut lines: Vec<(&[u8], Words, i8)> = (examples.iter())
            .map(|own| {
                (
                    &own.rest[suffix.fraction(own.rest).2..],
                    Words::default(),
                    own.hour,
                )
            })
            .collect();
        for word in [
            Word::HalfOfDay,
            Word::Zone,
            Word::SecondZone,
            Word::Year,
            Word::Zone,
        ] {
            let mut with_word = lines.clone();
            with_word.retain_mut(|(rest, words, _)| {
                let length = word.read(rest, words);
                length.inspect(|&length| *rest = &rest[length..]).is_some()
            });
            // If a few lines lack a word, those are refused. Without it, all the others would be misread. But `PM`
            // begins many a message, so it must be in nearly all lines.
            let is_spaced = lines.iter().any(|(rest, ..)| rest.starts_with(b" "));
            let (count, all) = (with_word.len(), lines.len());
            let is_usual = match word {
                _ if known.hours == Hours::TwentyFour && is_spaced && count < all => false,
                Word::HalfOfDay => 10 * count >= 9 * all && suffix.may_have_twelve_hours(examples),
                Word::Zone => {
                    !suffix.has_zone()
                        && 2 * count > all
                        && !(is_spaced && has_leaping_offset(&with_word))
                }
                Word::SecondZone => suffix.has_zone() && count == all,
                Word::Year => known.lacks_year && 2 * count > all,
            };
            if is_usual {
                suffix.words.push(word);
                lines = with_word;
            }
        }
        if matches!(setting, Setting::InLines { .. }) {
            suffix.doubt_last_word(examples, &lines, known);
        }
        suffix.ignores_given_zone = known.has_zone && suffix.has_zone();
        suffix
    }

    /// If the last word could be part of the messages, leaves it to them where the user has settled the matter, and
    /// otherwise puts it in doubt. `lines` have what follows the words, the words, and the hour.
    fn doubt_last_word(
        &mut self,
        examples: &[Example],
        lines: &[(&[u8], Words, i8)],
        known: Known,
    ) {
        let first = &lines[0].1;
        let is_text =
            2 * lines.iter().filter(|own| is_before_message(own.0)).count() <= lines.len();
        let are_alike = lines
            .iter()
            .all(|own| own.1.is_afternoon == first.is_afternoon);
        let is_settled = match self.words.last() {
            _ if !is_text || !are_alike => return,
            Some(Word::HalfOfDay) => {
                // Only a clock of twelve hours drops the zero of `09:16:57`.
                let has_zero = |own: &Example| {
                    own.hour > 9 || own.head.iter().rev().nth("9:16:57".len()) == Some(&b'0')
                };
                if known.hours == Hours::MayBeTwelve || !examples.iter().all(has_zero) {
                    return;
                }
                known.hours == Hours::TwentyFour
            }
            // Only the offsets from `-1000` on are written as ordinary numbers are.
            Some(Word::Zone) => {
                let is_number = |own: &Example| {
                    let rest = &own.rest[self.fraction(own.rest).2..];
                    matches!(rest, [b' ', b'-', b'1', _, b'0'..=b'9', ..])
                };
                let is_overruled = known.has_zone && known.hours == Hours::TwentyFour;
                if !is_overruled && !examples.iter().any(is_number) {
                    return;
                }
                known.has_zone
            }
            _ => return,
        };
        self.is_in_doubt = true;
        if is_settled {
            self.words.pop();
        }
    }

    /// RFC 3339 and Python's logging always have 24 hours, and so has a log with many hours past 12.
    fn may_have_twelve_hours(&self, examples: &[Example]) -> bool {
        let is_twelve =
            |own: &&Example| (1..=12).contains(&own.hour) && own.head.get(10) != Some(&b'T');
        !self.needs_fraction()
            && 10 * examples.iter().filter(is_twelve).count() >= 9 * examples.len()
    }

    /// Returns the offset of what looks like a zone after a time, in a log whose first lines have none.
    pub fn stray_offset(&self, text: &[u8]) -> Option<Offset> {
        let mut words = Words::default();
        Word::Zone.read(text, &mut words)?;
        match words
            .zone
            .filter(|_| !self.has_zone() && !self.is_in_doubt)?
        {
            Zone::Fixed(offset) => Some(offset),
            Zone::Named(_, offset) => offset,
            Zone::Place(_) => None,
        }
    }

    /// Whether AM or PM follows a time that was read with 24 hours, would change that `hour`, and cannot begin the
    /// message.
    pub fn has_stray_half_of_day(&self, text: &[u8], hour: i8) -> bool {
        let mut words = Words::default();
        let Some(length) = Word::HalfOfDay.read(text, &mut words) else {
            return false;
        };
        let would_change = (1..=12).contains(&hour) && words.is_afternoon == Some(hour < 12);
        self.words.is_empty() && is_before_message(&text[length..]) && would_change
    }

    pub fn has_words(&self) -> bool {
        !self.words.is_empty()
    }

    pub fn has_zone(&self) -> bool {
        self.words.contains(&Word::Zone)
    }

    /// Whether every time must have a fraction.
    pub fn needs_fraction(&self) -> bool {
        self.mark.is_some_and(|(mark, _)| mark == b',')
    }

    pub fn has_year(&self) -> bool {
        self.words.contains(&Word::Year)
    }

    /// Reads the fraction at the start of `text`, if there is one, as `decimal::leading_fraction` does. The
    /// length includes the mark.
    #[inline]
    pub fn fraction(&self, text: &[u8]) -> (u32, i8, usize) {
        let Some((&mark, digits)) = text.split_first() else {
            return (0, 0, 0);
        };
        let (value, decimals, length) = decimal::leading_fraction(digits);
        if length > 0 && (mark == b'.' || self.mark == Some((mark, length))) {
            return (value, decimals, 1 + length);
        }
        (0, 0, 0)
    }

    /// Reads the words at the start of `text`, and returns them with their length. Returns `None` if one is
    /// missing.
    pub fn words(&self, text: &[u8]) -> Option<(Words, usize)> {
        let (mut words, mut at) = (Words::default(), 0);
        for word in &self.words {
            at += word.read(&text[at..], &mut words)?;
        }
        // RFC 3339's zones can be nothing else, so they count even where the other lines have none.
        if at == 0 && matches!(text, [b'Z', ..] | [b'+' | b'-', _, _, b':', ..]) {
            at = Word::Zone.read(text, &mut words).unwrap_or(0);
        }
        Some((words, at))
    }
}
