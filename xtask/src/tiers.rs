//! `cargo xtask test`: runs the tiers, which are groups of tests that are run together.
//!
//! A test that takes more than plain `cargo test` states its needs and its tier in the reason of
//! its `#[ignore]` attribute, in one of two forms:
//!
//! ```text
//! needs root, gcc: cargo xtask test live
//! takes minutes: cargo xtask test soak
//! ```
//!
//! The tier provides each [`Need`] and runs the test, or else lists the test as skipped.

use std::{process::Command, time::Instant};

use anyhow::{Context, Result, anyhow, ensure};
use clap::ValueEnum;

use crate::{
    installs, lint,
    needs::{self, Need, Provisions},
    shell::{Run, cargo, is_root},
    skips::Skips,
    toolchain,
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
    /// Real perf.data files, from the folder that `CLOCKCORR_PERF_DATA` names. Without that, it
    /// runs only when it is named
    PerfFiles,
    /// Real kernels under QEMU, with injected faults
    Guests,
    /// The main job after `cargo install`, from a package and from git, and from the .deb
    Installs,
    /// Every kernel, every daemon, and long runs of the simulations, properties and fuzzer. It runs
    /// only when it is named
    Soak,
}

/// A test that is marked `#[ignore]`, with what its reason states.
#[derive(Debug)]
struct IgnoredTest {
    name: String,
    tier: Tier,
    needs: Vec<Need>,
}

impl IgnoredTest {
    fn new(name: &str, reason: &str) -> Result<Self> {
        let (why, tier) = reason
            .split_once(": cargo xtask test ")
            .context("its reason does not end in `: cargo xtask test TIER`")?;
        let tier = Tier::from_str(tier, false).map_err(|_| anyhow!("`{tier}` is no tier"))?;
        ensure!(
            !matches!(tier, Tier::Lint | Tier::Unit | Tier::Installs),
            "the tier {tier:?} runs no ignored tests"
        );
        let mut needs = Vec::new();
        if why != "takes minutes" {
            let list = why
                .strip_prefix("needs ")
                .context("its reason begins with neither `needs` nor `takes minutes`")?;
            for need in list.split(", ") {
                needs
                    .push(Need::from_str(need, false).map_err(|_| anyhow!("`{need}` is no need"))?);
            }
        }
        let name = name.to_owned();
        Ok(Self { name, tier, needs })
    }
}

/// Runs the named tiers, or else the usual ones. Any `filters` choose among their ignored tests.
pub fn run(named: &[Tier], filters: &[String]) -> Result<()> {
    let mut tiers = named.to_vec();
    let mut left_out = Vec::new();
    if named.is_empty() {
        (tiers, left_out) = Tier::value_variants()
            .iter()
            .partition(|&&tier| is_usual(tier));
    }
    let (mut skips, mut provisions) = (Skips::for_this_machine(), Provisions::default());
    for tier in tiers {
        let (started, skipped_before) = (Instant::now(), skips.count());
        match tier {
            Tier::Lint => lint::run(&mut skips)?,
            Tier::Unit => unit()?,
            Tier::Installs => {
                if skips
                    .allow("the installs", provisions.provide(Need::Root))?
                    .is_some()
                {
                    installs::test(&mut skips)?;
                }
            }
            _ => run_ignored_tests(tier, filters, &mut provisions, &mut skips)?,
        }
        if tier == Tier::Soak {
            long_properties()?;
        }
        let seconds = started.elapsed().as_secs();
        match skips.count() - skipped_before {
            0 => eprintln!("xtask: tier {tier:?} passed in {seconds} s"),
            count => {
                eprintln!("xtask: tier {tier:?} SKIPPED {count}; nothing failed in {seconds} s");
            }
        }
    }
    skips.print();
    if !left_out.is_empty() {
        eprintln!("xtask: not asked for: {left_out:?}; see `cargo xtask test --help`");
    }
    Ok(())
}

fn is_usual(tier: Tier) -> bool {
    match tier {
        Tier::Soak => false,
        Tier::PerfFiles => needs::has_perf_data(),
        _ => true,
    }
}

fn unit() -> Result<()> {
    cargo("test --locked --workspace").run()?;
    for (features, unwanted) in [
        ("", &["aya", "clap", "tokio"][..]),
        ("--features traces", &["clap", "tokio"]),
    ] {
        let crates = cargo(&format!(
            "tree --locked --package clockcorr --no-default-features {features} --edges normal --prefix none"
        ))
        .read()?;
        let is_unwanted = |line: &str| unwanted.iter().any(|name| line.starts_with(name));
        ensure!(
            !crates.lines().any(is_unwanted),
            "with `--no-default-features {features}` the library must not need {unwanted:?}:\n{crates}"
        );
    }
    Ok(())
}

