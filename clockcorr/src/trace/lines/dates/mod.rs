//! Reads the dates and times of day of a log.
//!
//! A log's *notation* is decided once, from its first lines: one of the formats in `table.rs` or the user's
//! own, and what follows the seconds (`suffix.rs`). `calendar.rs` then supplies whatever the log leaves out.

mod calendar;
mod choice;
mod half_days;
mod strays;
mod suffix;
mod table;
mod witness;

use std::sync::Arc;

use jiff::{Timestamp, fmt::strtime::BrokenDownTime, tz::TimeZone};

use self::{
    calendar::{Calendar, Day},
    half_days::HalfDays,
    strays::Strays,
    suffix::{Hours, Suffix, Zone},
};
pub use self::{
    choice::{Spot, any_date_at, any_time_at, before, word_starts},
    half_days::QUARTER_DAY,
    suffix::Setting,
    table::follows_level,
};
use super::{lossy_text, run_of};
use crate::{
    base::{
        Error, Result, TimeScale,
        decimal::{MAX_DECIMALS, power_of_ten},
        error::TraceError,
        time::SECOND,
    },
    trace::stamp::{Number, Stamp},
};

/// Reads a time zone as a user gives it: a name such as `Europe/Berlin`, an offset, or a POSIX rule.
pub fn zone_named(name: &str) -> Result<TimeZone> {
    let fixed = match suffix::zone(name.as_bytes()) {
        Some((Zone::Fixed(offset), length)) if length == name.len() => Some(offset.to_time_zone()),
        _ => None,
    };
    let known = fixed.or_else(|| TimeZone::get(name).or_else(|_| TimeZone::posix(name)).ok());
    Ok(known.ok_or_else(|| TraceError::UnknownZone(name.to_owned()))?)
}

/// A format for jiff's `strptime`.
#[derive(Clone, Debug, Eq, PartialEq)]
enum Format {
    Known(Arc<str>),
    Given(Arc<str>),
}

impl Format {
    fn text(&self) -> &str {
        match self {
            Self::Known(text) | Self::Given(text) => text,
        }
    }

    /// The known formats in which a valid time begins at offset `at` of `line`.
    fn all_at(line: &[u8], at: usize) -> impl Iterator<Item = Self> {
        let formats = table::formats_at(line, at).map(Self::Known);
        formats.filter(move |own| own.parse(line, at).is_some())
    }

    fn twin(&self) -> Option<Self> {
        let twin = table::twin_of(self.text()).filter(|_| matches!(self, Self::Known(_)));
        twin.map(|text| Self::Known(text.into()))
    }

    fn for_user(&self) -> String {
        self.text().replace("%-", "%")
    }

    fn ends_with_seconds(&self) -> bool {
        self.text().ends_with("%T") || self.text().ends_with("%S")
    }

    /// Whether one of the directives with these letters is in the format, with or without a flag.
    fn has_any(&self, letters: &str) -> bool {
        let mut directives = self.text().split('%').skip(1);
        directives.any(|own| {
            own.trim_start_matches(['-', '_', '0', '^', '#'])
                .starts_with(|letter| letters.contains(letter))
        })
    }

    fn hours(&self) -> Hours {
        let first = self.text().get(..2);
        match self {
            _ if self.has_any("Il") => Hours::MayBeTwelve,
            Self::Given(_) if self.has_any("Hk") => Hours::TwentyFour,
            _ if self.has_any("Yy") && !matches!(first, Some("%Y" | "%y")) => Hours::MayBeTwelve,
            _ => Hours::Unknown,
        }
    }

    /// Whether a time at offset `at` of `line` has this format's shape, even if it is no valid time.
    fn has_shape(&self, line: &[u8], at: usize) -> bool {
        matches!(self, Self::Known(known) if table::has_shape(known, line, at))
    }

    /// Parses the time at offset `at` of `line`, and returns it with its length.
    fn parse(&self, line: &[u8], at: usize) -> Option<(BrokenDownTime, usize)> {
        if matches!(self, Self::Known(_)) && !self.has_shape(line, at) {
            return None;
        }
        let (parsed, length) = BrokenDownTime::parse_prefix(self.text(), &line[at..]).ok()?;
        let is_cut_short = line.get(at + length).is_some_and(u8::is_ascii_digit);
        (length > 0 && !is_cut_short).then_some((parsed, length))
    }
}

