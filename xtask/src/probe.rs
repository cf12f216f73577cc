//! Builds the probe, and keeps the committed object true to its sources.

use std::{fmt::Write, fs, path::PathBuf, process::Command};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use crate::{
    shell::{Run, cargo, root, target_dir},
    skips::unavailable,
    toolchain,
};

/// Each program of `clockcorr-ebpf`, and the committed object that it builds.
const OBJECTS: [(&str, &str); 2] = [
    ("clockcorr-ebpf", "clockcorr/probe/clockcorr.bpf.o"),
    ("clockcorr-hooks", "clockcorr/probe/hooks.bpf.o"),
];
/// Names the toolchain that built the object, which pins it, and the sources it was built from.
const STAMP: &str = "clockcorr/probe/built-from.txt";
const SOURCE_CRATES: [&str; 2] = ["clockcorr-common", "clockcorr-ebpf"];
const TARGET: &str = "bpfel-unknown-none";

pub fn update() -> Result<()> {
    for (program, object) in OBJECTS {
        fs::write(root().join(object), build(program)?)?;
        eprintln!("xtask: wrote {object}");
    }
    fs::write(
        root().join(STAMP),
        format!("{}\n{}\n", toolchain_line()?, sources_line()?),
    )?;
    Ok(())
}

/// Fails if the committed object is not what its sources build.
pub fn verify() -> Result<()> {
    const REMEDY: &str = "run `cargo xtask build-ebpf` and commit the result";
    let stamp =
        fs::read_to_string(root().join(STAMP)).with_context(|| format!("no {STAMP}: {REMEDY}"))?;
    let (pinned, sources) = stamp.trim_end().split_once('\n').context(REMEDY)?;
    ensure!(
        sources == sources_line()?,
        "the probe's sources have changed: {REMEDY}"
    );
    if pinned != toolchain_line()? {
        return unavailable(format!(
            "it takes {pinned}; the probe's sources are unchanged"
        ));
    }
    for (program, object) in OBJECTS {
        ensure!(
            build(program)? == fs::read(root().join(object))?,
            "{object} differs from a fresh build: {REMEDY}"
        );
    }
    eprintln!("xtask: the committed probe equals a fresh build");
    Ok(())
}

pub fn clippy() -> Result<()> {
    toolchain::linters()?;
    probe_cargo("clippy")?.args(["--", "-Dwarnings"]).run()
}

fn probe_cargo(subcommand: &str) -> Result<Command> {
    let mut cargo = cargo(&format!(
        "{subcommand} --locked --package clockcorr-ebpf --profile probe --target {TARGET}"
    ));
    toolchain::build_std(&mut cargo, "core")?;
    // The programs name no register, so each object serves both architectures. They carry no debug
    // information either, which keeps the builder's folders out of them.
    cargo
        .env("AYA_BPF_TARGET_ARCH", "x86_64")
        .env("CARGO_ENCODED_RUSTFLAGS", "-Zlocation-detail=none");
    cargo.env("CARGO_INCREMENTAL", "0");
    Ok(cargo)
}

fn build(program: &str) -> Result<Vec<u8>> {
    probe_cargo("build")?
        .args(["--bin", program])
        .env(
            "CARGO_TARGET_BPFEL_UNKNOWN_NONE_LINKER",
            toolchain::bpf_linker()?,
        )
        .env("LD_LIBRARY_PATH", toolchain::sysroot()?.join("lib"))
        .run()?;
    let object = fs::read(target_dir().join(TARGET).join("probe").join(program))?;
    let text = String::from_utf8_lossy(&object);
    for path in [&*root().to_string_lossy(), "/.cargo/", "/rustlib/"] {
        ensure!(
            !text.contains(path),
            "the probe contains the builder's path {path}"
        );
    }
    Ok(object)
}

fn toolchain_line() -> Result<String> {
    Ok(format!("rustc {}", toolchain::rustc_version()?))
}

fn sources_line() -> Result<String> {
    let mut files: Vec<PathBuf> = Vec::new();
    for name in SOURCE_CRATES {
        files.push(root().join(name).join("Cargo.toml"));
        for entry in fs::read_dir(root().join(name).join("src"))? {
            files.push(entry?.path());
        }
    }
    files.sort();
    let mut hash = Sha256::new();
    for file in files {
        hash.update(fs::read(file)?);
    }
    let mut line = "sources sha256 ".to_owned();
    for byte in hash.finalize() {
        write!(line, "{byte:02x}")?;
    }
    Ok(line)
}
