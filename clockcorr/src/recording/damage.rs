//! What is wrong with a recording of which a part could be read.

use std::{fmt, fs::File, fs::TryLockError};

use serde::{Deserialize, Serialize};

/// What is wrong with a recording of which a part could be read.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Damage {
    /// How it came about, as far as is known.
    pub kind: DamageKind,
    /// In words.
    pub text: String,
    /// Among several files, the name of the damaged one. No recording holds it.
    #[serde(skip)]
    pub file: Option<String>,
}

/// How a recording came to be incomplete.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum DamageKind {
    /// It is whole up to some point, and nothing follows.
    CutOff,
    /// The same, and a recorder has it open.
    InProgress,
    /// The recorder could not write the rest.
    Unwritten,
    /// Something unreadable is followed by more of the recording.
    Corrupt,
}

impl Damage {
    pub(crate) fn new(kind: DamageKind, text: impl Into<String>) -> Self {
        Self {
            kind,
            text: text.into(),
            file: None,
        }
    }

    /// The same damage, in a file that was being written when it was opened.
    pub(crate) fn while_being_written(self) -> Self {
        if self.kind != DamageKind::CutOff {
            return self;
        }
        Self::new(DamageKind::InProgress, "it is still being written")
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(file) = &self.file {
            write!(f, "{file}: ")?;
        }
        f.write_str(&self.text)
    }
}

/// A recorder holds a lock on its file, which ends with it however it ends.
pub fn is_being_written(file: &File) -> bool {
    match file.try_lock_shared() {
        Ok(()) => {
            let _ = file.unlock();
            false
        }
        Err(error) => matches!(error, TryLockError::WouldBlock),
    }
}
