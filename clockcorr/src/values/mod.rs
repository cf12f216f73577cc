//! Timestamps that a person typed or saved as text: reading them from lists and columns, and judging whether
//! they can be on the clock that was named.

pub mod plausible;
pub mod ranking;
pub mod text;
