//! What this machine cannot run, and why.

use std::{env, fmt};

use anyhow::{Context, Result};

/// Something that a step needs is not here and cannot be had. It is no fault of the code's.
#[derive(Clone, Debug)]
pub struct Unavailable(pub String);

impl fmt::Display for Unavailable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Unavailable {}

pub fn unavailable<T>(reason: impl Into<String>) -> Result<T> {
    Err(Unavailable(reason.into()).into())
}

/// Takes any failure to fetch or install a tool as that tool's being unavailable.
pub fn or_unavailable<T>(result: Result<T>) -> Result<T> {
    result.or_else(|error| unavailable(format!("{error:#}")))
}

#[derive(Debug)]
pub struct Skips {
    are_allowed: bool,
    /// Each reason, and what was skipped for it.
    skipped: Vec<(String, Vec<String>)>,
}

impl Skips {
    /// Allows skips unless the environment variable `CI` is set.
    pub fn for_this_machine() -> Self {
        Self::new(env::var_os("CI").is_none())
    }

    fn new(are_allowed: bool) -> Self {
        Self {
            are_allowed,
            skipped: Vec::new(),
        }
    }

    /// Notes a skip and returns `None` if the error is [`Unavailable`]. Other errors are returned.
    pub fn allow<T>(&mut self, what: &str, result: Result<T>) -> Result<Option<T>> {
        let error = match result {
            Ok(value) => return Ok(Some(value)),
            Err(error) if !error.is::<Unavailable>() => return Err(error),
            Err(error) => error,
        };
        if !self.are_allowed {
            return Err(error).with_context(|| format!("CI is set, so {what} may not be skipped"));
        }
        let reason = format!("{error:#}");
        match self.skipped.iter_mut().find(|(known, _)| *known == reason) {
            Some((_, names)) => names.push(what.to_owned()),
            None => self.skipped.push((reason, vec![what.to_owned()])),
        }
        Ok(None)
    }

    pub fn count(&self) -> usize {
        self.skipped.iter().map(|(_, names)| names.len()).sum()
    }

    pub fn print(&self) {
        for (reason, names) in &self.skipped {
            eprintln!("xtask: SKIPPED, because {reason}:");
            for name in names {
                eprintln!("    {name}");
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;

    #[test]
    fn only_a_missing_tool_is_skipped_and_in_ci_not_even_that() {
        let missing = || unavailable::<()>("no gcc").context("in a step");
        let mut skips = Skips::new(true);
        assert_eq!(skips.allow("a", Ok(1)).unwrap(), Some(1));
        assert_eq!(skips.allow("b", missing()).unwrap(), None);
        assert!(skips.allow::<()>("c", Err(anyhow!("it failed"))).is_err());
        assert_eq!(skips.count(), 1);
        assert!(Skips::new(false).allow("b", missing()).is_err());
    }
}
