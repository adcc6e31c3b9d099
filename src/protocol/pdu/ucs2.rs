//! UCS-2 as handsets implement it: big-endian UTF-16, with surrogate pairs for emoji.
//!
//! The standard library's conversions branch on each character's length, which is slow for text that mixes scripts.

use std::hint::select_unpredictable;

use super::PduError;

/// Returns the UTF-16 unit count of the character that starts with this UTF-8 `byte`, or 0 for a continuation byte.
#[inline]
fn count_units(byte: u8) -> usize {
    usize::from(byte & 0xC0 != 0x80) + usize::from(byte >= 0xF0)
}

/// Returns the sum of [`count_units`] over eight bytes.
#[inline]
fn count_chunk_units(chunk: [u8; 8]) -> usize {
    const LOW_BITS: u64 = 0x0101_0101_0101_0101;
    let word = u64::from_le_bytes(chunk);
    let leading_bytes = !word >> 7 | word >> 6;
    let surrogate_pairs = word >> 7 & word >> 6 & word >> 5 & word >> 4;
    (((leading_bytes & LOW_BITS) + (surrogate_pairs & LOW_BITS)).wrapping_mul(LOW_BITS) >> 56) as usize
}

/// Returns the byte length and the unit count of the longest prefix of `text` that has at most `capacity` units.
#[inline]
pub fn measure_prefix(text: &str, capacity: usize) -> (usize, usize) {
    let mut remaining = text.as_bytes();
    let mut unit_count = 0;
    while let Some((&chunk, after)) = remaining.split_first_chunk()
        && unit_count + count_chunk_units(chunk) <= capacity
    {
        remaining = after;
        unit_count += count_chunk_units(chunk);
    }
    while let [byte, after @ ..] = remaining
        && unit_count + count_units(*byte) <= capacity
    {
        remaining = after;
        unit_count += count_units(*byte);
    }
    (text.len() - remaining.len(), unit_count)
}

/// Returns the number of octets written. `buffer` needs two spare octets, which are set to zero.
#[inline]
pub fn encode_into(text: &str, buffer: &mut [u8]) -> Result<usize, PduError> {
    /// A text of more UTF-8 bytes does not fit in one part.
    const BYTES_MAX: usize = 255;
    if text.len() > BYTES_MAX {
        return Err(PduError::TooLong);
    }
    // Each byte adds its bits to the code of the character that it belongs to.
    let mut codes = [0; BYTES_MAX + 1];
    let mut character_count = 0u8;
    let mut code = 0;
    for byte in text.bytes() {
        let is_leading_byte = byte & 0xC0 != 0x80;
        code = select_unpredictable(is_leading_byte, 0, code << 6) | u32::from(PAYLOAD_BITS[usize::from(byte)]);
        character_count = character_count.wrapping_add(is_leading_byte.into());
        codes[usize::from(character_count)] = code;
    }
    let mut len = 0;
    for &code in &codes[1..][..usize::from(character_count)] {
        let is_surrogate_pair = code > 0xFFFF;
        let offset = code.wrapping_sub(0x10000);
        let units =
            select_unpredictable(is_surrogate_pair, 0xD800_DC00 | offset >> 10 << 16 | offset & 0x3FF, code << 16);
        buffer.get_mut(len..len + 4).ok_or(PduError::TooLong)?.copy_from_slice(&units.to_be_bytes());
        len += 2 << usize::from(is_surrogate_pair);
    }
    Ok(len)
}

/// Each UTF-8 byte value with its leading marker bits cleared.
static PAYLOAD_BITS: [u8; 256] = {
    let mut payload = [0; 256];
    let mut byte = 0u8;
    while byte < 0xF8 {
        payload[byte as usize] = byte & 0xFF >> byte.leading_ones();
        byte += 1;
    }
    payload
};

/// A lone surrogate or half a unit becomes U+FFFD.
#[inline]
pub fn decode(octets: &[u8], output: &mut String) {
    const FLUSH_THRESHOLD: usize = 252;
    let mut append_utf8 =
        |utf8: &[u8]| output.push_str(simdutf8::basic::from_utf8(utf8).expect("`encode_utf8` returns valid UTF-8"));
    let (units, odd_octet) = octets.as_chunks();
    let mut utf8 = [0; FLUSH_THRESHOLD + 4];
    let mut len = 0;
    for character in char::decode_utf16(units.iter().map(|&unit| u16::from_be_bytes(unit))) {
        if len >= FLUSH_THRESHOLD {
            append_utf8(&utf8[..std::mem::take(&mut len)]);
        }
        let (bytes, count) = encode_utf8(character.unwrap_or(char::REPLACEMENT_CHARACTER));
        utf8[len..len + 4].copy_from_slice(&bytes);
        len += count;
    }
    append_utf8(&utf8[..len]);
    if !odd_octet.is_empty() {
        output.push(char::REPLACEMENT_CHARACTER);
    }
}

#[inline]
fn encode_utf8(character: char) -> ([u8; 4], usize) {
    let code = u32::from(character);
    if code > 0xFFFF {
        let mut bytes = [0; 4];
        character.encode_utf8(&mut bytes);
        return (bytes, 4);
    }
    let two_bytes = 0x80C0 | code >> 6 | (code & 0x3F) << 8;
    let three_bytes = 0x80_80E0 | code >> 12 | (code & 0xFC0) << 2 | (code & 0x3F) << 16;
    let bytes = select_unpredictable(code < 0x80, code, select_unpredictable(code < 0x800, two_bytes, three_bytes));
    (bytes.to_le_bytes(), 1 + usize::from(code >= 0x80) + usize::from(code >= 0x800))
}
