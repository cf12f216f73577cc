//! Timestamps that a person typed or saved: reading them from lists, columns and arrays, and judging whether
//! they can be on the clock that was named.

pub mod array;
pub mod plausible;
pub mod ranking;
#[cfg(feature = "cli")]
pub mod source;
pub mod text;
