//! The folders that xtask uses, and helpers that run other programs.

use std::{
    env,
    ffi::OsStr,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

use crate::skips::or_unavailable;

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .expect("xtask is inside the workspace")
}

pub fn target_dir() -> PathBuf {
    root().join(env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

/// Downloads and built tools. They are shared between checkouts and survive `cargo clean`.
pub fn cache_dir() -> PathBuf {
    env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .unwrap_or_else(target_dir)
        .join("clockcorr-dev")
}

/// The cache folder `name`, filled by `make` unless an earlier call got to the end.
pub fn cached(name: &str, make: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let folder = cache_dir().join(name);
    let done = folder.join(".complete");
    if !done.exists() {
        eprintln!("xtask: fetching {name} into {}", cache_dir().display());
        recreate(&folder)?;
        or_unavailable(make(&folder).with_context(|| format!("{name} could not be set up")))?;
        fs::write(done, "")?;
    }
    Ok(folder)
}

pub fn recreate(folder: &Path) -> Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    fs::create_dir_all(folder).with_context(|| format!("could not create {}", folder.display()))
}

/// A command from words that contain no spaces.
pub fn command(line: &str) -> Command {
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().expect("a command has a name"));
    command.args(words).current_dir(root());
    command
}

pub fn cargo(arguments: &str) -> Command {
    let mut cargo = command(&format!("cargo {arguments}"));
    // `cargo run` describes xtask itself in these; build scripts that watch them would rerun.
    for (name, _) in env::vars_os() {
        if name
            .to_str()
            .is_some_and(|n| n.starts_with("CARGO_PKG_") || n.starts_with("CARGO_MANIFEST_"))
        {
            cargo.env_remove(name);
        }
    }
    cargo
}

pub fn is_root() -> bool {
    fs::metadata("/proc/self").is_ok_and(|own| own.uid() == 0)
}

/// `program` as root: through sudo unless this process is root already.
pub fn elevated(program: impl AsRef<OsStr>) -> Command {
    if is_root() {
        return Command::new(program);
    }
    let mut sudo = Command::new("sudo");
    sudo.arg(program);
    sudo
}

/// Looks for a program in `PATH`, and in `/usr/sbin`, which tests that run as root also search.
pub fn find_program(name: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?)
        .chain(["/usr/sbin".into()])
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
}

fn words(command: &Command) -> String {
    std::iter::once(command.get_program())
        .chain(command.get_args())
        .map(OsStr::to_string_lossy)
        .collect::<Vec<_>>()
        .join(" ")
}

pub trait Run {
    /// Runs to the end; failure is an error.
    fn run(&mut self) -> Result<()>;
    /// Like [`Self::run`], but returns standard output.
    fn read(&mut self) -> Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        let status = self
            .status()
            .with_context(|| format!("could not start {}", words(self)))?;
        ensure!(status.success(), "{} ended with {status}", words(self));
        Ok(())
    }

    fn read(&mut self) -> Result<String> {
        let output = self
            .stderr(Stdio::inherit())
            .output()
            .with_context(|| format!("could not start {}", words(self)))?;
        ensure!(
            output.status.success(),
            "{} ended with {}",
            words(self),
            output.status
        );
        Ok(String::from_utf8(output.stdout)?.trim_end().to_owned())
    }
}
