//! Reads timestamps from a `.npy` file, and writes converted ones to another.
//!
//! Such a file has a magic string, a version, the length of a header, the header, and then the bare values. The
//! header is a Python dictionary, such as `{'descr': '<i8', 'fortran_order': False, 'shape': (3,), }`.

use std::io::{self, ErrorKind, Read, Write};

use regex::bytes::Regex;

use crate::{
    base::{
        Error, Result, TimeUnit, Timestamp,
        error::ArrayError,
        timestamp::{ParsedValue, ValueReader},
    },
    conversion::Routed,
};

pub const MAGIC: &[u8] = b"\x93NUMPY";
/// How the `.npz` file of `np.savez` begins.
pub const ZIP_MAGIC: &[u8] = b"PK\x03\x04";
/// The header of a plain array takes about 128 bytes.
const MAX_HEADER_BYTES: u32 = 64 << 10;
/// A block of this many elements stays in a CPU's cache, together with its rows.
pub const BLOCK: u64 = 1 << 14;
/// A missing time. It is `NaT` as an integer.
pub const MISSING: i64 = i64::MIN;
const NO_BOUND: i64 = -1;

/// A row of the output: a time, and its bound in nanoseconds.
pub type Row = [i64; 2];

/// The row that keeps the place of a missing time.
pub const MISSING_ROW: Row = [MISSING, NO_BOUND];

/// The row for a result. An estimate is no bound.
#[inline]
pub fn row(routed: Routed) -> Result<Row> {
    let time = routed.value.0.try_into().map_err(|_| Error::OutOfRange {
        value: routed.value.0,
        cause: "this result does not fit an array of int64".to_owned(),
    })?;
    Ok([time, bound(routed.bound_ns)])
}

/// The second column of a [`Row`].
#[inline]
pub fn bound(bound_ns: Option<u64>) -> i64 {
    bound_ns
        .and_then(|ns| ns.try_into().ok())
        .unwrap_or(NO_BOUND)
}

/// Begins a file of so many [`Row`]s, in this machine's byte order.
pub fn write_header(rows: u64, sink: &mut dyn Write) -> io::Result<()> {
    // With the ten bytes before it, the header ends at a multiple of 64 bytes, as the format asks.
    const HEADER_BYTES: u16 = 118;
    let order = if cfg!(target_endian = "big") {
        '>'
    } else {
        '<'
    };
    let header =
        format!("{{'descr': '{order}i8', 'fortran_order': False, 'shape': ({rows}, 2), }}");
    sink.write_all(&[MAGIC, &[1, 0], &HEADER_BYTES.to_le_bytes()].concat())?;
    writeln!(
        sink,
        "{header:width$}",
        width = usize::from(HEADER_BYTES) - 1
    )
}

#[derive(Clone, Copy)]
enum ElementType {
    Signed,
    Unsigned,
    /// `datetime64`, which counts these units since 1970.
    Date(TimeUnit),
}

/// Turns the elements of one array into timestamps.
#[derive(Clone, Copy)]
pub struct Elements {
    kind: ElementType,
    reader: ValueReader,
}

impl Elements {
    /// The number in an element. Returns `None` for a missing time.
    #[inline]
    pub fn integer(self, bits: u64) -> Option<i128> {
        match (self.kind, bits.cast_signed()) {
            (ElementType::Unsigned, _) => Some(bits.into()),
            (_, MISSING) => None,
            (_, signed) => Some(signed.into()),
        }
    }

    /// Returns `None` for a missing time.
    #[inline]
    pub fn value(self, bits: u64) -> Option<ParsedValue> {
        let integer = self.integer(bits)?;
        Some(match self.kind {
            ElementType::Date(unit) => ParsedValue {
                value: Timestamp(integer * i128::from(unit.ns())),
                unit: None,
            },
            ElementType::Signed | ElementType::Unsigned => self.reader.whole(integer),
        })
    }
}

/// Reads the elements of an array, a block at a time.
pub struct ArrayReader<R> {
    source: R,
    pub elements: Elements,
    /// How many elements the array has.
    pub count: u64,
    /// The index of the next element.
    next: u64,
    /// The array's byte order is not this machine's.
    is_swapped: bool,
}

