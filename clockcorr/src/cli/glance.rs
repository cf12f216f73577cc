//! A model of this machine as it is now, for the commands that are given no recording.

use std::time::Duration;

use anyhow::{Result, ensure};

use crate::{
    api::model::Model,
    capture::{self, RecordOptions},
    evidence::Analyzer,
    recording::{observation::Backend, pairs::TableOptions},
};

/// Enough for every clock's offset, and for the counter's rate to a part in a million.
const GLANCE: Duration = Duration::from_millis(250);

/// `table` and `boot` are what the user has said of an input, and so must say nothing.
pub fn glance(table: &TableOptions, boot: Option<usize>) -> Result<Model> {
    ensure!(
        !table.describes_a_table() && boot.is_none(),
        "the options describe a pairs table or a folder, and none is given"
    );
    let mut analyzer = Analyzer::default().with_max_wander(table.max_wander_ppm);
    capture::sample(
        &RecordOptions {
            backend: Some(Backend::User),
            use_rtc: false,
            ..RecordOptions::default()
        },
        GLANCE,
        |observations| {
            analyzer.extend(&observations);
            Ok(())
        },
    )?;
    Ok(Model {
        evidence: analyzer.finish(None).unless_refuted()?,
    })
}
