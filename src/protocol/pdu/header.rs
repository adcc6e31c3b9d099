//! The information elements of a user data header: concatenation, port addressing and national language tables.

use serde::{Deserialize, Serialize};

use super::gsm7::{Language, ShiftTables};

const CONCAT_8_BIT: u8 = 0x00;
const PORTS_8_BIT: u8 = 0x04;
const PORTS_16_BIT: u8 = 0x05;
const CONCAT_16_BIT: u8 = 0x08;
const SINGLE_SHIFT: u8 = 0x24;
const LOCKING_SHIFT: u8 = 0x25;

/// The concatenation element of one part of a multipart message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Concat {
    /// Identifies the message. Only the low octet is sent unless `wide` is set.
    pub reference: u16,
    /// The number of parts in the message.
    pub total: u8,
    /// The number of this part, starting from 1.
    pub sequence: u8,
    /// Whether `reference` is encoded in 16 bits.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub wide: bool,
}

impl Concat {
    /// Whether `sequence` is from 1 to `total`.
    #[inline]
    pub(crate) fn has_valid_sequence(self) -> bool {
        (1..=self.total).contains(&self.sequence)
    }

    #[inline]
    pub(crate) fn is_last_part(self) -> bool {
        self.sequence == self.total
    }
}

/// Returns a header that contains only `concat`, and its length in octets.
#[inline]
pub fn encode_concat(concat: Option<Concat>) -> ([u8; 7], usize) {
    let Some(Concat { reference, total, sequence, wide }) = concat else { return ([0; 7], 0) };
    let [high, low] = reference.to_be_bytes();
    if wide {
        ([6, CONCAT_16_BIT, 4, high, low, total, sequence], 7)
    } else {
        ([5, CONCAT_8_BIT, 3, low, total, sequence, 0], 6)
    }
}

/// A receiver ignores an element whose sequence number is out of range, and uses the last of repeated elements.
#[inline]
pub fn find_concat(header: &[u8]) -> Option<Concat> {
    // The two common headers skip the element parser, which keeps it off the sweep's hot path.
    match header {
        [] => None,
        [_, identifier, 3, value @ ..] if value.len() == 3 => decode_concat((*identifier, value)),
        _ => parse_concat(header),
    }
}

#[cold]
fn parse_concat(header: &[u8]) -> Option<Concat> {
    parse_elements(header).filter_map(decode_concat).last()
}

#[inline]
fn decode_concat(element: (u8, &[u8])) -> Option<Concat> {
    let concat = match element {
        (CONCAT_8_BIT, &[low, total, sequence]) => Concat { reference: low.into(), total, sequence, wide: false },
        (CONCAT_16_BIT, &[high, low, total, sequence]) => {
            Concat { reference: u16::from_be_bytes([high, low]), total, sequence, wide: true }
        }
        _ => return None,
    };
    concat.has_valid_sequence().then_some(concat)
}

/// Returns the destination port and the source port.
#[inline]
pub fn find_ports(header: &[u8]) -> Option<(u16, u16)> {
    if matches!(header, [] | [_, CONCAT_8_BIT, 3, _, _, _]) {
        return None;
    }
    let ports = parse_elements(header).filter_map(|element| match element {
        (PORTS_8_BIT, &[destination, source]) => Some((destination.into(), source.into())),
        (PORTS_16_BIT, &[destination_high, destination_low, source_high, source_low]) => Some((
            u16::from_be_bytes([destination_high, destination_low]),
            u16::from_be_bytes([source_high, source_low]),
        )),
        _ => None,
    });
    ports.last()
}

/// Returns `None` if `header` selects no national language table.
#[inline]
pub fn find_shift_tables(header: &[u8]) -> Option<ShiftTables> {
    match header {
        [] | [_, CONCAT_8_BIT, 3, _, _, _] => None,
        _ => parse_shift_tables(header),
    }
}

#[cold]
fn parse_shift_tables(header: &[u8]) -> Option<ShiftTables> {
    let mut tables = ShiftTables::default();
    for element in parse_elements(header) {
        match element {
            (SINGLE_SHIFT, &[identifier]) => tables.single = Language::from_identifier(identifier).or(tables.single),
            (LOCKING_SHIFT, &[identifier]) => tables.locking = Language::from_identifier(identifier).or(tables.locking),
            _ => {}
        }
    }
    (tables != ShiftTables::default()).then_some(tables)
}

/// Returns each element's identifier and value. If the last element does not end exactly at the end of `header`, it
/// returns no element, because a receiver ignores the whole header (3GPP TS 23.040 clause 9.2.3.24).
fn parse_elements(header: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    let elements = header.get(1..).unwrap_or_default();
    let mut unparsed = elements;
    while take_element(&mut unparsed).is_some() {}
    let mut remaining = if unparsed.is_empty() { elements } else { &[] };
    std::iter::from_fn(move || take_element(&mut remaining))
}

/// Leaves `remaining` unchanged if it does not start with a complete element.
fn take_element<'a>(remaining: &mut &'a [u8]) -> Option<(u8, &'a [u8])> {
    let (&[identifier, length], after_length) = remaining.split_first_chunk()?;
    let (value, after_value) = after_length.split_at_checked(length.into())?;
    *remaining = after_value;
    Some((identifier, value))
}
