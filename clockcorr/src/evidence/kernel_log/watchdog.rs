//! Sums up in one sentence why the kernel's clocksource watchdog marked a clocksource as unstable.
//!
//! The watchdog times one interval by the watched clock and by its own, and the lines after its
//! verdict give both results. Before Linux 5.13 they have only raw counts. Later kernels add
//! nanoseconds, clamped to zero for a clock that went back, and Linux 7 gives only nanoseconds.

use super::parse::{Frequencies, first_quoted, hex_after, number_after, ticks_apart, word_after};
use crate::base::units;

/// The most lines that belong to a verdict.
const DETAIL_LINES: usize = 4;
/// A difference above this fraction of the interval is not described as an error of rate.
const LARGEST_RATE_ERROR: f64 = 0.1;

/// A skew counts as whole turns of the watchdog's counter if it is within this share of one turn.
const TURN_TOLERANCE: f64 = 0.005;

/// What the figures of a verdict suggest as its cause.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Suspect {
    /// Either clock may be at fault.
    Either,
    /// Neither clock is at fault: the watchdog's counter wrapped between two readings that were too
    /// far apart.
    LateReading,
    /// The watchdog is at fault. It counts timer interrupts, and so falls behind whenever one is
    /// lost.
    Jiffies,
}

/// How far one clock moved between two checks.
struct Movement<'a> {
    clock: &'a str,
    ns: Option<f64>,
    ticks: Option<f64>,
    /// The time in which its counter wraps.
    turn_ns: Option<f64>,
}

