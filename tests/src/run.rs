//! Runs the real binary in a scratch folder.

use std::{
    ffi::OsStr,
    fs,
    io::{BufRead, BufReader, Write},
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};

use crate::{
    json::{Report, assert_mentions, int},
    sim::Machine,
};

/// The `clockcorr` command, as this package builds it.
pub fn binary() -> PathBuf {
    own_program("clockcorr-under-test")
}

/// One of the programs in this package's manifest, from the profile that the caller was built in.
pub fn own_program(name: &str) -> PathBuf {
    let caller = std::env::current_exe().expect("a running program has a path");
    let folder = caller
        .ancestors()
        .skip(1)
        .find(|folder| !folder.ends_with("deps"));
    folder.expect("it is in a folder").join(name)
}

/// The top of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .expect("the tests are inside the workspace")
}

/// Saves a file for a person to look at, if `CLOCKCORR_KEEP` names a folder.
pub fn keep(name: &str, bytes: &[u8]) {
    if let Some(folder) = std::env::var_os("CLOCKCORR_KEEP") {
        fs::write(PathBuf::from(folder).join(name), bytes).expect("the folder is writable");
    }
}

/// Polls until `condition` holds. The limit is far beyond what even a loaded machine needs.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_mins(2);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// How a process ended.
#[derive(Debug)]
pub struct Ran {
    /// The exit status, unless a signal ended it.
    pub code: Option<i32>,
    /// Standard output.
    pub stdout: String,
    /// Standard error.
    pub stderr: String,
}

impl From<std::process::Output> for Ran {
    fn from(output: std::process::Output) -> Self {
        let [stdout, stderr] = [output.stdout, output.stderr]
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Self {
            code: output.status.code(),
            stdout,
            stderr,
        }
    }
}

impl Ran {
    /// Runs a command to its end.
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        command
            .output()
            .unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"))
            .into()
    }

    /// Fails unless it ended with this status. Returns standard output.
    #[track_caller]
    pub fn exits(&self, code: i32) -> &str {
        assert_eq!(
            self.code,
            Some(code),
            "stdout: {}\nstderr: {}",
            self.stdout,
            self.stderr
        );
        &self.stdout
    }

    /// Fails unless it could not do its job, and said all the `parts`.
    #[track_caller]
    pub fn refuses(&self, parts: &[&str]) {
        self.exits(2);
        assert_mentions(&self.stderr, parts);
    }

    /// The JSON report on standard output, which must go with the exit status.
    #[track_caller]
    pub fn report(&self) -> Report {
        assert!(matches!(self.code, Some(0 | 1)), "{self:?}");
        let report = Report::parse(self.stdout.as_bytes());
        self.exits(i32::from(report["verdict"] == "fail"));
        report
    }
}

/// A folder that any user may write to, and that is removed afterwards.
#[derive(Debug)]
pub struct Scratch(tempfile::TempDir);

impl Default for Scratch {
    fn default() -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder can be made");
        fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o777))
            .expect("its mode can be set");
        Self(folder)
    }
}

impl Scratch {
    /// Makes a folder with a machine's recording in `x.mcap`.
    pub fn with_recording(machine: &Machine) -> Self {
        let scratch = Self::default();
        scratch.write("x.mcap", machine.recording());
        scratch
    }

