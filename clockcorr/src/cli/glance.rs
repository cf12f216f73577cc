//! A model of this machine as it is now, for the commands that are given no recording.

use std::time::Duration;

use anyhow::Result;

use crate::{
    capture::{self, Config},
    evidence::Analyzer,
    model::Model,
    recording::observation::Backend,
};

/// Enough for every clock's offset, and for the counter's rate to a part in a million.
const GLANCE: Duration = Duration::from_millis(250);

pub fn glance() -> Result<Model> {
    let mut analyzer = Analyzer::default();
    capture::sample(
        &Config {
            backend: Some(Backend::User),
            use_rtc: false,
            ..Config::default()
        },
        GLANCE,
        |observations| {
            analyzer.extend(&observations);
            Ok(())
        },
    )?;
    Ok(Model {
        evidence: analyzer.finish(None),
    })
}
