//! Installs clockcorr outside the checkout in each of the ways that users do, and runs the main
//! job.

use std::{fs, path::Path, process::Command};

use anyhow::{Result, ensure};

use crate::{
    deb::{self, VERSION},
    debian, dist,
    shell::{Run, cargo, command, elevated, root, target_dir},
    skips::{Skips, unavailable},
    tools, wheel,
};

pub fn test(skips: &mut Skips) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path();
    let install = |name: &str| {
        let mut install = cargo("install --quiet --root");
        // The two installs share their dependencies. The .deb has the optimised build, which is slow to make.
        install
            .env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0")
            .arg(folder.join(name))
            .arg("--target-dir")
            .arg(target_dir().join("installs"))
            .current_dir(folder);
        install
    };

    if skips
        .allow("the install from git", check_clone())?
        .is_some()
    {
        install("git")
            .arg("--locked")
            .arg("--git")
            .arg(format!("file://{}", root().display()))
            .arg("clockcorr")
            .run()?;
        main_job(&folder.join("git/bin/clockcorr"))?;
    }

    cargo(
        "package --quiet --locked --allow-dirty --no-verify --package clockcorr-common --package \
         clockcorr",
    )
    .run()?;
    for name in ["clockcorr-common", "clockcorr"] {
        command("tar -xmf")
            .arg(target_dir().join(format!("package/{name}-{VERSION}.crate")))
            .current_dir(folder)
            .run()?;
    }
    // This stands in for the registry, which has no clockcorr-common before it is published.
    let patch = format!(
        "patch.crates-io.clockcorr-common.path='{}/clockcorr-common-{VERSION}'",
        folder.display()
    );
    install("crate")
        .args([
            "--config",
            &patch,
            "--path",
            &format!("clockcorr-{VERSION}"),
        ])
        .run()?;
    main_job(&folder.join("crate/bin/clockcorr"))?;

    let architecture = if cfg!(target_arch = "x86_64") {
        dist::X86_64
    } else {
        dist::AARCH64
    };
    let binary = dist::build(architecture)?;
    skips.allow(
        "the install from the .deb",
        from_deb(folder, architecture, &binary),
    )?;
    skips.allow(
        "the install from the wheel",
        from_wheel(folder, &wheel::build(architecture, &binary)?),
    )?;
    Ok(())
}

fn check_clone() -> Result<()> {
    if !root().join(".git").exists() {
        return unavailable("this is no git clone");
    }
    Ok(())
}

fn from_wheel(folder: &Path, wheel: &Path) -> Result<()> {
    let environment = folder.join("venv");
    Command::new(tools::python()?.join("python"))
        .args(["-m", "venv"])
        .arg(&environment)
        .run()?;
    Command::new(environment.join("bin/pip"))
        .args(["install", "--quiet", "--no-index"])
        .arg(wheel)
        .run()?;
    main_job(&environment.join("bin/clockcorr"))
}

fn from_deb(folder: &Path, architecture: dist::Architecture, binary: &Path) -> Result<()> {
    if !debian::is_debian() {
        return unavailable("this is not Debian");
    }
    let system = folder.join("deb");
    fs::create_dir_all(system.join("var/lib/dpkg"))?;
    let package = deb::build(architecture, binary)?;
    command(
        "dpkg --force-not-root --force-bad-path --force-script-chrootless --log=/dev/null --root",
    )
    .arg(&system)
    .arg("--install")
    .arg(package)
    .run()?;
    for file in [
        "usr/share/man/man1/clockcorr-perf-inject.1.gz",
        "usr/share/bash-completion/completions/clockcorr",
        "usr/include/clockcorr.h",
        "lib/systemd/system/clockcorr-watch.service",
        "var/lib/dpkg/info/clockcorr.prerm",
    ] {
        ensure!(system.join(file).is_file(), "the package lacks {file}");
    }
    main_job(&system.join("usr/bin/clockcorr"))
}

fn main_job(binary: &Path) -> Result<()> {
    let report = elevated(binary)
        .args(["record", "-d", "2s", "--backend", "ebpf", "-o"])
        .arg(binary.with_extension("mcap"))
        .read()?;
    ensure!(
        report.starts_with("PASS"),
        "{} reported:\n{report}",
        binary.display()
    );
    eprintln!("xtask: {} ran the main job", binary.display());
    Ok(())
}
