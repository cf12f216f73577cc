//! `clockcorr identify`

use std::{path::PathBuf, time::Duration};

use anyhow::{Result, bail};
use serde::Serialize;

use super::{
    Exit,
    input::{Input, TableArguments},
    output,
    values::TextOrJson,
};
use crate::{
    base::{
        Span,
        time::SECOND,
        timestamp::{
            Written, {self},
        },
        units,
    },
    capture::{
        Config, {self},
    },
    diagnosis::identify::{
        Candidate, {self},
    },
    evidence::Analyzer,
    model::Model,
    recording::observation::Backend,
    render::{
        text, {self},
    },
};

/// Enough for every clock's offset, and for the counter's rate to a part in a million.
const GLANCE: Duration = Duration::from_millis(250);
const LISTED: usize = 8;

#[derive(clap::Args)]
pub struct Arguments {
    /// A timestamp of unknown origin: decimal, 0x hexadecimal, or with a fraction
    #[arg(allow_negative_numbers = true)]
    value: String,
    /// Judge by this recording, not by this machine
    #[arg(long, value_name = "FILE")]
    recording: Option<PathBuf>,
    /// The format of the output
    #[arg(long, value_enum, default_value_t)]
    format: TextOrJson,
    #[command(flatten)]
    table: TableArguments,
}

#[derive(Serialize)]
struct Identified<'a> {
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

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let billionths = match timestamp::parse(&arguments.value)? {
        Written::Integer(value) => value * i128::from(SECOND),
        Written::Seconds(billionths) => billionths,
        Written::Date(_) => {
            bail!("a date is a realtime value; `clockcorr convert --from realtime` converts it")
        }
    };
    let model = match &arguments.recording {
        Some(path) => Input::open(path)?.model(&arguments.table.options())?,
        None => glance()?,
    };
    let candidates = identify::candidates(&model.evidence, billionths);
    let dated = |candidate: Candidate| Dated {
        wall_time: candidate.wall_ns.and_then(|wall| timestamp::date(wall.0.into())),
        candidate,
    };
    let identified = Identified {
        value: arguments.value.trim(),
        ambiguous: candidates.iter().any(|candidate| candidate.tied),
        candidates: candidates.into_iter().map(dated).collect(),
    };
    output::print(&match arguments.format {
        TextOrJson::Text => describe(&identified, arguments.recording.is_none()),
        TextOrJson::Json => render::json(&identified),
    })?;
    Ok(Exit::Done)
}

fn glance() -> Result<Model> {
    let mut analyzer = Analyzer::default();
    capture::sample(&Config { backend: Some(Backend::User), ..Config::default() }, GLANCE, |observations| {
        analyzer.extend(&observations);
        Ok(())
    })?;
    Ok(Model { evidence: analyzer.finish(None) })
}

fn describe(identified: &Identified, is_live: bool) -> String {
    let name = |dated: &Dated| format!("{} in {}", dated.candidate.clock, dated.candidate.unit);
    let Some(best) = identified.candidates.first() else {
        return format!(
            "{} is no plausible reading of any clock {}.\n",
            identified.value,
            if is_live { "here" } else { "in the recording" }
        );
    };
    let tied: Vec<String> =
        identified.candidates.iter().filter(|dated| dated.candidate.tied).map(name).collect();
    let verdict = if tied.is_empty() {
        format!("Most likely {}.", name(best))
    } else {
        format!("These cannot be told apart: {}.", tied.join(", "))
    };
    let row = |Dated { candidate, wall_time }: &Dated| {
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
            wall_time.clone().unwrap_or("unknown".to_owned()),
            when,
        ]
    };
    let rows: Vec<_> = identified.candidates.iter().take(LISTED.max(tied.len())).map(row).collect();
    let mut lines = text::wrapped("", 2, &verdict);
    lines.extend(text::table(["clock", "unit", "wall time", "when"], &rows, 4));
    if identified.candidates.iter().take(rows.len()).any(|dated| dated.candidate.distance_ns != Span::ZERO) {
        lines.push("Wall times assume no suspend or step since then.".to_owned());
    }
    lines.join("\n") + "\n"
}