/// The unit tier again, with many times the cases for each property and for the fuzzer.
fn long_properties() -> Result<()> {
    cargo("test --locked --workspace --tests")
        .env("PROPTEST_CASES", "4096")
        .env("CLOCKCORR_FUZZ_ROUNDS", "15000")
        .run()
}

fn test_programs() -> Command {
    cargo("test --locked --workspace --tests --")
}

/// Finds every ignored test of the workspace, without running any.
fn find_ignored_tests() -> Result<Vec<IgnoredTest>> {
    let listing = test_programs()
        .args(["--ignored", "--list", "--format=terse"])
        .read()?;
    let names: Vec<&str> = listing
        .lines()
        .filter_map(|line| line.strip_suffix(": test"))
        .collect();
    // The listing has no reasons. libtest prints one when it is asked for the test without
    // `--ignored`, and skips it.
    let output = test_programs()
        .args(["--format=pretty", "--color=never", "--exact"])
        .args(&names)
        .read()?;
    names.iter().map(|name| stated_in(&output, name)).collect()
}

/// Reads a test's reason from libtest's output. A test with no valid tier would never run, so that
/// is an error.
fn stated_in(output: &str, name: &str) -> Result<IgnoredTest> {
    let start = format!("test {name} ... ignored, ");
    let reason = output.lines().find_map(|line| line.strip_prefix(&start));
    IgnoredTest::new(name, reason.unwrap_or_default())
        .with_context(|| format!("no tier can run the ignored test {name}; see xtask/src/tiers.rs"))
}

/// Runs a tier's tests one at a time: they measure clocks and compete for CPUs.
fn run_ignored_tests(
    tier: Tier,
    filters: &[String],
    provisions: &mut Provisions,
    skips: &mut Skips,
) -> Result<()> {
    let is_wanted =
        |name: &str| filters.is_empty() || filters.iter().any(|part| name.contains(part));
    let mut chosen = find_ignored_tests()?;
    chosen.retain(|test| test.tier == tier && is_wanted(&test.name));
    ensure!(
        !chosen.is_empty(),
        "no test of the tier {tier:?} is selected"
    );
    let mut runnable = Vec::new();
    for test in chosen {
        let provided = test
            .needs
            .iter()
            .try_for_each(|&need| provisions.provide(need));
        if skips.allow(&test.name, provided)?.is_some() {
            runnable.push(test);
        }
    }
    if runnable.is_empty() {
        return Ok(());
    }

    let mut tests = test_programs();
    tests.args(["--ignored", "--test-threads=1", "--exact"]);
    tests.args(runnable.iter().map(|test| &test.name));
    provisions.apply_to(&mut tests)?;
    if !is_root() && runnable.iter().any(|test| test.needs.contains(&Need::Root)) {
        let host = toolchain::host_target()?.to_uppercase().replace('-', "_");
        tests.env(format!("CARGO_TARGET_{host}_RUNNER"), "sudo -E");
    }
    if tier == Tier::Soak {
        tests.arg("--nocapture");
    }
    tests.run()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stated(outcome: &str) -> Result<IgnoredTest> {
        let output = format!("running 2 tests\ntest a::bc ... ok\ntest a::b ... {outcome}\n");
        stated_in(&output, "a::b")
    }

    #[test]
    fn a_reason_states_the_tier_and_the_needs() {
        let test = stated("ignored, needs perf-data, perf: cargo xtask test perf-files").unwrap();
        assert_eq!(test.tier, Tier::PerfFiles);
        assert_eq!(test.needs, [Need::PerfData, Need::Perf]);
        let test = stated("ignored, takes minutes: cargo xtask test soak").unwrap();
        assert_eq!((test.tier, test.needs), (Tier::Soak, Vec::new()));
    }

    #[test]
    fn a_missing_or_unknown_tier_or_need_is_an_error() {
        for outcome in [
            "ignored",
            "ignored, needs root",
            "ignored, needs root: cargo xtask test lively",
            "ignored, needs root: cargo xtask test unit",
            "ignored, needs luck: cargo xtask test live",
            "ignored, need root: cargo xtask test live",
        ] {
            assert!(stated(outcome).is_err(), "{outcome}");
        }
    }
}
