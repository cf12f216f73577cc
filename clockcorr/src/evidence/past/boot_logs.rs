//! Gathers what the kernel's log and the journal of one boot say about clocks, and discards the
//! rest.
//!
//! One clock's *lead* over another is the first minus the second.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashSet},
    io::Read,
};

use super::minima::{MOST_KEPT, Minima};
#[cfg(feature = "traces")]
use crate::base::Clock;
use crate::{
    base::{
        Interval, Nanos, Span,
        error::ReadError,
        limits::{JOURNAL_READ_DELAY, LOGGING_DELAY},
    },
    conversion::past::{Anchor, AnchorSource},
    recording::{
        logs::{self, LogEvent, kernel},
        observation::LogLine,
    },
};

/// What one boot's logs say about clocks, in bounded memory.
#[derive(Clone, Debug, Default)]
pub struct BootLogs {
    /// The kernel's lines about clocks, keyed by their time and then by their order of arrival.
    lines: BTreeMap<(Nanos, usize), LogLine>,
    known_lines: HashSet<(Nanos, String)>,
    /// The earliest time of such a line that was dropped for lack of room.
    pub(super) lost_from: Option<Nanos>,
    /// The times of the first and the last line of the kernel's log, if its lines have times.
    pub logged: Option<Interval<Nanos>>,
    pub kernel_lines: u64,
    /// The number of journal entries that were read.
    pub entries: u64,
    /// The wall time in each audit record, minus the timestamp of its line.
    audits: Minima<Reverse<Span>>,
    /// The MONOTONIC time at which the journal took in each kernel line, minus that line's
    /// timestamp.
    pub(super) receipts: Minima<Span>,
    pub(super) last_receipt: Option<(Nanos, Span)>,
    /// REALTIME's lead over MONOTONIC, for each series of journal entries that agree on it.
    pub(super) offsets: Vec<Anchor>,
}

/// The date in `audit: type=1400 audit(1798881417.500:12): ...`, which has milliseconds.
fn audit_time(text: &str) -> Option<Nanos> {
    let record = text.strip_prefix("audit: ").unwrap_or(text);
    let (_, stamp) = record.strip_prefix("type=")?.split_once(" audit(")?;
    let (seconds, milliseconds) = stamp.split_once(':')?.0.split_once('.')?;
    let time =
        Span::from_secs(seconds.parse().ok()?) + Span::from_millis(milliseconds.parse().ok()?);
    Some(Nanos(0).plus(time))
}

impl BootLogs {
    /// Adds one boot of a saved log: the one with this number, counted from one, or else the last.
    /// Returns how many boots the log has.
    pub fn read(&mut self, source: impl Read, wanted: Option<usize>) -> Result<usize, ReadError> {
        let before = self.clone();
        let (mut ids, mut boots, mut current) = (Vec::<String>::new(), 0, 0);
        logs::read(source, |told| {
            let known = match told {
                LogEvent::Boot(None) => None,
                LogEvent::Boot(Some(id)) => ids.iter().rposition(|own| own == id).map(|at| at + 1),
                _ => Some(current).filter(|_| boots > 0),
            };
            current = known.unwrap_or(boots + 1);
            if known.is_none() {
                boots += 1;
                if let LogEvent::Boot(Some(id)) = told
                    && ids.len() < MOST_BOOTS
                {
                    ids.push(id.to_owned());
                }
                if wanted.is_none() && boots > 1 {
                    self.clone_from(&before);
                }
            }
            if current == wanted.unwrap_or(boots) {
                self.push(told);
            }
        })?;
        Ok(boots)
    }

    pub fn push(&mut self, told: LogEvent) {
        match told {
            LogEvent::Boot(_) => {}
            LogEvent::Kernel { logged, text } => self.push_line(logged, text),
            LogEvent::Entry {
                monotonic,
                realtime,
                logged,
            } => {
                self.push_offset(monotonic, realtime.since(monotonic));
                if let Some(logged) = logged {
                    let lead = monotonic.since(logged);
                    self.receipts.push(logged, lead);
                    self.last_receipt = self.last_receipt.max(Some((logged, lead)));
                }
            }
        }
    }

