//! `cargo xtask`: everything that needs more than plain cargo. Each task installs what it lacks.

mod deb;
mod debian;
mod dist;
mod guests;
mod installs;
mod layers;
mod lint;
mod needs;
mod probe;
mod shell;
mod skips;
mod tiers;
mod toolchain;
mod tools;
mod wheel;

use std::{ffi::OsString, os::unix::process::CommandExt};

use anyhow::{Context, Result};
use clap::Parser;

use crate::shell::{Run, cargo, elevated, target_dir};

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build the probe and update the object that the clockcorr crate embeds
    BuildEbpf,
    /// Build clockcorr and run it as root
    #[command(disable_help_flag = true)]
    Run {
        /// Arguments for clockcorr
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Run the usual tiers of tests, or the named ones
    ///
    /// What this machine cannot run is skipped and listed. With CI set, a skip fails.
    Test { tiers: Vec<tiers::Tier> },
    /// Run the tests that boot QEMU guests, one guest at a time
    Vm {
        /// Only tests whose names contain one of these
        filters: Vec<String>,
    },
    /// Measure accuracy and speed beside their baselines
    Bench {
        /// Only these groups of rows
        groups: Vec<String>,
    },
    /// Write static binaries, Debian packages and Python wheels for x86-64 and arm64 to target/dist
    Dist,
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::BuildEbpf => probe::update(),
        Task::Run { arguments } => {
            cargo("build --release --package clockcorr").run()?;
            // Replacing this process lets signals and the exit status pass unchanged.
            let error = elevated(target_dir().join("release/clockcorr"))
                .args(arguments)
                .exec();
            Err(error).context("could not start clockcorr as root")
        }
        Task::Test { tiers } => tiers::run(&tiers, &[]),
        Task::Vm { filters } => tiers::run(&[tiers::Tier::Guests], &filters),
        Task::Bench { groups } => {
            debian::provide(&[("perf", "linux-perf"), ("gcc", "gcc")])?;
            cargo("build --release --package clockcorr-tests --bins").run()?;
            let mut bench = elevated("env");
            let (name, chronyd) = tools::chronyd()?;
            bench.arg(format!("{name}={}", chronyd.display()));
            let is_wanted = |name| groups.is_empty() || groups.iter().any(|group| group == name);
            if is_wanted("captures") || is_wanted("alignment") {
                debian::provide(&[("editcap", "wireshark-common")])?;
            }
            if is_wanted("logs") {
                for (name, program) in tools::log_mergers()? {
                    bench.arg(format!("{name}={}", program.display()));
                }
            }
            if is_wanted("journal") {
                let (name, folder) = tools::journal_remote()?;
                bench.arg(format!("{name}={}", folder.display()));
            }
            if is_wanted("arrays") {
                let python = tools::python()?.join("python");
                bench.arg(format!("CLOCKCORR_PYTHON={}", python.display()));
            }
            if is_wanted("hooks") {
                bench.arg(format!("CLOCKCORR_GUESTS={}", guests::prepare()?.display()));
            }
            bench
                .arg(target_dir().join("release/bench"))
                .args(groups)
                .run()
        }
        Task::Dist => [dist::X86_64, dist::AARCH64]
            .into_iter()
            .try_for_each(|architecture| {
                let binary = dist::build(architecture)?;
                eprintln!(
                    "xtask: wrote {}, {} and {}",
                    binary.display(),
                    deb::build(architecture, &binary)?.display(),
                    wheel::build(architecture, &binary)?.display()
                );
                Ok(())
            }),
    }
}
