//! Splits a protobuf message into its fields without a schema, so that some can be replaced and the
//! unknown ones copied. If a field that is not repeated occurs twice, the last one counts.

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

pub struct Fields<'a>(pub Vec<Field<'a>>);

#[cold]
fn invalid(error: impl Display) -> Error {
    let cause = error.to_string();
    FormatError::InvalidProtobuf { cause }.into()
}

pub fn parse(mut message: &[u8]) -> Result<Fields<'_>> {
    let mut fields = Vec::new();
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
        fields.push(Field {
            tag,
            number,
            bytes,
            raw: &start[..start.len() - message.len()],
        });
    }
    Ok(Fields(fields))
}

impl<'a> Fields<'a> {
    pub fn all(&self, tag: u32) -> impl Iterator<Item = &Field<'a>> {
        self.0.iter().filter(move |field| field.tag == tag)
    }

    pub fn has(&self, tag: u32) -> bool {
        self.all(tag).next().is_some()
    }

    pub fn number(&self, tag: u32) -> Option<u64> {
        Some(self.all(tag).last()?.number)
    }

    pub fn text(&self, tag: u32) -> Option<String> {
        Some(String::from_utf8_lossy(self.all(tag).last()?.bytes).into_owned())
    }

    /// Parses a nested message. An absent message has no fields.
    pub fn message(&self, tag: u32) -> Result<Fields<'a>> {
        parse(self.all(tag).last().map_or(&[], |field| field.bytes))
    }

    /// Returns the values of a repeated varint field, packed or not.
    pub fn numbers(&self, tag: u32) -> Result<Vec<u64>> {
        let mut numbers = Vec::new();
        for field in self.all(tag) {
            let mut packed = field.bytes;
            if decode_key(&mut { field.raw }).map_err(invalid)?.1 == WireType::Varint {
                numbers.push(field.number);
            }
            while !packed.is_empty() {
                numbers.push(decode_varint(&mut packed).map_err(invalid)?);
            }
        }
        Ok(numbers)
    }

    /// Encodes the message without the fields of these numbers.
    pub fn without(&self, tags: &[u32]) -> Vec<u8> {
        let mut message = Vec::new();
        for field in self.0.iter().filter(|field| !tags.contains(&field.tag)) {
            message.extend_from_slice(field.raw);
        }
        message
    }
}

pub fn put_number(tag: u32, number: u64, message: &mut Vec<u8>) {
    encode_key(tag, WireType::Varint, message);
    encode_varint(number, message);
}

pub fn put_bytes(tag: u32, bytes: &[u8], message: &mut Vec<u8>) {
    encode_key(tag, WireType::LengthDelimited, message);
    encode_varint(bytes.len() as u64, message);
    message.extend_from_slice(bytes);
}
