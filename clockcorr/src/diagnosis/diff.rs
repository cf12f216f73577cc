//! What changed between two recordings, for `clockcorr diff`.
//!
//! Two measurements differ only if they are farther apart than the sum of their hard error bounds (or of
//! their estimates, where they have no bounds), plus what a healthy clock may drift. With 95% intervals
//! instead, one pair of healthy recordings in twenty would differ.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{
    check::WARN_PPB,
    report::{Incident, IncidentKind, Report, Status, name_of},
};
use crate::{
    base::{
        Clock, Interval, Keeping, Span, TickSpan,
        cpus::CpuList,
        limits::CRYSTAL_DRIFT,
        units::{self, signed},
    },
    conversion::{Claim, Segment},
    evidence::{Evidence, Oscillator},
};

#[derive(Debug, Serialize)]
pub struct Difference {
    pub what: String,
    pub before: String,
    pub after: String,
    /// For a measurement: the difference, beside what the uncertainties allow.
    pub size: Option<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct Diff {
    pub differences: Vec<Difference>,
    /// Measurements that agree within their uncertainties.
    pub agreements: Vec<Difference>,
    /// Checks that passed in one recording and were unavailable in the other.
    pub not_compared: Vec<Difference>,
}

impl Diff {
    pub fn of(before: &Evidence, after: &Evidence) -> Self {
        let (mut diff, reports) = (Self::default(), [before, after].map(Report::brief));
        diff.checks(&reports);
        for ((name, old), (_, new)) in reports[0].facts().into_iter().zip(reports[1].facts()) {
            diff.fact(name, [old, new]);
        }
        let [old, new] = reports.each_ref().map(Report::further_facts);
        for ((name, old), (_, new)) in old.into_iter().zip(new) {
            if !old.is_empty() && !new.is_empty() {
                diff.fact(name, [old, new]);
            }
        }
        let page = |report: &Report| {
            report
                .userpage
                .as_ref()
                .map(|page| format!("mult {}, shift {}", page.time_mult, page.time_shift))
        };
        // A recorder that may not use perf cannot tell whether the kernel publishes perf's conversion.
        if [before, after]
            .iter()
            .all(|evidence| !evidence.pages.cpus.is_empty())
        {
            diff.fact(
                "userpage",
                reports
                    .each_ref()
                    .map(|report| page(report).unwrap_or_default()),
            );
        }
        diff.fact(
            "events",
            reports.each_ref().map(|report| events(&report.events)),
        );
        if reports.iter().all(Report::has_watched_authors) {
            diff.fact(
                "programs that stepped a clock",
                reports.each_ref().map(authors),
            );
        }
        for sampled in &before.clocks {
            diff.rate(sampled.clock, [before, after]);
        }
        diff.continuity([before, after]);
        diff.offsets([before, after]);
        diff.wall_clock(&reports, [before, after]);
        diff.cpus(&reports);
        diff
    }

    fn fact(&mut self, what: &str, values: [String; 2]) {
        if values[0] != values[1] {
            let [before, after] = values.map(|value| {
                if value.is_empty() {
                    "none".to_owned()
                } else {
                    value
                }
            });
            self.differences.push(Difference {
                what: what.to_owned(),
                before,
                after,
                size: None,
            });
        }
    }

    /// Lists a measurement as a difference if `|change| > tolerance`, and else as an agreement.
    fn measurement(
        &mut self,
        what: String,
        [before, after]: [String; 2],
        change: f64,
        (tolerance, claim): (f64, Claim),
        unit: fn(f64) -> String,
    ) {
        let list = if change.abs() > tolerance {
            &mut self.differences
        } else {
            &mut self.agreements
        };
        let (change, tolerance) = (signed(&unit(change)), unit(tolerance));
        let size = match claim {
            Claim::Bound => format!("{change} +-{tolerance}"),
            Claim::Estimate => format!("{change}, to about {tolerance}"),
            Claim::Nothing => format!("{change}, with no known bound"),
        };
        list.push(Difference {
            what,
            before,
            after,
            size: Some(size),
        });
    }

