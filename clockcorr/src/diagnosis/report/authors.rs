//! The report's list of *authors*: the programs that stepped or steered a clock.

use std::collections::BTreeSet;

use serde::{Serialize, Serializer};

use crate::{
    base::{Clock, Span},
    evidence::Evidence,
    recording::observation::{Author, Role},
};

/// A program that stepped or steered a clock during the recording.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(
    feature = "internals",
    derive(schemars::JsonSchema),
    schemars(rename = "Author")
)]
pub struct ReportedAuthor {
    /// A well-known time program, a kernel thread, or "program 1" and so on. With `--names`, any name.
    pub name: String,
    /// What kind of program it is.
    pub role: Role,
    /// For a tool such as `date`, the name of the program that ran it.
    pub parent: Option<String>,
    /// Whether it ran in a PID namespace other than the machine's first.
    pub in_container: bool,
    /// The number of its calls that set or stepped a clock.
    pub steps: u64,
    /// The number of its calls that steered a clock, or set the TAI offset.
    pub adjustments: u64,
    /// The clocks that it moved. Steering `realtime` steers MONOTONIC too.
    pub clocks: BTreeSet<Clock>,
    /// When its first call began, since the start of the recording.
    pub first_ns: Span,
    /// When its last call returned, since the start of the recording.
    pub last_ns: Span,
    /// Its name with its parent and its container, for a sentence.
    #[serde(skip)]
    pub description: String,
}

pub fn all(evidence: &Evidence) -> Vec<ReportedAuthor> {
    let mut authors = Vec::new();
    for totals in &evidence.authors.totals {
        let author = &totals.author;
        authors.push(ReportedAuthor {
            name: author.name.clone(),
            role: author.role,
            parent: author.parent.clone(),
            in_container: author.in_container,
            steps: totals.steps,
            adjustments: totals.adjustments,
            clocks: totals.clocks.clone(),
            first_ns: evidence.elapsed(totals.during.min),
            last_ns: evidence.elapsed(totals.during.max),
            description: author.to_string(),
        });
    }
    authors
}

/// Serialises an author as its name.
#[expect(clippy::ref_option, reason = "serde sets the signature")]
pub fn name_alone<S: Serializer>(author: &Option<Author>, sink: S) -> Result<S::Ok, S::Error> {
    author.as_ref().map(|author| &author.name).serialize(sink)
}
