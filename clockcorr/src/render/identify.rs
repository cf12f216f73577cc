//! Writes the clocks and units that a number could be a time in, for `clockcorr identify`.

use serde::Serialize;

use super::text;
use crate::{
    base::{Span, timestamp, units},
    diagnosis::identify::Candidate,
};

const LISTED: usize = 8;

/// A number and its candidates, the likeliest first. This is also the JSON output.
#[derive(Serialize)]
pub struct Identified<'a> {
    value: &'a str,
    /// Whether the best candidates cannot be told apart.
    ambiguous: bool,
    candidates: Vec<Dated>,
}

#[derive(Serialize)]
struct Dated {
    #[serde(flatten)]
    candidate: Candidate,
    wall_time: Option<String>,
}

impl<'a> Identified<'a> {
    pub fn new(value: &'a str, candidates: Vec<Candidate>) -> Self {
        let dated = |candidate: Candidate| Dated {
            wall_time: candidate
                .wall_ns
                .and_then(|wall| timestamp::date(wall.0.into())),
            candidate,
        };
        Self {
            value,
            ambiguous: candidates.iter().any(|candidate| candidate.tied),
            candidates: candidates.into_iter().map(dated).collect(),
        }
    }
}

/// Writes the candidates as text. `is_live` says that they were judged against this machine as it
/// is now, and not against a recording.
pub fn text(identified: &Identified, is_live: bool) -> String {
    let name = |dated: &Dated| format!("{} in {}", dated.candidate.clock, dated.candidate.unit);
    let Some(best) = identified.candidates.first() else {
        return format!(
            "{} is no plausible reading of any clock {}.\n",
            identified.value,
            if is_live { "here" } else { "in the recording" }
        );
    };
    let tied: Vec<String> = identified
        .candidates
        .iter()
        .filter(|dated| dated.candidate.tied)
        .map(name)
        .collect();
    let verdict = if tied.is_empty() {
        format!("Most likely {}.", name(best))
    } else {
        format!("These cannot be told apart: {}.", tied.join(", "))
    };
    let row = |Dated {
                   candidate,
                   wall_time,
               }: &Dated| {
        let length = units::ns(candidate.distance_ns.abs());
        let when = match (candidate.distance_ns.0.signum(), is_live) {
            (0, true) => "now".to_owned(),
            (0, false) => "in the recording".to_owned(),
            (-1, true) => format!("{length} ago"),
            (-1, false) => format!("{length} before it"),
            (_, true) => format!("{length} from now"),
            (_, false) => format!("{length} after it"),
        };
        [
            candidate.clock.to_string(),
            candidate.unit.to_owned(),
            match wall_time {
                Some(time) if candidate.accuracy.bound_ns().is_some() => time.clone(),
                Some(time) => format!("about {time}"),
                None => "unknown".to_owned(),
            },
            when,
        ]
    };
    let rows: Vec<_> = identified
        .candidates
        .iter()
        .take(LISTED.max(tied.len()))
        .map(row)
        .collect();
    let mut lines = text::wrapped("", 2, &verdict);
    let best = identified.candidates.iter().take(tied.len().max(1));
    for (dated, note) in best.filter_map(|dated| Some((dated, dated.candidate.note?))) {
        lines.extend(text::wrapped(
            "",
            2,
            &format!("As {}, {note}.", name(dated)),
        ));
    }
    lines.extend(text::table(
        ["clock", "unit", "wall time", "when"],
        &rows,
        4,
    ));
    if identified
        .candidates
        .iter()
        .take(rows.len())
        .any(|dated| dated.candidate.distance_ns != Span::ZERO)
    {
        lines.push("Wall times assume no suspend or step since then.".to_owned());
    }
    lines.join("\n") + "\n"
}
