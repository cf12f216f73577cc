//! Writes the events of several traces in order of time, as text or as JSON lines, for `clockcorr
//! merge`.

use std::io::{self, Write};

use super::{json_line, json_marks, order::Overlaps};
use crate::{
    base::{Clock, Result, TimeUnit, arithmetic::round_up, escape::printable, time::SECOND},
    trace::{
        Trace,
        merge::{Content, Escape, Merged, merge},
        stamp::Number,
        timing::Timing,
        uncoloured,
    },
};

const WRITE_BYTES: usize = 1 << 16;
/// Bounds of up to a millisecond line up.
const BOUND_WIDTH: usize = 7;
/// Names of more characters do not widen the column of the others.
const SOURCE_WIDTH: usize = 24;

/// The numbers from `000` to `999`.
static THREE_DIGITS: [[u8; 3]; 1000] = {
    const DIGITS: &[u8; 10] = b"0123456789";
    let (mut all, mut number) = ([[0; 3]; 1000], 0);
    while number < all.len() {
        all[number] = [
            DIGITS[number / 100],
            DIGITS[number / 10 % 10],
            DIGITS[number % 10],
        ];
        number += 1;
    }
    all
};

#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Style {
    Text,
    JsonLines,
}

impl Style {
    fn escape(self) -> Escape {
        match self {
            Self::Text => as_text,
            Self::JsonLines => as_json,
        }
    }
}

/// Whether a text is all printable ASCII. It takes whole chunks with no early exit, so that the compiler can
/// vectorise it, and the last chunk overlaps the others.
#[inline]
fn is_plain(text: &[u8]) -> bool {
    let are_plain = |bytes: &[u8]| {
        bytes
            .iter()
            .fold(true, |all, byte| all & (b' '..=b'~').contains(byte))
    };
    match text.last_chunk::<16>() {
        Some(last) => text
            .as_chunks::<16>()
            .0
            .iter()
            .fold(are_plain(last), |all, chunk| all & are_plain(chunk)),
        None => are_plain(text),
    }
}

/// Appends an event's text without its colours, and with other control characters escaped. Lines after the first are indented, so
/// that none can pass for an event.
fn as_text(text: &[u8], shown: &mut Vec<u8>) {
    let text = text.trim_ascii();
    if is_plain(text) {
        return shown.extend_from_slice(text);
    }
    let text = uncoloured(text);
    let text = String::from_utf8_lossy(&text);
    for (index, line) in text.split('\n').enumerate() {
        if index > 0 {
            shown.extend_from_slice(b"\n\t");
        }
        let parts: Vec<String> = line
            .trim_start_matches('\t')
            .split('\t')
            .map(printable)
            .collect();
        shown.extend_from_slice(parts.join("\t").as_bytes());
    }
}

/// Appends an event's text as a JSON string, with its quotes.
fn as_json(text: &[u8], shown: &mut Vec<u8>) {
    let text = text.trim_ascii();
    if !is_plain(text) {
        return shown.extend_from_slice(
            json_line(&String::from_utf8_lossy(&uncoloured(text)))
                .trim_end()
                .as_bytes(),
        );
    }
    let text = str::from_utf8(text).expect("it is ASCII");
    serde_json::to_writer(shown, text).expect("a vector takes any bytes");
}

