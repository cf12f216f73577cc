//! Converts many integers at once, from a slice or from a `.npy` file.
//!
//! Most values take a [shortcut](Shortcuts). Any other is converted just as it would be in a text.

use std::io::{Read, Write};

use super::{Conversion, Counts, Rules};
use crate::{
    base::{
        Error, Result,
        error::{At, Place},
        timestamp::ParsedValue,
        workers,
    },
    conversion::Shortcuts,
    values::array::{self, ArrayReader, Row},
};

/// A part of an array, on its way from the input to the output.
#[derive(Default)]
struct Block {
    first_index: u64,
    elements: Vec<u64>,
    rows: Vec<Row>,
    counts: Counts,
    refusal: Option<Error>,
}

impl Conversion {
    /// Converts integers, and appends a row for each: its time, and its bound in nanoseconds or -1 if it has
    /// none. The results are those of [`Self::convert`], in much less time. The value `i64::MIN` stands for a
    /// missing time, and gives `[i64::MIN, -1]`.
    ///
    /// ```
    /// use clockcorr::{Clock, Conversion, ConvertOptions};
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("pairs.csv");
    /// # std::fs::write(&path, "counter,before_ns,after_ns\n1000,495,505\n3000,1495,1505\n5000,2495,2505\n")?;
    ///
    /// let mut options = ConvertOptions::default();
    /// options.input = Some(path);
    /// let mut conversion = Conversion::prepare(Clock::Counter, Clock::Monotonic, &options)?;
    /// let mut rows = Vec::new();
    /// conversion.convert_slice(&[4000_u64, 6000], &mut rows)?;
    /// assert_eq!((rows[0][0], rows[1]), (2000, [3000, -1]));
    /// # Ok::<(), clockcorr::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`Self::convert`], with the value's index, and if a result does not fit. The rows before that
    /// value have been appended.
    pub fn convert_slice(
        &mut self,
        values: &[impl Copy + Into<i128>],
        rows: &mut Vec<[i64; 2]>,
    ) -> Result<()> {
        let reader = self.rules.reader;
        let values = values.iter().map(|&value| {
            let value = value.into();
            (value != i128::from(array::MISSING)).then(|| reader.whole(value))
        });
        self.rules.append_rows(0, values, rows, &mut self.counts)
    }

    /// Converts a `.npy` file of 64-bit integers or of dates, in constant memory and on up to four threads. It
    /// writes another, with the rows of [`Self::convert_slice`].
    ///
    /// # Errors
    /// As for [`Self::convert_slice`]; [`Error::Array`] if the input is no such file; and if reading or writing
    /// fails. The output is then incomplete.
    pub fn convert_npy(&mut self, input: impl Read, mut output: impl Write) -> Result<()> {
        let Self { rules, counts } = self;
        let mut reader = ArrayReader::open(input, rules.reader)?;
        let elements = reader.elements;
        array::write_header(reader.count, &mut output)?;
        workers::in_order(
            reader.count.div_ceil(array::BLOCK),
            |block: &mut Block| {
                let first = reader.read_block(&mut block.elements)?;
                block.first_index = first.unwrap_or(0);
                Ok(first.is_some())
            },
            |block| {
                block.rows.clear();
                block.counts = Counts::default();
                let values = block.elements.iter().map(|&bits| elements.value(bits));
                let (rows, counts) = (&mut block.rows, &mut block.counts);
                block.refusal = rules
                    .append_rows(block.first_index, values, rows, counts)
                    .err();
            },
            |block| {
                counts.merge(block.counts);
                output.write_all(bytemuck::cast_slice(&block.rows))?;
                block.refusal.take().map_or(Ok(()), Err)
            },
        )?;
        output.flush()?;
        reader.finish()
    }
}

impl Rules {
    fn append_rows(
        &self,
        first_index: u64,
        values: impl ExactSizeIterator<Item = Option<ParsedValue>>,
        rows: &mut Vec<Row>,
        counts: &mut Counts,
    ) -> Result<()> {
        // A value that the input covers is plausible and has its top byte, so it may skip those checks.
        let shortcuts = self.shortcuts.get_or_init(|| match &self.plausibility {
            Some(plausibility) => Shortcuts::of(&self.route, &plausibility.covered()),
            None => Shortcuts::of(&self.route, &(i128::MIN..=i128::MAX)),
        });
        rows.reserve(values.len());
        for (index, value) in (first_index..).zip(values) {
            rows.push(
                match value.and_then(|typed| shortcuts.convert(typed.value)) {
                    Some((time, bound_ns)) => [time, array::bound(bound_ns)],
                    None => self.row(value, counts).at(|| Place::Index(index))?,
                },
            );
        }
        Ok(())
    }

    /// It stays out of line, so that the loop over the shortcuts keeps its values in registers.
    #[inline(never)]
    fn row(&self, value: Option<ParsedValue>, counts: &mut Counts) -> Result<Row> {
        match value {
            Some(value) => array::row(self.convert(value, counts)?),
            None => Ok(array::MISSING_ROW),
        }
    }
}
