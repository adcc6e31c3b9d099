//! The GSM 7-bit default alphabet and its extension table.
//!
//! Both directions use per-byte lookup tables, because branching on each character is several times slower.

mod locking_shift_tables;
mod national;
mod single_shift_tables;

pub(super) use national::{Language, ShiftTables};

use super::PduError;

const ESCAPE: u8 = 0x1B;

/// The entry at [`ESCAPE`] is the character displayed for two consecutive escapes.
#[rustfmt::skip]
const BASIC_TABLE: [char; 128] = [
    '@', '£', '$', '¥', 'è', 'é', 'ù', 'ì', 'ò', 'Ç', '\n', 'Ø', 'ø', '\r', 'Å', 'å',
    'Δ', '_', 'Φ', 'Γ', 'Λ', 'Ω', 'Π', 'Ψ', 'Σ', 'Θ', 'Ξ', ' ', 'Æ', 'æ', 'ß', 'É',
    ' ', '!', '"', '#', '¤', '%', '&', '\'', '(', ')', '*', '+', ',', '-', '.', '/',
    '0', '1', '2', '3', '4', '5', '6', '7', '8', '9', ':', ';', '<', '=', '>', '?',
    '¡', 'A', 'B', 'C', 'D', 'E', 'F', 'G', 'H', 'I', 'J', 'K', 'L', 'M', 'N', 'O',
    'P', 'Q', 'R', 'S', 'T', 'U', 'V', 'W', 'X', 'Y', 'Z', 'Ä', 'Ö', 'Ñ', 'Ü', '§',
    '¿', 'a', 'b', 'c', 'd', 'e', 'f', 'g', 'h', 'i', 'j', 'k', 'l', 'm', 'n', 'o',
    'p', 'q', 'r', 's', 't', 'u', 'v', 'w', 'x', 'y', 'z', 'ä', 'ö', 'ñ', 'ü', 'à',
];

#[rustfmt::skip]
const EXTENSION_TABLE: [(u8, char); 10] = [
    (0x0A, '\x0C'), (0x14, '^'), (0x28, '{'), (0x29, '}'), (0x2F, '\\'),
    (0x3C, '['), (0x3D, '~'), (0x3E, ']'), (0x40, '|'), (0x65, '€'),
];

/// The output for one input byte: the first `len` elements of `bytes`.
#[derive(Clone, Copy)]
#[repr(C, align(4))]
struct Output {
    bytes: [u8; 3],
    len: u8,
}

impl Output {
    const EMPTY: Output = Output { bytes: [0; 3], len: 0 };
    const UNMAPPED: Output = Output { bytes: [0; 3], len: u8::MAX };

    const fn from_char(character: char) -> Output {
        let mut bytes = [0; 3];
        let len = character.encode_utf8(&mut bytes).len() as u8;
        Output { bytes, len }
    }

    /// Writes four bytes at `offset` and returns `offset + len`. The next output overwrites the excess.
    #[inline]
    fn write_to(self, buffer: &mut [u8], offset: usize) -> usize {
        let [first, second, third] = self.bytes;
        buffer[offset..offset + 4].copy_from_slice(&[first, second, third, self.len]);
        offset + usize::from(self.len)
    }
}

/// Maps UTF-8 to septets. In this alphabet a byte and its predecessor identify a character.
struct Encoding {
    page_by_previous_byte: [u8; 256],
    pages: [[Output; 256]; 8],
}

static ENCODING: Encoding = {
    let mut encoding = Encoding { page_by_previous_byte: [0; 256], pages: [[Output::UNMAPPED; 256]; 8] };
    let mut index = 0;
    let mut page_count = 0;
    while index < BASIC_TABLE.len() + EXTENSION_TABLE.len() {
        // The space at 0x20 comes later than the one at the escape code, and replaces it.
        let (character, septets) = match index.checked_sub(BASIC_TABLE.len()) {
            None => (BASIC_TABLE[index], Output { bytes: [index as u8, 0, 0], len: 1 }),
            Some(offset) => {
                (EXTENSION_TABLE[offset].1, Output { bytes: [ESCAPE, EXTENSION_TABLE[offset].0, 0], len: 2 })
            }
        };
        let utf8 = Output::from_char(character);
        let mut offset = 0;
        while offset < utf8.len as usize {
            let output = if offset + 1 == utf8.len as usize { septets } else { Output::EMPTY };
            let byte = utf8.bytes[offset] as usize;
            if offset == 0 {
                let mut page = 0;
                while page < encoding.pages.len() {
                    encoding.pages[page][byte] = output;
                    page += 1;
                }
            } else {
                let previous = utf8.bytes[offset - 1] as usize;
                if encoding.page_by_previous_byte[previous] == 0 {
                    page_count += 1;
                    encoding.page_by_previous_byte[previous] = page_count;
                }
                encoding.pages[encoding.page_by_previous_byte[previous] as usize][byte] = output;
            }
            offset += 1;
        }
        index += 1;
    }
    encoding
};

/// Maps a septet to UTF-8: 128 entries for unescaped septets, then 128 for escaped ones.
static DECODING: [Output; 256] = {
    let mut decoding = [Output::EMPTY; 256];
    let mut index = 0;
    while index < decoding.len() {
        decoding[index] = Output::from_char(BASIC_TABLE[index % 128]);
        index += 1;
    }
    decoding[ESCAPE as usize] = Output::EMPTY;
    index = 0;
    while index < EXTENSION_TABLE.len() {
        decoding[128 + EXTENSION_TABLE[index].0 as usize] = Output::from_char(EXTENSION_TABLE[index].1);
        index += 1;
    }
    decoding
};

