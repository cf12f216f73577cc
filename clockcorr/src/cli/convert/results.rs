//! Takes the values of `clockcorr convert` from its arguments, a list, a table or an array, and writes their
//! results as text, JSON or an array.

use std::{
    fs::File,
    io::{self, BufWriter, Read, Seek, Write},
};

use super::{Arguments, Format};
use crate::{
    api::convert::Conversion,
    base::{
        Result,
        error::{At, Place, TextError},
        timestamp::{ParsedValue, ValueReader},
    },
    recording::file::{NO_TEMPORARY_FILE, temporary},
    render::converted,
    values::{
        array::{self, ArrayReader, Row},
        source::Source,
        text::{self, ColumnFinder, Role},
    },
};

pub struct Results<'a> {
    pub arguments: &'a Arguments,
    pub format: Format,
    pub conversion: &'a mut Conversion,
}

impl Results<'_> {
    /// Converts the values in `file`, or else those among the arguments.
    pub fn write(&mut self, file: Option<File>, sink: &mut dyn Write) -> Result<()> {
        let source = file.map(Source::recognise).transpose()?;
        match (source, self.finder(), self.format) {
            (Some(Source::Array(_)), Some(_), _) => Err(TextError::ColumnOfArray.into()),
            (Some(Source::Array(input)), None, Format::Npy) => {
                self.conversion.convert_npy(input, sink)
            }
            (source, _, Format::Npy) => self.write_counted_rows(source, sink),
            (Some(Source::Text(input)), Some(finder), _) => self.copy_table(input, finder, sink),
            (source, ..) => self.write_each(source, sink),
        }
    }

    fn finder(&self) -> Option<ColumnFinder> {
        let column = self.arguments.column.clone()?;
        Some(ColumnFinder::new(column, self.arguments.delimiter))
    }

    fn copy_table(
        &mut self,
        input: impl Read,
        finder: ColumnFinder,
        sink: &mut dyn Write,
    ) -> Result<()> {
        let (reader, notation) = (self.conversion.reader(), self.arguments.notation());
        let mut convert = |value, cell: &mut Vec<u8>| {
            let routed = self.conversion.convert_value(value)?;
            converted::value(routed.value, notation, cell)?;
            Ok(routed.bound_ns)
        };
        match &self.arguments.bound_column {
            Some(heading) => text::add_bound_column(input, sink, finder, reader, heading, convert),
            None => text::rewrite_column(input, sink, finder, reader, |value, cell| {
                convert(value, cell).map(drop)
            }),
        }
    }

    /// An array begins with its length, which a text shows only at its end. So the rows wait in a file.
    fn write_counted_rows(&mut self, source: Option<Source>, sink: &mut dyn Write) -> Result<()> {
        let mut rows = BufWriter::new(temporary()?);
        self.write_each(source, &mut rows)?;
        let mut rows = (rows.into_inner().map_err(io::Error::from)).at(|| NO_TEMPORARY_FILE)?;
        array::write_header(rows.stream_position()? / size_of::<Row>() as u64, sink)?;
        rows.rewind()?;
        io::copy(&mut rows, sink)?;
        Ok(())
    }

    /// Writes a line or a row for each value.
    fn write_each(&mut self, source: Option<Source>, sink: &mut dyn Write) -> Result<()> {
        let reader = self.conversion.reader();
        match (source, self.finder()) {
            (Some(Source::Array(input)), _) => self.write_elements(input, reader, sink),
            (Some(Source::Text(input)), Some(finder)) => {
                text::each_table_record(input, sink, finder, reader, |record, results| match record
                    .role
                {
                    Role::Row(found) => self.append(found.map(|(_, value)| value), b"", results),
                    _ => Ok(()),
                })
            }
            (Some(Source::Text(input)), None) => {
                text::convert_list(input, sink, reader, |value, text, results| {
                    self.append(value, text, results)
                })
            }
            (None, _) => self.arguments.values.iter().try_for_each(|text| {
                let mut result = Vec::new();
                self.append(Some(reader.read(text)?), text.as_bytes(), &mut result)?;
                Ok(sink.write_all(&result)?)
            }),
        }
    }

    fn write_elements(
        &mut self,
        input: impl Read,
        reader: ValueReader,
        sink: &mut dyn Write,
    ) -> Result<()> {
        let mut array = ArrayReader::open(input, reader)?;
        let (mut block, mut result, mut digits) = (Vec::new(), Vec::new(), itoa::Buffer::new());
        while let Some(first_index) = array.read_block(&mut block)? {
            for (index, &bits) in (first_index..).zip(&block) {
                // Only JSON shows the input.
                let text = match array.elements.integer(bits) {
                    Some(integer) if self.format == Format::Json => digits.format(integer),
                    _ => "",
                };
                result.clear();
                self.append(array.elements.value(bits), text.as_bytes(), &mut result)
                    .at(|| Place::Index(index))?;
                sink.write_all(&result)?;
            }
        }
        sink.flush()?;
        array.finish()
    }

    /// Appends the result of a value that was written as `text`. A missing value keeps its place.
    #[inline]
    fn append(
        &mut self,
        value: Option<ParsedValue>,
        text: &[u8],
        results: &mut Vec<u8>,
    ) -> Result<()> {
        let Some(value) = value else {
            match self.format {
                Format::Text => results.extend([text, b"\n"].concat()),
                Format::Json => results.extend([converted::MISSING_AS_JSON, b"\n"].concat()),
                Format::Npy => results.extend(bytemuck::bytes_of(&array::MISSING_ROW)),
            }
            return Ok(());
        };
        let routed = self.conversion.convert_value(value)?;
        let notation = self.arguments.notation();
        match self.format {
            Format::Text => converted::value(routed.value, notation, results)?,
            Format::Json => converted::json(text, routed, notation, results)?,
            Format::Npy => {
                results.extend(bytemuck::bytes_of(&array::row(routed)?));
                return Ok(());
            }
        }
        results.push(b'\n');
        Ok(())
    }
}
