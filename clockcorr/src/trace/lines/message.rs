//! Finds the message and the duration in an event of a log, by which it is drawn in Perfetto.

use jiff::SignedDuration;

use super::{
    colour::uncoloured,
    members::{self, Members, unquoted},
    times::Times,
};
use crate::{
    base::TimeUnit,
    trace::{
        format::Event,
        mark::{Lasting, Mark},
        stamp::Number,
    },
};

const MESSAGE_KEYS: &str = "message msg MESSAGE Message @message @m @mt event log text name fields.message record.message body M";
const LEVELS: &str = "TRACE DEBUG INFO NOTICE WARN WARNING ERROR ERR CRIT CRITICAL FATAL SEVERE";
/// What a duration is called, before any unit.
const DURATION_KEYS: &str = "dur duration elapsed latency took";
/// A line's level, or the name of its program, is among this many of its first words.
const WORDS_BEFORE_MESSAGE: usize = 6;

pub fn is_level(word: &[u8]) -> bool {
    LEVELS.split(' ').any(|level| level.as_bytes() == word)
}

/// Reads a duration such as `1.5ms`. A bare number is in the unit that `key` ends in, or else in `unit`.
fn duration_ns(key: &str, value: &str, unit: Option<TimeUnit>) -> Option<u64> {
    let key = key.to_ascii_lowercase().replace(['_', '-', '.'], "");
    let own_unit = match DURATION_KEYS
        .split(' ')
        .rev()
        .find_map(|name| key.strip_prefix(name))
    {
        Some("") => unit,
        Some("ns" | "nanos") => Some(TimeUnit::Nanoseconds),
        Some("us" | "micros") => Some(TimeUnit::Microseconds),
        Some("ms" | "millis") => Some(TimeUnit::Milliseconds),
        Some("s" | "sec" | "secs" | "seconds") => Some(TimeUnit::Seconds),
        // This is pino's.
        None if key == "responsetime" => Some(TimeUnit::Milliseconds),
        _ => return None,
    };
    let ns = match Number::parse(value.as_bytes()) {
        Some(number) => number.value(own_unit?),
        None => value.parse::<SignedDuration>().ok()?.as_nanos(),
    };
    ns.try_into().ok()
}

/// Returns the value of a logfmt key, without its quotes.
fn logfmt_value<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    let is_key = |at: &usize| {
        line[..*at]
            .chars()
            .next_back()
            .is_none_or(|before| before == ' ')
    };
    let mut keys = line.match_indices(key).map(|(at, _)| at).filter(is_key);
    let value = keys.find_map(|at| line[at + key.len()..].strip_prefix('='))?;
    match value.strip_prefix('"') {
        Some(quoted) => {
            let is_end = |(at, _): &(usize, &str)| !quoted[..*at].ends_with('\\');
            Some(&quoted[..quoted.match_indices('"').find(is_end)?.0])
        }
        None => value.split(' ').next(),
    }
}

/// Returns what follows a line's level, or else its program's tag as in `host sshd[100]: ` and `main.go:10] `.
fn after_preamble(body: &str) -> &str {
    let is_separator = |character: char| " \t:,;|-[]".contains(character);
    let words = body.split(is_separator).filter(|word| !word.is_empty());
    // In brackets a level may be in lower case, as nginx has it.
    let is_level = |word: &&str| {
        let at = word.as_ptr().addr() - body.as_ptr().addr();
        is_level(word.as_bytes())
            || (body[..at].ends_with('[') && is_level(&word.as_bytes().to_ascii_uppercase()))
    };
    let level = words.take(WORDS_BEFORE_MESSAGE).find(is_level);
    let is_tag = |word: &&str| word.ends_with([':', ']']);
    let tag = || body.split_whitespace().take(4).find(is_tag);
    let end = level.or_else(tag).map_or(0, |word| {
        word.as_ptr().addr() - body.as_ptr().addr() + word.len()
    });
    match body[end..].trim_start_matches(|character| is_separator(character) && character != '[') {
        "" => body,
        message => message,
    }
}

/// The mark of a line of text. A log writes a duration when the work is over, so the event is its end.
pub fn mark_of_text(event: &Event) -> Mark {
    let first_line = |text: &[u8]| {
        let line = text.split(|&byte| byte == b'\n').next().unwrap_or_default();
        String::from_utf8_lossy(&uncoloured(line)).into_owned()
    };
    let (line, body) = (first_line(event.text), first_line(event.body()));
    let message = ["msg", "message"]
        .iter()
        .find_map(|key| logfmt_value(&line, key));
    let mut pairs = line.split(' ').filter_map(|word| word.split_once('='));
    let ns = pairs.find_map(|(key, value)| duration_ns(key, value.trim_matches(['"', ',']), None));
    let name = match (message, body.trim()) {
        (Some(message), _) => message,
        (None, "") => &line,
        (None, body) => after_preamble(body),
    };
    Mark::new(name, ns.map(Lasting::Until))
}

/// The mark of an event whose JSON object begins `text`. Its time is under `key`, in `unit`, and `times` reads such times.
pub fn mark_of_object(
    text: &[u8],
    event: &Event,
    key: &str,
    unit: TimeUnit,
    mut times: Times,
) -> Mark {
    let string = |key: &str| {
        let value = &text[members::find(text, 0, key.as_bytes())?];
        serde_json::from_str::<String>(&String::from_utf8_lossy(value)).ok()
    };
    let message = MESSAGE_KEYS.split(' ').find_map(string);
    let name = message.as_ref().map_or(text, String::as_bytes);

    // Beside a date, a bare number could be in any unit.
    let bare_unit = times.dates().is_none().then_some(unit);
    let is_start = key.to_ascii_lowercase().contains("start");
    let mut lasting = Members::of(text, 0).find_map(|(name, value)| {
        let value = str::from_utf8(&text[unquoted(text, value)]).ok()?;
        let ns = duration_ns(str::from_utf8(name).ok()?, value, bare_unit)?;
        // `dur` is the word of Chrome's traces, in which it follows the time.
        Some(if is_start || name == b"dur" {
            Lasting::From(ns)
        } else {
            Lasting::Until(ns)
        })
    });
    if is_start && lasting.is_none() {
        let end_key = key.replace("start", "end").replace("Start", "End");
        let end = members::find(text, 0, end_key.as_bytes()).map(|end| unquoted(text, end));
        let end = end.and_then(|end| times.read_whole(&text[end]).ok()?);
        let ns = end.map(|end| end.number.value(unit) - event.stamp.number.value(unit));
        lasting = ns.and_then(|ns| ns.try_into().ok()).map(Lasting::From);
    }
    Mark::new(&String::from_utf8_lossy(&uncoloured(name)), lasting)
}
