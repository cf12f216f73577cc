//! The parts of a Rust toolchain that a plain installation lacks.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

use crate::{
    shell::{Run, cached, cargo, command, find_program},
    skips::or_unavailable,
};

const BPF_LINKER_VERSION: &str = "0.13.0";
const LIBRARY: &str = "lib/rustlib/src/rust/library";

pub fn rustc_version() -> Result<String> {
    rustc_fact("release")
}

pub fn host_target() -> Result<String> {
    rustc_fact("host")
}

fn rustc_fact(name: &str) -> Result<String> {
    let facts = command("rustc -vV").read()?;
    let value = facts
        .lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
    Ok(value
        .with_context(|| format!("rustc -vV does not give its {name}"))?
        .to_owned())
}

pub fn sysroot() -> Result<PathBuf> {
    Ok(command("rustc --print sysroot").read()?.into())
}

/// Adds rustfmt and clippy to a minimal rustup installation.
pub fn linters() -> Result<()> {
    let present = |tool| {
        cargo(tool)
            .arg("--version")
            .output()
            .is_ok_and(|output| output.status.success())
    };
    if present("fmt") && present("clippy") {
        return Ok(());
    }
    add_components("rustfmt clippy")
}

fn add_components(names: &str) -> Result<()> {
    eprintln!("xtask: installing with rustup: {names}");
    or_unavailable(command(&format!("rustup component add {names}")).run())
}

/// Makes a cargo command build the standard library's `crates` from source, on stable Rust.
pub fn build_std(cargo: &mut Command, crates: &str) -> Result<()> {
    cargo
        .arg(format!("-Zbuild-std={crates}"))
        .env("RUSTC_BOOTSTRAP", "1")
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", rust_src()?);
    Ok(())
}

fn rust_src() -> Result<PathBuf> {
    let in_sysroot = sysroot()?.join(LIBRARY);
    if in_sysroot.exists() {
        return Ok(in_sysroot);
    }
    if find_program("micromamba").is_none() {
        add_components("rust-src")?;
        return Ok(in_sysroot);
    }
    let version = rustc_version()?;
    let folder = cached(&format!("rust-src-{version}"), |folder| {
        command(&format!(
            "micromamba create -q -y -c conda-forge --no-deps rust-src={version} -p"
        ))
        .arg(folder.join("prefix"))
        .run()
    })?;
    Ok(folder.join("prefix").join(LIBRARY))
}

/// bpf-linker, built against rustc's own LLVM so that it can always read rustc's bitcode.
pub fn bpf_linker() -> Result<PathBuf> {
    let name = format!("bpf-linker-{BPF_LINKER_VERSION}-rust-{}", rustc_version()?);
    let folder = cached(&name, |folder| {
        let llvm = rustc_fact("LLVM version")?;
        let major = llvm.split('.').next().unwrap_or(&llvm);
        link_llvm(&folder.join("llvm/lib"), major)?;
        cargo(&format!(
            "install bpf-linker --version {BPF_LINKER_VERSION} --locked --no-default-features"
        ))
        .args(["--features", &format!("llvm-{major}"), "--root"])
        .arg(folder)
        .env("LLVM_PREFIX", folder.join("llvm"))
        .run()
    })?;
    Ok(folder.join("bin/bpf-linker"))
}

fn link_llvm(lib: &Path, major: &str) -> Result<()> {
    fs::create_dir_all(lib)?;
    for entry in fs::read_dir(sysroot()?.join("lib"))? {
        let entry = entry?;
        if entry
            .file_name()
            .to_string_lossy()
            .starts_with(&format!("libLLVM.so.{major}"))
        {
            symlink(entry.path(), lib.join(entry.file_name()))?;
            symlink(entry.path(), lib.join("libLLVM.so"))?;
            break;
        }
    }
    ensure!(
        lib.join("libLLVM.so").exists(),
        "this rustc ships no libLLVM: use a toolchain from rustup"
    );
    Ok(())
}
