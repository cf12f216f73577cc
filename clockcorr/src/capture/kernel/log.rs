//! Reads this machine's kernel log from `/dev/kmsg`, without blocking.

use std::{
    fs::File,
    io::{ErrorKind, Read},
    os::unix::fs::OpenOptionsExt,
};

use crate::recording::{
    logs::{
        LogEvent,
        kernel::{KernelLine, about_clocks},
    },
    observation::LogLine,
};

/// The kernel's messages, if this process may read them.
pub struct KernelLog(Option<File>);

impl KernelLog {
    pub fn open() -> Self {
        Self(
            File::options()
                .read(true)
                .custom_flags(libc::O_NONBLOCK)
                .open("/dev/kmsg")
                .ok(),
        )
    }

    /// The lines about clocks that were logged since the last call.
    pub fn read(&mut self) -> Vec<LogLine> {
        let mut lines = Vec::new();
        self.tell(|told| {
            if let LogEvent::Kernel {
                logged: Some(logged),
                text,
            } = told
                && let Some(text) = about_clocks(text).map(str::to_owned)
            {
                lines.push(LogLine { logged, text });
            }
        });
        lines
    }

    /// Passes on all lines that were logged since the last call.
    pub fn tell(&mut self, mut sink: impl FnMut(LogEvent)) {
        // This is more than any log buffer holds, and ends the loop if something floods the log.
        const MOST_RECORDS: usize = 100_000;
        let mut record = [0; 8192];
        let Some(log) = &mut self.0 else { return };
        for _ in 0..MOST_RECORDS {
            match log.read(&mut record) {
                Ok(length @ 1..) => {
                    let record = String::from_utf8_lossy(&record[..length]);
                    if let Some(KernelLine { logged, text, .. }) = KernelLine::record(&record) {
                        sink(LogEvent::Kernel { logged, text });
                    }
                }
                // Records were overwritten before they were read.
                Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
                _ => break,
            }
        }
    }
}
