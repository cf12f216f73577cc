//! What this machine can tell without a recording: a moment's samples of its clocks, and its own logs.

use std::time::Duration;

use crate::{
    base::{Nanos, Note, Notes, Result, error::RequestError},
    capture::{self, KernelLog, RecordOptions},
    evidence::{Analyzer, BootLogs, Evidence},
    recording::{logs::LogEvent, observation::Backend, open::InputOptions},
    trace::source::Source,
};

/// This is long enough for every clock's offset, and for the counter's rate to a part in a million.
const SAMPLING_TIME: Duration = Duration::from_millis(250);

/// Fails if a job that was given no input has options for one.
pub fn ensure_no_input_options(options: &InputOptions) -> Result<()> {
    options.table.check()?;
    if options.table.describes_a_table() || options.boot.is_some() || options.period.is_limited() {
        return Err(RequestError::OptionsWithoutInput.into());
    }
    Ok(())
}

/// The wall time at which this machine started.
pub fn boot_time() -> Option<Nanos> {
    let [now, uptime] =
        [libc::CLOCK_REALTIME, libc::CLOCK_BOOTTIME].map(capture::sys::clocks::read);
    Some(Nanos(now.ok()?.since(uptime.ok()?).0))
}

/// The sorted times of the lines in this machine's kernel log. There are none if it may not be read.
pub fn logged_times() -> Vec<Nanos> {
    let mut times = Vec::new();
    KernelLog::open().tell(|told| {
        if let LogEvent::Kernel { logged, .. } = told {
            times.extend(logged);
        }
    });
    times.sort_unstable();
    times
}

/// Samples this machine for a moment, for a job that was given no input.
pub fn sample(options: &InputOptions) -> Result<Evidence> {
    ensure_no_input_options(options)?;
    let mut analyzer = Analyzer::default().with_max_wander(options.table.max_wander_ppm);
    let by_threads = RecordOptions {
        backend: Some(Backend::User),
        use_rtc: false,
        ..RecordOptions::default()
    };
    capture::sample(&by_threads, SAMPLING_TIME, |observations| {
        analyzer.extend(&observations);
        Ok(())
    })?;
    Ok(analyzer.finish(None).unless_refuted()?)
}

/// Lets logs place the values that lie beyond the samples of `evidence`. Those are the `kernel_logs` of the same
/// boot, each with the number of that boot in it, and this machine's own logs if the boot is the present one.
/// They are read only when the first such value comes.
pub fn use_logs(evidence: &mut Evidence, kernel_logs: Vec<(Source, Option<usize>)>, notes: Notes) {
    let is_this_boot =
        evidence.start.boot.is_some() && evidence.start.boot == capture::boot_token();
    evidence.add_logs_lazily(move |logs| {
        if is_this_boot {
            notes.send(read_own_logs(logs));
        }
        for (source, boot) in kernel_logs {
            // It is read as a trace too, and that reports any fault in it.
            let _ = source.reader().map(|reader| logs.read(reader, boot));
        }
    });
}

fn read_own_logs(logs: &mut BootLogs) -> Note {
    let lines_before = logs.kernel_lines;
    KernelLog::open().tell(|told| logs.push(told));
    let lines = logs.kernel_lines - lines_before;
    // Inside a time namespace, the journal's MONOTONIC is not the one that was sampled.
    if capture::own_time_namespace().is_ok_and(|shift| shift.is_none()) {
        // If journalctl fails, the entries that it gave until then are still true.
        let _ = capture::with_journal(|entries| logs.read(entries, None));
    }
    Note::OwnLogsRead {
        lines,
        entries: logs.entries,
    }
}
