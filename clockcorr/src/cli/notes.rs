//! Prints the library's notes and warnings, with the command or the option that goes with each.

use super::{advice, tell};
use crate::{
    base::{Note, Notes},
    recording::open::InputOptions,
};

/// The default options for an input, but with its notes going to standard error.
pub fn printed() -> InputOptions {
    InputOptions {
        notes: Notes::to(|note| print(&note)),
        ..InputOptions::default()
    }
}

pub fn print(note: &Note) {
    let level = if note.is_warning() { "warning" } else { "note" };
    let text = match note {
        Note::LeftOut(error) => format!("left out: {}", advice::with_remedy(error)),
        Note::NotAligned(error) => advice::with_remedy(error),
        Note::ByOwnWallClocks { .. } => {
            format!(
                "{note}. Traces of one machine move together if they have one name, as in web.log@web: web.pcap@web:, and one of them is lined up. To move them by hand, give each an offset= and no name"
            )
        }
        Note::OneBootOfRecordings { .. } => format!("{note}; `clockcorr list` shows them all"),
        Note::LastBootOfLog { .. } => format!("{note}; --boot 1 is the first"),
        _ => note.to_string(),
    };
    tell(format_args!("{level}: {text}"));
}
