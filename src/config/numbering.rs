//! The numbering plan of the simulated network: which written forms of a number reach the same phone.

use serde::{Deserialize, Serialize};

use crate::protocol::pdu::Address;

/// A number of at most this many digits is a short code, which has no international form.
const SHORT_CODE_DIGITS_MAX: usize = 6;
/// The type-of-number bits of a type of address, and their value for a national number without trunk prefix.
const NUMBER_TYPE_MASK: u8 = 0x70;
const NUMBER_TYPE_UNKNOWN: u8 = 0x00;
const NUMBER_TYPE_NATIONAL: u8 = 0x20;

/// The E.164 country code of the network that the simulated modem is registered on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "i64", into = "i64")]
pub struct CountryCode(u16);

#[derive(Debug, thiserror::Error)]
#[error("country_code must be from 1 to 999, such as 44, but is {0}")]
pub struct CountryCodeError(i64);

impl Default for CountryCode {
    fn default() -> CountryCode {
        CountryCode(44)
    }
}

impl TryFrom<i64> for CountryCode {
    type Error = CountryCodeError;

    fn try_from(code: i64) -> Result<CountryCode, CountryCodeError> {
        match code {
            1..=999 => Ok(CountryCode(code as u16)),
            _ => Err(CountryCodeError(code)),
        }
    }
}

impl From<CountryCode> for i64 {
    fn from(code: CountryCode) -> i64 {
        code.0.into()
    }
}

impl CountryCode {
    /// Returns whether both numbers reach the same phone when dialled on this network.
    #[inline]
    pub fn is_same_phone(self, first: &Address, second: &Address) -> bool {
        first.same_number(second) || self.normalize_number(first) == self.normalize_number(second)
    }

    /// Returns one representative for all forms of `number`: the international form, where there is one.
    #[cold]
    pub fn normalize_number(self, number: &Address) -> Address {
        if number.is_international() {
            return number.with_toa(0x91);
        }
        let international_digits = self.get_international_digits(&number.symbols(), number.toa());
        international_digits.and_then(|digits| format!("+{digits}").parse().ok()).unwrap_or(number.with_toa(0x81))
    }

    fn get_international_digits(self, digits: &str, toa: u8) -> Option<String> {
        let number_type = toa & NUMBER_TYPE_MASK;
        if digits.len() <= SHORT_CODE_DIGITS_MAX || ![NUMBER_TYPE_UNKNOWN, NUMBER_TYPE_NATIONAL].contains(&number_type)
        {
            return None;
        }
        let mut international_prefixes = ["00", self.get_international_prefix()].into_iter().rev();
        if let Some(rest) = international_prefixes.find_map(|prefix| digits.strip_prefix(prefix)) {
            return Some(rest.to_owned());
        }
        // The trunk prefix is optional in North America, and absent from a number that is typed as national.
        let is_prefix_optional = self.0 == 1 || number_type == NUMBER_TYPE_NATIONAL;
        let subscriber_digits = digits.strip_prefix(self.get_trunk_prefix()).or(is_prefix_optional.then_some(digits))?;
        Some(format!("{}{subscriber_digits}", self.0))
    }

    /// Returns the country's own international prefix. `00` is accepted everywhere besides.
    fn get_international_prefix(self) -> &'static str {
        match self.0 {
            1 => "011",
            7 => "810",
            61 => "0011",
            81 => "010",
            _ => "00",
        }
    }

    /// Returns the digits that precede a national number. Countries with a closed numbering plan have none.
    fn get_trunk_prefix(self) -> &'static str {
        match self.0 {
            1 => "1",
            7 => "8",
            36 => "06",
            30 | 34 | 39 | 45 | 47 | 48 | 52 | 56 | 65 | 351 | 352 | 354 | 356 | 357 | 371 | 372 | 420 | 852 => "",
            _ => "0",
        }
    }
}
