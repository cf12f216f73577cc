//! Logs whose lines have a date or a time of day: syslog, access logs, and those of most programs.
//!
//! A log's *layout* is the notation of its times (see `dates`) and their position in a line. Both are decided
//! from its first lines, and a line with no time at that position stays with the event above it.

use std::collections::BTreeSet;

use super::{
    Dialect, Role,
    colour::{colour_length, uncoloured},
    containers,
    dates::{Dates, Setting, Spot, any_date_at, any_time_at, before, follows_level, word_starts},
    json, lossy_text,
    recognise::Sample,
    run_of,
};
use crate::{
    base::{Clock, Result, TimeUnit, error::TraceError},
    conversion::Claim,
    recording::logs::kernel::date_length,
    trace::{
        format::{Event, FormatInfo},
        mark::Mark,
        options::Options,
    },
};

#[derive(Clone)]
pub struct DatedLog {
    dates: Dates,
    /// What comes right before a time that does not open its line, such as `[` or `time="`. It is `None` if the
    /// times open their lines.
    lead: Option<Vec<u8>>,
    /// The [frames](frame_of) in which such times were seen.
    frames: BTreeSet<Vec<u8>>,
    /// The events' lines begin with blanks. In any other log, such a line is more of the event above.
    is_indented: bool,
    /// dmesg worked the dates out from today's boot time, so any suspend or step since has made them wrong.
    is_by_dmesg: bool,
    /// The user gave the format, so a time in any other is just text.
    is_given: bool,
    /// How many lines since the last event have a time in the log's format, but not in its position.
    misplaced: u32,
}

/// Returns the offset of a line's first word, after any colour codes, blanks, brackets and glog's level.
#[inline]
fn opening(line: &[u8]) -> usize {
    let mut at = 0;
    while let Some(byte) = line.get(at).filter(|byte| !byte.is_ascii_alphanumeric()) {
        at += match colour_length(&line[at..]) {
            Some(length) => length,
            None if b" \t[(<{\"'|*=-".contains(byte) => 1,
            None => break,
        };
    }
    let has_level =
        line.get(at + 1).is_some_and(u8::is_ascii_digit) && follows_level(&line[at..], 1);
    at + usize::from(has_level)
}

/// Returns what comes right before the time at a spot: a key as in `time="`, or else one byte.
fn lead_of(spot: Spot) -> Vec<u8> {
    let before = uncoloured(before(spot));
    let has_key = before.ends_with(b"=") || before.ends_with(b"=\"");
    let start = if has_key {
        memchr::memrchr(b' ', &before).map_or(0, |space| space + 1)
    } else {
        before.len().saturating_sub(1)
    };
    before[start..].to_vec()
}

/// Returns the *frame* of the time at a spot: the blanks and marks before it, without the words and without repetitions.
fn frame_of(spot: Spot) -> Vec<u8> {
    let mut marks = uncoloured(before(spot)).to_vec();
    marks.dedup();
    marks.retain(|byte| !byte.is_ascii_alphanumeric());
    marks
}

/// Returns the spot of a line's own time. That is its first, unless the line is in logfmt and has one under a usual key.
fn own_spot<'a>(line: &'a [u8], options: &Options) -> Option<Spot<'a>> {
    let mut spots = Dates::all_in(line, options).map(|at| (line, at)).peekable();
    let first = *spots.peek()?;
    let has_usual_key = |spot: &Spot| {
        let lead = lead_of(*spot);
        let key = lead.split(|&byte| byte == b'=').next().unwrap_or_default();
        lead.len() > 1 && json::is_usual_key(key)
    };
    let is_logfmt = line[..run_of(line, |&byte| byte != b' ').min(first.1)].contains(&b'=');
    let keyed = is_logfmt.then(|| spots.find(has_usual_key)).flatten();
    Some(keyed.unwrap_or(first))
}

