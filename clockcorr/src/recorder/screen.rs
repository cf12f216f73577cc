//! What `watch` prints: a live table on a terminal, and a log anywhere else.

use std::{
    collections::VecDeque,
    io::{self, IsTerminal, Write},
};

use serde::Serialize;

use crate::{
    base::{Nanos, escape::printable, units},
    diagnosis::{
        report::{Report, Totals},
        watch::Subject,
    },
    render::{json_line, text, words},
};

/// How many of the latest lines of the log are shown below the table.
const NOTICES_SHOWN: usize = 5;

#[derive(Clone, Copy, Default, Eq, PartialEq, clap::ValueEnum)]
pub enum LogFormat {
    /// A live table on a terminal, and lines of text anywhere else
    #[default]
    Text,
    /// One JSON object on each line, with unrounded numbers
    Json,
}

#[derive(Serialize)]
struct JsonLine<'a> {
    time: String,
    message: &'a str,
    #[serde(flatten)]
    subject: &'a Subject,
}

pub struct Screen {
    format: LogFormat,
    /// The latest lines of the log, if there is a terminal.
    recent: Option<VecDeque<String>>,
}

/// Ignores a failure to write: a closed standard output is no reason to stop watching.
fn print(text: &str) {
    let mut stdout = io::stdout().lock();
    let _ = stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush());
}

impl Screen {
    pub fn new(format: LogFormat) -> Self {
        let has_table = format == LogFormat::Text && io::stdout().is_terminal();
        Self {
            format,
            recent: has_table.then(VecDeque::new),
        }
    }

    /// Logs one message. `wall` is the REALTIME of what it tells of, and the default is now.
    pub fn log(&mut self, wall: Option<Nanos>, text: &str, subject: &Subject) {
        let when = wall
            .and_then(|wall| jiff::Timestamp::from_nanosecond(wall.0.into()).ok())
            .unwrap_or_else(jiff::Timestamp::now);
        if self.format == LogFormat::Json {
            return print(&json_line(&JsonLine {
                time: format!("{when:.9}"),
                message: text,
                subject,
            }));
        }
        let line = format!("{when:.3} {}", printable(text));
        if let Some(recent) = &mut self.recent {
            recent.push_front(line);
            recent.truncate(NOTICES_SHOWN);
        } else {
            print(&(line + "\n"));
        }
    }

    /// Redraws the table, if there is a terminal.
    pub fn show(&self, report: &Report, totals: &Totals) {
        const HOME_AND_CLEAR: &str = "\x1b[H\x1b[J";
        let Some(recent) = &self.recent else { return };
        let rows: Vec<_> = words::sampled_models(report)
            .filter_map(|model| Some((model, model.segments.last()?)))
            .map(|(model, latest)| words::clock_row(model, latest, latest.accuracy))
            .collect();
        let (samples, events) = (
            units::plural(totals.samples, "sample"),
            units::plural(totals.events.values().sum(), "event"),
        );
        let sections = [
            vec![
                format!("{}: {}", report.headline(), words::gist(report)),
                format!("{samples} and {events} so far; Ctrl-C ends the watch"),
            ],
            text::table(words::clock_headings(report), &rows, 1),
            text::each_check(report),
            recent
                .iter()
                .rev()
                .filter_map(|line| text::wrapped("", 0, line).into_iter().next())
                .collect(),
        ];
        print(&format!(
            "{HOME_AND_CLEAR}{}\n",
            sections.join(&String::new()).join("\n")
        ));
    }
}