/// The previous time that was parsed. Most lines share its minute, and need only their seconds read.
#[derive(Clone, Default)]
struct Minute {
    /// The text before the seconds. It is empty if there is no such time.
    head: Vec<u8>,
    /// The text after the fraction, and the byte that follows the time.
    tail: Vec<u8>,
    next: Option<u8>,
    /// The start of the minute, in seconds since 1970.
    start: i64,
}

/// The reader of one log's dates. A pass over the log starts from a fresh clone.
#[derive(Clone)]
pub struct Dates {
    format: Format,
    /// A format that means the same, and that some lines may have instead.
    twin: Option<Format>,
    /// Another format that fits the log as well, and puts the day elsewhere.
    rival: Option<Format>,
    suffix: Suffix,
    /// The first time of the log as it was written, which shows what the log leaves out.
    example: Arc<(BrokenDownTime, Vec<u8>, usize)>,
    calendar: Calendar,
    minute: Minute,
    strays: Strays,
    half_days: HalfDays,
    /// The number of a witness that contradicts the zone that was taken, and the seconds east of UTC that it implies.
    contradiction: Option<(i64, i64)>,
}

/// Writes so many seconds east of UTC as in `-03:30`.
fn offset_text(east: i64) -> String {
    let (sign, minutes) = (if east < 0 { '-' } else { '+' }, east.abs() / 60);
    format!("{sign}{:02}:{:02}", minutes / 60, minutes % 60)
}

#[inline]
fn stamp(seconds: i64, fraction: u32, decimals: i8) -> Stamp {
    let digits = i128::from(seconds) * power_of_ten(decimals) + i128::from(fraction);
    Stamp {
        reading: Some(TimeScale::WALL_SECONDS),
        ..Stamp::bare(Number { digits, decimals })
    }
}

/// Returns the digits of `ns` that `text` shows as a fraction, and how many they are.
fn written_fraction(text: &[u8], ns: i32) -> (u32, i8) {
    let all = format!("{ns:09}");
    let least = all.trim_end_matches('0').len();
    let is_fraction = |run: &&[u8]| run.len() >= least && all.as_bytes().starts_with(run);
    let mut runs = text.rsplit(|byte| !byte.is_ascii_digit());
    let shown = runs.find(|run| !run.is_empty() && is_fraction(run));
    let decimals = i8::try_from(shown.map_or(least, <[u8]>::len)).unwrap_or(MAX_DECIMALS);
    let digits = i128::from(ns) / power_of_ten(MAX_DECIMALS - decimals);
    (digits.try_into().unwrap_or(0), decimals)
}

impl Dates {
    pub fn has_day(&self) -> bool {
        let parsed = &self.example.0;
        parsed.day().is_some() || parsed.day_of_year().is_some() || parsed.timestamp().is_some()
    }

    fn has_year(&self) -> bool {
        let parsed = &self.example.0;
        parsed.year().is_some() || parsed.timestamp().is_some() || self.suffix.has_year()
    }

    fn has_own_zone(&self) -> bool {
        let parsed = &self.example.0;
        parsed.offset().is_some()
            || parsed.iana_time_zone().is_some()
            || parsed.timestamp().is_some()
            || self.suffix.has_zone()
    }

    /// Whether a line's date depends on the lines above it.
    pub fn is_incomplete(&self) -> bool {
        !self.has_day() || !self.has_year()
    }

    /// Reads the time that begins at offset `at` of `line`, and returns it with its length. Returns `None` if
    /// no time in this log's notation begins there.
    #[inline]
    pub fn read(&mut self, line: &[u8], at: usize) -> Result<Option<(usize, Stamp)>> {
        let Minute {
            head,
            tail,
            next,
            start,
        } = &self.minute;
        if let Some([tens @ b'0'..=b'5', ones @ b'0'..=b'9', rest @ ..]) =
            line[at..].strip_prefix(&head[..])
            && !head.is_empty()
        {
            let (fraction, decimals, length) = self.suffix.fraction(rest);
            if let Some(after) = rest[length..].strip_prefix(&tail[..])
                && after.first() == next.as_ref()
                && (length > 0 || !self.suffix.needs_fraction())
            {
                let seconds = start + i64::from((tens - b'0') * 10 + (ones - b'0'));
                let length = line.len() - at - after.len();
                return Ok(Some((length, stamp(seconds, fraction, decimals))));
            }
        }
        self.parse(line, at)
    }

