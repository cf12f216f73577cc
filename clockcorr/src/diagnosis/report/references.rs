//! How far the wall clock is from each reference clock at the end of a recording.
//!
//! A reference is an NTP server, the hypervisor's clock, the RTC or a PTP device. A clock's *lead*
//! is its time minus BOOTTIME. Suspends and steering leave the wall clock's lead unchanged, so
//! readings taken at different times can be compared. A reference's *timescale* is how far ahead of
//! UTC it is by design, because it keeps TAI or local time.

use std::fmt;

use serde::Serialize;

use crate::{
    base::{Clock, Interval, Nanos, Span, arithmetic::round, time::TAI_MINUS_UTC},
    evidence::{Evidence, Lead},
    recording::observation::Role,
};

/// No working time daemon leaves a clock this far off: ntpd steps it at 128 ms and systemd-timesyncd
/// at 400 ms. A server that smears a leap second stays within it too.
const DEFAULT_MAX_OFFSET: Span = Span::from_millis(500);
/// An RTC is set and read in whole seconds, and the kernel lets the wall clock get this far from it
/// over its suspends before it corrects for that (`timekeeping_suspend`).
const RTC_ERROR: Span = Span::from_secs(2);
/// The RTC's error if there was no suspend: at boot, the kernel assumes the middle of the RTC's
/// second.
const RTC_ERROR_AWAKE: Span = Span::from_millis(500);
/// No crystal is this far off, so a clock that is steered at this rate is working off an offset.
const SMALLEST_CATCHING_UP_PPB: f64 = 1e7;

/// What kind of clock a reference is, from the least to the most trusted.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[cfg_attr(feature = "internals", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum ReferenceKind {
    /// A PTP device, which may never have been synchronised.
    Ptp,
    /// The real-time clock.
    Rtc,
    /// The clock of a guest's host.
    Hypervisor,
    /// An NTP server.
    Server,
}

/// The wall clock against one reference.
#[derive(Clone, Copy, Debug, Serialize)]
#[cfg_attr(feature = "internals", derive(schemars::JsonSchema))]
pub struct ReferenceOffset {
    /// The reference.
    pub clock: Clock,
    /// What kind of clock that is.
    pub kind: ReferenceKind,
    /// The least that the wall clock can be ahead of the reference, after allowing for
    /// `timescale_ns`.
    pub min_ns: Nanos,
    /// The most that the wall clock can be ahead of the reference.
    pub max_ns: Nanos,
    /// How far ahead of UTC the reference is taken to be by design, because it keeps TAI or local time.
    pub timescale_ns: Span,
    /// How far the reference may itself be wrong.
    pub own_error_ns: Span,
    /// Whether the offset may be within `own_error_ns` and the report's `max_offset_ns` together.
    pub agrees: bool,
    /// Whether it disagrees now, but would agree had it kept pace with the counter since its first
    /// reading.
    #[serde(skip)]
    pub has_diverged: bool,
    /// Whether this is an RTC that was set to match a step of the wall clock. The offset is then
    /// from the time that the RTC kept before.
    #[serde(skip)]
    pub was_set: bool,
}

impl ReferenceOffset {
    pub fn offset(&self) -> Interval<Span> {
        Interval::between(Span(self.min_ns.0), Span(self.max_ns.0))
    }

    pub fn greatest_distance(&self) -> Span {
        let offset = self.offset();
        offset.min.abs().max(offset.max.abs())
    }

    /// Whether the wall clock is being steered towards this reference, faster than drift could
    /// need.
    pub fn is_being_caught_up(&self, evidence: &Evidence) -> bool {
        is_catching_up(evidence, self.offset().middle())
    }
}

/// Writes the reference's name for use in a sentence, such as "the RTC".
impl fmt::Display for ReferenceOffset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let clock = self.clock;
        match self.kind {
            ReferenceKind::Ptp => write!(f, "{clock}"),
            ReferenceKind::Rtc => f.write_str("the RTC"),
            ReferenceKind::Hypervisor => write!(f, "the host's clock ({clock})"),
            ReferenceKind::Server => write!(f, "the server {clock}"),
        }
    }
}

pub fn max_offset(evidence: &Evidence) -> Span {
    evidence.start.max_offset_ns.unwrap_or(DEFAULT_MAX_OFFSET)
}

/// Compares the wall clock with every usable reference, the most trusted first.
pub fn all(evidence: &Evidence) -> Vec<ReferenceOffset> {
    let references = evidence.leads.iter();
    let mut offsets: Vec<ReferenceOffset> = references
        .filter_map(|(&clock, leads)| compare(evidence, clock, leads))
        .collect();
    offsets.sort_by_key(|offset| std::cmp::Reverse(offset.kind));
    offsets
}

/// Returns `None` for an unusable reference: one that is stuck, unreadable or gives false times.
fn kind_of(evidence: &Evidence, clock: Clock) -> Option<ReferenceKind> {
    let start = &evidence.start;
    let is_paravirtual =
        (start.devices.iter()).any(|device| device.clock == clock && device.paravirtual);
    if let Some(log) = evidence.servers.get(&clock) {
        log.server_fault.is_none().then_some(ReferenceKind::Server)
    } else if clock == Clock::Rtc {
        evidence
            .rtc
            .given_up
            .is_none()
            .then_some(ReferenceKind::Rtc)
    } else if is_paravirtual
        || start
            .host_clocks
            .iter()
            .any(|host_clock| host_clock.clock == clock)
    {
        Some(ReferenceKind::Hypervisor)
    } else {
        evidence.model(clock).map(|_| ReferenceKind::Ptp)
    }
}