/// Whether every byte is a character with the same code here as in ASCII, so that no conversion is needed.
#[inline]
fn is_shared_with_ascii(bytes: &[u8]) -> bool {
    // Each distance is 0 inside its set. Unlike comparisons, these operations are one SIMD instruction each.
    let get_distance = |byte: u8| {
        let letter_distance = (byte | 0x20).wrapping_sub(b'a').saturating_sub(25);
        // The XOR maps 0x20 to 0x3F onto 0 to 31, and `$`, the one exception among them, onto 0.
        let symbol_distance = (byte ^ b'$').wrapping_sub(1).saturating_sub(30);
        letter_distance.min(symbol_distance)
    };
    let is_block_shared = |block: &[u8]| block.iter().fold(0, |bits, &byte| bits | get_distance(byte)) == 0;
    let (blocks, remainder) = bytes.as_chunks::<32>();
    match bytes.last_chunk::<32>() {
        Some(last) => is_block_shared(blocks.as_flattened()) && (remainder.is_empty() || is_block_shared(last)),
        None => is_block_shared(bytes),
    }
}

/// Returns the septets for each byte of `text`. A character's septets belong to its last byte.
#[inline]
fn encode_bytes(text: &str) -> impl Iterator<Item = Output> {
    let mut page = 0;
    text.bytes().map(move |byte| {
        let output = ENCODING.pages[page % 8][usize::from(byte)];
        page = usize::from(ENCODING.page_by_previous_byte[usize::from(byte)]);
        output
    })
}

/// Returns the number of septets that encode `character`, or `None` if it is not in the alphabet.
#[inline]
pub fn width(character: char) -> Option<usize> {
    count_septets(character.encode_utf8(&mut [0; 4]))
}

/// Returns the number of septets that encode `text`, or `None` if a character is not in the alphabet.
#[inline]
pub(super) fn count_septets(text: &str) -> Option<usize> {
    if is_shared_with_ascii(text.as_bytes()) {
        return Some(text.len());
    }
    encode_bytes(text).try_fold(0, |sum, output| (output.len <= 2).then_some(sum + usize::from(output.len)))
}

/// Returns the longest prefix of `text` that is encoded in at most `capacity` septets.
#[inline]
pub(super) fn find_prefix(text: &str, capacity: usize) -> &str {
    let prefix = &text[..text.floor_char_boundary(capacity)];
    if prefix.len() == capacity && is_shared_with_ascii(prefix.as_bytes()) {
        return prefix;
    }
    let mut septet_count = 0;
    let overflow = encode_bytes(text).position(|output| {
        septet_count += usize::from(output.len.min(2));
        septet_count > capacity
    });
    &text[..text.floor_char_boundary(overflow.unwrap_or(text.len()))]
}

/// The number of spare bytes that [`encode_into`] needs after the last septet.
pub(super) const BUFFER_PADDING: usize = 4;

/// Writes the septets at the start of `buffer`, leaves the rest of it zero if it was, and returns their count.
#[inline]
pub(super) fn encode_into(text: &str, buffer: &mut [u8]) -> Result<usize, PduError> {
    let capacity = buffer.len().checked_sub(BUFFER_PADDING).ok_or(PduError::TooLong)?;
    if text.len() <= capacity && is_shared_with_ascii(text.as_bytes()) {
        buffer[..text.len()].copy_from_slice(text.as_bytes());
        return Ok(text.len());
    }
    let mut len = 0;
    for output in encode_bytes(text) {
        len = output.write_to(buffer, len);
        if len > capacity || output.len > 2 {
            return Err(if output.len > 2 { PduError::NotInAlphabet } else { PduError::TooLong });
        }
    }
    buffer[len..len + BUFFER_PADDING].fill(0);
    Ok(len)
}

/// Appends one byte per septet, or nothing if a character is not in the alphabet.
pub fn encode(text: &str, output: &mut Vec<u8>) -> Result<(), PduError> {
    let start = output.len();
    output.resize(start + 2 * text.len() + BUFFER_PADDING, 0);
    let result = encode_into(text, &mut output[start..]);
    output.truncate(start + result.unwrap_or(0));
    result.map(drop)
}

/// Appends the text of unpacked septets, ignoring each byte's top bit. A trailing escape becomes U+FFFD.
#[inline]
pub fn decode(septets: &[u8], output: &mut String) {
    const BLOCK_SEPTETS: usize = 160;
    let mut append_utf8 =
        |utf8: &[u8]| output.push_str(simdutf8::basic::from_utf8(utf8).expect("the tables hold valid UTF-8"));
    if is_shared_with_ascii(septets) {
        return append_utf8(septets);
    }
    let mut is_escaped = false;
    for block in septets.chunks(BLOCK_SEPTETS) {
        let mut utf8 = [0; 3 * BLOCK_SEPTETS + BUFFER_PADDING];
        let mut len = 0;
        for septet in block.iter().map(|byte| byte & 0x7F) {
            len = DECODING[usize::from(u8::from(is_escaped) << 7 | septet)].write_to(&mut utf8, len);
            is_escaped = !is_escaped & (septet == ESCAPE);
        }
        append_utf8(&utf8[..len]);
    }
    if is_escaped {
        output.push(char::REPLACEMENT_CHARACTER);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ascii_fast_path_agrees_with_the_basic_table_at_every_index() {
        for byte in 0..=u8::MAX {
            let expected = !byte.is_ascii_control() && BASIC_TABLE.get(usize::from(byte)) == Some(&char::from(byte));
            for length in [1, 31, 32, 33, 70] {
                for index in 0..length {
                    let mut bytes = vec![b'a'; length];
                    bytes[index] = byte;
                    assert_eq!(is_shared_with_ascii(&bytes), expected, "byte {byte:#04x} at {index} of {length}");
                }
            }
        }
    }
}
