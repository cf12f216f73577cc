//! Says what was done to each trace that was retimed or merged.

use std::fmt;

use crate::{
    base::{Clock, Result, error::RequestError, units},
    trace::{Trace, infer::Decision, timing::Timing},
};

/// What was done to one trace. Printed, it is the line that the command gives for that trace.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TraceSummary {
    /// The name of its file, with that of its machine if there are several.
    pub name: String,
    /// How many events it has.
    pub events: u64,
    /// The clocks that its times were on. Only a Perfetto trace can have several, and one that was left on
    /// its own clock has none.
    pub from: Vec<Clock>,
    /// The boot that was read, counted from 1, if it is a kernel log of several.
    pub boot: Option<usize>,
    /// How many lines of a kernel log got no time, since a suspend or a restore of unknown length follows them.
    pub lines_without_time: u64,
    /// Why the first of those lines got none.
    first_cause: Option<String>,
    text: String,
}

impl TraceSummary {
    pub(super) fn new(trace: &Trace, timing: &Timing, decisions: &[Decision]) -> Self {
        Self {
            name: timing.label_of(trace),
            events: trace.events(),
            from: decisions
                .iter()
                .filter(|_| !timing.is_as_written())
                .map(|decision| decision.readings[0].clock)
                .collect(),
            boot: trace.boot,
            lines_without_time: timing.tally.cut_off,
            first_cause: timing.first_cut_off.clone(),
            text: describe(trace, timing, decisions),
        }
    }

    /// Turns [`Self::lines_without_time`] into an error.
    ///
    /// # Errors
    /// If there are any such lines.
    pub fn ensure_all_timed(&self) -> Result<()> {
        let Some(cause) = self.first_cause.clone() else {
            return Ok(());
        };
        let (name, lines) = (self.name.clone(), self.lines_without_time);
        Err(RequestError::LinesWithoutTime { name, lines, cause }.into())
    }
}

impl fmt::Display for TraceSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

fn describe(trace: &Trace, timing: &Timing, decisions: &[Decision]) -> String {
    let clocks = decisions.iter().map(|decision| {
        let (reading, reason) = (decision.readings[0], &decision.reason);
        // A binary format leaves no doubt of its unit.
        if trace.is_binary() {
            format!("{} ({reason})", reading.clock)
        } else {
            format!("{reading} ({reason})")
        }
    });
    let tally = timing.tally;
    let widest = tally.widest.widened(tally.rounding_ns);
    let (name, events) = (
        timing.label_of(trace),
        units::plural(trace.events(), "event"),
    );
    let mut first = format!("{name}: {events} of {}", trace.format_name());
    if timing.is_as_written() {
        first.push_str(
            ", left on its own clock, since nothing shows which clock of this boot that is",
        );
    } else {
        first.extend([
            ", from ",
            &clocks.collect::<Vec<_>>().join(" and "),
            " to ",
            &timing.target().to_string(),
        ]);
    }
    if tally.unselected < trace.events() {
        first.extend([", ", &widest.to_string()]);
    }
    let mut parts = vec![first];
    let marked = [
        (tally.unselected, "left out by the selection"),
        (tally.logged, "placed by the logs"),
        (
            tally.extrapolated,
            "extrapolated, if the clocks held steady",
        ),
        (tally.interpolated, "in a gap between the samples"),
        (
            tally.at_break,
            "on either side of a jump, a step or a suspend",
        ),
    ];
    for (count, words) in marked.into_iter().filter(|(count, _)| *count > 0) {
        parts.push(format!("{} {words}", units::count(count)));
    }
    if tally.dropped_times > 0 {
        let times = units::plural(tally.dropped_times, "time");
        parts.push(format!(
            "{times} of no event, such as a process's start, left out for want of a model"
        ));
    }
    if let Some(boot) = trace.boot {
        parts.push(format!("only its boot {boot} was read"));
    }
    let remainder = trace.remainder();
    for ((noun, why), &count) in &remainder.left_out {
        parts.push(format!("{} {why}", units::plural(count, noun)));
    }
    parts.extend(trace.assumptions());
    if remainder.lacks_final_newline {
        parts.push("its last line has no end, so it may be cut off".to_owned());
    }
    parts.join("; ")
}
