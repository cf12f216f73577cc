//! The names of NTP servers. A recording holds such a name in place of the server's address.

use std::fmt;

use super::Clock;
use crate::base::error::NameError;

/// The name under which a recording knows an NTP server, such as `ntp0` or `lab-1`.
///
/// It is a letter and up to 22 more letters, digits, `_` or `-`, all in lower case. It is stored
/// inline, so that a [`Clock`] is `Copy`. [`Model::clocks`](crate::Model::clocks) lists the servers of
/// a recording.
#[derive(Clone, Copy, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct ServerName([u8; Self::LONGEST]);

impl ServerName {
    pub(crate) const LONGEST: usize = 23;

    pub(crate) fn new(text: &str) -> Result<Self, NameError> {
        let name = text.trim().to_ascii_lowercase();
        let is_well_formed = name.len() <= Self::LONGEST
            && name.starts_with(|first: char| first.is_ascii_alphabetic())
            && name
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        if !is_well_formed {
            return Err(NameError::Malformed(text.to_owned()));
        }
        match Clock::built_in(&name) {
            Some(clock) => Err(NameError::Taken { name, clock }),
            None => Ok(Self::unchecked(&name)),
        }
    }

    /// The name of a server that was given none.
    pub(crate) fn numbered(index: u16) -> Self {
        Self::unchecked(&format!("ntp{index}"))
    }

    fn unchecked(name: &str) -> Self {
        let mut bytes = [0; Self::LONGEST];
        bytes[..name.len()].copy_from_slice(name.as_bytes());
        Self(bytes)
    }

    /// Whether this is a default name such as `ntp0`, which may mean a different server in another
    /// recording.
    pub(crate) fn is_numbered(&self) -> bool {
        let index = self.as_str().strip_prefix("ntp");
        index.is_some_and(|index| index.parse::<u16>().is_ok())
    }

    /// The name with `_` for `-`, for use in an identifier of generated code.
    #[cfg(feature = "capture")]
    pub(crate) fn as_word(&self) -> String {
        self.as_str().replace('-', "_")
    }

    fn as_str(&self) -> &str {
        let padded = str::from_utf8(&self.0).unwrap_or_default();
        padded.trim_end_matches('\0')
    }
}

impl fmt::Display for ServerName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl fmt::Debug for ServerName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_neither_an_address_nor_another_clock() {
        assert_eq!(ServerName::new(" Lab-1 ").unwrap().to_string(), "lab-1");
        for text in ["", "10.0.0.1", "a.org", "a b", "<b>", &"a".repeat(24)] {
            let refusal = ServerName::new(text);
            assert!(matches!(refusal, Err(NameError::Malformed(_))), "{text}");
        }
        for text in ["local", "UTC", "ptp3", "x86-tsc"] {
            let refusal = ServerName::new(text);
            assert!(matches!(refusal, Err(NameError::Taken { .. })), "{text}");
        }
    }
}
