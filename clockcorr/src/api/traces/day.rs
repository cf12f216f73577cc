//! Finds the wall times among which to look for the events of a trace whose times have no year or no date.

use std::path::PathBuf;

use crate::{
    base::{Clock, Interval, Nanos, Result, Span, arithmetic::saturate, error::RequestError},
    recording::{
        input::Kind,
        open::{Input, InputOptions, Recordings, kind_of_file},
    },
    trace::{source::Source, wall_clock::last_written},
    values::plausible::Covered,
};

/// No time of day occurs twice in this long, even on the day when summer time begins.
const UNDER_A_DAY: Span = Span::from_secs(23 * 3600);

/// The hours before a trace was last written.
pub fn before_writing(source: &Source) -> Interval<Nanos> {
    let written = last_written(source.modified());
    Interval::between(written.plus(-UNDER_A_DAY), written)
}

/// The wall times that the `recordings` cover in the chosen period.
pub fn of_recordings(recordings: &[PathBuf], options: &InputOptions) -> Result<Interval<Nanos>> {
    if recordings
        .iter()
        .any(|path| !path.is_file() && !path.is_dir())
    {
        return Err(RequestError::DayFromPipe.into());
    }
    match recordings {
        [only]
            if only.is_file()
                && !matches!(kind_of_file(only), Some(Kind::Recording | Kind::Bundle)) =>
        {
            let model = Input::open_with(recordings, options)?.model()?;
            let covered = Covered::by_models(&model.evidence);
            let wall = covered.iter().find(|own| own.clock == Clock::Realtime);
            let wall = wall.ok_or_else(|| RequestError::NoWallTimes {
                name: only.display().to_string(),
            })?;
            Ok(Interval::between(
                Nanos(saturate(wall.first)),
                Nanos(saturate(wall.last)),
            ))
        }
        _ => {
            let all = Recordings::open(recordings, options)?.wall_span()?;
            Ok(all
                .intersect(options.period.resolve(|| Ok(all))?)
                .unwrap_or(all))
        }
    }
}
