//! Writes results for people and for other programs: as text, Markdown, HTML, JSON, metrics, CSV, C
//! or a Perfetto trace. It only formats, and leaves all judgement to `diagnosis`.

#[cfg(feature = "cli")]
pub mod c_header;
#[cfg(feature = "cli")]
pub mod converted;
#[cfg(feature = "cli")]
pub mod csv;
#[cfg(feature = "cli")]
pub mod diff;
mod html;
#[cfg(feature = "cli")]
pub mod identify;
#[cfg(feature = "cli")]
pub mod list;
mod markdown;
#[cfg(feature = "cli")]
pub mod metrics;
#[cfg(feature = "traces")]
mod order;
#[cfg(feature = "cli")]
pub mod perf;
#[cfg(feature = "cli")]
pub mod perfetto;
pub mod summary;
mod tables;
pub mod text;
#[cfg(feature = "traces")]
pub mod timeline;
#[cfg(feature = "cli")]
pub mod userpage;
pub mod words;

#[cfg(feature = "traces")]
use crate::conversion::Routed;
use crate::{base::escape::is_unprintable, diagnosis::report::Report};

/// The format in which a report is written.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum Format {
    /// Plain text for a terminal. It leaves out details to fit a screen of 80 by 24 characters, but
    /// never a warning or a failure.
    #[default]
    Text,
    /// Markdown for pasting into a bug tracker, under 16 KB. The findings come first, and the
    /// details are folded.
    Markdown,
    /// The whole report, for programs. docs/report.schema.json describes it.
    Json,
    /// One HTML page with plots, which needs no network and runs no script.
    Html,
}

impl Format {
    pub(crate) const ALL: [Self; 4] = [Self::Text, Self::Markdown, Self::Json, Self::Html];

    /// The extension of a file in this format, without the dot.
    pub(crate) fn extension(self) -> &'static str {
        match self {
            Self::Text => "txt",
            Self::Markdown => "md",
            Self::Json => "json",
            Self::Html => "html",
        }
    }
}

pub fn render(report: &Report, format: Format) -> String {
    match format {
        Format::Text => text::render(report),
        Format::Markdown => markdown::render(report),
        Format::Json => json(report),
        Format::Html => html::render(report),
    }
}

/// Pretty JSON with a final newline.
pub fn json(value: &impl serde::Serialize) -> String {
    terminal_safe(&serde_json::to_string_pretty(value).expect("reports have string keys only"))
}

/// JSON on one line, with a final newline.
#[cfg(feature = "traces")]
pub fn json_line(value: &impl serde::Serialize) -> String {
    terminal_safe(&serde_json::to_string(value).expect("reports have string keys only"))
}

/// Escapes the characters that a terminal would act on, and ends the last line.
fn terminal_safe(text: &str) -> String {
    let mut safe = String::with_capacity(text.len() + 1);
    for character in text.chars() {
        if character != '\n' && is_unprintable(character) {
            safe.extend(format!("\\u{:04x}", u32::from(character)).chars());
        } else {
            safe.push(character);
        }
    }
    safe + "\n"
}

/// Appends the JSON members that say how far a value can be trusted, each after a comma.
#[cfg(feature = "traces")]
#[inline]
fn json_marks(routed: &Routed, text: &mut Vec<u8>) {
    text.extend_from_slice(br#","bound_ns":"#);
    if routed.bound_ns.is_none() {
        text.extend_from_slice(br#"null,"estimate_ns":"#);
    }
    let mut digits = itoa::Buffer::new();
    let figure = routed
        .accuracy()
        .ns()
        .map_or("null", |ns| digits.format(ns));
    text.extend_from_slice(figure.as_bytes());
    text.extend_from_slice(br#","extrapolated":"#);
    text.extend_from_slice(if routed.extrapolated {
        b"true"
    } else {
        b"false"
    });
    if routed.interpolated {
        text.extend_from_slice(br#","interpolated":true"#);
    }
}
