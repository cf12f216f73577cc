//! The first pass over a trace. It checks that the whole file can be read, counts the events, and
//! finds the range of their timestamps (stamps).

use std::cmp::{max_by_key, min_by_key};

use super::{
    format::{Format, Remainder},
    group::Group,
    lines::dates::QUARTER_DAY,
    parts::Parts,
    source::Source,
    stamp::Number,
};
use crate::base::{Result, Span, decimal::MAX_DECIMALS, error::TraceError};

/// What the first pass found.
#[derive(Clone, Debug)]
pub struct Survey {
    /// The range of the stamps, for each clock that the file states. It is never empty.
    pub groups: Vec<Group>,
    pub events: u64,
    pub remainder: Remainder,
    /// There is only one group, and no stamp is less than the one before it.
    pub is_in_order: bool,
    /// The most by which a stamp is less than an earlier one of its group.
    pub farthest_back: Number,
    /// The trace could be read in parts.
    pub is_in_parts: bool,
}

impl Survey {
    pub fn of(format: &dyn Format, source: &Source) -> Result<Self> {
        let survey = match Parts::of(format, source)?.map(|parts| Self::of_parts(format, &parts)) {
            Some(Ok(survey)) if !(format.reads_dates() && survey.turns_back()) => survey,
            // Only a pass from the start can say in which line a fault is, or why dates turn back.
            _ => Self::in_one_pass(format, source)?,
        };
        if survey.events == 0 {
            let (format, left_out) = (format.info().name, survey.remainder.counts().collect());
            return Err(TraceError::NoEvents { format, left_out }.into());
        }
        Ok(survey)
    }

    fn turns_back(&self) -> bool {
        self.farthest_back.billionths() > QUARTER_DAY.as_nanos()
    }

    fn of_parts(format: &dyn Format, parts: &Parts) -> Result<Self> {
        let mut whole = Self {
            groups: Vec::new(),
            events: 0,
            remainder: Remainder::default(),
            is_in_order: true,
            farthest_back: Number::whole(0),
            is_in_parts: true,
        };
        parts.map_in_parallel(
            |part, _| Self::in_one_pass(format, part),
            |survey, _| {
                whole.append(survey?);
                Ok(())
            },
        )?;
        Ok(whole)
    }

    /// Adds the survey of the next part of the file.
    fn append(&mut self, next: Self) {
        let mut farthest_back =
            (self.farthest_back.billionths()).max(next.farthest_back.billionths());
        for group in next.groups {
            let Some(own) = self
                .groups
                .iter_mut()
                .find(|own| own.reading == group.reading)
            else {
                self.groups.push(group);
                continue;
            };
            let back = own.greatest.billionths() - group.least.billionths();
            self.is_in_order &= back <= 0;
            farthest_back = farthest_back.max(back);
            own.least = min_by_key(own.least, group.least, |number| number.billionths());
            own.greatest = max_by_key(own.greatest, group.greatest, |number| number.billionths());
            own.decimals = own.decimals.max(group.decimals);
        }
        self.is_in_order &= next.is_in_order && self.groups.len() <= 1;
        self.farthest_back = Number::from_billionths(farthest_back, MAX_DECIMALS);
        self.events += next.events;
        self.remainder.append(next.remainder);
    }

    fn in_one_pass(format: &dyn Format, source: &Source) -> Result<Self> {
        let mut groups: Vec<Group> = Vec::new();
        let (mut events, mut farthest_back) = (0, 0);
        let remainder = format.stamps(source, &mut |event| {
            let (number, reading) = (event.stamp.number, &event.stamp.reading);
            events += 1;
            let Some(group) = groups.iter_mut().find(|group| group.reading == *reading) else {
                let decimals = number.decimals.max(0);
                groups.push(Group {
                    reading: *reading,
                    least: number,
                    greatest: number,
                    decimals,
                    offset: Span::ZERO,
                });
                return Ok(());
            };
            group.decimals = group.decimals.max(number.decimals);
            let is_alike = number.decimals == group.greatest.decimals;
            if (is_alike && number.digits >= group.greatest.digits)
                || number.billionths() >= group.greatest.billionths()
            {
                group.greatest = number;
                return Ok(());
            }
            farthest_back = farthest_back.max(group.greatest.billionths() - number.billionths());
            if number.billionths() < group.least.billionths() {
                group.least = number;
            }
            Ok(())
        })?;
        Ok(Self {
            is_in_order: farthest_back == 0 && groups.len() <= 1,
            farthest_back: Number::from_billionths(farthest_back, MAX_DECIMALS),
            is_in_parts: false,
            groups,
            events,
            remainder,
        })
    }
}
