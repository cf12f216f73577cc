//! Writes converted values as `clockcorr convert` prints them: bare, or as JSON with their
//! accuracy.

use std::io::Write;

use super::json_marks;
use crate::{
    base::{Error, Timestamp, timestamp},
    conversion::Routed,
};

/// The object that keeps the place of an empty cell.
pub const MISSING_AS_JSON: &[u8] =
    br#"{"input":"","output":null,"bound_ns":null,"estimate_ns":null,"extrapolated":false}"#;

/// How a value is written.
#[derive(Clone, Copy, Debug)]
pub enum Notation {
    Integer,
    /// `seconds.fraction`
    Seconds,
    /// RFC 3339 in UTC.
    Date,
}

/// Appends the value alone.
#[inline]
pub fn value(
    Timestamp(value): Timestamp,
    notation: Notation,
    text: &mut Vec<u8>,
) -> Result<(), Error> {
    match (notation, u64::try_from(value)) {
        // Nearly every value fits 64 bits, which are much quicker to print than 128.
        (Notation::Integer, Ok(short)) => {
            text.extend_from_slice(itoa::Buffer::new().format(short).as_bytes());
        }
        (Notation::Integer, Err(_)) => text.extend(value.to_string().bytes()),
        (Notation::Seconds, _) => text.extend(timestamp::seconds(value).bytes()),
        (Notation::Date, _) => {
            let no_date = || Error::OutOfRange {
                value,
                cause: "it is no date".to_owned(),
            };
            text.extend(timestamp::date(value).ok_or_else(no_date)?.bytes());
        }
    }
    Ok(())
}

/// Appends one JSON object, with the `input` as it was written.
pub fn json(
    input: &[u8],
    routed: Routed,
    notation: Notation,
    text: &mut Vec<u8>,
) -> Result<(), Error> {
    let input = serde_json::json!(String::from_utf8_lossy(input.trim_ascii()));
    write!(text, r#"{{"input":{input},"output":""#)?;
    value(routed.value, notation, text)?;
    text.push(b'"');
    json_marks(&routed, text);
    text.push(b'}');
    Ok(())
}
