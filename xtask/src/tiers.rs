//! The test tiers. A test that needs more than plain `cargo test` is `#[ignore]`d with its reason.
//! Its tier provides what it needs and runs it, or else lists it as skipped.

use std::{process::Command, time::Instant};

use anyhow::{Context, Result, ensure};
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
            _ => ignored_tests(tier, filters, &mut provisions, &mut skips)?,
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

/// The unit tier again, with many times the cases for each property and for the fuzzer.
fn long_properties() -> Result<()> {
    cargo("test --locked --workspace --tests")
        .env("PROPTEST_CASES", "4096")
        .env("CLOCKCORR_FUZZ_ROUNDS", "15000")
        .run()
}

fn test_programs() -> Command {
    cargo("test --locked --workspace --tests -- --ignored")
}

/// Runs a tier's tests one at a time: they measure clocks and compete for CPUs.
fn ignored_tests(
    tier: Tier,
    filters: &[String],
    provisions: &mut Provisions,
    skips: &mut Skips,
) -> Result<()> {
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
    let mut runnable = Vec::new();
    for name in chosen {
        let provided = needs::of_test(name).try_for_each(|need| provisions.provide(need));
        if skips.allow(name, provided)?.is_some() {
            runnable.push(name);
        }
    }
    if runnable.is_empty() {
        return Ok(());
    }

    let mut tests = test_programs();
    tests.args(["--test-threads=1", "--exact"]).args(&runnable);
    provisions.apply_to(&mut tests)?;
    let mut all_needs = runnable.iter().flat_map(|name| needs::of_test(name));
    if !is_root() && all_needs.any(|need| need == Need::Root) {
        let host = toolchain::host_target()?.to_uppercase().replace('-', "_");
        tests.env(format!("CARGO_TARGET_{host}_RUNNER"), "sudo -E");
    }
    if tier == Tier::Soak {
        tests.arg("--nocapture");
    }
    tests.run()
}

/// An ignored test that no tier claims would never run, so it is an error.
fn tier_of(test: &str) -> Result<Tier> {
    let claim = IGNORED_TESTS.iter().find(|(part, _)| test.contains(part));
    let (_, tier) = claim.with_context(|| format!("no tier runs the ignored test {test}"))?;
    Ok(*tier)
}
