//! The `continuity` check's findings about changes of clocksource, with the kernel's reasons.

use super::{largest, of_kind};
use crate::{
    diagnosis::{
        check::{Advice, Outcome, Soundness},
        report::{Code, Explanation, Incident, IncidentKind, Severity},
    },
    evidence::{Distrust, Evidence, Suspect},
};

/// Adds one finding for each reason that occurs among the changes.
pub fn switches(
    evidence: &Evidence,
    incidents: &[Incident],
    soundness: Soundness,
    outcome: &mut Outcome,
) {
    let switch_for = |explanation| {
        let switches = of_kind(incidents, IncidentKind::Clocksource);
        largest(switches.filter(|incident| incident.explanation == explanation))
    };
    let current = evidence.clocksource().unwrap_or("another clocksource");
    let (finding, next_step) = match soundness {
        Soundness::Sound => (
            "In this run the counter was in step and free of jumps.",
            "Run `clockcorr watch` to catch it happening before you overrule the kernel.",
        ),
        Soundness::OnlyLogged => (
            "A log cannot show whether the counter is sound.",
            "Run `sudo clockcorr record -d 10s` on that machine.",
        ),
        Soundness::Unchecked | Soundness::Faulty => (
            "This run does not show the counter to be sound now.",
            "Leave the kernel on the clocksource that it chose.",
        ),
    };
    let verdicts = [
        (
            Distrust::Watchdog(Suspect::Either),
            "That is the watchdog's verdict, which a slow or faulty clock of its own also brings about.",
            next_step,
        ),
        (
            Distrust::Watchdog(Suspect::LateReading),
            "The verdict was false. The watchdog was held up for so long, as by a stall of this \
             machine or its host, that its own timer wrapped.",
            "Find what stalled the machine at that time. The boot option tsc=nowatchdog keeps the \
             TSC through such a stall.",
        ),
        (
            Distrust::Watchdog(Suspect::Jiffies),
            "The watchdog's clock was jiffies, which counts timer interrupts and falls behind \
             whenever one is lost. So jiffies is the suspect, and not the TSC.",
            "Look for what holds up interrupts, such as a slow console or a busy host. The boot \
             option tsc=nowatchdog keeps the TSC.",
        ),
        (
            Distrust::Stated,
            "The kernel gives that reason, and no watchdog was involved.",
            next_step,
        ),
    ];
    for (distrust, reason, next_step) in verdicts {
        if let Some((switch, sentence)) = switch_for(Explanation::Distrust(distrust)) {
            let advice = Advice {
                evidence: sentence,
                cause: &format!("{reason} {finding}"),
                next_step,
            };
            let code = match distrust {
                Distrust::Watchdog(_) => Code::WatchdogVerdict,
                _ => Code::TscUnstable,
            };
            let summary = format!("the kernel gave up on a clocksource, and is now on {current}");
            outcome.find(Severity::Warn, code, summary, advice);
            outcome.tie_to(switch);
        }
    }
    if let Some((switch, sentence)) = switch_for(Explanation::Distrust(Distrust::Policy)) {
        let advice = Advice {
            evidence: sentence,
            cause: "That is the kernel's policy for such a machine or boot option. It measured no fault.",
            next_step: &format!("The check read_cost tells whether {current} is slow to read."),
        };
        outcome.inform(Code::ClocksourcePolicy, advice);
        outcome.tie_to(switch);
    }
    if let Some((switch, sentence)) = switch_for(Explanation::Plain) {
        let cause = if evidence.log_lines.is_empty() {
            "Unknown. The kernel's log, which gives any reason of its own, could not be read."
        } else {
            "The log gives no reason, so a program wrote to current_clocksource or a driver \
             offered a better one."
        };
        let advice = Advice {
            evidence: sentence,
            cause,
            next_step: "If nobody meant to, see the kernel log for that time.",
        };
        outcome.find(
            Severity::Warn,
            Code::ClocksourceChanged,
            switch.summary.clone(),
            advice,
        );
        outcome.tie_to(switch);
    }
}
