//! The kernel's TSC and clocksource-watchdog messages, in plain units.
//!
//! The formats are those of `arch/x86/kernel/tsc.c`, `tsc_sync.c` and kernel/time/clocksource.c.
//! The watchdog's have changed often, so each number is looked for by its label and may be absent.

use std::str::FromStr;

use crate::{
    base::{Nanos, units},
    recording::observation::LogLine,
};

#[derive(Clone, Debug, PartialEq)]
pub enum LogMeaning {
    Frequency {
        hz: f64,
        /// It was measured against the HPET or the PM timer.
        is_refined: bool,
    },
    /// The kernel stopped trusting a clocksource.
    Distrusted,
    Other,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LogEntry {
    pub logged: Nanos,
    pub meaning: LogMeaning,
    pub plain: String,
}

fn word_after<'a>(text: &'a str, label: &str) -> Option<&'a str> {
    text.split_once(label)?.1.split_whitespace().next()
}

fn number_after<T: FromStr>(text: &str, label: &str) -> Option<T> {
    word_after(text, label)?
        .trim_end_matches([',', '.', ':'])
        .parse()
        .ok()
}

fn first_quoted(text: &str) -> Option<&str> {
    text.split('\'').nth(1)
}

pub fn decode(lines: &[LogLine]) -> Vec<LogEntry> {
    let mut entries: Vec<LogEntry> = Vec::new();
    let mut hz = None;
    for (index, line) in lines.iter().enumerate() {
        let Some((meaning, plain)) = explain(&line.text, &lines[index + 1..], hz) else {
            continue;
        };
        if let LogMeaning::Frequency { hz: stated, .. } = meaning {
            hz = Some(stated);
        }
        // The watchdog's verdict is followed by the TSC driver's acknowledgement.
        let repeats = meaning == LogMeaning::Distrusted
            && line.text.contains("due to clocksource watchdog")
            && entries
                .iter()
                .any(|entry| entry.meaning == LogMeaning::Distrusted);
        if !repeats {
            entries.push(LogEntry {
                logged: line.logged,
                meaning,
                plain,
            });
        }
    }
    entries
}

fn explain(text: &str, following: &[LogLine], hz: Option<f64>) -> Option<(LogMeaning, String)> {
    let frequency = |label, verb| {
        let hz = (number_after::<f64>(text, label)? * 1e6).round();
        Some((
            LogMeaning::Frequency {
                hz,
                is_refined: text.contains("Refined"),
            },
            format!("the kernel {verb} {}", units::megahertz(hz)),
        ))
    };
    let in_time = |ticks: f64| {
        hz.map_or(String::new(), |hz| {
            format!(" ({})", units::span(ticks / hz * 1e9))
        })
    };
    let other = |plain: String| Some((LogMeaning::Other, plain));

    if text.contains("Refined TSC clocksource calibration:") {
        frequency("calibration:", "refined the TSC frequency to")
    } else if text.starts_with("tsc: Detected") {
        frequency("Detected", "took the TSC to run at")
    } else if text.contains("timer") && text.contains("running at") {
        // It is printed to 10 kHz only, so it does not count as a declaration.
        other(format!(
            "the kernel took the counter to run at about {}",
            word_after(text, "running at")?
        ))
    } else if text.contains("Marking clocksource") && text.contains("unstable") {
        let name = first_quoted(text).or(word_after(text, "Marking clocksource"))?;
        let reason =
            watchdog_skew(following, hz).or_else(|| Some(text.split_once("due to ")?.1.to_owned()));
        let reason = reason.unwrap_or_else(|| "it disagreed with the watchdog's clock".to_owned());
        Some((
            LogMeaning::Distrusted,
            format!("the watchdog dropped clocksource {name}: {reason}"),
        ))
    } else if let Some((_, reason)) = text.split_once("Marking TSC unstable due to ") {
        Some((
            LogMeaning::Distrusted,
            format!("the kernel marked the TSC unstable: {reason}"),
        ))
    } else if text.contains("TSC warp between CPUs") {
        let ticks: f64 = number_after(text, "Measured")?;
        other(format!(
            "the kernel found the TSCs of two CPUs {ticks} ticks apart{}",
            in_time(ticks)
        ))
    } else if text.contains("TSC ADJUST") {
        other(format!("firmware had moved a CPU's TSC: {text}"))
    } else if text.contains("read-back delay of") {
        let delay: f64 = word_after(text, "read-back delay of")?
            .trim_end_matches(|c: char| !c.is_ascii_digit())
            .parse()
            .ok()?;
        other(format!(
            "a watchdog check was held up for {}",
            units::span(delay)
        ))
    } else if text.contains("Long readout interval") {
        other(format!(
            "the watchdog skipped a check that came {} after the last",
            units::span(number_after(text, "wd_nsec:")?)
        ))
    } else {
        other(format!(
            "the kernel switched to clocksource {}",
            word_after(text, "Switched to clocksource")?
        ))
    }
}

/// The lines after the watchdog's verdict give the same interval as measured by both clocks.
fn watchdog_skew(following: &[LogLine], hz: Option<f64>) -> Option<String> {
    const ACPI_PM_HZ: f64 = 3_579_545.0;
    let find = |label: &str| {
        following
            .iter()
            .take(4)
            .map(|line| line.text.as_str())
            .find(|text| text.contains(label))
    };
    let (watchdog_line, suspect_line) = (find("wd_now:")?, find("cs_now:")?);
    let watchdog = first_quoted(watchdog_line)?;
    // Before 5.13 there are only raw counts, which need a known frequency.
    let interval_ns = |line: &str, prefix: &str, hz: Option<f64>| {
        number_after(line, &format!("{prefix}_nsec:")).or_else(|| {
            let hex = |label: &str| u64::from_str_radix(word_after(line, label)?, 16).ok();
            let ticks = hex(&format!("{prefix}_now:"))?
                .wrapping_sub(hex(&format!("{prefix}_last:"))?)
                & hex("mask:")?;
            Some(ticks as f64 / hz? * 1e9)
        })
    };
    let suspect_ns: f64 = interval_ns(suspect_line, "cs", hz)?;
    let Some(watchdog_ns) = interval_ns(
        watchdog_line,
        "wd",
        (watchdog == "acpi_pm").then_some(ACPI_PM_HZ),
    ) else {
        return Some(format!(
            "it disagreed with {watchdog} over {}",
            units::span(suspect_ns)
        ));
    };
    let skew_ns = suspect_ns - watchdog_ns;
    Some(format!(
        "it {} {} on {watchdog} in {} ({})",
        if skew_ns < 0.0 { "lost" } else { "gained" },
        units::span(skew_ns.abs()),
        units::span(watchdog_ns),
        units::rate(skew_ns.abs() / watchdog_ns * 1e9),
    ))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn plain(texts: &[&str]) -> Vec<String> {
        let lines: Vec<_> = texts
            .iter()
            .map(|text| LogLine {
                logged: Nanos(0),
                text: (*text).to_owned(),
            })
            .collect();
        decode(&lines)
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
            "the watchdog dropped clocksource tsc: it lost 500 ms on acpi_pm in 1 s (50%)"
        );
        assert_eq!(
            decoded[2],
            "the kernel found the TSCs of two CPUs 220 ticks apart (110 ns)"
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
