//! Static binaries, which run on any distribution and in a bare initramfs.

use std::{fs, path::PathBuf};

use anyhow::Result;

use crate::{
    debian,
    shell::{Run, cargo, command, target_dir},
    toolchain,
};

#[derive(Clone, Copy)]
pub struct Architecture {
    pub rust: &'static str,
    pub debian: &'static str,
}

pub const X86_64: Architecture = Architecture {
    rust: "x86_64",
    debian: "amd64",
};
pub const AARCH64: Architecture = Architecture {
    rust: "aarch64",
    debian: "arm64",
};

impl Architecture {
    fn target(self) -> String {
        format!("{}-unknown-linux-gnu", self.rust)
    }

    /// Returns this architecture's target folder. Building the standard library changes how procedural
    /// macros are built, so two architectures in one folder would keep rebuilding everything.
    fn build_folder(self) -> Result<PathBuf> {
        if toolchain::host_target()? == self.target() {
            return Ok(target_dir());
        }
        Ok(target_dir().join("cross"))
    }
}

/// A cargo command for `architecture`, with a cross compiler and standard library if it needs them.
pub fn cross_cargo(subcommand: &str, architecture: Architecture) -> Result<std::process::Command> {
    let target = architecture.target();
    let mut cargo = cargo(&format!(
        "{subcommand} --locked --release --package clockcorr --target {target}"
    ));
    cargo.arg("--target-dir").arg(architecture.build_folder()?);
    cargo.env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+crt-static");
    if toolchain::host_target()? != target {
        install_cross_compiler(architecture)?;
        let variable = format!(
            "CARGO_TARGET_{}_LINKER",
            target.to_uppercase().replace('-', "_")
        );
        cargo.env(variable, format!("{}-linux-gnu-gcc", architecture.rust));
        if !toolchain::sysroot()?
            .join("lib/rustlib")
            .join(&target)
            .exists()
        {
            toolchain::build_std(&mut cargo, "std")?;
        }
    }
    Ok(cargo)
}

fn install_cross_compiler(architecture: Architecture) -> Result<()> {
    let compiler = format!("gcc-{}-linux-gnu", architecture.rust.replace('_', "-"));
    debian::install(&[
        &compiler,
        &format!("libc6-dev-{}-cross", architecture.debian),
    ])
}

pub fn c_compiler(architecture: Architecture) -> Result<std::process::Command> {
    if toolchain::host_target()? != architecture.target() {
        install_cross_compiler(architecture)?;
    }
    Ok(command(&format!("{}-linux-gnu-gcc", architecture.rust)))
}

pub fn build(architecture: Architecture) -> Result<PathBuf> {
    cross_cargo("build", architecture)?.run()?;
    let folder = target_dir().join("dist");
    fs::create_dir_all(&folder)?;
    let binary = folder.join(format!("clockcorr-{}", architecture.rust));
    fs::copy(
        architecture
            .build_folder()?
            .join(architecture.target())
            .join("release/clockcorr"),
        &binary,
    )?;
    Ok(binary)
}
