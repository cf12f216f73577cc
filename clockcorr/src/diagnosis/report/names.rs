//! Prints the report's enums by the names that they have in JSON, so that text and JSON agree.

use std::fmt;

use serde::Serialize;

use super::{CheckId, Code, Severity, Status, Verdict};

/// The name that a unit variant has in JSON, such as `cpu_sync`.
pub fn name_of(value: impl Serialize) -> String {
    match serde_json::to_value(value) {
        Ok(serde_json::Value::String(name)) => name,
        _ => String::new(),
    }
}

macro_rules! display_json_name {
    ($($enum:ty),*) => {$(
        /// Writes the name that the JSON report uses.
        impl fmt::Display for $enum {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&name_of(self))
            }
        }
    )*};
}

display_json_name!(CheckId, Code, Severity, Status, Verdict);