impl<'a> Movement<'a> {
    /// Reads one clock's figures. Older kernels label them with `prefix` (`wd_now:`, `cs_now:`),
    /// and newer ones begin the line with `role`.
    fn find(
        lines: &[&'a str],
        prefix: &str,
        role: &str,
        frequencies: &Frequencies,
    ) -> Option<Self> {
        if let Some(line) = lines
            .iter()
            .find(|line| line.contains(role) && line.contains(" interval:"))
        {
            // A clock that went back leaves a difference of nearly 2^64.
            let ns: u64 = number_after(line, "interval:")?;
            let clock = word_after(line, role)?;
            return Some(Self {
                clock,
                ns: Some(ns.cast_signed() as f64),
                ticks: None,
                turn_ns: turn_ns(clock, None, frequencies),
            });
        }
        let label = |name: &str| format!("{prefix}_{name}:");
        let line = lines.iter().find(|line| line.contains(&label("now")))?;
        let clock = first_quoted(line)?;
        let stated: Option<f64> = number_after(line, &label("nsec"));
        let ticks = || {
            let mask = hex_after(line, "mask:")?;
            let ticks = hex_after(line, &label("now"))?
                .wrapping_sub(hex_after(line, &label("last"))?)
                & mask;
            // A narrow counter may well have run for over half its range.
            let went_back = ticks > mask / 2 && (mask == u64::MAX || stated == Some(0.0));
            Some(if went_back {
                -((mask - ticks + 1) as f64)
            } else {
                ticks as f64
            })
        };
        let ticks = ticks();
        let counted = ticks
            .zip(frequencies.of(clock))
            .map(|(ticks, hz)| ticks / hz * 1e9);
        let is_stated_wrongly = ticks.is_some_and(|ticks| ticks < 0.0);
        Some(Self {
            clock,
            ns: stated.filter(|_| !is_stated_wrongly).or(counted),
            ticks,
            turn_ns: turn_ns(clock, hex_after(line, "mask:"), frequencies),
        })
    }

    fn in_words(&self) -> Option<String> {
        let (amount, size) = match (self.ns, self.ticks) {
            (Some(ns), _) => (ns, units::span(ns.abs())),
            (None, ticks) => (ticks?, format!("{} ticks", ticks?.abs())),
        };
        let verb = if amount < 0.0 { "went back" } else { "made" };
        Some(format!("{verb} {size}"))
    }
}

/// The time in which a clock's counter wraps. The PM timer has 24 bits, unless the line gives a
/// mask.
fn turn_ns(clock: &str, mask: Option<u64>, frequencies: &Frequencies) -> Option<f64> {
    let mask = mask.or((clock == "acpi_pm").then_some(0xff_ffff))?;
    Some((mask as f64 + 1.0) / frequencies.of(clock)? * 1e9)
}

pub fn verdict(
    text: &str,
    following: &[&str],
    frequencies: &Frequencies,
) -> Option<(Suspect, String)> {
    let name = first_quoted(text).or(word_after(text, "Marking clocksource"))?;
    let details = following.iter().take(DETAIL_LINES).copied();
    let details: Vec<&str> = details
        .take_while(|line| !line.contains("Marking clocksource"))
        .collect();
    let (suspect, reason) = against_watchdog(&details, frequencies).unwrap_or_else(|| {
        let reason = between_cpus(&details, frequencies.of(name))
            .or_else(|| Some(text.split_once("due to ")?.1.to_owned()))
            .unwrap_or_else(|| "it disagreed with the watchdog's clock".to_owned());
        (Suspect::Either, reason)
    });
    let plain = format!("the watchdog dropped clocksource {name}: {reason}");
    Some((suspect, plain))
}

fn against_watchdog(details: &[&str], frequencies: &Frequencies) -> Option<(Suspect, String)> {
    let watchdog = Movement::find(details, "wd", "Watchdog ", frequencies)?;
    let watched = Movement::find(details, "cs", "Clocksource ", frequencies)?;
    if let Some(reason) = wrapped(&watchdog, &watched) {
        return Some((Suspect::LateReading, reason));
    }
    let has_fallen_behind = watched.ticks.is_some_and(|ticks| ticks < 0.0)
        || (watched.ns.zip(watchdog.ns)).is_some_and(|(own, other)| own < other);
    if watchdog.clock.contains("jiffies") && !has_fallen_behind {
        return Some((Suspect::Jiffies, both_in_words(&watchdog, &watched)?));
    }
    Some((Suspect::Either, skew(&watchdog, &watched)?))
}

/// Describes the difference if it is a whole number of wraps of the watchdog's counter.
fn wrapped(watchdog: &Movement, watched: &Movement) -> Option<String> {
    let turns = (watched.ns? - watchdog.ns?) / watchdog.turn_ns?;
    if turns.round() < 1.0 || (turns - turns.round()).abs() > TURN_TOLERANCE {
        return None;
    }
    Some(format!(
        "{} wraps every {}, and its two readings were {} apart; {} gained nothing",
        watchdog.clock,
        units::span(watchdog.turn_ns?),
        units::span(watched.ns?),
        watched.clock
    ))
}

fn both_in_words(watchdog: &Movement, watched: &Movement) -> Option<String> {
    Some(format!(
        "it {} while {} {}",
        watched.in_words()?,
        watchdog.clock,
        watchdog.in_words()?
    ))
}

fn skew(watchdog: &Movement, watched: &Movement) -> Option<String> {
    let both = both_in_words(watchdog, watched)?;
    let Some((watched_ns @ 0.0.., watchdog_ns @ 0.0..)) = watched.ns.zip(watchdog.ns) else {
        return Some(both);
    };
    let skew_ns = (watched_ns - watchdog_ns).abs();
    let verb = if watched_ns < watchdog_ns {
        "lost"
    } else {
        "gained"
    };
    let skew = format!("{verb} {}", units::span(skew_ns));
    Some(if skew_ns >= LARGEST_RATE_ERROR * watchdog_ns {
        format!("{both}, and so {skew}")
    } else {
        let rate = units::rate(skew_ns / watchdog_ns * 1e9);
        format!(
            "it {skew} on {} in {} ({rate})",
            watchdog.clock,
            units::span(watchdog_ns)
        )
    })
}

/// Describes the line `CPU1 READING < CPU0 READING (cycles)`, in which the lower reading was taken
/// later.
fn between_cpus(details: &[&str], hz: Option<f64>) -> Option<String> {
    let line = details.iter().find(|line| line.ends_with("(cycles)"))?;
    let words: Vec<&str> = line.split_whitespace().collect();
    let [.., behind, low, "<", ahead, high, _] = words[..] else {
        return None;
    };
    let ticks = high.parse::<u64>().ok()?.checked_sub(low.parse().ok()?)?;
    Some(format!(
        "{behind} was behind {ahead}, at least {}",
        ticks_apart(ticks as f64, hz)
    ))
}
