//! Changes of clocksource, and the kernel's reasons for them.

use super::{largest, of_kind};
use crate::{
    diagnosis::{
        check::{Advice, Outcome, Root},
        report::{Explanation, Incident, IncidentKind, Severity},
    },
    evidence::{Distrust, Evidence, fit::Break},
};

pub fn switches(
    evidence: &Evidence,
    incidents: &[Incident],
    counter_is_sound: bool,
    outcome: &mut Outcome,
) {
    let told = |explanation| {
        let switches = of_kind(incidents, IncidentKind::Clocksource);
        largest(switches.filter(|incident| incident.explanation == explanation))
    };
    let current = evidence.state.clocksource.last();
    let current = current.map_or("another clocksource", String::as_str);
    let jumps = (evidence.main()).is_some_and(|main| main.fitted.breaks.iter().any(Break::is_jump));
    let (finding, next_step) = if counter_is_sound && !jumps {
        (
            "In this run the counter was in step and free of jumps.",
            "Run `clockcorr watch` to catch it happening before you overrule the kernel.",
        )
    } else {
        (
            "This run does not show the counter to be sound now.",
            "Leave the kernel on the clocksource that it chose.",
        )
    };
    for (distrust, reason) in [
        (
            Distrust::Watchdog,
            "That is the watchdog's verdict, which a slow or faulty clock of its own also brings about.",
        ),
        (
            Distrust::Stated,
            "The kernel gives that reason, and no watchdog was involved.",
        ),
    ] {
        if let Some((switch, told)) = told(Explanation::Distrust(distrust)) {
            let advice = Advice {
                evidence: told,
                cause: &format!("{reason} {finding}"),
                next_step,
            };
            let summary = format!("the kernel gave up on a clocksource; now on {current}");
            outcome.find(Severity::Warn, Root::Disorder, summary, advice);
            outcome.tie_to(switch);
        }
    }
    if let Some((switch, told)) = told(Explanation::Distrust(Distrust::Policy)) {
        outcome.inform(Advice {
            evidence: told,
            cause: "That is the kernel's policy for such a machine or boot option. It measured no fault.",
            next_step: &format!("Nothing needs mending; the system clocks run on {current}."),
        });
        outcome.tie_to(switch);
    }
    if let Some((switch, told)) = told(Explanation::Plain) {
        let cause = if evidence.log_lines.is_empty() {
            "Unknown. The kernel's log, which gives any reason of its own, could not be read."
        } else {
            "The log gives no reason, so a program wrote to current_clocksource or a driver \
             offered a better one."
        };
        let advice = Advice {
            evidence: told,
            cause,
            next_step: "If nobody meant to, see the kernel log for that time.",
        };
        outcome.find(Severity::Warn, Root::Own, switch.summary.clone(), advice);
        outcome.tie_to(switch);
    }
}