    /// Like [`Self::read`], for a line of another minute than the one before.
    fn parse(&mut self, line: &[u8], at: usize) -> Result<Option<(usize, Stamp)>> {
        let text = &line[at..];
        let by_twin = || self.twin.as_ref()?.parse(line, at);
        let Some((parsed, head)) = self.format.parse(line, at).or_else(by_twin) else {
            if self.format.has_shape(line, at) {
                let cause = BrokenDownTime::parse_prefix(self.format.text(), text).err();
                return Err(invalid(text, cause));
            }
            return Ok(None);
        };
        if let Some(rival) = &self.rival {
            return Err(TraceError::UnclearDate {
                text: lossy_text(&text[..head]),
                formats: [&self.format, rival].map(Format::for_user),
            }
            .into());
        }
        self.ensure_not_contradicted()?;
        let (mut fraction, mut decimals, mut tail) = (0, 0, head);
        if let Some(ns) = parsed.subsec_nanosecond() {
            (fraction, decimals) = written_fraction(&text[..head], ns);
        } else if self.format.ends_with_seconds() {
            let length;
            (fraction, decimals, length) = self.suffix.fraction(&text[head..]);
            tail += length;
            if length == 0 && self.suffix.needs_fraction() {
                return Ok(None);
            }
        }
        let Some((words, length)) = self.suffix.words(&text[tail..]) else {
            return Ok(None);
        };
        let end = tail + length;
        let stray = self.suffix.stray_offset(&text[end..]);
        let is_watched = self.format.hours() != Hours::TwentyFour;
        let stray = stray.filter(|_| is_watched);
        let moment = match parsed.timestamp() {
            Some(moment) => moment,
            None => self.moment(&parsed, words, &text[..end])?,
        };
        let (seconds, zone) = (moment.as_second(), &self.calendar.zone);
        let shift = stray.map(|own| (zone.to_offset(moment).seconds() - own.seconds()).into());
        let has_half = |hour| is_watched && self.suffix.has_stray_half_of_day(&text[end..], hour);
        if self.strays.may_be_zone(seconds, shift) || parsed.hour().is_some_and(has_half) {
            let format = self.format.for_user();
            return Err(TraceError::StrayWord { format }.into());
        }

        self.minute.head.clear();
        let has_two_digits = head > 2 && run_of(&text[head - 2..head], u8::is_ascii_digit) == 2;
        if self.format.ends_with_seconds() && has_two_digits && stray.is_none() {
            self.minute.head.extend(&text[..head - 2]);
            text[tail..end].clone_into(&mut self.minute.tail);
            self.minute.next = text.get(end).copied();
            self.minute.start = seconds - i64::from(parsed.second().unwrap_or(0));
        }
        let mut stamp = stamp(seconds, fraction, decimals);
        let unit_s = match (parsed.hour(), parsed.minute(), parsed.second()) {
            _ if parsed.timestamp().is_some() => 0,
            (None, ..) => 25 * 3600,
            (_, None, _) => 3600,
            (_, _, None) => 60,
            _ => 0,
        };
        stamp.coarseness = unit_s * SECOND.unsigned_abs();
        Ok(Some((end, stamp)))
    }

