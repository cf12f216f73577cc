//! Reads the small text files of procfs and sysfs. A file that is missing counts as empty.

use std::fs;

use crate::{base::cpus::CpuList, capture::sys::affinity};

pub const CLOCKSOURCE_FOLDER: &str = "/sys/devices/system/clocksource/clocksource0";

/// A small file's contents, trimmed; empty if it cannot be read.
pub fn read_text(path: &str) -> String {
    fs::read(path)
        .map(|bytes| String::from_utf8_lossy(&bytes).trim().to_owned())
        .unwrap_or_default()
}

pub fn current_clocksource() -> String {
    read_text(&format!("{CLOCKSOURCE_FOLDER}/current_clocksource"))
}

/// The names in a folder, in order; none if it cannot be read.
pub fn names_in(folder: &str) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<String> = entries
        .map(|entry| entry.file_name().to_string_lossy().into_owned())
        .collect();
    names.sort();
    names
}

/// One of the lists in `/sys/devices/system/cpu`.
pub fn cpu_list(name: &str) -> CpuList {
    read_text(&format!("/sys/devices/system/cpu/{name}"))
        .parse()
        .unwrap_or_default()
}

pub fn online_cpus() -> CpuList {
    let online = cpu_list("online");
    if !online.0.is_empty() {
        return online;
    }
    // Without sysfs, the CPUs that this process may use will have to do.
    affinity::allowed().unwrap_or_default()
}

/// The value of the first `key: value` line.
pub fn value_of<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.lines()
        .filter_map(|line| line.split_once(':'))
        .find(|(name, _)| name.trim() == key)
        .map(|(_, value)| value.trim())
}
