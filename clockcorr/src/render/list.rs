//! The files of a folder, as `list` prints them.

use serde::Serialize;

use super::{text::table, words};
use crate::{
    base::{Nanos, Span, timestamp, units},
    diagnosis::report::{Report, Verdict, name_of},
    evidence::Evidence,
};

#[derive(Serialize)]
pub struct Listed {
    file: String,
    /// Counted from 1, in the folder.
    boot: usize,
    /// RFC 3339.
    start: Option<String>,
    end: Option<String>,
    duration_ns: Span,
    verdict: Verdict,
    summary: String,
    #[serde(skip)]
    wall_times: [Option<Nanos>; 2],
}

impl Listed {
    pub fn new(file: String, boot: usize, evidence: &Evidence) -> Self {
        let report = Report::brief(evidence);
        let during = evidence.during;
        let wall_times = [during.min, during.max].map(|at| evidence.wall_time(at));
        let [start, end] = wall_times.map(|wall| timestamp::date(wall?.0.into()));
        Self {
            file,
            boot,
            start,
            end,
            duration_ns: during.width(),
            verdict: report.verdict,
            summary: words::gist(&report),
            wall_times,
        }
    }
}

pub fn text(files: &[Listed]) -> String {
    let row = |listed: &Listed| {
        let [start, end] = listed
            .wall_times
            .map(|wall| wall.map_or("unknown".to_owned(), timestamp::local_date));
        let verdict = match listed.verdict {
            Verdict::Pass => name_of(listed.verdict),
            _ => format!("{}: {}", name_of(listed.verdict), listed.summary),
        };
        [
            listed.file.clone(),
            listed.boot.to_string(),
            start,
            end,
            units::ns(listed.duration_ns),
            verdict,
        ]
    };
    let rows: Vec<_> = files.iter().map(row).collect();
    let lines = table(
        ["file", "boot", "from", "to", "length", "verdict"],
        &rows,
        6,
    );
    lines.into_iter().map(|line| line + "\n").collect()
}
