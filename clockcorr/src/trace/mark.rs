//! How an event is drawn in Perfetto, if its trace is in no format that Perfetto reads.

use super::format::Event;

/// The most characters in the name of a mark.
const LONGEST_NAME: usize = 80;

/// An event's name, and how long it lasted. One that lasted is drawn as a slice, and any other as an instant.
pub struct Mark {
    pub name: String,
    pub lasting: Option<Lasting>,
}

/// A duration in nanoseconds.
#[derive(Clone, Copy)]
pub enum Lasting {
    /// It begins at the event's time.
    From(u64),
    /// It ends at the event's time.
    Until(u64),
}

impl Mark {
    /// A mark that is named by the start of the first line of `text`.
    pub fn new(text: &str, lasting: Option<Lasting>) -> Self {
        let line = text.trim().lines().next().unwrap_or_default();
        let name = line.chars().take(LONGEST_NAME).collect();
        Self { name, lasting }
    }

    /// The mark of a tracer's event, which is named by what comes before its arguments.
    pub fn of_tracer(event: &Event, lasting: Option<Lasting>) -> Self {
        let body = String::from_utf8_lossy(event.body());
        let ends = [": ", "(", ", "].iter().filter_map(|end| body.find(end));
        let end = ends.filter(|&end| end > 0).min();
        Self::new(&body[..end.unwrap_or(body.len())], lasting)
    }
}
