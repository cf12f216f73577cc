//! Finds the pauses and restores of a guest, together called *stops*.
//!
//! While a guest is stopped, its counter and all of its clocks can stand still together. Only a
//! reference clock outside the guest shows that, by a *leap*: a sudden gain in its *lead*, which is
//! its time minus BOOTTIME. Only the kernel's log tells a restore from a pause.

use super::Timeline;
use crate::{
    base::{
        Clock, Interval, Nanos, Span,
        limits::{FREQUENCY_STEERING, TICK_STEERING},
        units,
    },
    diagnosis::report::{
        Explanation, Incident, IncidentKind, ReferenceKind, ReferenceOffset, references::max_offset,
    },
    evidence::{Evidence, Lead, LogMeaning},
};

const STOPS: [IncidentKind; 2] = [IncidentKind::VmPause, IncidentKind::VmRestore];
/// A shorter leap may be a correction of the host's own clock.
const SHORTEST_PAUSE: Span = Span::from_millis(500);
/// An RTC that is set from the wall clock ends up within a second of it.
const RTC_SETTING_ERROR: Span = Span::from_millis(1100);
/// How often the kernel sets the RTC, while a daemon asks for that.
const RTC_SETTING_PERIOD: Span = Span::from_secs(660);
/// The kernel logs a restore from a worker, soon after the guest runs again.
const LOG_DELAY: Span = Span::from_secs(2);
/// The error of the wall time at boot, as the log gives it. The RTC has whole seconds, and early in
/// a boot the log's clock can be a second from BOOTTIME.
const BOOT_ANCHOR_ERROR: Span = Span::from_millis(2500);

/// A reference's sudden gain on BOOTTIME between two readings.
struct Leap<'a> {
    reference: &'a ReferenceOffset,
    during: Interval<Nanos>,
    gain: Interval<Span>,
    /// The reference's lead after the leap.
    lead: Interval<Span>,
}

/// How far the wall clock was stepped, in all, between the boot and the start of the recording. It is
/// known if the log tells what the kernel set the clock to at boot.
pub fn set_since_boot(evidence: &Evidence) -> Option<Span> {
    let at_boot = evidence.log.iter().find_map(|entry| match entry.meaning {
        LogMeaning::SetFromRtc(time) => Some(time.since(entry.logged)),
        _ => None,
    })?;
    let set = evidence.wall_lead(evidence.during.min)?.middle() - at_boot;
    Some(if set.abs() > BOOT_ANCHOR_ERROR {
        set
    } else {
        Span::ZERO
    })
}

/// The most that two healthy crystals drift apart in `length`: 500 ppm, the limit of NTP's
/// correction.
fn drift_in(length: Span) -> Span {
    Span::rounded(FREQUENCY_STEERING * length.as_f64())
}

/// How far the clock has been steered since the boot, if that is more than any crystal needs.
pub fn steered_beyond_drift(evidence: &Evidence) -> Option<Span> {
    let steered = evidence.state.steered_since_boot();
    (steered.abs() > drift_in(evidence.during.max.since(Nanos(0)))).then_some(steered)
}

/// The earliest time, since the start of the recording, at which the time daemon may have last
/// measured the clock. It is negative for a time before the recording, and otherwise zero.
pub fn daemon_spoke_by(evidence: &Evidence) -> Span {
    let steering = &evidence.state.steering;
    let age_s = steering.timex.and_then(|timex| timex.statement_age_s);
    let age = Span::from_secs(age_s.filter(|_| !steering.is_restated).unwrap_or(0));
    (evidence.during.width() - age).min(Span::ZERO)
}

/// Replaces each single read of the RTC, which is uncertain by a second, with the next reading if
/// the two agree. That one is taken as the RTC's second changes, and is far more precise.
fn sharpened(leads: &[Lead]) -> Vec<Lead> {
    let mut leads = leads.to_vec();
    for index in 1..leads.len() {
        let (earlier, later) = (leads[index - 1].lead, leads[index].lead);
        if earlier.width() >= Span::SECOND && earlier.overlaps(later) {
            leads[index - 1].lead = later;
        }
    }
    leads
}

