//! Decides the notation of a log's dates from its first lines.

use std::sync::Arc;

use super::{
    Dates, Format, Minute,
    calendar::Calendar,
    half_days::HalfDays,
    strays::Strays,
    suffix::{Example, Hours, Known, Setting, Suffix},
    table::{self, TIME_OF_DAY},
};
use crate::trace::{
    lines::colour::{ends_with_colour, uncoloured},
    options::Options,
};

/// A line, and the offset in it at which a time begins.
pub type Spot<'a> = (&'a [u8], usize);

/// Returns the text before a spot, as far back as it has a bearing on the time there. The limit keeps the work on a long
/// line linear.
#[inline]
pub fn before((line, at): Spot<'_>) -> &[u8] {
    const MOST_BYTES: usize = 300;
    &line[at.saturating_sub(MOST_BYTES)..at]
}

/// The offsets at which a time could begin: those of the line's words and numbers. The parts of a
/// file's name, as in `app.log.2027-01-02_09:16:57`, are no words.
#[inline]
pub fn word_starts(line: &[u8]) -> impl Iterator<Item = usize> {
    (0..line.len()).filter(move |&at| {
        let Some(previous) = at.checked_sub(1).map(|at| line[at]) else {
            return true;
        };
        line[at].is_ascii_alphanumeric()
            && !matches!(previous, b'.' | b'_' | b'/')
            && (!previous.is_ascii_alphanumeric()
                || (previous == b'm' && ends_with_colour(before((line, at))))
                || (previous.is_ascii_uppercase() && table::follows_level(line, at)))
    })
}

/// Whether a date and a time in any known notation begin at a spot.
pub fn any_date_at((line, at): Spot) -> bool {
    Format::all_at(line, at).any(|own| own.text() != TIME_OF_DAY)
}

/// Like [`any_date_at`], where a time of day alone counts too.
pub fn any_time_at((line, at): Spot) -> bool {
    Format::all_at(line, at).next().is_some()
}

/// The formats that the `options` allow, in which a time begins at a spot.
fn formats_at((line, at): Spot, options: &Options) -> Vec<Format> {
    let Some(given) = &options.format else {
        return Format::all_at(line, at).collect();
    };
    // Brackets around a time are no part of it.
    let inside = given.trim_start_matches(['[', '(', '"', '<']);
    let given = Format::Given(inside.trim_end_matches([']', ')', '"', '>']).into());
    Vec::from_iter(given.parse(line, at).map(|_| given))
}

impl Dates {
    /// Returns the offsets of the times in `line`, in any notation that the `options` allow.
    pub fn all_in(line: &[u8], options: &Options) -> impl Iterator<Item = usize> {
        // Digits before a time of day may be a date in no known notation, or make it part of an address.
        let is_allowed = move |format: &Format, at: usize| {
            (options.format.is_some() || format.text() != TIME_OF_DAY)
                || !(uncoloured(before((line, at))).iter()).any(u8::is_ascii_digit)
        };
        word_starts(line).filter(move |&at| {
            formats_at((line, at), options)
                .iter()
                .any(|own| is_allowed(own, at))
        })
    }

    pub fn first_in(line: &[u8], options: &Options) -> Option<usize> {
        Self::all_in(line, options).next()
    }

    /// Chooses the notation that fits the most `spots`, and returns it with those spots.
    ///
    /// If two notations fit them all, the one that fits more of the `further` spots is chosen. If those do not
    /// settle it either, reading a time is an error that names both.
    pub fn decide<'a>(
        spots: &[Spot<'a>],
        further: impl Iterator<Item = Spot<'a>> + Clone,
        setting: Setting,
        options: &Options,
    ) -> Option<(Self, Vec<Spot<'a>>)> {
        let mut best = Vec::new();
        for format in spots.iter().flat_map(|&spot| formats_at(spot, options)) {
            if !best.contains(&format) {
                best.push(format);
            }
        }
        keep_best(&mut best, &spots.iter().copied());
        let format = best.first()?.clone();
        // Formats that fit different lines are no rivals.
        let first = *(spots.iter()).find(|(line, at)| format.parse(line, *at).is_some())?;
        best.retain(|own| own.parse(first.0, first.1).is_some());
        if best.len() > 1 {
            keep_best(&mut best, &further.clone().chain(spots.iter().copied()));
        }
        let mut best = best.into_iter();
        let (format, rival) = (best.next()?, best.next());

        let (mut fitting, mut examples) = (Vec::new(), Vec::new());
        for &(line, at) in spots {
            if let Some((parsed, length)) = format.parse(line, at) {
                let (head, rest) = line[at..].split_at(length);
                let hour = parsed.hour().unwrap_or(0);
                examples.push(Example { head, hour, rest });
                fitting.push((line, at));
            }
        }
        let (parsed, _) = format.parse(first.0, first.1)?;
        let suffix = if format.ends_with_seconds() {
            let known = Known {
                hours: format.hours(),
                has_zone: options.zone.is_some(),
                lacks_year: parsed.year().is_none() && parsed.day().is_some(),
            };
            Suffix::decide(&examples, setting, known)
        } else {
            Suffix::default()
        };
        let mut half_days = HalfDays::default();
        half_days.is_ruled_out = format.hours() == Hours::TwentyFour || format.has_any("pP");
        let mut dates = Self {
            twin: format.twin(),
            format,
            rival,
            suffix,
            example: Arc::new((parsed, first.0.to_vec(), first.1)),
            calendar: Calendar::new(options),
            minute: Minute::default(),
            strays: Strays::default(),
            half_days,
            contradiction: None,
        };
        dates.take_year_from_lines(further);
        dates.consult_witness(&fitting, options.zone.is_some());
        Some((dates, fitting))
    }
}

/// Keeps the formats that fit the most spots, if any fits one.
fn keep_best<'a>(formats: &mut Vec<Format>, spots: &(impl Iterator<Item = Spot<'a>> + Clone)) {
    let fits = |format: &Format| {
        let fitting = spots
            .clone()
            .filter_map(|(line, at)| format.parse(line, at));
        fitting.count()
    };
    let counts: Vec<usize> = formats.iter().map(fits).collect();
    let most = counts.iter().copied().max().unwrap_or(0).max(1);
    let mut counts = counts.into_iter();
    formats.retain(|_| counts.next() == Some(most));
}
