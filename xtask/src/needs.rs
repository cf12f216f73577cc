//! The privileges, programs and files that an ignored test can need, and how to provide each.

use std::{
    collections::BTreeMap,
    env,
    ffi::OsString,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use clap::ValueEnum;

use crate::{
    debian, guests,
    shell::{Run, elevated},
    skips::{Unavailable, or_unavailable, unavailable},
    tools,
};

/// A test names its needs in its `#[ignore]` reason, in kebab case, as in `trace-processor`.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, ValueEnum)]
pub enum Need {
    /// Root of the whole machine, on a kernel that can load the probe.
    Root,
    Gcc,
    Python,
    TraceProcessor,
    Pytorch,
    Chromium,
    Prometheus,
    Systemd,
    PacketTools,
    Nftables,
    /// nginx and rsyslogd, which write real logs.
    LogWriters,
    Perf,
    Tracers,
    Chronyd,
    PerfData,
    Guests,
}

/// Provides each need once, and gathers the environment in which tests find them.
#[derive(Debug, Default)]
pub struct Provisions {
    outcomes: BTreeMap<Need, Option<Unavailable>>,
    variables: Vec<(&'static str, PathBuf)>,
    /// These folders go first in the tests' `PATH`.
    folders: Vec<PathBuf>,
}

impl Provisions {
    pub fn provide(&mut self, need: Need) -> Result<()> {
        if !self.outcomes.contains_key(&need) {
            let outcome = match self.set_up(need) {
                Ok(()) => None,
                Err(error) => Some(error.downcast::<Unavailable>()?),
            };
            self.outcomes.insert(need, outcome);
        }
        match &self.outcomes[&need] {
            None => Ok(()),
            Some(reason) => Err(reason.clone().into()),
        }
    }

    pub fn apply_to(&self, command: &mut Command) -> Result<()> {
        let path: OsString = env::var_os("PATH").unwrap_or_default();
        let folders = self.folders.iter().cloned().chain(env::split_paths(&path));
        command.env("PATH", env::join_paths(folders)?);
        command.envs(self.variables.iter().cloned());
        Ok(())
    }

    fn set_up(&mut self, need: Need) -> Result<()> {
        match need {
            Need::Root => check_root()?,
            Need::Gcc => debian::provide(&[("gcc", "gcc"), ("g++", "g++")])?,
            Need::Python => self.folders.push(tools::python()?),
            Need::TraceProcessor => self.variables.extend(tools::trace_processor()?),
            Need::Pytorch => self.variables.push(tools::pytorch()?),
            Need::Chromium => debian::provide(&[("chromium", "chromium")])?,
            Need::Prometheus => self.folders.extend(tools::prometheus()?),
            Need::Systemd => debian::provide(&[("systemd-analyze", "systemd")])?,
            Need::PacketTools => {
                debian::provide(&[("tcpdump", "tcpdump"), ("editcap", "wireshark-common")])?;
            }
            Need::Nftables => debian::provide(&[("nft", "nftables")])?,
            Need::LogWriters => self.variables.push(tools::log_writers()?),
            Need::Perf => debian::provide(&[("perf", "linux-perf")])?,
            Need::Tracers => debian::provide(&guests::TRACERS)?,
            Need::Chronyd => self.variables.push(tools::chronyd()?),
            Need::PerfData if has_perf_data() => {}
            Need::PerfData => return unavailable("CLOCKCORR_PERF_DATA is not set"),
            Need::Guests => self
                .variables
                .push(("CLOCKCORR_GUESTS", guests::prepare()?)),
        }
        Ok(())
    }
}

pub fn has_perf_data() -> bool {
    env::var_os("CLOCKCORR_PERF_DATA").is_some()
}

/// Checks that tests can run as unconfined root. It asks the system and not clockcorr, so that a
/// bug in clockcorr never passes for a reason to skip.
fn check_root() -> Result<()> {
    const CAP_SYS_ADMIN: u64 = 1 << 21;
    let facts = elevated("cat")
        .args(["/proc/self/uid_map", "/proc/self/status"])
        .read();
    let facts = or_unavailable(facts.map_err(|error| error.context("root cannot be had")))?;
    let has_every_user = facts
        .split_whitespace()
        .take(3)
        .eq(["0", "0", "4294967295"]);
    let capabilities = facts
        .lines()
        .find_map(|line| u64::from_str_radix(line.strip_prefix("CapEff:")?.trim(), 16).ok());
    if !has_every_user || capabilities.unwrap_or(0) & CAP_SYS_ADMIN == 0 {
        return unavailable("root is confined here, as in a container");
    }
    if !Path::new("/sys/kernel/btf/vmlinux").exists() {
        return unavailable("this kernel has no BTF");
    }
    Ok(())
}
