//! Escapes untrusted text, such as a file's contents or a host's name, so that it is safe to print on a
//! terminal.

use std::fmt::Write;

/// Whether a character is a control character, or one that reorders text or breaks a line.
pub fn is_unprintable(character: char) -> bool {
    let is_direction_mark = matches!(character, '\u{200e}' | '\u{200f}' | '\u{2066}'..='\u{2069}');
    let breaks_or_embeds = ('\u{2028}'..='\u{202e}').contains(&character);
    character.is_control() || is_direction_mark || breaks_or_embeds
}

/// Replaces each unprintable character with its escape sequence.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unprintable(character) {
            let _ = write!(safe, "{}", character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}

/// Quotes and escapes the first 60 characters of some input, for an error message.
pub fn quoted(text: &str) -> String {
    const LONGEST: usize = 60;
    let start: String = text.chars().take(LONGEST).collect();
    format!(
        "\"{}{}\"",
        printable(&start),
        if start.len() < text.len() { "..." } else { "" }
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_become_text() {
        assert_eq!(printable("a\x1b[2J\n\u{202e}é"), "a\\u{1b}[2J\\n\\u{202e}é");
    }
}
