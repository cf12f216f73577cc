//! The workload: the command that the user gives `record` to run while it samples.

use std::{env, ffi::OsString, io, time::Duration};

use rustix::process::{Pid, Signal, kill_process};
use tokio::process::{Child, Command};

use super::files::sudo_caller;
use crate::base::{
    Result,
    error::{At, Place, RecorderError},
};

/// How long a command that is still running at the end gets to act on SIGTERM.
const GRACE: Duration = Duration::from_millis(500);

/// Which command to run, and how.
#[derive(Default)]
pub struct WorkloadOptions {
    /// The program and its arguments. If this is empty, nothing is run.
    pub command: Vec<OsString>,
    /// Under sudo, run the command as root, and not as the user who ran sudo.
    pub as_root: bool,
    /// Send the command's output to standard error, so that standard output holds only the report.
    pub stdout_to_stderr: bool,
}

/// A running command. Dropping it kills the command.
pub struct Workload {
    name: String,
    child: Child,
}

impl Workload {
    /// Returns `None` if the options give no command.
    pub fn start(options: &WorkloadOptions) -> Result<Option<Self>> {
        let Some((program, arguments)) = options.command.split_first() else {
            return Ok(None);
        };
        let mut command = Command::new(program);
        command.args(arguments).kill_on_drop(true);
        if options.stdout_to_stderr {
            command.stdout(io::stderr());
        }
        if let Some((user, group)) = sudo_caller().filter(|_| !options.as_root) {
            command.uid(user).gid(group);
            for (variable, source) in [
                ("USER", "SUDO_USER"),
                ("LOGNAME", "SUDO_USER"),
                ("HOME", "SUDO_HOME"),
            ] {
                command.envs(env::var_os(source).map(|value| (variable, value)));
            }
        }
        let name = program.display().to_string();
        let child = command.spawn().at(|| Place::cannot("run", &name))?;
        Ok(Some(Self { name, child }))
    }

    pub async fn ended(&mut self) {
        let _ = self.child.wait().await;
    }

    /// Stops the command if it is still running. Returns an error if the command had already failed,
    /// unless this process was `interrupted` by a signal.
    pub async fn finish(mut self, interrupted: bool) -> Result<()> {
        let status = self.child.try_wait()?;
        if let Some(pid) = self
            .child
            .id()
            .and_then(|id| Pid::from_raw(id.try_into().ok()?))
        {
            kill_process(pid, Signal::TERM).map_err(io::Error::from)?;
            let _ = tokio::time::timeout(GRACE, self.child.wait()).await;
        }
        match status {
            // Ctrl-C goes to the command too.
            Some(status) if !status.success() && !interrupted => {
                let name = self.name;
                Err(RecorderError::CommandFailed { name, status }.into())
            }
            _ => Ok(()),
        }
    }
}
