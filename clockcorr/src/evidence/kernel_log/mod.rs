//! Decodes the kernel's messages about its clocks into their meaning, their time, and a plain
//! sentence.
//!
//! The formats are those of `arch/x86/kernel/tsc.c`, `tsc_sync.c` and kernel/time/clocksource.c.

mod clock;
mod parse;
mod watchdog;

use std::collections::BTreeMap;

use self::parse::{Frequencies, number_after, ticks_apart, word_after};
pub use self::{
    clock::{LogClock, ReadLine},
    watchdog::Suspect,
};
use crate::{
    base::{Interval, Nanos, Span, units},
    recording::{logs::kernel::OLD_VERDICT, observation::LogLine},
};

/// The reasons given to `mark_tsc_unstable` that come from a rule and not from a measurement.
const POLICIES: [&str; 7] = [
    "boot parameter",
    "running on Hyper-V",
    "TSCs unsynchronized",
    "TSC halts in",
    "cpufreq changes",
    "UV BIOS",
    "Unsupported UV",
];

/// What a line of the kernel's log reports.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LogMeaning {
    /// The kernel calibrated the TSC.
    Frequency {
        hz: f64,
        /// Whether it was measured against the HPET or the PM timer.
        is_refined: bool,
    },
    /// The kernel stopped trusting a clocksource.
    Distrusted(Distrust),
    /// The kernel switched to another clocksource.
    Switched,
    SuspendEntry,
    SuspendExit,
    /// The guest was restored from a snapshot, or cloned.
    Restored,
    /// At boot, the kernel set the wall clock to this from the RTC.
    SetFromRtc(Nanos),
    Other,
}

/// Why the kernel stopped trusting a clocksource.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Distrust {
    /// The watchdog found that it disagreed with another clocksource.
    Watchdog(Suspect),
    /// The kernel trusts no TSC on such a machine, or was told not to.
    Policy,
    /// The line gives another reason, such as a failed test at boot.
    Stated,
}

