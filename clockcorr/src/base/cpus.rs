//! Sets of CPUs, in the kernel's list syntax: `0-3,8`.

use std::{collections::BTreeSet, fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::{Error, ReadError, Result};

/// The most CPUs a kernel can be built for (`NR_CPUS` with `MAXSMP`).
pub const MAX_CPUS: u16 = 8192;

/// A set of CPU numbers. It parses from and prints as the kernel's list syntax, such as `0-3,8`, and
/// can be collected from an iterator of numbers.
#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct CpuList(pub BTreeSet<u16>);

impl CpuList {
    /// The CPU numbers, in ascending order.
    pub fn iter(&self) -> impl Iterator<Item = u16> + '_ {
        self.0.iter().copied()
    }

    pub(crate) fn without(&self, other: &Self) -> Self {
        Self(&self.0 - &other.0)
    }

    /// The set in words, such as "CPU 3" or "CPUs 1-4". A long list is cut short.
    pub(crate) fn named(&self) -> String {
        const LONGEST: usize = 24;
        let list = self.to_string();
        match list.get(..LONGEST).and_then(|start| start.rsplit_once(',')) {
            Some((start, _)) => format!("{} CPUs ({start},...)", self.0.len()),
            None => format!("CPU{} {list}", if self.0.len() == 1 { "" } else { "s" }),
        }
    }
}

impl FromIterator<u16> for CpuList {
    fn from_iter<I: IntoIterator<Item = u16>>(cpus: I) -> Self {
        Self(cpus.into_iter().collect())
    }
}

impl FromStr for CpuList {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let number = |part: &str| {
            let cpu = part
                .trim()
                .parse::<u16>()
                .ok()
                .filter(|&cpu| cpu < MAX_CPUS);
            cpu.ok_or_else(|| ReadError::NotACpu(part.to_owned()))
        };
        let mut cpus = BTreeSet::new();
        for range in text.trim().split_terminator(',') {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let (first, last) = (number(first)?, number(last)?);
            if first > last {
                return Err(ReadError::BackwardCpuRange(first, last).into());
            }
            cpus.extend(first..=last);
        }
        Ok(Self(cpus))
    }
}

impl fmt::Display for CpuList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cpus: Vec<u16> = self.iter().collect();
        let ranges = cpus.chunk_by(|a, b| b - a == 1).map(|range| match range {
            [first, .., last] => format!("{first}-{last}"),
            _ => range[0].to_string(),
        });
        f.write_str(&ranges.collect::<Vec<_>>().join(","))
    }
}

impl TryFrom<String> for CpuList {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<CpuList> for String {
    fn from(cpus: CpuList) -> Self {
        cpus.to_string()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn bad_lists_name_the_part_at_fault() {
        for (list, part) in [
            ("0,x", "\"x\""),
            ("3-1", "3-1"),
            ("0-99999", "99999"),
            ("1,,2", "\"\""),
        ] {
            assert!(
                list.parse::<CpuList>()
                    .unwrap_err()
                    .to_string()
                    .contains(part),
                "{list}"
            );
        }
    }

    proptest! {
        #[test]
        fn sparse_lists_survive_printing(cpus in prop::collection::btree_set(0..40u16, 0..30)) {
            let list = CpuList(cpus);
            prop_assert_eq!(list.to_string().parse().ok(), Some(list));
        }
    }
}
