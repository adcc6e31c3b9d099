//! Hex encoding and decoding of PDUs, including the SMSC field that precedes every TPDU.

use super::address::FillerRule;
use super::{Address, PduError};

/// The longest PDU has 176 octets. The excess is for whole SIMD blocks and a report's optional fields.
const BUFFER_OCTETS: usize = 224;

/// The bits of the first octet that all message types share.
pub const TYPE_BITS: u8 = 0x03;
pub const HAS_HEADER: u8 = 0x40;
pub const REPLY_PATH: u8 = 0x80;

pub fn encode_flag(is_set: bool, bit: u8) -> u8 {
    if is_set { bit } else { 0 }
}

/// Returns the number of octets after the SMSC field: the length that `+CMGS` and `+CMT` state.
#[inline]
pub fn tpdu_length(hex: &[u8]) -> Option<usize> {
    let decode_digit = |index: usize| char::from(*hex.get(index)?).to_digit(16);
    let smsc_octets = decode_digit(0)? << 4 | decode_digit(1)?;
    (hex.len() / 2).checked_sub(1 + smsc_octets as usize).filter(|_| hex.len().is_multiple_of(2))
}

/// Appends `smsc` and the output of `write_tpdu` as upper-case hex. Returns the TPDU's length.
#[inline(always)]
pub fn write_hex(smsc: Option<&Address>, output: &mut Vec<u8>, write_tpdu: impl FnOnce(&mut Writer)) -> usize {
    let mut writer = Writer { octets: [0; BUFFER_OCTETS], len: 0 };
    match smsc {
        Some(smsc) => smsc.write_smsc(&mut writer),
        None => writer.write_octets([0]),
    }
    let tpdu_start = writer.len;
    write_tpdu(&mut writer);
    // The encoder is much faster on whole blocks, so its input is padded and its output truncated.
    let padded = &writer.octets[..writer.len.next_multiple_of(32)];
    let start = output.len();
    output.resize(start + 2 * padded.len(), 0);
    const_hex::encode_to_slice_upper(padded, &mut output[start..]).expect("`output` has two bytes for each octet");
    output.truncate(start + 2 * writer.len);
    writer.len - tpdu_start
}

/// Decodes `hex` and passes the SMSC address and the TPDU to `read_tpdu`.
#[inline(always)]
pub fn read_hex<T>(
    hex: &[u8],
    filler_rule: FillerRule,
    read_tpdu: impl FnOnce(Option<Address>, &mut Reader) -> Result<T, PduError>,
) -> Result<T, PduError> {
    let mut buffer = [0; BUFFER_OCTETS];
    let octets = buffer.get_mut(..hex.len() / 2).ok_or(PduError::TrailingOctets)?;
    // This also rejects the `0x` prefix that the decoder would skip, since the lengths then differ.
    const_hex::decode_to_slice(hex, octets).map_err(|_| PduError::NotHex)?;
    let mut reader = Reader { remaining: octets };
    let smsc = Address::read_smsc(&mut reader, filler_rule)?;
    read_tpdu(smsc, &mut reader)
}

pub struct Writer {
    octets: [u8; BUFFER_OCTETS],
    len: usize,
}

impl Writer {
    #[inline]
    pub fn write_octets<const N: usize>(&mut self, octets: [u8; N]) {
        self.write_prefix(N, &octets);
    }

    /// Copying the whole array and keeping `count` octets is faster than a variable-length copy.
    #[inline]
    pub fn write_prefix<const N: usize>(&mut self, count: usize, octets: &[u8; N]) {
        self.octets[self.len..self.len + N].copy_from_slice(octets);
        self.len += count;
    }
}

#[derive(Clone)]
pub struct Reader<'a> {
    remaining: &'a [u8],
}

impl<'a> Reader<'a> {
    #[inline]
    pub fn read_slice(&mut self, count: usize) -> Result<&'a [u8], PduError> {
        self.remaining.split_off(..count).ok_or(PduError::Truncated)
    }

    #[inline]
    pub fn read_array<const N: usize>(&mut self) -> Result<[u8; N], PduError> {
        let (octets, remaining) = self.remaining.split_first_chunk().ok_or(PduError::Truncated)?;
        self.remaining = remaining;
        Ok(*octets)
    }

    #[inline]
    pub fn read_octet(&mut self) -> Result<u8, PduError> {
        self.read_array().map(|[octet]| octet)
    }

    pub fn is_empty(&self) -> bool {
        self.remaining.is_empty()
    }

    /// A SIM fills its fixed-size records with FF, and some modems list the whole record.
    pub fn has_only_padding(&self) -> bool {
        self.remaining.iter().all(|&octet| octet == 0xFF)
    }
}
