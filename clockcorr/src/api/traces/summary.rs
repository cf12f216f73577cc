//! Says what was done to each trace that was retimed or merged.

use std::fmt;

use crate::{
    base::{Clock, Nanos, Result, arithmetic::saturate, error::RequestError, timestamp, units},
    evidence::network::WallLink,
    trace::{Trace, infer::Decision, timing::Timing},
};

/// How a machine's traces were moved by what they have in common with another machine's. Where a clock stepped or changed
/// its rate, the figures are those of the stretch with the most matches.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Shift {
    /// What was added to the time of the first match, in nanoseconds.
    pub ns: i64,
    /// How much faster the machine's wall clock ran than that of the result.
    pub rate_ppm: f64,
    /// How far the matches leave that rate open, either way.
    pub rate_error_ppm: f64,
    /// How many packets or collectives it rests on. Through other machines, that is the fewest of any step.
    pub matches: u64,
    noun: &'static str,
    /// The trace that each step on the way leads to.
    partners: Vec<String>,
    /// How often a clock stepped or changed its rate. It is `None` if the traces are of one machine.
    changes: Option<u64>,
}

impl Shift {
    /// The shift of a trace whose matches with `partner` bear out that both are of one machine.
    pub(super) fn none(partner: &str, matches: u64, noun: &'static str) -> Self {
        Self {
            ns: 0,
            rate_ppm: 0.0,
            rate_error_ppm: 0.0,
            matches,
            noun,
            partners: vec![partner.to_owned()],
            changes: None,
        }
    }

    /// Adds up the links from a machine to the destination. Returns `None` if there are none.
    pub(super) fn along(path: &[&WallLink]) -> Option<Self> {
        let start = path.first()?.alignment.main_stretch().origin;
        let (mut time, mut speed, mut error, mut changes) = (start, 1.0, 0.0, 0);
        for link in path {
            let stretch = link.alignment.main_stretch();
            time = time.plus(stretch.shift_at(time));
            speed /= 1.0 + stretch.drift;
            error += stretch.drift_error;
            changes += link.alignment.stretches().len() as u64 - 1;
        }
        let (matches, noun) = path.iter().map(|link| link.matches).min()?;
        Some(Self {
            ns: time.since(start).0,
            rate_ppm: (speed - 1.0) * 1e6,
            rate_error_ppm: error * 1e6,
            matches,
            noun,
            partners: path.iter().map(|link| link.partner.clone()).collect(),
            changes: Some(changes),
        })
    }
}

impl fmt::Display for Shift {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let matches = units::plural(self.matches, &format!("matched {}", self.noun));
        let Some((last, between)) = self.partners.split_last() else {
            return Ok(());
        };
        let Some(changes) = self.changes else {
            return write!(
                f,
                "not shifted, since it has the clock of {last}, in keeping with {matches}"
            );
        };
        let shift = units::signed(&timestamp::seconds(self.ns.into()));
        write!(f, "shifted by {shift} s onto the clock of {last}")?;
        let [rate, error] = [self.rate_ppm, self.rate_error_ppm].map(|ppm| units::rate(ppm * 1e3));
        if self.rate_ppm == 0.0 {
            write!(
                f,
                ", at the same rate as far as the matches show (give or take {error})"
            )?;
        } else {
            write!(
                f,
                ", against which its rate is {} (give or take {error})",
                units::signed(&rate)
            )?;
        }
        if between.is_empty() {
            write!(f, ", from {matches}")?;
        } else {
            write!(
                f,
                ", by way of {}, from at least {matches} in each link",
                between.join(" and ")
            )?;
        }
        if changes > 0 {
            let changes = units::plural(changes, "place");
            write!(
                f,
                "; the shift changes its course in {changes}, as where a clock steps or slews, and those figures are for its main part"
            )?;
        }
        Ok(())
    }
}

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
    /// How it was moved by its contents, or by those of its machine's other traces.
    pub shift: Option<Shift>,
    /// The boot that was read, counted from 1, if it is a kernel log of several.
    pub boot: Option<usize>,
    /// How many lines of a kernel log got no time, since a suspend or a restore of unknown length follows them.
    pub lines_without_time: u64,
    /// Why the first of those lines got none.
    first_cause: Option<String>,
    text: String,
}

impl TraceSummary {
    pub(super) fn new(
        trace: &Trace,
        timing: &Timing,
        decisions: &[Decision],
        shift: Option<Shift>,
    ) -> Self {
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
            text: describe(trace, timing, decisions, shift.as_ref()),
            shift,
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

fn describe(
    trace: &Trace,
    timing: &Timing,
    decisions: &[Decision],
    shift: Option<&Shift>,
) -> String {
    let clocks = decisions.iter().map(|decision| {
        let (reading, reason) = (decision.readings[0], &decision.reason);
        // A binary format leaves no doubt of its unit, and a date has none.
        if trace.is_binary() || trace.has_dates() {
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
            ", left on its own clock, since nothing links that to a clock of this machine",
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
    parts.extend(shift.map(Shift::to_string));
    let mut unselected = "left out by the selection".to_owned();
    // A time of day may have been taken on another day than the user meant.
    let period = (timing.selection.as_ref()).and_then(|own| own.on_wall_clock.as_ref());
    if let Some(period) = period.filter(|_| tally.unselected == trace.events()) {
        let mut ends = String::new();
        for (words, end) in [(" from ", period.start()), (" until ", period.end())] {
            let end = Nanos(saturate(*end));
            if end != Nanos::MIN && end != Nanos::MAX {
                ends.extend([words, &timestamp::local_date(end)]);
            }
        }
        if !ends.is_empty() {
            unselected.extend([", whose period runs", &ends]);
        }
    }
    let marked = [
        (tally.unselected, unselected.as_str()),
        (tally.logged, "placed by the logs"),
        (
            tally.extrapolated,
            "extrapolated, if the clocks held steady",
        ),
        (tally.interpolated, "in a gap between the samples"),
        (
            tally.at_break,
            "that could be on either side of a jump, a step or a suspend",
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
    parts.extend(remainder.counts());
    parts.extend(trace.assumptions());
    if remainder.lacks_final_newline {
        parts.push("its last line has no end, so it may be cut off".to_owned());
    }
    parts.join("; ")
}
