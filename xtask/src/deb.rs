//! The Debian package of a static binary.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;

use crate::{
    dist::Architecture,
    shell::{Run, cargo, command, recreate, target_dir},
};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn build(architecture: Architecture, binary: &Path) -> Result<PathBuf> {
    let tree = target_dir().join("deb").join(architecture.debian);
    recreate(&tree)?;
    let install = |mode: &str, from: &Path, to: &str| {
        command(&format!("install -D -m {mode}"))
            .arg(from)
            .arg(tree.join(to))
            .run()
    };
    install("755", binary, "usr/bin/clockcorr")?;
    for (from, to) in [
        (
            "packaging/clockcorr-watch.service",
            "lib/systemd/system/clockcorr-watch.service",
        ),
        (
            "packaging/clockcorr-alerts.yml",
            "usr/share/doc/clockcorr/clockcorr-alerts.yml",
        ),
        ("clockcorr/include/clockcorr.h", "usr/include/clockcorr.h"),
        (
            "clockcorr/examples/logger.c",
            "usr/share/doc/clockcorr/examples/logger.c",
        ),
        ("LICENSE-MIT", "usr/share/doc/clockcorr/copyright"),
        ("CONTRIBUTING.md", "usr/share/doc/clockcorr/CONTRIBUTING.md"),
        ("CHANGELOG.md", "usr/share/doc/clockcorr/CHANGELOG.md"),
        ("README.md", "usr/share/doc/clockcorr/README.md"),
    ] {
        install("644", Path::new(from), to)?;
    }
    command("cp -r docs")
        .arg(tree.join("usr/share/doc/clockcorr"))
        .run()?;
    cargo("run --locked --quiet --package xtask --features manuals --bin manuals")
        .arg(tree.join("usr/share"))
        .run()?;
    command("gzip -9nr").arg(tree.join("usr/share/man")).run()?;

    fs::create_dir(tree.join("DEBIAN"))?;
    let control = format!(
        "Package: clockcorr\nVersion: {VERSION}\nArchitecture: {}\nSection: admin\nPriority: \
         optional\nMaintainer: The clockcorr project\nDescription: measure the CPU counter \
         against Linux's clocks and name clock faults\n",
        architecture.debian
    );
    fs::write(tree.join("DEBIAN/control"), control)?;
    for script in ["postinst", "prerm"] {
        install(
            "755",
            &Path::new("packaging").join(script),
            &format!("DEBIAN/{script}"),
        )?;
    }
    command("chmod -R u=rwX,go=rX").arg(&tree).run()?;
    let package = binary.with_file_name(format!("clockcorr_{VERSION}_{}.deb", architecture.debian));
    command("dpkg-deb --root-owner-group --build")
        .arg(&tree)
        .arg(&package)
        .read()?;
    Ok(package)
}
