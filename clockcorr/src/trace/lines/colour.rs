//! The escape codes with which a program colours its log for a terminal, such as `ESC[1;31m`.

use std::borrow::Cow;

use super::run_of;

const ESCAPE: u8 = 0x1b;

/// Returns the length of the colour code at the start of `text`, if there is one.
#[inline]
pub fn colour_length(text: &[u8]) -> Option<usize> {
    let rest = text.strip_prefix(&[ESCAPE, b'['])?;
    let numbers = run_of(rest, |byte| byte.is_ascii_digit() || *byte == b';');
    // `K` clears the rest of the line, and grep and gcc put it after each colour.
    matches!(rest.get(numbers)?, b'm' | b'K').then_some(numbers + 3)
}

pub fn ends_with_colour(text: &[u8]) -> bool {
    memchr::memrchr(ESCAPE, text)
        .is_some_and(|at| colour_length(&text[at..]) == Some(text.len() - at))
}

/// Returns `text` without its colour codes.
pub fn uncoloured(text: &[u8]) -> Cow<'_, [u8]> {
    if !text.contains(&ESCAPE) {
        return Cow::Borrowed(text);
    }
    let (mut plain, mut rest) = (Vec::new(), text);
    while let Some((&byte, after)) = rest.split_first() {
        if let Some(length) = colour_length(rest) {
            rest = &rest[length..];
        } else {
            plain.push(byte);
            rest = after;
        }
    }
    Cow::Owned(plain)
}
