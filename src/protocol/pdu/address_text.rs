//! Parsing and serialization of addresses as text.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::Address;
use super::address::{DIGITS_MAX, INTERNATIONAL, LETTERS_MAX, UNKNOWN};

/// An error in parsing an address.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadAddress {
    /// It has no digits.
    #[error("the phone number has no digits")]
    Empty,
    /// The input, and a character in it that is not valid in a phone number.
    #[error("{0:?} is not a phone number: it contains {1:?}")]
    Character(String, char),
    /// It has more than 20 digits.
    #[error("the phone number has more than {DIGITS_MAX} digits")]
    TooLong,
    /// It has `(0)` after a country code.
    #[error("{0:?} is ambiguous: the 0 in brackets is not dialled after a country code, so leave it out")]
    TrunkPrefix(String),
    /// It starts with `+0`.
    #[error("{0:?} is not a phone number: no country code starts with 0")]
    CountryCode(String),
    /// It looks like `4.4E+11` or ends in `.0`.
    #[error(
        "{0:?} looks like a phone number that a spreadsheet converted to a numeric value: format the column as text"
    )]
    Spreadsheet(String),
    /// It is too long for a sender's name, or outside GSM-7.
    #[error("{0:?} is not a sender's name: that is at most {LETTERS_MAX} characters of the GSM-7 alphabet")]
    Name(String),
}

/// Matches whitespace, dashes, and the zero-width and bidirectional marks that copied numbers contain.
fn is_separator(character: char) -> bool {
    character.is_whitespace()
        || matches!(character, '-' | '\u{2010}'..='\u{2015}' | '\u{2212}')
        || matches!(character, '\u{200B}'..='\u{200F}' | '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}' | '\u{FEFF}')
}

/// Detects float notation: `4.4E+11` has lost digits, and `447700900123.0` would gain one.
fn is_float_notation(input: &str) -> bool {
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let input = input.trim().trim_start_matches('+');
    if let Some((mantissa, exponent)) = input.split_once(['e', 'E']) {
        return mantissa.split(['.', ',']).all(is_digits) && is_digits(exponent.trim_start_matches('+'));
    }
    input.split_once(['.', ',']).is_some_and(|(whole, fraction)| is_digits(whole) && matches!(fraction, "0" | "00"))
}

impl FromStr for Address {
    type Err = BadAddress;

    /// Only a leading `+` makes a number international: no country code is inferred.
    fn from_str(input: &str) -> Result<Address, BadAddress> {
        let get_excerpt = || input.chars().take(3 * DIGITS_MAX).collect();
        if is_float_notation(input) {
            return Err(BadAddress::Spreadsheet(get_excerpt()));
        }
        let mut digits = String::new();
        let mut is_international = false;
        let mut previous = ' ';
        for character in input.chars().filter(|&character| !is_separator(character)) {
            match character {
                '0' if is_international && digits.is_empty() => return Err(BadAddress::CountryCode(get_excerpt())),
                '0' if matches!(previous, '(' | '[') && (is_international || digits.starts_with("00")) => {
                    return Err(BadAddress::TrunkPrefix(get_excerpt()));
                }
                '0'..='9' => digits.push(character),
                '+' if !is_international && digits.is_empty() => is_international = true,
                '.' | '(' | ')' | '[' | ']' => {}
                _ => return Err(BadAddress::Character(get_excerpt(), character)),
            }
            previous = character;
        }
        if digits.is_empty() {
            return Err(BadAddress::Empty);
        }
        Address::from_symbols(&digits, if is_international { INTERNATIONAL } else { UNKNOWN })
            .ok_or(BadAddress::TooLong)
    }
}

/// An address that `parse` cannot reproduce is followed by its type of address, as in `OtterCo;208`.
impl Serialize for Address {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let text = self.to_string();
        if text.parse() == Ok(*self) {
            serializer.serialize_str(&text)
        } else {
            serializer.collect_str(&format_args!("{};{}", self.symbols(), self.toa()))
        }
    }
}

impl<'de> Deserialize<'de> for Address {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Address, D::Error> {
        deserializer.deserialize_str(AddressVisitor)
    }
}

struct AddressVisitor;

impl de::Visitor<'_> for AddressVisitor {
    type Value = Address;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a phone number in quotes, such as \"+447700900123\"")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Address, E> {
        let with_type =
            text.rsplit_once(';').and_then(|(symbols, toa)| Address::from_symbols(symbols, toa.parse().ok()?));
        with_type.map_or_else(|| text.parse().map_err(E::custom), Ok)
    }
}
