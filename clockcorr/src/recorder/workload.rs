//! The COMMAND that `record` runs.

use std::{env, ffi::OsString, io, process::ExitStatus, time::Duration};

use rustix::process::{Pid, Signal, kill_process};
use tokio::process::{Child, Command};

use super::files::sudo_caller;
use crate::base::{
    Result,
    error::untyped::{Context, bail},
};

/// How long a command that is still running at the end gets to act on SIGTERM.
const GRACE: Duration = Duration::from_millis(500);

pub struct Workload {
    name: String,
    child: Child,
}

impl Workload {
    /// `quiet_stdout` sends its output to standard error, to keep the report apart.
    pub fn start(words: &[OsString], as_root: bool, quiet_stdout: bool) -> Result<Option<Self>> {
        let Some((program, arguments)) = words.split_first() else {
            return Ok(None);
        };
        let mut command = Command::new(program);
        command.args(arguments).kill_on_drop(true);
        if quiet_stdout {
            command.stdout(io::stderr());
        }
        if let Some((user, group)) = sudo_caller().filter(|_| !as_root) {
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
        let child = command
            .spawn()
            .with_context(|| format!("cannot run {name}"))?;
        Ok(Some(Self { name, child }))
    }

    pub async fn ended(&mut self) {
        let _ = self.child.wait().await;
    }

    /// Stops the command if it is still running. It is an error only if it failed by itself.
    pub async fn finish(mut self, interrupted: bool) -> Result<()> {
        let status: Option<ExitStatus> = self.child.try_wait()?;
        if let Some(pid) = self
            .child
            .id()
            .and_then(|id| Pid::from_raw(id.try_into().ok()?))
        {
            kill_process(pid, Signal::TERM)?;
            let _ = tokio::time::timeout(GRACE, self.child.wait()).await;
        }
        match status {
            // Ctrl-C goes to the command too.
            Some(status) if !status.success() && !interrupted => {
                bail!("the command {} failed ({status})", self.name)
            }
            _ => Ok(()),
        }
    }
}
