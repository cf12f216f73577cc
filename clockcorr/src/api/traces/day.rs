//! The day of a trace that has only times of day.

use std::{path::PathBuf, time::SystemTime};

use anyhow::{Context, Result, bail};

use super::BasisArguments;
use crate::{
    base::{Clock, Interval, Nanos, Span, arithmetic::saturate},
    cli::{
        input::{self, Input},
        recordings::Recordings,
    },
    recording::input::Kind,
    trace::source::Source,
    values::plausible::Covered,
};

/// The wall times of the recording, or else those of the hours before the trace was written.
pub fn of(
    source: &Source,
    recordings: &[PathBuf],
    basis: &BasisArguments,
) -> Result<Interval<Nanos>> {
    if recordings
        .iter()
        .any(|path| !path.is_file() && !path.is_dir())
    {
        bail!("the day cannot be taken from a recording in a pipe");
    }
    if let [only] = recordings
        && only.is_file()
        && !matches!(input::kind_of(only), Some(Kind::Recording | Kind::Bundle))
    {
        let model = Input::open(only)?.model(&basis.table.options())?;
        let covered = Covered::by_models(&model.evidence);
        let wall = covered.iter().find(|own| own.clock == Clock::Realtime);
        let wall = wall.with_context(|| format!("{} has no wall times", only.display()))?;
        let [first, last] = [wall.first, wall.last].map(|ns| Nanos(saturate(ns)));
        return Ok(Interval::between(first, last));
    }
    if !recordings.is_empty() {
        return Recordings::open(recordings, basis.boot.boot)?.wall_span();
    }
    let written = jiff::Timestamp::try_from(source.modified().unwrap_or_else(SystemTime::now))?;
    let written = Nanos(saturate(written.as_nanosecond()));
    Ok(Interval::between(
        written.plus(-Span::from_secs(23 * 3600)),
        written,
    ))
}