fn compare(evidence: &Evidence, clock: Clock, leads: &[Lead]) -> Option<ReferenceOffset> {
    let kind = kind_of(evidence, clock)?;
    let (first, last) = (leads.first()?.lead, leads.last()?.lead);
    let wall_at_end = evidence.wall_lead(Nanos::MAX)?;
    let at_start = evidence.wall_lead(evidence.during.min)?.minus(first);
    let server = evidence.servers.get(&clock);
    // A server's last sample may be false, so prefer `wall_offset`, which leaves false ones out.
    let mut at_end = server
        .and_then(|log| Some(log.wall_offset?.offset))
        .unwrap_or(wall_at_end.minus(last));

    // If the reference jumped ahead during the recording with no suspend, the guest was paused, and
    // the allowance for suspends must not hide that.
    let has_leapt = evidence.is_guest()
        && evidence.state.boottime.changes().next().is_none()
        && last.minus(first).min > max_offset(evidence);
    let own_error = match server.and_then(|log| log.state) {
        Some(state) => state.root_distance_ns,
        None if kind == ReferenceKind::Rtc && has_leapt => RTC_ERROR_AWAKE,
        None if kind == ReferenceKind::Rtc => RTC_ERROR,
        None => Span::ZERO,
    };
    let tolerance = own_error + max_offset(evidence);
    let agrees =
        |offset: Interval<Span>, timescale: Span| offset.widen(tolerance).contains(-timescale);
    // The offset at the start is tried first, so that a step of one hour is not taken for a time
    // zone.
    let timescale = [at_start, at_end].into_iter().find_map(|offset| {
        let mut timescales = timescales(evidence, clock, offset.middle()).into_iter();
        timescales.find(|&timescale| agrees(offset, timescale))
    });
    let timescale = timescale.unwrap_or(Span::ZERO);
    let has_followed =
        kind == ReferenceKind::Rtc && agrees(at_start, timescale) && agrees(at_end, timescale);
    let mut pairs = leads.array_windows().filter(|_| has_followed);
    let before_setting = pairs.rfind(|[old, new]| {
        !agrees(wall_at_end.minus(old.lead), timescale) && is_after_step(evidence, old, new)
    });
    if let Some([before, _]) = before_setting {
        at_end = wall_at_end.minus(before.lead);
    }
    let if_kept_pace = wall_at_end
        .minus(first)
        .minus(Interval::exactly(-evidence.state.steered_by()));
    Some(ReferenceOffset {
        clock,
        kind,
        min_ns: Nanos((at_end.min + timescale).0),
        max_ns: Nanos((at_end.max + timescale).0),
        timescale_ns: timescale,
        own_error_ns: own_error,
        agrees: agrees(at_end, timescale),
        has_diverged: !agrees(at_end, timescale) && agrees(if_kept_pace, timescale),
        was_set: before_setting.is_some(),
    })
}

/// Whether the wall clock had already been stepped when the RTC moved between these two readings.
/// The RTC then only copied the wall clock, and does not confirm it.
///
/// If both moved between the readings, the program that stepped decides. After a pause the RTC
/// moves first, and a daemon, a guest agent or `hwclock` follows at once. Any other program is
/// taken to have stepped the wall clock first.
fn is_after_step(evidence: &Evidence, old: &Lead, new: &Lead) -> bool {
    let [before, at_end] = [old.at, Nanos::MAX].map(|at| evidence.wall_lead(at));
    let is_earlier = before.zip(at_end).is_some_and(|(a, b)| a.overlaps(b));
    is_earlier
        || evidence.authors.acts().any(|(act, author)| {
            (act.is_step() && act.clock == Clock::Realtime)
                && act.during.overlaps(Interval::between(old.at, new.at))
                && (matches!(author.role, Role::Tool | Role::Other) && author.name != "hwclock")
        })
}

/// The timescales that a reference may keep, given that the wall clock is `offset` ahead of it.
fn timescales(evidence: &Evidence, clock: Clock, offset: Span) -> Vec<Span> {
    let mut host_clocks = evidence.start.host_clocks.iter();
    let keeps_utc = clock.is_server()
        || clock == Clock::Rtc && evidence.start.rtc_keeps_utc == Some(true)
        || host_clocks.any(|host_clock| host_clock.clock == clock && host_clock.keeps_utc);
    let mut timescales = vec![Span::ZERO];
    // If a daemon is slewing the offset away, the offset is an error and no timescale.
    if keeps_utc || is_catching_up(evidence, offset) {
        return timescales;
    }
    if clock == Clock::Rtc {
        timescales.extend(nearest_time_zone(-offset));
    } else {
        let kernels_tai = Span::SECOND * evidence.state.tai_offset_s().unwrap_or(0);
        timescales.extend([kernels_tai, TAI_MINUS_UTC]);
    }
    timescales
}

/// Rounds `lead` to a quarter of an hour, if that is a time zone. Zones are whole or half hours
/// from UTC-12 to UTC+14, except those of Nepal, Eucla and Chatham.
pub fn nearest_time_zone(lead: Span) -> Option<Span> {
    const ODD_QUARTERS: [i64; 4] = [23, 35, 51, 55];
    const QUARTER_HOUR: Span = Span::from_secs(900);
    let quarters = round(lead.as_f64() / QUARTER_HOUR.as_f64());
    let is_zone = quarters % 2 == 0 || ODD_QUARTERS.contains(&quarters);
    (is_zone && (-48..=56).contains(&quarters)).then_some(QUARTER_HOUR * quarters)
}

/// Whether the clock is being steered fast in the direction that undoes this offset.
pub fn is_catching_up(evidence: &Evidence, offset: Span) -> bool {
    let ppb = (evidence.state.steering.timex).map_or(0.0, |timex| timex.steady_ppb());
    ppb.abs() > SMALLEST_CATCHING_UP_PPB && (ppb < 0.0) == (offset > Span::ZERO)
}