/// Whether a line has a word like `2027-01-02` or `1/2/27`.
pub fn has_bare_date(line: &[u8]) -> bool {
    let mut words = line.split(|byte| !byte.is_ascii_digit() && !b"-/.".contains(byte));
    words.any(|word| {
        let lengths = word.split(|byte| b"-/.".contains(byte)).map(<[u8]>::len);
        let lengths: Vec<usize> = lengths.take(4).collect();
        matches!(
            lengths[..],
            [4, 1 | 2, 1 | 2] | [1 | 2, 1 | 2, 4] | [2, 2, 2]
        )
    })
}

fn is_most(count: usize, all: usize) -> bool {
    2 * count > all
}

impl DatedLog {
    /// Recognises a log whose times open their lines.
    pub fn opening_with_time(sample: &Sample, options: &Options) -> Option<Self> {
        let spot = |line| (line, opening(line));
        let spots: Vec<Spot> = sample.lines.iter().copied().map(spot).collect();
        Self::decide(&spots, sample.all_lines().map(spot), sample, options).map(|(log, _)| log)
    }

    /// Recognises a log that has something else before its times, such as a level or a client's address.
    pub fn with_time_inside(sample: &Sample, options: &Options) -> Option<Self> {
        let spot = |line| own_spot(line, options);
        let mut spots: Vec<Spot> = sample.lines.iter().copied().filter_map(spot).collect();
        let opens_line = |&&(line, at): &&Spot| at == opening(line);
        if is_most(spots.iter().filter(opens_line).count() + 1, spots.len() + 1) {
            return None;
        }
        let leads: Vec<Vec<u8>> = spots.iter().copied().map(lead_of).collect();
        let count = |lead: &&Vec<u8>| leads.iter().filter(|own| own == lead).count();
        let lead = leads
            .iter()
            .filter(|lead| !lead.is_empty())
            .max_by_key(count)?;
        spots.retain(|&spot| lead_of(spot) == *lead);
        let further = sample.all_lines().filter_map(spot);
        let (mut log, spots) = Self::decide(&spots, further, sample, options)?;
        log.lead = Some(lead.clone());
        log.frames = spots.iter().copied().map(frame_of).collect();
        if log.is_given {
            return Some(log);
        }
        // A few dates may be those of messages, in a log whose own times are in no known notation.
        let unindented = (sample.lines.iter()).filter(|line| !line[0].is_ascii_whitespace());
        let is_usual = 4 * spots.len() >= unindented.count();
        is_usual.then_some(log)
    }

    fn decide<'a>(
        spots: &[Spot<'a>],
        further: impl Iterator<Item = Spot<'a>> + Clone,
        sample: &Sample<'a>,
        options: &Options,
    ) -> Option<(Self, Vec<Spot<'a>>)> {
        let heading = sample.lines.first().copied();
        let heading = heading.filter(|line| Dates::first_in(line, options).is_none());
        let (mut dates, spots) =
            Dates::decide(spots, further, Setting::InLines { heading }, options)?;
        for banner in sample.lines.iter().take_while(|line| **line != spots[0].0) {
            dates.take_year_from(banner);
        }
        let count = |is_so: fn(&[u8]) -> bool| spots.iter().filter(|spot| is_so(spot.0)).count();
        let is_given = options.format.is_some();
        if !dates.has_day() && !is_given && count(has_bare_date) == spots.len() {
            return None;
        }
        // Apache's errors have the dates of `dmesg -T`, and then a level in brackets.
        let is_dmesgs =
            |line: &[u8]| date_length(line).is_some_and(|end| !line[end..].starts_with(b" ["));
        let log = Self {
            dates,
            lead: None,
            frames: BTreeSet::new(),
            is_indented: is_most(count(|line| line[0].is_ascii_whitespace()), spots.len()),
            is_by_dmesg: is_most(count(is_dmesgs), spots.len()),
            is_given,
            misplaced: 0,
        };
        Some((log, spots))
    }