impl<R: Read> ArrayReader<R> {
    /// Reads the header. `reader` says what clock and unit the integers are in.
    pub fn open(mut source: R, reader: ValueReader) -> Result<Self> {
        let header = read_header(&mut source)?;
        let descr = entry(&header, "descr", r#"['"]([^'"]*)['"]"#);
        let Some(descr) = descr else {
            let has_fields = entry(&header, "descr", r"(\[)").is_some();
            let fault = if has_fields {
                ArrayError::Records
            } else {
                ArrayError::Header
            };
            return Err(fault.into());
        };
        let kind = element_type(&descr)?;
        if matches!(kind, ElementType::Date(_)) && !reader.clock.has_dates() {
            return Err(ArrayError::DatesOnOtherClock(reader.clock).into());
        }
        let foreign_order = if cfg!(target_endian = "big") {
            '<'
        } else {
            '>'
        };
        Ok(Self {
            source,
            elements: Elements { kind, reader },
            count: length(&header)?,
            next: 0,
            is_swapped: descr.starts_with(foreign_order),
        })
    }

    /// Replaces `block` by the next elements, and returns the index of the first. At the end it returns `None`.
    pub fn read_block(&mut self, block: &mut Vec<u64>) -> Result<Option<u64>> {
        let (first, count) = (self.next, self.count);
        if first == count {
            return Ok(None);
        }
        self.next += BLOCK.min(count - first);
        block.resize(
            usize::try_from(self.next - first).expect("a block is small"),
            0,
        );
        fill(
            &mut self.source,
            bytemuck::cast_slice_mut(block),
            ArrayError::CutOff { count },
        )?;
        if self.is_swapped {
            for element in block {
                *element = element.swap_bytes();
            }
        }
        Ok(Some(first))
    }

    /// Fails if anything follows the array, as when `np.save` was called twice on one file.
    pub fn finish(self) -> Result<()> {
        if self.source.take(1).read_to_end(&mut Vec::new())? > 0 {
            return Err(ArrayError::Surplus { count: self.count }.into());
        }
        Ok(())
    }
}

/// Fills `buffer`, or fails with `too_short`.
fn fill(source: &mut impl Read, buffer: &mut [u8], too_short: ArrayError) -> Result<()> {
    source
        .read_exact(buffer)
        .map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => too_short.into(),
            _ => error.into(),
        })
}

fn read_header(source: &mut impl Read) -> Result<Vec<u8>> {
    let mut start = [0; 8];
    fill(source, &mut start, ArrayError::NotAnArray)?;
    let length_bytes = match start.strip_prefix(MAGIC) {
        Some([1, _]) => 2,
        Some([2 | 3, _]) => 4,
        Some(version) => return Err(ArrayError::Version(version[0]).into()),
        None if start.starts_with(ZIP_MAGIC) => return Err(ArrayError::Archive.into()),
        None => return Err(ArrayError::NotAnArray.into()),
    };
    let mut length = [0; 4];
    fill(source, &mut length[..length_bytes], ArrayError::Header)?;
    let (length, most_bytes) = (u32::from_le_bytes(length), MAX_HEADER_BYTES);
    if length > most_bytes {
        return Err(ArrayError::LongHeader { most_bytes }.into());
    }
    let mut header = vec![0; length as usize];
    fill(source, &mut header, ArrayError::Header)?;
    Ok(header)
}

/// What the one group in the pattern `value` matches, in the header's entry for `key`.
fn entry(header: &[u8], key: &str, value: &str) -> Option<String> {
    let pattern = Regex::new(&format!(r#"(?-u)['"]{key}['"]\s*:\s*{value}"#));
    let found = pattern.expect("the patterns are valid").captures(header)?;
    Some(String::from_utf8_lossy(&found[1]).into_owned())
}

fn element_type(descr: &str) -> Result<ElementType, ArrayError> {
    let code = descr.trim_start_matches(['<', '>', '=', '|']);
    let is_its_unit = |unit: &TimeUnit| code == format!("M8[{}]", unit.symbol());
    if let Some(unit) = TimeUnit::ALL.into_iter().find(is_its_unit) {
        return Ok(ElementType::Date(unit));
    }
    match code.as_bytes() {
        b"i8" => Ok(ElementType::Signed),
        b"u8" => Ok(ElementType::Unsigned),
        [b'f', ..] => Err(ArrayError::Floats),
        [letter @ (b'M' | b'm'), ..] => Err(ArrayError::TimeType {
            descr: descr.to_owned(),
            is_date: *letter == b'M',
        }),
        _ => Err(ArrayError::OtherType(descr.to_owned())),
    }
}

/// The number of elements, if the array has one dimension. Its order in memory then makes no difference.
fn length(header: &[u8]) -> Result<u64, ArrayError> {
    /// No array of numpy's has more dimensions.
    const MAX_DIMENSIONS: usize = 64;
    let shape = entry(header, "shape", r"\(([^)]*)\)").ok_or(ArrayError::Header)?;
    // Python 2 wrote an L after each size.
    let sizes = shape.split([',', ' ', 'L']).filter(|size| !size.is_empty());
    let sizes: Result<Vec<u64>, _> = sizes.take(MAX_DIMENSIONS).map(str::parse).collect();
    match sizes.map_err(|_| ArrayError::Header)?[..] {
        [count] => Ok(count),
        ref other => Err(ArrayError::Shape(other.to_vec())),
    }
}
