//! This machine's own logs, for the values that its samples do not cover.

use crate::{
    base::units,
    capture::{self, KernelLog},
    evidence::{Evidence, Testimony},
    trace::source::Source,
};

/// Has values beyond the samples placed by the `kernel_logs`, which are of the same boot, and by this
/// machine's logs if that boot is the present one. They are read when the first such value comes.
pub fn consult(evidence: &mut Evidence, kernel_logs: Vec<(Source, Option<usize>)>) {
    let is_this_boot =
        evidence.start.boot.is_some() && evidence.start.boot == capture::boot_token();
    evidence.consult(move |testimony| {
        if is_this_boot {
            add_this_machines(testimony);
        }
        for (source, boot) in kernel_logs {
            // It has been read as a trace, and is read so again, which reports any fault.
            let _ = source.reader().map(|reader| testimony.read(reader, boot));
        }
    });
}

fn add_this_machines(testimony: &mut Testimony) {
    let lines_before = testimony.kernel_lines;
    KernelLog::open().tell(|told| testimony.push(told));
    let lines = testimony.kernel_lines - lines_before;
    // A journal inside a time namespace has another MONOTONIC.
    if capture::own_time_namespace().is_ok_and(|shift| shift.is_none()) {
        // Whatever it gave before a fault is true all the same.
        let _ = capture::with_journal(|entries| testimony.read(entries, None));
    }
    let log = format!(
        "this machine's kernel log ({})",
        units::plural(lines, "line")
    );
    let journal = format!("journal ({})", units::plural(testimony.entries, "entry"));
    let used = match (lines > 0, testimony.entries > 0) {
        (true, true) => format!("{log} and its {journal} were read"),
        (true, false) => format!("{log} was read; no journal could be"),
        (false, true) => {
            format!("this machine's {journal} was read; only root may read its kernel log")
        }
        (false, false) => {
            "neither this machine's kernel log nor a journal could be read; root may".to_owned()
        }
    };
    super::tell(format_args!("note: for times beyond the samples, {used}"));
}
