//! The Python wheel of a static binary, from which pip installs the command. It holds no Python.

use std::{
    fmt::Write as _,
    fs::{self, File},
    io::Write as _,
    path::{Path, PathBuf},
};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use sha2::{Digest, Sha256};
use zip::{ZipWriter, write::SimpleFileOptions};

use crate::{deb::VERSION, dist::Architecture, shell::root};

pub fn build(architecture: Architecture, binary: &Path) -> Result<PathBuf> {
    // A static binary runs beside any C library.
    let platforms =
        ["manylinux_2_17", "musllinux_1_1"].map(|own| format!("{own}_{}", architecture.rust));
    let tags = platforms
        .each_ref()
        .map(|own| format!("Tag: py3-none-{own}\n"))
        .concat();
    let name = format!("clockcorr-{VERSION}");
    let read = |path: &str| fs::read_to_string(root().join(path));
    let metadata = format!(
        "Metadata-Version: 2.1\nName: clockcorr\nVersion: {VERSION}\n\
         Summary: Diagnose Linux's clocks, and put any traces on one clock\nLicense: MIT OR Apache-2.0\n\
         Description-Content-Type: text/markdown\n\n{}",
        read("README.md")?
    );
    let wheel = format!("Wheel-Version: 1.0\nGenerator: xtask\nRoot-Is-Purelib: false\n{tags}");
    let files = [
        ("data/scripts/clockcorr", 0o755, fs::read(binary)?),
        ("dist-info/METADATA", 0o644, metadata.into()),
        ("dist-info/WHEEL", 0o644, wheel.into()),
        ("dist-info/LICENSE-MIT", 0o644, read("LICENSE-MIT")?.into()),
        (
            "dist-info/LICENSE-APACHE",
            0o644,
            read("LICENSE-APACHE")?.into(),
        ),
    ];

    let path = binary.with_file_name(format!("{name}-py3-none-{}.whl", platforms.join(".")));
    let (mut zip, mut record) = (ZipWriter::new(File::create(&path)?), String::new());
    let options = |mode| SimpleFileOptions::default().unix_permissions(mode);
    for (file, mode, bytes) in files {
        zip.start_file(format!("{name}.{file}"), options(mode))?;
        zip.write_all(&bytes)?;
        let digest = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&bytes));
        writeln!(record, "{name}.{file},sha256={digest},{}", bytes.len())?;
    }
    let own = format!("{name}.dist-info/RECORD");
    zip.start_file(&own, options(0o644))?;
    writeln!(zip, "{record}{own},,")?;
    zip.finish()?;
    Ok(path)
}
