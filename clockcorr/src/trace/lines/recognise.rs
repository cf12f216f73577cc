//! Recognises which tool's text a trace is, from a sample of its first lines.
//!
//! Each dialect (the syntax of one tool's lines) that accepts some line is a candidate, and is tried on the whole
//! sample. The one with the earliest event is chosen, unless another explains the sample better.

use std::num::NonZeroUsize;

use jiff::tz::TimeZone;

use super::{
    Dialect, Role, Text,
    column::InColumn,
    containers::{self, after_name},
    dated::DatedLog,
    dmesg::Dmesg,
    ftrace::Ftrace,
    json::{self, JsonLines},
    log::LeadingNumber,
    pattern::PatternLog,
    perf_script::PerfScript,
    wall::WallText,
};
use crate::{
    base::{Clock, Error, Nanos, Result, error::TraceError, time::EARLIEST_DATE},
    recording::delimited::BYTE_ORDER_MARK,
    trace::{
        format::Format,
        options::{Locator, Options},
    },
    values::text::Column,
};

/// A sample has this many of the first lines, and as many again from the rest of the head.
const SAMPLED_LINES: usize = 50;
/// A log with this many times fewer events than another dialect finds is only a banner with a date in it.
const BANNER_RATIO: usize = 4;

/// Some lines from the start of a text. None is blank, and none is a comment unless `has_comments`.
pub struct Sample<'a> {
    head: &'a [u8],
    has_comments: bool,
    pub lines: Vec<&'a [u8]>,
}

/// Splits a text into lines, without the zeros that a crash leaves before one.
fn lines_of(text: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    let mut start = 0;
    let ends = memchr::memchr2_iter(b'\r', b'\n', text).chain([text.len()]);
    let lines = ends.map(move |end| &text[std::mem::replace(&mut start, end + 1)..end]);
    lines
        .map(|line| &line[super::run_of(line, |&byte| byte == 0)..])
        .filter(|line| !line.trim_ascii().is_empty())
}

impl<'a> Sample<'a> {
    fn of(head: &'a [u8], has_comments: bool) -> Self {
        let mut sample = Self {
            head,
            has_comments,
            lines: Vec::new(),
        };
        let all: Vec<&[u8]> = sample.all_lines().collect();
        let (first, rest) = all.split_at(all.len().min(SAMPLED_LINES));
        let spread = rest
            .iter()
            .step_by(rest.len().div_ceil(SAMPLED_LINES).max(1));
        sample.lines = first.iter().chain(spread).copied().collect();
        sample
    }

    /// All such lines of the head, for what the sample does not settle.
    pub fn all_lines(&self) -> impl Iterator<Item = &'a [u8]> + Clone + use<'a> {
        let has_comments = self.has_comments;
        lines_of(self.head).filter(move |line| has_comments || !line.starts_with(b"#"))
    }
}

/// A dialect that accepts some lines of the sample.
struct Candidate {
    format: Box<dyn Format>,
    /// The indices of those lines, of which there is at least one.
    events: Vec<usize>,
    is_log: bool,
    /// The time of the last event in billionths, if it could be read.
    latest: Option<i128>,
}

impl Candidate {
    fn of<D: Dialect + 'static>(dialect: Option<D>, sample: &Sample) -> Option<Self> {
        use TraceError::{InconsistentTime, MissingKey, MissingWord, OtherLayout};
        let dialect = dialect?;
        let (mut trial, mut events, mut latest) = (dialect.clone(), Vec::new(), None);
        for (index, line) in sample.lines.iter().enumerate() {
            match trial.role(line) {
                Ok(Role::Event(_, stamp)) => latest = Some(stamp.number.billionths()),
                Ok(_)
                | Err(Error::Trace(
                    InconsistentTime { .. }
                    | MissingKey { .. }
                    | MissingWord { .. }
                    | OtherLayout { .. },
                )) => continue,
                // The line has a time, and the pass over the file will say what is wrong with it.
                Err(_) => {}
            }
            events.push(index);
        }
        (!events.is_empty()).then(|| Self {
            format: Box::new(Text(dialect)),
            events,
            is_log: D::IS_LOG,
            latest,
        })
    }

    /// Whether this explains the sample better than the dialect that has the `earliest` event.
    fn displaces(&self, earliest: &Self) -> bool {
        let (own, others) = (self.events.len(), earliest.events.len());
        (own > others && self.events.contains(&earliest.events[0]))
            || (earliest.is_log && own > BANNER_RATIO * others)
    }
}

