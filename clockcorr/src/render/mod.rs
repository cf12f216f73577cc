//! Results as text, Markdown, HTML, JSON, metrics, CSV, C or a Perfetto trace. It concludes
//! nothing.

pub mod c_header;
pub mod converted;
pub mod csv;
pub mod diff;
mod html;
pub mod identify;
pub mod list;
mod markdown;
pub mod metrics;
pub mod perf;
pub mod perfetto;
pub mod summary;
mod tables;
pub mod text;
pub mod timeline;
pub mod userpage;
pub mod words;

use crate::{base::escape::is_unprintable, diagnosis::report::Report};

#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum Format {
    #[default]
    Text,
    Markdown,
    Json,
    Html,
}

impl Format {
    pub const ALL: [Self; 4] = [Self::Text, Self::Markdown, Self::Json, Self::Html];

    /// That of a file in this format.
    pub fn extension(self) -> &'static str {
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

/// JSON as one line.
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
