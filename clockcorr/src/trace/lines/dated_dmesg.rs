//! The kernel's log as `dmesg -T` and `dmesg --time-format iso` print it.
//!
//! dmesg computes each date as `wall time now - uptime now + the line's time since boot`. Any
//! suspend, step or slew since the line was logged makes the date wrong by that much, so the error
//! is unknown.

use super::{Dialect, Role, calendar::Calendar, lossy_text};
use crate::{
    base::{Clock, Result, TimeUnit, error::TraceError},
    conversion::Claim,
    recording::logs::kernel::date_length,
    trace::format::FormatInfo,
};

#[derive(Clone)]
pub struct DatedDmesg(Calendar);

impl DatedDmesg {
    pub fn recognise(line: &[u8], calendar: &Calendar) -> Option<Self> {
        let mut dialect = Self(calendar.clone());
        matches!(dialect.role(line), Ok(Role::Event(..))).then_some(dialect)
    }
}

impl Dialect for DatedDmesg {
    const IS_STRICT: bool = false;
    const CLAIM: Claim = Claim::Nothing;

    fn info(&self) -> FormatInfo {
        FormatInfo {
            name: "a kernel log with dmesg's own dates",
            usual: Some((Clock::Realtime, "as dmesg works it out")),
            clocks: &[],
            unit: Some(TimeUnit::Seconds),
        }
    }

    fn role(&mut self, line: &[u8]) -> Result<Role> {
        let Some(length) = date_length(line) else {
            return Ok(Role::Unknown);
        };
        let invalid = |cause| TraceError::InvalidDate {
            text: lossy_text(&line[..length]),
            cause,
        };
        let (place, stamp) = if line[0] == b'[' {
            let date = jiff::civil::DateTime::strptime("%a %b %e %T %Y", &line[1..length - 1]);
            let date = date.map_err(|error| invalid(Some(error.to_string())))?;
            (1..length - 1, self.0.read(date.to_string().as_bytes())?)
        } else {
            (0..length, self.0.read(&line[..length])?)
        };
        Ok(Role::Event(place, stamp.ok_or_else(|| invalid(None))?))
    }
}