impl Distrust {
    pub fn is_by_watchdog(self) -> bool {
        matches!(self, Self::Watchdog(_))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct LogEntry {
    /// The line's timestamp, on the log's own clock.
    pub logged: Nanos,
    /// The same time on MONOTONIC.
    pub during: Interval<Nanos>,
    pub meaning: LogMeaning,
    /// The message as a plain sentence.
    pub plain: String,
}

impl LogEntry {
    pub fn distrust(&self) -> Option<Distrust> {
        match self.meaning {
            LogMeaning::Distrusted(distrust) => Some(distrust),
            _ => None,
        }
    }
}

/// Decodes the lines that have a known meaning. `counter_hz` is taken as the TSC's frequency until
/// a line states it.
pub fn decode(lines: &[ReadLine], counter_hz: Option<f64>, clock: &LogClock) -> Vec<LogEntry> {
    let texts: Vec<&str> = lines.iter().map(|read| read.line.text.as_str()).collect();
    let mut entries: Vec<LogEntry> = Vec::new();
    let mut frequencies = Frequencies {
        tsc: counter_hz,
        registered: BTreeMap::new(),
    };
    for (index, read) in lines.iter().enumerate() {
        let text = texts[index];
        frequencies.learn(text);
        let Some((meaning, plain)) = explain(text, &texts[index + 1..], &frequencies) else {
            continue;
        };
        if let LogMeaning::Frequency { hz, .. } = meaning {
            frequencies.tsc = Some(hz);
        }
        // The watchdog's verdict is followed by the TSC driver's acknowledgement.
        let is_verdict = |entry: &LogEntry| entry.distrust().is_some_and(Distrust::is_by_watchdog);
        if !(text.contains("due to clocksource watchdog") && entries.iter().any(is_verdict)) {
            entries.push(LogEntry {
                logged: read.line.logged,
                during: clock.place(read),
                meaning,
                plain,
            });
        }
    }
    entries
}

/// Decodes the lines of a saved log, whose MONOTONIC times are not known.
pub fn decode_saved<'a>(lines: impl IntoIterator<Item = &'a LogLine>) -> Vec<LogEntry> {
    let read = |line: &LogLine| ReadLine {
        line: line.clone(),
        appeared: None,
    };
    let lines: Vec<ReadLine> = lines.into_iter().map(read).collect();
    decode(&lines, None, &LogClock::new(&[], Nanos(0)))
}

/// The name of the clocksource, if the line tells of a change to one.
pub fn switched_to(text: &str) -> Option<&str> {
    let mut wordings = ["Switched to clocksource", "Switching to clocksource"].into_iter();
    wordings.find_map(|label| word_after(text, label))
}

/// The meaning of a line, and a sentence for it. A watchdog's verdict has its figures in the
/// `following` lines.
fn explain(
    text: &str,
    following: &[&str],
    frequencies: &Frequencies,
) -> Option<(LogMeaning, String)> {
    let frequency = |label, verb, is_refined| {
        let hz = (number_after::<f64>(text, label)? * 1e6).round();
        Some((
            LogMeaning::Frequency { hz, is_refined },
            format!("the kernel {verb} {}", units::megahertz(hz)),
        ))
    };
    if text.contains("Refined TSC clocksource calibration:") {
        frequency("calibration:", "refined the TSC frequency to", true)
    } else if text.starts_with("tsc: Detected") {
        frequency("Detected", "took the TSC to run at", false)
    } else if text.contains("Marking clocksource") && text.contains("unstable") {
        let (suspect, plain) = watchdog::verdict(text, following, frequencies)?;
        Some((LogMeaning::Distrusted(Distrust::Watchdog(suspect)), plain))
    } else if let Some(verdict) = text.strip_prefix(OLD_VERDICT) {
        let (name, skew_ns) = (
            verdict.split(' ').next()?,
            number_after::<f64>(verdict, "delta =")?,
        );
        let skew = units::signed(&units::span(skew_ns));
        let plain = format!("the watchdog dropped clocksource {name}: it was off by {skew}");
        Some((
            LogMeaning::Distrusted(Distrust::Watchdog(Suspect::Either)),
            plain,
        ))
    } else if let Some((_, reason)) = text.split_once("Marking TSC unstable due to") {
        let reason = reason.trim_start_matches([':', ' ']);
        let distrust = if reason.starts_with("clocksource watchdog") {
            Distrust::Watchdog(Suspect::Either)
        } else if POLICIES.iter().any(|policy| reason.starts_with(policy)) {
            Distrust::Policy
        } else {
            Distrust::Stated
        };
        let plain = format!("the kernel marked the TSC unstable: {reason}");
        Some((LogMeaning::Distrusted(distrust), plain))
    } else if text.contains(LogLine::SUSPEND_ENTRY) || text.contains("hibernation entry") {
        Some((
            LogMeaning::SuspendEntry,
            "the kernel began to suspend".to_owned(),
        ))
    } else if text.contains(LogLine::SUSPEND_EXIT) || text.contains("hibernation exit") {
        Some((LogMeaning::SuspendExit, "the kernel had resumed".to_owned()))
    } else if text.contains(LogLine::RESTORED) {
        let plain = "the guest was restored from a snapshot, or cloned";
        Some((LogMeaning::Restored, plain.to_owned()))
    } else if text.contains(LogLine::SET_FROM_RTC) {
        // The RTC shows whole seconds, so the kernel adds half of one (`rtc_hctosys`).
        let second = Span::from_secs(number_after(text, "UTC (")?);
        let time = Nanos(0).plus(second + Span::from_millis(500));
        let plain = "the kernel set the wall clock from the RTC";
        Some((LogMeaning::SetFromRtc(time), plain.to_owned()))
    } else if let Some(name) = switched_to(text) {
        let plain = format!("the kernel switched to clocksource {name}");
        Some((LogMeaning::Switched, plain))
    } else {
        Some((LogMeaning::Other, other(text, frequencies)?))
    }
}

/// A sentence for a line that is worth showing, although no check acts on it.
fn other(text: &str, frequencies: &Frequencies) -> Option<String> {
    Some(if text.contains("timer") && text.contains("running at") {
        // It is printed to 10 kHz only, so it does not count as a declaration.
        format!(
            "the kernel took the counter to run at about {}",
            word_after(text, "running at")?
        )
    } else if text.contains("TSC warp between CPUs") {
        let ticks = number_after(text, "Measured")?;
        format!(
            "the kernel found the TSCs of two CPUs {}",
            ticks_apart(ticks, frequencies.tsc)
        )
    } else if text.contains("TSC ADJUST") {
        format!("the kernel found a CPU's TSC moved: {text}")
    } else if text.contains("read-back delay of") {
        let delay = units::span(number_after(text, "read-back delay of")?);
        format!("a watchdog check was held up for {delay}")
    } else if text.contains("Long readout interval") {
        let interval = units::span(number_after(text, "wd_nsec:")?);
        format!("the watchdog skipped a check that came {interval} after the last")
    } else {
        return None;
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn plain(texts: &[&str]) -> Vec<String> {
        let line = |text: &&str| LogLine {
            logged: Nanos(0),
            text: (*text).to_owned(),
        };
        decode_saved(&texts.iter().map(line).collect::<Vec<_>>())
            .into_iter()
            .map(|entry| entry.plain)
            .collect()
    }

    const VERDICT: &str = "clocksource: timekeeping watchdog on CPU3: Marking clocksource 'tsc' \
                           as unstable because the skew is too large:";

    #[test]
    fn a_watchdog_verdict_becomes_one_sentence() {
        let decoded = plain(&[
            VERDICT,
            "clocksource:                       'hpet' wd_nsec: 500000000 wd_now: 7a3b wd_last: \
             6a3b mask: ffffffff",
            "clocksource:                       'tsc' cs_nsec: 501250000 cs_now: 9f00 cs_last: \
             1f00 mask: ffffffffffffffff",
            "tsc: Marking TSC unstable due to clocksource watchdog",
        ]);
        assert_eq!(
            decoded,
            [
                "the watchdog dropped clocksource tsc: it gained 1.25 ms on hpet in 500 ms (2500 \
                 ppm)"
            ]
        );
    }

    #[test]
    fn raw_counts_of_old_kernels_are_converted_across_a_wrap() {
        let decoded = plain(&[
            "tsc: Detected 2000.000 MHz processor",
            VERDICT,
            "clocksource: 'acpi_pm' wd_now: 369e98 wd_last: ffffff mask: ffffff",
            "clocksource: 'tsc' cs_now: 3b9aca00 cs_last: 0 mask: ffffffffffffffff",
            "Measured 220 cycles TSC warp between CPUs, turning off TSC clock.",
        ]);
        assert_eq!(
            decoded[1],
            "the watchdog dropped clocksource tsc: it made 500 ms while acpi_pm made 1 s, and so lost 500 ms"
        );
        assert_eq!(
            decoded[2],
            "the kernel found the TSCs of two CPUs 220 ticks apart (110 ns)"
        );
    }

    #[test]
    fn an_hpet_that_gives_only_counts_is_timed_by_its_registration() {
        let decoded = plain(&[
            "tsc: Detected 2500.000 MHz processor",
            "clocksource: hpet: mask: 0xffffffff max_cycles: 0xffffffff, max_idle_ns: 79635855245 ns",
            VERDICT,
            "clocksource: 'hpet' wd_now: e4e1b00 wd_last: ffffff00 mask: ffffffff",
            "clocksource: 'tsc' cs_now: 4a817c80 cs_last: 0 mask: ffffffffffffffff",
        ]);
        assert!(
            decoded[1].ends_with("it made 500 ms while hpet made 10 s, and so lost 9.5 s"),
            "{decoded:?}"
        );
    }

    #[test]
    fn a_tsc_that_went_back_is_told_by_its_counts() {
        let lines = [
            "tsc: Detected 2000.000 MHz processor",
            VERDICT,
            "clocksource: 'hpet' wd_nsec: 500000000 wd_now: 7a3b wd_last: 6a3b mask: ffffffff",
            "clocksource: 'tsc' cs_nsec: 0 cs_now: 0 cs_last: b2d05e00 mask: ffffffffffffffff",
        ];
        assert!(plain(&lines)[1].ends_with("it went back 1.5 s while hpet made 500 ms"));
        assert!(plain(&lines[1..])[0].contains("went back 3000000000 ticks"));
    }

    #[test]
    fn the_words_of_linux_3_are_decoded() {
        let decoded = plain(&[
            "Clocksource tsc unstable (delta = -241713037 ns)",
            "Switching to clocksource hpet",
        ]);
        assert!(decoded[0].ends_with("dropped clocksource tsc: it was off by -242 ms"));
        assert_eq!(decoded[1], "the kernel switched to clocksource hpet");
    }

    #[test]
    fn the_verdicts_of_linux_7_are_decoded() {
        let decoded = plain(&[
            "tsc: Detected 2000.000 MHz processor",
            "clocksource: Marking clocksource tsc unstable due to frequency skew",
            "clocksource: Watchdog                    hpet interval:        504000000ns",
            "clocksource: Clocksource                  tsc interval:        503496000ns",
            "clocksource: Marking clocksource tsc unstable due to inter CPU skew",
            "clocksource: CPU1       7000001000 < CPU0       7000005000 (cycles)",
        ]);
        assert!(decoded[1].ends_with("it lost 504 us on hpet in 504 ms (1000 ppm)"));
        assert!(decoded[2].ends_with("CPU1 was behind CPU0, at least 4000 ticks apart (2 us)"));
    }

    #[test]
    fn a_skew_of_whole_turns_of_the_watchdog_is_no_gain_of_the_tsc() {
        let decoded = plain(&[
            "tsc: Detected 2596.098 MHz processor",
            VERDICT,
            "clocksource: 'acpi_pm' wd_now: 3c6868 wd_last: 100000 mask: ffffff",
            "clocksource: 'tsc' cs_now: b555d987c0 cs_last: b202c850c8 mask: ffffffffffffffff",
        ]);
        assert_eq!(
            decoded[1],
            "the watchdog dropped clocksource tsc: acpi_pm wraps every 4.69 s, and its two readings \
             were 5.5 s apart; tsc gained nothing"
        );
    }

    proptest! {
        #[test]
        fn mangled_numbers_still_give_the_verdict(a in "\\PC{0,12}", b in "[-0-9a-f.e]{0,24}") {
            let decoded = plain(&[
                VERDICT,
                &format!("'{a}' wd_nsec: {b} wd_now: {b}"),
                &format!("cs_now: {b} cs_last: {a} mask: {b}"),
            ]);
            prop_assert!(decoded[0].starts_with("the watchdog dropped clocksource tsc"));
        }
    }
}
