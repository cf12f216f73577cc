//! Errors in the command's words. The library says what is wrong; which option would help is known only here.

use std::error::Error;

use crate::{base::TimestampError, conversion::RouteError, trace::perf::PerfRouteError};

/// The error and its causes in one line, each with the remedy that the command line has for it.
pub fn explain(error: &anyhow::Error) -> String {
    let causes: Vec<String> = error.chain().map(with_remedy).collect();
    causes.join(": ")
}

fn with_remedy(cause: &(dyn Error + 'static)) -> String {
    if let Some(RouteError::CpusOutOfStep { .. }) = cause.downcast_ref() {
        return format!("{cause} (--cpu)");
    }
    if let Some(TimestampError::DateOnOtherClock(_)) = cause.downcast_ref() {
        return format!("{cause}: give --from realtime");
    }
    if cause.is::<PerfRouteError>() {
        return format!("{cause}; add --recording, made by `clockcorr record` on that machine");
    }
    cause.to_string()
}
