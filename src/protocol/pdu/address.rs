//! A phone number or an alphanumeric sender ID, stored in wire format.

use std::fmt;

use super::septets::{self, Packed, Unpacked};
use super::wire::{Reader, Writer};
use super::{BadAddress, PduError, gsm7};

pub(super) const DIGITS_MAX: usize = 20;
pub(super) const LETTERS_MAX: usize = 11;
pub(super) const UNKNOWN: u8 = 0x81;
pub(super) const INTERNATIONAL: u8 = 0x91;
const ALPHANUMERIC: u8 = 0xD0;
/// The type-of-number bits of a type of address.
const NUMBER_TYPE_MASK: u8 = 0x70;
const SYMBOLS: &[u8; 15] = b"0123456789*#abc";
const FILLER: u8 = 0xF;

/// How filler nibbles (0xF) in an address are validated.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum FillerRule {
    /// The sender's rule: a filler follows an odd number of digits, and occurs nowhere else.
    Strict,
    /// The receiver's rule: fillers are skipped (3GPP TS 23.040 clause 9.1.2.3), and the padding nibble is ignored.
    Lenient,
}

/// A phone number or an alphanumeric sender ID. `parse` accepts a number with the usual separators.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Address {
    /// Digits, low nibble first, with a filler after an odd count; or packed septets. Zero-padded.
    value: [u8; DIGITS_MAX / 2],
    nibbles: u8,
    toa: u8,
}

fn is_alphanumeric(toa: u8) -> bool {
    toa & NUMBER_TYPE_MASK == ALPHANUMERIC & NUMBER_TYPE_MASK
}

impl Address {
    /// Creates an alphanumeric sender ID of up to 11 GSM-7 characters.
    pub fn alphanumeric(name: &str) -> Result<Address, BadAddress> {
        let mut letters: Unpacked = [0; _];
        let count = gsm7::encode_into(name, &mut letters[..LETTERS_MAX + gsm7::BUFFER_PADDING]);
        let count = count.map_err(|_| BadAddress::Name(name.to_owned()))?;
        let mut packed: Packed = [0; _];
        septets::pack(&letters, &mut packed);
        let value = std::array::from_fn(|index| packed[index]);
        Ok(Address { value, nibbles: (7 * count).div_ceil(4) as u8, toa: ALPHANUMERIC })
    }

    /// The inverse of [`Address::symbols`].
    pub(super) fn from_symbols(symbols: &str, toa: u8) -> Option<Address> {
        if is_alphanumeric(toa) {
            return Address::alphanumeric(symbols).ok().map(|name| name.with_toa(toa));
        }
        let mut value = [0; DIGITS_MAX / 2];
        let encode_symbol =
            |symbol: &u8| SYMBOLS.iter().position(|candidate| candidate == symbol).map(|index| index as u8);
        for (index, pair) in symbols.as_bytes().chunks(2).enumerate() {
            *value.get_mut(index)? = encode_symbol(&pair[0])? | pair.get(1).map_or(Some(FILLER), encode_symbol)? << 4;
        }
        Some(Address { value, nibbles: symbols.len() as u8, toa })
    }

    /// Returns the digits without a `+`, or the alphanumeric sender ID.
    pub fn symbols(&self) -> String {
        if !is_alphanumeric(self.toa) {
            return self.iter_digits().map(|digit| char::from(SYMBOLS[usize::from(digit)])).collect();
        }
        let mut packed: Packed = [0; _];
        let mut name = String::new();
        packed[..self.value.len()].copy_from_slice(&self.value);
        gsm7::decode(&septets::unpack(&packed)[..4 * usize::from(self.nibbles) / 7], &mut name);
        name
    }

    /// Returns the zero-padded address value and its length in nibbles. Stored digests depend on both.
    pub(crate) fn get_padded_value(&self) -> (&[u8; 10], u8) {
        (&self.value, self.nibbles)
    }

    /// Returns the type of address: 145 for an international number, 129 for a number of unknown type.
    #[inline]
    pub fn toa(&self) -> u8 {
        self.toa
    }

    /// Replaces the type of address, unless `toa` would change a number into an alphanumeric ID or the reverse.
    pub fn with_toa(self, toa: u8) -> Address {
        if is_alphanumeric(toa) == is_alphanumeric(self.toa) { Address { toa, ..self } } else { self }
    }

    /// Whether it is written with a `+`.
    #[inline]
    pub fn is_international(&self) -> bool {
        self.toa & NUMBER_TYPE_MASK == INTERNATIONAL & NUMBER_TYPE_MASK
    }

    /// Whether both have the same digits, and both or neither are international.
    #[inline]
    pub fn same_number(&self, other: &Address) -> bool {
        let get_key = |address: &Address| {
            (address.value, address.nibbles, address.is_international(), is_alphanumeric(address.toa))
        };
        get_key(self) == get_key(other)
    }

    /// Whether the digits of one address, without leading zeros, are a suffix of the other's.
    /// Networks convert between national and international format in status reports.
    #[inline]
    pub fn resembles(&self, other: &Address) -> bool {
        let has_suffix = |long: &Address, short: &Address| {
            let count = short.iter_digits().skip_while(|&digit| digit == 0).count();
            count > 0 && long.iter_digits().rev().take(count).eq(short.iter_digits().rev().take(count))
        };
        let are_numbers = !is_alphanumeric(self.toa) && !is_alphanumeric(other.toa);
        self.same_number(other) || are_numbers && (has_suffix(self, other) || has_suffix(other, self))
    }

