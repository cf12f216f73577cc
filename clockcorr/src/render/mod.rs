//! A [`Report`] as text, Markdown, HTML or JSON.

pub mod c_header;
pub mod converted;
mod html;
mod markdown;
pub mod metrics;
pub mod perfetto;
mod tables;
pub mod text;
pub mod words;

use crate::{base::escape::is_unprintable, diagnosis::report::Report};

#[derive(Clone, Copy, Debug, Default, Eq, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// One screen
    #[default]
    Text,
    /// To paste into a bug report
    Markdown,
    /// For programs
    Json,
    /// One file with plots
    Html,
}

pub fn render(report: &Report, format: Format) -> String {
    match format {
        Format::Text => text::render(report),
        Format::Markdown => markdown::render(report),
        Format::Json => json(report),
        Format::Html => html::render(report),
    }
}

/// Pretty JSON with a final newline. Characters that a terminal would act on are escaped.
pub fn json(value: &impl serde::Serialize) -> String {
    let text = serde_json::to_string_pretty(value).expect("reports have string keys only");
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
