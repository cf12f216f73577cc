//! The timestamps (stamps) of one log, which are either all numbers or all dates.

use super::{
    dates::{Dates, Setting, Spot},
    run_of,
};
use crate::{
    base::Result,
    trace::{
        options::Options,
        stamp::{Number, Stamp},
    },
};

#[derive(Clone)]
pub enum Times {
    Numbers,
    Dates(Box<Dates>),
}

/// Returns the length of the word at the start of `text` that may be a number. A colon after it is left out.
#[inline]
pub fn number_length(text: &[u8]) -> usize {
    let word = run_of(text, |byte| {
        byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b':' | b'+' | b'-')
    });
    let last = text[..word].iter().rposition(|&byte| byte != b':');
    last.map_or(0, |last| last + 1)
}

impl Times {
    /// Decides from the first stamps of a log. They are dates if most of them are.
    pub fn decide<'a>(
        spots: &[Spot<'a>],
        further: impl Iterator<Item = Spot<'a>> + Clone,
        options: &Options,
    ) -> Self {
        let is_number = |(line, at): &&Spot| {
            Number::parse(&line[*at..][..number_length(&line[*at..])]).is_some()
        };
        match Dates::decide(spots, further, Setting::Alone, options) {
            Some((dates, fitting))
                if options.format.is_some()
                    || fitting.len() >= spots.iter().filter(is_number).count() =>
            {
                Self::Dates(Box::new(dates))
            }
            _ => Self::Numbers,
        }
    }

    pub fn dates(&self) -> Option<&Dates> {
        match self {
            Self::Numbers => None,
            Self::Dates(dates) => Some(dates),
        }
    }

    /// Whether a line's time depends on the lines above it.
    pub fn is_stateful(&self) -> bool {
        self.dates().is_some_and(Dates::is_incomplete)
    }

    /// Reads a text that is a stamp and nothing else.
    #[inline]
    pub fn read_whole(&mut self, text: &[u8]) -> Result<Option<Stamp>> {
        match self {
            Self::Numbers => Ok(Number::parse(text).map(Stamp::bare)),
            Self::Dates(dates) => {
                let whole = dates
                    .read(text, 0)?
                    .filter(|(length, _)| *length == text.len());
                Ok(whole.map(|(_, stamp)| stamp))
            }
        }
    }
}