    /// Whether a status report with this address may refer to a message to `recipient`.
    /// Some modems report an empty address, and some prepend invalid digits and truncate the last digit.
    pub(crate) fn matches_report_recipient(&self, recipient: &Address) -> bool {
        if self.resembles(recipient) {
            return true;
        }
        let reported: Vec<u8> = self.iter_digits().collect();
        let expected: Vec<u8> = recipient.iter_digits().collect();
        let is_shifted = reported.len() > expected.len()
            && expected.split_last().is_some_and(|(_, prefix)| reported.ends_with(prefix));
        reported.is_empty() || is_shifted
    }

    /// Returns a redacted form, such as `+44…123`, that hides at least half of the digits.
    pub fn masked(&self) -> String {
        let symbols: Vec<char> = self.symbols().chars().collect();
        let suffix_length = (symbols.len() / 2).min(3);
        let prefix_length = (symbols.len() / 2 - suffix_length).min(2);
        let visible = symbols[..prefix_length].iter().chain(&['…']).chain(&symbols[symbols.len() - suffix_length..]);
        self.get_plus_prefix().chars().chain(visible.copied()).collect()
    }

    /// Returns the type of address and the digits as they appear in the hex of a PDU.
    pub(crate) fn to_pdu_hex(self) -> String {
        format!("{:02X}{}", self.toa, const_hex::encode_upper(&self.value[..self.nibbles.div_ceil(2).into()]))
    }

    fn get_plus_prefix(&self) -> &'static str {
        if self.is_international() { "+" } else { "" }
    }

    fn iter_digits(&self) -> impl DoubleEndedIterator<Item = u8> {
        (0..usize::from(self.nibbles)).map(|index| self.value[index / 2] >> (index % 2 * 4) & 0xF)
    }

    #[inline]
    pub(super) fn write(&self, writer: &mut Writer) {
        self.write_with_length(self.nibbles, writer);
    }

    /// The length of an SMSC address counts octets including the type of address. Other addresses count digits.
    pub(super) fn write_smsc(&self, writer: &mut Writer) {
        self.write_with_length(1 + self.nibbles.div_ceil(2), writer);
    }

    #[inline]
    fn write_with_length(&self, length: u8, writer: &mut Writer) {
        writer.write_octets([length, self.toa]);
        writer.write_prefix(self.nibbles.div_ceil(2).into(), &self.value);
    }

    #[inline]
    pub(super) fn read(reader: &mut Reader, filler_rule: FillerRule) -> Result<Address, PduError> {
        let [nibbles, toa] = reader.read_array()?;
        Address::from_wire(reader.read_slice(nibbles.div_ceil(2).into())?, nibbles.into(), toa, filler_rule)
    }

    /// Returns an empty address in place of a malformed one, because the other fields of a report are still usable.
    pub(super) fn read_report_recipient(reader: &mut Reader) -> Result<Address, PduError> {
        match Address::read(reader, FillerRule::Lenient) {
            Err(PduError::BadAddress) => Address::from_wire(&[], 0, INTERNATIONAL, FillerRule::Strict),
            result => result,
        }
    }

    #[inline]
    pub(super) fn read_smsc(reader: &mut Reader, filler_rule: FillerRule) -> Result<Option<Address>, PduError> {
        let octet_count = reader.read_octet()?;
        let [toa, value @ ..] = reader.read_slice(octet_count.into())? else { return Ok(None) };
        let is_odd = !is_alphanumeric(*toa) && value.last().is_some_and(|last| last >> 4 == FILLER);
        Address::from_wire(value, 2 * value.len() - usize::from(is_odd), *toa, filler_rule).map(Some)
    }

    #[inline]
    fn from_wire(octets: &[u8], nibbles: usize, toa: u8, filler_rule: FillerRule) -> Result<Address, PduError> {
        if nibbles > DIGITS_MAX {
            return Err(PduError::BadAddress);
        }
        let mut padded = [0; size_of::<u128>()];
        padded[..octets.len()].copy_from_slice(octets);
        let bits = u128::from_le_bytes(padded);
        let value = *padded.first_chunk().expect("a u128 has more than ten bytes");
        let address = Address { value, nibbles: nibbles as u8, toa };
        if is_alphanumeric(toa) {
            return address.normalize_name().ok_or(PduError::BadAddress);
        }
        // The lowest bit of each filler nibble. The only valid one follows an odd number of digits.
        let fillers = bits & bits >> 1 & bits >> 2 & bits >> 3 & (u128::MAX / 0xF);
        if fillers == (nibbles as u128 % 2) << (4 * nibbles) {
            return Ok(address);
        }
        match filler_rule {
            FillerRule::Strict => Err(PduError::BadAddress),
            FillerRule::Lenient => address.remove_fillers().ok_or(PduError::BadAddress),
        }
    }

    /// Re-encoding drops spare bits and invalid escapes, so that equal names compare equal.
    #[cold]
    fn normalize_name(&self) -> Option<Address> {
        Address::from_symbols(&self.symbols().replace(char::REPLACEMENT_CHARACTER, "?"), self.toa)
    }

    #[cold]
    fn remove_fillers(&self) -> Option<Address> {
        let symbols = self.iter_digits().filter_map(|digit| SYMBOLS.get(usize::from(digit)));
        Address::from_symbols(&symbols.copied().map(char::from).collect::<String>(), self.toa)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&format!("{}{}", self.get_plus_prefix(), self.symbols()))
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Address({:?}, {})", self.symbols(), self.toa)
    }
}