    fn checks(&mut self, [old, new]: &[Report; 2]) {
        self.fact(
            "verdict",
            [old, new].map(|report| report.verdict.to_string()),
        );
        for (old, new) in old
            .checks
            .iter()
            .zip(&new.checks)
            .filter(|(old, new)| old.status != new.status)
        {
            let [before, after] =
                [old, new].map(|check| format!("{}: {}", check.status, check.summary));
            let is_fault = old.status.max(new.status) > Status::Pass;
            let list = if is_fault {
                &mut self.differences
            } else {
                &mut self.not_compared
            };
            list.push(Difference {
                what: format!("check {}", old.id),
                before,
                after,
                size: None,
            });
        }
    }

    fn rate(&mut self, clock: Clock, both: [&Evidence; 2]) -> Option<()> {
        let [old, new] = [both[0].longest(clock)?, both[1].longest(clock)?];
        let tolerance = old.rate_bound_ppb() + new.rate_bound_ppb() + wander_ppb(clock, both);
        let [old_claim, new_claim] = [(both[0], old), (both[1], new)]
            .map(|(evidence, segment)| evidence.claim().max(segment.claim(true)));
        let hz = |segment: &Segment| {
            format!(
                "{} Hz",
                units::measured(
                    segment.line.hz(),
                    segment.line.hz() * segment.rate_uncertainty
                )
            )
        };
        self.measurement(
            format!("rate of {clock} against the counter"),
            [old, new].map(hz),
            new.drift_ppb(old.line.hz()),
            (tolerance, old_claim.max(new_claim)),
            units::rate,
        );
        Some(())
    }

    /// Compares the times that the two recordings' last segments give for one counter value. They
    /// agree unless the machine rebooted, slept or migrated in between.
    fn continuity(&mut self, both: [&Evidence; 2]) -> Option<()> {
        let clock = if both[0].start.has_kernel_state() {
            Clock::MonotonicRaw
        } else {
            both[0].main()?.clock
        };
        let [old, new] = [
            both[0].model(clock)?.segments.last()?,
            both[1].model(clock)?.segments.last()?,
        ];
        let counter = new.middle();
        let apart_ns = counter.since(old.middle()).abs() as f64 * old.line.ns_per_tick();
        let tolerance =
            old.bound_at(counter) + new.bound_ns + apart_ns * wander_ppb(clock, both) / 1e9;
        let accuracies = [
            both[0].accuracy_at(old, counter),
            both[1].accuracy_at(new, counter),
        ];
        let times = [old, new].map(|segment| format!("{} ns", segment.line.time(counter)));
        let what =
            format!("{clock} at one counter value (moved by a reboot, suspend or migration)");
        self.measurement(
            what,
            times,
            new.line.minus(&old.line, counter),
            (tolerance, accuracies[0].claim.max(accuracies[1].claim)),
            units::span,
        );
        Some(())
    }

    fn offsets(&mut self, [before, after]: [&Evidence; 2]) {
        // These say what a change means for BOOTTIME, REALTIME and TAI.
        let meanings = [
            "time asleep",
            "moved by a reboot, suspend or step",
            "moved by a reboot, suspend, step or leap second",
        ];
        let resolution = before.state.resolution() + after.state.resolution();
        for (((clock, old), (_, new)), meaning) in before
            .state
            .offsets()
            .into_iter()
            .zip(after.state.offsets())
            .zip(meanings)
        {
            let Some((old, new)) = old.last().zip(new.last()) else {
                continue;
            };
            let change = new.minus(*old).widen(resolution);
            let values = [old, new].map(|offset| format!("{} ns", offset.middle().0));
            self.measurement(
                format!("{clock} minus monotonic ({meaning})"),
                values,
                change.middle().as_f64(),
                (change.width().as_f64() / 2.0, Claim::Bound),
                units::span,
            );
        }
    }

