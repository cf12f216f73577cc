//! The test tiers. A test that needs more than plain `cargo test` is `#[ignore]`d with its reason;
//! its tier provides what it needs and runs it, and there it fails rather than skips.

use std::{process::Command, time::Instant};

use anyhow::{Result, ensure};
use clap::ValueEnum;

use crate::{
    debian, dist, guests, installs, probe,
    shell::{Run, cargo, command, is_root, root},
    toolchain, tools,
};

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Tier {
    /// rustfmt, clippy, rustdoc, the script linters, and that the committed probe is current
    Lint,
    /// Units, properties, simulations and the command line: plain `cargo test`
    Unit,
    /// The probe on this machine's kernel, as root
    Live,
    /// Other projects' programs reading what clockcorr writes
    Readers,
    /// Real perf.data files, from the folder that `CLOCKCORR_PERF_DATA` names
    PerfFiles,
    /// Real kernels under QEMU, with injected faults
    Guests,
    /// The main job after `cargo install`, from a package and from git, and from the .deb
    Installs,
}

pub fn run(tiers: &[Tier]) -> Result<()> {
    for tier in if tiers.is_empty() { Tier::value_variants() } else { tiers } {
        let started = Instant::now();
        match tier {
            Tier::Lint => lint()?,
            Tier::Unit => unit()?,
            Tier::Live => live()?,
            Tier::Readers => ignored_tests(&["readers"]).env("PATH", tools::readers_path()?).run()?,
            Tier::PerfFiles if std::env::var_os("CLOCKCORR_PERF_DATA").is_none() => {
                eprintln!("xtask: tier {tier:?} SKIPPED: CLOCKCORR_PERF_DATA is not set");
                continue;
            }
            Tier::PerfFiles => {
                debian::install(&["linux-perf"])?;
                ignored_tests(&["perf_files"]).run()?;
            }
            Tier::Guests => guests(&[])?,
            Tier::Installs => installs::test()?,
        }
        eprintln!("xtask: tier {tier:?} passed in {} s", started.elapsed().as_secs());
    }
    Ok(())
}

pub fn guests(filters: &[String]) -> Result<()> {
    let images = guests::prepare()?;
    ignored_tests(&["guests", "release_1"]).args(filters).env("CLOCKCORR_GUESTS", images).run()
}

fn lint() -> Result<()> {
    toolchain::linters()?;
    cargo("fmt --all --check").run()?;
    cargo("clippy --locked --workspace --all-targets --all-features -- -Dwarnings").run()?;
    for features in ["", "--features capture"] {
        cargo(&format!("clippy --locked --package clockcorr --no-default-features {features} -- -Dwarnings"))
            .run()?;
    }
    dist::cross_cargo("clippy", dist::AARCH64)?.args(["--", "-Dwarnings"]).run()?;
    cargo("doc --locked --no-deps --package clockcorr").env("RUSTDOCFLAGS", "-Dwarnings").run()?;
    probe::clippy()?;
    probe::verify()?;

    let python = tools::python()?;
    let tool = |name: &str, arguments: &str| {
        Command::new(python.join(name)).args(arguments.split(' ')).current_dir(root()).run()
    };
    tool("ruff", "check --no-cache tests")?;
    tool("ruff", "format --no-cache --check tests")?;
    tool("mypy", "--config-file tests/readers/pyproject.toml --cache-dir=/dev/null tests/readers")?;
    tool("shellcheck", ".ci/run tests/src/guest/init.sh")?;
    debian::install(&["cppcheck"])?;
    command("cppcheck --quiet --error-exitcode=1 --enable=warning,style,portability tests/readers clockcorr/src/render/c_header.h").run()
}

fn unit() -> Result<()> {
    cargo("test --locked --workspace").run()?;
    let light = cargo("tree --locked --package clockcorr --no-default-features --edges normal --prefix none")
        .read()?;
    let is_heavy = |line: &str| ["aya", "clap", "tokio"].iter().any(|name| line.starts_with(name));
    ensure!(!light.lines().any(is_heavy), "converting must need neither aya, clap nor tokio:\n{light}");
    Ok(())
}

fn live() -> Result<()> {
    debian::install(&["bpftrace", "linux-perf", "util-linux"])?;
    let mut tests = ignored_tests(&["live", "recipes"]);
    if !is_root() {
        let host = toolchain::host_target()?.to_uppercase().replace('-', "_");
        tests.env(format!("CARGO_TARGET_{host}_RUNNER"), "sudo -E");
    }
    tests.run()
}

/// The ignored tests of some files, one at a time: they measure clocks and compete for CPUs.
fn ignored_tests(files: &[&str]) -> Command {
    let mut tests = cargo("test --locked --workspace");
    tests.args(files.iter().flat_map(|file| ["--test", file])).args(["--", "--ignored", "--test-threads=1"]);
    tests
}
