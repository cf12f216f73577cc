//! Reads words, numbers and clocksource frequencies out of the lines of the kernel's log.

use std::{collections::BTreeMap, str::FromStr};

use crate::base::units;

pub fn word_after<'a>(text: &'a str, label: &str) -> Option<&'a str> {
    text.split_once(label)?.1.split_whitespace().next()
}

/// Parses the word after `label`, ignoring a unit or a punctuation mark at its end.
pub fn number_after<T: FromStr>(text: &str, label: &str) -> Option<T> {
    word_after(text, label)?
        .trim_end_matches(|c: char| !c.is_ascii_digit())
        .parse()
        .ok()
}

pub fn hex_after(text: &str, label: &str) -> Option<u64> {
    let digits = word_after(text, label)?.trim_end_matches(',');
    u64::from_str_radix(digits.trim_start_matches("0x"), 16).ok()
}

pub fn first_quoted(text: &str) -> Option<&str> {
    text.split('\'').nth(1)
}

/// The frequencies of the clocksources in Hz, as far as the log has stated them.
pub struct Frequencies {
    pub tsc: Option<f64>,
    pub registered: BTreeMap<String, f64>,
}

impl Frequencies {
    pub fn of(&self, clocksource: &str) -> Option<f64> {
        const ACPI_PM_HZ: f64 = 3_579_545.0;
        let known = match clocksource {
            "tsc" | "tsc-early" => self.tsc,
            "acpi_pm" => Some(ACPI_PM_HZ),
            _ => None,
        };
        known.or(self.registered.get(clocksource).copied())
    }

    /// Notes the frequency if `text` is the line that registers a clocksource. By
    /// `clocks_calc_max_nsecs`, `max_idle_ns = max_cycles / hz * 1e9 * 0.89 / 2`.
    pub fn learn(&mut self, text: &str) -> Option<()> {
        const IDLE_SHARE: f64 = 0.89 / 2.0;
        let name = word_after(text, "clocksource:")?.strip_suffix(':')?;
        let cycles = hex_after(text, "max_cycles:")? as f64;
        let idle_ns: f64 = number_after(text, "max_idle_ns:")?;
        let hz = Some(cycles * IDLE_SHARE / idle_ns * 1e9).filter(|hz| hz.is_normal())?;
        self.registered.insert(name.to_owned(), hz);
        Some(())
    }
}

pub fn ticks_apart(ticks: f64, hz: Option<f64>) -> String {
    let in_time = hz.map_or(String::new(), |hz| {
        format!(" ({})", units::span(ticks / hz * 1e9))
    });
    format!("{ticks} ticks apart{in_time}")
}