/// The leaps of all references, the most precisely measured first.
fn leaps<'a>(evidence: &Evidence, references: &'a [ReferenceOffset]) -> Vec<Leap<'a>> {
    let mut leaps = Vec::new();
    for reference in references {
        for [old, new] in sharpened(&evidence.leads[&reference.clock]).array_windows() {
            let (during, gain) = (Interval::between(old.at, new.at), new.lead.minus(old.lead));
            let by_steering = Span::rounded(TICK_STEERING * during.width().as_f64());
            if gain.min > SHORTEST_PAUSE + by_steering {
                leaps.push(Leap {
                    reference,
                    during: during.widen(-Span::NANOSECOND),
                    gain,
                    lead: new.lead,
                });
            }
        }
    }
    leaps.sort_by_key(|leap| leap.gain.width() + Span(leap.during.width().0 / 100));
    leaps
}

fn with_loss(stop: &mut Incident, lost: Span) {
    stop.size_ns = Some(lost);
    stop.summary = format!("{}, and its clocks lost {}", stop.summary, units::ns(lost));
}

impl Timeline<'_> {
    /// Adds the stops. If `is_counter_wrong`, no pause before the recording is inferred, since the
    /// clock's drift would look like one.
    pub(super) fn vm_stops(&mut self, references: &[ReferenceOffset], is_counter_wrong: bool) {
        let evidence = self.evidence;
        if !evidence.is_guest() {
            return;
        }
        for entry in &evidence.log {
            if entry.meaning == LogMeaning::Restored {
                let summary = "the guest was restored from a snapshot".to_owned();
                let restore = self.add(IncidentKind::VmRestore, entry.during, summary);
                restore.log_time_ns = Some(entry.logged);
            }
        }
        let mut leaps = leaps(evidence, references);
        leaps.retain(|leap| {
            self.overlapping(&[IncidentKind::Suspend], leap.during)
                .is_none()
        });
        for leap in &leaps {
            self.leap(leap, &leaps);
        }
        if !is_counter_wrong {
            self.loss_before_the_run(references);
        }
    }

    /// Whether a stop within the recording overlaps `during`.
    pub(super) fn meets_vm_stop(&self, during: Interval<Nanos>) -> bool {
        let [min, max] =
            [during.min, during.max.plus(LOG_DELAY)].map(|at| self.evidence.elapsed(at));
        let mut stops = self.incidents.iter().filter(|event| event.is_vm_stop());
        stops.any(|stop| !stop.is_before_the_run() && stop.during().overlaps(Interval { min, max }))
    }

    /// Gives a logged restore the size of this leap. Otherwise adds a pause, if the leap is of the
    /// host's clock, of an RTC that was not set, or confirmed by another reference.
    fn leap(&mut self, leap: &Leap, all: &[Leap]) {
        let until_logged = Interval {
            max: leap.during.max.plus(LOG_DELAY),
            ..leap.during
        };
        if let Some(restore) = self.overlapping(&[IncidentKind::VmRestore], until_logged) {
            if restore.size_ns.is_none() {
                with_loss(restore, leap.gain.middle());
            }
            return;
        }
        let is_confirmed = all.iter().any(|other| {
            other.reference.clock != leap.reference.clock
                && other.during.overlaps(leap.during)
                && other.gain.widen(SHORTEST_PAUSE).overlaps(leap.gain)
        });
        let is_proof = match leap.reference.kind {
            ReferenceKind::Hypervisor => true,
            ReferenceKind::Rtc => !self.is_rtc_setting(leap),
            ReferenceKind::Server | ReferenceKind::Ptp => false,
        };
        if (is_proof || is_confirmed) && self.overlapping(&STOPS, leap.during).is_none() {
            let summary = "the guest was paused".to_owned();
            let pause = self.add(IncidentKind::VmPause, leap.during, summary);
            with_loss(pause, leap.gain.middle());
        }
    }

    /// Whether the RTC leapt because it was set from the wall clock. That is assumed if it then
    /// matches the wall clock, unless a guest agent has just set the wall clock, as agents do on a
    /// resume.
    fn is_rtc_setting(&self, leap: &Leap) -> bool {
        let Some(wall) = self.evidence.wall_lead(leap.during.max) else {
            return true;
        };
        let landing = leap.lead.widen(RTC_SETTING_ERROR);
        let is_agents_step = self.evidence.authors.acts().any(|(act, author)| {
            (act.clock == Clock::Realtime && act.is_step() && act.during.overlaps(leap.during))
                && author.is_agent()
        });
        landing.contains(wall.middle() + leap.reference.timescale_ns) && !is_agents_step
    }

    /// Infers the time lost in stops between the boot and the recording. The kernel starts the wall
    /// clock from the RTC, which in a guest is the host's time. So whatever a reference has gained
    /// since, beyond drift and steps, passed while the guest was stopped.
    fn loss_before_the_run(&mut self, references: &[ReferenceOffset]) -> Option<()> {
        let evidence = self.evidence;
        let reference =
            (references.iter()).find(|reference| reference.kind != ReferenceKind::Ptp)?;
        let first = *sharpened(&evidence.leads[&reference.clock]).first()?;
        let wall = evidence.wall_lead(evidence.during.min)?;
        let behind = first.lead.minus(wall).middle() - reference.timescale_ns;
        let set = set_since_boot(evidence);
        let steered = steered_beyond_drift(evidence).unwrap_or(Span::ZERO);
        let gained = behind + set.unwrap_or(Span::ZERO) + steered.min(Span::ZERO);
        let uptime = first.at.since(Nanos(0));

        let is_earlier_restore = |event: &&mut Incident| {
            event.kind == IncidentKind::VmRestore && event.latest_ns < Span::ZERO
        };
        if let Some(restore) = self.incidents.iter_mut().rfind(is_earlier_restore) {
            if gained > BOOT_ANCHOR_ERROR + drift_in(uptime) {
                // Every earlier stop is in that figure too.
                with_loss(restore, gained);
                restore.summary.push_str(" in all");
            }
            return Some(());
        }

        let is_hosts = |other: &ReferenceOffset| {
            matches!(other.kind, ReferenceKind::Rtc | ReferenceKind::Hypervisor) && !other.agrees
        };
        let timex = evidence.state.steering.timex.unwrap_or_default();
        // An RTC that the kernel keeps setting shows only what was lost since it was last set.
        let is_rtc_kept = reference.kind == ReferenceKind::Rtc && timex.keeps_rtc_set();
        let (lost, least) = if is_rtc_kept && gained.abs() > BOOT_ANCHOR_ERROR {
            (
                behind + steered.min(Span::ZERO),
                drift_in(uptime.min(RTC_SETTING_PERIOD)),
            )
        } else {
            (gained.min(behind), drift_in(uptime))
        };
        // A daemon that has not measured since before the recording may have missed the pause. It
        // is still believed unless the RTC is known to have been right once: at boot, or when last
        // set.
        let is_kept_on_time = timex.is_synchronised()
            && evidence.state.steering.stated_offset <= max_offset(evidence)
            && (daemon_spoke_by(evidence) == Span::ZERO || set.is_none() && !is_rtc_kept);
        if lost <= BOOT_ANCHOR_ERROR + least || is_kept_on_time || !references.iter().any(is_hosts)
        {
            return None;
        }
        let since_boot = Interval::between(Nanos(0), first.at);
        let summary = "the guest was most likely paused".to_owned();
        let pause = self.add(IncidentKind::VmPause, since_boot, summary);
        pause.explanation = Explanation::Unknown;
        with_loss(pause, lost);
        if gained > lost + BOOT_ANCHOR_ERROR || steered > Span::ZERO {
            pause.summary.push_str(" or more");
        }
        Some(())
    }
}