    /// The path of a file in it.
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Writes a file.
    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).expect("the scratch folder is writable");
    }

    /// Reads a file.
    #[track_caller]
    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// Reads a text file.
    #[track_caller]
    pub fn text(&self, name: &str) -> String {
        String::from_utf8_lossy(&self.read(name)).into_owned()
    }

    /// The names of its files, sorted.
    pub fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(self.0.path())
            .expect("the scratch folder is readable")
            .flatten();
        let mut names: Vec<String> = entries
            .map(|entry| entry.file_name().to_string_lossy().into_owned())
            .collect();
        names.sort();
        names
    }

    /// Any program, run in the folder with its output captured.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.0.path())
            .env_remove("SUDO_UID")
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    /// clockcorr, with arguments that are separated by spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.program(binary());
        command.arg0("clockcorr").args(arguments.split_whitespace());
        command
    }

    /// Runs clockcorr.
    pub fn run(&self, arguments: &str) -> Ran {
        Ran::of(&mut self.command(arguments))
    }

    /// Starts clockcorr.
    pub fn start(&self, arguments: &str) -> Daemon {
        Daemon::start(&mut self.command(arguments))
    }

    /// Runs clockcorr with standard input.
    pub fn pipe(&self, arguments: &str, input: impl AsRef<[u8]>) -> Ran {
        let mut child = self
            .command(arguments)
            .stdin(Stdio::piped())
            .spawn()
            .expect("clockcorr starts");
        let (mut stdin, input) = (child.stdin.take().expect("it was piped"), input.as_ref());
        std::thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(input));
            child.wait_with_output().expect("clockcorr ends").into()
        })
    }

    /// Runs a bash script, in which `clockcorr` is a copy of the binary that any user may run,
    /// `$NOBODY` runs a command without privileges, and `$REPOSITORY` is the checkout.
    pub fn shell(&self, script: &str) -> Ran {
        let tools = Self::default();
        // A child process makes the copy: a descriptor open for writing here could leak into
        // another test's fork, and make the file "busy".
        Ran::of(tools.program("cp").arg(binary()).arg("clockcorr")).exits(0);
        let path = format!(
            "{}:{}",
            tools.0.path().display(),
            std::env::var("PATH").unwrap_or_default()
        );
        let nobody = if rustix::process::geteuid().is_root() {
            "setpriv --reuid 65534 --regid 65534 --clear-groups"
        } else {
            ""
        };
        Ran::of(
            self.program("bash")
                .args(["-euo", "pipefail", "-c", script])
                .env("PATH", path)
                .env("NOBODY", nobody)
                .env("REPOSITORY", repository()),
        )
    }

    /// Waits until a recording that is being written holds this many samples.
    pub fn wait_for_samples(&self, name: &str, samples: i128) {
        wait_until("the samples are on disk", || {
            let ran = self.run(&format!("report --format json {name}"));
            ran.code != Some(2) && int(&ran.report()["capture"]["samples"]) >= samples
        });
    }

    /// The JSON report of an input, which may be followed by options.
    #[track_caller]
    pub fn report(&self, input: &str) -> Report {
        self.run(&format!("report --format json {input}")).report()
    }
}

/// A process that would never end by itself. Dropping it kills it.
#[derive(Debug)]
pub struct Daemon(Option<Child>);

impl Daemon {
    /// Starts it.
    #[track_caller]
    pub fn start(command: &mut Command) -> Self {
        Self(Some(command.spawn().unwrap_or_else(|error| {
            panic!("cannot start {command:?}: {error}")
        })))
    }

    fn child(&mut self) -> &mut Child {
        self.0.as_mut().expect("it has not been stopped")
    }

    /// Its process id.
    pub fn id(&mut self) -> u32 {
        self.child().id()
    }

    /// Sends it a signal.
    pub fn signal(&mut self, signal: Signal) {
        kill_process(Pid::from_child(self.child()), signal).expect("the child can be signalled");
    }

    /// The address that a `watch` says it listens on.
    pub fn address(&mut self) -> String {
        let mut lines = BufReader::new(self.child().stderr.as_mut().expect("it was piped"))
            .lines()
            .map_while(Result::ok);
        lines
            .find_map(|line| {
                Some(
                    line.split_once("http://")?
                        .1
                        .strip_suffix("/metrics")?
                        .to_owned(),
                )
            })
            .expect("it listens")
    }

    /// Sends it a signal, and waits for its end.
    pub fn end(mut self, signal: Signal) -> Ran {
        self.signal(signal);
        self.0
            .take()
            .expect("it has not been stopped")
            .wait_with_output()
            .expect("it ends")
            .into()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}