/// Returns the format of a text that begins with `head`, in UTF-8. For a kernel log, `only_boot`
/// selects one boot.
pub fn format_of(
    head: &[u8],
    options: &Options,
    only_boot: Option<usize>,
) -> Result<Box<dyn Format>> {
    let head = head.strip_prefix(BYTE_ORDER_MARK).unwrap_or(head);
    // The W3C's format for web servers is in UTC by definition, and does not say so.
    let mut options = options.clone();
    let mut comments = lines_of(head).take_while(|line| line.starts_with(b"#"));
    if comments.any(|line| line.starts_with(b"#Fields: date time ")) {
        options.zone.get_or_insert(TimeZone::UTC);
    }
    let options = &options;
    // The times of MySQL's log of slow queries are in its comments, and a user may look for others there.
    let is_slow_log =
        memchr::memmem::find(&head[..head.len().min(1 << 12)], b"# User@Host: ").is_some();
    let sample = Sample::of(
        head,
        is_slow_log || options.locator.is_some() || options.format.is_some(),
    );
    match options.locator.clone() {
        Some(Locator::Key(key)) => {
            return Ok(Box::new(Text(JsonLines::with_key(key, &sample, options))));
        }
        Some(Locator::Column(column)) => return Ok(Box::new(InColumn(column))),
        Some(Locator::Pattern(pattern)) => {
            return Ok(Box::new(Text(PatternLog::new(pattern, &sample, options))));
        }
        None => {}
    }
    if only_boot.is_some()
        && let Some(log) = sample
            .lines
            .iter()
            .find_map(|line| Dmesg::recognise(line, only_boot))
    {
        return Ok(Box::new(Text(log)));
    }
    let mut candidates = candidates(&sample, options);
    candidates.sort_by_key(|candidate| candidate.events[0]);
    let chosen = candidates
        .into_iter()
        .reduce(|best, next| if next.displaces(&best) { next } else { best });
    let before_events = &sample.lines[..chosen
        .as_ref()
        .map_or(sample.lines.len(), |own| own.events[0])];
    if before_events.iter().any(|line| line.contains(&0)) {
        return Err(TraceError::UnknownBinary.into());
    }
    match (chosen, &options.format) {
        (Some(chosen), _) => Ok(chosen.format),
        (None, Some(format)) => Err(TraceError::FormatNotFound(format.clone()).into()),
        (None, None) if head.starts_with(b"# tracer: ") && sample.lines.is_empty() => {
            Ok(Box::new(Text(Ftrace)))
        }
        (None, None) => Err(TraceError::Unrecognised.into()),
    }
}

/// Lists the dialects that accept some line, the most specific first.
fn candidates(sample: &Sample, options: &Options) -> Vec<Candidate> {
    let lines = || sample.lines.iter();
    let objects = |finder| Candidate::of(JsonLines::recognise(finder, sample, options), sample);
    let json = objects(json::whole_line);
    let named = || {
        let is_timed =
            |line: &&[u8]| containers::has_own_time(line) && json::has_time(after_name(line));
        lines().any(is_timed).then(|| objects(after_name))?
    };
    let (dated, of_day) = match DatedLog::opening_with_time(sample, options) {
        Some(log) if log.has_day() => (Candidate::of(Some(log), sample), None),
        log => (None, Candidate::of(log, sample)),
    };
    let inside = || Candidate::of(DatedLog::with_time_inside(sample, options), sample);
    if options.format.is_some() {
        return [json, dated, of_day, named(), inside()]
            .into_iter()
            .flatten()
            .collect();
    }

    let mut kernel = Candidate::of(
        lines().find_map(|line| Dmesg::recognise(line, None)),
        sample,
    );
    // The kernel's lines in syslog have two times. The clock that the user names chooses between them, and
    // otherwise the dates are read if the lines are from before this boot.
    let latest = |candidate: &Option<Candidate>| candidate.as_ref()?.latest;
    let is_earlier = |(latest, boot): (i128, Nanos)| latest < boot.0.into();
    let wants_dates = match options.clock {
        Some(clock) => clock == Clock::Realtime,
        None => latest(&dated)
            .zip(options.this_boot)
            .is_some_and(is_earlier),
    };
    // Ten digits of seconds are those of a copy that was retimed to the wall clock.
    let is_since_boot = latest(&kernel).is_some_and(|latest| latest < EARLIEST_DATE.0.into());
    if wants_dates && is_since_boot && dated.is_some() {
        kernel = None;
    } else if kernel.is_some() && options.clock == Some(Clock::Perf) {
        return kernel.into_iter().collect();
    }

    let header: Vec<&[u8]> = lines_of(sample.head)
        .take_while(|line| line.starts_with(b"#"))
        .collect();
    let perf_script = lines().find_map(|line| PerfScript::recognise(line, sample, &header));
    let mut all = vec![
        json,
        kernel,
        Candidate::of(WallText::recognise(sample, options), sample),
        dated,
        Candidate::of(Some(Ftrace), sample),
        Candidate::of(perf_script, sample),
    ];
    // Nothing that follows can displace a dialect that accepts every line, and the rest take longer to try.
    if all
        .iter()
        .flatten()
        .all(|own| own.events.len() < sample.lines.len())
    {
        let number = lines().find_map(|line| LeadingNumber::recognise(line));
        let (is_doubtful, is_table) = number
            .as_ref()
            .map_or((false, false), |own| (own.is_doubtful, own.is_table));
        let mut number = Candidate::of(number, sample);
        if let Some(table) = number.as_mut().filter(|_| is_table) {
            table.format = Box::new(InColumn(Column::Number(NonZeroUsize::MIN)));
        }
        all.extend(PatternLog::known(sample, options).map(|log| Candidate::of(Some(log), sample)));
        all.push(of_day);
        all.extend(if is_doubtful {
            [named(), inside(), number]
        } else {
            [number, named(), inside()]
        });
    }
    all.into_iter().flatten().collect()
}
