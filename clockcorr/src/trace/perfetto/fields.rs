//! Splits a protobuf message into its fields without a schema, so that some can be replaced and the
//! unknown ones copied. If a field that is not repeated occurs twice, the last one counts.
//!
//! This runs for every packet in every pass, so it allocates nothing.

use std::fmt::Display;

use prost::encoding::{WireType, decode_key, decode_varint, encode_key, encode_varint};

use crate::base::{Error, Result, error::FormatError};

#[derive(Clone, Copy)]
pub struct Field<'a> {
    /// The field's number in its message.
    pub tag: u32,
    /// The value of a varint or a 64-bit field, and 0 for any other.
    pub number: u64,
    /// The contents of any field but a varint.
    pub bytes: &'a [u8],
    /// The whole field as it was encoded, with its key.
    pub raw: &'a [u8],
}

#[cold]
fn invalid(error: impl Display) -> Error {
    let cause = error.to_string();
    FormatError::InvalidProtobuf { cause }.into()
}

/// Passes each field of `message` to `take`.
#[inline]
pub fn each<'a>(
    mut message: &'a [u8],
    mut take: impl FnMut(Field<'a>) -> Result<()>,
) -> Result<()> {
    while !message.is_empty() {
        let start = message;
        let (tag, wire_type) = decode_key(&mut message).map_err(invalid)?;
        let (mut number, length) = match wire_type {
            WireType::Varint => (decode_varint(&mut message).map_err(invalid)?, 0),
            WireType::LengthDelimited => (0, decode_varint(&mut message).map_err(invalid)?),
            WireType::SixtyFourBit => (0, 8),
            WireType::ThirtyTwoBit => (0, 4),
            WireType::StartGroup | WireType::EndGroup => {
                return Err(FormatError::GroupField { tag }.into());
            }
        };
        let length = usize::try_from(length).unwrap_or(usize::MAX);
        let Some(bytes) = message.split_off(..length) else {
            return Err(FormatError::FieldTooLong { tag }.into());
        };
        if let (WireType::SixtyFourBit, Some(word)) = (wire_type, bytes.first_chunk()) {
            number = u64::from_le_bytes(*word);
        }
        take(Field {
            tag,
            number,
            bytes,
            raw: &start[..start.len() - message.len()],
        })?;
    }
    Ok(())
}

/// Passes the contents of each field with the number `tag` to `take`.
#[inline]
pub fn each_of<'a>(
    message: &'a [u8],
    tag: u32,
    mut take: impl FnMut(&'a [u8]) -> Result<()>,
) -> Result<()> {
    each(message, |field| {
        if field.tag == tag {
            take(field.bytes)?;
        }
        Ok(())
    })
}

/// Returns the values of the integer fields with these numbers.
#[inline]
pub fn numbers<const N: usize>(message: &[u8], tags: [u32; N]) -> Result<[Option<u64>; N]> {
    let mut values = [None; N];
    each(message, |field| {
        if let Some(index) = tags.iter().position(|&tag| tag == field.tag) {
            values[index] = Some(field.number);
        }
        Ok(())
    })?;
    Ok(values)
}

/// Returns the value of the integer field `tag`.
#[inline]
pub fn number(message: &[u8], tag: u32) -> Result<Option<u64>> {
    Ok(numbers(message, [tag])?[0])
}

/// Returns the contents of a string or a nested message. They are empty if the field is absent.
#[inline]
pub fn contents(message: &[u8], tag: u32) -> Result<&[u8]> {
    let mut last: &[u8] = &[];
    each_of(message, tag, |bytes| {
        last = bytes;
        Ok(())
    })?;
    Ok(last)
}

/// Replaces `values` by those of a repeated varint field, packed or not.
pub fn repeated(message: &[u8], tag: u32, values: &mut Vec<u64>) -> Result<()> {
    values.clear();
    each(message, |field| {
        if field.tag != tag {
            return Ok(());
        }
        if decode_key(&mut { field.raw }).map_err(invalid)?.1 == WireType::Varint {
            values.push(field.number);
        }
        let mut packed = field.bytes;
        while !packed.is_empty() {
            values.push(decode_varint(&mut packed).map_err(invalid)?);
        }
        Ok(())
    })
}

/// Appends to `copy` the fields of `message` whose numbers pass `is_kept`.
#[inline]
pub fn put_those(message: &[u8], is_kept: impl Fn(u32) -> bool, copy: &mut Vec<u8>) -> Result<()> {
    each(message, |field| {
        if is_kept(field.tag) {
            copy.extend_from_slice(field.raw);
        }
        Ok(())
    })
}

#[inline]
pub fn put_number(tag: u32, number: u64, message: &mut Vec<u8>) {
    encode_key(tag, WireType::Varint, message);
    encode_varint(number, message);
}

/// Appends a field whose contents are what `fill` appends.
#[inline]
pub fn put_nested(
    tag: u32,
    message: &mut Vec<u8>,
    fill: impl FnOnce(&mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    encode_key(tag, WireType::LengthDelimited, message);
    // The length comes first. It mostly fits one byte, and otherwise the contents are moved up.
    message.push(0);
    let start = message.len();
    fill(message)?;
    let end = message.len();
    if let Ok(length @ ..0x80) = u8::try_from(end - start) {
        message[start - 1] = length;
    } else {
        encode_varint((end - start) as u64, message);
        let length_bytes = message.len() - end;
        message[start..].rotate_right(length_bytes);
        message.remove(start - 1);
    }
    Ok(())
}
