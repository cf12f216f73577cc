//! The name of a container before each line, as `docker compose logs` and `kubectl logs --prefix` print it.
//!
//! Such a text holds the logs of several programs, whose layouts may differ.

use super::{
    colour::{colour_length, uncoloured},
    dates::{any_date_at, word_starts},
    json, run_of,
};

/// Returns what follows a name such as `web-1  | ` or `[pod/web/app] `, or else the whole line.
pub fn after_name(line: &[u8]) -> &[u8] {
    let (name, rest) = line.split_at(run_of(line, |byte| !b" {".contains(byte)));
    let rest = if uncoloured(name).starts_with(b"[pod/") {
        Some(rest)
    } else {
        rest.trim_ascii_start().strip_prefix(b"|")
    };
    let after_space =
        rest.and_then(|rest| rest[colour_length(rest).unwrap_or(0)..].strip_prefix(b" "));
    after_space.filter(|_| !name.is_empty()).unwrap_or(line)
}

/// Whether a line is a container's, and has a time in any known layout.
pub fn has_own_time(line: &[u8]) -> bool {
    let rest = after_name(line);
    let is_indented = rest.first().is_none_or(u8::is_ascii_whitespace);
    rest.len() < line.len()
        && !is_indented
        && (json::has_time(rest) || word_starts(rest).any(|at| any_date_at((rest, at))))
}
