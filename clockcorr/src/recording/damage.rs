//! Describes the damage to a recording that could be read only in part.

use std::{fmt, fs::File, fs::TryLockError};

use serde::{Deserialize, Serialize};

/// What is wrong with a recording of which a part could be read.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Damage {
    /// How the damage came about, as far as is known.
    pub kind: DamageKind,
    /// The damage in words, such as "it ends early".
    pub text: String,
    /// The name of the damaged file, if several were read together. It is never stored.
    #[serde(skip)]
    pub file: Option<String>,
}

/// How a recording came to be incomplete.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum DamageKind {
    /// The recording is intact up to some point, and nothing follows.
    CutOff,
    /// The recording ends early because a recorder is still writing it.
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

    /// Turns an early end into [`DamageKind::InProgress`], for a file that a recorder had open.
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

/// Whether a recorder is writing the file. A recorder holds a lock on its file, which the kernel
/// releases however the recorder ends.
pub fn is_being_written(file: &File) -> bool {
    match file.try_lock_shared() {
        Ok(()) => {
            let _ = file.unlock();
            false
        }
        Err(error) => matches!(error, TryLockError::WouldBlock),
    }
}