    /// Returns the moment of the whole seconds of a time that was written as `text`.
    fn moment(
        &mut self,
        parsed: &BrokenDownTime,
        words: suffix::Words,
        text: &[u8],
    ) -> Result<Timestamp> {
        let invalid = |cause| invalid(text, Some(cause));
        let mut time = parsed
            .to_time()
            .map_err(invalid)?
            .with()
            .subsec_nanosecond(0);
        let is_in_doubt = self.suffix.is_in_doubt;
        if let (Some(is_afternoon), Some(written)) = (words.is_afternoon, parsed.hour()) {
            let hour = written % 12 + 12 * i8::from(is_afternoon);
            if is_in_doubt && hour != written && !self.suffix.has_zone() {
                let (text, format) = (lossy_text(text), self.format.for_user());
                return Err(TraceError::UnclearHours { text, format }.into());
            }
            time = time.hour(hour);
        } else if self.format.has_any("Il") && parsed.meridiem().is_none() {
            return Err(TraceError::NoHalfOfDay.into());
        }
        let day = match (parsed.year().or(words.year), parsed.month(), parsed.day()) {
            (Some(year), Some(month), Some(day)) => {
                Day::Whole(jiff::civil::Date::new(year, month, day).map_err(invalid)?)
            }
            (None, Some(month), Some(day)) => {
                let weekday = parsed.weekday();
                Day::InYear {
                    month,
                    day,
                    weekday,
                }
            }
            (None, None, None) if !self.has_day() => Day::Missing,
            _ => Day::Whole(parsed.to_date().map_err(invalid)?),
        };
        let place = parsed.iana_time_zone().map(zone_named).transpose()?;
        let zone = (parsed.offset().map(Zone::Fixed))
            .or(place.map(Zone::Place))
            .or(words.zone);
        let time = time.build().map_err(invalid)?;
        self.half_days.is_ruled_out |= words.is_afternoon.is_some();
        (self.half_days).push(day, time, self.calendar.is_newest_first());
        let moment = self.calendar.next(day, time, zone.as_ref())?;
        if let (true, Some(Zone::Fixed(offset))) = (is_in_doubt && self.suffix.has_zone(), zone)
            && offset != self.calendar.zone.to_offset(moment)
        {
            let (text, offset) = (lossy_text(text), offset_text(offset.seconds().into()));
            return Err(TraceError::UnclearOffset { text, offset }.into());
        }
        Ok(moment)
    }

    /// Whether a time in this log's format begins at offset `at`, whatever follows its seconds.
    pub fn is_at(&self, line: &[u8], at: usize) -> bool {
        self.format.parse(line, at).is_some()
    }

    /// Whether a time in the twin of this log's format begins at offset `at`, and in another minute than the previous time.
    #[inline]
    pub fn is_twin_at(&self, line: &[u8], at: usize) -> bool {
        let is_in_minute =
            !self.minute.head.is_empty() && line[at..].starts_with(&self.minute.head);
        !is_in_minute && (self.twin.as_ref()).is_some_and(|twin| twin.has_shape(line, at))
    }

    pub fn is_anywhere_in(&self, line: &[u8]) -> bool {
        word_starts(line).any(|at| self.is_at(line, at))
    }

    /// The format of the times, as a user would give it.
    pub fn format(&self) -> String {
        self.format.for_user()
    }

    /// Whether the times have a zone, AM or PM, or a year after their seconds.
    pub fn has_words(&self) -> bool {
        self.suffix.has_words()
    }

    /// Whether `text` begins as the previous time did, and so is a time too, however it goes on.
    pub fn begins_alike(&self, text: &[u8]) -> bool {
        let start = self.minute.head.get(.."2027-01-02".len());
        start.is_some_and(|start| text.starts_with(start))
    }

    /// Fails if the end of the log leaves a time in doubt.
    pub fn finish(&self) -> Result<()> {
        self.half_days.ensure_whole_days(self.format())?;
        self.calendar.ensure_no_doubt()
    }

    /// Says what was supplied for the log's first line.
    pub fn assumptions(&self) -> Vec<String> {
        let (_, line, at) = &*self.example;
        let Some(first) = self.moment_at(line, *at) else {
            return Vec::new();
        };
        let first = first.to_zoned_datetime(self.calendar.zone.clone());
        let (mut all, source) = (Vec::new(), self.calendar.near_source);
        if !self.has_day() {
            let day = first.date();
            all.push(format!(
                "it has no dates, and was taken to begin on {day}, going by {source}"
            ));
        } else if !self.has_year() && self.calendar.year.is_none() {
            let year = first.year();
            all.push(format!(
                "it has no year, and was taken to begin in {year}, going by {source}"
            ));
        }
        if !self.has_own_zone() {
            let zone = first.strftime("%Q");
            all.push(format!("it names no zone, and was taken to be in {zone}"));
        }
        if self.suffix.ignores_given_zone {
            all.push(
                "the word after each time was taken for its zone, in place of the one given"
                    .to_owned(),
            );
        }
        all
    }
}

fn invalid(text: &[u8], cause: Option<jiff::Error>) -> Error {
    let (text, cause) = (lossy_text(text), cause.map(|cause| cause.to_string()));
    TraceError::InvalidTime { text, cause }.into()
}