    fn push_line(&mut self, logged: Option<Nanos>, text: &str) {
        self.kernel_lines += 1;
        if let Some(logged) = logged {
            let own = Interval::exactly(logged);
            self.logged = Some(self.logged.map_or(own, |all| all.hull(own)));
            if let Some(time) = audit_time(text) {
                self.audits.push(logged, Reverse(time.since(logged)));
            }
        }
        let Some(text) = kernel::about_clocks(text) else {
            return;
        };
        let at = logged
            .or(self.logged.map(|all| all.max))
            .unwrap_or_default();
        let text = text[..text.floor_char_boundary(LONGEST_LINE_BYTES)].trim();
        if self.lines.len() == MOST_KEPT {
            self.lost_from = Some(self.lost_from.map_or(at, |from| from.min(at)));
        // The kernel's buffer, the journal and a saved copy may each have the same line.
        } else if logged.is_none() || self.known_lines.insert((at, text.to_owned())) {
            let line = LogLine {
                logged: at,
                text: text.to_owned(),
            };
            self.lines.insert((at, self.lines.len()), line);
        }
    }

    /// Adds the lead that a journal entry shows. The journal reads REALTIME before MONOTONIC, so
    /// the true lead is no less.
    fn push_offset(&mut self, monotonic: Nanos, lead: Span) {
        self.entries += 1;
        let anchor = Anchor {
            during: Interval::exactly(monotonic),
            lead: Interval::between(lead - Span::MICROSECOND, lead + JOURNAL_READ_DELAY),
            likely: lead,
            source: AnchorSource::Journal,
        };
        match self.offsets.last_mut() {
            Some(last) if (last.likely - lead).abs() <= JOURNAL_READ_DELAY => {
                *last = last.joined(anchor);
            }
            _ => self.offsets.push(anchor),
        }
        if self.offsets.len() > MOST_KEPT {
            let pairs = self.offsets.chunks(2);
            self.offsets = pairs.map(|own| own[0].joined(own[own.len() - 1])).collect();
        }
    }

    /// The ranges of time that the logs cover, each with its clock. A clock may have several.
    #[cfg(feature = "traces")]
    pub fn spans(&self) -> impl Iterator<Item = (Clock, Interval<Nanos>)> {
        let entries = self.offsets.iter().flat_map(|own| {
            let wall = Interval::between(
                own.during.min.plus(own.likely),
                own.during.max.plus(own.likely),
            );
            [(Clock::Monotonic, own.during), (Clock::Realtime, wall)]
        });
        self.logged
            .map(|all| (Clock::Perf, all))
            .into_iter()
            .chain(entries)
    }

    /// The kernel's lines about clocks, in order of time.
    pub fn lines(&self) -> impl Iterator<Item = &LogLine> {
        self.lines.values()
    }

    /// REALTIME's lead over MONOTONIC. A lone entry may have been delayed between its reads of the
    /// two clocks, so its range is widened to include any slightly higher lead nearby.
    pub(super) fn confirmed_offsets(&self) -> impl Iterator<Item = Anchor> {
        self.offsets.iter().enumerate().map(|(index, &own)| {
            let nearby = &self.offsets[index.saturating_sub(2)..self.offsets.len().min(index + 3)];
            let held_up = Interval::between(own.likely, own.likely + LOGGING_DELAY);
            let is_alone = own.during.min == own.during.max;
            let possible = (nearby.iter()).filter(|run| is_alone && held_up.contains(run.likely));
            Anchor {
                during: own.during,
                ..possible.copied().fold(own, Anchor::joined)
            }
        })
    }

    /// REALTIME's lead over the log's clock, from the audit records. Each has the time at which its
    /// event began, which may be well before it was logged.
    pub(super) fn audits(&self) -> impl Iterator<Item = Anchor> {
        self.audits.iter().map(|(at, Reverse(lead))| Anchor {
            during: Interval::exactly(at),
            lead: Interval::between(lead - Span::MILLISECOND, lead + LOGGING_DELAY),
            likely: lead,
            source: AnchorSource::Log,
        })
    }
}

/// The most boot ids that are remembered. Each mention of a further id counts as a new boot.
const MOST_BOOTS: usize = 1 << 12;
/// The kernel itself cuts a line off at about this length.
const LONGEST_LINE_BYTES: usize = 1024;