    /// Compares the wall clock's offset from each reference clock that both recordings have.
    fn wall_clock(&mut self, [before, after]: &[Report; 2], both: [&Evidence; 2]) {
        // Healthy clocks may drift apart by up to `WARN_PPB` between the recordings.
        let [earlier, later] =
            both.map(|evidence| evidence.wall_time(evidence.during.max).unwrap_or_default());
        let drift_ns = later.since(earlier).abs().as_secs_f64() * WARN_PPB;
        for old in &before.references {
            let Some(new) = after.references.iter().find(|new| new.clock == old.clock) else {
                continue;
            };
            // An offset allows for the time zone that the reference was guessed to keep. That is undone,
            // since it could hide a step of one hour.
            let [old_offset, new_offset] = [old, new].map(|reference| {
                reference
                    .offset()
                    .minus(Interval::exactly(reference.timescale_ns))
            });
            let change = new_offset.minus(old_offset);
            let size = |offset: Interval<Span>| signed(&units::ns(offset.middle()));
            let own_errors = (old.own_error_ns + new.own_error_ns).as_f64();
            let mut tolerance = change.width().as_f64() / 2.0 + own_errors + drift_ns;
            // Two wall clocks that were each within their limit of the reference may differ by both limits.
            if old.agrees && new.agrees {
                tolerance = tolerance.max((before.max_offset_ns + after.max_offset_ns).as_f64());
            }
            self.measurement(
                format!("the wall clock minus {new}"),
                [size(old_offset), size(new_offset)],
                change.middle().as_f64(),
                (tolerance, Claim::Bound),
                units::span,
            );
        }
    }

    fn cpus(&mut self, [before, after]: &[Report; 2]) {
        let pairs = before.cpus.iter().filter_map(|old| {
            let new = &after.cpus[after
                .cpus
                .binary_search_by_key(&old.cpu, |new| new.cpu)
                .ok()?];
            Some((
                old.cpu,
                [old.ticks(), new.ticks()],
                new.ticks().minus(old.ticks()),
            ))
        });
        let moved: CpuList = pairs
            .clone()
            .filter(|(.., change)| !change.contains(TickSpan::ZERO))
            .map(|(cpu, ..)| cpu)
            .collect();
        let worst = pairs
            .max_by_key(|(.., change)| (!change.contains(TickSpan::ZERO), change.middle().abs()));
        let Some((cpu, intervals, change)) = worst else {
            return;
        };
        let others = if moved.0.len() > 1 {
            format!(", the most changed of {}", moved.named())
        } else {
            String::new()
        };
        let values = intervals.map(|Interval { min, max }| format!("{}..{} ticks", min.0, max.0));
        let ticks = |ticks: f64| format!("{ticks:.0} ticks");
        self.measurement(
            format!("offset of CPU {cpu}{others}"),
            values,
            change.middle().as_f64(),
            ((change.width().as_f64() / 2.0).ceil(), Claim::Bound),
            ticks,
        );
    }
}

/// How far a clock's rate against the counter may differ between recordings of a healthy machine.
/// It is zero where the kernel computes the clock as a fixed multiple of the counter, and for a table, of
/// whose clock nothing is known.
fn wander_ppb(clock: Clock, both: [&Evidence; 2]) -> f64 {
    let wanders = |evidence: &&Evidence| {
        let state = &evidence.state;
        let has_own_crystal = state
            .clocksource
            .last()
            .is_some_and(|name| Oscillator::of(name) != Oscillator::Counter);
        match clock.keeping() {
            _ if !evidence.start.has_kernel_state() => false,
            Keeping::Scheduler => false,
            Keeping::Steered => has_own_crystal || state.steering.is_active(),
            Keeping::Raw => has_own_crystal,
            Keeping::Counter | Keeping::Offset | Keeping::Device | Keeping::Shared => true,
        }
    };
    if both.iter().any(wanders) {
        CRYSTAL_DRIFT * 1e9
    } else {
        0.0
    }
}

/// The programs that stepped a clock. Steering is left out: a daemon may do none in a short run.
fn authors(report: &Report) -> String {
    let steppers = report.authors.iter().filter(|author| author.steps > 0);
    let names: BTreeSet<&str> = steppers.map(|author| author.name.as_str()).collect();
    Vec::from_iter(names).join(", ")
}

/// The notable events by kind. A gap is left out: any busy machine has one now and then.
fn events(events: &[Incident]) -> String {
    let notable = events
        .iter()
        .filter(|event| event.is_notable() && event.kind != IncidentKind::Gap);
    let mut kinds: Vec<IncidentKind> = notable.map(|event| event.kind).collect();
    kinds.sort();
    kinds
        .chunk_by(PartialEq::eq)
        .map(|same| format!("{} {}", same.len(), name_of(same[0])))
        .collect::<Vec<_>>()
        .join(", ")
}
