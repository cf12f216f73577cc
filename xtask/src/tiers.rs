//! The test tiers. A test that needs more than plain `cargo test` is `#[ignore]`d with its reason;
//! its tier provides what it needs and runs it, and there it fails rather than skips.

use std::{process::Command, time::Instant};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use crate::{
    debian, dist, guests, installs, layers, probe,
    shell::{Run, cargo, command, is_root, root},
    toolchain, tools,
};

#[derive(Clone, Copy, Debug, Eq, PartialEq, ValueEnum)]
pub enum Tier {
    /// rustfmt, clippy, rustdoc, the direction of imports, the script linters, and that the
    /// committed probe is current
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
    /// Thousands of simulated scenarios. It runs only when it is named
    Soak,
}

/// An ignored test belongs to the first of these whose text is in its path.
const IGNORED_TESTS: [(&str, Tier); 7] = [
    ("::soak_", Tier::Soak),
    ("guests", Tier::Guests),
    ("capture::", Tier::Live),
    ("client::", Tier::Live),
    ("recipes::", Tier::Live),
    ("readers::", Tier::Readers),
    ("perf_files::", Tier::PerfFiles),
];

pub fn run(tiers: &[Tier]) -> Result<()> {
    let usual = Tier::value_variants()
        .iter()
        .filter(|&&tier| tier != Tier::Soak);
    for tier in usual.filter(|_| tiers.is_empty()).chain(tiers) {
        let started = Instant::now();
        match tier {
            Tier::Lint => lint()?,
            Tier::Unit => unit()?,
            Tier::Live => live()?,
            Tier::Readers => ignored_tests(*tier, &[])?
                .env("PATH", tools::readers_path()?)
                .envs(tools::trace_processor()?)
                .run()?,
            Tier::PerfFiles if std::env::var_os("CLOCKCORR_PERF_DATA").is_none() => {
                eprintln!("xtask: tier {tier:?} SKIPPED: CLOCKCORR_PERF_DATA is not set");
                continue;
            }
            Tier::PerfFiles => {
                debian::install(&["linux-perf"])?;
                ignored_tests(*tier, &[])?.run()?;
            }
            Tier::Guests => guests(&[])?,
            Tier::Soak => ignored_tests(*tier, &[])?.arg("--nocapture").run()?,
            Tier::Installs => installs::test()?,
        }
        eprintln!(
            "xtask: tier {tier:?} passed in {} s",
            started.elapsed().as_secs()
        );
    }
    Ok(())
}

pub fn guests(filters: &[String]) -> Result<()> {
    let images = guests::prepare()?;
    let mut tests = ignored_tests(Tier::Guests, filters)?;
    tests.env("CLOCKCORR_GUESTS", images);
    run_as_root(tests)
}

fn lint() -> Result<()> {
    toolchain::linters()?;
    cargo("fmt --all --check").run()?;
    layers::check()?;
    cargo("clippy --locked --workspace --all-targets --all-features -- -Dwarnings").run()?;
    for features in ["", "--features capture"] {
        cargo(&format!(
            "clippy --locked --package clockcorr --no-default-features {features} -- -Dwarnings"
        ))
        .run()?;
    }
    dist::cross_cargo("clippy", dist::AARCH64)?
        .args(["--", "-Dwarnings"])
        .run()?;
    cargo("doc --locked --no-deps --package clockcorr")
        .env("RUSTDOCFLAGS", "-Dwarnings")
        .run()?;
    probe::clippy()?;
    probe::verify()?;

    let python = tools::python()?;
    let tool = |name: &str, arguments: &str| {
        Command::new(python.join(name))
            .args(arguments.split(' '))
            .current_dir(root())
            .run()
    };
    tool("ruff", "check --no-cache tests")?;
    tool("ruff", "format --no-cache --check tests")?;
    tool(
        "mypy",
        "--config-file tests/readers/pyproject.toml --cache-dir=/dev/null tests/readers",
    )?;
    tool(
        "shellcheck",
        ".ci/run tests/src/guest/init.sh tests/src/guest/trace_workload.sh packaging/postinst \
         packaging/prerm",
    )?;
    tools::eslint()?
        .arg("--max-warnings=0")
        .current_dir(root().join("tests/readers"))
        .run()?;
    debian::install(&["cppcheck"])?;
    command(
        "cppcheck --quiet --error-exitcode=1 --enable=warning,style,portability \
         -Iclockcorr/include -D__linux__ -D__LP64__ -D__x86_64__ tests/readers tests/src/bin \
         clockcorr/examples clockcorr/src/render/c_header.h",
    )
    .arg(guests::TIME_SERVER)
    .run()
}

fn unit() -> Result<()> {
    cargo("test --locked --workspace").run()?;
    let light = cargo(
        "tree --locked --package clockcorr --no-default-features --edges normal --prefix none",
    )
    .read()?;
    let is_heavy = |line: &str| {
        ["aya", "clap", "tokio"]
            .iter()
            .any(|name| line.starts_with(name))
    };
    ensure!(
        !light.lines().any(is_heavy),
        "converting must need neither aya, clap nor tokio:\n{light}"
    );
    Ok(())
}

fn live() -> Result<()> {
    debian::install(&guests::TRACERS)?;
    run_as_root(ignored_tests(Tier::Live, &[])?)
}

/// For tests that load the probe or make network namespaces.
fn run_as_root(mut tests: Command) -> Result<()> {
    tests
        .envs(tools::trace_processor()?)
        .envs([tools::chronyd()?]);
    if !is_root() {
        let host = toolchain::host_target()?.to_uppercase().replace('-', "_");
        tests.env(format!("CARGO_TARGET_{host}_RUNNER"), "sudo -E");
    }
    tests.run()
}

/// The ignored tests that belong to a tier, one at a time: they measure clocks and compete for
/// CPUs. Any `filters` choose among them.
fn ignored_tests(tier: Tier, filters: &[String]) -> Result<Command> {
    let test_programs = || cargo("test --locked --workspace --tests -- --ignored");
    let listing = test_programs().args(["--list", "--format=terse"]).read()?;
    let mut chosen = Vec::new();
    for name in listing
        .lines()
        .filter_map(|line| line.strip_suffix(": test"))
    {
        let is_wanted = filters.is_empty() || filters.iter().any(|filter| name.contains(filter));
        if tier_of(name)? == tier && is_wanted {
            chosen.push(name);
        }
    }
    ensure!(
        !chosen.is_empty(),
        "no test of the tier {tier:?} is selected"
    );
    let mut tests = test_programs();
    tests.args(["--test-threads=1", "--exact"]).args(chosen);
    Ok(tests)
}

/// An ignored test that no tier claims would never run, so it is an error.
fn tier_of(test: &str) -> Result<Tier> {
    let claim = IGNORED_TESTS.iter().find(|(part, _)| test.contains(part));
    let (_, tier) = claim.with_context(|| format!("no tier runs the ignored test {test}"))?;
    Ok(*tier)
}
