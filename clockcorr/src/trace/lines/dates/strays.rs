//! Watches a log whose first lines have no zone, for lines in which an offset follows the time. Such a word is
//! taken for the start of the message, unless the lines around it speak for a zone.

use super::calendar::OUT_OF_ORDER;

/// A few messages may begin like an offset. So many in a row show that the log's layout has changed.
const MOST_IN_A_ROW: u32 = 20;

#[derive(Clone, Default)]
pub struct Strays {
    in_a_row: u32,
    /// The arguments of the last call of [`Self::may_be_zone`].
    previous: Option<(i64, i64)>,
}

impl Strays {
    /// Takes the next line: its time in seconds, and what its offset would add to that, if it has one. Returns
    /// whether this line or the one before would fit the log better if its offset were a zone.
    pub fn may_be_zone(&mut self, seconds: i64, shift: Option<i64>) -> bool {
        let shift = shift.unwrap_or(0);
        self.in_a_row = if shift == 0 { 0 } else { self.in_a_row + 1 };
        let Some((earlier, earlier_shift)) = self.previous.replace((seconds, shift)) else {
            return false;
        };
        let as_text = seconds - earlier;
        let as_zone = as_text + shift - earlier_shift;
        let is_in_order = |gap: i64| gap >= -OUT_OF_ORDER.as_secs();
        self.in_a_row > MOST_IN_A_ROW
            || (is_in_order(as_zone) && (as_zone.abs() < as_text.abs() || !is_in_order(as_text)))
    }
}
