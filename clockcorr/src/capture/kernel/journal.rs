//! Runs `journalctl` for this boot's entries in systemd's journal, as far as this user may read
//! them.

use std::process::{ChildStdout, Command, Stdio};

/// The fields to print, besides the times and the boot id, which `journalctl` always prints.
const FIELDS: &str =
    "--output-fields=_TRANSPORT,_SOURCE_MONOTONIC_TIMESTAMP,SYSLOG_FACILITY,MESSAGE";

/// Calls `read` with the JSON that `journalctl` prints. `None` if there is no such program.
pub fn with_journal<T>(read: impl FnOnce(ChildStdout) -> T) -> Option<T> {
    let mut journalctl = Command::new("journalctl")
        .args(["--boot", "--output=json", "--quiet", "--no-pager", FIELDS])
        .env("SYSTEMD_COLORS", "0")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .ok()?;
    let result = journalctl.stdout.take().map(read);
    // Its pipe is closed by now, so it ends even if it had more to print.
    let _ = journalctl.wait();
    result
}
