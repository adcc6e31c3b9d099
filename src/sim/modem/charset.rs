//! The character sets of `+CSCS`, in which the host writes and reads strings and text-mode bodies.

use crate::protocol::pdu::{Address, Alphabet, gsm7};

/// Replaces a character that the target character set lacks.
const REPLACEMENT: u8 = b'?';

#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::VariantArray, strum::VariantNames)]
#[strum(serialize_all = "UPPERCASE")]
pub enum Charset {
    Gsm,
    Ira,
    Ucs2,
    Hex,
    #[strum(serialize = "8859-1")]
    Latin1,
}

impl Charset {
    /// Returns `None` if this character set is hexadecimal and `bytes` is not.
    pub fn decode(self, bytes: &[u8]) -> Option<String> {
        let mut text = String::new();
        match self {
            Charset::Gsm => gsm7::decode(bytes, &mut text),
            Charset::Hex => gsm7::decode(&decode_hex(bytes)?, &mut text),
            Charset::Ira | Charset::Latin1 => {
                text.extend(bytes.iter().map(|&byte| char::from(if self.has_byte(byte) { byte } else { REPLACEMENT })));
            }
            Charset::Ucs2 => {
                Alphabet::Ucs2.decode(&decode_hex(bytes).filter(|octets| octets.len() % 2 == 0)?, &mut text)
            }
        }
        Some(text)
    }

    pub fn encode(self, text: &str) -> Vec<u8> {
        let encode_byte = |character| u8::try_from(character).ok().filter(|&byte| self.has_byte(byte));
        match self {
            Charset::Gsm => encode_septets(text),
            Charset::Hex => encode_hex(&encode_septets(text)),
            Charset::Ira | Charset::Latin1 => {
                text.chars().map(|character| encode_byte(character).unwrap_or(REPLACEMENT)).collect()
            }
            Charset::Ucs2 => encode_hex(&text.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>()),
        }
    }

    /// Decodes a phone number: digits with an optional `+`, and no spaces or hyphens.
    pub fn decode_number(self, bytes: &[u8]) -> Option<Address> {
        let text = self.get_number_charset().decode(bytes)?;
        text.trim_start_matches('+').bytes().all(|byte| byte.is_ascii_digit()).then(|| text.parse().ok())?
    }

    /// Encodes a number or an alphanumeric originator, in quotes.
    pub fn quote_address(self, address: Address) -> String {
        format!("\"{}\"", String::from_utf8_lossy(&self.get_number_charset().encode(&address.to_string())))
    }

    /// Modems differ on whether UCS2 applies to keywords, so under UCS2 both encodings match.
    pub fn matches_keyword(self, argument: &[u8], keyword: &str) -> bool {
        argument.eq_ignore_ascii_case(keyword.as_bytes())
            || self == Charset::Ucs2 && argument.eq_ignore_ascii_case(&self.encode(keyword))
    }

    fn has_byte(self, byte: u8) -> bool {
        byte.is_ascii() || self == Charset::Latin1
    }

    /// Of the hexadecimal character sets, only UCS2 applies to phone numbers.
    fn get_number_charset(self) -> Charset {
        if self == Charset::Ucs2 { self } else { Charset::Ira }
    }
}

pub fn encode_septets(text: &str) -> Vec<u8> {
    let mut septets = Vec::new();
    for character in text.chars() {
        if gsm7::encode(character.encode_utf8(&mut [0; 4]), &mut septets).is_err() {
            septets.push(REPLACEMENT);
        }
    }
    septets
}

pub fn encode_hex(octets: &[u8]) -> Vec<u8> {
    const_hex::encode_upper(octets).into_bytes()
}

pub fn decode_hex(hex: &[u8]) -> Option<Vec<u8>> {
    // `const_hex::decode` alone would accept a leading `0x`.
    hex.iter().all(u8::is_ascii_hexdigit).then(|| const_hex::decode(hex).ok())?
}