    /// Fails if a line that is no event seems to be one in another layout. To keep it with the event above would give
    /// it that event's time. Its first word is at offset `first`.
    fn ensure_untimed(&mut self, line: &[u8], first: usize) -> Result<()> {
        /// A traceback quotes a time or two. So many are a part of the log that has gained a prefix.
        const MOST_MISPLACED: u32 = 20;
        if self.is_given || line[0].is_ascii_whitespace() {
            return Ok(());
        }
        self.misplaced += u32::from(self.dates.is_anywhere_in(line));
        let has_usual_date = |at| any_date_at((line, at)) && self.is_in_frame((line, at));
        if self.dates.has_words() && self.dates.is_at(line, first) {
            let (line, format) = (lossy_text(line), self.dates.format());
            return Err(TraceError::MissingWord { line, format }.into());
        }
        if any_time_at((line, first))
            || self.dates.begins_alike(&line[first..])
            || self.misplaced > MOST_MISPLACED
            || (self.lead.is_some() && word_starts(line).any(has_usual_date))
            || (self.lead.is_some() && containers::has_own_time(line))
        {
            let (line, format) = (lossy_text(line), self.dates.format());
            return Err(TraceError::OtherLayout { line, format }.into());
        }
        Ok(())
    }

    fn is_in_frame(&self, spot: Spot) -> bool {
        self.frames.contains(&frame_of(spot))
    }

    pub fn has_day(&self) -> bool {
        self.dates.has_day()
    }
}

impl Dialect for DatedLog {
    const IS_LOG: bool = true;

    fn info(&self) -> FormatInfo {
        if !self.is_by_dmesg {
            return FormatInfo::of_log("a log");
        }
        FormatInfo {
            name: "a kernel log with dmesg's own dates",
            usual: Some((Clock::Realtime, "as dmesg works it out")),
            clocks: &[],
            unit: Some(TimeUnit::Seconds),
        }
    }

    fn claim(&self) -> Claim {
        if self.is_by_dmesg {
            Claim::Nothing
        } else {
            Claim::Bound
        }
    }

    fn dates(&self) -> Option<&Dates> {
        Some(&self.dates)
    }

    fn is_stateful(&self) -> bool {
        self.dates.is_incomplete()
    }

    #[inline]
    fn role(&mut self, line: &[u8]) -> Result<Role> {
        if line[0].is_ascii_whitespace() && !self.is_indented && self.lead.is_some() {
            return Ok(Role::Unknown);
        }
        let first = opening(line);
        if let Some((length, stamp)) = self.dates.read(line, first)? {
            self.misplaced = 0;
            return Ok(Role::Event(first..first + length, stamp));
        }
        if let Some(lead) = &self.lead {
            let follows_lead = |&at: &usize| {
                let before = before((line, at));
                let has_colour = || before.ends_with(b"m") && uncoloured(before).ends_with(lead);
                at > first && (before.ends_with(lead) || has_colour())
            };
            for at in word_starts(line).filter(follows_lead) {
                // A key must be a whole word: `time=` is not the end of `start_time=`.
                if (lead.len() == 1 || lead_of((line, at)) == *lead)
                    && (!self.dates.is_twin_at(line, at) || self.is_in_frame((line, at)))
                    && let Some((length, stamp)) = self.dates.read(line, at)?
                {
                    self.misplaced = 0;
                    return Ok(Role::Event(at..at + length, stamp));
                }
            }
        }
        self.ensure_untimed(line, first).map(|()| Role::Unknown)
    }

    fn mark(&self, event: &Event, _unit: TimeUnit) -> Mark {
        super::message::mark_of_text(event)
    }
}

pub fn opens_with_date(line: &[u8]) -> bool {
    !line[0].is_ascii_whitespace() && any_date_at((line, opening(line)))
}

/// Fails if a line has a date before the time of day that begins at offset `at`. The day that was supplied
/// for that time could be another.
pub fn ensure_no_other_date(line: &[u8], at: usize) -> Result<()> {
    let before = &line[..at];
    if has_bare_date(before) || word_starts(before).any(|start| any_date_at((line, start))) {
        return Err(TraceError::DateLeftOut.into());
    }
    Ok(())
}
