//! The latest release, built from this repository's history as a baseline for the benchmark.

use std::path::PathBuf;

use anyhow::Result;

use crate::shell::{Run, cached, cargo, command};

const COMMIT: &str = "5c66045";

pub fn binary() -> Result<PathBuf> {
    let folder = cached(&format!("release-{COMMIT}"), |folder| {
        let source = tempfile::tempdir()?;
        command(&format!("git archive {COMMIT} -o"))
            .arg(source.path().join("source.tar"))
            .run()?;
        command("tar -xf source.tar")
            .current_dir(source.path())
            .run()?;
        cargo("install --quiet --locked --path clockcorr --root")
            .arg(folder)
            .current_dir(source.path())
            .run()
    })?;
    Ok(folder.join("bin/clockcorr"))
}
