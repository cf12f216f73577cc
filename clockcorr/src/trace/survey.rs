//! The first pass over a trace: it is whole, and these are its stamps.

use anyhow::{Result, ensure};

use super::{
    format::{Format, Remainder},
    source::Source,
    stamp::{Number, Reading},
};

/// The stamps that say the same of their clock.
#[derive(Clone, Copy, Debug)]
pub struct Group {
    pub reading: Option<Reading>,
    pub least: Number,
    pub greatest: Number,
    /// The most that any has.
    pub decimals: i8,
}

#[derive(Clone, Debug)]
pub struct Survey {
    /// Never empty.
    pub groups: Vec<Group>,
    pub events: u64,
    pub remainder: Remainder,
    /// It has one group, and no stamp is less than the one before.
    pub is_in_order: bool,
}

impl Survey {
    pub fn of(format: &dyn Format, source: &Source) -> Result<Self> {
        let mut groups: Vec<Group> = Vec::new();
        let (mut events, mut is_in_order) = (0, true);
        let remainder = format.events(source, &mut |event| {
            let (number, reading) = (event.stamp.number, event.stamp.reading);
            events += 1;
            let Some(group) = groups.iter_mut().find(|group| group.reading == reading) else {
                let decimals = number.decimals.max(0);
                groups.push(Group {
                    reading,
                    least: number,
                    greatest: number,
                    decimals,
                });
                return Ok(());
            };
            group.decimals = group.decimals.max(number.decimals);
            if number.billionths() >= group.greatest.billionths() {
                group.greatest = number;
                return Ok(());
            }
            is_in_order = false;
            if number.billionths() < group.least.billionths() {
                group.least = number;
            }
            Ok(())
        })?;
        ensure!(
            events > 0,
            "it is {} with no event in it",
            format.habits().name
        );
        Ok(Self {
            is_in_order: is_in_order && groups.len() == 1,
            groups,
            events,
            remainder,
        })
    }
}