/// The JSON members that name an event's machine and trace, followed by the key of its text.
fn json_source(trace: &Trace, timing: &Timing) -> String {
    let member = |key: &str, value: &str| format!(r#","{key}":{}"#, json_line(&value).trim_end());
    let machine = timing.machine.as_ref();
    let machine = machine.map_or(String::new(), |own| member("machine", &own.name));
    format!(r#"{machine}{},"text":"#, member("source", trace.name()))
}

/// Merges the traces and writes their events. `traces` must not be empty.
pub fn write(traces: &mut [(Trace, Timing)], style: Style, sink: &mut dyn Write) -> Result<()> {
    let mut timeline = Timeline::new(style, traces, sink);
    merge(traces, Content::Text(style.escape()), |event| {
        Ok(timeline.push(&event)?)
    })?;
    Ok(timeline.sink.write_all(&timeline.unwritten)?)
}

struct Timeline<'a> {
    style: Style,
    sink: &'a mut dyn Write,
    unwritten: Vec<u8>,
    /// For each trace, what stands between an event's marks and its text.
    sources: Vec<String>,
    decimals: i8,
    has_dates: bool,
    /// This is `None` unless the target clock is the counter.
    ticks_per_ns: Option<f64>,
    /// The start of the last event's second, and that event's time as it was written.
    second: (i128, Vec<u8>),
    overlaps: Overlaps,
    /// The offset in `unwritten` of the last line's mark for an overlap, which the next event may set.
    last_mark_at: usize,
}

impl<'a> Timeline<'a> {
    fn new(style: Style, traces: &[(Trace, Timing)], sink: &'a mut dyn Write) -> Self {
        let (clock, ns_per_step) = (traces[0].1.target(), traces[0].1.target_ns_per_step());
        let is_counter = clock == Clock::Counter;
        let widths = traces
            .iter()
            .map(|(trace, timing)| timing.label_of(trace).chars().count());
        let width = widths
            .filter(|&width| width <= SOURCE_WIDTH)
            .max()
            .unwrap_or(0);
        let source = |(trace, timing): &(Trace, Timing)| match style {
            Style::Text => format!(" {:width$}  ", printable(&timing.label_of(trace))),
            Style::JsonLines => json_source(trace, timing),
        };
        let clock = if traces[0].1.is_as_written() {
            "the trace's own clock".to_owned()
        } else {
            clock.to_string()
        };
        let heading = match style {
            Style::Text => format!(
                "# {} on {clock}, error in ns, marks, source, event\n\
                 # ± is within, a bound; ≈ is about, an estimate\n\
                 # ~ overlaps another event, so their order is not known; * is outside the samples\n",
                match (is_counter, traces[0].1.has_dates()) {
                    (true, _) => "ticks",
                    (false, true) => "dates",
                    (false, false) => "seconds",
                }
            ),
            Style::JsonLines => String::new(),
        };
        Self {
            style,
            sink,
            unwritten: heading.into_bytes(),
            sources: traces.iter().map(source).collect(),
            decimals: if is_counter || style == Style::JsonLines {
                0
            } else {
                9
            },
            has_dates: traces[0].1.has_dates(),
            ticks_per_ns: is_counter.then_some(1.0 / ns_per_step),
            second: (i128::MIN, Vec::new()),
            overlaps: Overlaps::default(),
            last_mark_at: 0,
        }
    }

    #[inline]
    fn push(&mut self, event: &Merged) -> io::Result<()> {
        let line_at = self.unwritten.len();
        match self.style {
            Style::Text => self.text(event),
            Style::JsonLines => self.json(event),
        }
        // The last line is held back.
        if line_at >= WRITE_BYTES {
            self.sink.write_all(&self.unwritten[..line_at])?;
            self.unwritten.drain(..line_at);
            self.last_mark_at = self.last_mark_at.saturating_sub(line_at);
        }
        Ok(())
    }

    #[inline]
    fn time(&mut self, digits: i128) {
        let (line, decimals) = (&mut self.unwritten, self.decimals);
        let (second, text) = &mut self.second;
        let second_ns = i128::from(SECOND);
        // Most events share their second with the one before, and need only their last nine digits written.
        if let Ok(fraction @ 0..1_000_000_000) = u32::try_from(digits.wrapping_sub(*second)) {
            let end = line.len() + text.len() - usize::from(self.has_dates);
            line.extend_from_slice(text);
            let mut left = fraction;
            for three in line[end - 9..end].as_chunks_mut::<3>().0.iter_mut().rev() {
                *three = THREE_DIGITS[(left % 1000) as usize];
                left /= 1000;
            }
            return;
        }
        let start = line.len();
        if self.has_dates {
            Number {
                digits,
                decimals: 9,
            }
            .write_date(TimeUnit::Seconds, line);
        } else {
            Number { digits, decimals }.write(line);
        }
        if (second_ns..i64::MAX.into()).contains(&digits) {
            *second = digits - digits % second_ns;
            line[start..].clone_into(text);
        }
    }

    #[inline]
    fn text(
        &mut self,
        Merged {
            trace,
            routed,
            text,
        }: &Merged,
    ) {
        let (time, error_ns) = (routed.value.0, routed.accuracy().ns());
        let error = error_ns.map(|ns| match self.ticks_per_ns {
            Some(ticks_per_ns) => round_up(ns as f64 * ticks_per_ns).into(),
            None => ns.into(),
        });
        let (last_overlaps, overlaps) = self.overlaps.push(time, error);
        if last_overlaps {
            self.unwritten[self.last_mark_at] = b'~';
        }

        self.time(time);
        let line = &mut self.unwritten;
        let mut digits = itoa::Buffer::new();
        let figure = error_ns.map_or("?", |ns| digits.format(ns));
        line.resize(
            line.len() + 1 + BOUND_WIDTH.saturating_sub(figure.len()),
            b' ',
        );
        if routed.bound_ns.is_some() {
            line.extend_from_slice("±".as_bytes());
        } else {
            line.extend_from_slice("≈".as_bytes());
        }
        line.extend_from_slice(figure.as_bytes());
        let marks = [
            b' ',
            if overlaps { b'~' } else { b' ' },
            if routed.extrapolated { b'*' } else { b' ' },
        ];
        self.last_mark_at = line.len() + 1;
        line.extend_from_slice(&marks);
        line.extend_from_slice(self.sources[*trace].as_bytes());
        line.extend_from_slice(text);
        line.push(b'\n');
    }

    #[inline]
    fn json(
        &mut self,
        Merged {
            trace,
            routed,
            text,
        }: &Merged,
    ) {
        self.unwritten.extend_from_slice(br#"{"time":""#);
        self.time(routed.value.0);
        let line = &mut self.unwritten;
        line.push(b'"');
        json_marks(routed, line);
        line.extend_from_slice(self.sources[*trace].as_bytes());
        line.extend_from_slice(text);
        line.extend_from_slice(b"}\n");
    }
}
